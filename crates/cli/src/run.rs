//! `memssa run`: optimises, compiles and calls.

use crate::flags::{Input, OptimizerFlags, Timeout};
use crate::output;
use anyhow::{Result, bail};
use cranelift_codegen::data_value::DisplayDataValues;
use memssa_clif::{ClifFile, Compiler};
use memssa_filetests::{Event, Executable};
use memssa_native::Outcome;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The function to call [default: run the file's `; run:` lines]
    function: Option<String>,
    /// Its arguments, written as in a `; run:` line
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut file, target) = self.input.read_with_target()?;
        let compiler = Compiler::new(target, self.optimizer.options())?;
        file.optimize(&*compiler.isa, &compiler.options)?;
        let load = |file: &ClifFile| Executable::new(file, &*compiler.isa, self.timeout.timeout);
        let mut executable = compiler.compile(&mut file, load)?;
        let Some(name) = self.function else {
            return report(&file, &executable.run_comments(&file));
        };
        match executable.call(&file, &name, &self.arguments)? {
            Outcome::Returned(values) if values.is_empty() => {}
            Outcome::Returned(values) => {
                output::print(format!("{}\n", DisplayDataValues(&values)))?
            }
            outcome => bail!("{}: {name} {outcome}", file.name),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn report(file: &ClifFile, events: &[Event]) -> Result<ExitCode> {
    if events.is_empty() {
        bail!("{}: it has no `; run:` line; name a function to call", file.name);
    }
    let (mut passed, mut failed) = (0, 0);
    for event in events {
        match event {
            Event::Passed => passed += 1,
            Event::Printed(line) => output::print(format!("{line}\n"))?,
            Event::Failed(error) => {
                failed += 1;
                output::note(format!("error: {error}\n"));
            }
        }
    }
    output::print(format!("{passed} passed, {failed} failed\n"))?;
    Ok(output::status(failed == 0))
}
