//! Which bytes of each write to a private slot are ever read.
//!
//! A slot is up to 64 granules, one bit each. Reads are pushed backwards from block to block, one
//! slot at a time, so the cost is the size of the slot's live range. A bit is set once per block,
//! so it ends; if the budget runs out first, the slot's writes are all taken to be needed.

use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Direction, Extent};
use memssa_ir::{Effect, Flow, Map, recycle};
use memssa_ssa::{Budget, Graph};

#[derive(Clone, Copy)]
struct Event {
    inst: Inst,
    block: Block,
    extent: Extent,
    writes: bool,
}

#[derive(Clone, Copy, Default)]
struct Live {
    /// Which slot the rest is about, counted from 1.
    round: u32,
    killed: u64,
    at_top: u64,
    at_end: u64,
}

#[derive(Default)]
pub struct Liveness {
    events: Vec<Event>,
    blocks: SecondaryMap<Block, Live>,
    round: u32,
    pending: Vec<Block>,
    /// Only for the writes of which some bytes are not needed.
    needed: Map<Inst, Range<u32>>,
}

/// The granules that hold any of `bytes`.
fn touched(shift: u32, bytes: Range<u32>) -> u64 {
    whole(0, bytes.start >> shift..bytes.end.div_ceil(1 << shift))
}

/// The granules that hold nothing but `bytes`.
fn whole(shift: u32, bytes: Range<u32>) -> u64 {
    let below = |count: u32| 1u64.checked_shl(count).unwrap_or(0).wrapping_sub(1);
    below(bytes.end >> shift) & !below(bytes.start.div_ceil(1 << shift))
}

impl Liveness {
    /// The part of what `inst` writes, counted from its address, that may be read.
    #[inline]
    pub fn needed(&self, inst: Inst) -> Option<Range<u32>> {
        if self.needed.is_empty() { None } else { self.needed.get(&inst).cloned() }
    }

    pub fn compute(&mut self, graph: Graph<'_>, budget: &Budget) {
        let Graph { func, body, flow, oracle, .. } = graph;
        recycle(&mut self.needed);
        self.blocks.clear();
        self.round = 0;
        let mut events = core::mem::take(&mut self.events);
        events.clear();
        for &inst in oracle.escapes.users() {
            let Some(block) = body.block(inst) else { continue };
            let effect = body[inst].effect;
            // What a callee may write, it may also leave alone.
            for (direction, writes) in [(Direction::Read, false), (Direction::Write, true)] {
                if !writes || effect != Effect::Call {
                    oracle.footprint(inst, direction, |place| {
                        events.extend(graph.oracle.extent(&place).map(|extent| Event {
                            inst,
                            block,
                            extent,
                            writes,
                        }));
                    });
                }
            }
        }
        events.sort_by_key(|event| event.extent.slot);
        for events in events.chunk_by(|a, b| a.extent.slot == b.extent.slot) {
            let size = func.sized_stack_slots[events[0].extent.slot].size;
            let shift = size.div_ceil(64).next_power_of_two().ilog2();
            if events.iter().any(|event| event.writes)
                && self.propagate(flow, budget, events, shift)
            {
                self.judge(events, shift);
            }
        }
        self.events = events;
    }

    #[inline]
    fn live(&mut self, block: Block) -> &mut Live {
        let live = &mut self.blocks[block];
        if live.round != self.round {
            *live = Live { round: self.round, ..Live::default() };
        }
        live
    }

    fn propagate(&mut self, flow: &Flow, budget: &Budget, events: &[Event], shift: u32) -> bool {
        self.round += 1;
        self.pending.clear();
        for events in events.chunk_by(|a, b| a.block == b.block) {
            let live = self.live(events[0].block);
            for &Event { extent: Extent { start, end, is_exact, .. }, writes, .. } in events {
                if !writes {
                    live.at_top |= touched(shift, start..end) & !live.killed;
                } else if is_exact {
                    live.killed |= whole(shift, start..end);
                }
            }
            if live.at_top != 0 {
                self.pending.push(events[0].block);
            }
        }
        // Outside cycles, nothing above the first write matters.
        let writes = events.iter().filter(|event| event.writes);
        let first = writes.map(|write| flow.earliest(write.block)).min().unwrap_or(0);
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

    fn judge(&mut self, events: &[Event], shift: u32) {
        for events in events.chunk_by(|a, b| a.block == b.block) {
            let mut live = self.live(events[0].block).at_end;
            for &Event { inst, extent: Extent { start, end, is_exact, .. }, writes, .. } in
                events.iter().rev()
            {
                let own = touched(shift, start..end);
                if !writes {
                    live |= own;
                    continue;
                }
                let read = live & own;
                if read == 0 {
                    self.needed.insert(inst, 0..0);
                } else if is_exact && read != own {
                    let first = (read.trailing_zeros() << shift).max(start);
                    let last =
                        (u64::from(u64::BITS - read.leading_zeros()) << shift).min(end.into());
                    self.needed.insert(inst, first - start..last as u32 - start);
                }
                if is_exact {
                    live &= !whole(shift, start..end);
                }
            }
        }
    }
}
