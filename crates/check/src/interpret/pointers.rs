//! Where slots and symbols lie, and how far an address may go from the one that it was derived from.

use super::address::Window;
use super::invent::World;
use super::machine::{Frame, Machine, Step};
use super::trace::Stop;
use cranelift_codegen::ir::{GlobalValue, GlobalValueData, Opcode, StackSlot, Value};

const STRAYS: Stop = Stop::Undefined("an address leaves its slot or symbol");

/// A value's bits, with lane 0 lowest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Register {
    pub bits: u128,
    /// The object from which this address was derived, if it has left that far behind.
    strayed_from: Option<Window>,
    /// It is an address plus the negation of another in the same object.
    is_length: bool,
}

impl Register {
    pub fn is_stray(self) -> bool {
        self.strayed_from.is_some()
    }
}

impl From<u128> for Register {
    fn from(bits: u128) -> Self {
        Self { bits, ..Self::default() }
    }
}

impl Machine<'_> {
    /// Reads a value that is about to serve as an address, or to go where we cannot follow it.
    pub fn checked(&self, value: Value) -> Step<u128> {
        let register = self.frame().get(value);
        match register.strayed_from {
            Some(origin) if !origin.is_exclusive() => Err(STRAYS),
            _ => Ok(register.bits),
        }
    }

    /// The address that an access with this offset has, which may bring a stray back.
    pub fn reach(&self, base: Value, offset: i32) -> Step<u64> {
        let base = self.frame().get(base);
        match self.offset(base, offset.into()) {
            _ if base.is_length => Err(STRAYS),
            // It may, but then its window no longer tells that it is exclusive.
            Register { strayed_from: Some(origin), .. } if origin.is_exclusive() => {
                Err(Stop::Unsupported("an access this far from an exclusive argument".into()))
            }
            Register { strayed_from: Some(_), .. } => Err(STRAYS),
            Register { bits, .. } => Ok(bits as u64),
        }
    }

    /// Adds an instruction's own offset to an address.
    pub fn offset(&self, base: Register, offset: i64) -> Register {
        self.derive((base.bits as u64).wrapping_add_signed(offset), self.origin(base))
    }

    /// Adds or subtracts what may be addresses.
    pub fn displace(&self, opcode: Opcode, args: [Value; 2]) -> Register {
        let [a, b] = args.map(|arg| self.frame().get(arg));
        let origin = |register| self.origin(register);
        let (x, y) = (a.bits as u64, b.bits as u64);
        if opcode == Opcode::Isub {
            return self.derive(x.wrapping_sub(y), origin(a).filter(|&own| origin(b) != Some(own)));
        }
        let negated = [x, y].map(u64::wrapping_neg);
        let is_in = |window: Window, at| Window::of(at) == window && at >= window.base();
        match origin(a).or(origin(b)) {
            Some(window) if negated.iter().any(|&at| is_in(window, at)) => {
                Register { is_length: self.past.is_none(), ..self.derive(x.wrapping_add(y), None) }
            }
            origin => self.derive(x.wrapping_add(y), origin),
        }
    }

    /// The slot, symbol or exclusive argument from which an address was derived.
    fn origin(&self, register: Register) -> Option<Window> {
        let window = Window::of(register.bits as u64);
        let is_object =
            window.is_symbol() || window.is_exclusive() || self.live_slot(window).is_some();
        register.strayed_from.or(is_object.then_some(window))
    }

    /// Notes whether `address` is out of reach of its object. A replay does not, since an optimiser
    /// may regroup a sum.
    fn derive(&self, address: u64, origin: Option<Window>) -> Register {
        let strayed_from =
            origin.filter(|&origin| origin != Window::of(address) && self.past.is_none());
        Register { bits: address.into(), strayed_from, is_length: false }
    }

    /// The depth and the slot behind `window`, if that slot's frame is active.
    pub fn live_slot(&self, window: Window) -> Option<(usize, StackSlot)> {
        let (depth, slot) = window.as_slot()?;
        let frame = self.frames.get(depth)?;
        let exists = frame.slot_size(slot).is_some();
        (exists && Window::slot(depth, frame.index, slot) == window).then_some((depth, slot))
    }

    /// A slot's address, which is no better aligned than it must be.
    pub fn slot_base(&self, depth: usize, slot: StackSlot) -> u64 {
        let &Frame { index, func, .. } = &self.frames[depth];
        let original = self.subject.program.functions[index].sized_stack_slots.get(slot);
        let data = original.or(func.sized_stack_slots.get(slot));
        let shift = data.map_or(4, |data| data.align_shift.clamp(3, 12));
        let base = Window::slot(depth, index, slot).base();
        let moved = if self.moves_inner_slots && self.is_inner_slot(base) { 0x1000 } else { 0 };
        base + moved + (1 << shift) + (self.skew() >> shift << shift)
    }

    /// Whether `address` is in a slot of any call but the first.
    pub fn is_inner_slot(&self, address: u64) -> bool {
        let first = self.frames.first().filter(|frame| frame.began == 0);
        Window::of(address).as_slot().is_some_and(|(depth, _)| depth > 0 || first.is_none())
    }

    pub fn symbol(&mut self, opcode: Opcode, value: GlobalValue) -> Step<Register> {
        let func = self.frame().func;
        let unsupported = || Stop::Unsupported(format!("{opcode} of this kind"));
        let GlobalValueData::Symbol { name, offset, .. } = &func.global_values[value] else {
            return Err(unsupported());
        };
        let number = self.subject.number(func, name).filter(|_| self.world == World::Open);
        let mut number = number.ok_or_else(unsupported)?;
        let foreign = &self.subject.foreign_symbols;
        if self.temper.merges_symbols && foreign.contains(&number) {
            number = foreign.first().copied().unwrap_or(number);
        }
        let base = Window::symbol(number, opcode == Opcode::TlsValue).base();
        if !self.pointers.contains(&base) {
            self.pointers.push(base);
        }
        Ok(self.offset(u128::from(base).into(), offset.bits()))
    }
}
