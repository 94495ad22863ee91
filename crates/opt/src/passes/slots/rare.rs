//! Frees a private slot that stays in memory only because cold blocks lend it to callees.
//!
//! The rest of the function gets a stand-in, which is copied to the old slot before each such call,
//! and back after one that may write. So the stores move to the rare path.

use super::stand_in::{StandIns, copy, repoint};
use super::uses::{Role, Use, Uses};
use crate::context::{Context, Counter};
use crate::cost::growth;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstBuilder};
use memssa_alias::{Class, Direction};
use memssa_ir::Effect;
use memssa_ssa::Graph;

const MAX_SIZE: u32 = 48;
const MAX_CALLS: usize = 4;

/// Says whether it changed anything.
pub fn run(cx: &mut Context<'_>, uses: &Uses) -> bool {
    let Graph { func, body, oracle, budget, .. } = cx.editor.graph();
    if !oracle.escapes.any_is_passed() {
        return false;
    }
    let use_at = |&at: &u32| &uses.all[at as usize];
    let is_cold = |found: &Use| func.is_effectively_cold(found.block);
    // A callee that touches none of a slot may still tell its two addresses apart.
    let users = oracle.escapes.users().iter().filter(|&&inst| body.block(inst).is_some());
    let calls = users.filter(|&&inst| body[inst].effect == Effect::Call);
    let slots_of = |&call: &Inst| {
        body.operands(func, call).filter_map(move |value| Some((oracle.derived(value)?.slot, call)))
    };
    let mut passed: Vec<_> = calls.flat_map(slots_of).collect();
    passed.sort_unstable();
    passed.dedup();
    let (mut chosen, mut loans) = (Vec::new(), Vec::new());
    for group in uses.sorted.chunk_by(|a, b| use_at(a).slot == use_at(b).slot) {
        let (all, slot) = (group.iter().map(use_at), use_at(&group[0]).slot);
        let (size, pinned) = (
            func.sized_stack_slots[slot].size,
            all.clone().filter(|found| found.role == Role::Pinned),
        );
        let is_rare = |found: &Use| {
            is_cold(found)
                && body[found.inst].effect == Effect::Call
                && !body[found.inst].opcode.is_terminator()
        };
        let is_stored_often = all
            .clone()
            .any(|found| matches!(found.role, Role::Store(_) | Role::Bulk) && !is_cold(found));
        if size > MAX_SIZE || !is_stored_often || !pinned.clone().all(is_rare) {
            continue;
        }
        let mut calls: Vec<Inst> = pinned.map(|found| found.inst).collect();
        calls.sort_unstable();
        calls.dedup();
        let mut own = Vec::new();
        for &call in &calls {
            let operands = body
                .operands(func, call)
                .enumerate()
                .filter_map(|(index, value)| Some((index, oracle.derived(value)?)));
            let offsets = operands
                .filter(|(_, address)| address.slot == slot)
                .map(|(index, address)| Some((index, address.offset_within(func)?)));
            let writes = oracle.mask(call, Direction::Write).meets(Class::Private(slot).mask());
            own.extend(
                offsets.collect::<Option<Vec<_>>>().map(|offsets| (slot, call, offsets, writes)),
            );
        }
        let added = calls.len() * size.div_ceil(8) as usize * growth::ACCESS;
        if (1..=MAX_CALLS).contains(&calls.len())
            && own.len() == calls.len()
            && own.len()
                == passed.partition_point(|loan| loan.0 <= slot)
                    - passed.partition_point(|loan| loan.0 < slot)
            && budget.try_grow(added, 0)
        {
            chosen.push(slot);
            loans.append(&mut own);
        }
    }
    if chosen.is_empty() {
        return false;
    }
    let addresses: Vec<Inst> = oracle.escapes.definitions().iter().map(|&(inst, _)| inst).collect();
    let (editor, mut stand_ins) = (&mut cx.editor, StandIns::new());
    for slot in chosen.into_iter().filter(|_| cx.log.allow(Counter::RareUse)) {
        stand_ins[slot] = Some(editor.create_slot(editor.func().sized_stack_slots[slot].clone()));
    }
    editor.batch();
    for inst in addresses {
        if editor.body().block(inst).is_some() {
            repoint(editor, inst, &stand_ins);
        }
    }
    for (slot, call, offsets, writes) in loans {
        let Some(stand_in) = stand_ins[slot] else { continue };
        let (pointer, next) =
            (editor.target().pointer, editor.body().next(call).expect("it is no terminator"));
        copy(editor, stand_in, slot, call);
        for (index, offset) in offsets {
            let address = editor.ins(call).stack_addr(pointer, slot, offset);
            editor.set_operand(call, index, address);
        }
        if writes {
            copy(editor, slot, stand_in, next);
        }
    }
    true
}
