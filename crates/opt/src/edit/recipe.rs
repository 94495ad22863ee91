//! The instructions of a loop that compute a value which is the same in every iteration.

use cranelift_codegen::ir::{Inst, Opcode, Value, ValueDef};
use memssa_ir::{Effect, Loop, flags};
use memssa_ssa::{Editor, Graph};
use smallvec::SmallVec;

/// The most instructions that one recipe has.
const MAX_INSTS: usize = 12;

/// Instructions, each after those that it uses.
pub type Recipe = SmallVec<[Inst; 8]>;

/// Moves the instructions of `recipe`, which may then run where they did not.
pub fn move_recipe(editor: &mut Editor<'_>, recipe: &[Inst], before: Inst) {
    for &inst in recipe {
        if editor.body()[inst].effect == Effect::Load {
            editor.set_flags(inst, flags::relocated(editor.body().transfer(inst).flags));
        }
        editor.move_before(inst, before);
    }
}

/// The instructions in `this` that compute `value`, if it is the same in every iteration.
pub fn recipe(graph: Graph<'_>, this: Loop, value: Value) -> Option<Recipe> {
    let mut recipe = Recipe::new();
    add_to_recipe(graph, this, value, MAX_INSTS, &mut recipe).map(|()| recipe)
}

fn add_to_recipe(
    graph: Graph<'_>,
    this: Loop,
    value: Value,
    depth: usize,
    recipe: &mut Recipe,
) -> Option<()> {
    let Graph { func, body, flow, .. } = graph;
    let inst = match body.def(value) {
        ValueDef::Param(block, _) => return (!flow.contains(this, block)).then_some(()),
        def => def.inst()?,
    };
    if !flow.contains(this, body.block(inst)?) || recipe.contains(&inst) {
        return Some(());
    }
    let is_movable = match body[inst].effect {
        Effect::Load => flags::is_constant(body.transfer(inst).flags),
        effect => effect == Effect::Pure && body[inst].opcode != Opcode::SelectSpectreGuard,
    };
    let depth = depth.checked_sub(1).filter(|_| is_movable)?;
    body.operands(func, inst)
        .try_for_each(|operand| add_to_recipe(graph, this, operand, depth, recipe))?;
    recipe.push(inst);
    (recipe.len() <= MAX_INSTS).then_some(())
}
