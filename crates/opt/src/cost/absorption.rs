//! Which operands the back end takes into the instruction that uses them.
//!
//! It does so wherever the operand is computed, and however many users that has. An absorbed operand
//! needs no register, but its own operands then live until the user. Only x86-64 and aarch64 are
//! described; elsewhere every operand is taken to need a register.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type, types};
use memssa_ir::{BackEnd, Body, Form, Op, is_word, signed};

/// Whether `user` absorbs its operand `index`, which comes from `producer`.
#[inline]
pub fn is_absorbed(body: &Body, user: &Op, index: usize, producer: &Op) -> bool {
    use Opcode::*;
    let ty = || body.ty(producer.result.unwrap());
    let is_x64 = match body.target().back_end {
        BackEnd::X64 => true,
        BackEnd::Aarch64 => false,
        _ => return false,
    };
    let is_address = || is_address(user, index);
    let is_test =
        || index == 0 && matches!(user.opcode, Brif | Select | SelectSpectreGuard | Trapz | Trapnz);
    let amount = || body.constant(body.operand(producer, 1));
    match (producer.form, producer.opcode) {
        (Form::Constant(bits), _) if is_x64 => is_x64_immediate(user, index, bits, ty()),
        (Form::Constant(bits), _) => is_aarch64_immediate(user, index, bits, ty()),
        (Form::Slot(..), _) => is_address(),
        (_, F32const | F64const) => {
            is_x64 && index == 1 && matches!(user.opcode, Fadd | Fsub | Fmul | Fdiv)
        }
        (_, Icmp | Fcmp) => is_test(),
        (_, Band) => is_x64 && (is_test() || is_zero_test(body, user)),
        (_, Iadd) => {
            is_address() && (is_x64 || matches!(user.form, Form::Transfer { offset: 0, .. }))
        }
        (_, Ishl) if is_x64 => user.opcode == Iadd && amount().is_some_and(|bits| bits <= 3),
        (_, Ishl) => matches!(user.opcode, Iadd | Isub | Band | Bor | Bxor) && amount().is_some(),
        (_, Uextend | Sextend | Imul) => !is_x64 && user.opcode == Iadd,
        _ => false,
    }
}

/// Whether operand `index` of `user` is the address of a load or a store.
#[inline]
pub fn is_address(user: &Op, index: usize) -> bool {
    matches!(user.form, Form::Transfer { .. }) && index == usize::from(user.result.is_none())
}

fn is_zero_test(body: &Body, op: &Op) -> bool {
    matches!(op.form, Form::Compare(IntCC::Equal | IntCC::NotEqual))
        && body.constant(body.operand(op, 1)) == Some(0)
}

/// A constant too large for an immediate is read from memory, which takes no register either.
#[inline]
fn is_x64_immediate(user: &Op, index: usize, bits: u64, ty: Type) -> bool {
    use Opcode::*;
    let is_small = i32::try_from(signed(bits, ty)).is_ok();
    match user.opcode {
        Iadd => is_small,
        Band | Bor | Bxor | Imul | Icmp => is_small || index == 1,
        Isub | Ishl | Ushr | Sshr | Rotl | Rotr => index == 1,
        Store => index == 0 && is_small,
        _ => false,
    }
}

fn is_aarch64_immediate(user: &Op, index: usize, bits: u64, ty: Type) -> bool {
    use Opcode::*;
    let fits = |bits: u64| bits < 1 << 12 || bits & !(0xfff << 12) == 0;
    match user.opcode {
        Iadd => fits(signed(bits, ty).unsigned_abs()),
        Isub => index == 1 && fits(signed(bits, ty).unsigned_abs()),
        Icmp => index == 1 && fits(bits),
        Band | Bor | Bxor => is_one_run(bits, ty),
        Ishl | Ushr | Sshr | Rotl | Rotr => index == 1,
        _ => false,
    }
}

/// Whether the ones of `bits` are all together, perhaps round the end.
fn is_one_run(bits: u64, ty: Type) -> bool {
    let changes = match ty {
        types::I64 => (bits ^ bits.rotate_left(1)).count_ones(),
        _ => (bits as u32 ^ (bits as u32).rotate_left(1)).count_ones(),
    };
    is_word(ty) && changes == 2
}

/// Whether `user` may take a load that it alone uses as an operand in memory.
#[inline]
pub fn takes_memory(body: &Body, user: &Op) -> bool {
    let moves_it =
        matches!(user.form, Form::Transfer { .. } | Form::Call(_) | Form::Bulk(_) | Form::Jump(_));
    body.target().folds_loads && !moves_it && user.opcode != Opcode::Return
}
