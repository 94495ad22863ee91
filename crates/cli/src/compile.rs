//! `memssa compile`: CLIF in, an object file or assembly out.

use crate::flags::{Input, OptimizerFlags};
use crate::output;
use anyhow::Result;
use memssa_clif::{Compiler, Emit};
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
        let what = if assembly { Emit::Assembly } else { Emit::Object };
        let (mut file, target) = self.input.read_with_target()?;
        let compiler = Compiler::new(target.for_objects(), self.optimizer.options())?;
        file.optimize(&*compiler.isa, &compiler.options)?;
        let code = compiler.compile(&mut file, |file| file.emit(compiler.isa.clone(), what))?;
        output::write(&path, code)?;
        Ok(ExitCode::SUCCESS)
    }
}
