//! `dce`: removes the loads, calls, values and block parameters that nothing needs, and gives
//! unused stack slots no size.
//!
//! Everything is presumed dead until an instruction with an effect needs it, so cycles of
//! parameters go too. An instruction has no effect if it cannot stop, writes nothing and is no
//! branch. Each value is marked once, so the pass is linear. Escapes cannot be deleted, only shrunk,
//! and an exposed one is left alone.

use crate::context::{Context, Counter};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, StackSlot, Value, ValueDef};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_alias::Oracle;
use memssa_ir::{BulkKind, Edge, Effect, Form};
use memssa_ssa::Graph;

#[derive(Default)]
pub struct Dce {
    live: SecondaryMap<Value, bool>,
    /// Live values whose operands, or arguments, have yet to be marked.
    pending: Vec<Value>,
    /// The instructions that may be dead, last first.
    candidates: Vec<Inst>,
    /// Where each edge's arguments start in `arguments`; Cranelift can only iterate over them.
    starts: SecondaryMap<Edge, u32>,
    arguments: Vec<PackedOption<Value>>,
    used_slots: SecondaryMap<StackSlot, bool>,
}

impl Dce {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_flow();
        self.scan(cx.editor.graph());
        self.propagate(cx.editor.graph());
        // Dead things use each other, so they go all together or not at all.
        let is_access = |&&inst: &&Inst| cx.editor.body()[inst].effect != Effect::Pure;
        if cx.log.has_room(self.candidates.iter().filter(is_access).count() + 1) {
            self.sweep(cx);
            self.shrink_slots(cx);
        }
    }

    /// Going backwards meets uses before definitions, so it marks all that no parameter needs.
    fn scan(&mut self, graph: Graph<'_>) {
        let Graph { func, body, flow, .. } = graph;
        self.live.clear();
        self.live.resize(func.dfg.num_values());
        self.used_slots.clear();
        self.candidates.clear();
        self.arguments.clear();
        for &block in flow.order().iter().rev() {
            for (inst, op) in body.ops_backwards(block) {
                if !self.is_needed(graph, inst) && may_go(graph, inst) {
                    self.candidates.push(inst);
                    continue;
                }
                body.operands(func, inst).for_each(|value| self.live[value] = true);
                match op.form {
                    Form::Slot(slot, _) => self.used_slots[slot] = true,
                    // A `try_call`'s arguments on edges count as used, and so do its contexts.
                    Form::Call(_) if op.opcode.is_branch() => {
                        body.for_each_passed(func, inst, &mut |value| self.live[value] = true);
                    }
                    _ => {}
                }
            }
            if body.param_count(block) > 0 && flow.idom(block).is_some() {
                self.pending
                    .extend(func.dfg.block_params(block).iter().filter(|&&param| self.live[param]));
                for &edge in flow.predecessors(block) {
                    self.starts[edge] = self.arguments.len() as u32;
                    let arguments = flow.call(func, edge).args(&func.dfg.value_lists);
                    self.arguments
                        .extend(arguments.map(|argument| PackedOption::from(argument.as_value())));
                }
            }
        }
    }

    fn propagate(&mut self, Graph { func, body, flow, .. }: Graph<'_>) {
        while let Some(value) = self.pending.pop() {
            let need = |value| {
                if !core::mem::replace(&mut self.live[value], true) {
                    self.pending.push(value);
                }
            };
            match body.def(value) {
                ValueDef::Param(block, index) => {
                    let edges = flow.predecessors(block).iter();
                    let arguments = edges.filter_map(|&edge| {
                        self.arguments[self.starts[edge] as usize + index].expand()
                    });
                    arguments.map(|argument| body.resolve(argument)).for_each(need);
                }
                def => body.operands(func, def.unwrap_inst()).for_each(need),
            }
        }
    }

    #[inline]
    fn is_needed(&self, Graph { func, body, .. }: Graph<'_>, inst: Inst) -> bool {
        let op = &body[inst];
        op.result.expand().is_some_and(|result| self.live[result])
            || (op.has_more_results
                && func.dfg.inst_results(inst).iter().any(|&result| self.live[result]))
    }

    fn sweep(&mut self, cx: &mut Context<'_>) {
        let editor = &mut cx.editor;
        let mut swept = false;
        for &inst in self.candidates.iter().rev() {
            let op = &editor.body()[inst];
            if self.is_needed(editor.graph(), inst) {
                if let Form::Slot(slot, _) = op.form {
                    self.used_slots[slot] = true;
                }
                continue;
            }
            match op.effect {
                Effect::Load => _ = cx.log.allow_at(Counter::DeadLoad, inst),
                Effect::Bulk | Effect::Call => _ = cx.log.allow(Counter::DeadCall),
                _ => swept = true,
            }
            editor.remove(inst);
        }
        for position in 1..editor.flow().order().len() {
            let block = editor.flow().order()[position];
            if editor.body().param_count(block) > 0
                && editor.func().dfg.block_params(block).iter().any(|&param| !self.live[param])
            {
                editor.remove_params(block, |param| !self.live[param]);
                swept = true;
            }
        }
        if swept {
            cx.log.allow(Counter::DeadValues);
        }
    }

    fn shrink_slots(&self, cx: &mut Context<'_>) {
        // Which slots are exposed does not change, so the last scan will do.
        for slot in cx.editor.func().sized_stack_slots.keys() {
            let Oracle { func, escapes, .. } = cx.editor.oracle();
            let has_size = func.sized_stack_slots[slot].size > 0;
            let is_unused = has_size && !self.used_slots[slot] && !escapes.is_exposed(slot);
            if is_unused && cx.log.allow(Counter::DeadSlot) {
                cx.editor.shrink_slot(slot);
            }
        }
    }
}

/// Whether `inst` does nothing but define its results.
#[inline]
fn may_go(Graph { body, oracle, .. }: Graph<'_>, inst: Inst) -> bool {
    match body[inst].effect {
        Effect::Pure | Effect::Unstable => true,
        Effect::Load => !oracle.may_stop(inst),
        Effect::Bulk => body.bulk(inst).kind == BulkKind::Compare && !oracle.may_stop(inst),
        Effect::Call => oracle.is_repeatable(inst) && !oracle.may_stop(inst),
        _ => false,
    }
}
