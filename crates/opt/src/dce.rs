//! `dce`: removes the loads, calls, values and block parameters that nothing needs, and gives
//! unused stack slots no size.
//!
//! Everything is presumed dead until an instruction with an effect needs it, so cycles of
//! parameters go too. An instruction has no effect if it cannot stop, writes nothing and is no
//! branch. Each value is marked once, so the pass is linear. Slots cannot be deleted, only shrunk,
//! and an exposed one is left alone.

use crate::pipeline::Context;
use crate::stats::Counter;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstructionData, StackSlot, Value, ValueDef};
use cranelift_entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use memssa_alias::{BulkKind, Effect};
use memssa_core::{Edge, Graph};

#[derive(Default)]
pub struct Dce {
    live: SecondaryMap<Value, bool>,
    pending: Vec<Value>,
    /// The instructions that may be dead, in order.
    candidates: Vec<(Inst, Effect)>,
    /// Where each edge's arguments start in `arguments`; Cranelift can only iterate over them.
    starts: SecondaryMap<Edge, u32>,
    arguments: Vec<PackedOption<Value>>,
    used_slots: EntitySet<StackSlot>,
}

impl Dce {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_flow();
        self.mark(cx.editor.graph());
        // Dead things use each other, so they go all together or not at all.
        let accesses = self.candidates.iter().filter(|(_, effect)| *effect != Effect::Pure).count();
        if cx.log.has_room(accesses + 1) {
            self.sweep(cx);
            self.shrink_slots(cx);
        }
    }

    fn mark(&mut self, graph: Graph<'_>) {
        let Graph { func, flow, oracle, .. } = graph;
        let dfg = &func.dfg;
        self.live.clear();
        self.live.resize(dfg.num_values());
        self.candidates.clear();
        self.arguments.clear();
        for &block in flow.order() {
            for inst in func.layout.block_insts(block) {
                let effect = oracle.effects.of(func, inst);
                let may_go = match effect {
                    Effect::Pure | Effect::Unstable => true,
                    Effect::Load => !oracle.may_stop(func, inst, effect),
                    Effect::Bulk => {
                        oracle.effects.bulk(func, inst).kind == BulkKind::Compare
                            && !oracle.may_stop(func, inst, effect)
                    }
                    Effect::Call => {
                        oracle.effects.is_repeatable(func, inst)
                            && !oracle.may_stop(func, inst, effect)
                    }
                    _ => false,
                };
                if may_go {
                    self.candidates.push((inst, effect));
                } else if dfg.insts[inst].exception_table().is_some() {
                    // Its arguments on edges count as used, which also covers its contexts.
                    dfg.inst_values(inst).for_each(|value| self.need(graph, value));
                } else {
                    dfg.inst_args(inst).iter().for_each(|&value| self.need(graph, value));
                }
            }
            for (edge, call) in flow.successors(block).zip(memssa_core::branches(func, block)) {
                self.starts[edge] = self.arguments.len() as u32;
                self.arguments.extend(
                    call.args(&dfg.value_lists).map(|arg| PackedOption::from(arg.as_value())),
                );
            }
        }
        dfg.block_params(flow.order()[0]).iter().for_each(|&param| self.live[param] = true);
        while let Some(value) = self.pending.pop() {
            match dfg.value_def(value) {
                ValueDef::Result(inst, _) => {
                    dfg.inst_args(inst).iter().for_each(|&v| self.need(graph, v))
                }
                ValueDef::Param(block, index) => {
                    for &edge in flow.predecessors(block) {
                        if let Some(argument) =
                            self.arguments[self.starts[edge] as usize + index].expand()
                        {
                            self.need(graph, argument);
                        }
                    }
                }
                ValueDef::Union(..) => {}
            }
        }
    }

    #[inline]
    fn need(&mut self, graph: Graph<'_>, value: Value) {
        let value = graph.func.dfg.resolve_aliases(value);
        if !core::mem::replace(&mut self.live[value], true) {
            self.pending.push(value);
        }
    }

    fn sweep(&mut self, cx: &mut Context<'_>) {
        let editor = &mut cx.editor;
        let mut swept = false;
        self.used_slots.clear();
        for &(inst, effect) in &self.candidates {
            let dfg = &editor.func.dfg;
            if dfg.inst_results(inst).iter().any(|&result| self.live[result]) {
                if let InstructionData::StackAddr { stack_slot, .. } = dfg.insts[inst] {
                    self.used_slots.insert(stack_slot);
                }
                continue;
            }
            match effect {
                Effect::Load => _ = cx.log.allow_at(Counter::DeadLoad, inst),
                Effect::Bulk | Effect::Call => _ = cx.log.allow(Counter::DeadCall),
                _ => swept = true,
            }
            editor.batch();
            editor.remove(inst);
        }
        for position in 1..editor.analysis.flow.order().len() {
            let block = editor.analysis.flow.order()[position];
            if editor.func.dfg.block_params(block).iter().any(|&param| !self.live[param]) {
                editor.remove_params(block, |param| !self.live[param]);
                editor.batch();
                swept = true;
            }
        }
        if swept {
            cx.log.allow(Counter::DeadValues);
        }
    }

    fn shrink_slots(&self, cx: &mut Context<'_>) {
        // Which slots are exposed does not change, so the last scan will do.
        let slots = &cx.editor.analysis.oracle.slots;
        for (slot, data) in &mut cx.editor.func.sized_stack_slots {
            let is_unused =
                data.size > 0 && !self.used_slots.contains(slot) && !slots.is_exposed(slot);
            if is_unused && cx.log.allow(Counter::DeadSlot) {
                (data.size, data.align_shift) = (0, 0);
            }
        }
    }
}
