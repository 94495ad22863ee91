//! A mid-end for Cranelift, built on memory SSA.
//!
//! memssa sits between a frontend and an unmodified Cranelift, and takes the place of Cranelift's
//! own optimiser. Leave `opt_level` at `none`, its default: the output is right at every level, but
//! fastest at that one, to compile and to run. A higher [`Level`] also inlines.
//!
//! # With a `Module`
//!
//! Wrap the module in an [`OptimizingModule`], and use that wherever you used the module.
//!
//! ```
//! use cranelift_jit::{JITBuilder, JITModule};
//! use cranelift_module::{Linkage, Module, default_libcall_names};
//!
//! let builder = JITBuilder::new(default_libcall_names())?;
//! let mut module = memssa::OptimizingModule::new(JITModule::new(builder));
//!
//! let mut ctx = module.make_context();
//! ctx.func = cranelift_reader::parse_functions(
//!     "function %f(i64, i32) -> i32 {
//!      block0(v0: i64, v1: i32):
//!          store v1, v0
//!          store v1, v0+4
//!          v2 = load.i32 v0
//!          return v2
//!      }",
//! )?
//! .remove(0);
//! let id = module.declare_function("f", Linkage::Export, &ctx.func.signature)?;
//! module.define_function(id, &mut ctx)?;
//! module.inner_mut().finalize_definitions()?;
//! assert_eq!(module.stats().loads_removed(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # With a `Context`
//!
//! Keep an [`Optimizer`] for each thread, and run it just before `Context::compile`: after any
//! inlining of your own, and never on a function that will be inlined later.
//!
//! ```
//! # use memssa::cranelift_codegen::{Context, settings};
//! # let isa = cranelift_native::builder()?.finish(settings::Flags::new(settings::builder()))?;
//! # let text = "function %f(i64) {\nblock0(v0: i64):\nstore v0, v0\nreturn\n}";
//! # let mut ctx = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
//! let mut optimizer = memssa::Optimizer::default();
//! optimizer.run(&mut ctx, &*isa)?;
//! ctx.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What it assumes
//!
//! What C and Rust compilers do: plain accesses are free of data races, an address derived from a
//! stack slot or a symbol stays inside it, and two symbols of the module do not overlap.
//!
//! CLIF has no `volatile`, so **a polled flag, a `setjmp` or a stack that a collector scans must be
//! declared**, in the module's [`Facts`] or in one function's [`FunctionFacts`]. Facts can also
//! allow more: a load survives a call that is known not to write it.
//!
//! ```
//! use memssa::{CallFacts, Optimizer};
//! use memssa::cranelift_codegen::ir::UserExternalName;
//!
//! const INTERRUPT_FLAGS: u32 = 7; // The `user_id` of an alias region.
//! let (sine, setjmp) = (UserExternalName::new(0, 1), UserExternalName::new(0, 2));
//!
//! let mut optimizer = Optimizer::default();
//! optimizer
//!     .facts_mut()
//!     .volatile_region(INTERRUPT_FLAGS)
//!     .callee(setjmp, CallFacts::default().returns_twice())
//!     .callee(sine, CallFacts::default().pure().always_returns());
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! | --- | --- |
//! | choose a level or passes, or bisect a wrong rewrite | [`Options`] |
//! | count what was done | [`Stats`] |
//! | learn why a load or store stayed | [`Remark`] |
//! | write a pass on the memory SSA | [`analysis`] |
//!
//! # Features
//!
//! `module`, on by default, provides [`OptimizingModule`]. It needs `std`, as `cranelift-module`
//! does. Without it the crate needs only `alloc`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod analysis;
mod error;
mod infer;
#[cfg(feature = "module")]
mod module;
mod optimizer;
mod options;
mod validate;

pub use cranelift_codegen;
#[cfg(feature = "module")]
pub use cranelift_module;
pub use error::Error;
pub use infer::Definition;
pub use memssa_ir::facts::{CallFacts, Facts, FunctionFacts, Learnt, Name};
pub use memssa_opt::{Level, Outcome, Pass, Passes, Remark, Stats, UnknownPass};
#[cfg(feature = "module")]
pub use module::{ModuleFunction, OptimizingModule};
pub use optimizer::Optimizer;
pub use options::Options;
