//! Benchmarks of memssa itself. `yardstick` has those of the code that it produces.
//!
//! Build with `--release`. Each command does the work that it measures inside [`measured`], so
//! `valgrind --tool=callgrind --toggle-collect='*::measured'` profiles that and nothing else.

mod heap;
mod scale;
mod shapes;
mod time;
mod update;

use anyhow::Result;
use clap::Parser;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use std::time::Duration;

/// Benchmarks of memssa's own time and memory.
#[derive(Parser)]
enum Command {
    /// Time memssa beside Cranelift on CLIF files
    Time(time::Args),
    /// See how time and memory grow with the size of awkward functions
    Scale(scale::Args),
    /// Print one of the functions of `scale`
    Dump(scale::Dump),
    /// Time edits to the memory SSA beside rebuilding it
    Update(update::Args),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Time(args) => args.run(),
        Command::Scale(args) => args.run(),
        Command::Dump(args) => args.run(),
        Command::Update(args) => args.run(),
    }
}

const X86_64: &str = "x86_64-unknown-linux-gnu";

/// The ISA of `bench/stock`: fixed, so that figures agree between machines.
fn isa(opt_level: &str) -> Result<OwnedTargetIsa> {
    isa_for(X86_64, opt_level)
}

fn isa_for(triple: &str, opt_level: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level)?;
    flags.set("enable_verifier", "false")?;
    flags.enable("enable_llvm_abi_extensions")?;
    let mut isa = isa::lookup_by_name(triple)?;
    if triple.starts_with("x86_64") {
        isa.enable("x86-64-v2")?;
    }
    Ok(isa.finish(settings::Flags::new(flags))?)
}

/// Does `work` under a name that callgrind can find, and gives the processor time that it took.
#[inline(never)]
fn measured<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let (result, time) = memssa_native::timed(work);
    result.map(|_| time)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
