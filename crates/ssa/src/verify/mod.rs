//! Checks of the memory SSA and of clobber answers. They return errors, and work in release builds.
//!
//! They share no logic with what they check: control flow comes from Cranelift's own analyses, and
//! states are followed instruction by instruction. They trust only the alias oracle.

mod clobbers;
mod structure;
#[cfg(test)]
mod tests;

pub use clobbers::{check_answer, check_clobbers, check_uses};
pub use structure::{check_body, check_structure};

use alloc::string::String;

/// What is wrong.
pub type Verdict = Result<(), String>;

/// Fails the check with a formatted message unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(alloc::format!($($message)+));
        }
    };
}
use ensure;
