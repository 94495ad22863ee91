//! The updater: each call changes the function and its analyses together.
//!
//! The editor alone knows what an edit voids. One to a single instruction repairs the escapes and
//! the memory SSA in place, until repairs that nobody has asked about have cost as much as a rebuild.
//! One to the flow graph leaves them to be rebuilt when they are next required. The methods trust
//! their callers to keep the function valid; the `memssa` crate checks on behalf of its users.

mod accesses;
mod analysis;
mod blocks;
mod claims;
mod entities;
mod values;

use crate::{Budget, Graph, Walker};
pub use analysis::Analysis;
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, InsertBuilder, Inst, InstInserterBase,
};
use memssa_alias::Oracle;
use memssa_ir::facts::FunctionFacts;
use memssa_ir::{Body, Environment, Flow, Frontiers, Target};

/// A function and its analyses, kept in step.
pub struct Editor<'a> {
    func: &'a mut Function,
    analysis: &'a mut Analysis,
    env: Environment<'a>,
}

/// Gives `to` the source location of `from`. A function with none keeps an empty table.
#[inline]
fn copy_srcloc(func: &mut Function, from: Inst, to: Inst) {
    if !func.srclocs[from].is_default() {
        func.srclocs[to] = func.srclocs[from];
    }
}

impl<'a> Editor<'a> {
    /// An editor for the function that `analysis` has been started on.
    pub fn new(func: &'a mut Function, analysis: &'a mut Analysis, env: Environment<'a>) -> Self {
        Self { func, analysis, env }
    }

    /// Stops repairing the analyses, for edits after which nobody will soon ask about memory.
    pub fn batch(&mut self) {
        self.analysis.insts_changed();
    }

    /// Lets `change` do anything to the function, which is then read again.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Function) -> T) -> T {
        let made = change(self.func);
        self.analysis.restart(self.func, &self.env);
        made
    }

    /// The same for a change that voids the function's facts too. The editor is then of no use until
    /// the analysis has been [restarted](Analysis::restart) with the new ones, or [`reread`](Self::reread).
    pub fn change_with_facts(&mut self, change: impl FnOnce(&mut Function)) {
        change(self.func);
    }

    /// Reads the function again, with these facts.
    pub fn reread(&mut self, facts: &FunctionFacts) {
        self.analysis.restart(self.func, &Environment { function: facts, ..self.env });
    }

    /// Brings the flow graph up to date.
    pub fn require_flow(&mut self) {
        self.analysis.require_flow(self.func);
    }

    /// Brings the flow graph and its frontiers up to date.
    pub fn require_frontiers(&mut self) {
        self.analysis.require_frontiers(self.func);
    }

    /// Brings the flow graph and the escapes up to date, with the slots' users in block order.
    pub fn require_escapes(&mut self) {
        if !self.analysis.current.slot_users {
            self.batch();
        }
        self.analysis.require_escapes(self.func, &self.env);
    }

    /// Brings every analysis up to date.
    pub fn require_ssa(&mut self) {
        self.analysis.require_ssa(self.func, &self.env);
    }

    /// Analyses of the function that share nothing with this editor's, for checking them.
    pub fn fresh_analysis(&self) -> Analysis {
        let mut fresh = Analysis::default();
        fresh.start(self.func, &self.env);
        fresh.body = self.body().for_copy(self.func, &self.env);
        fresh.set_budget(self.budget().clone());
        fresh
    }

    /// Whether the escapes are current.
    pub fn has_escapes(&self) -> bool {
        self.analysis.current.escapes
    }

    /// Whether the memory SSA is current.
    pub fn has_ssa(&self) -> bool {
        self.analysis.current.ssa
    }

    /// The function.
    #[inline]
    pub fn func(&self) -> &Function {
        self.func
    }

    /// The target and the facts.
    #[inline]
    pub fn env(&self) -> &Environment<'a> {
        &self.env
    }

    /// The machine.
    #[inline]
    pub fn target(&self) -> &Target {
        &self.env.target
    }

    /// The flow graph, as last [required](Self::require_flow).
    #[inline]
    pub fn flow(&self) -> &Flow {
        &self.analysis.flow
    }

    /// Its frontiers, as last [required](Self::require_frontiers).
    #[inline]
    pub fn frontiers(&self) -> &Frontiers {
        &self.analysis.frontiers
    }

    /// Which memory instructions touch, with the escapes as last [required](Self::require_escapes).
    #[inline]
    pub fn oracle(&self) -> Oracle<'_> {
        self.graph().oracle
    }

    /// What is left to spend on the function.
    #[inline]
    pub fn budget(&self) -> &Budget {
        self.graph().budget
    }

    /// The walker, for its addresses.
    #[inline]
    pub fn walker(&self) -> &Walker {
        self.analysis.walker()
    }

    /// The instructions and values, which are always current.
    #[inline]
    pub fn body(&self) -> &Body {
        &self.analysis.body
    }

    /// The analyses as they stand.
    #[inline]
    pub fn graph(&self) -> Graph<'_> {
        self.analysis.graph(self.func)
    }

    /// The memory SSA, and the walker. If an edit has voided it, the budget pays for a rebuild.
    /// Locations that the walker has made stay valid.
    #[inline]
    pub fn memory(&mut self) -> (Graph<'_>, &mut Walker) {
        if !self.analysis.current.ssa {
            self.analysis.rebuild_ssa(self.func, &self.env);
            self.budget().spend(self.func.dfg.num_insts() as u32);
        }
        self.analysis.repairs = 0;
        self.split()
    }

    /// The analyses as they stand, and the walker, for a pass that only compares addresses.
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
        self.editor.insert_like(inst, self.before, self.original);
    }
}
