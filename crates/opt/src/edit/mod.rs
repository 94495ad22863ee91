//! Ways to change a function that several passes share.

pub mod chunks;
pub mod coerce;
pub mod divide;
pub mod duplicate;
pub mod emit;
pub mod fold;
pub mod libcalls;
pub mod pulley;
pub mod rebase;
pub mod recipe;
pub mod straighten;
pub mod variables;
pub mod veil;

#[cfg(test)]
mod tests;
