//! The little that memssa needs to know about the machine.

use cranelift_codegen::ir::{Endianness, Type, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::OptLevel;

/// Which of Cranelift's back ends compiles the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum BackEnd {
    X64,
    Aarch64,
    Riscv64,
    S390x,
    /// The interpreter's bytecode, in either width and byte order.
    Pulley,
    /// One that Cranelift has gained since. It is taken to lower only what all the others do.
    Unknown,
}

/// A number of registers for integers, and one for floats and vectors.
pub type Registers = [u32; 2];

/// The machine that code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its back end.
    pub back_end: BackEnd,
    /// The type of an address.
    pub pointer: Type,
    /// The byte order of an access that names none.
    pub order: Endianness,
    /// Whether every processor of this kind has 128-bit vectors, and moves them unaligned.
    pub vectors: bool,
    /// Whether the back end lowers 128-bit vectors at all. On riscv64 they are an extension.
    pub lowers_vectors: bool,
    /// Whether it is an s390x with the instructions that scale an index.
    pub has_mie4: bool,
    /// Whether arithmetic can take an operand from memory, which makes a load almost free.
    pub folds_loads: bool,
    /// Whether Cranelift will run its own mid-end, which simplifies and places all pure code again.
    pub has_mid_end: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self::new(BackEnd::Unknown, types::I64, Endianness::Little)
    }
}

impl Target {
    fn new(back_end: BackEnd, pointer: Type, order: Endianness) -> Self {
        let vectors = matches!(back_end, BackEnd::X64 | BackEnd::Aarch64);
        let lowers_vectors = !matches!(back_end, BackEnd::Riscv64 | BackEnd::Unknown);
        let folds_loads = back_end == BackEnd::X64;
        let (has_mie4, has_mid_end) = (false, false);
        Self {
            back_end,
            pointer,
            order,
            vectors,
            lowers_vectors,
            has_mie4,
            folds_loads,
            has_mid_end,
        }
    }

    /// Describes `isa`.
    pub fn of(isa: &dyn TargetIsa) -> Self {
        let back_end = match isa.name() {
            "x64" => BackEnd::X64,
            "aarch64" => BackEnd::Aarch64,
            "riscv64" => BackEnd::Riscv64,
            "s390x" => BackEnd::S390x,
            "pulley32" | "pulley64" => BackEnd::Pulley,
            _ => BackEnd::Unknown,
        };
        let mut target = Self::new(back_end, isa.pointer_type(), isa.endianness());
        target.has_mid_end = isa.flags().opt_level() != OptLevel::None;
        let has =
            |name| isa.isa_flags().iter().any(|f| f.name == name && f.as_bool() == Some(true));
        target.lowers_vectors |= back_end == BackEnd::Riscv64 && has("has_v");
        target.has_mie4 = back_end == BackEnd::S390x && has("has_mie4");
        target
    }

    /// How many values fit in registers.
    pub fn registers(&self) -> Registers {
        match self.back_end {
            BackEnd::X64 => [14, 16],
            BackEnd::S390x => [13, 32],
            BackEnd::Riscv64 => [24, 32],
            BackEnd::Aarch64 | BackEnd::Unknown => [25, 32],
            BackEnd::Pulley => [30, 32],
        }
    }

    /// How many of them the register allocator takes to survive a call to a callee of this
    /// convention. `catches` says whether it is a `try_call`.
    ///
    /// aarch64 and s390x save only the low half of some float registers, which the allocator cannot
    /// express, so there none survives.
    pub fn saved_registers(&self, callee: CallConv, catches: bool) -> Registers {
        use BackEnd::*;
        use CallConv::*;
        match (self.back_end, callee) {
            (Pulley, _) | (_, Tail | PreserveAll) | (X64 | Aarch64, Winch) if catches => [0, 0],
            (_, PreserveAll) => self.registers(),
            (X64, Winch) => [0, 0],
            (X64, WindowsFastcall) => [7, 10],
            (X64, _) => [5, 0],
            (Aarch64, Winch) => [1, 0],
            (Aarch64 | Unknown, _) => [10, 0],
            (Riscv64, _) => [11, 11],
            (S390x, Tail) => [6, 0],
            (S390x, _) => [8, 0],
            (Pulley, _) => [14, 0],
        }
    }

    /// Whether a direct call that comes back, to a callee that is not `colocated`, leaves the
    /// bytecode for the host. Any other call is to bytecode.
    pub fn calls_host_if_far(&self) -> bool {
        self.back_end == BackEnd::Pulley
    }

    /// Reduces an offset modulo the pointer width, keeping its sign.
    #[inline]
    pub fn wrap(&self, offset: i64) -> i64 {
        if self.pointer == types::I64 { offset } else { i64::from(offset as i32) }
    }
}
