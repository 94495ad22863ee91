//! Moves floats between memory and their own registers, where a copy of an aggregate has made
//! integers of them. An access of either type moves the same bits.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value};
use memssa_ir::{Body, Effect, Op};

/// What `op` moves between an integer register and a float one, if it is such a `bitcast`.
#[inline]
fn moved_across(body: &Body, op: &Op) -> Option<Value> {
    let from = (op.opcode == Opcode::Bitcast).then(|| body.operand(op, 0))?;
    let tys = [body.ty(from), body.ty(op.result.unwrap())];
    matches!(tys, [I32, F32] | [F32, I32] | [I64, F64] | [F64, I64]).then_some(from)
}

/// A store takes the bits from the register that they are in.
#[inline]
pub fn store_uncast(cx: &mut Context<'_>, store: Inst) -> Option<()> {
    let body = cx.editor.body();
    let bits = moved_across(body, body.producer(body.operand(&body[store], 0)))?;
    let is_native = body.transfer(store).format.order == body.target().order;
    (is_native && cx.log.allow(Counter::Selected)).then(|| cx.editor.set_operand(store, 0, bits))
}

/// An integer that is loaded and then cast is loaded as a float, and any other user casts that back.
pub fn load_as_float(cx: &mut Context<'_>, cast: Inst) -> Option<()> {
    let body = cx.editor.body();
    let (loaded, ty) = (moved_across(body, &body[cast])?, body.ty(body[cast].result.unwrap()));
    // An earlier cast of the same load has seen to it.
    if let Some(original) = moved_across(body, body.producer(loaded)) {
        return cx.log.allow(Counter::Selected).then(|| cx.editor.replace(cast, &[original]));
    }
    let load = body.def(loaded).inst().filter(|&load| body[load].effect == Effect::Load)?;
    let InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } =
        cx.editor.func().dfg.insts[load]
    else {
        return None;
    };
    let is_native = body.transfer(load).format.order == body.target().order;
    if !ty.is_float() || !is_native {
        return None;
    }
    let plain =
        cx.editor.intern_flags(MemFlagsData::new()).filter(|_| cx.log.allow(Counter::Selected))?;
    let editor = &mut cx.editor;
    let (inst, dfg) = editor.ins(load).Load(Opcode::Load, ty, flags, offset, arg);
    let float = dfg.first_result(inst);
    editor.watch_movable_loads(&[inst]);
    editor.overwrite(
        load,
        InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, flags: plain, arg: float },
    );
    editor.replace(cast, &[float]);
    Some(())
}
