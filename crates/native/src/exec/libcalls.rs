//! Cranelift's runtime library, for code that has no C library to link with.
//!
//! The routines that touch memory are compiled like any other function, so that they take any
//! pointer and fault as the real ones do. The host computes the rest.

use super::glue::{build, words};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Function, InstBuilder, LibCall, MemFlagsData, Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use std::cmp::Ordering;

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// How a libcall is provided.
pub(super) enum Routine {
    Compiled(Box<Function>),
    /// By [`compute`], through an import.
    Hosted,
}

/// The signature with which Cranelift's back ends make `call` themselves, unless we lack it.
pub(super) fn usual_signature(call: LibCall) -> Option<Signature> {
    match call {
        LibCall::ElfTlsGetAddr | LibCall::ElfTlsGetOffset => None,
        LibCall::Probestack => Some(words(0, 0)),
        _ => Some(call.signature(CallConv::SystemV, I64)),
    }
}

/// `call` with the `declared` signature, in any convention, unless its types make no sense.
pub(super) fn routine(call: LibCall, declared: &Signature) -> Option<Routine> {
    let body = match call {
        LibCall::Memcpy | LibCall::Memmove => memmove,
        LibCall::Memset => memset,
        LibCall::Memcmp => memcmp,
        _ => {
            let usual = usual_signature(call)?;
            let types = |list: &[AbiParam]| list.iter().map(|p| p.value_type).collect::<Vec<_>>();
            if types(&usual.params) != types(&declared.params)
                || types(&usual.returns) != types(&declared.returns)
            {
                return None;
            }
            if call != LibCall::Probestack {
                return Some(Routine::Hosted);
            }
            // The stack is mapped whole, so there is nothing to probe.
            return Some(compiled(declared, |cursor, _| cursor.ins().iconst(I64, 0)));
        }
    };
    let is_word = |p: &AbiParam| {
        p.value_type.is_int() && p.value_type.bits() <= 64 && p.purpose == ArgumentPurpose::Normal
    };
    let fits = declared.params.len() == 3
        && declared.returns.len() <= 1
        && declared.params.iter().chain(&declared.returns).all(is_word);
    fits.then(|| compiled(declared, body))
}

/// Fits `body`, which takes and gives 64-bit integers, to `signature`.
fn compiled(signature: &Signature, body: fn(&mut FuncCursor<'_>, &[Value]) -> Value) -> Routine {
    let resize = |cursor: &mut FuncCursor<'_>, value, to: Type| match cursor
        .func
        .dfg
        .value_type(value)
        .bits()
        .cmp(&to.bits())
    {
        Ordering::Less => cursor.ins().uextend(to, value),
        Ordering::Equal => value,
        Ordering::Greater => cursor.ins().ireduce(to, value),
    };
    Routine::Compiled(Box::new(build("<libcall>", signature.clone(), |cursor, params| {
        let params: Vec<_> = params.iter().map(|&param| resize(cursor, param, I64)).collect();
        let result = body(cursor, &params);
        let results: Vec<_> =
            signature.returns.iter().map(|ret| resize(cursor, result, ret.value_type)).collect();
        cursor.ins().return_(&results);
    })))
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

fn memmove(cursor: &mut FuncCursor<'_>, params: &[Value]) -> Value {
    let (to, from, length) = (params[0], params[1], params[2]);
    let upwards = cursor.ins().icmp(IntCC::UnsignedLessThan, to, from);
    count_to(cursor, length, |cursor, index| {
        let reversed = cursor.ins().bnot(index);
        let reversed = cursor.ins().iadd(length, reversed);
        let index = cursor.ins().select(upwards, index, reversed);
        let byte = load(cursor, from, index);
        store(cursor, byte, to, index);
    });
    to
}

fn memset(cursor: &mut FuncCursor<'_>, params: &[Value]) -> Value {
    count_to(cursor, params[2], |cursor, index| store(cursor, params[1], params[0], index));
    params[0]
}

fn memcmp(cursor: &mut FuncCursor<'_>, params: &[Value]) -> Value {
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
    cursor.func.dfg.append_block_param(done, I64)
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
