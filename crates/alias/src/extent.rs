//! The bytes of a private slot behind a place.

use crate::{Class, Oracle, Place};
use cranelift_codegen::ir::StackSlot;
use memssa_ir::Size;

/// The bytes of a private slot that an access may touch.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The slot.
    pub slot: StackSlot,
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
    /// It touches exactly those.
    pub is_exact: bool,
}

impl Oracle<'_> {
    /// The extent of `place`, if it is in a private slot.
    #[inline]
    pub fn extent(&self, place: &Place) -> Option<Extent> {
        let Class::Private(slot) = place.class else { return None };
        let size = i64::from(self.func.sized_stack_slots[slot].size);
        let offsets = self.derived(place.address)?.plus(place.offset, place.offset).offsets;
        let Some((least, greatest)) = offsets.filter(|_| place.size != Size::ANYWHERE) else {
            return Some(Extent { slot, start: 0, end: size as u32, is_exact: false });
        };
        let end =
            place.size.bytes().map_or(i64::MAX, |bytes| i64::from(greatest) + i64::from(bytes));
        let is_exact = least == greatest && least >= 0 && end <= size;
        Some(Extent {
            slot,
            start: i64::from(least).clamp(0, size) as u32,
            end: end.clamp(0, size) as u32,
            is_exact,
        })
    }
}
