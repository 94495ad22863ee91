//! The extent of an access.

/// How many bytes a location has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size(u32);

impl Size {
    /// Some number of bytes, from the address upwards.
    pub const ONWARD: Self = Self(u32::MAX - 1);
    /// Any bytes of the object, on either side of the address.
    pub const ANYWHERE: Self = Self(u32::MAX);

    /// Exactly `bytes`; a size too large for offset arithmetic counts as unknown.
    #[inline]
    pub fn of(bytes: u64) -> Self {
        if bytes < 1 << 30 { Self(bytes as u32) } else { Self::ONWARD }
    }

    /// The number of bytes, if it is known.
    #[inline]
    pub fn bytes(self) -> Option<u32> {
        (self.0 < Self::ONWARD.0).then_some(self.0)
    }
}
