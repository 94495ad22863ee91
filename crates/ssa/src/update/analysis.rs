//! The analyses of one function, computed when first needed and shared between passes.

use super::claims::MovableLoads;
use crate::{Budget, Graph, MemorySsa, Walker};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function};
use memssa_alias::{Escapes, Mask, Oracle, Symbols, Validity};
use memssa_ir::{Body, Environment, Flow, Frontiers};

/// Everything known about a function. The buffers are reused from one function to the next.
#[derive(Default)]
pub struct Analysis {
    pub(crate) body: Body,
    pub(super) flow: Flow,
    pub(super) frontiers: Frontiers,
    pub(super) escapes: Escapes,
    symbols: Symbols,
    pub(crate) ssa: MemorySsa,
    walker: Walker,
    budget: Budget,
    pub(super) current: Current,
    /// The steps spent on repairs of the memory SSA since it was last asked for.
    pub(super) repairs: usize,
    pub(super) movable: MovableLoads,
    pub(super) pending: Vec<(Block, Mask)>,
}

/// Which analyses describe the function as it is now. The body always does.
#[derive(Clone, Copy, Default)]
pub(super) struct Current {
    pub flow: bool,
    pub frontiers: bool,
    pub escapes: bool,
    /// No user of a slot has been added or moved, so they are still listed in block order.
    pub slot_users: bool,
    /// A new scan for escapes might find something else, so the next pass should have one.
    pub wants_scan: bool,
    pub ssa: bool,
}

impl Analysis {
    /// Starts on a new function.
    pub fn start(&mut self, func: &Function, env: &Environment<'_>) {
        self.current = Current::default();
        self.movable.clear();
        self.walker.queries = 0;
        self.body.read(func, env);
        self.symbols.compute(func, env);
    }

    /// Starts again on the same function, after edits that the analyses were not told of.
    pub fn restart(&mut self, func: &Function, env: &Environment<'_>) {
        self.current = Current::default();
        self.body.reread(func, env);
        self.symbols.compute(func, env);
    }

    /// Sets what is left to spend on the function.
    pub fn set_budget(&mut self, budget: Budget) {
        self.budget = budget;
    }

    /// Notes that blocks or edges have changed.
    pub(super) fn flow_changed(&mut self) {
        self.current = Current::default();
    }

    /// Notes that the escapes and the memory SSA no longer describe the instructions.
    pub(super) fn insts_changed(&mut self) {
        (self.current.escapes, self.current.ssa) = (false, false);
    }

    /// Notes what an edit has done to the escapes.
    #[inline]
    pub(super) fn escapes_are(&mut self, validity: Validity) {
        match validity {
            Validity::Exact => {}
            Validity::Safe => self.current.wants_scan = true,
            Validity::Void => self.insts_changed(),
        }
    }

    /// Brings the flow graph up to date.
    #[inline]
    pub fn require_flow(&mut self, func: &Function) {
        if !core::mem::replace(&mut self.current.flow, true) {
            self.flow.compute(func, &self.body);
        }
    }

    /// Brings the flow graph and its frontiers up to date.
    pub(super) fn require_frontiers(&mut self, func: &Function) {
        self.require_flow(func);
        if !core::mem::replace(&mut self.current.frontiers, true) {
            self.frontiers.compute(&self.flow);
        }
    }

    /// Brings the flow graph and the escapes up to date.
    pub fn require_escapes(&mut self, func: &Function, env: &Environment<'_>) {
        self.require_flow(func);
        if core::mem::take(&mut self.current.wants_scan) {
            self.insts_changed();
        }
        if !core::mem::replace(&mut self.current.escapes, true) {
            self.escapes.compute(func, &self.body, env, self.flow.order());
            self.current.slot_users = true;
        }
    }

    /// Brings everything up to date.
    pub fn require_ssa(&mut self, func: &Function, env: &Environment<'_>) {
        if !self.current.ssa || self.current.wants_scan {
            self.rebuild_ssa(func, env);
            self.walker.clear();
        }
        self.repairs = 0;
    }

    pub(super) fn rebuild_ssa(&mut self, func: &Function, env: &Environment<'_>) {
        self.require_frontiers(func);
        self.require_escapes(func, env);
        let (oracle, flow, frontiers, ssa, pending) = self.for_repair(func);
        ssa.build(flow, frontiers, oracle, pending);
        self.current.ssa = true;
    }

    /// The memory SSA, with what it takes to build or repair it.
    #[inline]
    pub(super) fn for_repair<'a>(
        &'a mut self,
        func: &'a Function,
    ) -> (Oracle<'a>, &'a Flow, &'a Frontiers, &'a mut MemorySsa, &'a mut Vec<(Block, Mask)>) {
        let Self { body, escapes, symbols, flow, frontiers, ssa, pending, .. } = self;
        (Oracle { func, body, escapes, symbols }, flow, frontiers, ssa, pending)
    }

    /// The analyses, for reading, and the walker, for asking.
    #[inline]
    pub fn split<'a>(&'a mut self, func: &'a Function) -> (Graph<'a>, &'a mut Walker) {
        let Self { body, escapes, symbols, flow, ssa, budget, walker, .. } = self;
        let oracle = Oracle { func, body, escapes, symbols };
        (Graph { func, body, flow, oracle, ssa, budget }, walker)
    }

    /// The analyses, for reading.
    #[inline]
    pub fn graph<'a>(&'a self, func: &'a Function) -> Graph<'a> {
        let Self { body, escapes, symbols, flow, ssa, budget, .. } = self;
        let oracle = Oracle { func, body, escapes, symbols };
        Graph { func, body, flow, oracle, ssa, budget }
    }

    /// The walker, for its figures and its addresses.
    #[inline]
    pub fn walker(&self) -> &Walker {
        &self.walker
    }
}
