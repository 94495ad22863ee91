//! Hoists loads and conditional traps, in block order, so that one which yields an address goes before those that use it.

use super::preheader;
use super::safety::is_accessible;
use super::summary::Summaries;
use crate::context::{Context, Counter, Note};
use crate::edit::recipe::{move_recipe, recipe};
use cranelift_codegen::ir::{Block, Inst, Opcode};
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Loop, flags};
use memssa_ssa::{Graph, Kind, RawView};
use smallvec::SmallVec;

pub fn run(cx: &mut Context<'_>, summaries: &mut Summaries) {
    for position in 0..cx.editor.flow().order().len() {
        let block = cx.editor.flow().order()[position];
        let Graph { body, flow, oracle, ssa, .. } = cx.editor.memory().0;
        let Some(inner) = flow.innermost(block) else { continue };
        let written = summaries.loops[inner].written.wide;
        let may_stay = |inst| {
            let is_unwritten =
                |access| ssa.kind(access) == Kind::Use && !written.meets(ssa.mask(access));
            oracle.symbols.has_constants() || ssa.access(inst).is_some_and(is_unwritten)
        };
        let candidates = body.ops(block).filter(|&(inst, op)| match op.effect {
            Effect::Load => may_stay(inst),
            _ => matches!(op.opcode, Opcode::Trapz | Opcode::Trapnz),
        });
        for inst in candidates.map(|(inst, _)| inst).collect::<SmallVec<[Inst; 16]>>() {
            match cx.editor.body()[inst].effect {
                Effect::Load => hoist(cx, summaries, inst, block),
                _ => hoist_trap(cx, summaries, inst, inner),
            }
        }
    }
}

/// A trap whose condition never changes goes before `this`, if it would be the first thing noticed.
fn hoist_trap(cx: &mut Context<'_>, summaries: &mut Summaries, trap: Inst, this: Loop) {
    let graph @ Graph { body, .. } = cx.editor.graph();
    if let Some(before) = preheader(graph, this).map(|block| body.terminator(block))
        && let Some(recipe) = recipe(graph, this, body.operand(&body[trap], 0))
        && summaries.is_certain(graph, trap, true)
        && graph.budget.try_spend(summaries.loops[this].scanned)
        && cx.log.allow(Counter::HoistedTrap)
    {
        move_recipe(&mut cx.editor, &recipe, before);
        cx.editor.move_before(trap, before);
        let graph = cx.editor.memory().0;
        summaries.find_certain(graph, this);
    }
}

fn hoist(cx: &mut Context<'_>, summaries: &mut Summaries, load: Inst, block: Block) {
    let (graph, walker) = cx.editor.memory();
    let Graph { func, body, flow, oracle, .. } = graph;
    let transfer = body.transfer(load);
    // A plain constant load from an argument is placed as pure code is, and a cold one is better left.
    let is_constant = flags::is_constant(transfer.flags);
    if (is_constant && body[load].opcode == Opcode::Load && body.is_argument(transfer.address))
        || func.is_effectively_cold(block)
    {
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
