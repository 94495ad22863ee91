//! Memory SSA for Cranelift, and the optimisations that it makes possible.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod analysis;
mod error;
mod infer;
mod optimizer;
mod options;
mod validate;

pub use cranelift_codegen;
pub use error::Error;
pub use memssa_alias::facts::{CallFacts, Facts, FunctionFacts, Name};
pub use memssa_opt::{Outcome, Passes, Remark, Stats, UnknownPass};
pub use optimizer::{Definition, Optimizer};
pub use options::Options;
