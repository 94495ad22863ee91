//! The optimisation passes and the pipeline that runs them.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod passes;
mod remarks;
mod stats;

pub use passes::{Passes, UnknownPass};
pub use remarks::{Outcome, Remark};
pub use stats::Stats;
