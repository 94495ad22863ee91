//! Puts accesses into the forms that Pulley lowers correctly.
//!
//! - A vector access that extends or is big-endian has no `notrap` form, so it gets a trap code.
//!   On an access that never faults, that changes nothing.
//! - A store of an `i128` ignores its offset, so that is added to the address.
//!
//! Passes mark accesses and fold offsets wherever they can, and later ones rely on it. So this is
//! one scan, after all of them.

use crate::edit::emit::{Code, Emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Endianness, Inst, InstructionData, Opcode, TrapCode, types};
use memssa_ir::flags::{self, Change};
use memssa_ssa::Editor;

pub fn legalise(editor: &mut Editor<'_>) {
    let layout = &editor.func().layout;
    let insts: Vec<Inst> = layout.blocks().flat_map(|block| layout.block_insts(block)).collect();
    for inst in insts {
        restore_trap_code(editor, inst);
        unfold_offset(editor, inst);
    }
}

fn restore_trap_code(editor: &mut Editor<'_>, access: Inst) -> Option<()> {
    use Opcode::*;
    let dfg = &editor.func().dfg;
    let old = dfg.insts[access].memflags_data(dfg).filter(|old| old.notrap())?;
    let is_big = old.endianness(editor.target().order) == Endianness::Big;
    let needs_code = match dfg.insts[access].opcode() {
        Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => true,
        Load | Store => is_big && dfg.ctrl_typevar(access).is_vector(),
        _ => false,
    };
    if needs_code {
        let code = Some(TrapCode::HEAP_OUT_OF_BOUNDS);
        let new = editor.intern_flags(flags::surviving(old, Change::Moved).with_trap_code(code))?;
        editor.set_interned_flags(access, new);
    }
    Some(())
}

fn unfold_offset(editor: &mut Editor<'_>, store: Inst) {
    let dfg = &editor.func().dfg;
    if let InstructionData::Store { opcode, args: [value, base], flags, offset } = dfg.insts[store]
        && dfg.value_type(value) == types::I128
        && i32::from(offset) != 0
    {
        let (ty, code) = (dfg.value_type(base), &mut Code { editor, before: store });
        let distance = code.constant(ty, i64::from(offset) as u128);
        let args = [value, code.op(Opcode::Iadd, ty, &[base, distance], 0)];
        editor.overwrite(store, InstructionData::Store { opcode, args, flags, offset: 0.into() });
    }
}
