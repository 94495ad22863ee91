//! The registers of stopped code, where Linux puts them in a signal's `ucontext_t`.

use cranelift_codegen::isa::TargetIsa;
use std::ops::{Index, IndexMut, Range};
use target_lexicon::Architecture;

/// A register, as the index of its 64-bit word in a `ucontext_t`.
pub(super) type Register = usize;

/// What differs between the two architectures.
pub(super) struct Abi {
    /// The words of a `ucontext_t` that hold registers which a call may preserve.
    words: &'static [Range<usize>],
    /// A word to clear, so that the kernel takes no register from anywhere else.
    terminator: Option<usize>,
    /// Where the register with this number in DWARF belongs, unless no exception preserves it.
    pub register: fn(usize) -> Option<Register>,
    pub pc: Register,
    pub sp: Register,
    pub fp: Register,
    pub arguments: [Register; 2],
    /// Where an exception handler finds its payload.
    pub payload: [Register; 2],
    /// The bytes that a call instruction pushes.
    pub call_pushes: u64,
    /// An undefined instruction.
    pub undefined: &'static [u8],
    /// A return instruction.
    pub ret: &'static [u8],
}

pub(super) const X86_64: Abi = Abi {
    words: &[Range { start: 5, end: 22 }],
    terminator: None,
    register: |number| {
        [18, 17, 19, 16, 14, 13, 15, 20, 5, 6, 7, 8, 9, 10, 11, 12].get(number).copied()
    },
    pc: 21,
    sp: 20,
    fp: 15,
    arguments: [13, 14],
    payload: [18, 17],
    call_pushes: 8,
    undefined: &[0x0f, 0x0b],
    ret: &[0xc3],
};

pub(super) const AARCH64: Abi = Abi {
    words: &[23..56, 60..124],
    // The header of the record after the vector registers, which may repeat them for SVE.
    terminator: Some(124),
    register: |number| match number {
        0..=30 => Some(23 + number),
        64..=95 => Some(60 + 2 * (number - 64)),
        _ => None,
    },
    pc: 55,
    sp: 54,
    fp: 52,
    arguments: [23, 24],
    payload: [23, 24],
    call_pushes: 0,
    undefined: &[0; 4],
    ret: &0xd65f_03c0_u32.to_le_bytes(),
};

impl Abi {
    pub fn of(isa: &dyn TargetIsa) -> &'static Self {
        if isa.triple().architecture == Architecture::X86_64 { &X86_64 } else { &AARCH64 }
    }

    /// How many words at the start of a `ucontext_t` cover all that we touch.
    pub fn context_words(&self) -> usize {
        self.terminator.unwrap_or(self.pc) + 1
    }
}

/// A value for each register.
#[derive(Clone)]
pub(super) struct Registers {
    pub abi: &'static Abi,
    words: [u64; 124],
}

impl Registers {
    pub fn zeroed(abi: &'static Abi) -> Self {
        Self { abi, words: [0; _] }
    }

    /// Trades these registers for those of `context`.
    pub fn exchange(&mut self, context: &mut [u64]) {
        for words in self.abi.words {
            self.words[words.clone()].swap_with_slice(&mut context[words.clone()]);
        }
        if let Some(terminator) = self.abi.terminator {
            context[terminator] = 0;
        }
    }
}

impl Index<Register> for Registers {
    type Output = u64;

    fn index(&self, register: Register) -> &u64 {
        &self.words[register]
    }
}

impl IndexMut<Register> for Registers {
    fn index_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.words[register]
    }
}
