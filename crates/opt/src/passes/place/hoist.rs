//! Takes what is the same in every iteration out of its loop.

use super::{Placer, floats, relocate};
use crate::context::Context;
use cranelift_codegen::ir::{Block, Inst, Opcode};
use memssa_ir::Loop;
use memssa_ssa::Graph;
use smallvec::SmallVec;

/// The most instructions that leave a loop together.
const MAX_INSTS: usize = 16;

/// Instructions, each after those that it uses.
type Recipe = SmallVec<[Inst; MAX_INSTS]>;

impl Placer {
    /// The instructions to take out of `inner` with `inst`, and where to, if that pays.
    #[inline]
    pub(super) fn plan_hoist(
        &mut self,
        graph: Graph<'_>,
        inst: Inst,
        inner: Loop,
    ) -> Option<(Recipe, Inst)> {
        let Graph { body, flow, budget, .. } = graph;
        let (block, result) = (body.block(inst)?, body[inst].result.unwrap());
        let takes_time =
            |inst: Inst| body[inst].has_operands() && body[inst].opcode != Opcode::Ireduce;
        let usage = self.usage[result];
        let is_invariant = u32::from(usage.varies_at) < flow.depth(block);
        if !is_invariant || !usage.needs_register || !takes_time(inst) {
            return None;
        }
        let (before, mut recipe) = (self.entrance(graph, inner, block)?, Recipe::new());
        if !budget.try_spend(MAX_INSTS) || !gather(graph, inner, inst, MAX_INSTS, &mut recipe) {
            return None;
        }
        // With no register for it, a value is still quicker to load than to compute in several steps.
        let has_register = self.pressure.claim(graph, budget, inner, body.ty(result));
        let steps = recipe.iter().filter(|&&step| takes_time(step)).count();
        (has_register || steps > 1).then_some((recipe, before))
    }

    /// The last instruction before `inner`, if it runs much less often than `block`, in that loop.
    pub(super) fn entrance(&self, graph: Graph<'_>, inner: Loop, block: Block) -> Option<Inst> {
        let before = graph.flow.idom(graph.flow.header(inner))?;
        let is_rarer = 2.0 * self.frequencies[before] <= self.frequencies[block];
        is_rarer.then(|| graph.body.terminator(before))
    }

    /// Moves `inst` to the end of a block that the backward walk has yet to reach.
    pub(super) fn hoist(&mut self, cx: &mut Context<'_>, inst: Inst, terminator: Inst) {
        relocate(&mut cx.editor, inst, terminator);
        self.positions[inst] = self.positions[terminator];
        self.positions[terminator].rank += 1;
    }
}

/// Adds `inst` to `recipe`, after all that it needs from `inner`. Says whether they can all move.
fn gather(graph: Graph<'_>, inner: Loop, inst: Inst, depth: usize, recipe: &mut Recipe) -> bool {
    let Graph { func, body, flow, .. } = graph;
    if recipe.contains(&inst) {
        return true;
    }
    let is_ready = |value| {
        body.home(value).is_some_and(|home| !flow.contains(inner, home))
            || body
                .def(value)
                .inst()
                .is_some_and(|def| gather(graph, inner, def, depth - 1, recipe))
    };
    let can_move = depth > 0 && floats(&body[inst]) && body.operands(func, inst).all(is_ready);
    recipe.push(inst);
    can_move && recipe.len() <= MAX_INSTS
}
