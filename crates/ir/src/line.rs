//! All that depends on which line of Cranelift this is built with: what each opcode does, and which
//! flags an access can have. A line's new opcode is a barrier until it is listed here.

use crate::{Effect, Extension};
use cranelift_codegen::ir::{
    FuncRef, Function, Inst, InstructionData, MemFlagsData, Opcode, Type, types,
};

/// `flags`, which has neither, with `aligned` and `readonly` as given.
pub fn with_claims(mut flags: MemFlagsData, aligned: bool, readonly: bool) -> MemFlagsData {
    if aligned {
        flags.set_aligned();
    }
    if readonly {
        flags.set_readonly();
    }
    flags
}

/// Whether the prologue of `func` checks the stack against a limit.
pub fn has_stack_limit(func: &Function) -> bool {
    func.stack_limit.is_some()
}

/// The bytes of a load that extends, or of a store that truncates.
pub fn narrow_format(opcode: Opcode) -> (Type, Extension) {
    use Opcode::*;
    let ty = match opcode {
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 => types::I8X8,
        Uload16x4 | Sload16x4 => types::I16X4,
        Uload32x2 | Sload32x2 => types::I32X2,
        _ => unreachable!("{opcode} is not a load or a store"),
    };
    let extension = match opcode {
        Uload8 | Uload16 | Uload32 | Uload8x8 | Uload16x4 | Uload32x2 => Extension::Zero,
        Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2 => Extension::Sign,
        _ => Extension::None,
    };
    (ty, extension)
}

/// Whether code outside the function may reach any of its slots at, or because of, `opcode`.
#[inline]
pub fn exposes_frame(opcode: Opcode) -> bool {
    use Opcode::*;
    match opcode {
        GetFramePointer | GetStackPointer => true,
        AtomicRmw | AtomicCas | AtomicLoad | AtomicStore | Fence | StackSwitch | SetPinnedReg => {
            false
        }
        _ => by_opcode(opcode) == Effect::Barrier,
    }
}

/// Whether a pure `opcode` gives another result in another activation or on another thread.
pub fn reads_context(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        GetFramePointer
            | GetStackPointer
            | GetReturnAddress
            | GetExceptionHandlerAddress
            | TlsValue
    )
}

/// What `opcode` does, before flags and facts have their say.
#[inline(always)]
#[rustfmt::skip]
pub fn by_opcode(opcode: Opcode) -> Effect {
    use Opcode::*;
    match opcode {
        Load | Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32
        | Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => Effect::Load,
        Store | Istore8 | Istore16 | Istore32 => Effect::Store,
        Jump | Brif | BrTable => Effect::Branch,
        Return => Effect::Return,
        Call | CallIndirect | TryCall | TryCallIndirect | ReturnCall | ReturnCallIndirect => {
            Effect::Call
        }
        Trap | Trapz | Trapnz | Udiv | Sdiv | Urem | Srem | UaddOverflowTrap
        | FcvtToUint | FcvtToSint => Effect::Trap,
        GetPinnedReg => Effect::Unstable,

        Nop | Iconst | F16const | F32const | F64const | F128const | Vconst
        | FuncAddr | StackAddr | DynamicStackAddr | SymbolValue | TlsValue
        | GetFramePointer | GetStackPointer | GetReturnAddress | GetExceptionHandlerAddress
        | Select | SelectSpectreGuard | Bitselect | Blendv | Icmp | Fcmp
        | Iadd | Isub | Ineg | Iabs | Imul | Umulhi | Smulhi | Smin | Umin | Smax | Umax
        | UaddOverflow | SaddOverflow | UsubOverflow | SsubOverflow | UmulOverflow | SmulOverflow
        | SaddOverflowCin | UaddOverflowCin | SsubOverflowBin | UsubOverflowBin
        | Band | Bor | Bxor | Bnot | Rotl | Rotr | Ishl | Ushr | Sshr
        | Bitrev | Clz | Cls | Ctz | Bswap | Popcnt
        | Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fneg | Fabs | Fcopysign | Fmin | Fmax
        | Ceil | Floor | Trunc | Nearest
        | Bitcast | Bmask | Ireduce | Uextend | Sextend | Isplit | Iconcat | Fpromote | Fdemote
        | FcvtToUintSat | FcvtToSintSat | FcvtFromUint | FcvtFromSint
        | Splat | Swizzle | Shuffle | Insertlane | Extractlane | ExtractVector | ScalarToVector
        | VanyTrue | VallTrue | VhighBits | AvgRound | UaddSat | SaddSat | UsubSat | SsubSat
        | SqmulRoundSat | IaddPairwise | Snarrow | Unarrow | Uunarrow | Fvdemote | FvpromoteLow
        | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh
        | X86Pshufb | X86Pmulhrsw | X86Pmaddubsw | X86Cvtt2dq => Effect::Pure,

        // Atomics, fences, `stack_switch`, `debugtrap`, `sequence_point` and `set_pinned_reg`.
        _ => Effect::Barrier,
    }
}

/// The callee that `call` names, unless it is indirect.
#[inline]
pub fn direct_callee(func: &Function, call: Inst) -> Option<FuncRef> {
    match func.dfg.insts[call] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            Some(func_ref)
        }
        _ => None,
    }
}
