//! The address space. Each slot, symbol and invented object lies in the middle of a window of its own,
//! so an address tells what it points into, and no slot moves when another shrinks.

use crate::rng::mix;
use cranelift_codegen::ir::StackSlot;

const WINDOW_BITS: u32 = 28;
const MIDDLE: u64 = 1 << (WINDOW_BITS - 1);
const SLOT_TAG: u64 = 0x16;
const SYMBOL_TAG: u64 = 0x6a5;
const CODE_TAG: u64 = 0x6c3;
const HEAP_TAG: u64 = 0x7f0;
const EXCLUSIVE_TAG: u64 = 0x7d1;

/// How many frames an address can tell apart.
pub const MAX_DEPTH: usize = 16;
/// How many slots of one function an address can tell apart.
pub const MAX_SLOTS: usize = 1 << 18;
/// The pinned register, kept in memory that every callee can see.
pub const PINNED_REGISTER: u64 = 0x7e0 << 52;

/// The addresses around one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window(u64);

impl Window {
    /// The window that holds `address`.
    pub fn of(address: u64) -> Self {
        Self(address >> WINDOW_BITS)
    }

    /// A slot's window. Naming the function keeps a stale pointer from leading into another's frame.
    pub fn slot(depth: usize, function: usize, slot: StackSlot) -> Self {
        let frame = (depth as u64) << 8 | function as u64 & 0xff;
        Self(SLOT_TAG << 30 | frame << 18 | u64::from(slot.as_u32()))
    }

    /// The window of the data symbol with this number.
    pub fn symbol(number: u32, is_thread_local: bool) -> Self {
        Self(SYMBOL_TAG << 24 | u64::from(number) << 1 | u64::from(is_thread_local))
    }

    /// The window of the function with this number.
    pub fn code(number: u32) -> Self {
        Self(CODE_TAG << 24 | u64::from(number))
    }

    /// The window of the invented object with this number.
    pub fn heap(number: u32) -> Self {
        Self(HEAP_TAG << 24 | u64::from(number))
    }

    /// The window of the object that was invented for the exclusive argument with this index.
    pub fn exclusive(index: usize) -> Self {
        Self(EXCLUSIVE_TAG << 24 | index as u64)
    }

    /// Whether it is such an object's.
    pub fn is_exclusive(self) -> bool {
        self.0 >> 24 == EXCLUSIVE_TAG
    }

    /// Where its object starts. Slots are scattered, so that overwriting part of a pointer to one
    /// does not forge a pointer to another.
    pub fn base(self) -> u64 {
        let scatter = if self.is_slot() { (mix(self.0, 0) % (MIDDLE / 2)) & !0xfff } else { 0 };
        self.0 << WINDOW_BITS | MIDDLE | scatter
    }

    /// The frame's depth and the slot, if this is a slot's window.
    pub fn as_slot(self) -> Option<(usize, StackSlot)> {
        let slot = StackSlot::from_u32(self.0 as u32 % MAX_SLOTS as u32);
        self.is_slot().then_some(((self.0 >> 26) as usize % MAX_DEPTH, slot))
    }

    /// The function's number, if this is a function's window.
    pub fn as_code(self) -> Option<usize> {
        (self.0 >> 24 == CODE_TAG).then_some(self.0 as usize & 0xff_ffff)
    }

    /// Whether it is a slot's.
    pub fn is_slot(self) -> bool {
        self.0 >> 30 == SLOT_TAG
    }

    /// Whether it is a data symbol's.
    pub fn is_symbol(self) -> bool {
        self.0 >> 24 == SYMBOL_TAG
    }
}

/// Whether `word` is in a slot's window, but so far from the slot's start as to be an accident.
pub fn is_forged(word: u64) -> bool {
    let window = Window::of(word);
    window.is_slot() && word.wrapping_sub(window.base()) > 0x3000
}

/// Whether `address` is in the page that no process maps.
pub fn is_null_page(address: u64) -> bool {
    address < 4096
}

/// Names an address for people.
pub fn describe(address: u64) -> String {
    let window = Window::of(address);
    let offset = address.wrapping_sub(window.base()) as i64;
    match window.as_slot() {
        Some((depth, slot)) => format!("{address:#x} (in {slot} at call depth {depth})"),
        None if window.is_symbol() => format!("{address:#x} (a symbol{offset:+})"),
        None => format!("{address:#x}"),
    }
}
