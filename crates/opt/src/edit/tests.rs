//! Coercion, against bytes in an array.

use super::coerce;
use super::emit::{Emit, low_bits};
use cranelift_codegen::ir::Endianness::{Big, Little};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Opcode, Type};
use memssa_ir::Format;

type Typed = (Type, u128);

/// Computes each operation at once.
struct Calculator;

impl Emit for Calculator {
    type Value = Typed;

    fn constant(&mut self, ty: Type, bits: u128) -> Typed {
        (ty, bits & low_bits(ty.bits()))
    }

    fn op(&mut self, opcode: Opcode, ty: Type, operands: &[Typed], lane: u8) -> Typed {
        let ((from, x), y) = (operands[0], operands.get(1).map_or(0, |operand| operand.1));
        let shift = u32::from(lane) * from.lane_bits();
        let bits = match opcode {
            Opcode::Bitcast if from.bits() == ty.bits() => x,
            Opcode::Uextend if from.bits() < ty.bits() => x,
            Opcode::Ireduce if from.bits() > ty.bits() => x,
            Opcode::Iconcat => x | y << 64,
            Opcode::Extractlane => x >> shift,
            Opcode::Insertlane => x & !(low_bits(ty.lane_bits()) << shift) | y << shift,
            Opcode::Splat => u128::from_le_bytes([x as u8; 16]),
            _ if from != ty || !ty.is_int() => panic!("{opcode}.{ty} of {from}"),
            Opcode::Bswap => x.swap_bytes() >> (128 - ty.bits()),
            Opcode::Ushr => x >> y,
            Opcode::Ishl => x << y,
            Opcode::Band => x & y,
            Opcode::Bor => x | y,
            Opcode::Imul => x * y,
            _ => panic!("{opcode}.{ty} of {from}"),
        };
        self.constant(ty, bits)
    }
}

fn load(bytes: &[u8], format: Format) -> Typed {
    let bytes = bytes[..format.ty.bytes() as usize].iter();
    let append = |bits, &byte| bits << 8 | u128::from(byte);
    (format.ty, if format.order == Big { bytes.fold(0, append) } else { bytes.rfold(0, append) })
}

fn formats() -> impl Iterator<Item = Format> {
    let scalars = [I8, I16, I32, I64, I128, F32, F64].into_iter();
    let scalars = scalars.flat_map(|ty| [Little, Big].map(|order| Format { ty, order }));
    scalars.chain([I8X16, I32X4, F64X2].map(|ty| Format { ty, order: Little }))
}

/// Memory in which, over all seeds, each byte takes every value and differs from the others.
fn memory(seed: u8) -> [u8; 16] {
    core::array::from_fn(|at| seed.wrapping_add((at as u8).wrapping_mul(37)))
}

fn for_each_part(mut test: impl FnMut(u8, Format, u32, Format)) {
    for (whole, part) in formats().flat_map(|whole| formats().map(move |part| (whole, part))) {
        for offset in 0..(whole.ty.bytes() + 1).saturating_sub(part.ty.bytes()) {
            (0..=u8::MAX).for_each(|seed| test(seed, whole, offset, part));
        }
    }
}

#[test]
fn extracting_is_a_store_and_a_load() {
    for_each_part(|seed, whole, offset, part| {
        let bytes = memory(seed);
        let found = coerce::extract(&mut Calculator, load(&bytes, whole), whole, offset, part);
        assert_eq!(
            found,
            load(&bytes[offset as usize..], part),
            "{part:?} at {offset} of {whole:?}"
        );
    });
}

#[test]
fn inserting_is_two_stores_and_a_load() {
    for_each_part(|seed, whole, offset, part| {
        let (mut bytes, new, size) = (memory(seed), memory(!seed), part.ty.bytes() as usize);
        let old = (load(&bytes, whole), whole);
        let found = coerce::insert(&mut Calculator, old, offset, (load(&new, part), part));
        bytes[offset as usize..][..size].copy_from_slice(&new[..size]);
        assert_eq!(found, load(&bytes, whole), "{part:?} at {offset} of {whole:?}");
    });
}

#[test]
fn assembling_is_many_stores_and_a_load() {
    for_each_part(|seed, whole, offset, part| {
        if offset == 0 {
            let (bytes, size) = (memory(seed), part.ty.bytes() as usize);
            let starts = (0..whole.ty.bytes()).step_by(size);
            let parts = starts.map(|at| (at, load(&bytes[at as usize..], part), part));
            let parts: alloc::vec::Vec<_> = parts.collect();
            let found = coerce::assemble(&mut Calculator, whole, &parts);
            assert_eq!(found, load(&bytes, whole), "{whole:?} from {part:?}");
        }
    });
}

#[test]
fn repeating_is_a_fill_and_a_load() {
    for (format, byte) in formats().flat_map(|format| (0..=u8::MAX).map(move |b| (format, b))) {
        let found = coerce::repeat(&mut Calculator, (I32, 0x100 | u128::from(byte)), I32, format);
        assert_eq!(found, load(&[byte; 16], format), "{format:?}");
    }
}
