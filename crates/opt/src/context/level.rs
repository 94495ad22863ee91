//! How much to inline.

/// How hard to optimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// One function at a time. The code makes the same calls.
    #[default]
    O1,
    /// Also inlines where that leaves the code no larger than Cranelift alone makes it.
    O2,
    /// Also inlines wherever that pays at run time.
    O3,
}

/// What the inliner is to go by, in one function.
#[derive(Clone, Copy, Default)]
pub struct InlineSettings {
    /// The level.
    pub level: Level,
    /// The function may come to call itself, so its frame must not grow much.
    pub may_recurse: bool,
}
