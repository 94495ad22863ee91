//! Which stack slots are private: reachable only through addresses that we can follow.
//!
//! Escape is an allow-list. An address derived from a slot may be loaded from, stored to, offset
//! by a value that is derived from no slot, or lent to a callee that does not keep it. Any other
//! use lets the slot escape. The scan has no cut-off, so every access to a private slot is known.

use crate::effects::exposes_frame;
use crate::facts::FunctionTables;
use crate::{BulkKind, Effect, Effects, Raw, Size, constant, upper_bound};
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    Block, DebugTag, Function, Inst, InstructionData, Opcode, StackSlot, Value,
};
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

/// An address inside a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Derived {
    /// The slot.
    pub slot: StackSlot,
    /// The least and the greatest offset that it may have, if they are known.
    pub offsets: Option<(i32, i32)>,
}

impl Derived {
    /// The offset, if it is constant.
    #[inline]
    pub fn offset(&self) -> Option<i32> {
        self.offsets.filter(|(least, greatest)| least == greatest).map(|(offset, _)| offset)
    }

    /// The address plus something between `least` and `greatest`.
    #[inline]
    #[must_use]
    pub fn plus(self, least: i64, greatest: i64) -> Self {
        let add = |offset: i32, more: i64| i32::try_from(more.checked_add(offset.into())?).ok();
        let offsets = self.offsets.and_then(|(a, b)| Some((add(a, least)?, add(b, greatest)?)));
        Self { offsets, ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    escapes: bool,
    /// It escapes somewhere other than in a [dead end](is_dead_end).
    escapes_early: bool,
    /// Outside code finds it without being given its address.
    exposed: bool,
    /// Its address was subtracted, so adding something to it may lead to another object.
    subtracted: bool,
}

/// Whether `block` ends in a trap.
#[inline]
pub fn is_dead_end(func: &Function, block: Block) -> bool {
    func.layout.last_inst(block).is_some_and(|last| func.dfg.insts[last].opcode() == Opcode::Trap)
}

/// Where slot addresses go in one function.
#[derive(Default)]
pub struct Slots {
    /// For each value, its index in `addresses` plus one, or zero.
    derived: SecondaryMap<Value, u32>,
    addresses: Vec<Derived>,
    state: SecondaryMap<StackSlot, State>,
    all_exposed: bool,
    in_dead_end: bool,
    users: Vec<Inst>,
    /// The slots whose addresses libcalls return: they escape if the result is used.
    returned: SecondaryMap<Value, PackedOption<StackSlot>>,
}

impl Slots {
    /// Scans `blocks`, which must be every reachable block, each after its dominators.
    pub fn compute(
        &mut self,
        func: &Function,
        effects: &Effects,
        blocks: &[Block],
        facts: &FunctionTables,
        all_exposed: bool,
    ) {
        self.derived.clear();
        self.addresses.clear();
        self.state.clear();
        self.users.clear();
        self.returned.clear();
        self.all_exposed = all_exposed || facts.all_slots_exposed || effects.returns_twice();
        if func.sized_stack_slots.values().all(|slot| slot.size == 0) {
            self.all_exposed = true;
            return;
        }
        self.derived.resize(func.dfg.num_values());
        for (slot, data) in &func.sized_stack_slots {
            self.state[slot].exposed = data.key.is_some() || facts.exposed_slots.contains(&slot);
        }
        for &block in blocks {
            self.in_dead_end = is_dead_end(func, block);
            for inst in func.layout.block_insts(block) {
                self.scan(func, effects, inst);
            }
        }
    }

    /// The slot that `value` points into.
    #[inline]
    pub fn derived(&self, func: &Function, value: Value) -> Option<Derived> {
        if self.addresses.is_empty() {
            return None;
        }
        let index = self.derived[func.dfg.resolve_aliases(value)].checked_sub(1)?;
        Some(self.addresses[index as usize])
    }

    /// Whether a new use of `value` could let a slot escape.
    pub fn leads_to_slot(&self, func: &Function, value: Value) -> bool {
        self.derived(func, value).is_some()
            || self.returned[func.dfg.resolve_aliases(value)].is_some()
    }

    /// Whether only the instructions in [`users`](Self::users) can touch `slot`.
    #[inline]
    pub fn is_private(&self, slot: StackSlot) -> bool {
        !self.is_exposed(slot) && !self.state[slot].escapes
    }

    /// Whether `slot` escapes, but only in blocks that end in a trap.
    pub fn escapes_only_in_dead_ends(&self, slot: StackSlot) -> bool {
        !self.is_exposed(slot) && self.state[slot].escapes && !self.state[slot].escapes_early
    }

    /// Whether outside code can touch `slot` without having been given its address.
    #[inline]
    pub fn is_exposed(&self, slot: StackSlot) -> bool {
        self.all_exposed || self.state[slot].exposed
    }

    /// Whether `slot` plus a variable might be anywhere.
    pub fn is_subtracted(&self, slot: StackSlot) -> bool {
        self.state[slot].subtracted || self.addresses.is_empty()
    }

    /// The loads, stores and calls that are given a slot's address, in the order of the scan.
    pub fn users(&self) -> &[Inst] {
        &self.users
    }

    /// Takes in a new instruction. Returns whether it leaves every private slot private.
    pub fn add(&mut self, func: &Function, effects: &Effects, inst: Inst) -> bool {
        let private = |slots: &Self| -> usize {
            let slot_of = |value| {
                let returned = slots.returned[func.dfg.resolve_aliases(value)].expand();
                slots.derived(func, value).map(|address| address.slot).or(returned)
            };
            func.dfg
                .inst_values(inst)
                .filter_map(slot_of)
                .filter(|&slot| slots.is_private(slot))
                .count()
        };
        let (before, exposed) = (private(self), self.all_exposed);
        self.in_dead_end = false;
        self.scan(func, effects, inst);
        private(self) == before && self.all_exposed == exposed
    }

    #[inline]
    fn scan(&mut self, func: &Function, effects: &Effects, inst: Inst) {
        let dfg = &func.dfg;
        match dfg.insts[inst] {
            InstructionData::UnaryImm { .. } => {}
            InstructionData::StackAddr { stack_slot: slot, offset, .. } => {
                let result = dfg.first_result(inst);
                self.all_exposed |= dfg.value_type(result) != effects.target().pointer;
                self.define(
                    result,
                    Derived { slot, offsets: Some((offset.into(), offset.into())) },
                );
            }
            InstructionData::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args } => {
                self.scan_sum(func, inst, opcode, args);
            }
            ref data => match effects.of(func, inst) {
                Effect::Load | Effect::Store => {
                    let transfer = effects.transfer(func, inst);
                    if transfer.writes {
                        self.escape(func, transfer.value);
                    }
                    let size = transfer.format.size();
                    if self.touch(func, transfer.address, transfer.offset, size) {
                        self.users.push(inst);
                    }
                }
                Effect::Bulk => self.scan_bulk(func, effects, inst),
                Effect::Call => self.scan_call(func, effects, inst),
                effect => {
                    self.all_exposed |= exposes_frame(data.opcode());
                    if effect == Effect::Barrier {
                        self.scan_annotations(func, inst);
                    }
                    if effect == Effect::Pure {
                        dfg.inst_args(inst)
                            .iter()
                            .for_each(|&value| self.escape_oddly(func, value));
                    } else {
                        dfg.inst_values(inst).for_each(|value| self.escape(func, value));
                    }
                }
            },
        }
    }

    fn scan_sum(&mut self, func: &Function, inst: Inst, opcode: Opcode, [a, b]: [Value; 2]) {
        let (address, other) = match (self.operand(func, a), self.operand(func, b), opcode) {
            (None, None, _) => return,
            (Some(address), None, _) => (address, b),
            (None, Some(address), Opcode::Iadd) => (address, a),
            _ => {
                self.escape(func, a);
                return self.escape_oddly(func, b);
            }
        };
        let address = match (constant(&func.dfg, other), opcode) {
            (Some(n), Opcode::Iadd) => address.plus(n as i64, n as i64),
            (Some(n), _) => address.plus((n as i64).wrapping_neg(), (n as i64).wrapping_neg()),
            (None, Opcode::Iadd) => {
                let most = upper_bound(&Raw(func), Raw(func).term(other));
                address.plus(0, i64::try_from(most).unwrap_or(i64::MAX))
            }
            (None, _) => Derived { offsets: None, ..address },
        };
        self.define(func.dfg.first_result(inst), address);
    }

    fn scan_bulk(&mut self, func: &Function, effects: &Effects, inst: Inst) {
        let bulk = effects.bulk(func, inst);
        let mut touches = self.touch(func, bulk.to, 0, bulk.size);
        match bulk.kind {
            BulkKind::Fill => self.escape(func, bulk.from),
            _ => touches |= self.touch(func, bulk.from, 0, bulk.size),
        }
        self.escape(func, func.dfg.inst_args(inst)[2]);
        if touches {
            self.users.push(inst);
        }
        if let (Some(to), &[result]) = (self.derived(func, bulk.to), func.dfg.inst_results(inst))
            && bulk.kind != BulkKind::Compare
        {
            self.returned[result] = to.slot.into();
        }
    }

    fn scan_call(&mut self, func: &Function, effects: &Effects, call: Inst) {
        let dfg = &func.dfg;
        self.scan_annotations(func, call);
        let keeps = effects.behaviour(func, call).keeps;
        let first = dfg.inst_fixed_args(call).len();
        let arguments = first..dfg.inst_args(call).len();
        let is_tail = dfg.insts[call].opcode().is_return();
        let mut lends = false;
        for (index, value) in dfg.inst_values(call).enumerate() {
            if arguments.contains(&index) && !keeps.contains(index - first) && !is_tail {
                lends |= self.operand(func, value).is_some();
            } else {
                self.escape(func, value);
            }
        }
        if lends {
            self.users.push(call);
        }
    }

    fn scan_annotations(&mut self, func: &Function, inst: Inst) {
        for entry in func.dfg.user_stack_map_entries(inst).unwrap_or_default() {
            self.state[entry.slot].exposed = true;
        }
        for tag in func.debug_tags.get(inst) {
            if let DebugTag::StackSlot(slot) = *tag {
                self.state[slot].exposed = true;
            }
        }
    }

    fn define(&mut self, value: Value, address: Derived) {
        self.addresses.push(address);
        self.derived[value] = self.addresses.len() as u32;
    }

    /// Notes a use of `value`, and says which slot it points into.
    #[inline]
    fn operand(&mut self, func: &Function, value: Value) -> Option<Derived> {
        let value = func.dfg.resolve_aliases(value);
        if let Some(slot) = self.returned[value].expand() {
            (self.state[slot].escapes, self.state[slot].escapes_early) = (true, true);
        }
        let index = self.derived[value].checked_sub(1)?;
        Some(self.addresses[index as usize])
    }

    /// Notes an access, and says whether it is to a slot. One that is plainly out of bounds
    /// relies on the layout of the frame, which must then stay as it is.
    #[inline]
    fn touch(&mut self, func: &Function, address: Value, offset: i32, size: Size) -> bool {
        let Some(address) = self.operand(func, address) else { return false };
        if let Some(start) = address.offset() {
            let start = i64::from(start) + i64::from(offset);
            let end = start + i64::from(size.bytes().unwrap_or(0));
            let outside = start < 0 || end > func.sized_stack_slots[address.slot].size.into();
            self.all_exposed |= outside;
        }
        true
    }

    #[inline]
    fn escape(&mut self, func: &Function, value: Value) {
        if let Some(address) = self.operand(func, value) {
            self.state[address.slot].escapes = true;
            self.state[address.slot].escapes_early |= !self.in_dead_end;
        }
    }

    /// An escape through arithmetic, which may negate the address.
    #[inline]
    fn escape_oddly(&mut self, func: &Function, value: Value) {
        if let Some(address) = self.operand(func, value) {
            self.state[address.slot].escapes = true;
            self.state[address.slot].escapes_early |= !self.in_dead_end;
            self.state[address.slot].subtracted = true;
        }
    }
}
