//! `copies`: reads bytes from where they were copied from, so that the copy may die.
//!
//! ```text
//! Memcpy(t, a, 200)     ==>     Memcpy(t, a, 200)     ; now dead, if t is a temporary
//! Memcpy(b, t, 200)             Memcpy(b, a, 200)
//! ```
//!
//! The reader may be another copy, a load, or a callee that only reads through a pointer. A copy
//! of a fill becomes a fill, and a fill inside an equal one goes. `dse` then removes the temporaries.
//!
//! **Soundness.** The [origin](mod@origin) of the bytes is found by clobber queries, and is unchanged from
//! the copy to the reader, and by the reader. It was read then and no barrier has come since, so
//! reading it again cannot fault. A copy whose ends may now overlap becomes a `Memmove`. A callee
//! gets another address only if its body was seen to depend on nothing but the bytes.
//!
//! **Termination and cost.** Each reader makes a bounded number of budgeted queries. Readers are
//! visited in order, so a chain of any length collapses in one pass.

mod origin;

use crate::context::{Context, Counter};
use crate::edit::emit::{Code, Emit};
use crate::edit::libcalls;
use crate::edit::rebase::Displacement;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, LibCall, Value};
use cranelift_entity::EntitySet;
use memssa_alias::{Alias, Class, Place};
use memssa_ir::flags::Change;
use memssa_ir::{BulkKind, Effect, Form, Size, access_offset, flags};
use memssa_ssa::{Editor, Graph, Kind, RawView};
use origin::{Origin, origin};

#[derive(Default)]
pub struct Copies {
    readers: Vec<Inst>,
    /// Copies that are to call another libcall, which the analyses must not meet until the end.
    changes: Vec<(Inst, LibCall, Value)>,
}

impl Copies {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        let (func, body) = (cx.editor.func(), cx.editor.body());
        let has_libcalls = body.has(Effect::Bulk);
        let has_slots = func.sized_stack_slots.values().any(|slot| slot.size > 0);
        let may_lend = has_slots && body.has(Effect::Call);
        if !has_libcalls && !may_lend {
            return;
        }
        cx.editor.require_escapes();
        if !has_libcalls && !cx.editor.oracle().escapes.any_is_passed() {
            return;
        }
        self.find_readers(cx.editor.graph(), has_libcalls);
        if self.readers.is_empty() {
            return;
        }
        cx.editor.require_ssa();
        for at in 0..self.readers.len() {
            if !cx.editor.has_ssa() && !cx.editor.budget().try_spend(1) {
                break;
            }
            let reader = self.readers[at];
            match cx.editor.body()[reader].effect {
                Effect::Bulk if cx.editor.body().bulk(reader).kind == BulkKind::Fill => {
                    drop_repeated_fill(cx, reader)
                }
                Effect::Bulk => self.forward_to_copy(cx, reader),
                Effect::Load => _ = forward_to_load(cx, reader),
                _ => forward_to_callee(cx, reader),
            }
        }
        if !self.changes.is_empty() {
            cx.editor.change(|func| {
                for (call, libcall, second) in self.changes.drain(..) {
                    libcalls::call_instead(&mut func.dfg, call, libcall, second);
                }
            });
        }
    }

    fn find_readers(&mut self, graph: Graph<'_>, has_libcalls: bool) {
        let Graph { func, body, flow, oracle, .. } = graph;
        self.readers.clear();
        let (mut filled, mut has_fill) = (EntitySet::new(), false);
        let mut consider = |inst| {
            let is_reader = match body[inst].effect {
                Effect::Bulk => {
                    let bulk = body.bulk(inst);
                    filled.extend(oracle.derived(bulk.to).map(|to| to.slot));
                    match bulk.kind {
                        BulkKind::Fill => core::mem::replace(&mut has_fill, true),
                        kind => kind != BulkKind::Compare,
                    }
                }
                Effect::Load if !filled.is_empty() => {
                    let address = oracle.derived(body.transfer(inst).address);
                    address.is_some_and(|address| {
                        filled.contains(address.slot) && oracle.escapes.is_private(address.slot)
                    })
                }
                Effect::Call if oracle.escapes.any_is_passed() => {
                    let mut arguments = body.arguments(func, inst).enumerate();
                    arguments
                        .any(|(index, argument)| bytes_read(graph, inst, index, argument).is_some())
                }
                _ => false,
            };
            self.readers.extend(is_reader.then_some(inst));
        };
        if has_libcalls {
            flow.order()
                .iter()
                .flat_map(|&block| body.ops(block))
                .for_each(|(inst, _)| consider(inst));
        } else {
            oracle.escapes.users().iter().for_each(|&inst| consider(inst));
        }
    }

    fn forward_to_copy(&mut self, cx: &mut Context<'_>, call: Inst) {
        let (graph, walker) = cx.editor.memory();
        let Graph { body, oracle, .. } = graph;
        let bulk = body.bulk(call);
        let read = oracle.place(bulk.from, 0, bulk.size);
        let is_exchangeable = libcalls::is_exchangeable(graph.func, call);
        match origin(graph, walker, call, &read) {
            Some(Origin::Fill(byte)) if is_exchangeable && cx.log.allow(Counter::CopyOfFill) => {
                self.changes.push((call, LibCall::Memset, byte));
            }
            Some(Origin::Copy(place)) => {
                let [from, to] = [place, oracle.place(bulk.to, 0, bulk.size)]
                    .map(|place| walker.locate(graph, &mut RawView(graph), &place));
                let may_overlap = bulk.kind == BulkKind::Copy
                    && walker.addresses.alias(oracle, &from, &to) != Alias::No;
                // A `Memmove` is only worth it if the first copy may die.
                let is_worthwhile =
                    !may_overlap || (is_exchangeable && matches!(read.class, Class::Private(_)));
                if is_worthwhile && cx.log.allow(Counter::CopyOfCopy) {
                    let from = address_of(&mut cx.editor, &place, call);
                    cx.editor.set_operand(call, 1, from);
                    self.changes.extend(may_overlap.then_some((call, LibCall::Memmove, from)));
                }
            }
            _ => {}
        }
    }
}

fn drop_repeated_fill(cx: &mut Context<'_>, fill: Inst) {
    let (graph @ Graph { body, oracle, .. }, walker) = cx.editor.memory();
    let bulk = body.bulk(fill);
    let byte = |value| body.constant(value).map(|bits| bits as u8).ok_or(body.resolve(value));
    if let Some(Origin::Fill(earlier)) =
        origin(graph, walker, fill, &oracle.place(bulk.to, 0, bulk.size))
        && byte(earlier) == byte(bulk.from)
        && cx.log.allow(Counter::RepeatedFill)
    {
        libcalls::remove(&mut cx.editor, fill);
    }
}

fn forward_to_load(cx: &mut Context<'_>, load: Inst) -> Option<()> {
    let (graph @ Graph { body, oracle, .. }, walker) = cx.editor.memory();
    let (opcode, transfer) = (body[load].opcode, body.transfer(load));
    let mut read = oracle.place_of(&transfer);
    // With a variable index, all the bytes that it may read must have one origin.
    let extent = oracle.extent(&read)?;
    let mut index = None;
    if !extent.is_exact {
        let (displacement, root) = Displacement::of(graph, transfer.address)?;
        let Form::Slot(_, offset) = body.producer(root).form else { return None };
        read = oracle.place(
            root,
            i64::from(extent.start) - i64::from(offset),
            Size::of((extent.end - extent.start).into()),
        );
        index = Some(displacement);
    }
    let Origin::Copy(place) = origin(graph, walker, load, &read)? else { return None };
    let offset = if index.is_some() { transfer.offset } else { access_offset(place.offset)? };
    let flags = cx
        .editor
        .intern_flags(flags::surviving(transfer.flags, Change::Speculated).with_notrap())?;
    cx.log.allow(Counter::LoadOfCopy).then(|| {
        let (code, start) = (
            &mut Code { editor: &mut cx.editor, before: load },
            place.offset.wrapping_sub(extent.start.into()),
        );
        let arg = index.map_or(place.address, |index| index.from(code, place.address, start));
        cx.editor
            .overwrite(load, InstructionData::Load { opcode, arg, flags, offset: offset.into() });
    })
}

/// The bytes of a private slot that `call` reads through an argument, if it would do the same with
/// them anywhere else.
fn bytes_read(graph: Graph<'_>, call: Inst, index: usize, argument: Value) -> Option<Place> {
    let Graph { func, oracle, .. } = graph;
    let address =
        oracle.derived(argument).filter(|address| oracle.escapes.is_private(address.slot))?;
    let callee = oracle.body.behaviour(call);
    let only_reads =
        callee.reads.arguments.contains(index) && !callee.writes.arguments.contains(index);
    if !only_reads || callee.needs_address.contains(index) {
        return None;
    }
    let (offset, size) = match callee.span(index) {
        Some(span) => (span.start.into(), (span.end - span.start).into()),
        None => (-i64::from(address.offset()?), func.sized_stack_slots[address.slot].size.into()),
    };
    let place = oracle.place(argument, offset, Size::of(size));
    graph.oracle.extent(&place)?.is_exact.then_some(place)
}

fn forward_to_callee(cx: &mut Context<'_>, call: Inst) {
    for index in 0..cx.editor.func().dfg.inst_variable_args(call).len() {
        let (graph, walker) = cx.editor.memory();
        let argument = graph.func.dfg.inst_variable_args(call)[index];
        let Some(read) = bytes_read(graph, call, index, argument) else { continue };
        let Some(Origin::Copy(place)) = origin(graph, walker, call, &read) else { continue };
        // The callee must write neither the origin nor, through another argument, the temporary.
        let def = graph.ssa.access(call).filter(|&access| graph.ssa.kind(access) == Kind::Def);
        let is_written = [place, read].iter().any(|place| {
            let location = walker.locate(graph, &mut RawView(graph), place);
            def.is_some_and(|def| walker.may_write(graph, &mut RawView(graph), def, &location))
        });
        if !is_written && cx.log.allow(Counter::ArgumentOfCopy) {
            let start = Place { offset: place.offset.wrapping_sub(read.offset), ..place };
            let address = address_of(&mut cx.editor, &start, call);
            let first = usize::from(cx.editor.body()[call].is_indirect());
            cx.editor.set_operand(call, first + index, address);
        }
    }
}

fn address_of(editor: &mut Editor<'_>, place: &Place, before: Inst) -> Value {
    if place.offset == 0 {
        return place.address;
    }
    let pointer = editor.target().pointer;
    let offset = Code { editor, before }.constant(pointer, place.offset as u128);
    editor.ins(before).iadd(place.address, offset)
}
