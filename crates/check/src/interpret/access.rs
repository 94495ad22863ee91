//! Loads, stores and atomics.

use super::address::{Window, is_null_page};
use super::hints::Hint;
use super::invent::{ARENA_SIZE, World, arena_byte};
use super::machine::{Machine, Step, truncate};
use super::memory::{Cell, PAGE, Scope};
use super::trace::{Fault, Response, Stop, What};
use crate::rng::mix;
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, Inst, MemFlagsData, Opcode, Type, types};
use memssa_ir::facts::{function_tables, module_tables};

/// Whether an access reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
}

/// The addresses of `size` bytes.
pub fn span(address: u64, size: u64) -> impl Iterator<Item = u64> + Clone {
    (0..size).map(move |offset| address.wrapping_add(offset))
}

/// Converts between a value and its bytes in memory, lowest address in the lowest bits.
fn in_memory_order(bits: u128, ty: Type, flags: MemFlagsData) -> u128 {
    if flags.endianness(Endianness::Little) == Endianness::Little {
        return bits;
    }
    let mut bytes = bits.to_le_bytes();
    let lane = ty.lane_type().bytes() as usize;
    bytes[..ty.bytes() as usize].chunks_mut(lane).for_each(<[u8]>::reverse);
    u128::from_le_bytes(bytes)
}

fn sign_extend(bits: u128, ty: Type) -> i128 {
    (bits as i128) << (128 - ty.bits()) >> (128 - ty.bits())
}

/// The type in memory of an access whose value has type `ty`.
fn memory_type(opcode: Opcode, ty: Type) -> Step<Type> {
    use Opcode::*;
    Ok(match opcode {
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 => types::I8X8,
        Uload16x4 | Sload16x4 => types::I16X4,
        Uload32x2 | Sload32x2 => types::I32X2,
        _ if (1..=16).contains(&ty.bytes()) => ty,
        _ => return Err(Stop::Unsupported(format!("{opcode}.{ty}"))),
    })
}

/// Widens each lane that an extending load read.
fn extend(opcode: Opcode, bits: u128, from: Type, to: Type) -> u128 {
    use Opcode::*;
    let signed = matches!(opcode, Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2);
    (0..from.lane_count()).fold(0, |result, lane| {
        let narrow = truncate(bits >> (lane * from.lane_bits()), from.lane_type());
        let wide = if signed { sign_extend(narrow, from.lane_type()) as u128 } else { narrow };
        result | truncate(wide, to.lane_type()) << (lane * to.lane_bits())
    })
}

impl<'a> Machine<'a> {
    pub fn flags(&self, inst: Inst) -> MemFlagsData {
        let dfg = &self.frame().func.dfg;
        dfg.insts[inst].memflags_data(dfg).unwrap_or(MemFlagsData::new())
    }

    /// Whether a fact keeps this recording's accesses from trapping.
    pub fn never_traps(&self) -> bool {
        let program = self.subject.program;
        self.past.is_none()
            && (module_tables(&program.facts).never_traps
                || function_tables(&program.function_facts[self.frame().index]).never_traps)
    }

    /// The flags of a load or store, with what the facts add to them.
    fn flags_in_force(&self, inst: Inst) -> MemFlagsData {
        if self.never_traps() { self.flags(inst).with_notrap() } else { self.flags(inst) }
    }

    /// Ends a recording that is about to depend on garbage.
    pub fn refuse_garbage(&self, address: u64, size: u64) -> Step {
        match self.memory.has_garbage
            && span(address, size).any(|byte| self.memory.peek(byte).is_garbage)
        {
            true => Err(Stop::Undefined("a copy of bytes that were never written is read")),
            false => Ok(()),
        }
    }

    fn address(&self, inst: Inst, operand: usize) -> Step<u64> {
        let dfg = &self.frame().func.dfg;
        let offset = dfg.insts[inst].load_store_offset().unwrap_or(0);
        self.reach(dfg.inst_args(inst)[operand], offset)
    }

    pub fn is_volatile(&self, inst: Inst) -> bool {
        self.frame().declared.volatile.contains(inst)
    }

    pub fn bitcast(&self, inst: Inst) -> u128 {
        let dfg = &self.frame().func.dfg;
        let (arg, flags) = (dfg.inst_args(inst)[0], self.flags(inst));
        let stored = in_memory_order(self.bits(arg), dfg.value_type(arg), flags);
        in_memory_order(stored, dfg.value_type(dfg.first_result(inst)), flags)
    }

    /// The address that `load` reads, and the type that is there.
    pub fn source(&self, load: Inst) -> Step<(u64, Type)> {
        let dfg = &self.frame().func.dfg;
        let ty = memory_type(dfg.insts[load].opcode(), dfg.value_type(dfg.first_result(load)))?;
        Ok((self.address(load, 0)?, ty))
    }

    /// The bytes that `load` finds.
    pub fn fetch(&mut self, load: Inst, address: u64, ty: Type) -> u128 {
        // Whatever a `readonly` load finds must not be put down to an earlier callee.
        let is_readonly = self.flags(load).readonly();
        let writer = self.last_writer.take_if(|_| is_readonly);
        let bits = self.read(address, ty, self.hint_of(load));
        self.last_writer = self.last_writer.or(writer);
        bits
    }

    /// The result that `load` makes of its bytes.
    pub fn widen(&self, load: Inst, bits: u128, ty: Type) -> u128 {
        let dfg = &self.frame().func.dfg;
        let (opcode, to) = (dfg.insts[load].opcode(), dfg.value_type(dfg.first_result(load)));
        extend(opcode, in_memory_order(bits, ty, self.flags(load)), ty, to)
    }

    pub fn load(&mut self, inst: Inst) -> Step<u128> {
        let ((address, ty), hint) = (self.source(inst)?, self.hint_of(inst));
        self.admit(address, ty.bytes().into(), self.flags_in_force(inst), Mode::Read)?;
        self.refuse_garbage(address, ty.bytes().into())?;
        self.audit_access(inst, address, ty.bytes().into())?;
        let is_unwritten = |address| !self.memory.peek(address).written;
        if self.subject.may_inline
            && self.past.is_none()
            && self.is_inner_slot(address)
            && span(address, ty.bytes().into()).any(is_unwritten)
        {
            return Err(Stop::Undefined("a callee reads bytes of a slot that were never written"));
        }
        let mut bits = self.fetch(inst, address, ty);
        if self.is_volatile(inst) {
            let scope = Scope::default();
            let response =
                self.event(What::VolatileLoad(address), vec![bits], &scope, |machine| {
                    let changes = machine.rng.percent(machine.temper.meddles / 2);
                    let results = vec![if changes { machine.invent(ty, hint) } else { bits }];
                    Response { results, ..Response::default() }
                })?;
            bits = response.results[0];
        }
        Ok(self.widen(inst, bits, ty))
    }

    pub fn store(&mut self, inst: Inst) -> Step {
        let dfg = &self.frame().func.dfg;
        let value = dfg.inst_args(inst)[0];
        let ty = memory_type(dfg.insts[inst].opcode(), dfg.value_type(value))?;
        let (address, flags) = (self.address(inst, 1)?, self.flags_in_force(inst));
        let bits = in_memory_order(truncate(self.checked(value)?, ty), ty, flags);
        self.admit(address, ty.bytes().into(), flags, Mode::Write)?;
        self.audit_access(inst, address, ty.bytes().into())?;
        self.write(address, &bits.to_le_bytes()[..ty.bytes() as usize])?;
        self.remember(address, ty, self.hint(value));
        if self.is_volatile(inst) {
            self.notify(What::Volatile(address), vec![bits], &Scope::default())?;
        }
        Ok(())
    }

    /// Runs an atomic access, after which another thread gets its turn.
    pub fn atomic(&mut self, inst: Inst) -> Step<u128> {
        let dfg = &self.frame().func.dfg;
        let (data, args, ty) = (dfg.insts[inst], dfg.inst_args(inst), dfg.ctrl_typevar(inst));
        let (opcode, flags) = (data.opcode(), self.flags(inst));
        let address = self.address(inst, usize::from(opcode == Opcode::AtomicStore))?;
        let mode = if opcode == Opcode::AtomicLoad { Mode::Read } else { Mode::Write };
        self.admit(address, ty.bytes().into(), flags, mode)?;
        self.refuse_garbage(address, ty.bytes().into())?;
        let hint = self.hint(dfg.inst_results(inst).first().copied().unwrap_or(args[0]));
        let old = in_memory_order(self.read(address, ty, hint), ty, flags);
        let new = match (opcode, data.atomic_rmw_op()) {
            (_, Some(op)) => combine(op, old, self.checked(args[1])?, ty),
            (Opcode::AtomicStore, _) => self.checked(args[0])?,
            (Opcode::AtomicCas, _) if old == self.bits(args[1]) => self.checked(args[2])?,
            _ => old,
        };
        if mode == Mode::Write {
            let bytes = in_memory_order(new, ty, flags).to_le_bytes();
            self.write(address, &bytes[..ty.bytes() as usize])?;
        }
        self.barrier(vec![address.into(), truncate(new, ty)], false)?;
        Ok(old)
    }

    /// Lets an access go ahead, or traps, or finds it undefined.
    pub fn admit(&mut self, address: u64, size: u64, flags: MemFlagsData, mode: Mode) -> Step {
        if flags.aligned() && !address.is_multiple_of(size) {
            return Err(Stop::Undefined("an `aligned` access is misaligned"));
        }
        self.hold_to_object(address, size).map_err(|stop| self.after_a_fault(stop))?;
        if !Window::of(address).is_slot() && self.faults(address, size, flags, mode)? {
            match flags.trap_code() {
                Some(code) => return self.finish(What::Trap(code), Vec::new()),
                // A libcall that such stores overwrite may go, and leave its fault to them.
                None if mode == Mode::Write
                    && span(address, size).any(|a| self.spoilt.contains(&a)) =>
                {
                    return Err(Stop::Finished);
                }
                None => self.unless_fault_follows(Stop::Undefined("a `notrap` access faults"))?,
            }
        }
        match self.hold_to_past(address, size, flags, mode) {
            Err(stop) if flags.notrap() => self.unless_fault_follows(stop)?,
            other => other?,
        }
        self.hold_to_flags(address, size, flags)?;
        self.audit_privacy(address)?;
        self.audit_reach(address, size, mode)?;
        if mode == Mode::Read {
            span(address, size).for_each(|address| self.memory.cell(address).read = true);
        }
        Ok(())
    }

    /// Checks that an access stays inside its slot or symbol.
    pub fn hold_to_object(&self, address: u64, size: u64) -> Step {
        let window = Window::of(address);
        if window.is_slot() {
            let dead = Stop::Undefined("a slot is accessed after its function has returned");
            let (depth, slot) = self.live_slot(window).ok_or(dead)?;
            let room = u64::from(self.frames[depth].slot_size(slot).unwrap_or(0));
            if address.wrapping_sub(self.slot_base(depth, slot)).saturating_add(size) > room {
                return Err(Stop::Undefined("an access is outside its slot"));
            }
        } else if window.is_symbol() {
            let last = address.saturating_add(size.saturating_sub(1));
            if address < window.base() || Window::of(last) != window {
                return Err(Stop::Undefined("an access is outside its symbol"));
            }
        }
        Ok(())
    }

    /// Whether an access outside the stack faults. A recording decides that here, for a page that
    /// nothing has yet shown to be accessible.
    pub fn faults(
        &mut self,
        address: u64,
        size: u64,
        flags: MemFlagsData,
        mode: Mode,
    ) -> Step<bool> {
        if let Some(arena) = self.arena() {
            let inside = address.wrapping_sub(arena).saturating_add(size) <= ARENA_SIZE;
            let faults = is_null_page(address);
            let stray = Stop::Undefined("an access is outside the arena");
            return if inside || faults { Ok(faults) } else { Err(stray) };
        }
        if self.is_sheltered(address) {
            return Ok(false);
        }
        let epoch = self.epoch;
        let pages =
            span(address, size).filter(|&a| a == address || a % PAGE == 0).map(|a| a / PAGE);
        if self.past.is_some() {
            let hit = |fault: Fault| {
                fault.epoch == epoch
                    && (mode == Mode::Write || !fault.read_only)
                    && pages.clone().any(|page| page == fault.page)
            };
            return Ok(self.fault.is_some_and(hit));
        }
        for number in pages {
            let page = self.memory.page(number * PAGE);
            let read_only = page.readable_in >= epoch;
            let proven = if mode == Mode::Write { page.writable_in >= epoch } else { read_only };
            let chance = if is_null_page(address) { 100 } else { self.temper.faults };
            if !proven && !flags.notrap() && self.rng.percent(chance) {
                self.fault = Some(Fault { page: number, epoch, read_only });
                return Ok(true);
            }
            page.prove_readable(epoch, flags.readonly() || flags.can_move());
            if mode == Mode::Write {
                page.writable_in = epoch;
            }
        }
        Ok(false)
    }

    /// What a byte holds if it is left to no one's choice.
    fn given_value(&self, address: u64) -> Option<u8> {
        if Window::of(address).is_slot() {
            return Some(
                if self.world == (World::Closed { salt: 1 })
                    || (self.moves_inner_slots && self.is_inner_slot(address))
                {
                    0xa5
                } else {
                    0
                },
            );
        }
        let recorded =
            self.constant_byte(address).or(self.past.map(|past| past.memory.peek(address).initial));
        self.arena().map(|arena| arena_byte(self.seed, address.wrapping_sub(arena))).or(recorded)
    }

    /// The cell at `address`, which gets an arbitrary value if it has none.
    pub fn settled(&mut self, address: u64) -> &mut Cell {
        if !self.memory.cell(address).known {
            let value = self.given_value(address).unwrap_or(mix(self.seed, address) as u8);
            self.memory.cell(address).start_as(value);
        }
        self.memory.cell(address)
    }

    /// Reads bytes, inventing those that nothing has touched.
    pub fn read(&mut self, address: u64, ty: Type, hint: &'a Hint) -> u128 {
        let (mut bytes, mut invented) = ([0; 16], None);
        for (offset, address) in span(address, ty.bytes().into()).enumerate() {
            if !self.memory.cell(address).known && self.given_value(address).is_none() {
                let value = invented.get_or_insert_with(|| self.invent(ty, hint)).to_le_bytes();
                self.reveal(address, value[offset]);
            }
            bytes[offset] = self.settled(address).value;
        }
        self.remember(address, ty, hint);
        u128::from_le_bytes(bytes)
    }

    /// Gives an untouched byte its value. If possible that counts as the last callee's doing, so
    /// that a load moved above the call finds something else.
    fn reveal(&mut self, address: u64, value: u8) {
        match self.last_writer.filter(|_| !self.is_sheltered(address)) {
            Some(event) => {
                self.memory.cell(address).start_as(!value);
                self.write_from_outside(address, value);
                self.events[event].1.writes.push((address, value));
            }
            None => self.memory.cell(address).start_as(value),
        }
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Step {
        for (address, &value) in span(address, bytes.len() as u64).zip(bytes) {
            if self.constant(address).is_some() {
                return Err(Stop::Undefined("a constant symbol is written"));
            }
            let cell = self.settled(address);
            if cell.promise.frozen && cell.value != value {
                return Err(Stop::Undefined("a store changes what a `readonly` load has read"));
            }
            // Bytes of a slot that are only put back are as unwritten as before.
            let is_put_back = Window::of(address).is_slot() && cell.read && cell.value == value;
            (cell.written, cell.is_garbage) = (cell.written || !is_put_back, false);
            self.progress += u64::from(self.memory.set(address, value, self.steps as u32));
        }
        Ok(())
    }

    pub fn write_from_outside(&mut self, address: u64, value: u8) {
        self.settled(address).seen = value;
        self.memory.set(address, value, self.steps as u32);
    }

    fn remember(&mut self, address: u64, ty: Type, hint: &'a Hint) {
        if self.past.is_none() && self.temper.meddles > 0 {
            self.recent.retain(|access| access.0 != address);
            if self.recent.len() == 32 {
                self.recent.remove(0);
            }
            self.recent.push((address, ty, hint));
        }
    }
}

fn combine(op: AtomicRmwOp, old: u128, operand: u128, ty: Type) -> u128 {
    let signed = |bits: &u128| sign_extend(*bits, ty);
    match op {
        AtomicRmwOp::Add => old.wrapping_add(operand),
        AtomicRmwOp::Sub => old.wrapping_sub(operand),
        AtomicRmwOp::And => old & operand,
        AtomicRmwOp::Nand => !(old & operand),
        AtomicRmwOp::Or => old | operand,
        AtomicRmwOp::Xor => old ^ operand,
        AtomicRmwOp::Xchg => operand,
        AtomicRmwOp::Umin => old.min(operand),
        AtomicRmwOp::Umax => old.max(operand),
        AtomicRmwOp::Smin => std::cmp::min_by_key(old, operand, signed),
        AtomicRmwOp::Smax => std::cmp::max_by_key(old, operand, signed),
    }
}
