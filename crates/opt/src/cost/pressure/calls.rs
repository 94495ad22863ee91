//! How many values each call has to leave alone.
//!
//! A value is taken to live from its definition to its last use, in block order. That takes one
//! scan, and errs both ways: it counts a value through an arm that does not use it, and not round
//! the back of a loop.

use super::{PerClass, class, held_for, saved_by};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_entity::SecondaryMap;
use memssa_ssa::Graph;

/// How many of the calls in a stretch are looked at.
const MAX_CALLS: u32 = 32;

#[derive(Default)]
pub struct CallPressure {
    /// In block order, each call's block and how many more values could live across it.
    calls: Vec<(Block, PerClass)>,
    /// How many more values live across each call than across the one before.
    changes: Vec<PerClass>,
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
        let class = class(body.ty(value));
        // Where a load folds into its user, it is cheaper than saving and restoring the last register.
        let reserve = i32::from(oracle.target().folds_loads);
        let (life, now) = (self.lives[value].clone(), self.clock[load]);
        let last = |calls: Range<u32>| {
            calls.start.max(calls.end.saturating_sub(MAX_CALLS)).min(calls.end) as usize
                ..calls.end as usize
        };
        // Cranelift moves a value aside only on the paths that call, so only a sure call counts.
        let is_full =
            |(at, spare): &(Block, PerClass)| spare[class] <= reserve && flow.dominates(*at, block);
        let crosses_full = |calls| self.calls[last(calls)].iter().any(is_full);
        // A spill costs nothing if it is there already, and little if it is outside the load's loop.
        let is_hotter = body.home(value).is_some_and(|home| flow.depth(block) > flow.depth(home));
        if crosses_full(life.end..now) && !crosses_full(life.clone()) && !is_hotter {
            return false;
        }
        self.calls[last(life.end..now)].iter_mut().for_each(|(_, spare)| spare[class] -= 1);
        self.lives[value].end = life.end.max(now).max(self.lives[body[load].result.unwrap()].end);
        true
    }

    fn measure(&mut self, Graph { func, body, flow, oracle, .. }: Graph<'_>) {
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
                    self.calls.push((block, saved_by(oracle.target(), func, inst)));
                    now += 1;
                }
                op.result.expand().into_iter().for_each(|result| self.lives[result] = now..now);
            }
        }

        // First the change at each call, and then the running total.
        self.changes.clear();
        self.changes.resize(self.calls.len() + 1, [0; 2]);
        for (value, life) in self.lives.iter().filter(|(_, life)| !life.is_empty()) {
            let class = class(body.ty(value));
            self.changes[life.start as usize][class] += 1;
            self.changes[life.end as usize][class] -= 1;
        }
        let mut live = [0; 2];
        for ((_, spare), change) in self.calls.iter_mut().zip(&self.changes) {
            live = [live[0] + change[0], live[1] + change[1]];
            *spare = [spare[0] - live[0], spare[1] - live[1]];
        }
    }
}
