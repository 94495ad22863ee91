//! What Cranelift's back ends can turn into machine code.
//!
//! The verifier accepts far more than any back end lowers, and at `opt_level=none` nothing comes
//! between our output and the back end. So a pass asks here before it makes an operation that the
//! function did not have, and before it puts anything between an instruction and its operand.
//!
//! The answers err towards "no": an opcode or a type that is not listed does not lower, and the
//! only CPU flag that counts is riscv64's `has_v`. A test compiles everything that is said to.

use crate::{BackEnd, Body, Form, Op, Target};
use cranelift_codegen::ir::{
    ArgumentExtension, ArgumentPurpose, Endianness, Function, Opcode, Signature, Type, types,
};
use cranelift_codegen::isa::CallConv;

/// Drops the extensions of the arguments that Apple's convention packs on the stack. Cranelift would
/// store eight bytes for each, over whatever lies beyond, and no callee reads more than the argument.
pub fn pack_arguments(signature: &mut Signature) {
    if signature.call_conv != CallConv::AppleAarch64 {
        return;
    }
    let mut registers: u32 = 8;
    for param in &mut signature.params {
        if param.value_type.is_int() && param.purpose != ArgumentPurpose::StructReturn {
            match registers.checked_sub(param.value_type.bits().div_ceil(64)) {
                Some(left) => registers = left,
                None => param.extension = ArgumentExtension::None,
            }
        }
    }
}

impl Target {
    /// Whether `opcode` lowers on `ty` whatever its operands are. For a comparison, an access or a
    /// lane operation, `ty` is what is compared, what is moved or the vector. An operation that
    /// changes a value's type is a question for [`converts`](Self::converts).
    ///
    /// An access must be in the target's byte order.
    #[inline]
    pub fn lowers(&self, opcode: Opcode, ty: Type) -> bool {
        match ty {
            types::I8 | types::I16 | types::I32 | types::I64 => self.lowers_word(opcode, ty),
            types::I128 => self.lowers_i128(opcode),
            types::F32 | types::F64 => self.lowers_float(opcode),
            _ if opcode == Opcode::Vconst && ty.is_vector() && ty.bits() == 64 => {
                matches!(self.back_end, BackEnd::X64 | BackEnd::Aarch64)
            }
            _ => self.has_vector(ty) && self.lowers_vector(opcode, ty),
        }
    }

    /// Whether `opcode` lowers from an operand of type `from` to a result of type `to`.
    pub fn converts(&self, opcode: Opcode, from: Type, to: Type) -> bool {
        let are_ints = from.is_int() && to.is_int();
        let is_wide = from == types::I128 || to == types::I128;
        let has = |ty: Type| ty.is_int() || is_float(ty) || self.has_vector(ty);
        match opcode {
            Opcode::Uextend | Opcode::Sextend => are_ints && from.bits() < to.bits(),
            Opcode::Ireduce => are_ints && from.bits() > to.bits(),
            Opcode::Iconcat => (from, to) == (types::I64, types::I128),
            Opcode::Isplit => (from, to) == (types::I128, types::I64),
            Opcode::Bmask => are_ints && (!is_wide || self.is_native()),
            Opcode::Splat => self.has_vector(to) && from == to.lane_type(),
            Opcode::Bitcast if from.bits() != to.bits() => false,
            Opcode::Bitcast => has(from) && has(to) && (from == to || !is_wide || self.is_native()),
            _ => false,
        }
    }

    /// Whether `op` lowers only while its operands come straight from the instructions that now
    /// produce them. Each may give way to an identical instruction, but not to a parameter, a load
    /// or another way to compute it. Where the instructions stand does not matter.
    pub fn needs_producers(&self, body: &Body, op: &Op) -> bool {
        match op.opcode {
            Opcode::Snarrow | Opcode::Uunarrow => {
                self.back_end == BackEnd::X64 && body.ty(body.operand(op, 0)) == types::I64X2
            }
            Opcode::Store => self.needs_store(body, body.producer(body.operand(op, 0))),
            _ => false,
        }
    }

    /// Whether `op` may be such a producer. Its result must then get no new kind of use, and reach
    /// the uses that it has through no parameter.
    #[inline]
    pub fn needs_users(&self, body: &Body, op: &Op) -> bool {
        match op.opcode {
            // x86-64 narrows an `i64x2` only if it is converted doubles, beside a constant zero.
            // Those are rare enough to be kept together on every target.
            Opcode::FcvtToSintSat | Opcode::FcvtToUintSat | Opcode::X86Cvtt2dq | Opcode::Vconst => {
                op.result.expand().is_some_and(|result| body.ty(result) == types::I64X2)
            }
            _ => self.needs_store(body, op),
        }
    }

    /// Whether `op` lowers only as the address of an access: it is one before the start of a slot.
    #[inline]
    pub fn needs_access(&self, op: &Op) -> bool {
        matches!(op.form, Form::Slot(_, ..0))
    }

    /// Whether `op` lowers only as part of a store, so that the stored value cannot be forwarded.
    #[inline]
    pub fn needs_store(&self, body: &Body, op: &Op) -> bool {
        op.opcode == Opcode::Extractlane
            && self.back_end == BackEnd::X64
            && body.ty(body.operand(op, 0)).bits() < 128
    }

    /// Whether it is one of the four back ends for real processors, which lower the most.
    #[inline]
    fn is_native(&self) -> bool {
        !matches!(self.back_end, BackEnd::Pulley | BackEnd::Unknown)
    }

    /// Support for shorter vectors, and for lanes of `f16`, is patchy everywhere.
    fn has_vector(&self, ty: Type) -> bool {
        ty.is_vector()
            && ty.bits() == 128
            && (ty.lane_type().is_int() || is_float(ty.lane_type()))
            && self.lowers_vectors
    }

    #[inline]
    fn lowers_word(&self, opcode: Opcode, ty: Type) -> bool {
        use Opcode::*;
        match opcode {
            Iconst | Load | Store | Select | Icmp => true,
            Iadd | Isub | Ineg | Iabs | Imul | Umulhi | Smulhi | Udiv | Sdiv | Urem | Srem => true,
            Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr | Clz | Ctz | Popcnt => true,
            Smin | Smax | Umin | Umax => true,
            Bswap => ty != types::I8,
            Rotl | Rotr => self.is_native() || ty.bits() >= 32,
            Bitselect | Bitrev | Cls | SelectSpectreGuard => self.is_native(),
            _ => false,
        }
    }

    fn lowers_i128(&self, opcode: Opcode) -> bool {
        use Opcode::*;
        match opcode {
            Iadd | Isub | Imul | Icmp => true,
            // Pulley does move an `i128`, but not if the access may trap.
            Load | Store | Select | Ineg | Band | Bor | Bxor | Bnot => self.is_native(),
            Ishl | Ushr | Sshr | Rotl | Rotr | Bswap | Bitrev => self.is_native(),
            Clz | Ctz | Cls | Popcnt => self.is_native(),
            Iabs => self.is_native() && self.back_end != BackEnd::Riscv64,
            Smin | Smax | Umin | Umax => matches!(self.back_end, BackEnd::Riscv64 | BackEnd::S390x),
            _ => false,
        }
    }

    fn lowers_float(&self, opcode: Opcode) -> bool {
        use Opcode::*;
        match opcode {
            Load | Store | Select | Fcmp => true,
            Fadd | Fsub | Fmul | Fdiv | Fneg | Fabs | Sqrt | Fmin | Fmax => true,
            Band | Bor | Bxor | Bnot => self.is_native(),
            _ => false,
        }
    }

    fn lowers_vector(&self, opcode: Opcode, ty: Type) -> bool {
        use Opcode::*;
        let is_int = ty.lane_type().is_int();
        match opcode {
            Vconst | Select | Extractlane | Insertlane => true,
            Load | Store => self.is_native() || self.order == Endianness::Little,
            Band | Bor | Bxor | Bnot | Bitselect => true,
            Iadd | Isub | Ineg | Iabs | Icmp | Ishl | Ushr | Sshr => is_int,
            Imul => is_int && (ty != types::I8X16 || self.back_end != BackEnd::X64),
            Smin | Smax | Umin | Umax => is_int && (ty != types::I64X2 || self.is_native()),
            Fadd | Fsub | Fmul | Fdiv | Fneg | Fabs | Sqrt | Fmin | Fmax | Fcmp => !is_int,
            _ => false,
        }
    }
}

/// Whether a call with `signature` has its caller copy a struct, which Cranelift does by a call to
/// `memcpy` in the same convention.
pub fn passes_struct(signature: &Signature) -> bool {
    signature.params.iter().any(|param| matches!(param.purpose, ArgumentPurpose::StructArgument(_)))
}

/// Whether `func` may make such a call in `preserve_all`, so that no register is saved round the
/// `memcpy`, and no value may come to live across it.
#[inline]
pub fn hides_a_clobber(func: &Function) -> bool {
    let mut signatures = func.dfg.signatures.values();
    signatures.any(|it| it.call_conv == CallConv::PreserveAll && passes_struct(it))
}

fn is_float(ty: Type) -> bool {
    ty == types::F32 || ty == types::F64
}
