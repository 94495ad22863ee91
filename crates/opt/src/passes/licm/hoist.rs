//! Hoists loads, in block order, so that one which yields an address goes before those that use it.

use super::preheader;
use super::summary::Summaries;
use crate::context::{Context, Counter, Note};
use cranelift_codegen::ir::{Block, Inst, Opcode, Value, ValueDef};
use memssa_alias::Location;
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Loop, Transfer, flags};
use memssa_ssa::{Above, Editor, Graph, Kind, RawView, Walker};
use smallvec::SmallVec;

/// The most instructions that move with a load to compute its address.
const MAX_ADDRESS_INSTS: usize = 12;
/// How many accesses before a loop are searched for one that shows the bytes to be there.
const MAX_WITNESSES: usize = 16;

/// Instructions, each after those that it uses.
pub type Recipe = SmallVec<[Inst; 8]>;

pub fn run(cx: &mut Context<'_>, summaries: &mut Summaries) {
    for position in 0..cx.editor.flow().order().len() {
        let block = cx.editor.flow().order()[position];
        let Graph { flow, ssa, .. } = cx.editor.graph();
        let Some(inner) = flow.innermost(block) else { continue };
        let written = summaries.loops[inner].written.wide;
        let uses = ssa
            .accesses(block)
            .filter(|&access| ssa.kind(access) == Kind::Use && !written.meets(ssa.mask(access)));
        for load in uses.map(|access| ssa.inst(access)).collect::<SmallVec<[Inst; 16]>>() {
            if cx.editor.body()[load].effect == Effect::Load {
                hoist(cx, summaries, load, block);
            }
        }
    }
}

fn hoist(cx: &mut Context<'_>, summaries: &mut Summaries, load: Inst, block: Block) {
    let (graph, walker) = cx.editor.memory();
    let Graph { func, body, flow, oracle, .. } = graph;
    let transfer = body.transfer(load);
    // Cranelift hoists a constant load from an argument by itself, and a cold one is better left.
    let is_constant = flags::is_constant(transfer.flags);
    if (is_constant && body.is_argument(transfer.address)) || func.is_effectively_cold(block) {
        return;
    }
    let (mut at, mut flags, mut best) = (load, transfer.flags, None);
    let mut level = flow.innermost(block);
    while let Some(this) = level.filter(|_| graph.budget.try_spend(4)) {
        let (Some(before), Some(recipe)) =
            (preheader(graph, this), recipe(graph, this, transfer.address))
        else {
            break;
        };
        let location = walker.locate(graph, &mut RawView(graph), &oracle.place_of(&transfer));
        if !is_constant && summaries.loops[this].written.meets(oracle, &walker.addresses, &location)
        {
            break;
        }
        if !summaries.is_certain(graph, at, oracle.may_trap(&transfer)) {
            if flags::can_speculate(transfer.flags) {
                flags = flags::relocated(flags);
            } else if is_accessible(graph, walker, &transfer, &location, before) {
                flags = flags::surviving(flags, Change::Speculated);
            } else {
                break;
            }
        }
        if !summaries.pressure.claim(graph, graph.budget, this, func.dfg.value_type(transfer.value))
        {
            if best.is_none() {
                cx.log.note(load, Note::Unprofitable);
            }
            break;
        }
        at = body.terminator(before);
        best = Some((at, recipe, flags));
        level = flow.outer(this).filter(|&outer| flow.innermost(before) == Some(outer));
    }

    let Some((before, recipe, flags)) = best else { return };
    if cx.log.allow_at(Counter::HoistedLoad, load) {
        move_recipe(&mut cx.editor, &recipe, before);
        cx.editor.set_flags(load, flags);
        cx.editor.move_before(load, before);
    }
}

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
    add_to_recipe(graph, this, value, MAX_ADDRESS_INSTS, &mut recipe).map(|()| recipe)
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
    (recipe.len() <= MAX_ADDRESS_INSTS).then_some(())
}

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
