//! What a load sees of values that were stored in other shapes, computed without memory.
//!
//! A scalar is handled as the integer with its bits, in the byte order that it was stored in. A
//! vector is cut into lanes of the size wanted. Types that a back end may not be able to convert
//! are only ever passed on whole.

use crate::edit::emit::{Emit, low_bits};
use cranelift_codegen::ir::{Endianness, Opcode, Type, types};
use memssa_ir::{Extension, Format, Target};

/// Whether values in this format can be cut up and put together.
#[inline]
pub fn is_coercible(target: &Target, format: Format) -> bool {
    match format.ty {
        types::I8 | types::I16 | types::I32 | types::I64 | types::F32 | types::F64 => true,
        types::I128 => widest(target) == 16,
        ty => {
            target.vectors
                && target.converts(Opcode::Bitcast, ty, types::I128)
                && (format.order, target.order) == (Endianness::Little, Endianness::Little)
        }
    }
}

/// The bytes in the widest integer that can be cut up and put together.
#[inline]
pub fn widest(target: &Target) -> u32 {
    let needed = [Opcode::Ushr, Opcode::Ishl, Opcode::Band, Opcode::Bor, Opcode::Bswap];
    if needed.into_iter().all(|opcode| target.lowers(opcode, types::I128)) { 16 } else { 8 }
}

/// Whether [`extract`] can get `part` out of `whole`.
#[inline]
pub fn can_extract(target: &Target, whole: Format, offset: i32, part: Format) -> bool {
    (whole == part && offset == 0 && !whole.ty.is_dynamic_vector())
        || (is_coercible(target, whole)
            && is_coercible(target, part)
            && offset >= 0
            && offset as u32 + part.ty.bytes() <= whole.ty.bytes())
}

/// The integer type of `bytes` bytes, a power of two up to 16.
#[inline]
pub fn int_of(bytes: u32) -> Type {
    [types::I8, types::I16, types::I32, types::I64, types::I128][bytes.trailing_zeros() as usize]
}

/// The value in format `part` that lies `offset` bytes into `value`.
pub fn extract<E: Emit>(
    e: &mut E,
    value: E::Value,
    whole: Format,
    offset: u32,
    part: Format,
) -> E::Value {
    if whole == part {
        return value;
    }
    if let Some((lanes, lane)) = lane_of(whole, offset, part) {
        let vector = cast(e, value, whole.ty, lanes);
        let found = e.op(Opcode::Extractlane, lanes.lane_type(), &[vector], lane);
        return recast(e, found, Format { ty: lanes.lane_type(), ..whole }, part);
    }
    if whole.ty.bytes() == part.ty.bytes() {
        return recast(e, value, whole, part);
    }
    let (wide, narrow) = (int_of(whole.ty.bytes()), int_of(part.ty.bytes()));
    let bits = cast(e, value, whole.ty, wide);
    let low = shift(e, Opcode::Ushr, wide, bits, shift_of(whole, offset, part));
    let found = e.op(Opcode::Ireduce, narrow, &[low], 0);
    recast(e, found, Format { ty: narrow, ..whole }, part)
}

/// `old` with the bytes from `offset` on replaced by those of `value`.
pub fn insert<E: Emit>(
    e: &mut E,
    (old, whole): (E::Value, Format),
    offset: u32,
    (value, part): (E::Value, Format),
) -> E::Value {
    if whole.ty.bytes() == part.ty.bytes() {
        return recast(e, value, part, whole);
    }
    if let Some((lanes, lane)) = lane_of(whole, offset, part) {
        let operands = [
            cast(e, old, whole.ty, lanes),
            recast(e, value, part, Format { ty: lanes.lane_type(), ..whole }),
        ];
        let vector = e.op(Opcode::Insertlane, lanes, &operands, lane);
        return cast(e, vector, lanes, whole.ty);
    }
    let wide = int_of(whole.ty.bytes());
    let hole = low_bits(part.ty.bits()) << shift_of(whole, offset, part);
    let operands = [cast(e, old, whole.ty, wide), e.constant(wide, !hole & low_bits(wide.bits()))];
    let operands = [e.op(Opcode::Band, wide, &operands, 0), place(e, whole, offset, value, part)];
    let bits = e.op(Opcode::Bor, wide, &operands, 0);
    cast(e, bits, wide, whole.ty)
}

/// The value in format `whole` that is made of `parts`, each at its offset. They cover it exactly.
pub fn assemble<E: Emit>(e: &mut E, whole: Format, parts: &[(u32, E::Value, Format)]) -> E::Value {
    if let &[(_, value, part)] = parts {
        return recast(e, value, part, whole);
    }
    if parts.iter().all(|&(offset, _, part)| lane_of(whole, offset, part).is_some()) {
        let zero = e.constant(whole.ty, 0);
        return parts
            .iter()
            .fold(zero, |old, &(at, value, part)| insert(e, (old, whole), at, (value, part)));
    }
    let wide = int_of(whole.ty.bytes());
    let bits = match *parts {
        [(0, first, first_format), (8, second, second_format)] if wide == types::I128 => {
            let half = Format { ty: types::I64, ..whole };
            let mut halves =
                [recast(e, first, first_format, half), recast(e, second, second_format, half)];
            if whole.order == Endianness::Big {
                halves.reverse();
            }
            e.op(Opcode::Iconcat, wide, &halves, 0)
        }
        _ => {
            let mut total = None;
            for &(offset, value, part) in parts {
                let placed = place(e, whole, offset, value, part);
                total = Some(
                    total.map_or(placed, |total| e.op(Opcode::Bor, wide, &[total, placed], 0)),
                );
            }
            total.expect("a value has at least one part")
        }
    };
    cast(e, bits, wide, whole.ty)
}

/// What a scalar load of `bytes` gives.
#[inline]
pub fn extend<E: Emit>(e: &mut E, bytes: E::Value, extension: Extension, ty: Type) -> E::Value {
    match extension {
        Extension::None => bytes,
        Extension::Zero => e.op(Opcode::Uextend, ty, &[bytes], 0),
        Extension::Sign => e.op(Opcode::Sextend, ty, &[bytes], 0),
    }
}

/// The part of `value`, of type `ty`, that a store in `format` writes.
#[inline]
pub fn truncate<E: Emit>(e: &mut E, value: E::Value, ty: Type, format: Format) -> E::Value {
    if ty == format.ty { value } else { e.op(Opcode::Ireduce, format.ty, &[value], 0) }
}

/// The value in `format` whose bytes all equal the low byte of `byte`, an integer of type `ty`.
pub fn repeat<E: Emit>(e: &mut E, byte: E::Value, ty: Type, format: Format) -> E::Value {
    let byte = truncate(e, byte, ty, Format { ty: types::I8, ..format });
    let int = int_of(format.ty.bytes().min(8));
    let bits = if format.ty.is_vector() {
        let vector = e.op(Opcode::Splat, types::I8X16, &[byte], 0);
        return cast(e, vector, types::I8X16, format.ty);
    } else if int == types::I8 {
        byte
    } else {
        let ones = e.constant(int, (u128::MAX / 0xff) & low_bits(int.bits()));
        let wide = e.op(Opcode::Uextend, int, &[byte], 0);
        e.op(Opcode::Imul, int, &[wide, ones], 0)
    };
    match format.ty {
        types::I128 => e.op(Opcode::Iconcat, types::I128, &[bits, bits], 0),
        ty => cast(e, bits, int, ty),
    }
}

/// If `part` is a lane of the vector `whole`, the vector type with such lanes, and which it is.
fn lane_of(whole: Format, offset: u32, part: Format) -> Option<(Type, u8)> {
    let size = part.ty.bytes();
    let lane = if part.order == whole.order { part.ty } else { int_of(size) };
    let lanes = lane
        .by(16 / size)
        .filter(|_| whole.ty.is_vector() && size < 16 && offset.is_multiple_of(size))?;
    Some((lanes, (offset / size) as u8))
}

/// The same bytes, read in another format of the same size.
fn recast<E: Emit>(e: &mut E, value: E::Value, from: Format, to: Format) -> E::Value {
    if from.order == to.order || from.ty.bytes() == 1 {
        return cast(e, value, from.ty, to.ty);
    }
    let int = int_of(from.ty.bytes());
    let bits = cast(e, value, from.ty, int);
    let swapped = e.op(Opcode::Bswap, int, &[bits], 0);
    cast(e, swapped, int, to.ty)
}

fn cast<E: Emit>(e: &mut E, value: E::Value, from: Type, to: Type) -> E::Value {
    if from == to { value } else { e.op(Opcode::Bitcast, to, &[value], 0) }
}

/// An integer as wide as `whole` that is zero but for `value` at `offset`.
fn place<E: Emit>(
    e: &mut E,
    whole: Format,
    offset: u32,
    value: E::Value,
    part: Format,
) -> E::Value {
    let wide = int_of(whole.ty.bytes());
    let bits = recast(e, value, part, Format { ty: int_of(part.ty.bytes()), ..whole });
    let extended = e.op(Opcode::Uextend, wide, &[bits], 0);
    shift(e, Opcode::Ishl, wide, extended, shift_of(whole, offset, part))
}

/// How many bits of `whole` lie below `part`.
pub fn shift_of(whole: Format, offset: u32, part: Format) -> u32 {
    8 * match whole.order {
        Endianness::Little => offset,
        Endianness::Big => whole.ty.bytes() - offset - part.ty.bytes(),
    }
}

fn shift<E: Emit>(e: &mut E, opcode: Opcode, ty: Type, value: E::Value, bits: u32) -> E::Value {
    if bits == 0 {
        return value;
    }
    let amount = e.constant(types::I32, bits.into());
    e.op(opcode, ty, &[value, amount], 0)
}
