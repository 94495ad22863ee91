//! What an instruction does to memory, where, and whether two places can overlap.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod facts;

/// A hash map whose behaviour does not vary between runs.
pub type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
