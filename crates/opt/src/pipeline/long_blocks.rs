//! Cuts very long blocks up while passes insert into them.
//!
//! Cranelift numbers the instructions of a block, and numbers them all again whenever a few hundred
//! new ones have used up the gaps at some point. In one long block that takes quadratic time.

use crate::context::Context;
use crate::edit::straighten::straighten;
use alloc::vec::Vec;
use cranelift_codegen::ir::Inst;
use memssa_ssa::Graph;

const MAX_INSTS: usize = 4096;
/// A piece has room for its jump and for what passes add, so that it is not cut again.
const PIECE_INSTS: usize = MAX_INSTS / 2;

/// Whether any block of the function in hand has been cut.
#[derive(Default)]
pub struct Cuts(bool);

impl Cuts {
    /// Leaves no block much too long.
    #[inline]
    pub fn make(&mut self, cx: &mut Context<'_>) {
        if cx.editor.func().dfg.num_insts() <= MAX_INSTS {
            return;
        }
        // From the end, so that each instruction moves once.
        for at in find_cuts(cx.editor.graph()).into_iter().rev() {
            cx.editor.split_block(at);
            self.0 = true;
        }
    }

    /// Joins the pieces again. Each cut and each join voids the analyses, so this waits for the end.
    pub fn mend(&mut self, cx: &mut Context<'_>) {
        if core::mem::take(&mut self.0) {
            straighten(cx);
        }
    }
}

/// The instructions that are to start a new block, in order.
fn find_cuts(Graph { func, body, .. }: Graph<'_>) -> Vec<Inst> {
    let long = func.layout.blocks().filter(|&block| body.ops(block).nth(MAX_INSTS).is_some());
    let cuts_in = |block| body.ops(block).step_by(PIECE_INSTS).skip(1).map(|(inst, _)| inst);
    long.flat_map(cuts_in).collect()
}
