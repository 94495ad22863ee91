//! Reading, writing, optimising and testing `.clif` files.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod back_ends;
pub mod call_graph;
mod clif;
mod compare;
mod cycles;
mod disk;
mod emit;
mod error;
mod execute;
mod facts;
mod metrics;
mod optimize;
mod remarks;
pub mod runner;
mod show;

pub use back_ends::BackEnd;
pub use clif::{ClifFile, ClifFunction, Comment, Header, Target, write_function};
pub use compare::{Comparison, Measures};
pub use disk::{decode, save};
pub use emit::Emit;
pub use error::{Error, Result};
pub use execute::{Event, Executable};
pub use optimize::Report;
pub use show::{Format, View};
