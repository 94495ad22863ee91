//! `memssa compile`: CLIF in, an object file or assembly out.

use crate::flags::{Input, OptimizerFlags};
use crate::output;
use anyhow::Result;
use memssa_clif::{ClifFile, Emit};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Where to write the result; a name that ends in `.s` implies --assembly
    #[arg(short, long, value_name = "OUT", required_unless_present = "assembly")]
    output: Option<PathBuf>,
    /// Write a listing in place of an object file, by default to standard output
    #[arg(short = 'S', long)]
    assembly: bool,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let path = self.output.unwrap_or_else(|| "-".into());
        let assembly = self.assembly || path.extension().is_some_and(|extension| extension == "s");
        let mut file = ClifFile::read(&self.input.path)?;
        let isa = file.target(self.input.target.as_ref())?.isa_for_objects()?;
        file.optimize(&*isa, &self.optimizer.options())?;
        output::write(
            &path,
            file.emit(isa, if assembly { Emit::Assembly } else { Emit::Object })?,
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
