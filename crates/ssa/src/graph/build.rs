//! Building memory SSA: list the accesses, place the phis, then link each to its state.
//!
//! Pushing the mask of a block's defs along dominance frontiers places the phis of all 64 classes
//! at once: a phi is where any class needs one, and is transparent to the others. A mask grows at
//! most 64 times, so this is linear in the size of the frontiers.

use crate::graph::AccessData;
use crate::{Access, Kind, MemorySsa};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst};
use cranelift_entity::packed_option::ReservedValue;
use memssa_alias::{Direction, Mask, Oracle};
use memssa_ir::{Effect, Flow, Frontiers};

/// What kind of access `inst` needs, and its mask.
#[inline]
pub(crate) fn classify(oracle: Oracle<'_>, inst: Inst) -> Option<(Kind, Mask)> {
    match oracle.body[inst].effect {
        Effect::Pure | Effect::Unstable | Effect::Branch | Effect::Trap | Effect::Return => None,
        Effect::Load | Effect::Store => {
            let transfer = oracle.body.transfer(inst);
            let kind = if transfer.writes { Kind::Def } else { Kind::Use };
            Some((kind, oracle.place_of(&transfer).class.mask()))
        }
        _ => match oracle.mask(inst, Direction::Write) {
            Mask::NONE => Some((Kind::Use, oracle.mask(inst, Direction::Read)))
                .filter(|read| read.1 != Mask::NONE),
            written => Some((Kind::Def, written)),
        },
    }
}

impl MemorySsa {
    /// Builds the graph for `func`. `pending` is scratch space.
    pub(crate) fn build(
        &mut self,
        flow: &Flow,
        frontiers: &Frontiers,
        oracle: Oracle<'_>,
        pending: &mut Vec<(Block, Mask)>,
    ) {
        let func = oracle.func;
        self.epoch += 1;
        self.accesses.clear();
        self.accesses.reserve(func.dfg.num_insts() / 2 + flow.order().len());
        self.by_inst.clear();
        self.by_inst.resize(func.dfg.num_insts());
        self.blocks.clear();
        self.blocks.resize(func.dfg.num_blocks());
        self.inputs.clear();
        self.inputs.resize(flow.edge_count());
        self.accesses.push(AccessData {
            kind: Kind::Entry,
            block: func.layout.entry_block().unwrap_or(Block::reserved_value()),
            inst: Inst::reserved_value(),
            reaching: Default::default(),
            previous: None.into(),
            next: None.into(),
            mask: Mask::ALL,
        });

        for &block in flow.order() {
            let (mut last, mut written) = (None, Mask::NONE);
            if !frontiers.is_complete() && flow.predecessors(block).len() > 1 {
                last = Some(self.create(Kind::Phi, block, None, Mask::ALL, None));
            }
            for (inst, _) in oracle.body.ops(block) {
                if let Some((kind, mask)) = classify(oracle, inst) {
                    last = Some(self.create(kind, block, Some(inst), mask, last));
                    if kind == Kind::Def {
                        written |= mask;
                    }
                }
            }
            if written != Mask::NONE {
                pending.push((block, written));
            }
        }
        self.place_phis(frontiers, pending, |_| {});

        for &block in flow.order() {
            let above = flow.idom(block).map_or(Access::ENTRY, |idom| self.blocks[idom].exit);
            self.link(flow, block, above);
        }
    }

    /// Makes sure that each pending mask is in a phi throughout its block's iterated frontier.
    /// Each new phi is reported, and is not yet linked.
    pub(crate) fn place_phis(
        &mut self,
        frontiers: &Frontiers,
        pending: &mut Vec<(Block, Mask)>,
        mut placed: impl FnMut(Block),
    ) {
        while let Some((block, mask)) = pending.pop() {
            for join in frontiers.of(block) {
                match self.phi(join) {
                    Some(phi) if self.mask(phi).covers(mask) => continue,
                    Some(phi) => self.accesses[phi].mask |= mask,
                    None => {
                        self.create(Kind::Phi, join, None, mask, None);
                        placed(join);
                    }
                }
                pending.push((join, mask));
            }
        }
    }

    /// Links all of `block`, given the state at the end of its immediate dominator.
    #[inline]
    fn link(&mut self, flow: &Flow, block: Block, above: Access) {
        let mut state = above;
        let mut next = self.blocks[block].first;
        self.blocks[block].entry = self.phi(block).unwrap_or(above);
        while let Some(access) = next.expand() {
            let data = &self.accesses[access];
            data.reaching.set(state);
            if data.kind != Kind::Use {
                state = access;
            }
            next = data.next;
        }
        self.set_exit(flow, block, state);
    }

    /// Ends `block` in `state`, filling in the phi input of every edge that leaves it.
    #[inline]
    pub(crate) fn set_exit(&mut self, flow: &Flow, block: Block, state: Access) {
        self.blocks[block].exit = state;
        flow.successors(block).for_each(|edge| self.inputs[edge] = state);
    }
}
