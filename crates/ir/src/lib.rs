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
pub mod call_graph;
mod collections;
mod effects;
mod environment;
pub mod facts;
pub mod flags;
mod flow;
mod kinds;
mod line;
mod lowering;
mod size;
mod target;
pub mod text;

pub use bits::{access_offset, is_word, mask, signed};
pub use body::{Body, Form, Op};
pub use collections::{Map, recycle};
pub use effects::{Bulk, BulkKind, Effects, Transfer, bulk_kind, is_annotated};
pub use environment::Environment;
pub use flow::{Edge, Flow, Frontiers, Loop, Scopes, Undoable, branches};
pub use kinds::{Effect, Extension, Format};
pub use line::{direct_callee, exposes_frame, has_stack_limit, reads_context};
pub use lowering::{hides_a_clobber, pack_arguments, passes_struct};
pub use size::Size;
pub use target::{BackEnd, Registers, Target};
