//! Whether two locations overlap.
//!
//! The cheap tests come first: class, object, then a constant distance. Only then are the two sums
//! subtracted, to see whether a stride or a range keeps them apart. Answers are never cached, so
//! none can be served with the wrong sign or the wrong size.

use crate::addresses::Atom;
use crate::{Addresses, Location, Oracle};
use cranelift_codegen::ir::types;
use memssa_ir::Size;

/// How two locations are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    /// They share no byte.
    No,
    /// They are the same bytes.
    Must,
    /// They share some bytes, and the second starts this many bytes after the first.
    Overlap(i32),
    /// Nothing is known.
    May,
}

impl Alias {
    /// How far the second starts after the first, if they are known to overlap.
    #[inline]
    pub fn distance(self) -> Option<i32> {
        match self {
            Self::Must => Some(0),
            Self::Overlap(distance) => Some(distance),
            Self::No | Self::May => None,
        }
    }
}

impl Addresses {
    /// Compares two locations whose common terms have the same values in both.
    #[inline]
    pub fn alias(&self, oracle: Oracle<'_>, a: &Location, b: &Location) -> Alias {
        if a.class.excludes(b.class) || a.object.excludes(b.object) {
            return Alias::No;
        }
        let distance = oracle.target().wrap(b.offset.wrapping_sub(a.offset));
        let (Some(a_size), Some(b_size)) = (a.size.bytes(), b.size.bytes()) else {
            return self.alias_unsized(oracle, a, b, distance);
        };
        if a.base != b.base {
            let apart = self.are_apart(oracle, a, b, distance, [a_size.into(), b_size.into()]);
            return if apart { Alias::No } else { Alias::May };
        }
        if distance >= a_size.into() || distance <= -i64::from(b_size) || a_size.min(b_size) == 0 {
            Alias::No
        } else if distance == 0 && a_size == b_size {
            Alias::Must
        } else {
            Alias::Overlap(distance as i32)
        }
    }

    /// Bytes that start after a field has ended miss it, unless they wrap round all of memory,
    /// which only a 32-bit address space makes thinkable.
    fn alias_unsized(
        &self,
        oracle: Oracle<'_>,
        a: &Location,
        b: &Location,
        distance: i64,
    ) -> Alias {
        let follows = |field: &Location, rest: &Location, distance: i64| {
            rest.size == Size::ONWARD
                && field.size.bytes().is_some_and(|size| (size.into()..1 << 32).contains(&distance))
        };
        let apart = a.base == b.base
            && oracle.target().pointer == types::I64
            && (follows(a, b, distance) || follows(b, a, distance.wrapping_neg()));
        if apart { Alias::No } else { Alias::May }
    }

    fn are_apart(
        &self,
        oracle: Oracle<'_>,
        a: &Location,
        b: &Location,
        distance: i64,
        [a_size, b_size]: [i64; 2],
    ) -> bool {
        let is_pointer =
            |base| self.bases[base].atom.is_some() && self.bases[base].most == u64::MAX;
        if is_pointer(a.base) && is_pointer(b.base) && !self.is_extended(a) {
            return false;
        }
        let mut difference = self.combine(oracle, b.base, a.base, -1);

        // The distance lies in a range if every atom does.
        let (mut least, mut greatest) = (i128::from(distance), i128::from(distance));
        for &(atom, scale) in &difference {
            let extreme = i128::from(self.bases[atom].most) * i128::from(scale);
            least = least.saturating_add(extreme.min(0));
            greatest = greatest.saturating_add(extreme.max(0));
        }
        let half = 1i128 << (oracle.target().pointer.bits() - 1);
        if (least >= a_size.into() && greatest < half)
            || (greatest <= (-b_size).into() && least > -half)
        {
            return true;
        }

        // Modulo a power of two it is constant. Other factors of a stride do not survive wrapping.
        let (mut distance, mut zeros) = (distance, oracle.target().pointer.bits().min(62));
        while let Some((atom, scale)) = difference.pop() {
            let mut own_zeros = scale.trailing_zeros();
            if let Some(Atom::Extended { term, bias, bits, .. }) = self.bases[atom].atom {
                // Extensions of `i + 4` and of `i` differ by 4, modulo 2 to the narrow width.
                let partner = difference.iter().enumerate().find_map(
                    |(at, &(other, other_scale))| match self.bases[other].atom {
                        Some(Atom::Extended { term: same, bias, .. })
                            if same == term && other_scale == scale.wrapping_neg() =>
                        {
                            Some((at, bias))
                        }
                        _ => None,
                    },
                );
                if let Some((at, partner_bias)) = partner {
                    difference.remove(at);
                    let gap = i64::from(bias) - i64::from(partner_bias);
                    distance = distance.wrapping_add(gap.wrapping_mul(scale));
                    own_zeros += u32::from(bits);
                }
            }
            zeros = zeros.min(own_zeros);
        }
        let stride = 1i64 << zeros;
        let distance = distance & (stride - 1);
        distance >= a_size && distance + b_size <= stride
    }

    fn is_extended(&self, location: &Location) -> bool {
        matches!(self.bases[location.base].atom, Some(Atom::Extended { .. }))
    }
}
