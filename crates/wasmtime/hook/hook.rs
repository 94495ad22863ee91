//! Lets the program that embeds Wasmtime wrap the compilation of each function.
//!
//! `prepare` adds this module to its copy of Wasmtime's compiler. The hook is set at run time, so
//! that a change to memssa does not rebuild Wasmtime.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use std::sync::OnceLock;

pub use wasmtime_environ::CompileError;

/// What Wasmtime would have done with the function.
pub type Compile<'a> = dyn FnMut(&mut Context) -> Result<CompiledCode, CompileError> + 'a;

/// Receives each function, with its target and its symbol, once inlining is over.
pub type Hook =
    fn(&mut Context, &dyn TargetIsa, &str, &mut Compile<'_>) -> Result<CompiledCode, CompileError>;

/// The hook of every engine in the process.
pub static HOOK: OnceLock<Hook> = OnceLock::new();

pub(crate) fn around(
    context: &mut Context,
    isa: &dyn TargetIsa,
    symbol: &str,
    compile: &mut Compile<'_>,
) -> Result<CompiledCode, CompileError> {
    match HOOK.get() {
        Some(hook) => hook(context, isa, symbol, compile),
        None => compile(context),
    }
}
