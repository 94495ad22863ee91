//! The little that memssa needs to know about the machine.

use cranelift_codegen::ir::{Endianness, Type, types};
use cranelift_codegen::isa::TargetIsa;

/// The machine that code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The type of an address.
    pub pointer: Type,
    /// The byte order of an access that names none.
    pub order: Endianness,
    /// Whether every processor of this kind has 128-bit vectors, and moves them unaligned.
    pub vectors: bool,
    /// Whether arithmetic can take an operand from memory, which makes a load almost free.
    pub folds_loads: bool,
    /// How many integer values fit in registers.
    pub int_registers: u32,
    /// How many of those survive a call.
    pub saved_int_registers: u32,
    /// How many floats and vectors fit in registers.
    pub float_registers: u32,
    /// How many of those survive a call.
    pub saved_float_registers: u32,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            pointer: types::I64,
            order: Endianness::Little,
            vectors: false,
            folds_loads: false,
            int_registers: 25,
            saved_int_registers: 10,
            float_registers: 32,
            saved_float_registers: 8,
        }
    }
}

impl Target {
    /// Describes `isa`.
    pub fn of(isa: &dyn TargetIsa) -> Self {
        let plain =
            Self { pointer: isa.pointer_type(), order: isa.endianness(), ..Self::default() };
        match isa.name() {
            "x64" => Self {
                vectors: true,
                folds_loads: true,
                int_registers: 14,
                saved_int_registers: 5,
                float_registers: 16,
                saved_float_registers: 0,
                ..plain
            },
            "aarch64" => Self { vectors: true, ..plain },
            _ => plain,
        }
    }

    /// Reduces an offset modulo the pointer width, keeping its sign.
    #[inline]
    pub fn wrap(&self, offset: i64) -> i64 {
        if self.pointer == types::I64 { offset } else { i64::from(offset as i32) }
    }
}
