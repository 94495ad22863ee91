//! A Cranelift function as the passes see it.
//!
//! - [`Body`] holds each instruction decoded, with its [`Effect`].
//! - [`Effects`] is the only code that interprets opcodes, memory [`flags`] and [`facts`].
//! - [`Flow`] is the flow graph, with dominators and loops.
//! - [`Target`] is the machine, and what its back end can lower.
//!
//! This crate is internal to `memssa`: its interface changes without notice.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod bits;
mod body;
mod collections;
mod effects;
mod environment;
pub mod facts;
pub mod flags;
mod flow;
mod lowering;
mod size;
mod target;

pub use bits::{constant, mask};
pub use body::{Body, Form, Op};
pub use collections::{Map, recycle};
pub use effects::{
    Bulk, BulkKind, Effect, Effects, Extension, Format, Transfer, exposes_frame, is_annotated,
    reads_context,
};
pub use environment::Environment;
pub use flow::{Edge, Flow, Frontiers, Loop, branches};
pub use size::Size;
pub use target::{BackEnd, Registers, Target};
