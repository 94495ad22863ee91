//! What a function contains that decides which passes may, or need to, run.

use crate::edit::veil;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstructionData, JumpTable, MemFlags, Opcode};
use cranelift_entity::{EntityRef, EntitySet};
use memssa_alias::Oracle;
use memssa_ir::{Effect, Form, Op};

/// Cranelift has room for 65,535 sets of flags. Any pass may add a few.
const MAX_FLAG_SETS: usize = 65_000;
/// A pass that copies accesses may make this many sets from each one in use.
const FLAG_VARIANTS: usize = 6;

/// What one function contained before any pass ran.
#[derive(Default)]
pub struct Survey {
    pub insts: usize,
    pub blocks: usize,
    pub loads: usize,
    pub stores: usize,
    pub calls: usize,
    /// How many instructions may trap on their operands, and how many read the pinned register.
    pub traps: usize,
    pub pinned_reads: usize,
    barriers: usize,
    pub has_libcalls: bool,
    /// Some address is guarded against speculation.
    pub has_spectre_guards: bool,
    /// Only `shield` runs: it names a block by more than an edge, has no room for more flags, or
    /// might not compile once a load is forwarded.
    pub is_untouchable: bool,
    /// It has no room for the flags of the passes that copy accesses.
    pub is_short_of_flags: bool,
    pub movable_loads: Vec<Inst>,
    /// The `br_table`s whose tables an earlier one also uses.
    pub sharers: Vec<Inst>,
    tables: EntitySet<JumpTable>,
}

impl Survey {
    /// Scans `func`.
    pub fn take(&mut self, oracle: Oracle<'_>) {
        let Oracle { func, body, .. } = oracle;
        let (dfg, target) = (&func.dfg, body.target());
        (self.blocks, self.has_spectre_guards, self.is_untouchable) = (0, false, false);
        self.movable_loads.clear();
        self.sharers.clear();
        self.tables.clear();

        let mut counts = [0; Effect::Barrier as usize + 1];
        for block in func.layout.blocks() {
            self.blocks += 1;
            for (inst, op) in body.ops(block) {
                counts[op.effect as usize] += 1;
                self.has_spectre_guards |= op.opcode == Opcode::SelectSpectreGuard;
                self.is_untouchable |= op.opcode == Opcode::GetExceptionHandlerAddress
                    || target.needs_store(body, op)
                    || target.needs_access(op)
                    || veil::is_impossible(target, body, op);
                if matches!(op.form, Form::Transfer { flags, .. } if flags.can_move())
                    && op.result.is_some()
                {
                    self.movable_loads.push(inst);
                } else if op.opcode == Opcode::BrTable
                    && let InstructionData::BranchTable { table, .. } = dfg.insts[inst]
                    && !self.tables.insert(table)
                {
                    self.sharers.push(inst);
                }
            }
        }
        let count = |effect: Effect| counts[effect as usize];
        (self.insts, self.loads, self.stores) =
            (counts.iter().sum(), count(Effect::Load), count(Effect::Store));
        (self.calls, self.has_libcalls) =
            (count(Effect::Call) + count(Effect::Bulk), count(Effect::Bulk) > 0);
        (self.traps, self.pinned_reads) = (count(Effect::Trap), count(Effect::Unstable));
        self.barriers = count(Effect::Volatile) + count(Effect::Barrier);

        let has_more_than = |sets: usize| dfg.mem_flags.is_valid(MemFlags::new(sets));
        self.is_short_of_flags = has_more_than(MAX_FLAG_SETS / FLAG_VARIANTS);
        self.is_untouchable |= self.is_short_of_flags
            && has_more_than(MAX_FLAG_SETS.saturating_sub(self.movable_loads.len()));
    }

    /// Whether no pass could do anything that Cranelift will not.
    pub fn has_nothing_to_gain(&self, oracle: Oracle<'_>) -> bool {
        let func = oracle.func;
        let Some(entry) = func.layout.entry_block() else { return true };
        let may_change = |(inst, op): (Inst, &Op)| match op.effect {
            Effect::Call => oracle.is_repeatable(inst),
            _ => veil::is_wide_select(oracle.body, op),
        };
        oracle.target().has_mid_end
            && self.blocks == 1
            && self.loads + self.stores + self.barriers == 0
            && self.traps < 2
            && !self.has_libcalls
            && func.sized_stack_slots.is_empty()
            && !oracle.body.ops(entry).any(may_change)
    }
}
