//! The analyses of one function, computed when first needed and shared between passes.

use super::claims::MovableLoads;
use crate::{Graph, MemorySsa, Walker};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function};
use memssa_alias::{Mask, Oracle};
use memssa_ir::{Environment, Flow, Frontiers};

/// Everything known about a function. The buffers are reused from one function to the next.
#[derive(Default)]
pub struct Analysis {
    /// The flow graph; see [`require_flow`](Self::require_flow).
    pub flow: Flow,
    /// Its frontiers; see [`require_frontiers`](Self::require_frontiers).
    pub frontiers: Frontiers,
    /// The body, always current, and slots; see [`require_slots`](Self::require_slots).
    pub oracle: Oracle,
    /// The memory SSA; see [`require_ssa`](Self::require_ssa).
    pub ssa: MemorySsa,
    /// The clobber queries, and the budget.
    pub walker: Walker,
    pub(crate) current: Current,
    pub(crate) movable: MovableLoads,
    pub(crate) pending: Vec<(Block, Mask)>,
}

/// Which analyses describe the function as it is now.
#[derive(Clone, Copy, Default)]
pub(crate) struct Current {
    pub flow: bool,
    pub frontiers: bool,
    pub slots: bool,
    /// No user of a slot has been added or moved, so they are still listed in block order.
    pub slot_users: bool,
    pub ssa: bool,
}

impl Analysis {
    /// Starts on a new function.
    pub fn start(&mut self, func: &Function, env: &Environment<'_>) {
        self.current = Current::default();
        self.movable.clear();
        self.oracle.start(func, env);
    }

    /// Starts again on the same function, after edits that did not go through an [`Editor`](crate::Editor).
    pub fn restart(&mut self, func: &Function, env: &Environment<'_>) {
        self.current = Current::default();
        self.oracle.reread(func, env);
    }

    /// Notes that blocks or edges have changed.
    pub fn flow_changed(&mut self) {
        self.current = Current::default();
    }

    /// Notes that the slots and the memory SSA no longer describe the instructions.
    pub fn insts_changed(&mut self) {
        (self.current.slots, self.current.ssa) = (false, false);
    }

    /// Stops repairing the memory SSA, but goes on repairing the slots.
    pub fn drop_ssa(&mut self) {
        self.current.ssa = false;
    }

    /// Whether the scan of the slots is current.
    pub fn has_slots(&self) -> bool {
        self.current.slots
    }

    /// Whether the memory SSA is current.
    pub fn has_ssa(&self) -> bool {
        self.current.ssa
    }

    /// Brings the flow graph up to date.
    #[inline]
    pub fn require_flow(&mut self, func: &Function) {
        if !core::mem::replace(&mut self.current.flow, true) {
            self.flow.compute(func, &self.oracle.body);
        }
    }

    /// Brings the flow graph and its frontiers up to date.
    pub fn require_frontiers(&mut self, func: &Function) {
        self.require_flow(func);
        if !core::mem::replace(&mut self.current.frontiers, true) {
            self.frontiers.compute(&self.flow);
        }
    }

    /// Brings the flow graph and the slots up to date.
    pub fn require_slots(&mut self, func: &Function, env: &Environment<'_>) {
        self.require_flow(func);
        if !core::mem::replace(&mut self.current.slots, true) {
            self.oracle.find_escapes(func, env, self.flow.order());
            self.current.slot_users = true;
        }
    }

    /// Brings everything up to date.
    pub fn require_ssa(&mut self, func: &Function, env: &Environment<'_>) {
        self.require_frontiers(func);
        self.require_slots(func, env);
        if !core::mem::replace(&mut self.current.ssa, true) {
            self.ssa.build(func, &self.flow, &self.frontiers, &self.oracle, &mut self.pending);
            self.walker.clear();
        }
    }

    /// The analyses, for reading, and the walker, for asking.
    #[inline]
    pub fn split<'a>(&'a mut self, func: &'a Function) -> (Graph<'a>, &'a mut Walker) {
        let Self { flow, oracle, ssa, walker, .. } = self;
        (Graph { func, body: &oracle.body, flow, oracle, ssa }, walker)
    }

    /// The analyses, for reading.
    #[inline]
    pub fn graph<'a>(&'a self, func: &'a Function) -> Graph<'a> {
        let Self { flow, oracle, ssa, .. } = self;
        Graph { func, body: &oracle.body, flow, oracle, ssa }
    }
}
