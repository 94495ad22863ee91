//! Inserting, moving and removing instructions, with the memory SSA repaired in place.
//!
//! A new def places every phi that it needs first, and only then relinks, so linking never creates
//! a phi. A removed def forwards to its reaching state, and the phis that it leaves trivial go too.

use super::{Editor, copy_srcloc};
use crate::graph::classify;
use crate::{Access, Analysis, Kind, MemorySsa};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use memssa_ir::Flow;
use smallvec::{SmallVec, smallvec};

impl Editor<'_> {
    /// Puts `inst`, which is no terminator and in no block, before `before`, with the source
    /// location of `original`.
    ///
    /// If it lets a slot escape or is plainly outside one, the memory SSA is dropped. A pass that
    /// goes on asking about memory must first check [`has_ssa`](Self::has_ssa).
    #[inline]
    pub fn insert_like(&mut self, inst: Inst, before: Inst, original: Inst) {
        copy_srcloc(self.func, original, inst);
        self.func.layout.insert_inst(inst, before);
        let Analysis { body, escapes, current, .. } = self.analysis;
        body.insert(self.func, inst);
        let users = escapes.users().len();
        let keeps_classes = !current.escapes || escapes.add(self.func, body, inst);
        current.slot_users &= escapes.users().len() == users;
        if !keeps_classes {
            // A slot has changed class, and so have all its accesses.
            self.analysis.insts_changed();
        }
        if self.has_ssa() {
            self.analysis.attach(self.func, inst);
        }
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

    /// Takes in a direct change to the operands, flags or destinations of `inst`. One that changes
    /// an address must be part of a [batch](Self::batch).
    pub(super) fn refresh(&mut self, inst: Inst) {
        self.analysis.body.refresh(self.func, inst);
    }

    /// Makes `value` operand `index` of `inst`, on the same terms.
    pub fn set_operand(&mut self, inst: Inst, index: usize, value: Value) {
        self.func.dfg.inst_args_mut(inst)[index] = value;
        self.refresh(inst);
    }

    /// Replaces each value that `inst` uses, on its edges too, by what `map` makes of it.
    pub fn map_uses(&mut self, inst: Inst, mut map: impl FnMut(Value) -> Value) {
        let body = &self.analysis.body;
        self.func.dfg.map_inst_values(inst, |value| {
            let (old, new) = (body.resolve(value), map(body.resolve(value)));
            if new == old { value } else { new }
        });
        self.refresh(inst);
    }

    /// Makes `inst`, which is no branch, another instruction with the same results.
    pub fn overwrite(&mut self, inst: Inst, data: InstructionData) {
        self.func.dfg.insts[inst] = data;
        self.analysis.body.overwritten(self.func, inst);
    }
}

impl Analysis {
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
        ssa.relink_below(flow, access);
        for join in joins {
            ssa.relink_below(flow, ssa.entry(join));
        }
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
            if kind == Kind::Def && self.frontiers.is_complete() {
                self.remove_trivial_phis(block);
            }
        }
    }

    /// Removes the phis that merge nothing now that `block` has lost a def, and so on outwards.
    fn remove_trivial_phis(&mut self, block: Block) {
        let Self { ssa, flow, frontiers, .. } = self;
        let mut emptied: SmallVec<[Block; 8]> = smallvec![block];
        while let Some(block) = emptied.pop() {
            let exit = ssa.exit(block);
            if exit != Access::ENTRY && ssa.block(exit) == block && ssa.kind(exit) == Kind::Def {
                continue;
            }
            for join in frontiers.of(block) {
                let Some(phi) = ssa.phi(join) else { continue };
                let only = [phi, ssa.reaching(phi)];
                if flow.predecessors(join).iter().all(|&edge| only.contains(&ssa.input(edge))) {
                    ssa.unlink(phi);
                    emptied.push(join);
                }
            }
        }
    }
}

impl MemorySsa {
    /// Points everything that `state` reaches at it: the uses, and on each path the first def, phi
    /// or phi input.
    fn relink_below(&mut self, flow: &Flow, state: Access) {
        let block = self.block(state);
        if !self.relink_from(self.accesses[state].next.expand(), state) {
            return;
        }
        self.set_exit(flow, block, state);
        let mut positions = flow.subtree(block);
        positions.next();
        while let Some(position) = positions.next() {
            let below = flow.order()[position as usize];
            if self.phi(below).is_none() {
                self.blocks[below].entry = state;
            }
            if self.relink_from(self.blocks[below].first.expand(), state) {
                self.set_exit(flow, below, state);
            } else {
                positions.start = flow.subtree(below).end;
            }
        }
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
