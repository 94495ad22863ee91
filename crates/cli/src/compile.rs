//! `memssa compile`: CLIF in, an object file or assembly out.

use crate::flags::OptimizerFlags;
use crate::input::{Input, Module};
use crate::output;
use anyhow::{Result, bail};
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
        self.input.check_spared_by(&path)?;
        let mut code = Vec::new();
        let is_clean = self.input.for_each(|module| {
            let (title, Module { mut file, target, is_alone }) = (module.title(), module);
            if !assembly && !is_alone {
                let place = format!("{}:{}", file.name, file.header.line);
                bail!("{place}: an object holds one module, and this is one of several");
            }
            let compiler = Compiler::new(target.for_objects(), self.optimizer.options())?;
            file.optimize(&*compiler.isa, &compiler.options)?;
            let own = compiler.compile(&mut file, |file| file.emit(compiler.isa.clone(), what))?;
            code.extend(title.into_bytes().into_iter().chain(own));
            Ok(())
        });
        output::finish(&path, code, is_clean)
    }
}
