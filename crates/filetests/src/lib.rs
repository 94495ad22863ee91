//! Runs filetests, and executes the functions of a `.clif` file.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod execute;
pub mod runner;

pub use execute::{Event, Executable};
