//! Phi-of-ops: an operation on parameters, which every edge has already done on its arguments,
//! becomes a parameter itself.
//!
//! Only pure operations are taken, and each other operand must strictly dominate the join, so it is
//! the same value on every edge. An operation with a constant is left: Cranelift repeats those
//! rather than keep them in a register.

use crate::context::{Context, Counter};
use crate::cost::growth;
use crate::cost::growth::Passed;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value, ValueDef};
use cranelift_entity::SecondaryMap;
use memssa_ir::{Effect, Form};
use memssa_ssa::Graph;
use smallvec::SmallVec;

const MAX_EDGES: usize = 8;
const MAX_PARAMS: usize = 24;
/// How many operations on one value are searched for the same one.
const MAX_USERS: usize = 32;

type Key = (Opcode, [Value; 2]);

#[derive(Default)]
pub struct Operations {
    /// Each operation, and one more than the index of the last before it that has the same newer
    /// operand, or zero. `last` has that link for each value.
    done: Vec<(Key, Inst, u32)>,
    last: SecondaryMap<Value, u32>,
    candidates: Vec<(Inst, Key, Block)>,
}

fn key(opcode: Opcode, [a, b]: [Value; 2]) -> Key {
    let commutes =
        matches!(opcode, Opcode::Iadd | Opcode::Imul | Opcode::Band | Opcode::Bor | Opcode::Bxor);
    (opcode, if commutes && a > b { [b, a] } else { [a, b] })
}

impl Operations {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        let graph @ Graph { func, body, flow, .. } = cx.editor.graph();
        self.done.clear();
        self.last.clear();
        self.last.resize(func.dfg.num_values());
        self.candidates.clear();
        for (inst, op) in flow.order().iter().flat_map(|&block| body.ops(block)) {
            if let (Form::Binary, Effect::Pure, false) = (op.form, op.effect, op.has_more_results)
                && let operands = body.first_operands(op)
                && (op.opcode == Opcode::Imul
                    || operands.iter().all(|&operand| body.constant(operand).is_none()))
            {
                let key = key(op.opcode, operands);
                let last = &mut self.last[operands[0].max(operands[1])];
                self.done.push((key, inst, core::mem::replace(last, self.done.len() as u32 + 1)));
                self.candidates.extend(join_of(graph, key.1).map(|join| (inst, key, join)));
            }
        }
        for &(inst, key, join) in &self.candidates {
            let Some(values) = self.on_every_edge(cx.editor.graph(), inst, key, join) else {
                continue;
            };
            let graph = cx.editor.graph();
            let edges = graph.flow.predecessors(join).iter();
            let added = edges.map(|&edge| growth::argument(graph, edge, Passed::Once)).sum();
            if cx.editor.budget().try_grow(added, growth::OPERATION)
                && cx.log.allow(Counter::JoinedOperation)
            {
                let ty = cx.editor.func().dfg.value_type(values[0]);
                let param = cx.editor.add_param(join, ty);
                for (at, value) in values.into_iter().enumerate() {
                    cx.editor.pass(cx.editor.flow().predecessors(join)[at], value);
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
            && oracle.derived(body[inst].result.expand()?).is_none()
            && !oracle.target().needs_producers(body, &body[inst]);
        if !is_possible {
            return None;
        }
        let on_edge = |&edge| {
            let [a, b] = operands.map(|operand| match body.def(operand) {
                ValueDef::Param(block, index) if block == join => {
                    flow.argument(func, edge, index).as_value()
                }
                _ => Some(operand),
            });
            let [a, b] = [a?, b?].map(|operand| body.resolve(operand));
            let at = |link: u32| self.done.get(link.wrapping_sub(1) as usize);
            let users =
                core::iter::successors(at(self.last[a.max(b)]), |user| at(user.2)).take(MAX_USERS);
            let mut matches = users.filter(|user| user.0 == key(opcode, [a, b]) && user.1 != inst);
            let reaches = |same| {
                body.block(same).is_some_and(|block| flow.dominates(block, flow.source(edge)))
            };
            body[matches.find(|same| reaches(same.1))?.1].result.expand()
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
