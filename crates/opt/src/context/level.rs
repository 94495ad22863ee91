//! How hard to optimise.

/// How hard to optimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// One function at a time. The code makes the same calls.
    #[default]
    O1,
    /// Also inlines where that leaves the code no larger than Cranelift alone makes it.
    O2,
    /// Also inlines, and copies loops, wherever that pays at run time.
    O3,
}
