//! The `memssa` command. Each subcommand is a module with its `Args` and a `run` method.

mod flags;
mod opt;
mod output;

use clap::Parser;
use std::process::ExitCode;

/// Memory SSA for Cranelift: optimise, inspect, compile and test CLIF.
#[derive(Parser)]
#[command(name = "memssa", version)]
enum Command {
    /// Optimise CLIF text
    Opt(opt::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Opt(args) => args.run(),
    };
    result.unwrap_or_else(|error| output::fail(&error))
}
