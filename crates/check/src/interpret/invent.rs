//! Makes up the values that a recording needs.

use super::address::Window;
use super::hints::Hint;
use super::machine::{Machine, truncate};
use crate::rng::{Rng, mix};
use cranelift_codegen::ir::{Type, types};
use memssa_ir::facts::function_tables;

/// How many bytes of memory a [closed](World::Closed) world has.
pub const ARENA_SIZE: u64 = 1024;

/// What surrounds the functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum World {
    /// Any pointer is usable, and unknown callees and other threads interfere.
    Open,
    /// What native code will meet: the first argument points to an arena, there is no other memory,
    /// and nothing interferes. The salt changes all that native code leaves to chance, which is
    /// where things lie, what a new slot holds, and which NaN an operation gives.
    Closed {
        /// 0 or 1.
        salt: u8,
    },
}

/// What a closed world's arena holds at the start.
pub fn arena_byte(seed: u64, offset: u64) -> u8 {
    let hash = mix(seed, offset);
    [hash as u8, hash as u8 & 3, 0, 0][(mix(seed, offset / 8) & 3) as usize]
}

/// The habits of one input. Each is absent from some inputs, so that none hides another.
pub struct Temper {
    /// How often, in a hundred, an access that may trap does.
    pub faults: u64,
    /// How often the outside rewrites a location that it could.
    pub meddles: u64,
    /// How often a new pointer overlaps an old one.
    pub overlaps: u64,
    /// How often a value is zero for no reason.
    pub zeros: u64,
    /// Symbols that are not `colocated` are all the same one.
    pub merges_symbols: bool,
}

impl Temper {
    pub fn new(world: World, rng: &mut Rng) -> Self {
        let open = u64::from(world == World::Open);
        Self {
            faults: rng.pick(&[0, 0, 4, 20]) * open,
            meddles: rng.pick(&[0, 15, 50, 90]) * open,
            overlaps: rng.pick(&[0, 10, 50]),
            zeros: rng.pick(&[5, 20, 50]),
            merges_symbols: rng.percent(50),
        }
    }
}

impl Machine<'_> {
    pub(super) fn invent_arguments(&mut self, entry: usize) -> Vec<u128> {
        let (func, hints) = (&self.subject.functions()[entry], &self.subject.notes[entry].hints);
        let params =
            func.layout.entry_block().map_or(&[][..], |block| func.dfg.block_params(block));
        let mut arguments: Vec<_> =
            params.iter().map(|&v| self.invent(func.dfg.value_type(v), hints.of(v))).collect();
        for &index in
            &function_tables(&self.subject.program.function_facts[entry]).exclusive_arguments
        {
            arguments[index] = Window::exclusive(index).base().into();
        }
        if let (Some(arena), Some(first)) = (self.arena(), arguments.first_mut()) {
            *first = arena.into();
        }
        arguments
    }

    /// Where a closed world's arena starts.
    pub(super) fn arena(&self) -> Option<u64> {
        match self.world {
            World::Open => None,
            World::Closed { salt } => Some(Window::heap(salt.into()).base() + self.skew()),
        }
    }

    /// How far objects lie from their usual place.
    pub(super) fn skew(&self) -> u64 {
        if self.world == (World::Closed { salt: 1 }) { 0x5a_5a40 } else { 0 }
    }

    pub(super) fn invent(&mut self, ty: Type, hint: &Hint) -> u128 {
        if ty.bytes() > 8 {
            let [low, high] = [(); 2].map(|()| self.invent_integer());
            return u128::from(low) | u128::from(high) << 64;
        }
        let addresses = ty == types::I64 && self.world == World::Open;
        let bits = if ty.is_float() {
            let number = self.rng.pick(&[0.0, -0.0, 1.0, -1.0, 2.5, 1e10, f64::NAN]);
            if ty == types::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
        } else if addresses && hint.pointer {
            let null = hint.constants.contains(&0) && self.rng.percent(self.temper.zeros);
            if null { 0 } else { self.invent_pointer() }
        } else if !hint.constants.is_empty() && self.rng.percent(70) {
            self.rng.pick(&hint.constants).wrapping_add_signed(self.rng.pick(&[0, 0, 0, 1, -1]))
        } else if addresses && hint.constants.is_empty() && self.rng.percent(15) {
            self.invent_pointer()
        } else {
            self.invent_integer()
        };
        truncate(bits.into(), ty)
    }

    fn invent_integer(&mut self) -> u64 {
        if self.rng.percent(self.temper.zeros) {
            return 0;
        }
        match self.rng.below(10) {
            0..=4 => 1 + self.rng.below(4),
            5 | 6 => self.rng.below(256),
            7 => !self.rng.below(8),
            _ => self.rng.word(),
        }
    }

    fn invent_pointer(&mut self) -> u64 {
        if !self.pointers.is_empty() && self.rng.percent(self.temper.overlaps) {
            return self.rng.pick(&self.pointers) + self.rng.pick(&[0, 0, 0, 0, 8, 16, 4, 1]);
        }
        self.pointers.push(Window::heap(self.pointers.len() as u32).base());
        self.pointers[self.pointers.len() - 1]
    }

    /// As [`invent`](Self::invent), for outside code, which may also know of some slots.
    pub(super) fn invent_from(&mut self, ty: Type, hint: &Hint, known: &[u64]) -> u128 {
        if ty == types::I64 && hint.pointer && !known.is_empty() && self.rng.percent(15) {
            return self.rng.pick(known).into();
        }
        self.invent(ty, hint)
    }
}
