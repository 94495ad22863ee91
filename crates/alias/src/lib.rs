//! Where an instruction touches memory, and whether two places can overlap.
//!
//! - [`Escapes`] finds the stack slots that nothing else can reach.
//! - [`Addresses`] turns an address into a base and an offset, and compares [`Location`]s.
//! - [`Oracle`] says which places an instruction touches.
//! - [`infer`] sums up a function for its callers.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod addresses;
mod compare;
mod escapes;
mod extent;
pub mod infer;
mod location;
mod oracle;
mod symbols;
mod terms;

pub use addresses::{Address, Addresses, Atom};
pub use compare::Alias;
pub use escapes::{Derived, Escapes, Validity, is_dead_end};
pub use extent::Extent;
pub use location::{Base, Class, Location, Mask, Object};
pub use oracle::{Direction, Oracle, Place};
pub use symbols::Symbols;
pub use terms::{Raw, Shape, Term, Terms, upper_bound};
