//! One way to build small expressions, whether as instructions or as value numbers.

use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::{
    ConstantData, Endianness, Inst, InstBuilder, MemFlagsData, Opcode, Type, Value, types,
};
use memssa_ir::{Transfer, access_offset, flags};
use memssa_ssa::Editor;

/// Builds pure operations.
pub trait Emit {
    type Value: Copy;

    /// The value of type `ty` with these bits; in a vector, lane 0 is the lowest.
    fn constant(&mut self, ty: Type, bits: u128) -> Self::Value;

    /// An operation with a result of type `ty`. `lane` is for `extractlane` and `insertlane`. A
    /// `bitcast` that changes the number of lanes is little-endian.
    fn op(&mut self, opcode: Opcode, ty: Type, operands: &[Self::Value], lane: u8) -> Self::Value;
}

/// Emits instructions before one that they help to replace.
pub struct Code<'e, 'a> {
    pub editor: &'e mut Editor<'a>,
    pub before: Inst,
}

impl Code<'_, '_> {
    /// The address operand and the offset of an access `skipped` bytes into `whole`.
    pub fn part_of(&mut self, whole: &Transfer, skipped: u32) -> (Value, i32) {
        let offset = i64::from(whole.offset) + i64::from(skipped);
        if let Some(offset) = access_offset(offset) {
            return (whole.address, offset);
        }
        let pointer = self.editor.body().ty(whole.address);
        let offset = self.constant(pointer, offset as u128);
        (self.op(Opcode::Iadd, pointer, &[whole.address, offset], 0), 0)
    }
}

impl Emit for Code<'_, '_> {
    type Value = Value;

    fn constant(&mut self, ty: Type, bits: u128) -> Value {
        if ty == types::I128 {
            let halves = [bits, bits >> 64].map(|half| self.constant(types::I64, half));
            return self.op(Opcode::Iconcat, ty, &halves, 0);
        }
        if ty.is_vector() || ty == types::F128 {
            let bytes = ConstantData::from(&bits.to_le_bytes()[..ty.bytes() as usize]);
            let handle = self.editor.intern_constant(bytes);
            let ins = self.editor.ins(self.before);
            return if ty.is_vector() { ins.vconst(ty, handle) } else { ins.f128const(handle) };
        }
        let ins = self.editor.ins(self.before);
        match ty {
            types::F16 => ins.f16const(Ieee16::with_bits(bits as u16)),
            types::F32 => ins.f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => ins.f64const(Ieee64::with_bits(bits as u64)),
            _ => ins.iconst(ty, (bits & low_bits(ty.bits())) as i64),
        }
    }

    fn op(&mut self, opcode: Opcode, ty: Type, operands: &[Value], lane: u8) -> Value {
        let first = self.editor.func().dfg.value_type(operands[0]);
        let ins = self.editor.ins(self.before);
        let (inst, dfg) = match (opcode, operands) {
            (Opcode::Bitcast, &[x]) if first.lane_count() == ty.lane_count() => {
                return ins.bitcast(ty, MemFlagsData::new(), x);
            }
            (Opcode::Bitcast, &[x]) => {
                return ins.bitcast(ty, flags::bitcast(Endianness::Little), x);
            }
            (Opcode::Extractlane, &[x]) => return ins.extractlane(x, lane),
            (Opcode::Insertlane, &[x, y]) => return ins.insertlane(x, y, lane),
            (_, &[x]) => ins.Unary(opcode, ty, x),
            (_, &[x, y]) => ins.Binary(opcode, first, x, y),
            (Opcode::Select, &[condition, x, y]) => return ins.select(condition, x, y),
            _ => unreachable!("{opcode} is never emitted"),
        };
        dfg.first_result(inst)
    }
}

/// A mask of the low `count` bits.
#[inline]
pub fn low_bits(count: u32) -> u128 {
    u128::MAX >> (128 - count.min(128))
}
