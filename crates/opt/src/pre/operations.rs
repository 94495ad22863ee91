//! Phi-of-ops: an operation on parameters, which every edge has already done on its arguments,
//! becomes a parameter itself.
//!
//! Only pure operations are taken, and each other operand must strictly dominate the join, so it is
//! the same value on every edge. An operation with a constant is left: Cranelift repeats those
//! rather than keep them in a register.

use crate::pipeline::Context;
use crate::stats::Counter;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value, ValueDef};
use memssa_alias::{Effect, Form, Map, recycle};
use memssa_core::Graph;
use smallvec::SmallVec;

const MAX_EDGES: usize = 8;
const MAX_PARAMS: usize = 24;
/// How many instructions that do the same thing are remembered.
const MAX_TWINS: usize = 4;

type Key = (Opcode, [Value; 2]);

#[derive(Default)]
pub struct Operations {
    done: Map<Key, SmallVec<[Inst; MAX_TWINS]>>,
    candidates: Vec<(Inst, Key, Block)>,
}

fn key(opcode: Opcode, [a, b]: [Value; 2]) -> Key {
    let commutes =
        matches!(opcode, Opcode::Iadd | Opcode::Imul | Opcode::Band | Opcode::Bor | Opcode::Bxor);
    (opcode, if commutes && a > b { [b, a] } else { [a, b] })
}

impl Operations {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        let graph @ Graph { body, flow, .. } = cx.editor.graph();
        recycle(&mut self.done);
        self.candidates.clear();
        for (inst, op) in flow.order().iter().flat_map(|&block| body.ops(block)) {
            if let (Form::Binary, Effect::Pure, false) = (op.form, op.effect, op.has_more_results)
                && let operands = body.first_operands(op)
                && (op.opcode == Opcode::Imul
                    || operands.iter().all(|&operand| body.constant(operand).is_none()))
            {
                let key = key(op.opcode, operands);
                let twins = self.done.entry(key).or_default();
                twins.extend((twins.len() < MAX_TWINS).then_some(inst));
                self.candidates.extend(join_of(graph, key.1).map(|join| (inst, key, join)));
            }
        }
        for &(inst, key, join) in &self.candidates {
            let Some(values) = self.on_every_edge(cx.editor.graph(), inst, key, join) else {
                continue;
            };
            if cx.log.allow(Counter::JoinedOperation) {
                let ty = cx.editor.func.dfg.value_type(values[0]);
                let param = cx.editor.add_param(join, ty);
                for (at, value) in values.into_iter().enumerate() {
                    cx.editor.pass(cx.editor.analysis.flow.predecessors(join)[at], value);
                }
                cx.editor.replace(inst, &[param]);
            }
        }
    }

    fn on_every_edge(
        &self,
        graph: Graph<'_>,
        inst: Inst,
        (opcode, operands): Key,
        join: Block,
    ) -> Option<SmallVec<[Value; 4]>> {
        let Graph { func, body, flow, oracle, .. } = graph;
        // A slot's address that is passed along an edge escapes.
        let is_possible = body.param_count(join) < MAX_PARAMS
            && oracle.derived(body[inst].result.expand()?).is_none();
        is_possible.then_some(())?;
        let on_edge = |&edge| {
            let [a, b] = operands.map(|operand| match body.def(operand) {
                ValueDef::Param(block, index) if block == join => {
                    flow.argument(func, edge, index).as_value()
                }
                _ => Some(operand),
            });
            let twins =
                self.done.get(&key(opcode, [a?, b?].map(|operand| body.resolve(operand))))?;
            let reaches = |twin| {
                body.block(twin).is_some_and(|block| flow.dominates(block, flow.source(edge)))
            };
            twins
                .iter()
                .find(|&&twin| twin != inst && reaches(twin))
                .and_then(|&twin| body[twin].result.expand())
        };
        flow.predecessors(join).iter().map(on_edge).collect()
    }
}

/// The join whose parameter is the later of the operands, if the other is one too or comes before.
fn join_of(graph: Graph<'_>, operands: [Value; 2]) -> Option<Block> {
    let Graph { body, flow, .. } = graph;
    let homes =
        operands.map(|operand| Some((body.home(operand)?, body.def(operand).inst().is_some())));
    let (join, is_not_param) = homes
        .into_iter()
        .flatten()
        .max_by_key(|&(block, is_not_param)| (flow.position(block), is_not_param))?;
    (!is_not_param && (2..=MAX_EDGES).contains(&flow.predecessors(join).len())).then_some(join)
}
