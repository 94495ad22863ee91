//! What the checker reports.

use std::fmt;

/// The ways in which the optimiser can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It panics, fails a self-check, or makes a function that does not verify or compile.
    Failure,
    /// The optimised function behaves differently, or belies a claim of the analyses.
    Difference,
}

/// A bug in the optimiser, or a false fact.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What sort it is.
    pub kind: Kind,
    /// What went wrong.
    pub message: String,
    /// The position of the function that was called, and the seed of its input.
    pub(crate) run: Option<(usize, u64)>,
}

impl Finding {
    pub(crate) fn failure(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Failure, message: message.to_string(), run: None }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
