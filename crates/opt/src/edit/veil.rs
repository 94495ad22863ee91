//! Hides an operation's operands from Cranelift's rewrite rules, for `shield`.
//!
//! Forwarding a load shows those rules equal operands, constants and producers that they could not
//! see before, and two kinds of rule then stop a function from compiling:
//!
//! - Many make a constant, as `x - x` makes zero, and panic unless its type is an integer, an `f32`,
//!   an `f64` or a 128-bit vector of those.
//! - Some make an operation that the back end cannot lower.
//!
//! No rule looks through a `bitcast`, and one to the same type emits no code. So each operand of
//! such an operation goes through one, with flags that keep it distinct from its neighbour's.

use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, types,
};
use memssa_ir::{BackEnd, Body, Effect, Form, Op, Target, Transfer, flags};
use memssa_ssa::Editor;

/// Whether a rule might break `op`.
#[inline]
pub fn is_needed(target: &Target, body: &Body, op: &Op) -> bool {
    use Opcode::*;
    let Some(ty) = op.result.map(|result| body.ty(result)) else { return false };
    let is_lost_as = |rewritten| target.lowers(op.opcode, ty) && !target.lowers(rewritten, ty);
    match op.opcode {
        Iadd | Isub => has_no_constants(ty) || is_lost_as(Ineg),
        Bor => has_no_constants(ty) || (ty.is_int() && is_lost_as(Rotl)),
        Bitselect => has_no_constants(ty) || (ty.lane_type().is_int() && is_lost_as(Smin)),
        Splat | ScalarToVector => ty.bits() == 128 && !target.lowers(Vconst, ty),
        Sextend | Iconcat => ty == types::I128 && !target.converts(Bmask, types::I64, ty),
        Band | Bxor | Bnot | Ineg | Iabs | Imul | Icmp | Smin | Smax | Umin | Umax | Ishl
        | Ushr | Sshr | Rotl | Rotr => has_no_constants(ty),
        _ => false,
    }
}

/// Whether the operands of `op` cannot be hidden, though they must be: no back end has a `bitcast`
/// of dynamic vectors.
#[inline]
pub fn is_impossible(target: &Target, body: &Body, op: &Op) -> bool {
    op.result.expand().is_some_and(|result| body.ty(result).is_dynamic_vector())
        && is_needed(target, body, op)
}

#[inline]
fn has_no_constants(ty: Type) -> bool {
    !ty.is_int()
        && (matches!(ty.lane_type(), types::F16 | types::F128)
            || ty.is_dynamic_vector()
            || (ty.is_vector() && ty.bits() != 128))
}

/// Hides the operands of `inst`, all but the amount of a shift.
pub fn apply(editor: &mut Editor<'_>, inst: Inst) {
    let operands = editor.func().dfg.inst_args(inst).len();
    let ty = editor.body().ty(editor.body().operand(&editor.body()[inst], 0));
    for index in 0..operands {
        let (body, dfg) = (editor.body(), &editor.func().dfg);
        let operand = body.operand(&body[inst], index);
        let flags = [MemFlagsData::new(), flags::bitcast(Endianness::Little)][index % 2];
        let is_hidden = body.def(operand).inst().is_some_and(|producer| {
            body[producer].opcode == Opcode::Bitcast
                && dfg.insts[producer].memflags_data(dfg) == Some(flags)
        });
        if body.ty(operand) == ty && !is_hidden {
            let hidden = editor.ins(inst).bitcast(ty, flags, operand);
            editor.set_operand(inst, index, hidden);
        }
    }
}

/// Whether `op` is a `select` that has to be done in halves.
#[inline]
pub fn is_wide_select(body: &Body, op: &Op) -> bool {
    op.opcode == Opcode::Select && body.ty(op.result.unwrap()) == types::I128
}

/// Does an `i128` `select` in halves.
pub fn split_select(editor: &mut Editor<'_>, select: Inst) {
    let [condition, yes, no] = editor.body().first_operands(&editor.body()[select]);
    let [yes, no] = [yes, no].map(|whole| editor.ins(select).isplit(whole));
    let low = editor.ins(select).select(condition, yes.0, no.0);
    let high = editor.ins(select).select(condition, yes.1, no.1);
    editor
        .overwrite(select, InstructionData::Binary { opcode: Opcode::Iconcat, args: [low, high] });
}

/// Lowering adds up a slot's own offset, a `stack_addr`'s and an access's, and panics if that
/// overflows. It cannot while the last two are less than this.
const FAR: i32 = 0x2000_0000;

/// Whether `op` is a `stack_addr` whose offset has to be added separately.
#[inline]
pub fn is_far_in_slot(op: &Op) -> bool {
    matches!(op.form, Form::Slot(_, FAR..))
}

/// `stack_addr ss+c` becomes `stack_addr ss + c`.
pub fn split_stack_addr(editor: &mut Editor<'_>, inst: Inst) {
    let Form::Slot(slot, offset) = editor.body()[inst].form else { return };
    let ty = editor.func().dfg.ctrl_typevar(inst);
    let start = editor.ins(inst).stack_addr(ty, slot, 0);
    let args = [start, editor.ins(inst).iconst(ty, i64::from(offset))];
    editor.overwrite(inst, InstructionData::Binary { opcode: Opcode::Iadd, args });
}

/// Whether lowering could panic on the access `op` if it saw a slot or a symbol as the address.
/// Cranelift's own mid-end may yet forward either there.
#[inline]
pub fn must_hide_address(func: &Function, body: &Body, op: &Op) -> bool {
    let Form::Transfer { offset, flags, format, .. } = op.form else { return false };
    let may_overflow = offset >= FAR && !func.sized_stack_slots.is_empty();
    // s390x makes this part of a comparison, in a form that only an aligned load has.
    let may_be_sunk = body.target().back_end == BackEnd::S390x
        && (op.effect, format.ty) == (Effect::Load, types::I16)
        && !flags.aligned()
        && !func.global_values.is_empty();
    (may_overflow || may_be_sunk) && body.producer(body.address(op)).opcode != Opcode::Bitcast
}

/// Hides the address of a load or a store.
pub fn hide_address(editor: &mut Editor<'_>, access: Inst) {
    let Transfer { address, writes, .. } = editor.body().transfer(access);
    let ty = editor.body().ty(address);
    let hidden = editor.ins(access).bitcast(ty, MemFlagsData::new(), address);
    editor.set_operand(access, writes.into(), hidden);
}
