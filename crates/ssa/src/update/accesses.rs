//! Inserting, moving and removing instructions, with the memory SSA repaired in place.
//!
//! A new def places every phi that it needs first, and only then relinks, so linking never creates
//! a phi. A removed def forwards to its reaching state, and the phis that it leaves trivial go too.

use super::{Editor, copy_srcloc};
use crate::graph::classify;
use crate::{Access, Analysis, Kind, MemorySsa};
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use memssa_ir::Effect;
use memssa_ir::Flow;
use smallvec::{SmallVec, smallvec};

/// What placing a def costs besides the blocks that it relinks, in steps like theirs.
const DEF_STEPS: usize = 8;
/// Repairs are always worth this many steps.
const FREE_REPAIRS: usize = 256;

impl Editor<'_> {
    /// Puts `inst`, which is no terminator and in no block, before `before`, with the source
    /// location of `original`.
    #[inline]
    pub fn insert_like(&mut self, inst: Inst, before: Inst, original: Inst) {
        copy_srcloc(self.func, original, inst);
        self.func.layout.insert_inst(inst, before);
        self.analysis.body.insert(self.func, inst);
        self.analysis.scan(self.func, inst);
        if self.has_ssa() {
            self.analysis.attach(self.func, inst);
        }
    }

    /// Puts a `load` of `ty` from `address + offset` before `before`.
    pub fn load(
        &mut self,
        before: Inst,
        ty: Type,
        flags: MemFlagsData,
        (address, offset): (Value, i32),
    ) -> Value {
        let flags = self.intern_flags(flags).expect("there is room for its flags");
        let (load, _) = self.ins(before).Load(Opcode::Load, ty, flags, offset.into(), address);
        self.body()[load].result.unwrap()
    }

    /// Puts a `store` of `value` at `address + offset` before `before`.
    pub fn store(
        &mut self,
        before: Inst,
        flags: MemFlagsData,
        value: Value,
        (address, offset): (Value, i32),
    ) -> Inst {
        let flags = self.intern_flags(flags).expect("there is room for its flags");
        let (opcode, args, offset) = (Opcode::Store, [value, address], offset.into());
        let store = self.func.dfg.make_inst(InstructionData::Store { opcode, args, flags, offset });
        self.insert_like(store, before, before);
        store
    }

    /// Repeats the pure `inst` just before `before`, and gives the copy's first result.
    pub fn repeat_before(&mut self, inst: Inst, before: Inst) -> Value {
        let copy = self.func.dfg.clone_inst(inst);
        self.insert_like(copy, before, before);
        self.func.dfg.first_result(copy)
    }

    /// Moves `inst`, which is no terminator, to just before `before`.
    pub fn move_before(&mut self, inst: Inst, before: Inst) {
        self.before_moving(inst);
        let Analysis { body, escapes, current, .. } = self.analysis;
        let is_slot = |operand| escapes.derived(operand).is_some();
        current.slot_users &= !body.operands(self.func, inst).any(is_slot);
        self.analysis.detach(inst);
        self.func.layout.remove_inst(inst);
        self.func.layout.insert_inst(inst, before);
        self.analysis.body.moved(self.func, inst);
        if self.has_ssa() {
            self.analysis.attach(self.func, inst);
        }
    }

    /// Deletes `inst`, whose results must no longer be used.
    #[inline]
    pub fn remove(&mut self, inst: Inst) {
        if self.has_escapes() {
            let Analysis { body, escapes, .. } = &*self.analysis;
            self.analysis.escapes_are(escapes.remove(self.func, body, inst));
        }
        self.analysis.detach(inst);
        self.retire(inst);
    }

    /// Takes `inst` out of the layout for good.
    ///
    /// Cranelift later rewrites the operands of every instruction ever made, so a dead one must not
    /// go on naming lists that have been reused.
    #[inline]
    pub(super) fn retire(&mut self, inst: Inst) {
        self.func.layout.remove_inst(inst);
        self.func.dfg.insts[inst] = InstructionData::NullAry { opcode: Opcode::Nop };
        self.analysis.body.remove(inst);
    }

    /// Decodes `inst` again, after a direct change to it.
    pub(super) fn refresh(&mut self, inst: Inst) {
        self.analysis.body.refresh(self.func, inst);
    }

    /// Makes `value` operand `index` of `inst`.
    pub fn set_operand(&mut self, inst: Inst, index: usize, value: Value) {
        self.func.dfg.inst_args_mut(inst)[index] = value;
        self.refresh(inst);
        // A libcall's result is its destination, or else no address.
        match self.body()[inst].effect == Effect::Bulk && index > 0 {
            true => self.changed_operands(inst),
            false => self.changed(inst),
        }
    }

    /// Replaces each value that `inst` uses, on its edges too, by what `map` makes of it.
    pub fn map_uses(&mut self, inst: Inst, mut map: impl FnMut(Value) -> Value) {
        let body = &self.analysis.body;
        self.func.dfg.map_inst_values(inst, |value| {
            let (old, new) = (body.resolve(value), map(body.resolve(value)));
            if new == old { value } else { new }
        });
        self.analysis.body.refresh_operands(self.func, inst);
        self.changed(inst);
    }

    /// Makes `inst`, which is no branch, another instruction with the same results.
    pub fn overwrite(&mut self, inst: Inst, data: InstructionData) {
        self.func.dfg.insts[inst] = data;
        self.analysis.body.overwritten(self.func, inst);
        self.changed(inst);
    }

    /// Takes in that `inst` computes, or touches, something else than it did.
    fn changed(&mut self, inst: Inst) {
        let analysis = &mut *self.analysis;
        let result = analysis.body[inst].result.expand();
        if analysis.current.escapes && result.is_some_and(|value| analysis.escapes.rests_on(value))
        {
            analysis.insts_changed();
        }
        self.changed_operands(inst);
    }

    fn changed_operands(&mut self, inst: Inst) {
        self.after_changing(inst);
        let analysis = &mut *self.analysis;
        analysis.current.wants_scan |= !analysis.escapes.users().is_empty();
        analysis.scan(self.func, inst);
        if analysis.current.ssa {
            analysis.reclassify(self.func, inst);
        }
    }
}

impl Analysis {
    /// Adds what `inst` does with the addresses of slots to the escapes.
    #[inline]
    fn scan(&mut self, func: &Function, inst: Inst) {
        if self.current.escapes {
            let users = self.escapes.users().len();
            let validity = self.escapes.add(func, &self.body, inst);
            self.current.slot_users &= self.escapes.users().len() == users;
            self.escapes_are(validity);
        }
    }

    /// Keeps the access of `inst`, which has changed, if that can stay where it is in the graph.
    fn reclassify(&mut self, func: &Function, inst: Inst) {
        let (oracle, _, _, ssa, _) = self.for_repair(func);
        ssa.epoch += 1;
        match (ssa.access(inst), classify(oracle, inst)) {
            (None, None) => {}
            (Some(access), Some((Kind::Use, mask))) if ssa.kind(access) == Kind::Use => {
                ssa.accesses[access].mask = mask;
            }
            (Some(access), Some((Kind::Def, mask)))
                if ssa.kind(access) == Kind::Def && ssa.mask(access).covers(mask) => {}
            _ => self.current.ssa = false,
        }
    }

    /// Gives `inst`, which has just been put in place, its access.
    fn attach(&mut self, func: &Function, inst: Inst) {
        let (oracle, flow, frontiers, ssa, pending) = self.for_repair(func);
        let block = func.layout.inst_block(inst).filter(|&block| flow.is_reachable(block));
        let (Some(block), Some((kind, mask))) = (block, classify(oracle, inst)) else {
            return;
        };
        ssa.epoch += 1;
        let previous = ssa.access_before(func, inst);
        let reaching = ssa.state_after(block, previous);
        let access = ssa.create(kind, block, Some(inst), mask, previous);
        ssa.accesses[access].reaching.set(reaching);
        if kind == Kind::Use {
            return;
        }

        let mut joins = Vec::new();
        pending.push((block, mask));
        ssa.place_phis(frontiers, pending, |join| joins.push(join));
        for &join in &joins {
            let phi = ssa.phi(join).expect("it was just placed");
            ssa.accesses[phi].reaching.set(ssa.entry(join));
            ssa.blocks[join].entry = phi;
        }
        let mut steps = DEF_STEPS + ssa.relink_below(flow, access);
        for join in joins {
            steps += ssa.relink_below(flow, ssa.entry(join));
        }
        self.repairs += steps;
        self.current.ssa = !self.has_outspent_rebuild();
    }

    fn has_outspent_rebuild(&self) -> bool {
        self.repairs > FREE_REPAIRS + 2 * (self.ssa.count() + self.flow.edge_count())
    }

    /// Takes the access of `inst`, if it has one, out of the graph.
    #[inline]
    fn detach(&mut self, inst: Inst) {
        if self.current.ssa
            && let Some(access) = self.ssa.access(inst)
        {
            let (block, kind) = (self.ssa.block(access), self.ssa.kind(access));
            self.ssa.epoch += 1;
            self.ssa.unlink(access);
            // A phi that merges nothing does no harm.
            if kind == Kind::Def && self.frontiers.is_complete() && !self.has_outspent_rebuild() {
                self.remove_trivial_phis(block);
            }
        }
    }

    /// Removes the phis that merge nothing now that `block` has lost a def, and so on outwards.
    fn remove_trivial_phis(&mut self, block: Block) {
        let Self { ssa, flow, frontiers, repairs, .. } = self;
        let mut emptied: SmallVec<[Block; 8]> = smallvec![block];
        while let Some(block) = emptied.pop() {
            let exit = ssa.exit(block);
            if exit != Access::ENTRY && ssa.block(exit) == block && ssa.kind(exit) == Kind::Def {
                continue;
            }
            for join in frontiers.of(block) {
                let Some(phi) = ssa.phi(join) else { continue };
                let only = [phi, ssa.reaching(phi)];
                let mut edges = flow.predecessors(join).iter().inspect(|_| *repairs += 1);
                if edges.all(|&edge| only.contains(&ssa.input(edge))) {
                    ssa.unlink(phi);
                    emptied.push(join);
                }
            }
        }
    }
}

impl MemorySsa {
    /// Points everything that `state` reaches at it: the uses, and on each path the first def, phi
    /// or phi input. Gives the number of blocks that it visited.
    fn relink_below(&mut self, flow: &Flow, state: Access) -> usize {
        let block = self.block(state);
        if !self.relink_from(self.accesses[state].next.expand(), state) {
            return 1;
        }
        self.set_exit(flow, block, state);
        let mut visited = 1;
        let mut positions = flow.subtree(block);
        positions.next();
        while let Some(position) = positions.next() {
            let below = flow.order()[position as usize];
            visited += 1;
            if self.phi(below).is_none() {
                self.blocks[below].entry = state;
            }
            if self.relink_from(self.blocks[below].first.expand(), state) {
                self.set_exit(flow, below, state);
            } else {
                positions.start = flow.subtree(below).end;
            }
        }
        visited
    }

    /// Relinks a block's accesses from `next` on, and says whether `state` gets to its end.
    fn relink_from(&mut self, mut next: Option<Access>, state: Access) -> bool {
        while let Some(access) = next {
            let data = &self.accesses[access];
            data.reaching.set(state);
            if data.kind != Kind::Use {
                return false;
            }
            next = data.next.expand();
        }
        true
    }
}
