//! What is assumed of each loop, and the trials that weaken it.
//!
//! The assumptions are the only thing carried from one trial to the next: which back edges are
//! dead, which parameters keep their entry value or equal each other, and which classes of memory
//! the loop leaves unchanged. An inner loop's are never reset, so a nest takes no more trials than
//! one loop. A cycle with several entries assumes nothing from the start.

use super::Numberer;
use super::blocks::first_congruent;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Value};
use cranelift_entity::SecondaryMap;
use memssa_alias::Mask;
use memssa_ir::{Edge, Flow, Loop};
use memssa_ssa::{Graph, Kind};
use smallvec::SmallVec;

pub const MAX_TRIALS: u32 = 5;
/// A loop of this many blocks is always tried.
const SMALL_LOOP: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Param {
    /// It always has the value that it enters the loop with.
    #[default]
    Invariant,
    /// It always equals the parameter at this index, which may be itself.
    Like(u16),
}

#[derive(Default)]
pub struct Assumptions {
    pub params: SecondaryMap<Value, Param>,
    live_back_edges: SecondaryMap<Edge, bool>,
    changed: SecondaryMap<Loop, Mask>,
    /// What the last trial saw each loop write, and what it could write at most.
    written: SecondaryMap<Loop, (Mask, Mask)>,
    /// The blocks of the outermost loop on trial.
    blocks: Vec<Block>,
}

impl Assumptions {
    pub fn clear(&mut self) {
        self.params.clear();
        self.live_back_edges.clear();
        self.changed.clear();
        self.written.clear();
    }

    /// Whether a retreating edge may bring a new state of the classes in `mask`.
    #[inline]
    pub fn carries(&self, flow: &Flow, edge: Edge, mask: Mask) -> bool {
        assuming_loop(flow, flow.target(edge))
            .is_none_or(|this| self.live_back_edges[edge] && self.changed[this].meets(mask))
    }
}

/// The loop that `block` heads, unless it can also be entered in some other way.
#[inline]
pub fn assuming_loop(flow: &Flow, block: Block) -> Option<Loop> {
    flow.headed_by(block).filter(|_| !flow.is_irreducible_entry(block))
}

/// What a look at the assumptions found.
#[derive(Clone, Copy, Default)]
pub struct Review {
    pub weakened: bool,
    /// Something is still assumed.
    remaining: bool,
}

impl Numberer<'_> {
    /// Weakens the assumptions of an outermost loop, and of those inside it, until they are true.
    pub fn settle(&mut self, outermost: Loop) {
        let mut blocks = core::mem::take(&mut self.view.numbering.assumptions.blocks);
        blocks.clear();
        blocks.extend(self.view.graph.flow.blocks(outermost));
        let trials = if self.is_promising(&blocks) { MAX_TRIALS } else { 0 };
        let is_settled = (0..trials).any(|_| {
            let steps = self.view.numbering.steps.len();
            let in_memory = self.view.numbering.table.count_in_memory();
            self.walker.start_trial(self.view.graph.flow, blocks[0]);
            blocks.iter().for_each(|&block| self.number_block(block));
            let review = self.review(&blocks);
            self.view.numbering.steps.truncate(steps);
            self.view.numbering.table.keep_in_memory(in_memory);
            blocks.iter().for_each(|&block| self.reset_block(block));
            self.walker.end_trial();
            !review.weakened || !review.remaining
        });
        if !is_settled {
            blocks.iter().for_each(|&block| self.assume_nothing(block));
            self.walker.end_trial();
        }
        self.view.numbering.assumptions.blocks = blocks;
    }

    /// A trial costs a pass over the whole loop. In a large one that calls out, memory is sure to
    /// change and little else is ever found.
    fn is_promising(&self, blocks: &[Block]) -> bool {
        let Graph { body, ssa, .. } = self.view.graph;
        let calls_out =
            |access| ssa.kind(access) == Kind::Def && body[ssa.inst(access)].opcode.is_call();
        blocks.len() <= SMALL_LOOP
            || !blocks.iter().flat_map(|&block| ssa.accesses(block)).any(calls_out)
    }

    /// Holds the assumptions of the loops among `blocks` against the numbers just found.
    pub fn review(&mut self, blocks: &[Block]) -> Review {
        let Graph { flow, ssa, .. } = self.view.graph;
        let mut review = Review::default();
        for &block in blocks.iter().rev() {
            let Some(inner) = flow.innermost(block) else { continue };
            let numbering = &mut *self.view.numbering;
            let (mut written, mut at_most) =
                core::mem::take(&mut numbering.assumptions.written[inner]);
            for def in ssa.accesses(block).filter(|&access| ssa.kind(access) == Kind::Def) {
                at_most |= ssa.mask(def);
                if numbering.reached[block] && !numbering.idle[def] {
                    written |= ssa.mask(def);
                }
            }
            // A header comes before the rest of its loop, so here the loop's total is complete.
            let is_header = flow.header(inner) == block;
            if let Some(total) = if is_header { flow.outer(inner) } else { Some(inner) } {
                let total = &mut numbering.assumptions.written[total];
                *total = (total.0 | written, total.1 | at_most);
            }
            if assuming_loop(flow, block).is_some() {
                let changed = &mut numbering.assumptions.changed[inner];
                review.weakened |= !changed.covers(written);
                *changed |= written;
                review.remaining |= !changed.covers(at_most);
                self.review_header(block, &mut review);
            }
        }
        review
    }

    fn review_header(&mut self, header: Block, review: &mut Review) {
        let Graph { func, flow, .. } = self.view.graph;
        let numbering = &mut *self.view.numbering;
        if !numbering.reached[header] {
            review.remaining = true;
            return;
        }
        for &edge in flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge)) {
            let is_assumed_live = &mut numbering.assumptions.live_back_edges[edge];
            review.weakened |= !*is_assumed_live && !numbering.dead_edges[edge];
            *is_assumed_live |= !numbering.dead_edges[edge];
            review.remaining |= !*is_assumed_live;
        }

        let params = func.dfg.block_params(header);
        if params.is_empty() {
            return;
        }
        self.gather_arguments(header, true);
        let numbering = &mut *self.view.numbering;
        let (arguments, assumed) = (&numbering.arguments, &mut numbering.assumptions.params);
        let column = |index: usize| arguments[index..].iter().step_by(params.len());
        let keeps_value = |index: usize| {
            assumed[params[index]] == Param::Invariant
                && column(index).all(|&argument| argument == arguments[index])
                && numbering.values[params[index]] == arguments[index].into()
        };
        let varying: SmallVec<[usize; 16]> =
            (0..params.len()).filter(|&index| !keeps_value(index)).collect();
        review.remaining |= varying.len() < params.len();
        for (index, first) in
            first_congruent(arguments, params.len(), &varying, |at| assumed[params[at]])
        {
            let now = Param::Like(first as u16);
            review.weakened |= core::mem::replace(&mut assumed[params[index]], now) != now;
            review.remaining |= first != index;
        }
    }

    fn assume_nothing(&mut self, block: Block) {
        let Graph { func, flow, .. } = self.view.graph;
        let assumptions = &mut self.view.numbering.assumptions;
        let Some(this) = flow.headed_by(block) else { return };
        assumptions.changed[this] = Mask::ALL;
        flow.predecessors(block).iter().for_each(|&edge| assumptions.live_back_edges[edge] = true);
        for (index, &param) in func.dfg.block_params(block).iter().enumerate() {
            assumptions.params[param] = Param::Like(index as u16);
        }
    }
}
