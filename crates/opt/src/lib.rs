//! The optimisation passes and the pipeline that runs them.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod chunks;
mod coerce;
mod copies;
mod dce;
mod dse;
mod duplicate;
mod emit;
mod growth;
mod gvn;
mod licm;
mod log;
mod long_blocks;
mod passes;
mod pipeline;
mod pre;
mod pressure;
mod remarks;
mod rotate;
mod shield;
mod slots;
mod stats;
mod survey;
mod thread;
mod variables;
mod veil;
mod widen;

pub use gvn::annotate;
pub use passes::{Passes, UnknownPass};
pub use pipeline::{Observer, Pipeline, Settings, Stage};
pub use remarks::{Outcome, Remark};
pub use stats::Stats;
