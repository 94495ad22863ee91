//! Memory SSA for Cranelift IR: construction, clobber queries, updating, checking and printing.
//!
//! All of memory is one variable. A *def* makes a new state of it from the one before, a *use*
//! names the state that it reads, a *phi* merges states at a join, and *live-on-entry* precedes
//! them all. That structure knows nothing of addresses; the [`Walker`] finds which def really
//! *clobbers* a location.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod budget;
mod clobber;
mod graph;
pub mod print;
mod update;
pub mod verify;

pub use budget::Budget;
pub use clobber::{Clobber, RawView, View, Walker};
pub use graph::{Above, Access, Graph, Kind, MemorySsa};
pub use update::{Analysis, Editor, Inserter};
