//! Removing, shortening and exchanging memory libcalls.

use core::ops::Range;
use cranelift_codegen::ir::{
    AbiParam, DataFlowGraph, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder,
    InstructionData, LibCall, Value, types,
};
use memssa_alias::Direction;
use memssa_ir::{BulkKind, direct_callee, flags};
use memssa_ssa::Editor;

/// Two loads show that a range no longer than the smallest page can be read.
pub const MAX_PROBED: u32 = 4096;
/// Trimming less than this from a libcall saves nothing.
pub const MIN_TRIM: u32 = 8;

/// Deletes a copy or a fill.
pub fn remove(editor: &mut Editor<'_>, call: Inst) {
    match editor.func().dfg.has_results(call) {
        true => editor.replace(call, &[editor.body().bulk(call).to]),
        false => editor.remove(call),
    }
}

/// Leaves accesses before `before` that fault if either end of the `size` bytes at `address` cannot
/// be read, or written. An end that is in `touched` needs none.
pub fn probe(
    editor: &mut Editor<'_>,
    before: Inst,
    (address, direction): (Value, Direction),
    size: u32,
    touched: &Range<u32>,
) {
    let is_needed = size > 0 && !editor.env().never_traps();
    for end in
        [0, size.wrapping_sub(1)].into_iter().filter(|end| is_needed && !touched.contains(end))
    {
        let byte = editor.load(before, types::I8, flags::plain(true), (address, end as i32));
        if direction == Direction::Write {
            editor.store(before, flags::plain(true), byte, (address, end as i32));
        }
    }
}

/// Has a copy or a fill write only the bytes that are `needed`.
pub fn trim(editor: &mut Editor<'_>, call: Inst, needed: &Range<u32>) {
    let (bulk, pointer) = (editor.body().bulk(call), editor.target().pointer);
    if needed.is_empty() {
        return remove(editor, call);
    } else if editor.body()[call].result.is_some() {
        editor.replace_result(call, bulk.to);
    }
    let length = editor.ins(call).iconst(pointer, needed.len() as i64);
    editor.set_operand(call, 2, length);
    let addresses =
        if bulk.kind == BulkKind::Fill { &[bulk.to][..] } else { &[bulk.to, bulk.from] };
    for (index, &address) in addresses.iter().enumerate().filter(|_| needed.start > 0) {
        let skipped = editor.ins(call).iconst(pointer, i64::from(needed.start));
        let moved = editor.ins(call).iadd(address, skipped);
        editor.set_operand(call, index, moved);
    }
}

/// Whether `call` may become another libcall. An embedder that has a routine of its own may have no
/// C library, or one with another convention.
pub fn is_exchangeable(func: &Function, call: Inst) -> bool {
    direct_callee(func, call)
        .is_some_and(|callee| matches!(func.dfg.ext_funcs[callee].name, ExternalName::LibCall(_)))
}

/// Makes the [exchangeable](is_exchangeable) copy `call` a call to `libcall`, with `second` as its second argument.
pub fn call_instead(dfg: &mut DataFlowGraph, call: Inst, libcall: LibCall, second: Value) {
    let InstructionData::Call { func_ref: old, .. } = dfg.insts[call] else {
        unreachable!("a libcall is a call")
    };
    let mut signature = dfg.signatures[dfg.ext_funcs[old].signature].clone();
    signature.params[1] = AbiParam::new(dfg.value_type(second));
    let name = ExternalName::LibCall(libcall);
    let is_same = |(_, callee): &(FuncRef, &ExtFuncData)| {
        callee.name == name && !callee.patchable && dfg.signatures[callee.signature] == signature
    };
    // What was declared for the last such change is at the end.
    let known = dfg.ext_funcs.iter().rev().take(8).find(is_same).map(|(callee, _)| callee);
    let new = known.unwrap_or_else(|| {
        let colocated = dfg.ext_funcs[old].colocated;
        let signature = dfg.signatures.push(signature);
        dfg.ext_funcs.push(ExtFuncData { name, signature, colocated, patchable: false })
    });
    if let InstructionData::Call { func_ref, .. } = &mut dfg.insts[call] {
        *func_ref = new;
    }
    dfg.inst_args_mut(call)[1] = second;
}
