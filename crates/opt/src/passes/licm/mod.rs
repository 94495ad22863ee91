//! `licm`: takes loads and stores out of loops.
//!
//! ```text
//! loop { v1 = load v0; ... }                  ==>     v1 = load v0; loop { ... }
//! loop { v1 = load v0; store v1 + 1, v0 }     ==>     v1 = load v0; loop { v1 += 1 }; store v1, v0
//! ```
//!
//! A load is [`hoist`]ed out of as many loops as leave its bytes alone. A location that a loop
//! writes, and that every access there either matches or misses, is [`promote`]d to a parameter, and
//! its stores sink to the exits if nothing can tell. A trap on a condition that never changes is
//! hoisted too. At `O3`, a small loop is [copied](copy) where that frees what is left.
//!
//! **Soundness.** What a loop writes comes from its [`summary`], never from a clobber query, whose
//! answer may be outside the loop although the two meet on the first iteration. A load goes before
//! a loop only where it cannot fault or would have faulted first anyway; running on some iteration
//! is not enough. No path gains a store to shared memory. Only natural loops are touched.
//!
//! **Termination and cost.** Summaries have a fixed capacity and are built bottom-up in one pass.
//! Each level that a load climbs, and each loop that is searched for promotion, is paid for from
//! the budget.

mod copy;
mod hoist;
mod promote;
mod safety;
mod summary;

use crate::context::{Context, Counter, Level};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Opcode};
use memssa_ir::{Effect, Loop};
use memssa_ssa::Graph;
use smallvec::SmallVec;

#[derive(Default)]
pub struct Licm {
    summaries: summary::Summaries,
    promoter: promote::Promoter,
    copier: copy::Copier,
}

impl Licm {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_flow();
        if cx.editor.flow().loops().len() == 0 {
            return;
        }
        self.summarise(cx);
        hoist::run(cx, &mut self.summaries);
        if cx.level == Level::O3 && self.copier.run(cx, &mut self.summaries) {
            self.summarise(cx);
            hoist::run(cx, &mut self.summaries);
        }
        self.promoter.run(cx, &mut self.summaries);
    }

    fn summarise(&mut self, cx: &mut Context<'_>) {
        make_preheaders(cx);
        cx.editor.require_ssa();
        let (graph, walker) = cx.editor.memory();
        self.summaries.compute(graph, walker);
    }
}

/// The block that does nothing but enter `this`, if there is one.
fn preheader(graph: Graph<'_>, this: Loop) -> Option<Block> {
    let Graph { body, flow, .. } = graph;
    let header = flow.header(this);
    let idom = flow.idom(header).filter(|_| !flow.is_irreducible_entry(header))?;
    let only_jumps = body[body.terminator(idom)].opcode == Opcode::Jump;
    only_jumps.then_some(idom)
}

fn make_preheaders(cx: &mut Context<'_>) {
    let graph @ Graph { body, flow, .. } = cx.editor.graph();
    let has_accesses = |this: Loop| {
        let mut insts = flow.blocks(this).flat_map(|block| body.ops(block));
        !flow.is_innermost(this)
            || insts.any(|(_, op)| matches!(op.effect, Effect::Load | Effect::Store | Effect::Trap))
    };
    let lacking = flow.loops().filter(|&this| {
        !flow.is_irreducible_entry(flow.header(this))
            && preheader(graph, this).is_none()
            && has_accesses(this)
    });
    let entries = |this| {
        let edges =
            flow.predecessors(flow.header(this)).iter().filter(|&&edge| !flow.retreats(edge));
        edges.map(|&edge| (flow.source(edge), flow.index(edge))).collect()
    };
    let lacking: Vec<SmallVec<[(Block, usize); 2]>> = lacking.map(entries).collect();
    for entries in lacking {
        match entries[..] {
            _ if !cx.log.allow(Counter::Preheader) => {}
            [(from, index)] => _ = cx.editor.split_edge(from, index),
            _ => _ = cx.editor.gather_edges(&entries),
        }
    }
}
