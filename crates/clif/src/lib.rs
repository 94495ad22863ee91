//! `.clif` files: their text, the syntax of facts, the whole-file driver and the views.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod back_ends;
mod compare;
mod discover;
pub mod disk;
mod emit;
mod error;
mod file;
pub mod metrics;
mod opt_level;
mod optimize;
mod remarks;
mod show;

pub use back_ends::BackEnd;
pub use compare::{Comparison, Measures};
pub use discover::files;
pub use emit::Emit;
pub use error::{Error, Result};
pub use file::{ClifFile, ClifFunction, Comment, Header, Setting, Target, write_function};
pub use opt_level::Compiler;
pub use optimize::{Report, optimizer_with, parse_level, with_shield};
pub use show::{Format, Printer, View};
