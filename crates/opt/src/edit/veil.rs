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
    Endianness, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value, types,
};
use memssa_ir::flags::Change;
use memssa_ir::{Body, Op, Target, Transfer, flags};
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

fn distinct_flags() -> [MemFlagsData; 2] {
    [MemFlagsData::new(), flags::bitcast(Endianness::Little)]
}

/// Takes the room that a veil's flags need, if there is any.
pub fn reserve_flags(editor: &mut Editor<'_>) -> bool {
    distinct_flags().into_iter().all(|flags| editor.intern_flags(flags).is_some())
}

/// Hides the operands of `inst`, all but the amount of a shift.
pub fn apply(editor: &mut Editor<'_>, inst: Inst) {
    let operands = editor.func().dfg.inst_args(inst).len();
    let ty = editor.body().ty(editor.body().operand(&editor.body()[inst], 0));
    for index in 0..operands {
        let (body, dfg) = (editor.body(), &editor.func().dfg);
        let operand = body.operand(&body[inst], index);
        let flags = distinct_flags()[index % 2];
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

/// Hides the address of a load or a store, unless that lowers only as part of it.
pub fn hide_address(editor: &mut Editor<'_>, access: Inst) {
    let Transfer { address, writes, flags, .. } = editor.body().transfer(access);
    // A new address costs a load its `can_move`, and there may be no room for the flags that are left.
    if flags.can_move() && editor.intern_flags(flags::surviving(flags, Change::Moved)).is_none() {
        return;
    }
    let producer = editor.body().producer(address);
    if producer.opcode != Opcode::Bitcast && !editor.target().needs_access(producer) {
        let ty = editor.body().ty(address);
        let hidden = editor.ins(access).bitcast(ty, MemFlagsData::new(), address);
        editor.set_operand(access, writes.into(), hidden);
    }
}

/// Hides the pure `inst` from its users.
pub fn hide_result(editor: &mut Editor<'_>, inst: Inst) {
    let flags = editor.intern_flags(MemFlagsData::new()).expect("there is room for its flags");
    let arg = editor.repeat_before(inst, inst);
    editor.overwrite(inst, InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, flags });
}

/// What `value` hides, or else itself.
pub fn lifted(body: &Body, value: Value) -> Value {
    let op = body.producer(value);
    if op.opcode == Opcode::Bitcast { body.operand(op, 0) } else { value }
}
