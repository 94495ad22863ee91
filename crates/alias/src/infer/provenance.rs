//! What inference knows of one value.

/// The arguments that are told apart. Later ones count as foreign and as captured.
pub const TRACKED: usize = 16;

/// Where a pointer may have come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Provenance {
    /// A bit for each tracked argument, one for this function's own frame, one for the rest, and
    /// one for a negation.
    pub sources: u32,
    /// Its distance from its source, if that is always the same.
    pub offset: Option<i16>,
}

impl Provenance {
    pub const FRAME: Self = Self { sources: 1 << TRACKED, offset: Some(0) };
    pub const FOREIGN: Self = Self { sources: 2 << TRACKED, offset: None };

    /// Something that may be minus an address, so that adding it can turn a pointer into a length.
    pub const NEGATED: Self = Self { sources: Self::FOREIGN.sources | 4 << TRACKED, offset: None };

    pub fn join(self, other: Self) -> Self {
        if self.sources == 0 || other.sources == 0 {
            return if self.sources == 0 { other } else { self };
        }
        let offset = self.offset.filter(|_| self.offset == other.offset);
        Self { sources: self.sources | other.sources, offset }
    }

    #[inline]
    pub fn plus(self, constant: impl FnOnce() -> Option<i64>) -> Self {
        let offset = || self.offset?.checked_add(constant()?.try_into().ok()?);
        Self { offset: offset(), ..self }
    }

    pub fn is_only_foreign(self) -> bool {
        self.sources != 0 && self.sources & !Self::NEGATED.sources == 0
    }

    /// Whether adding it to a pointer leaves that in its own object.
    pub fn is_index(self) -> bool {
        self.sources == Self::FOREIGN.sources
    }

    pub fn arguments(self) -> u16 {
        self.sources as u16
    }
}

pub fn each_bit(bits: u16) -> impl Iterator<Item = usize> {
    let rest = core::iter::successors(Some(bits), |&bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}
