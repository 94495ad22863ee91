//! Integer constants.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Type, Value, types};

/// The bits of `value`, zero-extended, if an `iconst` defines it.
#[inline]
pub fn constant(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => {
            Some(imm.bits() as u64 & mask(dfg.value_type(value)))
        }
        _ => None,
    }
}

/// The bits of an integer type, up to 64 of them.
#[inline]
pub fn mask(ty: Type) -> u64 {
    match ty {
        types::I8 => u8::MAX.into(),
        types::I16 => u16::MAX.into(),
        types::I32 => u32::MAX.into(),
        _ => u64::MAX,
    }
}
