//! Which bytes of a slot may yet be read, at the end of each block.
//!
//! The bytes are up to 64 granules, one bit each. Reads are pushed backwards from block to block, so
//! the cost is the size of the slot's live range. A bit is set once per block, so it ends.

use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::Block;
use cranelift_entity::SecondaryMap;
use memssa_ir::Flow;
use memssa_ssa::Budget;

/// The granules that hold any of `bytes`.
pub fn touched(shift: u32, bytes: Range<u32>) -> u64 {
    whole(0, bytes.start >> shift..bytes.end.div_ceil(1 << shift))
}

/// The granules that hold nothing but `bytes`.
pub fn whole(shift: u32, bytes: Range<u32>) -> u64 {
    let below = |count: u32| 1u64.checked_shl(count).unwrap_or(0).wrapping_sub(1);
    below(bytes.end >> shift) & !below(bytes.start.div_ceil(1 << shift))
}

#[derive(Clone, Copy, Default)]
struct Live {
    /// Which problem the rest is about.
    round: u64,
    killed: u64,
    at_top: u64,
    at_end: u64,
}

#[derive(Default)]
pub struct Solver {
    blocks: SecondaryMap<Block, Live>,
    round: u64,
    pending: Vec<Block>,
}

impl Solver {
    /// Takes `steps` in order: each has a block, the granules that it reads, and those that it then
    /// overwrites. Nothing before position `first` matters. Says whether the budget sufficed.
    pub fn solve(
        &mut self,
        flow: &Flow,
        budget: &Budget,
        steps: impl Iterator<Item = (Block, u64, u64)>,
        first: u32,
    ) -> bool {
        self.round += 1;
        self.pending.clear();
        for (block, reads, kills) in steps {
            let live = self.live(block);
            let was_dead = live.at_top == 0;
            live.at_top |= reads & !live.killed;
            live.killed |= kills;
            if was_dead && live.at_top != 0 {
                self.pending.push(block);
            }
        }
        while let Some(block) = self.pending.pop() {
            let wanted = self.live(block).at_top;
            if !budget.try_spend(flow.predecessors(block).len()) {
                return false;
            }
            for from in flow.predecessors(block).iter().map(|&edge| flow.source(edge)) {
                let live = self.live(from);
                live.at_end |= wanted;
                if wanted & !live.killed & !live.at_top != 0 && flow.position(from) >= first {
                    live.at_top |= wanted & !live.killed;
                    self.pending.push(from);
                }
            }
        }
        true
    }

    pub fn at_end(&mut self, block: Block) -> u64 {
        self.live(block).at_end
    }

    #[inline]
    fn live(&mut self, block: Block) -> &mut Live {
        let live = &mut self.blocks[block];
        if live.round != self.round {
            *live = Live { round: self.round, ..Live::default() };
        }
        live
    }
}
