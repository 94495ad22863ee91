//! What a run leaves behind: the events that the outside saw, and how it answered.

use super::World;
use super::address::describe;
use super::loans::Loan;
use super::memory::Memory;
use crate::Map;
use cranelift_codegen::ir::{Inst, TrapCode};
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

/// The position of a function, and one of its instructions if that is known.
pub type Place = (usize, Option<Inst>);

/// Why a run stopped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// It returned, trapped or settled into an endless loop; or a replay matched its last event.
    Finished,
    /// It ran for too long.
    OutOfFuel,
    /// It broke a promise, so any behaviour from here on is right.
    Undefined(&'static str),
    /// It met something that the interpreter cannot run.
    Unsupported(String),
    /// A replay did not match its recording.
    Diverged(String),
    /// A replay showed a claim of the analyses to be false.
    Refuted(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished => f.write_str("it ends"),
            Self::OutOfFuel => f.write_str("it has run for too long"),
            Self::Undefined(cause) => f.write_str(cause),
            Self::Unsupported(what) => write!(f, "the interpreter cannot run {what}"),
            Self::Diverged(message) | Self::Refuted(message) => f.write_str(message),
        }
    }
}

/// The kinds of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    /// A call to the unknown function at this address.
    Call(u64),
    /// A volatile load from this address.
    VolatileLoad(u64),
    /// A volatile store or memory libcall at this address.
    Volatile(u64),
    /// An atomic access, a fence or another barrier.
    Barrier,
    /// The outermost function returned.
    Return,
    /// An instruction trapped.
    Trap(TrapCode),
    /// A callee never came back, or its exception found no handler.
    Abandoned,
    /// A loop will never end and never change anything again.
    Endless,
}

/// A moment at which the outside could look.
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub what: What,
    /// The arguments or results.
    pub values: Vec<u128>,
    /// The bytes in its sight that have changed.
    pub changes: Vec<(u64, u8)>,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.what {
            What::Call(_) => f.write_str("a call")?,
            What::VolatileLoad(address) => write!(f, "a volatile load from {}", describe(address))?,
            What::Volatile(address) => write!(f, "a volatile access to {}", describe(address))?,
            What::Barrier => f.write_str("a barrier")?,
            What::Return => f.write_str("a return")?,
            What::Trap(code) => write!(f, "trap {code}")?,
            What::Abandoned => f.write_str("a call that does not come back")?,
            What::Endless => f.write_str("an endless loop")?,
        }
        let values: Vec<_> = self.values.iter().map(|value| format!("{value:#x}")).collect();
        if values.is_empty() { Ok(()) } else { write!(f, " ({})", values.join(", ")) }
    }
}

impl Event {
    /// How `after` differs from this event.
    pub fn contrast(&self, after: &Self) -> String {
        if (self.what, &self.values) != (after.what, &after.values) {
            return format!("{self} became {after}");
        }
        let only_in =
            |a: &Self, b: &Self| a.changes.iter().find(|c| !b.changes.contains(c)).copied();
        let first = only_in(self, after).into_iter().chain(only_in(after, self)).min();
        let address = first.map_or(0, |(address, _)| address);
        let state = |event: &Self| match event.changes.iter().find(|change| change.0 == address) {
            Some((_, value)) => format!("{value:#04x}"),
            None => "unchanged".to_string(),
        };
        let (was, is) = (state(self), state(after));
        format!("at {self}, the byte at {} should be {was} but is {is}", describe(address))
    }
}

/// What the outside did in return.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// The garbage that was in sight.
    pub garbage: Vec<u64>,
    /// The slots that a callee was lent.
    pub loans: Vec<Loan>,
    pub results: Vec<u128>,
    pub writes: Vec<(u64, u8)>,
    /// It threw an exception with this tag.
    pub throws: Option<u32>,
}

/// The one page that faults.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub page: u64,
    /// Only unknown callees map and unmap memory; an epoch is the time between two of them.
    pub epoch: u32,
    /// It can still be read.
    pub read_only: bool,
}

/// The run of an unoptimised function, and the input that it invented.
pub struct Recording {
    pub(super) entry: usize,
    pub(super) world: World,
    pub(super) seed: u64,
    pub(super) arguments: Vec<u128>,
    pub(super) memory: Memory,
    pub(super) events: Vec<(Event, Response)>,
    pub(super) places: Vec<Option<Place>>,
    /// What calls without side effects gave, by a hash of all that they may depend on.
    pub(super) answers: Map<u64, Vec<Response>>,
    pub(super) fault: Option<Fault>,
    /// The destination of the libcall that met the fault, if one did.
    pub(super) spoilt: Range<u64>,
    /// A callee did what its declared facts rule out, so claims that rest on them are false too.
    pub(super) belies_facts: bool,
    /// The functions that ran.
    pub(super) entered: BTreeSet<usize>,
    /// The key of each of those answers that was asked for, and how many events came before.
    pub(super) consulted: Vec<(u64, usize)>,
    /// Some callee had slots, or a copy of a struct.
    pub(super) has_inner_slots: bool,
    pub(super) stop: Stop,
}

impl Recording {
    /// Ends it where `other`, which had the slots of callees elsewhere, first differs.
    pub(super) fn keep_common_start(&mut self, other: &Self) {
        let common = self.events.iter().zip(&other.events).take_while(|(a, b)| a == b).count();
        let asked = self.consulted.iter().zip(&other.consulted).take_while(|(a, b)| a == b).count();
        let common = self.consulted.get(asked).map_or(common, |&(_, before)| before.min(common));
        if common < self.events.len() {
            self.events.truncate(common);
            self.stop = Stop::Undefined("something depends on the address of a callee's slot");
        }
    }

    /// Why it stopped.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The function's arguments.
    pub fn arguments(&self) -> &[u128] {
        &self.arguments
    }

    /// Whether a replay has anything to compare.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// The last event of a finished run, with its values.
    pub fn ending(&self) -> Option<(What, &[u128])> {
        let (last, _) = self.events.last().filter(|_| self.stop == Stop::Finished)?;
        Some((last.what, &last.values))
    }

    /// Whether it returned or trapped, as native code must.
    pub fn ends_natively(&self) -> bool {
        matches!(self.ending(), Some((What::Return | What::Trap(_), _)))
    }

    /// The final value of the byte at `address`, if the run wrote it.
    pub fn written(&self, address: u64) -> Option<u8> {
        let cell = self.memory.peek(address);
        cell.written.then_some(cell.value)
    }
}
