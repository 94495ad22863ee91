//! Replacing values and changing block parameters. None of it touches the memory SSA's structure.

use super::{Analysis, Editor};
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Inst, Type, Value, ValueLabelAssignments,
    ValueListPool,
};
use memssa_ir::Edge;
use smallvec::SmallVec;

/// Cranelift drops the debugger's labels of an alias, so they move to what it stands for.
#[cold]
fn move_labels(dfg: &mut DataFlowGraph, alias: Value) {
    let value = dfg.resolve_aliases(alias);
    let Some(labels) = &mut dfg.values_labels else { return };
    if let Some(ValueLabelAssignments::Starts(starts)) = labels.get_mut(&alias) {
        let starts = core::mem::take(starts);
        labels.remove(&alias);
        let none = ValueLabelAssignments::Starts(Vec::new());
        if let ValueLabelAssignments::Starts(kept) = labels.entry(value).or_insert(none) {
            kept.extend(starts);
        }
    }
}

/// Gives `copy` the debugger's labels of `original`.
#[cold]
pub(super) fn copy_labels(dfg: &mut DataFlowGraph, original: Value, copy: Value) {
    if let Some(labels) = &mut dfg.values_labels
        && let Some(assignments) = labels.get(&original).cloned()
    {
        labels.insert(copy, assignments);
    }
}

impl Editor<'_> {
    /// Deletes `inst`, and makes its results stand for `values`, which must dominate it.
    #[inline]
    pub fn replace(&mut self, inst: Inst, values: &[Value]) {
        if let (Some(result), &[value]) = (self.body()[inst].only_result(), values) {
            self.func.dfg.clear_results(inst);
            self.redirect(result, value);
        } else {
            let results = SmallVec::<[Value; 4]>::from_slice(self.func.dfg.inst_results(inst));
            self.func.dfg.clear_results(inst);
            for (&result, &value) in results.iter().zip(values) {
                self.redirect(result, value);
            }
        }
        self.remove(inst);
    }

    /// Makes every use of the first result of `inst`, which stays, a use of `value`.
    pub fn replace_result(&mut self, inst: Inst, value: Value) {
        let result = self.func.dfg.first_result(inst);
        self.func.dfg.replace_result(result, self.analysis.body.ty(result));
        self.redirect(result, value);
        self.refresh(inst);
        self.analysis.insts_changed();
    }

    /// The destinations of the branch that ends `block`, for changing, and the pool of their lists.
    #[inline]
    pub(super) fn edit_branches<T>(
        &mut self,
        block: Block,
        edit: impl FnOnce(&mut [BlockCall], &mut ValueListPool) -> T,
    ) -> T {
        let branch = self.terminator(block);
        let dfg = &mut self.func.stencil.dfg;
        let calls = dfg.insts[branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        edit(calls, &mut dfg.value_lists)
    }

    /// Gives `block` one more parameter. Every edge into it must then [`pass`](Self::pass) a value.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.func.dfg.append_block_param(block, ty);
        self.analysis.body.add_param(&self.func.dfg, block, param);
        param
    }

    /// Passes one more argument along `edge`.
    #[inline]
    pub fn pass(&mut self, edge: Edge, value: Value) {
        let (from, index) = (self.analysis.flow.source(edge), self.analysis.flow.index(edge));
        self.edit_branches(from, |calls, pool| {
            // A frontend may use one list for many edges that pass nothing.
            if calls[index].len(pool) == 0 {
                calls[index] = calls[index].deep_clone(pool);
            }
            calls[index].append_argument(value, pool);
        });
    }

    /// Removes the parameters of `block` that `goes` picks, with their arguments, in one sweep.
    /// A removed parameter stands for nothing until it is [redirected](Self::redirect).
    pub fn remove_params(&mut self, block: Block, mut goes: impl FnMut(Value) -> bool) {
        let params = SmallVec::<[Value; 16]>::from_slice(self.func.dfg.block_params(block));
        let stays: SmallVec<[bool; 16]> = params.iter().map(|&param| !goes(param)).collect();
        if !stays.contains(&false) {
            return;
        }
        let dfg = &mut self.func.dfg;
        dfg.detach_block_params(block).clear(&mut dfg.value_lists);
        for (&param, _) in params.iter().zip(&stays).filter(|(_, stays)| **stays) {
            dfg.attach_block_param(block, param);
        }
        self.analysis.body.define_params(dfg, block);
        for at in 0..self.analysis.flow.predecessors(block).len() {
            let edge = self.analysis.flow.predecessors(block)[at];
            let (from, index) = (self.analysis.flow.source(edge), self.analysis.flow.index(edge));
            if self.has_escapes() {
                let Analysis { body, flow, escapes, current, .. } = &mut *self.analysis;
                let arguments = flow.call(self.func, edge).args(&self.func.dfg.value_lists);
                let mut gone = arguments
                    .zip(&stays)
                    .filter_map(|(argument, stays)| argument.as_value().filter(|_| !stays));
                current.wants_scan |= gone.any(|value| escapes.may_be_freed(body.resolve(value)));
            }
            self.edit_branches(from, |calls, pool| {
                let arguments = calls[index].args(pool).zip(&stays).filter(|(_, stays)| **stays);
                let kept: SmallVec<[BlockArg; 16]> =
                    arguments.map(|(argument, _)| argument).collect();
                calls[index].clear(pool);
                calls[index].extend(kept, pool);
            });
        }
    }

    /// Points every alias straight at what it stands for, so that a long chain is followed once.
    pub fn shorten_aliases(&mut self) {
        if !self.body().has_alias_chains() {
            return;
        }
        let dfg = &mut self.func.dfg;
        let next = |dfg: &DataFlowGraph, value| dfg.value_alias_dest_for_serialization(value);
        for index in 0..dfg.num_values() as u32 {
            let mut value = Value::from_u32(index);
            // The numbers that text leaves out are aliases of nothing, with no type.
            if !dfg.value_is_alias(value) || dfg.value_type(value).is_invalid() {
                continue;
            }
            let end = dfg.resolve_aliases(value);
            while let Some(later) = next(dfg, value).filter(|&later| later != end) {
                dfg.change_to_alias(value, end);
                value = later;
            }
        }
    }

    /// Makes `old`, a parameter or result that has been detached, stand for `new`.
    #[inline]
    pub fn redirect(&mut self, old: Value, new: Value) {
        self.before_replacing(old, new);
        self.func.dfg.change_to_alias(old, new);
        self.analysis.body.redirect(old, new);
        if self.func.dfg.values_labels.is_some() {
            move_labels(&mut self.func.dfg, old);
        }
    }
}
