//! Integer constants.

use cranelift_codegen::ir::{Type, types};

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

/// The low bits that make a `ty`, read as signed.
#[inline]
pub fn signed(bits: u64, ty: Type) -> i64 {
    let unused = 64 - ty.bits();
    (bits << unused) as i64 >> unused
}

/// Whether `ty` is a scalar integer of at most 64 bits.
#[inline]
pub fn is_word(ty: Type) -> bool {
    matches!(ty, types::I8 | types::I16 | types::I32 | types::I64)
}
