//! `shield`: keeps Cranelift's own mid-end from miscompiling our output.
//!
//! Cranelift 0.135 at `opt_level=speed` has faults that our rewrites can expose, for instance by
//! giving two addresses one value. This pass, which must come last, closes each of them:
//!
//! - It deletes untagged stores that are not dead, or not no-ops. So every access goes into one
//!   alias region, which claims nothing. A shielded function must not be inlined: that region
//!   would claim to be disjoint from the caller's.
//! - It deletes a store that is overwritten after a cycle which may never end, unless something in
//!   the cycle looks at memory. So a cycle with no such instruction gets a `sequence_point`.
//! - It merges and drops volatile accesses, of which it knows nothing. So each gets a
//!   `sequence_point` on both sides.
//! - It drops a store of the value just loaded, although the page may be read-only. So such a store
//!   gets a `sequence_point` before it if it may trap.
//! - It turns a `select` between two compared `i128`s into a minimum, which it then cannot compile.
//!   So such a `select` is done in halves.
//!
//! A `sequence_point` emits no code and a region is only a claim, so behaviour is unchanged. It is
//! one scan.

use crate::pipeline::Context;
use crate::stats::Counter;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Value, types};
use cranelift_entity::EntitySet;
use memssa_alias::{Effect, flags};
use memssa_core::{Editor, Loop};

pub fn run(cx: &mut Context<'_>) {
    let editor = &mut cx.editor;
    editor.batch();
    editor.require_flow();
    let mut watched = EntitySet::<Loop>::new();
    let mut has_stores = false;
    let mut region = None;
    // Most accesses have the same flags as the one before.
    let mut last = None;

    for position in 0..cx.editor.analysis.flow.order().len() {
        let block = cx.editor.analysis.flow.order()[position];
        let mut next = cx.editor.func.layout.first_inst(block);
        let mut watches = false;
        while let Some(inst) = next {
            let func = &mut *cx.editor.func;
            next = func.layout.next_inst(inst);
            let effect = cx.editor.analysis.oracle.effects.of(func, inst);
            if matches!(effect, Effect::Pure | Effect::Branch) {
                if let InstructionData::Ternary { opcode: Opcode::Select, args } =
                    func.dfg.insts[inst]
                    && func.dfg.value_type(args[1]) == types::I128
                {
                    split_select(&mut cx.editor, inst, args);
                }
                continue;
            }
            // A constant load or a trap does not count: Cranelift may take either out of the loop.
            watches |=
                matches!(effect, Effect::Store | Effect::Volatile | Effect::Bulk | Effect::Call);
            watches |=
                effect == Effect::Barrier && func.dfg.insts[inst].opcode() != Opcode::SetPinnedReg;
            let Some(old) = func.dfg.insts[inst].memflags() else {
                continue;
            };
            let data = func.dfg.mem_flags[old];
            watches |= !flags::is_constant(data);
            has_stores |= effect != Effect::Load;

            let new = match last {
                Some((same, new)) if same == old && effect != Effect::Volatile => Some(new),
                _ => {
                    let region = *region.get_or_insert_with(|| flags::shield_region(&mut func.dfg));
                    let data =
                        if effect == Effect::Volatile { flags::portable(data) } else { data };
                    func.dfg.mem_flags.insert(data.with_alias_region(Some(region))).ok()
                }
            };
            if let (Some(new), Some(flags)) = (new, func.dfg.insts[inst].memflags_mut()) {
                *flags = new;
                last = (effect != Effect::Volatile).then_some((old, new));
            }
            // With no room for more flags, the access is fenced off instead.
            if effect == Effect::Volatile || new.is_none() {
                fence(cx, inst);
                fence(cx, next.expect("an access is no terminator"));
            } else if effect == Effect::Store && !data.notrap() && stores_back(func, inst) {
                fence(cx, inst);
            }
        }
        if let Some(inner) = cx.editor.analysis.flow.innermost(block).filter(|_| watches) {
            watched.insert(inner);
        }
    }
    if has_stores {
        fence_cycles(cx, watched);
    }
    // The regions no longer mean what they did.
    cx.editor.analysis.oracle.effects.note_shield(cx.editor.func);
}

fn split_select(editor: &mut Editor<'_>, select: Inst, [condition, yes, no]: [Value; 3]) {
    let [yes, no] = [yes, no].map(|whole| editor.ins(select).isplit(whole));
    let low = editor.ins(select).select(condition, yes.0, no.0);
    let high = editor.ins(select).select(condition, yes.1, no.1);
    editor.func.replace(select).iconcat(low, high);
}

/// Whether `store` writes a loaded value to the address that it came from, as far as Cranelift's
/// own numbering might find.
fn stores_back(func: &Function, store: Inst) -> bool {
    let dfg = &func.dfg;
    let InstructionData::Store { opcode: Opcode::Store, args: [value, to], offset, .. } =
        dfg.insts[store]
    else {
        return false;
    };
    dfg.value_def(value).inst().is_some_and(|load| match dfg.insts[load] {
        InstructionData::Load { arg: from, offset: same, .. } => {
            same == offset && dfg.resolve_aliases(from) == dfg.resolve_aliases(to)
        }
        _ => false,
    })
}

fn fence_cycles(cx: &mut Context<'_>, mut watched: EntitySet<Loop>) {
    for this in cx.editor.analysis.flow.loops() {
        let flow = &cx.editor.analysis.flow;
        watched.extend(flow.outer(this));
        if !watched.contains(this) {
            let first = cx.editor.func.layout.first_inst(flow.header(this));
            fence(cx, first.expect("a block has a terminator"));
        }
    }
    if !cx.editor.analysis.flow.is_reducible() {
        for position in 0..cx.editor.analysis.flow.order().len() {
            let block = cx.editor.analysis.flow.order()[position];
            if cx.editor.analysis.flow.is_irreducible_entry(block) {
                fence(cx, cx.editor.terminator(block));
            }
        }
    }
}

/// Puts a `sequence_point` before `inst`, unless there is one.
fn fence(cx: &mut Context<'_>, inst: Inst) {
    let func = &cx.editor.func;
    let is_point = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint;
    if !is_point(inst) && !func.layout.prev_inst(inst).is_some_and(is_point) {
        cx.editor.ins(inst).sequence_point();
        cx.log.stats.add(Counter::SequencePoint, 1);
    }
}
