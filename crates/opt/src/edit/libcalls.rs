//! Removing, shortening and exchanging memory libcalls.

use core::ops::Range;
use cranelift_codegen::ir::{
    AbiParam, DataFlowGraph, ExtFuncData, ExternalName, FuncRef, Inst, InstBuilder,
    InstructionData, LibCall, Value, types,
};
use memssa_ir::{BulkKind, flags};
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

/// Leaves loads before `before` that fault if either end of the `size` bytes at `address` cannot be
/// read. An end that is in `touched` needs none.
pub fn probe(
    editor: &mut Editor<'_>,
    before: Inst,
    address: Value,
    size: u32,
    touched: &Range<u32>,
) {
    for end in
        [0, size.wrapping_sub(1)].into_iter().filter(|end| size > 0 && !touched.contains(end))
    {
        editor.ins(before).load(types::I8, flags::plain(true), address, end as i32);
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

/// Makes the copy `call` a call to `libcall`, with `second` as its second argument.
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
        // A routine of the embedder's own may be near, although the library is not.
        let ExtFuncData { name: ref old_name, colocated, .. } = dfg.ext_funcs[old];
        let colocated = colocated && matches!(old_name, ExternalName::LibCall(_));
        let signature = dfg.signatures.push(signature);
        dfg.ext_funcs.push(ExtFuncData { name, signature, colocated, patchable: false })
    });
    if let InstructionData::Call { func_ref, .. } = &mut dfg.insts[call] {
        *func_ref = new;
    }
    dfg.inst_args_mut(call)[1] = second;
}
