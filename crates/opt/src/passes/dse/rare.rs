//! Moves a store from just before a branch to its cold arm, if the other arm overwrites it unseen.

use super::overwritten::Overwritten;
use crate::context::{Context, Counter};
use cranelift_codegen::ir::{Block, Inst};
use memssa_alias::{Alias, Location};
use memssa_ir::{Effect, Form};
use memssa_ssa::{Graph, RawView, Walker};
use smallvec::SmallVec;

/// How far before the branch to look.
const MAX_INSTS: usize = 32;

/// The hot arm of the branch that ends `block`, and a cold one that nothing else leads to.
#[inline]
pub fn arms(Graph { func, body, flow, .. }: Graph<'_>, block: Block) -> Option<[Block; 2]> {
    let Form::Brif([yes, no]) = body[body.terminator(block)].form else { return None };
    let arms = match [block, yes, no].map(|block| func.is_effectively_cold(block)) {
        [false, false, true] => [yes, no],
        [false, true, false] => [no, yes],
        _ => return None,
    };
    (flow.predecessors(arms[1]).len() == 1).then_some(arms)
}

/// Shows `visit` the stores of `block` that can move, last first. `hot` is the set at the hot arm.
pub fn find(
    graph: Graph<'_>,
    walker: &mut Walker,
    block: Block,
    hot: &Overwritten,
    mut visit: impl FnMut(Inst),
) {
    let Graph { body, oracle, .. } = graph;
    let mut passed = SmallVec::<[Location; 8]>::new();
    for (inst, op) in
        body.ops_backwards(block).take(if hot.ranges.is_empty() { 0 } else { MAX_INSTS })
    {
        match op.effect {
            Effect::Pure | Effect::Branch => continue,
            Effect::Load | Effect::Store if !oracle.may_stop(inst) => {}
            _ => return,
        }
        let location =
            walker.locate(graph, &mut RawView(graph), &oracle.place_of(&body.transfer(inst)));
        let is_apart = |other| walker.addresses.alias(oracle, other, &location) == Alias::No;
        if op.effect == Effect::Store
            && hot.uncovered(oracle.target(), &location).is_empty()
            && passed.iter().all(is_apart)
        {
            visit(inst);
        }
        passed.push(location);
    }
}

pub fn sink(cx: &mut Context<'_>, store: Inst, cold: Block) {
    if cx.editor.body().block(store).is_some() && cx.log.allow_at(Counter::RareStore, store) {
        cx.editor.move_before(store, cx.editor.body().first(cold));
    }
}
