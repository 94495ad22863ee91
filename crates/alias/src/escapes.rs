//! Which stack slots are private: reachable only through addresses that we can follow.
//!
//! Escape is an allow-list. An address derived from a slot may be loaded from, stored to, offset
//! by a value that is derived from no slot, or passed to a callee that does not keep it. Any other
//! use lets the slot escape. The scan has no cut-off, so every access to a private slot is known.
//!
//! An argument that a fact calls exclusive is followed in the same way.

use crate::addresses::is_pointer;
use crate::terms::BOUND_DEPTH;
use crate::{Class, Raw, upper_bound};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, DebugTag, Function, Inst, Opcode, StackSlot, Value};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use memssa_ir::facts::{Arguments, function_tables, module_tables};
use memssa_ir::{Body, BulkKind, Effect, Environment, Form, Op, Size, exposes_frame};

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

    /// The offset, if it is constant and in the slot or at its end. No other is fit for a
    /// `stack_addr`: lowering adds the slot's own offset, and panics if that overflows.
    #[inline]
    pub fn offset_within(&self, func: &Function) -> Option<i32> {
        let size = func.sized_stack_slots[self.slot].size;
        self.offset().filter(|&offset| u32::try_from(offset).is_ok_and(|offset| offset <= size))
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
    /// Two of its addresses are compared.
    compared: bool,
}

/// Whether `block` ends in a trap.
#[inline]
pub fn is_dead_end(body: &Body, block: Block) -> bool {
    body[body.terminator(block)].opcode == Opcode::Trap
}

/// How well a scan describes the function after an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// As well as a new one would.
    Exact,
    /// It may still be relied on, but a new one might differ.
    Safe,
    /// It may be wrong.
    Void,
}

/// What a value has to do with a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trace {
    Address(Derived),
    /// A libcall returns the slot's address in it. The slot escapes if it is used.
    Returned(StackSlot),
    /// It is derived from the exclusive argument with this index.
    Argument(u32),
}

/// Where slot addresses go in one function. A value that it is asked about must be no alias.
#[derive(Default)]
pub struct Escapes {
    /// For each value, its index in `traces` plus one, or zero.
    traced: SecondaryMap<Value, u32>,
    traces: Vec<Trace>,
    /// The values whose definitions were read to find an offset.
    premises: EntitySet<Value>,
    /// The other values in indexes. A scan might learn more from what replaces one.
    unknowns: EntitySet<Value>,
    state: SecondaryMap<StackSlot, State>,
    /// A bit for each exclusive argument that escapes.
    escaped_arguments: u64,
    /// The instruction being scanned.
    current: PackedOption<Inst>,
    leaks: Vec<(StackSlot, Inst)>,
    all_exposed: bool,
    any_is_passed: bool,
    in_dead_end: bool,
    /// An access that is plainly outside its slot has just been met.
    has_stray: bool,
    relies_on_layout: bool,

    users: Vec<Inst>,
    /// The instructions that compute addresses.
    definitions: Vec<(Inst, StackSlot)>,
    scans: u64,
}

impl Escapes {
    /// Scans `blocks`, which must be every reachable block, each after its dominators.
    pub fn compute(
        &mut self,
        func: &Function,
        body: &Body,
        env: &Environment<'_>,
        blocks: &[Block],
    ) {
        let (facts, module) = (function_tables(env.function), module_tables(env.module));
        self.traced.clear();
        self.traces.clear();
        self.premises.clear();
        self.unknowns.clear();
        self.state.clear();
        self.users.clear();
        self.definitions.clear();
        self.leaks.clear();
        self.escaped_arguments = 0;
        self.scans += 1;
        (self.any_is_passed, self.relies_on_layout) = (false, false);
        self.all_exposed =
            module.all_slots_exposed || facts.all_slots_exposed || body.effects().returns_twice();
        if func.sized_stack_slots.values().all(|slot| slot.size == 0) {
            self.all_exposed = true;
            if facts.exclusive_arguments.is_empty() {
                return;
            }
        }
        self.traced.resize(func.dfg.num_values());
        let arguments = blocks.first().filter(|_| !body.effects().returns_twice());
        for &index in facts.exclusive_arguments.range(..u64::BITS as usize) {
            if let Some(&argument) =
                arguments.and_then(|&entry| func.dfg.block_params(entry).get(index))
            {
                self.define(argument, Trace::Argument(index as u32));
            }
        }
        self.state.resize(func.sized_stack_slots.len());
        for (slot, data) in &func.sized_stack_slots {
            self.state[slot].exposed = data.key.is_some() || facts.exposed_slots.contains(&slot);
        }
        for &block in blocks {
            self.in_dead_end = is_dead_end(body, block);
            body.ops(block).for_each(|(inst, op)| self.scan(func, body, inst, op));
        }
        self.all_exposed |= core::mem::take(&mut self.has_stray);
    }

    #[inline]
    fn trace(&self, value: Value) -> Option<Trace> {
        Some(self.traces[self.traced[value].checked_sub(1)? as usize])
    }

    /// The slot that `value` points into.
    #[inline]
    pub fn derived(&self, value: Value) -> Option<Derived> {
        match self.trace(value)? {
            Trace::Address(address) => Some(address),
            _ => None,
        }
    }

    /// The class of what `value` points to, if that is a private slot or is exclusive.
    #[inline]
    pub fn class(&self, value: Value) -> Option<Class> {
        match self.trace(value)? {
            Trace::Address(Derived { slot, .. }) => {
                self.is_private(slot).then_some(Class::Private(slot))
            }
            Trace::Argument(index) => {
                (self.escaped_arguments >> index & 1 == 0).then_some(Class::Exclusive(index))
            }
            Trace::Returned(_) => None,
        }
    }

    /// Whether all the uses of `value` must be known.
    #[inline]
    fn is_confined(&self, value: Value) -> bool {
        self.behind(value).map_or_else(|| self.class(value).is_some(), |slot| self.is_private(slot))
    }

    #[inline]
    fn is_from_argument(&self, value: Value) -> bool {
        matches!(self.trace(value), Some(Trace::Argument(_)))
    }

    /// The private slot that `value` points into.
    #[inline]
    pub fn private(&self, value: Value) -> Option<StackSlot> {
        self.derived(value).map(|address| address.slot).filter(|&slot| self.is_private(slot))
    }

    /// The slot that a new use of `value` could let escape.
    #[inline]
    pub fn behind(&self, value: Value) -> Option<StackSlot> {
        match self.trace(value)? {
            Trace::Address(Derived { slot, .. }) | Trace::Returned(slot) => Some(slot),
            Trace::Argument(_) => None,
        }
    }

    /// Whether only the instructions in [`users`](Self::users) can touch `slot`.
    #[inline]
    pub fn is_private(&self, slot: StackSlot) -> bool {
        !self.is_exposed(slot) && !self.state[slot].escapes
    }

    /// Whether `slot` escapes, but only in blocks that end in a trap.
    #[inline]
    pub fn escapes_only_in_dead_ends(&self, slot: StackSlot) -> bool {
        !self.is_exposed(slot) && self.state[slot].escapes && !self.state[slot].escapes_early
    }

    /// Whether outside code can touch `slot` without having been given its address.
    #[inline]
    pub fn is_exposed(&self, slot: StackSlot) -> bool {
        self.all_exposed || self.state[slot].exposed
    }

    /// Whether some access is plainly outside its slot, and so relies on the layout of the frame.
    pub fn relies_on_layout(&self) -> bool {
        self.relies_on_layout
    }

    /// Whether `slot` plus a variable might be anywhere.
    pub fn is_subtracted(&self, slot: StackSlot) -> bool {
        self.state[slot].subtracted || self.traces.is_empty()
    }

    /// Whether an address in `slot` may be needed although nothing accesses it.
    pub fn is_compared(&self, slot: StackSlot) -> bool {
        self.state[slot].compared
    }

    /// The instructions through which slots escape. Only a new scan is sure to have them all.
    pub fn leaks(&self) -> &[(StackSlot, Inst)] {
        &self.leaks
    }

    /// Whether some call is given the address of a slot or an exclusive argument, and does not keep it.
    #[inline]
    pub fn any_is_passed(&self) -> bool {
        self.any_is_passed
    }

    /// The loads, stores and calls that are given a slot's address, in the order of the scan.
    #[inline]
    pub fn users(&self) -> &[Inst] {
        &self.users
    }

    /// The instructions that compute an address in a slot, each with that slot.
    pub fn definitions(&self) -> &[(Inst, StackSlot)] {
        &self.definitions
    }

    /// Takes in that `new` is to stand for `old`. `is_same` says that it is the same expression.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value, is_same: impl FnOnce() -> bool) -> Validity {
        if self.traces.is_empty() {
            return Validity::Exact;
        }
        let trace = self.trace(old);
        if trace != self.trace(new) {
            if trace.is_some() || self.is_confined(new) {
                return Validity::Void;
            }
            // Whatever used `old` may have subtracted it.
            if let Some(slot) = self.behind(new) {
                self.state[slot].subtracted = true;
                self.unknowns.insert(old);
            }
        }
        if self.premises.contains(old) {
            let is_fixed = self.derived(old).is_some_and(|address| address.offset().is_some());
            if !is_fixed && !is_same() {
                return Validity::Void;
            }
            self.premises.insert(new);
        }
        if self.unknowns.contains(old) { Validity::Safe } else { Validity::Exact }
    }

    /// Whether the scan has read how `value` is computed.
    pub fn rests_on(&self, value: Value) -> bool {
        self.premises.contains(value) || self.traced[value] != 0
    }

    /// Whether a slot might stop escaping if a use of `value` went.
    #[inline]
    pub fn may_be_freed(&self, value: Value) -> bool {
        let slot_escapes = |slot| self.state[slot].escapes && !self.is_exposed(slot);
        self.behind(value).is_some_and(slot_escapes)
            || (self.is_from_argument(value) && !self.is_confined(value))
    }

    /// Takes in that `inst` is to go.
    #[inline]
    pub fn remove(&self, func: &Function, body: &Body, inst: Inst) -> Validity {
        let op = &body[inst];
        let frees = match op.effect {
            _ if self.traces.is_empty() => false,
            Effect::Load => false,
            Effect::Store => self.may_be_freed(body.operand(op, 0)),
            Effect::Pure if op.result.expand().is_some_and(|sum| self.traced[sum] != 0) => false,
            _ => body.operands(func, inst).any(|value| self.may_be_freed(value)),
        };
        if frees { Validity::Safe } else { Validity::Exact }
    }

    /// How many scans there have been, of any function.
    pub fn scans(&self) -> u64 {
        self.scans
    }

    /// Takes in an instruction that is new, or has new operands.
    pub fn add(&mut self, func: &Function, body: &Body, inst: Inst) -> Validity {
        if self.all_exposed && self.traces.is_empty() && !matches!(body[inst].form, Form::Slot(..))
        {
            return Validity::Exact;
        }
        let private = |slots: &Self| {
            let mut count = 0;
            body.for_each_use(func, inst, |value| {
                count += usize::from(slots.is_confined(value));
            });
            count
        };
        let (before, exposed) = (private(self), self.all_exposed);
        self.in_dead_end = false;
        self.scan(func, body, inst, &body[inst]);
        if private(self) != before || self.all_exposed != exposed {
            Validity::Void
        } else if core::mem::take(&mut self.has_stray) {
            Validity::Safe
        } else {
            Validity::Exact
        }
    }

    #[inline(always)]
    fn scan(&mut self, func: &Function, body: &Body, inst: Inst, op: &Op) {
        self.current = inst.into();
        match (op.form, op.effect) {
            (Form::Constant(_) | Form::Symbol(_), _) => {}
            (Form::Slot(slot, offset), _) => {
                let result = op.result.unwrap();
                self.all_exposed |= body.ty(result) != body.target().pointer;
                self.define(
                    result,
                    Trace::Address(Derived { slot, offsets: Some((offset, offset)) }),
                );
                self.definitions.push((inst, slot));
            }
            (Form::Binary | Form::Compare(_), Effect::Pure) => {
                let operands = body.first_operands(op);
                if operands.map(|operand| self.traced[operand]) != [0; 2] {
                    self.scan_binary(body, inst, operands);
                }
            }
            (Form::Transfer { .. }, Effect::Load | Effect::Store) => {
                let transfer = body.transfer(inst);
                if transfer.writes {
                    self.escape(transfer.value);
                }
                if self.touch(func, transfer.address, transfer.offset, transfer.format.size()) {
                    self.users.push(inst);
                }
            }
            (Form::Bulk(_), _) => self.scan_bulk(func, body, inst),
            (_, Effect::Call) => self.scan_call(func, body, inst, body.behaviour(inst).captures),
            (_, Effect::Branch | Effect::Return) => {
                body.for_each_use(func, inst, |value| self.escape(value))
            }
            _ => self.scan_other(func, body, inst),
        }
    }

    fn scan_other(&mut self, func: &Function, body: &Body, inst: Inst) {
        let Op { opcode, effect, .. } = body[inst];
        self.all_exposed |= exposes_frame(opcode);
        if effect == Effect::Pure {
            return body.operands(func, inst).for_each(|value| self.escape_oddly(value));
        } else if effect == Effect::Barrier {
            self.scan_annotations(func, inst);
        }
        body.for_each_use(func, inst, |value| self.escape(value));
    }

    fn scan_binary(&mut self, body: &Body, inst: Inst, [a, b]: [Value; 2]) {
        let op = &body[inst];
        if let (Some(trace @ Trace::Argument(_)), None, Opcode::Iadd | Opcode::Isub)
        | (None, Some(trace @ Trace::Argument(_)), Opcode::Iadd) =
            (self.trace(a), self.trace(b), op.opcode)
            && !may_be_distance(body, op, [a, b])
        {
            return self.define(op.result.unwrap(), trace);
        }
        let (address, other) = match (self.operand(a), self.operand(b), op.opcode) {
            (None, None, _) => return,
            (Some(first), Some(second), Opcode::Icmp) if first.slot == second.slot => {
                return self.state[first.slot].compared = true;
            }
            (Some(address), None, Opcode::Iadd | Opcode::Isub) => (address, b),
            (None, Some(address), Opcode::Iadd) => (address, a),
            (.., Opcode::Iadd | Opcode::Isub) => {
                self.escape(a);
                return self.escape_oddly(b);
            }
            _ => return [a, b].into_iter().for_each(|value| self.escape_oddly(value)),
        };
        let address = match (body.split_offset(op.result.unwrap()), op.opcode) {
            (Some((_, offset)), _) => address.plus(offset, offset),
            (None, Opcode::Iadd) => {
                let most = upper_bound(&Raw(body), Raw(body).term(other));
                address.plus(0, i64::try_from(most).unwrap_or(i64::MAX))
            }
            (None, _) => Derived { offsets: None, ..address },
        };
        [a, b].into_iter().for_each(|value| self.note_premise(body, value, BOUND_DEPTH));
        self.define(op.result.unwrap(), Trace::Address(address));
        self.definitions.push((inst, address.slot));
    }

    /// Notes the arithmetic behind `value`, as deep as a bound can have looked.
    fn note_premise(&mut self, body: &Body, value: Value, depth: u32) {
        let op = body.producer(value);
        let arity = match op.form {
            Form::Constant(_) | Form::Slot(..) => 0,
            Form::Unary => 1,
            Form::Binary => 2,
            _ => {
                self.unknowns.insert(value);
                return;
            }
        };
        self.premises.insert(value);
        // An address has noted its own.
        if depth > 0 && self.traced[value] == 0 {
            (0..arity).for_each(|at| self.note_premise(body, body.operand(op, at), depth - 1));
        }
    }

    fn scan_bulk(&mut self, func: &Function, body: &Body, inst: Inst) {
        let bulk = body.bulk(inst);
        let mut touches = self.touch(func, bulk.to, 0, bulk.size);
        match bulk.kind {
            BulkKind::Fill => self.escape(bulk.from),
            _ => touches |= self.touch(func, bulk.from, 0, bulk.size),
        }
        self.escape(body.operand(&body[inst], 2));
        if touches {
            self.users.push(inst);
        }
        match (self.trace(bulk.to), body[inst].result.expand()) {
            _ if bulk.kind == BulkKind::Compare => {}
            (Some(Trace::Address(to)), Some(result)) => {
                self.define(result, Trace::Returned(to.slot))
            }
            (Some(trace @ Trace::Argument(_)), Some(result)) => self.define(result, trace),
            _ => {}
        }
    }

    fn scan_call(&mut self, func: &Function, body: &Body, call: Inst, captures: Arguments) {
        self.scan_annotations(func, call);
        let (first, is_tail) =
            (usize::from(body[call].is_indirect()), body[call].opcode.is_return());
        let mut lends = false;
        for (index, value) in body.operands(func, call).enumerate() {
            if index >= first && !captures.contains(index - first) && !is_tail {
                self.any_is_passed |= self.is_from_argument(value);
                lends |= !self.is_from_argument(value) && self.operand(value).is_some();
            } else {
                self.escape(value);
            }
        }
        if body.may_pass_values(&body[call]) {
            body.for_each_passed(func, call, &mut |value| self.escape(value));
        }
        if lends {
            self.users.push(call);
            self.any_is_passed = true;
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

    #[inline]
    fn define(&mut self, value: Value, trace: Trace) {
        self.traces.push(trace);
        self.traced[value] = self.traces.len() as u32;
    }

    /// Notes a use of `value`, and says which slot it points into.
    #[inline]
    fn operand(&mut self, value: Value) -> Option<Derived> {
        match self.trace(value)? {
            Trace::Address(address) => Some(address),
            Trace::Returned(slot) => {
                (self.state[slot].escapes, self.state[slot].escapes_early) = (true, true);
                self.leaks.push((slot, self.current.unwrap()));
                None
            }
            Trace::Argument(index) => {
                self.escaped_arguments |= 1 << index;
                None
            }
        }
    }

    /// Notes an access, and says whether it is to a slot. One that is plainly out of bounds
    /// relies on the layout of the frame, which must then stay as it is.
    #[inline(always)]
    fn touch(&mut self, func: &Function, address: Value, offset: i32, size: Size) -> bool {
        if self.is_from_argument(address) {
            return false;
        }
        let Some(address) = self.operand(address) else { return false };
        if let Some(start) = address.offset() {
            let start = i64::from(start) + i64::from(offset);
            let end = start + i64::from(size.bytes().unwrap_or(0));
            let outside = start < 0 || end > func.sized_stack_slots[address.slot].size.into();
            self.has_stray |= outside;
            self.relies_on_layout |= outside;
        }
        true
    }

    #[inline(always)]
    fn escape(&mut self, value: Value) {
        if let Some(address) = self.operand(value) {
            self.leaks.push((address.slot, self.current.unwrap()));
            self.state[address.slot].escapes = true;
            self.state[address.slot].escapes_early |= !self.in_dead_end;
        }
    }

    /// An escape through arithmetic, which may negate the address.
    #[inline]
    fn escape_oddly(&mut self, value: Value) {
        self.escape(value);
        if let Some(address) = self.derived(value) {
            self.state[address.slot].subtracted = true;
        }
    }
}

/// Whether this sum or difference may be the distance between two pointers.
fn may_be_distance(body: &Body, op: &Op, [a, b]: [Value; 2]) -> bool {
    let is_negation = |value| matches!(body.producer(value).opcode, Opcode::Ineg | Opcode::Bnot);
    match body.as_offset(op) {
        Some((_, offset)) => is_pointer(offset),
        None => op.opcode == Opcode::Isub || is_negation(a) || is_negation(b),
    }
}
