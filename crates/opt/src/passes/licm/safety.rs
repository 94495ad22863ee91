//! Where an access may be made although the function made none there.

use crate::proof::finite;
use cranelift_codegen::ir::Block;
use memssa_alias::{Alias, Location};
use memssa_ir::{Effect, Loop, Transfer};
use memssa_ssa::{Above, Graph, RawView, Walker};
use smallvec::{SmallVec, smallvec};

/// How many accesses before a loop are searched for one that shows the bytes to be there.
const MAX_WITNESSES: usize = 16;

/// How many instructions are searched for one that is sure to come.
const MAX_AHEAD: usize = 128;

/// Whether `location` can be read at the end of `block`: it is inside a slot, or was just accessed.
pub fn is_accessible(
    graph: Graph<'_>,
    walker: &mut Walker,
    transfer: &Transfer,
    location: &Location,
    block: Block,
) -> bool {
    let Graph { body, oracle, ssa, .. } = graph;
    if oracle.is_in_bounds(&oracle.place_of(transfer)) {
        return true;
    }
    for met in graph.above(block, ssa.last(block)).take(MAX_WITNESSES) {
        let Above::Access(access) = met else { continue };
        let inst = ssa.inst(access);
        if !matches!(body[inst].effect, Effect::Load | Effect::Store) {
            return false;
        }
        let place = oracle.place_of(&body.transfer(inst));
        let witness = walker.locate(graph, &mut RawView(graph), &place);
        if let Some(start @ 0..) = walker.addresses.alias(oracle, &witness, location).distance()
            && location.size.bytes().map(|size| start as u32 + size) <= witness.size.bytes()
        {
            return true;
        }
    }
    false
}

/// Whether every path from the top of `start` accesses `location` before anything could be
/// noticed. With `must_write`, that access is a store, and makes the same claim of a region.
///
/// The address must be the same all along. The only cycle on the way may be `this`, if it ends.
pub fn is_anticipated(
    graph: Graph<'_>,
    walker: &mut Walker,
    (this, start): (Loop, Block),
    location: &Location,
    must_write: bool,
) -> bool {
    let Graph { body, flow, oracle, .. } = graph;
    let (mut blocks, mut next, mut steps): (SmallVec<[Block; 8]>, _, _) = (smallvec![start], 0, 0);
    'blocks: while let Some(&block) = blocks.get(next) {
        next += 1;
        for (inst, op) in body.ops(block) {
            steps += 1;
            if steps > MAX_AHEAD || oracle.may_stop_or_remap(inst) {
                return false;
            } else if matches!(op.effect, Effect::Load | Effect::Store) {
                let other = walker.locate(
                    graph,
                    &mut RawView(graph),
                    &oracle.place_of(&body.transfer(inst)),
                );
                if walker.addresses.alias(oracle, &other, location) == Alias::Must
                    && (!must_write
                        || (op.effect == Effect::Store && other.class == location.class))
                {
                    continue 'blocks;
                }
            }
        }
        for edge in flow.successors(block) {
            let to = flow.target(edge);
            let may_go_round =
                || to == flow.header(this) && to == start && finite::provably_ends(graph, this);
            steps += 1;
            if steps > MAX_AHEAD || (flow.retreats(edge) && !may_go_round()) {
                return false;
            } else if !blocks.contains(&to) {
                blocks.push(to);
            }
        }
    }
    graph.budget.try_spend(steps)
}
