//! Objects, disassembly and execution for x86-64 and aarch64.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

mod compile;
mod exec;
mod line;
mod object;
mod panics;
mod spills;

pub use compile::{CompileError, Compiled, timed};
pub use cranelift_native::builder as host_isa_builder;
pub use exec::{
    Entry, HEAP_BYTES, HostCall, Linker, Memory, Outcome, Program, Reply, SYMBOL_BYTES,
    Unavailable, availability, compute_libcall,
};
pub use object::write_object;
pub use panics::catch_panic;
