//! Proves that a loop ends, from a counter that every iteration steps and tests.

use crate::edit::recipe::recipe;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Value, ValueDef};
use memssa_ir::{Form, Loop};
use memssa_ssa::Graph;

/// The most edges into the header of a loop that is tried.
const MAX_EDGES: usize = 16;

/// Only a loop with no cycle inside it is tried.
pub fn provably_ends(graph: Graph<'_>, this: Loop) -> bool {
    let flow = graph.flow;
    let header = flow.header(this);
    let mut latches = flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge));
    let is_always_run =
        |block| latches.clone().all(|&edge| flow.dominates(block, flow.source(edge)));
    let is_plain = |block| block == header || !flow.is_cycle_entry(block);
    flow.predecessors(header).len() <= MAX_EDGES
        && flow.blocks(this).all(|block| is_plain(block) && graph.budget.try_spend(1))
        && flow.blocks(this).any(|block| is_always_run(block) && must_exit(graph, this, block))
        && latches.next().is_some()
}

/// Whether the branch that ends `block` cannot stay in the loop for ever.
fn must_exit(graph: Graph<'_>, this: Loop, block: Block) -> bool {
    let Graph { body, flow, .. } = graph;
    let branch = &body[body.terminator(block)];
    let exit = flow.successors(block).position(|edge| !flow.contains(this, flow.target(edge)));
    let (Form::Brif(_), Some(exit)) = (branch.form, exit) else { return false };
    let test = body.producer(body.operand(branch, 0));
    let (condition, left, right) = match test.form {
        Form::Compare(condition) => (condition, body.operand(test, 0), Some(body.operand(test, 1))),
        _ => (IntCC::NotEqual, body.operand(branch, 0), None),
    };
    let stays_if = if exit == 1 { condition } else { condition.complement() };
    let is_invariant = |value| recipe(graph, this, value).is_some();
    let ends = |stays_if, counter, limit: Option<Value>| {
        // An odd step visits every value. A step of one cannot leap a strict bound and wrap.
        let ends = step(graph, this, counter).is_some_and(|step| match stays_if {
            IntCC::NotEqual => step & 1 == 1,
            IntCC::UnsignedLessThan | IntCC::SignedLessThan => step == 1,
            IntCC::UnsignedGreaterThan | IntCC::SignedGreaterThan => step == -1,
            _ => false,
        });
        ends && limit.is_none_or(is_invariant)
    };
    ends(stays_if, left, right)
        || right.is_some_and(|right| ends(stays_if.swap_args(), right, Some(left)))
}

/// What every iteration adds to `counter`, a parameter of the header plus a constant.
fn step(graph: Graph<'_>, this: Loop, counter: Value) -> Option<i64> {
    let Graph { func, body, flow, .. } = graph;
    let param = body.split_offset(counter).map_or(counter, |(base, _)| base);
    let header = flow.header(this);
    let index = match body.def(param) {
        ValueDef::Param(block, index) if block == header => index,
        _ => return None,
    };
    let back_edges = flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge));
    let mut steps = back_edges.map(|&edge| {
        let (base, step) = body.split_offset(flow.argument(func, edge, index).as_value()?)?;
        (base == param).then_some(step)
    });
    let first = steps.next()?;
    first.filter(|_| steps.all(|step| step == first))
}
