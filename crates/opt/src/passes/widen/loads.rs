//! Loads a word at once that was loaded in parts, shifted and put together, in either byte order.

use super::count_uses;
use crate::context::{Context, Counter, Note};
use crate::edit::emit::{Code, Emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Endianness, Inst, InstBuilder, Opcode, Type, Value};
use cranelift_entity::SecondaryMap;
use memssa_ir::flags::Change;
use memssa_ir::{Body, Effect, Extension, Op, flags, is_word};
use memssa_ssa::{Editor, Graph, RawView, Walker};
use smallvec::SmallVec;

const MAX_DEPTH: u32 = 10;
/// How far apart the first and the last load may be.
const MAX_DISTANCE: usize = 64;

/// Loads, each with how far left its bits end up.
type Parts = SmallVec<[(Inst, u32); 8]>;

/// Whether `op` may be the last step in putting a word together.
#[inline]
pub fn may_join(body: &Body, op: &Op) -> bool {
    op.opcode == Opcode::Bor
        && (0..2).any(|at| {
            matches!(body.producer(body.operand(op, at)).opcode, Opcode::Ishl | Opcode::Bor)
        })
}

/// Tries each of `unions`, which are in order, the last first so that the widest word is found.
pub fn run(cx: &mut Context<'_>, unions: &mut Vec<Inst>) {
    let (mut is_first, mut replaced) = (true, Vec::new());
    let mut done = SmallVec::<[Inst; 8]>::new();
    while let Some(union) = unions.pop() {
        let (body, mut parts) = (cx.editor.body(), Parts::new());
        let result = body[union].result.unwrap();
        let whole = body.ty(result);
        if !is_word(whole)
            || collect(body, result, (0, whole.bits()), MAX_DEPTH, &mut parts).is_none()
            || parts.iter().all(|part| done.contains(&part.0))
        {
            continue;
        } else if core::mem::take(&mut is_first) {
            cx.editor.require_escapes();
            cx.editor.split().1.clear();
        }
        let (graph, walker) = cx.editor.split();
        let Some((ty, is_swapped)) = arrange(graph, walker, &mut parts) else { continue };
        let Some(first) = first_of(graph, &parts) else { continue };
        let (leader, below) =
            (graph.body.transfer(first), parts.iter().take_while(|part| part.0 != first));
        let skipped: u32 = below.map(|part| graph.body.transfer(part.0).format.ty.bytes()).sum();
        let Some(offset) = leader.offset.checked_sub_unsigned(skipped) else { continue };
        if !cx.log.allow(Counter::MergedLoad) {
            break;
        }
        done = parts.iter().map(|part| part.0).collect();
        // The whole comes first, so that the parts cannot trap, and go unless something else uses them.
        let mut value = cx.editor.ins(first).load(
            ty,
            flags::surviving(leader.flags, Change::Regrouped),
            leader.address,
            offset,
        );
        for &load in &done {
            cx.log.note(load, Note::Rewritten(Counter::MergedLoad));
            cx.editor.set_flags(
                load,
                flags::surviving(cx.editor.body().transfer(load).flags, Change::Moved)
                    .with_notrap(),
            );
        }
        let code = &mut Code { editor: &mut cx.editor, before: union };
        for (_, opcode, ty) in
            [(is_swapped, Opcode::Bswap, ty), (ty != whole, Opcode::Uextend, whole)]
                .into_iter()
                .filter(|step| step.0)
        {
            value = code.op(opcode, ty, &[value], 0);
        }
        replaced.extend(cx.editor.body().first_operands::<2>(&cx.editor.body()[union]));
        cx.editor.replace(union, &[value]);
    }
    unions.clear();
    if !replaced.is_empty() {
        sweep(&mut cx.editor, replaced);
    }
}

/// Removes those of the `pending` values that are unused, and in turn what only they used.
fn sweep(editor: &mut Editor<'_>, mut pending: Vec<Value>) {
    let mut uses = SecondaryMap::new();
    count_uses(editor.graph(), &mut uses);
    while let Some(value) = pending.pop() {
        let (func, body) = (editor.func(), editor.body());
        let may_go = |&inst: &Inst| match body[inst].effect {
            Effect::Load => body.transfer(inst).flags.notrap(),
            effect => effect == Effect::Pure && !body[inst].has_more_results,
        };
        if let Some(inst) = body
            .def(value)
            .inst()
            .filter(|&inst| uses[body.resolve(value)] == 0 && body.block(inst).is_some())
            .filter(may_go)
        {
            for operand in body.operands(func, inst) {
                uses[operand] -= u8::from(uses[operand] < u8::MAX);
                pending.push(operand);
            }
            editor.remove(inst);
        }
    }
}

/// Adds the loads that make up `value`, which moves left by `shift` bits, of which none at or above
/// `limit` is kept.
fn collect(
    body: &Body,
    value: Value,
    (shift, limit): (u32, u32),
    depth: u32,
    parts: &mut Parts,
) -> Option<()> {
    let (op, depth, width) = (body.producer(value), depth.checked_sub(1)?, body.ty(value).bits());
    let limit = limit.min(shift + width);
    match op.opcode {
        Opcode::Bor => (0..2)
            .try_for_each(|at| collect(body, body.operand(op, at), (shift, limit), depth, parts)),
        Opcode::Uextend => collect(body, body.operand(op, 0), (shift, limit), depth, parts),
        Opcode::Ishl => collect(
            body,
            body.operand(op, 0),
            (shift + body.constant(body.operand(op, 1))? as u32 % width, limit),
            depth,
            parts,
        ),
        _ => {
            let load =
                body.def(value).inst().filter(|_| op.effect == Effect::Load && parts.len() < 8)?;
            let read = body.transfer(load);
            let is_plain = read.extension != Extension::Sign
                && read.flags.endianness(Endianness::Little) == Endianness::Little;
            (is_plain && shift + read.format.ty.bits() <= limit).then(|| parts.push((load, shift)))
        }
    }
}

/// Sorts `parts` by address. Gives the type of the word that they are, and whether it is swapped.
fn arrange(graph: Graph<'_>, walker: &mut Walker, parts: &mut Parts) -> Option<(Type, bool)> {
    let Graph { body, oracle, .. } = graph;
    let bits = |&(load, _): &(Inst, u32)| body.transfer(load).format.ty.bits();
    let mut locate = |&(load, _): &(Inst, u32)| {
        walker.locate(graph, &mut RawView(graph), &oracle.place_of(&body.transfer(load)))
    };
    parts.sort_by_key(|part| locate(part).offset);
    let (first, total) = (locate(&parts[0]), parts.iter().map(bits).sum::<u32>());
    let claims = |&(load, _): &(Inst, u32)| {
        Some(body.transfer(load).flags).map(|flags| (flags.trap_code(), flags.alias_region()))
    };
    let (mut below, mut is_straight, mut is_swapped) = (0, true, true);
    for part in parts.iter() {
        let at = locate(part);
        if (at.base, at.class) != (first.base, first.class)
            || at.offset.checked_sub(first.offset)? != (below / 8).into()
            || claims(part) != claims(&parts[0])
        {
            return None;
        }
        is_straight &= part.1 == below;
        below += bits(part);
        is_swapped &= bits(part) == 8 && part.1 == total - below;
    }
    Some((
        Type::int(total as u16).filter(|&ty| is_word(ty) && (is_straight || is_swapped))?,
        !is_straight,
    ))
}

/// The first of `parts`, if nothing else that could be noticed, or that writes, comes between them.
fn first_of(Graph { func, body, oracle, .. }: Graph<'_>, parts: &Parts) -> Option<Inst> {
    let loads = || parts.iter().map(|part| part.0);
    let block = body.block(parts[0].0);
    let first = loads()
        .all(|load| body.block(load) == block)
        .then(|| loads().min_by(|&a, &b| func.layout.pp_cmp(a, b)))??;
    let mut left = parts.len();
    for inst in core::iter::successors(Some(first), |&inst| body.next(inst)).take(MAX_DISTANCE) {
        if loads().any(|load| load == inst) {
            left -= 1;
        } else if !matches!(body[inst].effect, Effect::Pure | Effect::Load) || oracle.may_stop(inst)
        {
            return None;
        }
        if left == 0 {
            return Some(first);
        }
    }
    None
}
