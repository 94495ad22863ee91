//! Dominance frontiers, cut down to what their iterated closure needs.
//!
//! Full frontiers are quadratic in loop depth, because each block lists every join outside its
//! loop that it reaches. Those are in the frontier of its header too, and the header is in its own
//! iterated frontier, so they are listed for the header alone. A graph whose frontiers are still
//! too large is marked [incomplete](Frontiers::is_complete).

use super::Flow;
use alloc::vec::Vec;
use cranelift_codegen::ir::Block;
use cranelift_entity::SecondaryMap;

/// The entries allowed per edge of the graph, on average.
const ENTRIES_PER_EDGE: usize = 24;

/// For each block, joins whose iterated frontiers make up its own.
#[derive(Default)]
pub struct Frontiers {
    /// One more than the index of a block's newest entry, or zero.
    heads: SecondaryMap<Block, u32>,
    entries: Vec<(Block, u32)>,
    is_complete: bool,
}

impl Frontiers {
    /// Analyses `flow`.
    pub fn compute(&mut self, flow: &Flow) {
        self.heads.clear();
        self.heads.resize(flow.block_count());
        self.entries.clear();
        self.is_complete = false;
        let limit = ENTRIES_PER_EDGE * flow.edge_count() + (1 << 16);
        for &join in flow.order() {
            let edges @ [_, _, ..] = flow.predecessors(join) else { continue };
            let idom = flow.idom(join).expect("the entry has no predecessors");
            for &edge in edges {
                self.climb(flow, flow.source(edge), idom, join);
                if self.entries.len() > limit {
                    return;
                }
            }
        }
        self.is_complete = true;
    }

    /// Lists `join` for the dominators of `block`, up to but not including `idom`.
    #[inline]
    fn climb(&mut self, flow: &Flow, mut block: Block, idom: Block, join: Block) {
        while block != idom {
            if let Some(inner) = flow.innermost(block)
                && flow.header(inner) != join
                && flow.position(flow.header(inner)) > flow.position(idom)
            {
                block = flow.header(inner);
            }
            if self.of(block).next() == Some(join) {
                return;
            }
            self.entries.push((join, self.heads[block]));
            self.heads[block] = self.entries.len() as u32;
            block = flow.idom(block).expect("a predecessor is below the join's dominator");
        }
    }

    /// Whether the frontiers could be stored. If not, any join may be in any of them.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The joins listed for `block`.
    #[inline]
    pub fn of(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let mut next = self.heads[block];
        core::iter::from_fn(move || {
            let (join, older) = self.entries[next.checked_sub(1)? as usize];
            next = older;
            Some(join)
        })
    }
}
