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
//! Further replays run one function as some pass left it, and hold the analyses' claims about it
//! against what happens. So a false claim shows even if no pass has used it.
//!
//! Inlining moves a callee's slots. So if it is on, the first run is made again with those elsewhere,
//! and only the events on which the two agree are compared.
//!
//! Pure instructions go to cranelift-interpreter's `step`. Nothing here is shared with the optimiser.

mod access;
mod address;
mod audit;
mod calls;
mod early;
mod effects;
mod facts;
mod flags;
mod hints;
mod invent;
mod libcalls;
mod loans;
mod machine;
mod memory;
mod outside;
mod pointers;
mod pure;
pub mod second_return;
mod subject;
#[cfg(test)]
mod tests;
mod trace;

use crate::Map;
use crate::claims::Claims;
use crate::declared::Declared;
use crate::optimised::Optimised;
use crate::placements::Placements;
use crate::rng::mix;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};
pub use invent::{ARENA_SIZE, World, arena_byte};
use machine::Machine;
use memssa_ir::facts::Behaviour;
pub use subject::Subject;
pub use trace::{Place, Recording, Stop};

/// How many instructions a recording may run.
const FUEL: u64 = 6_000;

/// The most snapshots that one input is replayed on. Other inputs take others.
const SNAPSHOTS_PER_INPUT: usize = 4;

/// One form of a function, with what is claimed about it.
#[derive(Clone, Copy)]
struct Code<'a> {
    func: &'a Function,
    declared: &'a Declared,
    placements: &'a Placements,
    claims: Option<&'a Claims>,
    inferred: &'a [Behaviour],
}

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
    let mut recording = record_once(subject, entry, world, seed, coverage, false);
    if subject.may_inline && world == World::Open && recording.has_inner_slots {
        recording.keep_common_start(&record_once(subject, entry, world, seed, coverage, true));
    }
    recording
}

fn record_once(
    subject: &Subject<'_>,
    entry: usize,
    world: World,
    seed: u64,
    coverage: &mut Coverage,
    moves_inner_slots: bool,
) -> Recording {
    let code = |index| subject.code(index);
    let mut machine = Machine::new(subject, &code, world, seed, None, FUEL);
    machine.moves_inner_slots = moves_inner_slots;
    machine.coverage = Some(coverage);
    let arguments = machine.invent_arguments(entry);
    let stop = machine.run(entry, &arguments);
    let belies_facts = machine.belies_facts.get();
    let Machine {
        memory,
        events,
        places,
        answers,
        fault,
        spoilt,
        entered,
        consulted,
        has_inner_slots,
        ..
    } = machine;
    Recording {
        consulted,
        has_inner_slots,
        belies_facts,
        entry,
        world,
        seed,
        arguments,
        memory,
        events,
        places,
        answers,
        fault,
        spoilt,
        entered,
        stop,
    }
}

/// How a replay went wrong.
pub struct Difference {
    pub cause: String,
    /// The function that it had got to, and the instruction there.
    pub place: Option<Place>,
}

/// Runs the optimised functions on a recorded input, and then some of their snapshots. Describes
/// the first difference or false claim.
pub fn replay(
    subject: &Subject<'_>,
    optimised: &Optimised,
    past: &Recording,
) -> Result<(), Difference> {
    let finished = |index: usize| Code {
        func: &optimised.functions[index],
        declared: &optimised.facts[index],
        placements: &optimised.placements[index],
        claims: None,
        inferred: &optimised.inferred[index],
    };
    replay_code(subject, &finished, past)?;
    if past.belies_facts {
        return Ok(());
    }

    let of = |&index: &usize| optimised.snapshots[index].iter().map(move |taken| (index, taken));
    let snapshots: Vec<_> = past.entered.iter().flat_map(of).collect();
    let first = mix(past.seed, 0) as usize % snapshots.len().max(1);
    let chosen = snapshots[first..].iter().chain(&snapshots[..first]).take(SNAPSHOTS_PER_INPUT);
    for &(audited, snapshot) in chosen {
        // It has relied on what its callees became. Its callers have relied on what it has yet to
        // become, so they run as they were.
        let code = |index| match index {
            _ if index == audited => Code {
                func: &snapshot.func,
                declared: &optimised.facts[index],
                placements: &snapshot.placements,
                claims: Some(&snapshot.claims),
                inferred: &[],
            },
            _ if optimised.reach[audited].contains(&index) => {
                Code { inferred: &[], ..finished(index) }
            }
            _ => subject.code(index),
        };
        replay_code(subject, &code, past).map_err(|Difference { cause, place }| {
            let cause =
                format!("with {} as `{}` left it, {cause}", snapshot.func.name, snapshot.pass);
            Difference { cause, place }
        })?;
    }
    Ok(())
}

fn replay_code<'a>(
    subject: &'a Subject<'a>,
    code: &'a dyn Fn(usize) -> Code<'a>,
    past: &'a Recording,
) -> Result<(), Difference> {
    // Promotion and coercion turn one access into several instructions.
    let fuel = 20 * FUEL;
    let mut machine = Machine::new(subject, code, past.world, past.seed, Some(past), fuel);
    if past.events.is_empty() {
        return Ok(());
    }
    let cause = match machine.run(past.entry, &past.arguments) {
        Stop::Finished | Stop::Unsupported(_) => return Ok(()),
        // Code motion may bring the original's own fault forward.
        Stop::Undefined(_) | Stop::Refuted(_) if matches!(past.stop, Stop::Undefined(_)) => {
            return Ok(());
        }
        Stop::Diverged(cause) | Stop::Refuted(cause) => cause,
        Stop::Undefined(cause) => format!("after optimisation, {cause}{}", machine.position()),
        Stop::OutOfFuel => "after optimisation, the function no longer ends".to_string(),
    };
    // An instruction that memssa made has no line, and the input's own event is then the best guide.
    let is_original = |&(index, inst): &Place| {
        inst.is_some_and(|inst| subject.program.functions[index].dfg.inst_is_valid(inst))
    };
    let now = machine.place().filter(is_original);
    let then = past.places.get(machine.event_count.saturating_sub(1)).copied().flatten();
    Err(Difference { cause, place: now.or(then) })
}
