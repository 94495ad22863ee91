//! Frees a slot whose address escapes only on the way to a trap, as it does when a failed assertion
//! formats a local.
//!
//! The rest of the function gets a new slot, which is private, and each such dead end starts by
//! copying it to the old one. Nothing has seen the address before that, and control never comes
//! back, so nothing can tell.

use super::stand_in::{StandIns, copy, repoint};
use crate::context::{Context, Counter};
use alloc::vec::Vec;
use cranelift_codegen::ir::{InstBuilder, StackSlot};
use cranelift_entity::SecondaryMap;
use memssa_alias::is_dead_end;
use memssa_ir::{Effect, Form};
use memssa_ssa::Graph;

/// The copy is made of words, in every dead end that uses the slot.
const MAX_SIZE: u32 = 32;

#[derive(Clone, Copy, Default, PartialEq)]
enum Verdict {
    #[default]
    Unused,
    Splits,
    Stays,
}

/// Says whether it changed anything.
pub fn run(cx: &mut Context<'_>) -> bool {
    let Graph { func, body, flow, oracle, .. } = cx.editor.graph();
    let is_late = |slot| {
        oracle.escapes.escapes_only_in_dead_ends(slot)
            && func.sized_stack_slots[slot].size <= MAX_SIZE
    };
    if !func.sized_stack_slots.keys().any(is_late) {
        return false;
    }
    let mut verdicts = SecondaryMap::<StackSlot, Verdict>::new();
    let mut addresses = Vec::new();
    let mut operands = Vec::new();
    for &block in flow.order() {
        let is_dead_end = is_dead_end(body, block);
        for (inst, op) in body.ops(block) {
            if let Form::Slot(stack_slot, _) = op.form {
                addresses.extend((is_late(stack_slot) && !is_dead_end).then_some(inst));
                operands.extend(
                    (is_late(stack_slot) && is_dead_end).then_some((stack_slot, block, None)),
                );
            }
            for (index, value) in body.operands(func, inst).enumerate() {
                let Some(address) = oracle.derived(value).filter(|address| is_late(address.slot))
                else {
                    continue;
                };
                let verdict = &mut verdicts[address.slot];
                match (is_dead_end, address.offset_within(func), body[inst].effect) {
                    (true, ..) if body.home(value) == Some(block) => {}
                    (true, Some(offset), _) => {
                        operands.push((address.slot, block, Some((inst, index, offset))))
                    }
                    (false, Some(_), Effect::Pure | Effect::Load | Effect::Store)
                        if *verdict != Verdict::Stays =>
                    {
                        *verdict = Verdict::Splits
                    }
                    _ => *verdict = Verdict::Stays,
                }
            }
        }
    }

    let mut stand_ins = StandIns::new();
    for (slot, _) in verdicts
        .iter()
        .filter(|&(_, &verdict)| verdict == Verdict::Splits && cx.log.allow(Counter::LateEscape))
    {
        let data = cx.editor.func().sized_stack_slots[slot].clone();
        stand_ins[slot] = Some(cx.editor.create_slot(data));
    }
    if stand_ins.is_empty() {
        return false;
    }
    let editor = &mut cx.editor;
    addresses.into_iter().for_each(|inst| repoint(editor, inst, &stand_ins));
    operands.sort_by_key(|&(slot, block, _)| (slot, block));
    for operands in operands.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (slot, block, _) = operands[0];
        let Some(stand_in) = stand_ins[slot] else { continue };
        let first = editor.body().first(block);
        let pointer = editor.target().pointer;
        copy(editor, stand_in, slot, first);
        for (inst, index, offset) in operands.iter().filter_map(|operand| operand.2) {
            let address = editor.ins(inst).stack_addr(pointer, slot, offset);
            editor.set_operand(inst, index, address);
        }
    }
    true
}
