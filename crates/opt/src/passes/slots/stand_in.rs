//! A new slot that takes over from an old one, which is brought up to date only where it is needed.

use crate::edit::coerce;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, StackSlot};
use cranelift_entity::SecondaryMap;
use memssa_ir::{Form, flags};
use memssa_ssa::Editor;

pub type StandIns = SecondaryMap<StackSlot, Option<StackSlot>>;

/// If `inst` takes the address of a slot that has a stand-in, has it take that one's.
pub fn repoint(editor: &mut Editor<'_>, inst: Inst, stand_ins: &StandIns) {
    if let Form::Slot(slot, offset) = editor.body()[inst].form
        && let Some(stack_slot) = stand_ins[slot]
    {
        editor.overwrite(
            inst,
            InstructionData::StackAddr {
                opcode: Opcode::StackAddr,
                stack_slot,
                offset: offset.into(),
            },
        );
    }
}

/// Copies one slot to another of its size, a word at a time.
pub fn copy(editor: &mut Editor<'_>, from: StackSlot, to: StackSlot, before: Inst) {
    let (pointer, size) = (editor.target().pointer, editor.func().sized_stack_slots[to].size);
    let ends = [from, to].map(|slot| editor.ins(before).stack_addr(pointer, slot, 0));
    let mut offset = 0;
    while offset < size {
        let ty = coerce::int_of(1 << (size - offset).min(8).ilog2());
        let word = editor.load(before, ty, flags::plain(false), (ends[0], offset as i32));
        editor.store(before, flags::plain(false), word, (ends[1], offset as i32));
        offset += ty.bytes();
    }
}
