//! Compiles one function with stock Cranelift.

use crate::catch_panic;
use anyhow::Result;
use cranelift_codegen::ir::{ExternalName, Function};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use std::fmt;
use std::time::Duration;

/// A function and its machine code.
pub struct Compiled {
    /// The function as Cranelift's mid-end left it.
    pub func: Function,
    /// Its code.
    pub code: CompiledCode,
}

/// Cranelift could not compile a function.
#[derive(Clone, Debug)]
pub struct CompileError {
    /// The function's name.
    pub function: String,
    /// What Cranelift said.
    pub cause: String,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cranelift cannot compile {}: {}", self.function, self.cause)
    }
}

impl std::error::Error for CompileError {}

impl Compiled {
    /// Compiles `func`, which must pass the verifier.
    pub fn new(func: Function, isa: &dyn TargetIsa) -> Result<Self, CompileError> {
        Self::build(func, isa, false)
    }

    /// Like [`Compiled::new`], but also keeps the text of [`CompiledCode::vcode`].
    pub fn with_vcode(func: Function, isa: &dyn TargetIsa) -> Result<Self, CompileError> {
        Self::build(func, isa, true)
    }

    fn build(func: Function, isa: &dyn TargetIsa, vcode: bool) -> Result<Self, CompileError> {
        let mut context = Context::for_function(func);
        context.set_disasm(vcode);
        let compile = || match context.compile(isa, &mut Default::default()) {
            Ok(_) => context.take_compiled_code().ok_or_else(|| "it gave no code".to_owned()),
            Err(error) => Err(format!("{:#}", anyhow::Error::new(error.inner))),
        };
        match catch_panic(compile).flatten() {
            Ok(code) => Ok(Self { func: context.func, code }),
            Err(cause) => Err(CompileError { function: context.func.name.to_string(), cause }),
        }
    }

    /// Disassembles the code, with its relocations and trap codes as comments.
    pub fn disassemble(&self, isa: &dyn TargetIsa) -> Result<String> {
        let capstone = isa.to_capstone().map_err(|error| anyhow::anyhow!("{error}"))?;
        self.code.disassemble(Some(&self.func.params), &capstone)
    }

    /// The bytes that its frame takes below the frame pointer: slots, spills, saved registers and
    /// outgoing arguments.
    pub fn frame_size(&self) -> u32 {
        self.code.buffer.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset)
    }
}

/// Spells `name` as CLIF text does, which is how a function's own name is spelt too.
pub(crate) fn spell(func: &Function, name: &ExternalName) -> String {
    let declared = match name {
        ExternalName::User(reference) => func.params.user_named_funcs().is_valid(*reference),
        _ => true,
    };
    name.display(declared.then_some(&func.params)).to_string()
}

/// Runs `work`, and says how much processor time it took this thread. Unlike the time on the wall,
/// that does not grow with the load on the machine.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let start = now();
    let result = work();
    (result, now() - start)
}
