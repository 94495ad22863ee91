//! A set of bytes that will be overwritten, or die, before anything can see them.

use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::StackSlot;
use memssa_alias::{Addresses, Alias, Class, Location, Mask, Object, Oracle};
use memssa_ir::{Size, Target};

/// When the set is full, the range that is overwritten furthest off is forgotten.
const CAPACITY: usize = 24;

#[derive(Default)]
pub struct Overwritten {
    /// Each has a known size. Neighbours with the same base are merged.
    pub ranges: Vec<Location>,
    pub extra: Extra,
}

/// The part of the set that is not ranges.
#[derive(Clone, Copy, Default)]
pub struct Extra {
    /// The escaped slots that nothing reads before the function returns. Escapes share the bits.
    dying: u64,
    /// A libcall's fault cannot be left to what writes some range: that may go itself, or lies past
    /// a call that acts.
    pub is_unproven: bool,
}

fn bit(slot: StackSlot) -> u64 {
    1 << (slot.as_u32() % 64)
}

/// The bytes of `other`, counted from the start of `origin`, if both have the same base.
#[inline]
fn relative(target: &Target, origin: &Location, other: &Location) -> Option<Range<i64>> {
    let start = (origin.base == other.base)
        .then(|| target.wrap(other.offset.wrapping_sub(origin.offset)))?;
    Some(start..start.checked_add(other.size.bytes()?.into())?)
}

fn length(location: &Location) -> i64 {
    location.size.bytes().unwrap_or(0).into()
}

/// The bytes `part` of `origin`, which may extend beyond it.
fn slice(target: &Target, origin: &Location, part: Range<i64>) -> Location {
    let offset = target.wrap(origin.offset.wrapping_add(part.start));
    Location { offset, size: Size::of((part.end - part.start) as u64), ..*origin }
}

/// `range` without a region, which was claimed on only some paths.
fn untagged(range: &Location) -> Location {
    Location {
        class: if range.class.is_traced() { range.class } else { Class::Untagged },
        ..*range
    }
}

impl Overwritten {
    #[inline]
    pub fn clear(&mut self) {
        self.assign(&[], Extra::default());
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.extra.dying == 0
    }

    #[inline]
    pub fn assign(&mut self, ranges: &[Location], extra: Extra) {
        self.ranges.clear();
        self.ranges.extend_from_slice(ranges);
        self.extra = extra;
    }

    pub fn leave_function(&mut self) {
        self.assign(&[], Extra { dying: u64::MAX, is_unproven: false });
    }

    pub fn is_dying(&self, slot: StackSlot) -> bool {
        self.extra.dying & bit(slot) != 0
    }

    #[inline]
    pub fn intersect(&mut self, oracle: Oracle<'_>, theirs: &[Location], extra: Extra) {
        // Bytes that are overwritten on one side and die on the other are unseen on both.
        let dies = |range: &Location, dying: u64| matches!(range.object, Object::Slot(slot) if dying & bit(slot) != 0 && !oracle.escapes.is_exposed(slot));
        let (target, dying) = (oracle.target(), self.extra.dying);
        self.extra.dying &= extra.dying;
        self.extra.is_unproven |= extra.is_unproven;
        self.ranges.retain_mut(|ours| {
            if dies(ours, extra.dying) {
                *ours = untagged(ours);
                return true;
            }
            let common = theirs.iter().find_map(|other| {
                let bytes = relative(target, ours, other)?;
                let part = bytes.start.max(0)..bytes.end.min(length(ours));
                (!part.is_empty()).then(|| slice(target, &ours.merged_with(other), part))
            });
            common.inspect(|common| *ours = *common).is_some()
        });
        theirs
            .iter()
            .filter(|range| dies(range, dying))
            .for_each(|range| self.write(target, &untagged(range)));
    }

    /// Takes out everything in these classes.
    #[inline]
    pub fn expose(&mut self, classes: Mask) {
        if classes != Mask::NONE {
            self.ranges.retain(|range| !range.mask().meets(classes));
            self.extra.dying = 0;
            self.extra.is_unproven &= !classes.covers(Mask::VISIBLE);
        }
    }

    /// Takes out whatever `read` may see.
    pub fn read(&mut self, oracle: Oracle<'_>, addresses: &Addresses, read: &Location) {
        match read.object {
            Object::Unknown => self.extra.dying = 0,
            Object::Slot(slot) => self.extra.dying &= !bit(slot),
            Object::Outside | Object::Symbol(_) => {}
        }
        let target = oracle.target();
        for at in (0..self.ranges.len()).rev() {
            let range = self.ranges[at];
            if addresses.alias(oracle, &range, read) == Alias::No {
                continue;
            }
            self.ranges.remove(at);
            if let Some(seen) = relative(target, &range, read) {
                let rest = [0..seen.start, seen.end..length(&range)]
                    .into_iter()
                    .filter(|part| !part.is_empty());
                rest.for_each(|part| self.add(slice(target, &range, part)));
            }
        }
    }

    /// Adds bytes that are certain to be written.
    pub fn write(&mut self, target: &Target, written: &Location) {
        let mut merged = *written;
        self.ranges.retain(|range| {
            let is_alike = (range.class, range.object) == (merged.class, merged.object);
            let touching = relative(target, &merged, range)
                .filter(|other| other.start <= length(&merged) && other.end >= 0);
            let Some(other) = touching.filter(|_| is_alike && merged.size.bytes().is_some()) else {
                return true;
            };
            merged = slice(target, &merged, other.start.min(0)..other.end.max(length(&merged)));
            false
        });
        self.add(merged);
    }

    fn add(&mut self, range: Location) {
        if self.ranges.len() == CAPACITY {
            self.ranges.remove(0);
        }
        self.ranges.extend(range.size.bytes().map(|_| range));
    }

    /// `location` without the bytes at either end that are in the set.
    pub fn uncovered(&self, target: &Target, location: &Location) -> Range<u32> {
        let Some(size) = location.size.bytes() else { return 0..u32::MAX };
        let (mut start, mut end) = (0, i64::from(size));
        for covered in self.ranges.iter().filter_map(|range| relative(target, location, range)) {
            if covered.contains(&start) {
                start = covered.end.min(end);
            } else if covered.contains(&(end - 1)) {
                end = covered.start.max(start);
            }
        }
        start as u32..end as u32
    }
}
