//! `memssa check`: compares each function with its optimised form, on invented inputs.

use crate::flags::OptimizerFlags;
use crate::input::{Input, Module};
use crate::output;
use anyhow::{Result, bail};
use memssa_check::{Checker, Engine, Program};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub input: Input,
    /// The most inputs to try on each function
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..))]
    pub inputs: u64,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    /// Verifies a module, and makes a checker for it.
    pub fn prepare(&self, module: &Module) -> Result<(Program, Checker)> {
        module.file.verify(&*module.isa()?)?;
        let checker = Checker::new(Engine::Interpreter, &module.target, self.optimizer.options())?;
        Ok((Program::from(&module.file), checker))
    }

    pub fn run(self) -> Result<ExitCode> {
        Ok(output::status(self.input.for_each(|module| {
            let (program, mut checker) = self.prepare(&module)?;
            if let Err(finding) = checker.check(&program, self.inputs) {
                bail!(
                    "{}\nEither a fact or a flag is false, or memssa has a bug. \
                     `memssa reduce`, with the same arguments, makes a small test of it.",
                    finding.in_file(&module.file)
                );
            }
            output::print(module.title() + &checker.evidence.report(&program))
        })))
    }
}
