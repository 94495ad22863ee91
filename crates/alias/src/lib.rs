//! What an instruction does to memory, where, and whether two places can overlap.
//!
//! - [`Effects`] is the only code that interprets opcodes, memory flags and [`facts`].
//! - [`Body`] holds each instruction decoded, with its effect.
//! - [`Slots`] finds the stack slots that nothing else can reach.
//! - [`Addresses`] turns an address into a base and an offset, and compares [`Location`]s.
//! - [`Oracle`] holds the first three, and says which locations an instruction touches.
//! - [`Target`] says what the back end can lower, and which registers a call leaves alone.
//! - [`infer`] sums up a function for its callers.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod addresses;
mod body;
mod callees;
mod compare;
mod effects;
pub mod facts;
pub mod flags;
pub mod infer;
mod location;
mod lowering;
mod oracle;
mod slots;
mod symbols;
mod target;
mod terms;

pub use addresses::{Address, Addresses, Atom, Base};
pub use body::{Body, Form, Op};
pub use compare::Alias;
pub use effects::{Bulk, BulkKind, Effect, Effects, Extension, Format, Transfer};
pub use location::{Class, Location, Mask, Object, Size};
pub use oracle::{Direction, Environment, Oracle, Place};
pub use slots::{Derived, Slots, is_dead_end};
pub use target::{BackEnd, Registers, Target};
pub use terms::{Raw, Shape, Term, Terms, constant, upper_bound};

/// A hash map whose behaviour does not vary between runs.
pub type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;

/// Empties a reused map. Clearing costs its capacity, so one that a huge function left behind is
/// dropped rather than paid for by every small function after it.
pub fn recycle<K, V>(map: &mut Map<K, V>) {
    if map.capacity() > 1024 && map.capacity() > 16 * map.len() {
        *map = Map::default();
    } else {
        map.clear();
    }
}
