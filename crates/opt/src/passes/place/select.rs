//! Chooses, among ways to write an instruction, one that lowers well.

use super::casts::{load_as_float, store_uncast};
use crate::context::{Context, Counter};
use crate::edit::divide::divide;
use crate::edit::emit::Code;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, StackSlot, Value, types};
use memssa_ir::{BackEnd, Effect, Extension, Form, Transfer, access_offset, flags, is_word};

pub fn run(cx: &mut Context<'_>) {
    for position in 0..cx.editor.flow().order().len() {
        let mut next = Some(cx.editor.body().first(cx.editor.flow().order()[position]));
        while let Some(inst) = next {
            next = cx.editor.body().next(inst);
            improve(cx, inst);
        }
    }
}

#[inline]
fn improve(cx: &mut Context<'_>, inst: Inst) {
    use Opcode::*;
    let op = &cx.editor.body()[inst];
    match (op.opcode, op.effect) {
        (Store, Effect::Store) => {
            store_uncast(cx, inst);
            fold_offset(cx, inst)
        }
        (_, Effect::Load | Effect::Store) => fold_offset(cx, inst),
        (Bitcast, _) => load_as_float(cx, inst),
        (Uextend | Sextend, _) => extend_load(cx, inst),
        (Brif | Select | Trapz | Trapnz, _) => test_directly(cx, inst),
        (Iadd, _) => fold_into_slot(cx, inst),
        (Udiv | Urem | Sdiv | Srem, _) => multiply(cx, inst),
        _ => None,
    };
}

/// `load (x + c)` becomes `load x+c`.
fn fold_offset(cx: &mut Context<'_>, access: Inst) -> Option<()> {
    let body = cx.editor.body();
    let address = body.address(&body[access]);
    let (base, addend) = body.split_offset(address)?;
    let Transfer { offset, writes, flags, .. } = body.transfer(access);
    let sum = access_offset(addend.checked_add(offset.into())?)?;
    // Lowering adds the slot's own offset, which must not overflow.
    if let Form::Slot(slot, start) = body.producer(base).form {
        offset_in(cx, slot, i64::from(start) + i64::from(sum))?;
    }
    // After a loop, the sum is what is left in a register.
    let flow = cx.editor.flow();
    if flow.depth(body.home(address)?) > flow.depth(body.block(access)?) {
        return None;
    }
    // A new address would cost it its `can_move`. And an offset may not wrap as a narrow sum does.
    if flags::is_constant(flags)
        || body.ty(address) != types::I64
        || !cx.log.allow(Counter::Selected)
    {
        return None;
    }
    let mut data = cx.editor.func().dfg.insts[access];
    match &mut data {
        InstructionData::Load { arg, offset, .. } => (*arg, *offset) = (base, sum.into()),
        InstructionData::Store { args, offset, .. } => {
            (args[usize::from(writes)], *offset) = (base, sum.into())
        }
        _ => unreachable!("{access} is a load or a store"),
    }
    cx.editor.overwrite(access, data);
    Some(())
}

/// `stack_addr ss+a + b` becomes `stack_addr ss+(a+b)`, if that is in the slot.
fn fold_into_slot(cx: &mut Context<'_>, sum: Inst) -> Option<()> {
    let body = cx.editor.body();
    let (base, addend) = body.as_offset(&body[sum])?;
    let Form::Slot(stack_slot, offset) = body.producer(base).form else { return None };
    let offset = offset_in(cx, stack_slot, addend.checked_add(offset.into())?)?;
    if !cx.log.allow(Counter::Selected) {
        return None;
    }
    let (opcode, offset) = (Opcode::StackAddr, offset.into());
    cx.editor.overwrite(sum, InstructionData::StackAddr { opcode, stack_slot, offset });
    Some(())
}

/// `offset`, if it lies in `slot` or at its end.
fn offset_in(cx: &Context<'_>, slot: StackSlot, offset: i64) -> Option<i32> {
    let size = cx.editor.func().sized_stack_slots[slot].size;
    i32::try_from(offset).ok().filter(|_| (0..=i64::from(size)).contains(&offset))
}

/// An extension of what was loaded is done by the load, whose other users then take its low bits.
fn extend_load(cx: &mut Context<'_>, extension: Inst) -> Option<()> {
    use Opcode::*;
    let body = cx.editor.body();
    let (op, target) = (&body[extension], body.target());
    let (narrow, ty) = (body.operand(op, 0), body.ty(op.result.expand()?));
    let loaded = match body.producer(narrow) {
        reduction if reduction.opcode == Ireduce => body.operand(reduction, 0),
        _ => narrow,
    };
    let load = body.def(loaded).inst().filter(|&load| body[load].effect == Effect::Load)?;
    let read = body.transfer(load);
    let is_signed = match (read.extension, op.opcode, read.format.ty == body.ty(narrow)) {
        _ if read.format.ty.bits() > body.ty(narrow).bits() => return None,
        (Extension::None, opcode, _) => opcode == Sextend,
        (Extension::Zero, Uextend, _) | (Extension::Zero, Sextend, false) => false,
        (Extension::Sign, Sextend, _) => true,
        _ => return None,
    };
    let opcodes = match read.format.ty {
        types::I8 => [Uload8, Sload8],
        types::I16 => [Uload16, Sload16],
        types::I32 => [Uload32, Sload32],
        _ => return None,
    };
    let is_possible =
        is_word(ty) && read.format.order == target.order && target.pointer == types::I64;
    if !is_possible || !cx.log.allow(Counter::Selected) {
        return None;
    }
    let editor = &mut cx.editor;
    let wide = match editor.func().dfg.insts[load] {
        _ if editor.body().ty(loaded) == types::I64 => loaded,
        InstructionData::Load { arg, flags, offset, .. } => {
            let opcode = opcodes[usize::from(is_signed)];
            let (inst, dfg) = editor.ins(load).Load(opcode, types::I64, flags, offset, arg);
            let wide = dfg.first_result(inst);
            editor.watch_movable_loads(&[inst]);
            editor.overwrite(load, reduction(wide));
            wide
        }
        _ => unreachable!("{load} is a load"),
    };
    match ty {
        types::I64 => editor.replace(extension, &[wide]),
        _ => editor.overwrite(extension, reduction(wide)),
    }
    Some(())
}

fn reduction(arg: Value) -> InstructionData {
    InstructionData::Unary { opcode: Opcode::Ireduce, arg }
}

/// A test of an extension becomes a test of what was extended.
fn test_directly(cx: &mut Context<'_>, test: Inst) -> Option<()> {
    let body = cx.editor.body();
    let extension = body.producer(body.operand(&body[test], 0));
    let narrow = matches!(extension.opcode, Opcode::Uextend | Opcode::Sextend)
        .then(|| body.operand(extension, 0))?;
    let is_direct = body.ty(narrow) == types::I32
        || body.target().back_end == BackEnd::X64
        || matches!(body.producer(narrow).opcode, Opcode::Icmp | Opcode::Fcmp);
    (is_direct && cx.log.allow(Counter::Selected)).then(|| cx.editor.set_operand(test, 0, narrow))
}

/// A division whose divisor has become a constant since `gvn` ran.
fn multiply(cx: &mut Context<'_>, division: Inst) -> Option<()> {
    let body = cx.editor.body();
    let (opcode, [x, divisor]) = (body[division].opcode, body.first_operands(&body[division]));
    let (ty, divisor) = (body.ty(x), body.constant(divisor)?);
    if !cx.log.has_room(1) {
        return None;
    }
    let value =
        divide(&mut Code { editor: &mut cx.editor, before: division }, opcode, ty, x, divisor)?;
    cx.log.allow(Counter::Selected);
    cx.editor.replace(division, &[value]);
    Some(())
}
