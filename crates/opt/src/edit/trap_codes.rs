//! Gives a trap code back to each access that the back end lowers only with one.
//!
//! Passes mark an access `notrap` wherever they can show it, and later ones rely on that. So this
//! is done once, after all of them. A trap code on an access that never faults changes nothing.

use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, TrapCode};
use memssa_ir::flags::{self, Change};
use memssa_ssa::Editor;

#[inline]
pub fn restore(editor: &mut Editor<'_>) {
    if !editor.target().may_need_trap_codes() {
        return;
    }
    let layout = &editor.func().layout;
    let insts: Vec<Inst> = layout.blocks().flat_map(|block| layout.block_insts(block)).collect();
    for inst in insts {
        let dfg = &editor.func().dfg;
        let (opcode, ty) = (dfg.insts[inst].opcode(), dfg.ctrl_typevar(inst));
        if let Some(old) = dfg.insts[inst].memflags_data(dfg).filter(|old| old.notrap())
            && editor.target().needs_trap_code(opcode, ty, old)
            && let Some(new) = editor.intern_flags(
                flags::surviving(old, Change::Moved)
                    .with_trap_code(Some(TrapCode::HEAP_OUT_OF_BOUNDS)),
            )
        {
            editor.set_interned_flags(inst, new);
        }
    }
}
