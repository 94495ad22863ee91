//! The updater: each call changes the function and its analyses together.
//!
//! An edit to one instruction repairs the memory SSA in place, at a cost in proportion to the part
//! that it changes. An edit to the flow graph, or any edit in a [batch](Editor::batch), leaves the
//! analyses to be rebuilt when they are next required. The methods trust their callers to keep the
//! function valid; the `memssa` crate checks on behalf of its users.

mod accesses;
mod analysis;
mod blocks;
mod claims;
mod values;

pub use analysis::Analysis;

use crate::{Graph, Walker};
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, InsertBuilder, Inst, InstInserterBase,
};
use memssa_ir::{Body, Environment};

/// A function and its analyses, kept in step.
pub struct Editor<'a> {
    /// The function. Whoever changes an instruction directly must [`refresh`](Self::refresh) it.
    pub func: &'a mut Function,
    /// Its analyses.
    pub analysis: &'a mut Analysis,
    /// The target and the facts.
    pub env: Environment<'a>,
}

/// Gives `to` the source location of `from`. A function with none keeps an empty table.
#[inline]
pub fn copy_srcloc(func: &mut Function, from: Inst, to: Inst) {
    if !func.srclocs[from].is_default() {
        func.srclocs[to] = func.srclocs[from];
    }
}

impl<'a> Editor<'a> {
    /// Stops repairing the memory SSA, for a pass that will rewrite much of the function.
    pub fn batch(&mut self) {
        self.analysis.insts_changed();
    }

    /// Reads the function again, after edits that did not go through this editor.
    pub fn restart(&mut self) {
        self.analysis.restart(self.func, &self.env);
    }

    /// Brings the flow graph up to date.
    pub fn require_flow(&mut self) {
        self.analysis.require_flow(self.func);
    }

    /// Brings the flow graph and the slots up to date, with their users in block order.
    pub fn require_slots(&mut self) {
        if !self.analysis.current.slot_users {
            self.batch();
        }
        self.analysis.require_slots(self.func, &self.env);
    }

    /// Brings every analysis up to date.
    pub fn require_ssa(&mut self) {
        self.analysis.require_ssa(self.func, &self.env);
    }

    /// The instructions and values, which are always current.
    #[inline]
    pub fn body(&self) -> &Body {
        &self.analysis.oracle.body
    }

    /// The analyses as they stand.
    #[inline]
    pub fn graph(&self) -> Graph<'_> {
        self.analysis.graph(self.func)
    }

    /// The analyses as they stand, and the walker.
    #[inline]
    pub fn split(&mut self) -> (Graph<'_>, &mut Walker) {
        self.analysis.split(self.func)
    }

    /// A builder for an instruction that goes before `before` and takes its source location.
    #[inline]
    pub fn ins(&mut self, before: Inst) -> InsertBuilder<'_, Inserter<'_, 'a>> {
        self.ins_like(before, before)
    }

    /// A builder for an instruction that goes before `before` and stands in for `original`.
    #[inline]
    pub fn ins_like(
        &mut self,
        before: Inst,
        original: Inst,
    ) -> InsertBuilder<'_, Inserter<'_, 'a>> {
        InsertBuilder::new(Inserter { editor: self, before, original })
    }

    /// The last instruction of `block`.
    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.body().terminator(block)
    }
}

/// Puts the instructions that a builder makes into the function through an [`Editor`].
pub struct Inserter<'e, 'a> {
    editor: &'e mut Editor<'a>,
    before: Inst,
    original: Inst,
}

impl<'e> InstInserterBase<'e> for Inserter<'e, '_> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.editor.func.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.editor.func.dfg
    }

    fn insert_built_inst(mut self, inst: Inst) -> &'e mut DataFlowGraph {
        self.insert_aux_inst(inst);
        &mut self.editor.func.dfg
    }

    fn insert_aux_inst(&mut self, inst: Inst) {
        copy_srcloc(self.editor.func, self.original, inst);
        self.editor.insert(inst, self.before);
    }
}
