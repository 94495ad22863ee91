//! `memssa check`: compares each function with its optimised form, on invented inputs.

use crate::flags::{Input, OptimizerFlags};
use crate::output;
use anyhow::{Result, bail};
use memssa_check::{Checker, Engine, Program};
use memssa_clif::ClifFile;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The most inputs to try on each function
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..))]
    pub inputs: u64,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    /// Reads and verifies the file, and makes a checker for it.
    pub fn prepare(&self) -> Result<(ClifFile, Program, Checker)> {
        let (file, isa) = self.input.read()?;
        file.verify(&*isa)?;
        let target = file.target(self.input.target.as_ref())?;
        let checker = Checker::new(Engine::Interpreter, &target, self.optimizer.options())?;
        let program = Program::from(&file);
        Ok((file, program, checker))
    }

    pub fn run(self) -> Result<ExitCode> {
        let (file, program, mut checker) = self.prepare()?;
        if let Err(finding) = checker.check(&program, self.inputs) {
            bail!(
                "{}: {finding}\nEither a fact or a flag is false, or memssa has a bug. \
                 `memssa reduce`, with the same arguments, makes a small test of it.",
                file.name
            );
        }
        output::print(checker.evidence.report(&program))?;
        Ok(ExitCode::SUCCESS)
    }
}
