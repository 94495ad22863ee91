//! Cranelift's runtime library, for code that has no C library to link with.
//!
//! The routines that touch memory are compiled like any other function, so that they take any
//! pointer and fault as the real ones do. The host computes the rest.

use super::glue::{build, words};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8X16, I64};
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, LibCall, MemFlagsData, Signature, Value,
};
use cranelift_codegen::isa::CallConv;

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// How a libcall is provided.
pub(super) enum Routine {
    Compiled(Box<Function>),
    /// By [`compute`], through an import with this signature.
    Hosted(Signature),
}

pub(super) fn routine(call: LibCall) -> Option<Routine> {
    use LibCall::*;
    let hosted = |ty, params| {
        let (params, returns) = (vec![AbiParam::new(ty); params], vec![AbiParam::new(ty)]);
        Routine::Hosted(Signature { params, returns, call_conv: CallConv::SystemV })
    };
    let compiled = |signature, fill| Routine::Compiled(build("<libcall>", signature, fill).into());
    type Fill = fn(&mut FuncCursor<'_>, &[Value]);
    Some(match call {
        CeilF32 | FloorF32 | TruncF32 | NearestF32 => hosted(F32, 1),
        CeilF64 | FloorF64 | TruncF64 | NearestF64 => hosted(F64, 1),
        FmaF32 => hosted(F32, 3),
        FmaF64 => hosted(F64, 3),
        X86Pshufb => hosted(I8X16, 2),
        Memcpy | Memmove => compiled(words(3, 1), memmove as Fill),
        Memset => compiled(words(3, 1), memset),
        Memcmp => compiled(words(3, 1), memcmp),
        // The stack is mapped whole, so there is nothing to probe.
        Probestack => compiled(words(0, 0), |cursor, _| {
            cursor.ins().return_(&[]);
        }),
        _ => return None,
    })
}

/// The result of a libcall that takes only numbers, or `None` for any other.
pub fn compute(call: LibCall, arguments: &[DataValue]) -> Option<DataValue> {
    use {DataValue::*, LibCall::*};
    let narrow = |x: &Ieee32| f32::from_bits(x.bits());
    let wide = |x: &Ieee64| f64::from_bits(x.bits());
    Some(match (call, arguments) {
        (CeilF32, [F32(x)]) => F32(narrow(x).ceil().into()),
        (FloorF32, [F32(x)]) => F32(narrow(x).floor().into()),
        (TruncF32, [F32(x)]) => F32(narrow(x).trunc().into()),
        (NearestF32, [F32(x)]) => F32(narrow(x).round_ties_even().into()),
        (FmaF32, [F32(x), F32(y), F32(z)]) => F32(narrow(x).mul_add(narrow(y), narrow(z)).into()),
        (CeilF64, [F64(x)]) => F64(wide(x).ceil().into()),
        (FloorF64, [F64(x)]) => F64(wide(x).floor().into()),
        (TruncF64, [F64(x)]) => F64(wide(x).trunc().into()),
        (NearestF64, [F64(x)]) => F64(wide(x).round_ties_even().into()),
        (FmaF64, [F64(x), F64(y), F64(z)]) => F64(wide(x).mul_add(wide(y), wide(z)).into()),
        (X86Pshufb, [V128(bytes), V128(lanes)]) => {
            V128(lanes.map(|lane| if lane < 0x80 { bytes[usize::from(lane % 16)] } else { 0 }))
        }
        _ => return None,
    })
}

fn memmove(cursor: &mut FuncCursor<'_>, params: &[Value]) {
    let (to, from, length) = (params[0], params[1], params[2]);
    let upwards = cursor.ins().icmp(IntCC::UnsignedLessThan, to, from);
    count_to(cursor, length, |cursor, index| {
        let reversed = cursor.ins().bnot(index);
        let reversed = cursor.ins().iadd(length, reversed);
        let index = cursor.ins().select(upwards, index, reversed);
        let byte = load(cursor, from, index);
        store(cursor, byte, to, index);
    });
    cursor.ins().return_(&[to]);
}

fn memset(cursor: &mut FuncCursor<'_>, params: &[Value]) {
    count_to(cursor, params[2], |cursor, index| store(cursor, params[1], params[0], index));
    cursor.ins().return_(&params[..1]);
}

fn memcmp(cursor: &mut FuncCursor<'_>, params: &[Value]) {
    let (same, done) = (cursor.func.dfg.make_block(), cursor.func.dfg.make_block());
    count_to(cursor, params[2], |cursor, index| {
        let (left, right) = (load(cursor, params[0], index), load(cursor, params[1], index));
        let difference = cursor.ins().isub(left, right);
        cursor.ins().brif(difference, done, &[difference.into()], same, &[]);
        cursor.insert_block(same);
    });
    let zero = cursor.ins().iconst(I64, 0);
    cursor.ins().jump(done, &[zero.into()]);
    cursor.insert_block(done);
    let result = cursor.func.dfg.append_block_param(done, I64);
    cursor.ins().return_(&[result]);
}

/// Emits a loop that runs `body` for each index below `end`.
fn count_to(
    cursor: &mut FuncCursor<'_>,
    end: Value,
    body: impl FnOnce(&mut FuncCursor<'_>, Value),
) {
    let [test, step, exit] = [(); 3].map(|()| cursor.func.dfg.make_block());
    let index = cursor.func.dfg.append_block_param(test, I64);
    let (zero, one) = (cursor.ins().iconst(I64, 0), cursor.ins().iconst(I64, 1));
    cursor.ins().jump(test, &[zero.into()]);
    cursor.insert_block(test);
    let more = cursor.ins().icmp(IntCC::NotEqual, index, end);
    cursor.ins().brif(more, step, &[], exit, &[]);
    cursor.insert_block(step);
    body(cursor, index);
    let next = cursor.ins().iadd(index, one);
    cursor.ins().jump(test, &[next.into()]);
    cursor.insert_block(exit);
}

fn load(cursor: &mut FuncCursor<'_>, base: Value, index: Value) -> Value {
    let address = cursor.ins().iadd(base, index);
    cursor.ins().uload8(I64, FLAGS, address, 0)
}

fn store(cursor: &mut FuncCursor<'_>, byte: Value, base: Value, index: Value) {
    let address = cursor.ins().iadd(base, index);
    cursor.ins().istore8(FLAGS, byte, address, 0);
}
