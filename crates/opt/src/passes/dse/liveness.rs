//! Which bytes of each write to a private slot are ever read.
//!
//! If the budget runs out, a slot's writes are all taken to be needed.

use crate::proof::liveness::{Solver, touched, whole};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst};
use memssa_alias::{Direction, Extent};
use memssa_ir::{Effect, Map, recycle};
use memssa_ssa::{Budget, Graph};

#[derive(Clone, Copy)]
struct Event {
    inst: Inst,
    block: Block,
    extent: Extent,
    writes: bool,
}

#[derive(Default)]
pub struct Liveness {
    events: Vec<Event>,
    solver: Solver,
    /// Only for the writes of which some bytes are not needed.
    needed: Map<Inst, Range<u32>>,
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
            let steps = events.iter().map(
                |&Event { block, extent: Extent { start, end, is_exact, .. }, writes, .. }| {
                    let kills = if writes && is_exact { whole(shift, start..end) } else { 0 };
                    (block, if writes { 0 } else { touched(shift, start..end) }, kills)
                },
            );
            let writes = events.iter().filter(|event| event.writes);
            if let Some(first) = writes.map(|write| flow.earliest(write.block)).min()
                && self.solver.solve(flow, budget, steps, first)
            {
                self.judge(events, shift);
            }
        }
        self.events = events;
    }

    fn judge(&mut self, events: &[Event], shift: u32) {
        for events in events.chunk_by(|a, b| a.block == b.block) {
            let mut live = self.solver.at_end(events[0].block);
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
