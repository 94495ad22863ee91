//! The one error type of the crate.

use alloc::string::String;
use core::fmt;
use cranelift_codegen::verifier::VerifierErrors;

/// Why a function was not optimised.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Cranelift's verifier rejects the input. The function is unchanged.
    InvalidFunction(VerifierErrors),
    /// A fact names something that the function lacks, or that it cannot describe. The function
    /// is unchanged.
    InvalidFact(String),
    /// An [edit](crate::analysis::Editor) would make the function invalid, and was not made.
    InvalidEdit(String),
    /// A [self-check](crate::Options::with_self_checks) failed: memssa has a bug, and the function
    /// must not be used.
    SelfCheck(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidFunction(errors) => write!(f, "the function does not verify:\n{errors}"),
            Self::InvalidFact(cause) => write!(f, "invalid fact: {cause}"),
            Self::InvalidEdit(cause) => write!(f, "invalid edit: {cause}"),
            Self::SelfCheck(cause) => write!(f, "bug in memssa: {cause}"),
        }
    }
}

impl core::error::Error for Error {}
