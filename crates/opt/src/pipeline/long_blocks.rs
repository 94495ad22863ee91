//! Cuts very long blocks up while a pass inserts into them.
//!
//! Cranelift numbers the instructions of a block, and numbers them all again whenever a few hundred
//! new ones have used up the gaps at some point. In one long block that takes quadratic time.

use crate::context::Context;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst};
use memssa_ssa::Graph;

const MAX_INSTS: usize = 4096;

/// Runs `pass`, which must add no edge to a block that is there, with no block much too long.
pub fn cut_during(cx: &mut Context<'_>, pass: impl FnOnce(&mut Context<'_>)) {
    let cuts = find_cuts(cx.editor.graph());
    // From the end, so that each instruction moves once.
    for &(_, at) in cuts.iter().rev() {
        cx.editor.split_block(at);
    }
    pass(cx);
    for (head, _) in cuts {
        if cx.editor.func().layout.is_block_inserted(head) {
            cx.editor.merge_blocks(head);
        }
    }
}

/// The instructions that are to start a new block, in order, each with its block.
fn find_cuts(Graph { func, body, .. }: Graph<'_>) -> Vec<(Block, Inst)> {
    if func.dfg.num_insts() <= MAX_INSTS {
        return Vec::new();
    }
    let cuts_in = |block| {
        let insts = body.ops(block).step_by(MAX_INSTS).skip(1);
        insts.map(move |(inst, _)| (block, inst))
    };
    func.layout.blocks().flat_map(cuts_in).collect()
}
