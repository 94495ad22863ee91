//! Checks memssa from the outside: a generator of programs, two engines that compare a program with
//! its optimised form, and a reducer for what they find.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod back_ends;
mod claims;
mod declared;
mod differ;
mod evidence;
mod finding;
mod generate;
mod interpret;
mod native;
mod optimised;
mod placements;
mod program;
mod reduce;
mod rng;
pub mod targets;

pub use differ::Checker;
pub use evidence::Evidence;
pub use finding::{Finding, Kind};
pub use generate::Engine;
pub use interpret::Stop;
pub use program::Program;
pub use reduce::Reduced;

type Map<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;
