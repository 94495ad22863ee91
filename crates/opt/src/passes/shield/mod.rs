//! `shield`: keeps Cranelift from miscompiling our output.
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
//! - It merges two atomic loads, or two atomic stores of one value, with no store between them. So
//!   each gets a `sequence_point` before it. It leaves the other atomics and fences alone.
//! - It drops a store of the value just loaded, although the page may be read-only. So such a store
//!   gets a `sequence_point` before it if it may trap.
//! - It turns a `select` between two compared `i128`s into a minimum, which it then cannot compile.
//!   So such a `select` is done in halves.
//! - It panics on some types, and makes other operations that the back end lacks. So their operands
//!   go behind a [veil].
//!
//! The same scan steers round the faults of the [`back_ends`].
//!
//! A `sequence_point` and a veil emit no code and a region is only a claim, so behaviour is unchanged. It is
//! one scan.

pub mod back_ends;

use crate::context::{Context, Counter};
use crate::edit::veil;
use cranelift_codegen::ir::{
    AliasRegion, Inst, InstBuilder, InstructionData, MemFlags, MemFlagsData, Opcode,
};
use cranelift_entity::EntitySet;
use memssa_ir::flags::Change;
use memssa_ir::{Body, Effect, Form, Loop, Op, Transfer, flags};
use memssa_ssa::Editor;

pub fn run(cx: &mut Context<'_>) {
    let editor = &mut cx.editor;
    editor.require_flow();
    let target = *editor.target();
    let mut back_ends = back_ends::Scan::start(cx);
    let may_veil = back_ends.can_veil && !cx.survey.is_untouchable;
    let mut watched = EntitySet::<Loop>::new();
    let mut has_stores = false;
    let mut shielded = Shielded::default();
    for position in 0..cx.editor.flow().order().len() {
        let block = cx.editor.flow().order()[position];
        let mut next = Some(cx.editor.body().first(block));
        let mut watches = false;
        while let Some(inst) = next {
            let body = cx.editor.body();
            let Op { effect, opcode, .. } = body[inst];
            next = body.next(inst);
            if effect != Effect::Pure && back_ends.may_overtake(&cx.editor, inst) {
                fence(cx, inst);
            }
            let body = cx.editor.body();
            if let Effect::Pure | Effect::Branch = effect {
                if veil::is_wide_select(body, &body[inst]) {
                    veil::split_select(&mut cx.editor, inst);
                } else if may_veil && veil::is_needed(&target, body, &body[inst]) {
                    veil::apply(&mut cx.editor, inst);
                }
                back_ends.pure(&mut cx.editor, inst);
                continue;
            }
            // A constant load or a trap does not count: Cranelift may take either out of the loop.
            watches |=
                matches!(effect, Effect::Store | Effect::Volatile | Effect::Bulk | Effect::Call);
            watches |= effect == Effect::Barrier && opcode != Opcode::SetPinnedReg;
            if !matches!(effect, Effect::Load | Effect::Store | Effect::Volatile | Effect::Barrier)
            {
                continue;
            }
            back_ends.access(&mut cx.editor, inst);
            let Some((data, is_tagged)) = shielded.tag(&mut cx.editor, inst, effect) else {
                continue;
            };
            watches |= !flags::is_constant(data);
            has_stores |= effect != Effect::Load;
            // With no room for more flags, the access is fenced off instead.
            if effect == Effect::Volatile || !is_tagged {
                fence(cx, inst);
                fence(cx, next.expect("an access is no terminator"));
            } else if matches!(opcode, Opcode::AtomicLoad | Opcode::AtomicStore)
                || (effect == Effect::Store
                    && !data.notrap()
                    && stores_back(cx.editor.body(), inst))
            {
                fence(cx, inst);
            }
        }
        if let Some(inner) = cx.editor.flow().innermost(block).filter(|_| watches) {
            watched.insert(inner);
        }
    }
    if has_stores {
        fence_cycles(cx, watched);
    }
}

/// Puts accesses into the shield's region.
#[derive(Default)]
struct Shielded {
    region: Option<AliasRegion>,
    /// The last flags met, as a handle and as data, and what they became. Most accesses have the
    /// same as the one before.
    last: Option<(MemFlags, MemFlagsData, MemFlags)>,
}

impl Shielded {
    /// Gives the flags that `inst` had, if it has any, and whether there was room for the new ones.
    #[inline]
    fn tag(
        &mut self,
        editor: &mut Editor<'_>,
        inst: Inst,
        effect: Effect,
    ) -> Option<(MemFlagsData, bool)> {
        let dfg = &editor.func().dfg;
        let old = match dfg.insts[inst] {
            InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. } => flags,
            other => other.memflags()?,
        };
        if let Some((_, data, new)) =
            self.last.filter(|last| last.0 == old && effect != Effect::Volatile)
        {
            editor.set_interned_flags(inst, new);
            return Some((data, true));
        }
        let data = dfg.mem_flags[old];
        let region = *self.region.get_or_insert_with(|| editor.declare_shield_region());
        let kept = if effect == Effect::Volatile {
            flags::surviving(data, Change::Regrouped)
        } else {
            data
        };
        let Some(new) = editor.intern_flags(kept.with_alias_region(Some(region))) else {
            return Some((data, false));
        };
        editor.set_interned_flags(inst, new);
        self.last = (effect != Effect::Volatile).then_some((old, data, new));
        Some((data, true))
    }
}

/// Whether `store` writes a loaded value to the address that it came from, as far as Cranelift's
/// own numbering might find.
fn stores_back(body: &Body, store: Inst) -> bool {
    let written = body.transfer(store);
    let load = body
        .def(written.value)
        .inst()
        .filter(|&load| matches!(body[load].form, Form::Transfer { .. }));
    let place = |access: Transfer| (veil::lifted(body, access.address), access.offset);
    body[store].opcode == Opcode::Store
        && load.is_some_and(|load| place(body.transfer(load)) == place(written))
}

fn fence_cycles(cx: &mut Context<'_>, mut watched: EntitySet<Loop>) {
    for this in cx.editor.flow().loops() {
        let flow = cx.editor.flow();
        watched.extend(flow.outer(this));
        if !watched.contains(this) {
            let first = cx.editor.func().layout.first_inst(flow.header(this));
            fence(cx, first.expect("a block has a terminator"));
        }
    }
    if !cx.editor.flow().is_reducible() {
        for position in 0..cx.editor.flow().order().len() {
            let block = cx.editor.flow().order()[position];
            if cx.editor.flow().is_irreducible_entry(block) {
                fence(cx, cx.editor.terminator(block));
            }
        }
    }
}

/// Puts a `sequence_point` before `inst`, unless there is one.
fn fence(cx: &mut Context<'_>, inst: Inst) {
    let func = cx.editor.func();
    let is_point = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint;
    if !is_point(inst) && !func.layout.prev_inst(inst).is_some_and(is_point) {
        cx.editor.ins(inst).sequence_point();
        cx.log.stats.add(Counter::SequencePoint, 1);
    }
}
