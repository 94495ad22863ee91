//! Why each load and store went or stayed.

use cranelift_codegen::ir::{Inst, SourceLoc};

/// What became of one load or store of the input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The load or store, as the input named it.
    pub inst: Inst,
    /// Its source location.
    pub srcloc: SourceLoc,
    /// What became of it.
    pub outcome: Outcome,
}

/// What became of a load or store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It no longer runs where it stood.
    #[non_exhaustive]
    Removed {
        /// The rewrite that removed or moved it, as [`Stats::counters`](crate::Stats::counters)
        /// names it.
        rewrite: &'static str,
    },
    /// It is still there.
    #[non_exhaustive]
    Kept {
        /// Why, as a phrase.
        reason: &'static str,
        /// The instruction in the way, and its source location, if one is to blame.
        blocker: Option<(Inst, SourceLoc)>,
    },
}
