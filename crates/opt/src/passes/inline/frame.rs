//! Gives a callee its arguments and its slots, in the caller.
//!
//! No two calls of one function are active at once, so the callees of one round share their slots.

use super::Site;
use super::rename::Renamer;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Type,
    Value, types,
};
use memssa_ir::facts::function_tables;
use memssa_ir::flags;

/// A private slot up to this size may yet be promoted, so it is not mixed up with others.
const MAX_PROMOTABLE: u32 = 64;

#[derive(Default)]
pub struct SharedSlots {
    /// Each callee's largest slot is the first of these, and so on.
    pool: Vec<StackSlot>,
}

impl SharedSlots {
    pub fn clear(&mut self) {
        self.pool.clear();
    }

    pub fn prepare(&mut self, renamer: &mut Renamer<'_>, site: &Site, pointer: Type) {
        let Renamer { func, facts, body, names, .. } = renamer;
        let theirs = function_tables(&body.facts);
        let mut shared = 0;
        for &slot in &body.slots {
            let data = &body.func.sized_stack_slots[slot];
            let is_exposed = theirs.all_slots_exposed || theirs.exposed_slots.contains(&slot);
            let is_promotable = site.has_constants
                && data.size <= MAX_PROMOTABLE
                && body.private_slots.binary_search(&slot).is_ok();
            let ours = match !body.shares_slots || is_promotable {
                true => func.create_sized_stack_slot(data.clone()),
                false => self.share(func, &mut shared, data),
            };
            if is_exposed {
                facts.exposed_slot(ours);
            } else if is_promotable && site.depth > 0 {
                clear(func, site.call, ours, pointer);
            }
            names.slots[slot] = ours.into();
        }

        let params =
            body.func.dfg.block_params(body.order[0]).iter().zip(&body.func.signature.params);
        for (index, (&param, declared)) in params.enumerate() {
            let arguments = func.dfg.inst_variable_args(site.call);
            let mut argument = arguments[index];
            if let ArgumentPurpose::StructArgument(size) = declared.purpose {
                let copy = func.create_sized_stack_slot(StackSlotData::new(
                    StackSlotKind::ExplicitSlot,
                    size,
                    4,
                ));
                if theirs.all_slots_exposed {
                    facts.exposed_slot(copy);
                }
                argument = copy_struct(func, site.call, argument, copy, pointer);
            }
            names.values[param] = argument.into();
        }
    }

    /// Makes slot number `next` of the pool large enough and aligned enough for `data`.
    fn share(&mut self, func: &mut Function, next: &mut usize, data: &StackSlotData) -> StackSlot {
        if *next == self.pool.len() {
            self.pool.push(func.create_sized_stack_slot(data.clone()));
        }
        let slot = self.pool[core::mem::replace(next, *next + 1)];
        let ours = &mut func.sized_stack_slots[slot];
        (ours.size, ours.align_shift) =
            (ours.size.max(data.size), ours.align_shift.max(data.align_shift));
        slot
    }
}

/// Fills `slot` with zeros before `call`, so that nothing of the last iteration looks live in it.
/// Whatever the callee writes before it reads, `dse` takes out again.
fn clear(func: &mut Function, call: Inst, slot: StackSlot, pointer: Type) {
    let size = func.sized_stack_slots[slot].size;
    let mut at = FuncCursor::new(func).at_inst(call);
    let (address, mut offset) = (at.ins().stack_addr(pointer, slot, 0), 0);
    for ty in [types::I64, types::I32, types::I16, types::I8] {
        while offset + ty.bytes() <= size {
            let zero = at.ins().iconst(ty, 0);
            at.ins().store(flags::plain(false), zero, address, offset as i32);
            offset += ty.bytes();
        }
    }
}

/// The callee owns a copy of a struct argument. Makes it in `slot`, and gives its address.
fn copy_struct(
    func: &mut Function,
    call: Inst,
    from: Value,
    slot: StackSlot,
    pointer: Type,
) -> Value {
    let (size, place) = (func.sized_stack_slots[slot].size as i32, func.srcloc(call));
    let mut at = FuncCursor::new(func).at_inst(call).with_srcloc(place);
    let address = at.ins().stack_addr(pointer, slot, 0);
    for offset in (0..size).step_by(8) {
        let word = at.ins().load(types::I64, flags::plain(false), from, offset);
        at.ins().store(flags::plain(false), word, address, offset);
    }
    address
}
