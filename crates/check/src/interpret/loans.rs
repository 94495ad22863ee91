//! Slots that are lent to an unknown callee, which does not keep them.
//!
//! Such a callee may be handed another address in place of the slot's. So a recording notes what
//! the callee can find from its argument, and a replay must offer the same from its own.

use super::address::Window;
use super::machine::{Machine, Step};
use super::subject::Promises;
use super::trace::Stop;
use crate::rng::mix;

/// One lent argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loan {
    pub position: usize,
    /// The later arguments that are in the same slot, and their distances from it.
    again: Vec<(usize, u64)>,
    /// The bytes that have been written, each by its distance from the argument.
    bytes: Vec<(u64, u8)>,
    /// What the callee writes, likewise.
    writes: Vec<(u64, u8)>,
}

impl Loan {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn digest(&self) -> u64 {
        self.bytes.iter().fold(0, |hash, &(distance, value)| mix(mix(hash, distance), value.into()))
    }

    /// The slot that it is in, given the arguments of a call.
    pub fn window(&self, args: &[u128]) -> Window {
        Window::of(args.get(self.position).map_or(0, |&arg| arg as u64))
    }

    /// Takes the writes to its slot out of `writes`.
    pub fn take_writes(&mut self, args: &[u128], writes: &mut Vec<(u64, u8)>) {
        let window = self.window(args);
        let own = writes.extract_if(.., |write| Window::of(write.0) == window);
        self.writes = own
            .map(|(address, value)| (address.wrapping_sub(args[self.position] as u64), value))
            .collect();
    }
}

/// `args`, without the addresses of `loans`.
pub fn without(loans: &[Loan], args: &[u128]) -> Vec<u128> {
    let has = |loan: &Loan, at| loan.position == at || loan.again.iter().any(|other| other.0 == at);
    let is_lent = |position| loans.iter().any(|loan| has(loan, position));
    args.iter()
        .enumerate()
        .map(|(position, &arg)| if is_lent(position) { 0 } else { arg })
        .collect()
}

impl Machine<'_> {
    /// The loans among `pointers`: those to slots that are not `known`, one for each.
    pub fn loans(
        &self,
        pointers: &[(usize, u64)],
        promises: &Promises<'_>,
        known: &[Window],
    ) -> Vec<Loan> {
        let lend = |&(position, pointer): &(usize, u64)| {
            let window = Window::of(pointer);
            let mut all = pointers.iter().filter(|other| Window::of(other.1) == window);
            let is_lent = !known.contains(&window)
                && all.clone().all(|(at, _)| promises.any(|p| p.does_not_keep.contains(at)))
                && all.next()?.0 == position;
            let again = all.map(|&(at, other)| (at, other.wrapping_sub(pointer))).collect();
            self.live_slot(window).filter(|_| is_lent)?;
            let bytes = self.memory.contents(window).filter(|_| promises.may_touch_arguments());
            let mut bytes: Vec<_> =
                bytes.map(|(address, value)| (address.wrapping_sub(pointer), value)).collect();
            bytes.sort_unstable();
            Some(Loan { position, again, bytes, writes: Vec::new() })
        };
        pointers.iter().filter_map(lend).collect()
    }

    /// Whether `args` lead to the bytes of each of `loans`.
    pub fn offers(&self, loans: &[Loan], args: &[u128]) -> bool {
        loans.iter().all(|loan| {
            let is_there = |start: u64, &(distance, value): &(u64, u8)| {
                self.memory.peek(start.wrapping_add(distance)).value == value
            };
            let arg = |position: usize| args.get(position).map(|&arg| arg as u64);
            arg(loan.position).is_some_and(|start| {
                loan.bytes.iter().all(|byte| is_there(start, byte))
                    && loan.again.iter().all(|&(at, by)| arg(at) == Some(start.wrapping_add(by)))
            })
        })
    }

    /// Checks that a replay lends what its recording did.
    pub fn check_loans(&self, loans: &[Loan], args: &[u128]) -> Step {
        match self.offers(loans, args) {
            true => Ok(()),
            false => {
                Err(Stop::Diverged(format!("a callee is lent other bytes{}", self.position())))
            }
        }
    }

    /// Makes the callee's writes. Nothing else has seen them.
    pub fn return_loans(&mut self, loans: &[Loan], args: &[u128]) -> Step {
        for (start, &(distance, value)) in loans
            .iter()
            .flat_map(|loan| loan.writes.iter().map(|write| (args[loan.position] as u64, write)))
        {
            let address = start.wrapping_add(distance);
            self.audit_privacy(address)?;
            let cell = self.settled(address);
            (cell.written, cell.is_garbage) = (true, false);
            self.memory.set(address, value, self.steps as u32);
        }
        Ok(())
    }
}
