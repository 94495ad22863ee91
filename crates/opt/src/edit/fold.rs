//! Integer operations on constants.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type};
use memssa_ir::signed;

/// Whether `condition` holds between two zero-extended integers of type `ty`.
pub fn holds(condition: IntCC, ty: Type, a: u64, b: u64) -> bool {
    use IntCC::*;
    let order = match condition {
        SignedLessThan | SignedGreaterThanOrEqual | SignedGreaterThan | SignedLessThanOrEqual => {
            signed(a, ty).cmp(&signed(b, ty))
        }
        _ => a.cmp(&b),
    };
    match condition {
        Equal => order.is_eq(),
        NotEqual => order.is_ne(),
        SignedLessThan | UnsignedLessThan => order.is_lt(),
        SignedGreaterThanOrEqual | UnsignedGreaterThanOrEqual => order.is_ge(),
        SignedGreaterThan | UnsignedGreaterThan => order.is_gt(),
        SignedLessThanOrEqual | UnsignedLessThanOrEqual => order.is_le(),
    }
}

/// A binary operation on zero-extended integers of type `ty`, unless it traps. The bits of the
/// result above that width mean nothing.
pub fn fold(opcode: Opcode, ty: Type, a: u64, b: u64) -> Option<u64> {
    let amount = b as u32 & (ty.bits() - 1);
    Some(match opcode {
        Opcode::Iadd => a.wrapping_add(b),
        Opcode::Isub => a.wrapping_sub(b),
        Opcode::Imul => a.wrapping_mul(b),
        Opcode::Band => a & b,
        Opcode::Bor => a | b,
        Opcode::Bxor => a ^ b,
        Opcode::Ishl => a << amount,
        Opcode::Ushr => a >> amount,
        Opcode::Sshr => (signed(a, ty) >> amount) as u64,
        Opcode::Umin => a.min(b),
        Opcode::Umax => a.max(b),
        Opcode::Udiv => a.checked_div(b)?,
        Opcode::Urem => a.checked_rem(b)?,
        Opcode::Sdiv if signed(b, ty) > 0 => (signed(a, ty) / signed(b, ty)) as u64,
        Opcode::Srem if signed(b, ty) > 0 => (signed(a, ty) % signed(b, ty)) as u64,
        _ => return None,
    })
}

/// A unary operation on a zero-extended integer of type `from`, likewise.
pub fn fold_unary(opcode: Opcode, from: Type, x: u64) -> Option<u128> {
    Some(match opcode {
        Opcode::Uextend | Opcode::Ireduce => x.into(),
        Opcode::Sextend => i128::from(signed(x, from)) as u128,
        Opcode::Ineg => x.wrapping_neg().into(),
        Opcode::Bnot => (!x).into(),
        Opcode::Bswap => (x.swap_bytes() >> (64 - from.bits())).into(),
        _ => return None,
    })
}
