//! The `memssa` command. Each subcommand is a module with its `Args` and a `run` method.

mod check;
mod compare;
mod compile;
mod flags;
mod input;
mod opt;
mod output;
mod print;
mod reduce;
mod run;
mod test;

use clap::Parser;
use std::process::ExitCode;

/// Memory SSA for Cranelift: optimise, inspect, compile and test CLIF.
#[derive(Parser)]
#[command(name = "memssa", version)]
enum Command {
    /// Optimise CLIF text
    Opt(opt::Args),
    /// Show the memory SSA, of the input unless --passes or --html is given
    Print(print::Args),
    /// Optimise, then have Cranelift emit an object file or assembly
    Compile(compile::Args),
    /// Optimise, compile and call a function, or run the `; run:` lines
    Run(run::Args),
    /// Measure stock Cranelift beside memssa and Cranelift
    Compare(compare::Args),
    /// Run filetests
    Test(test::Args),
    /// Compare behaviour before and after optimisation, on invented inputs
    Check(check::Args),
    /// Shrink a file that fails `check` to a filetest
    Reduce(reduce::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Opt(args) => args.run(),
        Command::Print(args) => args.run(),
        Command::Compile(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Compare(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::Check(args) => args.run(),
        Command::Reduce(args) => args.run(),
    };
    result.inspect_err(output::error).unwrap_or(ExitCode::FAILURE)
}
