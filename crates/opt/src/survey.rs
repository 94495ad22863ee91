//! The first scan of a function: what it contains that decides which passes may, or need to, run.

use alloc::vec::Vec;
use cranelift_codegen::ir::{
    ExternalName, Function, Inst, InstructionData, JumpTable, MemFlags, Opcode,
};
use cranelift_entity::{EntityRef, EntitySet};

/// Cranelift has room for 65,535 sets of flags. Any pass may add a few.
const MAX_FLAG_SETS: usize = 65_000;
/// A pass that copies accesses may make this many sets from each one in use.
const FLAG_VARIANTS: usize = 6;

/// What one function contained before any pass ran.
#[derive(Default)]
pub struct Survey {
    pub(crate) insts: usize,
    pub(crate) blocks: usize,
    pub(crate) loads: usize,
    pub(crate) stores: usize,
    pub(crate) calls: usize,
    pub(crate) has_libcalls: bool,
    /// Some call has a stack map.
    pub has_stack_maps: bool,
    /// Some address is guarded against speculation.
    pub has_spectre_guards: bool,
    /// It names a block by more than an edge, or has no room for more flags, so only `shield` runs.
    pub(crate) is_rigid: bool,
    /// It has no room for the flags of the passes that copy accesses.
    pub(crate) is_crowded: bool,
    pub(crate) movable_loads: Vec<Inst>,
    /// The `br_table`s whose tables an earlier one also uses.
    pub(crate) sharers: Vec<Inst>,
    tables: EntitySet<JumpTable>,
}

impl Survey {
    /// Scans `func`.
    pub fn take(&mut self, func: &Function) {
        let dfg = &func.dfg;
        (self.insts, self.blocks, self.loads, self.stores, self.calls) = (0, 0, 0, 0, 0);
        (self.has_stack_maps, self.has_spectre_guards) = (false, false);
        self.is_rigid = false;
        self.has_libcalls =
            dfg.ext_funcs.values().any(|callee| matches!(callee.name, ExternalName::LibCall(_)));
        self.movable_loads.clear();
        self.sharers.clear();
        self.tables.clear();
        for block in func.layout.blocks() {
            self.blocks += 1;
            for inst in func.layout.block_insts(block) {
                self.insts += 1;
                match dfg.insts[inst] {
                    InstructionData::Load { flags, .. } => {
                        self.loads += 1;
                        if dfg.mem_flags[flags].can_move() {
                            self.movable_loads.push(inst);
                        }
                    }
                    InstructionData::Store { .. } | InstructionData::StoreNoOffset { .. } => {
                        self.stores += 1;
                    }
                    InstructionData::Ternary { opcode: Opcode::SelectSpectreGuard, .. } => {
                        self.has_spectre_guards = true;
                    }
                    InstructionData::ExceptionHandlerAddress { .. } => self.is_rigid = true,
                    InstructionData::BranchTable { table, .. } if !self.tables.insert(table) => {
                        self.sharers.push(inst);
                    }
                    ref data if data.opcode().is_call() => {
                        self.calls += 1;
                        self.has_stack_maps |= dfg.user_stack_map_entries(inst).is_some();
                    }
                    _ => {}
                }
            }
        }
        let has_more_than = |sets: usize| dfg.mem_flags.is_valid(MemFlags::new(sets));
        self.is_crowded = has_more_than(MAX_FLAG_SETS / FLAG_VARIANTS);
        self.is_rigid |= self.is_crowded
            && has_more_than(MAX_FLAG_SETS.saturating_sub(self.movable_loads.len()));
    }

    /// Whether no pass could do anything that Cranelift will not.
    pub(crate) fn has_nothing_to_gain(&self, func: &Function) -> bool {
        self.blocks <= 1
            && self.loads + self.stores + self.calls == 0
            && func.sized_stack_slots.is_empty()
    }
}
