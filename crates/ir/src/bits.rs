//! Integer constants and offsets.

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

/// `offset`, if an access can have it. Lowering adds to it, to reach the high half of an `i128`.
#[inline]
pub fn access_offset(offset: i64) -> Option<i32> {
    i32::try_from(offset).ok().filter(|&offset| offset <= i32::MAX - 16)
}
