//! `rotate`: moves the test of a loop from its top to its bottom.
//!
//! ```text
//! while test { body }     ==>     if test { do { body } while test }
//! ```
//!
//! While a loop may leave before its body has run, a load in the body that may fault cannot be
//! hoisted. After rotation the body is sure to run once the loop is entered.
//!
//! **Soundness.** The edge into the loop gets a copy of the header, which runs in its place the
//! first time. No instruction runs more or less often, or in another order.
//!
//! **Termination and cost.** Each loop is rotated at most once, and only if its header is small,
//! so the code grows by a bounded amount per loop.

use crate::context::{Context, Counter};
use crate::edit::duplicate;
use crate::edit::duplicate::Duplicator;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Opcode};
use memssa_ir::{Edge, Effect, Loop};
use memssa_ssa::Graph;
use smallvec::SmallVec;

const MAX_INSTS: usize = 10;
/// How much of a loop is searched for a call.
const MAX_BLOCKS: usize = 64;
const MAX_PARAMS: usize = 64;

struct Rotation {
    entries: SmallVec<[(Block, usize); 2]>,
    /// The header's successor that stays in the loop.
    body: usize,
}

#[derive(Default)]
pub struct Rotator {
    rotations: Vec<Rotation>,
    duplicator: Duplicator,
}

impl Rotator {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_flow();
        let graph = cx.editor.graph();
        // Later loops first, so that an edge from one header to the next is copied as it will be.
        for this in graph.flow.loops() {
            self.rotations.extend(consider(graph, this));
        }
        if self.rotations.is_empty() {
            return;
        }
        for Rotation { entries, body } in self.rotations.drain(..) {
            if self.duplicator.make_room(&mut cx.editor) && cx.log.allow(Counter::RotatedLoop) {
                let (from, index) = if let [only] = entries[..] {
                    only
                } else {
                    (cx.editor.gather_edges(&entries), 0)
                };
                let guard = self.duplicator.copy(&mut cx.editor, from, index);
                cx.editor.split_edge(guard, body);
            }
        }
        self.duplicator.mend(&mut cx.editor);
    }
}

fn consider(graph: Graph<'_>, this: Loop) -> Option<Rotation> {
    let Graph { func, flow, .. } = graph;
    let header = flow.header(this);
    let mut inside = flow.successors(header).filter(|&edge| flow.contains(this, flow.target(edge)));
    let (Some(body), None) = (inside.next(), inside.next()) else { return None };
    let is_brif = |block| graph.body[graph.body.terminator(block)].opcode == Opcode::Brif;
    let (latches, entries): (SmallVec<[Edge; 2]>, SmallVec<[Edge; 2]>) =
        flow.predecessors(header).iter().copied().partition(|&edge| flow.retreats(edge));
    let leaves = |block| flow.successors(block).any(|edge| !flow.contains(this, flow.target(edge)));
    let is_worthwhile = is_brif(header)
        && !flow.is_irreducible_entry(header)
        && !func.layout.is_cold(header)
        && !latches.iter().all(|&edge| leaves(flow.source(edge)))
        && func.dfg.num_block_params(header) <= MAX_PARAMS
        // The body becomes the header, so it must not be one already.
        && !flow.is_cycle_entry(flow.target(body));
    if !is_worthwhile {
        return None;
    }
    duplicate::cost(graph, header, MAX_INSTS, true)?;
    // Beside a call one jump is nothing, and seldom can a load be hoisted. Cranelift's mid-end still
    // gains if the header has no load to copy.
    let has = |block, effect| graph.body.ops(block).any(|(_, op)| op.effect == effect);
    let mut hot = flow.blocks(this).filter(|&block| !func.layout.is_cold(block)).take(MAX_BLOCKS);
    let is_free = graph.body.target().has_mid_end && !has(header, Effect::Load);
    if !is_free && hot.any(|block| has(block, Effect::Call)) {
        return None;
    }
    let entries = entries.iter().map(|&edge| (flow.source(edge), flow.index(edge))).collect();
    Some(Rotation { entries, body: flow.index(body) })
}
