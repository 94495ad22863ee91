//! The gate that every rewrite passes: it counts them, enforces their limit and feeds the remarks.

use super::Counter;
use crate::Stats;
use alloc::string::String;
use cranelift_codegen::ir::Inst;
use memssa_ir::Map;
use memssa_ir::facts::Refusal;

/// What a pass decided about an instruction.
#[derive(Clone, Copy)]
pub enum Note {
    Rewritten(Counter),
    /// It is a store that went because this instruction overwrites it.
    Overwritten(Inst),
    /// It could have gone, but keeping its value in a register would cost more.
    Unprofitable,
    /// It is a call that was not inlined.
    Refused(Refusal),
}

#[derive(Default)]
pub struct Log {
    pub stats: Stats,
    /// How many more rewrites are allowed.
    pub allowance: u64,
    pub has_rewritten: bool,
    /// Filled only if remarks are on.
    pub notes: Option<Map<Inst, Note>>,
    /// The first self-check that failed.
    pub failure: Option<String>,
}

impl Log {
    /// Asks to make one rewrite, which must then be made.
    #[inline]
    pub fn allow(&mut self, counter: Counter) -> bool {
        if self.allowance == 0 {
            return false;
        }
        (self.allowance, self.has_rewritten) = (self.allowance - 1, true);
        self.stats.add(counter, 1);
        ::log::trace!("rewrite: {}", counter.name());
        true
    }

    /// Asks to remove or move `inst`.
    #[inline]
    pub fn allow_at(&mut self, counter: Counter, inst: Inst) -> bool {
        let is_allowed = self.allow(counter);
        if is_allowed {
            self.note(inst, Note::Rewritten(counter));
        }
        is_allowed
    }

    /// Asks to make `count` rewrites that stand or fall together. Each is then asked for alone.
    #[inline]
    pub fn has_room(&self, count: usize) -> bool {
        self.allowance >= count as u64
    }

    #[inline]
    pub fn note(&mut self, inst: Inst, note: Note) {
        if let Some(notes) = &mut self.notes {
            notes.insert(inst, note);
        }
    }
}
