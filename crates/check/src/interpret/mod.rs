//! The interpreter engine: runs a function before and after optimisation, and compares the two.
//!
//! The first run *records*. It invents its input as it goes: the arguments, each byte of memory when
//! it is first read, which accesses fault, and what unknown callees return and write. So any pointer
//! is usable, and any function runs without set-up. It logs an [`Event`](trace::Event) wherever the
//! outside could look, with the bytes that have changed in its sight.
//!
//! The second run *replays* that input, and must log the same events. It may not touch a byte outside
//! its slots that the first left alone, which is how a speculated load or an added store shows.
//!
//! A run that breaks a promise (a false flag, an address that leaves its slot) is *undefined*. If the
//! first run is, only the events up to there are compared. If only the second is, that is a finding.
//!
//! Pure instructions go to cranelift-interpreter's `step`. Nothing here is shared with the optimiser.

mod access;
mod address;
mod calls;
mod hints;
mod invent;
mod libcalls;
mod machine;
mod memory;
mod outside;
mod pure;
mod subject;
#[cfg(test)]
mod tests;
mod trace;

pub use invent::{ARENA_SIZE, World, arena_byte};
pub use subject::Subject;
pub use trace::{Recording, Stop};

use crate::Map;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};
use machine::Machine;

/// How many instructions a recording may run.
const FUEL: u64 = 6_000;

/// The blocks that have run, by function.
pub type Coverage = Map<usize, EntitySet<Block>>;

/// Runs the unoptimised function number `entry` on the input that `seed` stands for.
pub fn record(
    subject: &Subject<'_>,
    entry: usize,
    world: World,
    seed: u64,
    coverage: &mut Coverage,
) -> Recording {
    let mut machine = Machine::new(subject, &subject.program.functions, world, seed, None, FUEL);
    machine.coverage = Some(coverage);
    let arguments = machine.invent_arguments(entry);
    let stop = machine.run(entry, &arguments);
    let Machine { memory, events, answers, fault, .. } = machine;
    Recording { entry, world, seed, arguments, memory, events, answers, fault, stop }
}

/// Runs the optimised functions on a recorded input, and describes the first difference.
pub fn replay(
    subject: &Subject<'_>,
    optimised: &[Function],
    past: &Recording,
) -> Result<(), String> {
    // Promotion and coercion turn one access into several instructions.
    let fuel = 20 * FUEL;
    let mut machine = Machine::new(subject, optimised, past.world, past.seed, Some(past), fuel);
    if past.events.is_empty() {
        return Ok(());
    }
    match machine.run(past.entry, &past.arguments) {
        Stop::Finished | Stop::Unsupported(_) => Ok(()),
        Stop::Diverged(difference) => Err(difference),
        // Code motion may bring the original's own fault forward.
        Stop::Undefined(_) if matches!(past.stop, Stop::Undefined(_)) => Ok(()),
        Stop::Undefined(cause) => Err(format!("after optimisation, {cause}{}", machine.position())),
        Stop::OutOfFuel => Err("after optimisation, the function no longer ends".to_string()),
    }
}
