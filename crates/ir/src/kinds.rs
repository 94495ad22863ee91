//! The kinds of effect, and the layout of the bytes that an access moves.

use crate::Size;
use cranelift_codegen::ir::{Endianness, Type, types};

/// What an instruction does, besides defining its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing. Its results depend only on its operands.
    Pure,
    /// Nothing, but its result may differ each time: it reads the pinned register.
    Unstable,
    /// It picks a successor.
    Branch,
    /// It may trap, depending only on its operands. Shared memory is visible at a trap.
    Trap,
    /// It leaves the function, whose caller sees shared memory.
    Return,
    /// A plain load; see [`Body::transfer`](crate::Body::transfer).
    Load,
    /// A plain store; see [`Body::transfer`](crate::Body::transfer).
    Store,
    /// A load or store that must stay as it is. Its bytes may change at any time.
    Volatile,
    /// A memory libcall; see [`Body::bulk`](crate::Body::bulk).
    Bulk,
    /// Any other call; see [`Body::behaviour`](crate::Body::behaviour).
    Call,
    /// It reads and writes all shared memory, and may not come back.
    Barrier,
}

/// How a load widens what it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extension {
    /// It does not.
    None,
    /// With zeros, in each lane.
    Zero,
    /// With the sign, in each lane.
    Sign,
}

/// How a value is laid out in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    /// The type of the bytes, before a load extends them or after a store truncates them.
    pub ty: Type,
    /// Their order, resolved against the target.
    pub order: Endianness,
}

impl Format {
    /// The number of bytes; unknown for a dynamic vector.
    #[inline]
    pub fn size(&self) -> Size {
        match self.ty {
            types::I64 => Size::of(8),
            types::I32 => Size::of(4),
            ty if ty.is_dynamic_vector() => Size::ONWARD,
            ty => Size::of(ty.bytes().into()),
        }
    }
}
