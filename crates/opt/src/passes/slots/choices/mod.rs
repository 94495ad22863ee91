//! Frees the slots whose addresses escape only into a `select` or a block parameter.
//!
//! A parameter that always holds one address becomes that address. A *choice* of a few holds a
//! number for each instead, and an access through it is made to them all: a load picks a value, and
//! a store leaves the others as they were. That is invisible, as all those slots are then private.

mod web;

use crate::context::{Context, Counter};
use alloc::vec::Vec;
use cranelift_codegen::ir::{InstBuilder, Opcode, StackSlot, Value, ValueDef};
use memssa_ir::{Effect, Map, Op};
use memssa_ssa::Graph;
use smallvec::{SmallVec, smallvec};
use web::Web;

const MAX_TARGETS: usize = 4;
const MAX_ROUNDS: usize = 8;
/// How many selects are looked through.
const MAX_DEPTH: u32 = 3;

type Target = (StackSlot, i32);
/// The addresses that a value may be, sorted. With none it has yet to be reached.
type Targets = SmallVec<[Target; MAX_TARGETS]>;
/// For each parameter that may be an address, its targets, unless it may be something else.
type Params = Map<Value, Option<Targets>>;

fn chooses(op: &Op) -> bool {
    op.opcode == Opcode::Select || op.effect == Effect::Branch
}

/// The escapes must be current, and are left so.
pub fn run(cx: &mut Context<'_>) {
    let is_promising = |Graph { body, oracle, .. }: Graph<'_>| {
        oracle
            .escapes
            .leaks()
            .iter()
            .any(|&(slot, inst)| chooses(&body[inst]) && !oracle.escapes.is_exposed(slot))
    };
    for _ in 0..2 {
        let Some(params) =
            is_promising(cx.editor.graph()).then(|| solve(cx.editor.graph())).flatten()
        else {
            return;
        };
        let has_fixed = replace_fixed(cx, &params);
        if !has_fixed && !Web::find(cx, &params).is_some_and(|web| web.rewrite(cx)) {
            return;
        }
        cx.editor.batch();
        cx.editor.require_escapes();
        if !has_fixed {
            return;
        }
    }
}

fn union(mut targets: Targets, more: Targets) -> Option<Targets> {
    targets.extend(more);
    targets.sort_unstable();
    targets.dedup();
    (targets.len() <= MAX_TARGETS).then_some(targets)
}

fn fixed(graph: Graph<'_>, value: Value) -> Option<Target> {
    let address = graph.oracle.derived(value)?;
    Some((address.slot, address.offset_within(graph.func)?))
}

fn targets(
    graph @ Graph { body, .. }: Graph<'_>,
    params: &Params,
    value: Value,
    depth: u32,
) -> Option<Targets> {
    let of = |value| targets(graph, params, value, depth.checked_sub(1)?);
    match (fixed(graph, value), body.def(value), body.producer(value)) {
        (Some(target), ..) => Some(smallvec![target]),
        (_, ValueDef::Param(..), _) if body.is_argument(value) => None,
        (_, ValueDef::Param(..), _) => {
            params.get(&body.resolve(value)).map_or(Some(Targets::new()), Clone::clone)
        }
        (.., select) if select.opcode == Opcode::Select => {
            union(of(body.operand(select, 1))?, of(body.operand(select, 2))?)
        }
        _ => None,
    }
}

/// Starts with every parameter unreached, and adds targets until nothing changes.
fn solve(graph: Graph<'_>) -> Option<Params> {
    let Graph { func, body, flow, budget, .. } = graph;
    let mut params = Params::default();
    for _ in 0..MAX_ROUNDS {
        let mut has_changed = false;
        for &block in flow.order()[1..].iter().filter(|&&block| body.param_count(block) > 0) {
            for &edge in flow.predecessors(block) {
                budget.try_spend(body.param_count(block)).then_some(())?;
                for (argument, &param) in flow
                    .call(func, edge)
                    .args(&func.dfg.value_lists)
                    .zip(func.dfg.block_params(block))
                {
                    let Some(old) = params.get(&param).map_or(Some(Targets::new()), Clone::clone)
                    else {
                        continue;
                    };
                    let passed = argument
                        .as_value()
                        .and_then(|value| targets(graph, &params, value, MAX_DEPTH));
                    let new = passed.and_then(|passed| union(old.clone(), passed));
                    has_changed |= new.as_ref() != Some(&old);
                    params.insert(param, new);
                }
            }
        }
        if !has_changed {
            return Some(params);
        }
    }
    None
}

/// Says whether any parameter had only one target.
fn replace_fixed(cx: &mut Context<'_>, params: &Params) -> bool {
    let mut has_changed = false;
    for position in 1..cx.editor.flow().order().len() {
        let editor = &mut cx.editor;
        let (block, pointer) = (editor.flow().order()[position], editor.target().pointer);
        let own = editor.func().dfg.block_params(block).iter();
        let fixed = own.filter_map(|&param| {
            Some((param, <[Target; 1]>::try_from(params.get(&param)?.as_deref()?).ok()?[0]))
        });
        let fixed: Vec<_> = fixed.filter(|_| cx.log.allow(Counter::FixedAddress)).collect();
        if fixed.is_empty() {
            continue;
        }
        has_changed = true;
        editor.batch();
        let mut next = fixed.iter().peekable();
        editor.remove_params(block, |param| next.next_if(|pair| pair.0 == param).is_some());
        for (param, (slot, offset)) in fixed {
            let address = editor.ins(editor.body().first(block)).stack_addr(pointer, slot, offset);
            editor.redirect(param, address);
        }
    }
    has_changed
}
