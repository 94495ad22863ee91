//! The optimisation passes and the pipeline that runs them.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod context;
mod cost;
mod edit;
mod passes;
mod pipeline;
mod proof;

pub use context::{Level, Stats};
pub use passes::gvn::annotate;
pub use pipeline::{
    Keeping, Observer, Outcome, Pass, Passes, Pipeline, Remark, Settings, Stage, UnknownPass,
    inlines, passes_for,
};
