//! Reading, writing, optimising and testing `.clif` files.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod call_graph;
mod clif;
mod disk;
mod error;
mod facts;
mod optimize;

pub use clif::{ClifFile, ClifFunction, Comment, Header, Target, write_function};
pub use disk::{decode, save};
pub use error::{Error, Result};
pub use optimize::Report;
