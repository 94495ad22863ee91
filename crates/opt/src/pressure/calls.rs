//! How many values each call has to leave alone.
//!
//! A value is taken to live from its definition to its last use, in block order. That takes one
//! scan, and errs both ways: it counts a value through an arm that does not use it, and not round
//! the back of a loop.

use super::{PerClass, class, held_for};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_entity::SecondaryMap;
use memssa_core::Graph;

/// How many of the calls in a stretch are looked at.
const MAX_CALLS: u32 = 32;

#[derive(Default)]
pub struct CallPressure {
    /// In block order, each call's block and the values that live across it.
    calls: Vec<(Block, PerClass)>,
    /// For each instruction, how many calls come before it.
    clock: SecondaryMap<Inst, u32>,
    /// The calls that each value lives across.
    lives: SecondaryMap<Value, Range<u32>>,
}

impl CallPressure {
    pub fn clear(&mut self) {
        self.calls.clear();
    }

    /// Makes `value` live until `load`, which it is to replace, unless a call on the way has no
    /// register left for it.
    pub fn claim(&mut self, graph: Graph<'_>, value: Value, load: Inst) -> bool {
        let Graph { body, flow, oracle, .. } = graph;
        let (Some(value), Some(block)) = (held_for(body, value), body.block(load)) else {
            return true;
        };
        if self.calls.is_empty() {
            self.measure(graph);
        }
        let (target, class) = (oracle.target(), class(body.ty(value)));
        // Where a load folds into its user, it is cheaper than saving and restoring the last register.
        let saved = [target.saved_int_registers, target.saved_float_registers][class] as i32
            - i32::from(target.folds_loads);
        let (life, now) = (self.lives[value].clone(), self.clock[load]);
        let last = |calls: Range<u32>| {
            calls.start.max(calls.end.saturating_sub(MAX_CALLS)).min(calls.end) as usize
                ..calls.end as usize
        };
        // Cranelift moves a value aside only on the paths that call, so only a sure call counts.
        let is_full =
            |(at, live): &(Block, PerClass)| live[class] >= saved && flow.dominates(*at, block);
        let crosses_full = |calls| self.calls[last(calls)].iter().any(is_full);
        // A spill costs nothing if it is there already, and little if it is outside the load's loop.
        let is_hotter = body.home(value).is_some_and(|home| flow.depth(block) > flow.depth(home));
        if crosses_full(life.end..now) && !crosses_full(life.clone()) && !is_hotter {
            return false;
        }
        self.calls[last(life.end..now)].iter_mut().for_each(|(_, live)| live[class] += 1);
        self.lives[value].end = life.end.max(now).max(self.lives[body[load].result.unwrap()].end);
        true
    }

    fn measure(&mut self, Graph { func, body, flow, .. }: Graph<'_>) {
        self.clock.clear();
        self.clock.resize(func.dfg.num_insts());
        self.lives.clear();
        self.lives.resize(func.dfg.num_values());
        for &block in flow.order() {
            let mut now = self.calls.len() as u32;
            func.dfg.block_params(block).iter().for_each(|&param| self.lives[param] = now..now);
            for (inst, op) in body.ops(block) {
                self.clock[inst] = now;
                body.for_each_use(func, inst, |value| {
                    held_for(body, value).into_iter().for_each(|value| self.lives[value].end = now);
                });
                if op.opcode.is_call() {
                    self.calls.push((block, [0; 2]));
                    now += 1;
                }
                op.result.expand().into_iter().for_each(|result| self.lives[result] = now..now);
            }
        }

        // First the change at each call, and then the running total.
        for (value, life) in self.lives.iter().filter(|(_, life)| !life.is_empty()) {
            let class = class(body.ty(value));
            self.calls[life.start as usize].1[class] += 1;
            self.calls.get_mut(life.end as usize).into_iter().for_each(|call| call.1[class] -= 1);
        }
        let mut total = [0; 2];
        for (_, live) in &mut self.calls {
            total = [total[0] + live[0], total[1] + live[1]];
            *live = total;
        }
    }
}
