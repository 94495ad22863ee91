//! Objects, disassembly and execution for x86-64 and aarch64.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod panics;

pub use cranelift_native::builder as host_isa_builder;
pub use panics::catch_panic;
