//! Proves that a loop ends, from a counter that every iteration steps and tests.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, DataFlowGraph, InstructionData, Opcode, Value, ValueDef};
use memssa_ir::{Loop, constant};
use memssa_ssa::Graph;

/// Only a loop with no cycle inside it is tried.
pub fn provably_ends(graph: Graph<'_>, this: Loop) -> bool {
    let flow = graph.flow;
    let header = flow.header(this);
    let mut latches = flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge));
    let is_always_run =
        |block| latches.clone().all(|&edge| flow.dominates(block, flow.source(edge)));
    flow.blocks(this).all(|block| block == header || !flow.is_cycle_entry(block))
        && flow
            .blocks(this)
            .any(|block| is_always_run(block) && must_exit(graph, this, block).is_some())
        && latches.next().is_some()
}

/// Succeeds if the branch that ends `block` cannot stay in the loop for ever.
fn must_exit(graph: Graph<'_>, this: Loop, block: Block) -> Option<()> {
    let Graph { func, flow, .. } = graph;
    let dfg = &func.dfg;
    let InstructionData::Brif { arg: tested, .. } = dfg.insts[func.layout.last_inst(block)?] else {
        return None;
    };
    let exit = flow.successors(block).position(|edge| !flow.contains(this, flow.target(edge)))?;
    let (condition, left, right) = match dfg.value_def(tested).inst().map(|inst| dfg.insts[inst]) {
        Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => (cond, a, Some(b)),
        _ => (IntCC::NotEqual, tested, None),
    };
    let stays_if = if exit == 1 { condition } else { condition.complement() };
    let is_invariant = |value| super::hoist::recipe(graph, this, value).is_some();
    let ends = |stays_if, counter, limit: Option<Value>| {
        let ones = u64::MAX >> 64u32.checked_sub(dfg.value_type(counter).bits())?;
        let step = step(graph, this, counter)? & ones;
        // An odd step visits every value. A step of one cannot leap a strict bound and wrap.
        let ends = match stays_if {
            IntCC::NotEqual => step % 2 == 1,
            IntCC::UnsignedLessThan | IntCC::SignedLessThan => step == 1,
            IntCC::UnsignedGreaterThan | IntCC::SignedGreaterThan => step == ones,
            _ => false,
        };
        (ends && limit.is_none_or(is_invariant)).then_some(())
    };
    ends(stays_if, left, right).or_else(|| ends(stays_if.swap_args(), right?, Some(left)))
}

/// What every iteration adds to `counter`, a parameter of the header plus a constant.
fn step(graph: Graph<'_>, this: Loop, counter: Value) -> Option<u64> {
    let Graph { func, flow, .. } = graph;
    let (param, _) = split(&func.dfg, counter);
    let ValueDef::Param(header, index) = func.dfg.value_def(param) else { return None };
    (header == flow.header(this)).then_some(())?;
    let mut steps =
        flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge)).map(|&edge| {
            let (base, step) = split(&func.dfg, flow.argument(func, edge, index).as_value()?);
            (base == param).then_some(step)
        });
    let first = steps.next()?;
    first.filter(|_| steps.all(|step| step == first))
}

/// `value` as another plus a constant.
fn split(dfg: &DataFlowGraph, value: Value) -> (Value, u64) {
    let sum = || match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::Binary { opcode: Opcode::Isub, args: [a, b] } => {
            Some((a, constant(dfg, b)?.wrapping_neg()))
        }
        InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
            constant(dfg, b).map(|step| (a, step)).or_else(|| Some((b, constant(dfg, a)?)))
        }
        _ => None,
    };
    let (base, step) = sum().unwrap_or((value, 0));
    (dfg.resolve_aliases(base), step)
}
