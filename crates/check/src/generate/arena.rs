//! The layout of the memory that `%main` is given, and `%main` itself.

use super::dice::Dice;
use super::{Engine, Plan, Wide};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature,
    StackSlotData, StackSlotKind, UserFuncName, UserStackMapEntry, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use memssa::FunctionFacts;

/// The address of [`HEAP`], which never changes.
pub const HEAP_BASE: i32 = 0;
/// Bytes that never change.
pub const CONSTANTS: i32 = 32;
/// Two groups of fields, each with a region of its own.
pub const FIELDS: [i32; 2] = [64, 96];
/// Bytes in a volatile region.
pub const VOLATILE: i32 = 128;
/// A pointer to data.
pub const CELL: i32 = 160;
/// Plain bytes, for pointers to point at.
pub const DATA: i32 = 192;
/// Two words, the first of which is in one region or another as the path goes.
pub const SHIFTING: i32 = 448;
/// A linear memory like Wasm's.
pub const HEAP: i32 = 512;

/// A symbol that is constant, and its first bytes.
pub const TABLE: &str = "table";
pub const TABLE_BYTES: &[u8] = b"\x01\x82\x03 known bytes";

/// How many bytes can be accessed through a pointer to data.
pub const ROOM: u32 = 24;

/// The region of all that a pointer to data can point at, slots included.
pub const DATA_REGION: u32 = 0;
pub const FIELD_REGIONS: [u32; 2] = [1, 2];
pub const VOLATILE_REGION: u32 = 3;
pub const HEAP_REGION: u32 = 4;
pub const CONSTANT_REGION: u32 = 5;
pub const SHIFTING_REGIONS: [u32; 2] = [6, 7];
/// How many there are. These numbers are positions in a function's list, and not its `user_id`s.
pub const REGIONS: u32 = 8;

/// Declares `%name` in `func`.
pub fn import(func: &mut Function, name: ExternalName, signature: Signature) -> ExtFuncData {
    let signature = func.import_signature(signature);
    ExtFuncData { name, signature, colocated: false, patchable: false }
}

/// The only pointer to a slot whose every word is the low bits of `number`.
pub fn pointer_to_new_slot(b: &mut FunctionBuilder<'_>, number: Value) -> Value {
    let slot = b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, ROOM, 3));
    let (pointer, word) = (b.ins().stack_addr(I64, slot, 0), b.ins().band_imm_u(number, 0xffff));
    for offset in (0..ROOM as i32).step_by(8) {
        b.ins().store(MemFlagsData::new().with_notrap(), word, pointer, offset);
    }
    pointer
}

/// Sets the arena up and calls the last function, with pointers that are often equal or overlap.
pub fn main(
    plan: &Plan,
    dice: &mut Dice<'_, '_>,
    isa: &dyn TargetIsa,
) -> (Function, FunctionFacts) {
    let mut signature = Signature::new(isa.default_call_conv());
    signature.params = [I64, I64, I32, I64].map(AbiParam::new).into();
    signature.returns.push(AbiParam::new(I64));
    let mut func = Function::with_name_signature(UserFuncName::testcase("main"), signature);
    let top = &plan.callees[plan.callees.len() - 1];
    let callee = import(&mut func, ExternalName::testcase(&top.name), top.signature());
    let callee = func.import_function(callee);

    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut func, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let [arena, wide, narrow, spread] = std::array::from_fn(|i| b.block_params(entry)[i]);
    let trusted = MemFlagsData::trusted();
    let heap = b.ins().iadd_imm_s(arena, i64::from(HEAP));
    b.ins().store(trusted, heap, arena, HEAP_BASE);
    b.ins().load(I64, trusted.with_readonly(), arena, HEAP_BASE);

    let p = b.ins().iadd_imm_s(arena, i64::from(DATA) + 8);
    let scaled = b.ins().imul_imm_s(spread, dice.pick(&[1, 4, 7]) * i64::from(plan.alignment));
    let distance = b.ins().band_imm_s(scaled, 31);
    let data = b.ins().iadd_imm_s(arena, i64::from(DATA) + dice.pick(&[8, 0]));
    let q = b.ins().iadd(data, distance);
    let cell = b.ins().iadd_imm_s(arena, i64::from(CELL));
    b.ins().store(trusted, dice.pick(&[p, q]), cell, 0);

    let p = if top.has_exclusive { pointer_to_new_slot(&mut b, spread) } else { p };
    let wide = if top.wide == Wide::Index { b.ins().band_imm_u(wide, 3) } else { wide };
    let depth = b.ins().iconst(I32, 2);
    // Only this function's slots keep their addresses when others are inlined, so that the checker
    // can follow what a collector does to them.
    let mapped = (plan.engine == Engine::Interpreter && dice.percent(10)).then(|| {
        let slot = b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        b.ins().stack_store(I64, spread, slot, 0);
        slot
    });
    let call = b.ins().call(callee, &[arena, p, q, cell, wide, narrow, depth]);
    let result = b.inst_results(call)[0];
    let left = b.ins().load(I64, MemFlagsData::new().with_notrap(), p, 0);
    let mut result = b.ins().bxor(result, left);
    if let Some(slot) = mapped {
        b.func
            .dfg
            .append_user_stack_map_entry(call, UserStackMapEntry { ty: I64, slot, offset: 0 });
        let moved = b.ins().stack_load(I64, I64, slot, 0);
        result = b.ins().iadd(result, moved);
    }
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(isa.frontend_config());
    (func, FunctionFacts::default())
}
