//! Places in memory, and the cheap summaries by which most pairs are told apart.

use core::ops::{BitAnd, BitOr, BitOrAssign};
use cranelift_codegen::ir::{AliasRegion, StackSlot};
use cranelift_entity::entity_impl;
use memssa_ir::Size;

/// The symbolic part of an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Base(u32);
entity_impl!(Base, "base");

impl Base {
    /// The base of a constant address.
    pub const ZERO: Self = Self(0);
}

/// A set of alias classes. Surplus classes share bits, which costs only precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(u64);

impl Mask {
    /// No memory.
    pub const NONE: Self = Self(0);
    /// All memory that any pointer may reach.
    pub const SHARED: Self = Self(0xffff_ffff);
    /// The rest: private slots, and what exclusive arguments point to.
    pub const PRIVATE: Self = Self(!Self::SHARED.0);
    const EXCLUSIVE: Self = Self(1 << 63);
    /// All memory but private slots, which is what can be seen once the function stops.
    pub const VISIBLE: Self = Self(Self::SHARED.0 | Self::EXCLUSIVE.0);
    /// The regions that the function does not declare, which only untagged accesses can touch.
    pub const UNNAMED_REGION: Self = Self(1 << 31);
    /// All memory.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether the two have a class in common.
    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether every class of `other` is in this set.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

impl BitOr for Mask {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Mask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Mask {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// The part of memory that an access is confined to, whatever its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Anywhere in shared memory.
    Untagged,
    /// One alias region.
    Region(AliasRegion),
    /// A slot that only this function's own accesses and calls can name.
    Private(StackSlot),
    /// What the exclusive argument with this index points to, if likewise nothing else can name it.
    Exclusive(u32),
}

impl Class {
    /// The bits that stand for this class.
    #[inline]
    pub fn mask(self) -> Mask {
        match self {
            Self::Untagged => Mask::SHARED,
            Self::Region(region) => Mask(1 << (region.as_u32() % 31)),
            Self::Private(slot) => Mask(1 << (32 + slot.as_u32() % 31)),
            Self::Exclusive(_) => Mask::EXCLUSIVE,
        }
    }

    /// The region, if it is one.
    #[inline]
    pub fn region(self) -> Option<AliasRegion> {
        match self {
            Self::Region(region) => Some(region),
            _ => None,
        }
    }

    /// Whether it follows from how the address is computed, whatever the flags say.
    #[inline]
    pub fn is_traced(self) -> bool {
        matches!(self, Self::Private(_) | Self::Exclusive(_))
    }

    /// Whether no byte is in both.
    #[inline]
    pub fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Untagged, Self::Region(_)) | (Self::Region(_), Self::Untagged) => false,
            _ => self != other,
        }
    }
}

/// What an address points into, judging by how it was computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// Anything.
    Unknown,
    /// Something that existed before this function's frame did.
    Outside,
    /// A stack slot.
    Slot(StackSlot),
    /// A symbol that overlaps no other, numbered within the function.
    Symbol(u32),
}

impl Object {
    /// Whether no byte is in both.
    #[inline]
    pub fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => false,
            (Self::Outside, Self::Symbol(_)) | (Self::Symbol(_), Self::Outside) => false,
            _ => self != other,
        }
    }
}

/// Some bytes of memory. Locations compare only within the [`Addresses`](crate::Addresses) that
/// made them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The symbolic part of the address.
    pub base: Base,
    /// The constant part, modulo the pointer width.
    pub offset: i64,
    /// The extent.
    pub size: Size,
    /// The class that the access claims.
    pub class: Class,
    /// The object that the address implies.
    pub object: Object,
}

impl Location {
    /// Any bytes outside the private slots.
    pub const ANY_SHARED: Self = Self {
        base: Base::ZERO,
        offset: 0,
        size: Size::ANYWHERE,
        class: Class::Untagged,
        object: Object::Unknown,
    };

    /// The classes that may share a byte with it.
    #[inline]
    pub fn mask(&self) -> Mask {
        self.class.mask()
    }

    /// These bytes, with only the claims that `other`, the same address on another path, makes too.
    #[must_use]
    pub fn merged_with(&self, other: &Self) -> Self {
        let class = if self.class == other.class { self.class } else { Class::Untagged };
        let object = if self.object == other.object { self.object } else { Object::Unknown };
        Self { class, object, ..*self }
    }

    /// Wherever the same access might be in another iteration of a loop.
    #[must_use]
    pub fn widened(&self) -> Self {
        Self { base: Base::ZERO, offset: 0, size: Size::ANYWHERE, ..*self }
    }
}
