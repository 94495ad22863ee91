//! The functions that stand between the host and compiled code. Cranelift compiles them too, so
//! that every signature and calling convention works. Values cross in an array of 16-byte cells.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Endianness, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData,
    Signature, StackSlotData, StackSlotKind, TrapCode, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;

/// The bytes that each argument or result takes.
pub(super) const CELL: u64 = 16;
/// The name of the routine that stops the code and, when resumed, returns.
pub(super) const PAUSE: &str = "<pause>";

const FLAGS: MemFlagsData = MemFlagsData::trusted().with_endianness(Endianness::Little);

/// The bytes that the cells for a call take.
pub(super) fn cell_bytes(signature: &Signature) -> u64 {
    CELL * signature.params.len().max(signature.returns.len()).max(1) as u64
}

/// A signature of 64-bit integers.
pub(super) fn words(params: usize, returns: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(I64); params],
        returns: vec![AbiParam::new(I64); returns],
        call_conv: CallConv::SystemV,
    }
}

/// Makes a function, whose body `fill` writes given its parameters.
pub(super) fn build(
    name: &str,
    signature: Signature,
    fill: impl FnOnce(&mut FuncCursor<'_>, &[Value]),
) -> Function {
    let mut func = Function::with_name_signature(UserFuncName::testcase(name), signature.clone());
    let entry = func.dfg.make_block();
    let params = signature.params.iter().map(|p| func.dfg.append_block_param(entry, p.value_type));
    let params: Vec<_> = params.collect();
    let mut cursor = FuncCursor::new(&mut func);
    cursor.insert_block(entry);
    fill(&mut cursor, &params);
    func
}

/// `(callee, cells)`: calls with the values in the cells, stores the results there, and traps.
pub(super) fn trampoline(callee: &Signature) -> Function {
    build("<trampoline>", words(2, 0), |cursor, params| {
        let arguments = load_cells(cursor, params[1], &callee.params);
        let signature = cursor.func.import_signature(callee.clone());
        let call = cursor.ins().call_indirect(signature, params[0], &arguments);
        let results = cursor.func.dfg.inst_results(call).to_vec();
        store_cells(cursor, params[1], &results);
        cursor.ins().trap(TrapCode::unwrap_user(1));
    })
}

/// Stands for import number `index`: stores its arguments in cells, calls [`PAUSE`] with the index
/// and their address, and returns what they then hold.
pub(super) fn stub(index: usize, import: &Signature) -> Function {
    build("<import>", import.clone(), |cursor, params| {
        let size = cell_bytes(import) as u32;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, CELL.ilog2() as u8);
        let slot = cursor.func.create_sized_stack_slot(slot);
        let cells = cursor.ins().stack_addr(I64, slot, 0);
        store_cells(cursor, cells, params);

        let signature = cursor.func.import_signature(words(2, 0));
        let name = ExternalName::testcase(PAUSE);
        let pause = ExtFuncData { name, signature, colocated: true, patchable: false };
        let pause = cursor.func.import_function(pause);
        let index = cursor.ins().iconst(I64, index as i64);
        cursor.ins().call(pause, &[index, cells]);

        let results = load_cells(cursor, cells, &import.returns);
        cursor.ins().return_(&results);
    })
}

fn offsets() -> impl Iterator<Item = i32> {
    (0..).step_by(CELL as usize)
}

fn load_cells(cursor: &mut FuncCursor<'_>, cells: Value, params: &[AbiParam]) -> Vec<Value> {
    let load =
        |(param, at): (&AbiParam, i32)| cursor.ins().load(param.value_type, FLAGS, cells, at);
    params.iter().zip(offsets()).map(load).collect()
}

fn store_cells(cursor: &mut FuncCursor<'_>, cells: Value, values: &[Value]) {
    for (&value, offset) in values.iter().zip(offsets()) {
        cursor.ins().store(FLAGS, value, cells, offset);
    }
}
