//! Merges each block into the one before it, where a jump is the only way in.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::{Block, Opcode};
use memssa_ssa::Graph;
use smallvec::SmallVec;

pub fn straighten(cx: &mut Context<'_>) {
    cx.editor.require_flow();
    let Graph { func, body, flow, .. } = cx.editor.graph();
    let is_absorbed = |block: Block| match *flow.predecessors(block) {
        [edge] => {
            let from = flow.source(edge);
            body[body.terminator(from)].opcode == Opcode::Jump
                && func.layout.is_cold(from) == func.layout.is_cold(block)
        }
        _ => false,
    };
    // In the order, a block that is absorbed comes straight after its predecessor.
    let mut heads = SmallVec::<[Block; 32]>::new();
    for chain in flow.order().chunk_by(|_, &next| is_absorbed(next)) {
        heads.extend(chain[1..].iter().map(|_| chain[0]));
    }
    for head in heads {
        if cx.log.allow(Counter::MergedBlock) {
            cx.editor.merge_blocks(head);
        }
    }
}
