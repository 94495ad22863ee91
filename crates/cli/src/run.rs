//! `memssa run`: optimises, compiles and calls.

use crate::flags::{OptimizerFlags, Timeout};
use crate::input::{Input, Machine, Module};
use crate::output;
use anyhow::{Result, bail};
use cranelift_codegen::data_value::DisplayDataValues;
use memssa_clif::{ClifFile, Compiler};
use memssa_filetests::{Event, Executable};
use memssa_native::Outcome;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A CLIF file, a folder to search for them, or `-` for standard input
    #[arg(value_name = "IN")]
    path: PathBuf,
    /// More `.clif` files or paths to folders; then the function to call and its arguments,
    /// written as in a `; run:` line [default: run the `; run:` lines]
    #[arg(value_name = "FUNCTION ARG", allow_negative_numbers = true)]
    rest: Vec<String>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let is_path = |word: &&String| {
            word.contains(['.', '/']) || (self.path.is_dir() && Path::new(word).is_dir())
        };
        let (paths, call) = self.rest.split_at(self.rest.iter().take_while(is_path).count());
        let paths = [self.path].into_iter().chain(paths.iter().map(PathBuf::from)).collect();
        let (mut all_hold, mut has_run) = (true, false);
        let is_clean = Input::new(paths, self.machine).for_each(|module| {
            let (title, Module { mut file, target, is_alone }) = (module.title(), module);
            let is_wanted = file.functions.iter().any(|function| match call.first() {
                Some(name) => function.is_called(name),
                None => function.comments.iter().any(|comment| comment.is_call()),
            });
            if !is_wanted && !is_alone {
                return Ok(());
            }
            has_run = true;
            output::print(title)?;
            let compiler = Compiler::new(target, self.optimizer.options())?;
            file.optimize(&*compiler.isa, &compiler.options)?;
            let load =
                |file: &ClifFile| Executable::new(file, &*compiler.isa, self.timeout.timeout);
            let mut executable = compiler.compile(&mut file, load)?;
            let [name, arguments @ ..] = call else {
                all_hold &= report(&file, &executable.run_comments(&file))?;
                return Ok(());
            };
            match executable.call(&file, name, arguments)? {
                Outcome::Returned(values) if values.is_empty() => Ok(()),
                Outcome::Returned(values) => {
                    output::print(format!("{}\n", DisplayDataValues(&values)))
                }
                outcome => bail!("{}: {name} {outcome}", file.name),
            }
        });
        match call.first() {
            _ if has_run || !is_clean => Ok(output::status(is_clean && all_hold)),
            Some(name) => bail!("no module has a function {name}"),
            None => bail!("no module has a `; run:` line; name a function to call"),
        }
    }
}

/// Says what the `; run:` lines did, and whether all held.
fn report(file: &ClifFile, events: &[Event]) -> Result<bool> {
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
    Ok(failed == 0)
}
