//! Holds what the analyses claim about a function against what it does as it runs.

use super::access::span;
use super::address::{Window, describe, is_null_page};
use super::machine::{Machine, Step};
use super::trace::Stop;
use crate::claims::{Claims, Moment};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Value};
use memssa_alias::{Alias, Derived, Object};

/// The claims about one active call, and the history that they speak of.
pub struct Audit<'a> {
    claims: &'a Claims,
    runs: SecondaryMap<Inst, Run>,
    current: Option<Inst>,
}

/// The latest run of an instruction.
#[derive(Clone, Copy, Default)]
struct Run {
    began: u32,
    /// The step at which the next instruction of the same call began.
    ended: u32,
    address: u64,
    size: u64,
}

impl<'a> Audit<'a> {
    pub fn new(claims: &'a Claims) -> Self {
        Self { claims, runs: SecondaryMap::new(), current: None }
    }

    pub fn begin(&mut self, inst: Inst, step: u32) {
        if let Some(previous) = self.current.replace(inst) {
            self.runs[previous].ended = step;
        }
        self.runs[inst].began = step;
    }
}

impl Machine<'_> {
    /// Ends the run because `claim` has turned out to be false.
    pub fn refute(&self, claim: String) -> Step {
        Err(Stop::Refuted(format!("it is false that {claim}{}", self.position())))
    }

    /// Checks that `value` lies where in a slot it is said to.
    pub fn audit_bounds(&self, value: Value) -> Step {
        let claimed = self.frame().audit.as_ref().and_then(|a| a.claims.addresses.get(&value));
        let Some(&Derived { slot, offsets: Some((least, greatest)) }) = claimed else {
            return Ok(());
        };
        let base = self.slot_base(self.frames.len() - 1, slot);
        let offset = (self.bits(value) as u64).wrapping_sub(base) as i64;
        if (least.into()..=greatest.into()).contains(&offset) {
            return Ok(());
        }
        self.refute(format!("{value} is {least} to {greatest} bytes into {slot}: it is {offset}"))
    }

    /// Checks a load or store that is about to go ahead.
    pub fn audit_access(&mut self, inst: Inst, address: u64, size: u64) -> Step {
        let Some(audit) = &mut self.frame_mut().audit else { return Ok(()) };
        (audit.runs[inst].address, audit.runs[inst].size) = (address, size);
        let Some(audit) = &self.frame().audit else { return Ok(()) };
        let Some(claims) = audit.claims.accesses.get(&inst) else { return Ok(()) };

        if !self.is_in(address, claims.object) {
            return self.refute(format!("{} is in {:?}", describe(address), claims.object));
        }
        let dfg = &self.frame().func.dfg;
        for &(other, answer) in &claims.answers {
            if !relates(audit.runs[other], audit.runs[inst], answer) {
                let other = dfg.display_inst(other);
                return self.refute(format!("the alias answer for `{other}` is {answer:?}"));
            }
        }
        let (since, word, clobber) = match claims.clobber {
            Some(Moment::Before(first)) => (audit.runs[first].began, "before", first),
            Some(Moment::After(def)) => (audit.runs[def].ended, "after", def),
            None => return Ok(()),
        };
        if span(address, size).any(|byte| self.memory.peek(byte).changed_at >= since) {
            let clobber = dfg.display_inst(clobber);
            return self.refute(format!("these bytes are as they were {word} `{clobber}`"));
        }
        Ok(())
    }

    fn is_in(&self, address: u64, object: Object) -> bool {
        let window = Window::of(address);
        match object {
            Object::Unknown => true,
            // A length that is used as an address has left its object, as no valid input's does.
            _ if is_null_page(address.cast_signed().unsigned_abs()) => true,
            // The copy of a struct argument is none of the function's own slots.
            Object::Outside => window.as_slot().is_none_or(|(depth, slot)| {
                depth + 1 < self.frames.len() || !self.frame().func.sized_stack_slots.is_valid(slot)
            }),
            Object::Slot(slot) => window == self.own_slot(slot),
            Object::Symbol(_) => window.is_symbol(),
        }
    }

    /// Checks that a private slot, of any active call, is touched only by way of one of its users.
    pub fn audit_privacy(&self, address: u64) -> Step {
        let Some((depth, slot)) = self.live_slot(Window::of(address)) else { return Ok(()) };
        let frame = &self.frames[depth];
        let (Some(Audit { claims, .. }), Some(inst)) = (&frame.audit, frame.inst) else {
            return Ok(());
        };
        if claims.private.contains(&slot) && !claims.users.contains(&inst) {
            return self.refute(format!("{slot} of {} does not escape", frame.func.name));
        }
        Ok(())
    }
}

fn relates(first: Run, second: Run, answer: Alias) -> bool {
    let distance = second.address.wrapping_sub(first.address);
    let overlaps = distance < first.size || distance.wrapping_neg() < second.size;
    match answer {
        Alias::No => !overlaps,
        Alias::Must => distance == 0 && first.size == second.size,
        Alias::Overlap(claimed) => overlaps && distance as i64 == claimed.into(),
        Alias::May => true,
    }
}
