//! Runs compiled functions, in this process if they are for the host and under qemu if not.
//!
//! A [`Linker`] lays the functions out in a [`Memory`] that also holds their stack, their symbols
//! and a heap. They run as a coroutine that only ever stops on a signal: a return, a call to the
//! host, a trap, a crash and a timeout differ in the signal and in where it struck. So a [`Cpu`]
//! has only to load some registers and hand them back at the next signal, and all the rest is the
//! same for both.

mod agent;
mod emulator;
mod frames;
mod glue;
mod libcalls;
mod link;
#[cfg(target_os = "linux")]
mod local;
mod memory;
mod program;
mod registers;
mod saved;
#[cfg(test)]
mod tests;

pub use libcalls::compute as compute_libcall;
pub use link::{Entry, Linker};
pub use memory::{HEAP_BYTES, Memory, SYMBOL_BYTES};
pub use program::{HostCall, Outcome, Program, Reply};

use anyhow::Result;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Flags, Value};
use registers::Registers;
use std::fmt;
use std::time::Duration;
use target_lexicon::{Architecture, HOST};

/// Something that executes the code in a [`Memory`].
trait Cpu {
    /// Starts a call that may use this much processor time.
    fn begin(&mut self, memory: &Memory, timeout: Duration) -> Result<()>;

    /// Runs from `registers` to the next signal, and leaves in them where that struck.
    fn resume(&mut self, memory: &mut Memory, registers: &mut Registers) -> Result<Stop>;

    /// Ends the call.
    fn end(&mut self) {}
}

/// Why a [`Cpu`] stopped.
enum Stop {
    /// The code raised the signal with this Linux number.
    Signal(i32),
    TimedOut,
}

/// Why this machine cannot run code for some ISA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// qemu could, but is not installed.
    NoEmulator,
    /// The CPU lacks this feature.
    Feature(&'static str),
    /// No code for this architecture runs on this host.
    Architecture(Architecture),
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoEmulator => {
                write!(f, "{} was not found; install the package qemu-user", emulator::QEMU)
            }
            Self::Feature(name) => write!(f, "this CPU lacks {name}"),
            Self::Architecture(name) => write!(f, "this host cannot run {name} code"),
        }
    }
}

impl std::error::Error for Unavailable {}

/// Says whether this machine can run code for `isa`.
pub fn availability(isa: &dyn TargetIsa) -> Result<(), Unavailable> {
    let architecture = isa.triple().architecture;
    match architecture {
        _ if !cfg!(target_os = "linux") => Err(Unavailable::Architecture(architecture)),
        _ if is_host(isa) => missing_feature(isa).map(Unavailable::Feature).map_or(Ok(()), Err),
        Architecture::Aarch64(_) if emulator::is_installed() => Ok(()),
        Architecture::Aarch64(_) => Err(Unavailable::NoEmulator),
        _ => Err(Unavailable::Architecture(architecture)),
    }
}

fn is_host(isa: &dyn TargetIsa) -> bool {
    isa.triple().architecture == HOST.architecture
}

fn missing_feature(isa: &dyn TargetIsa) -> Option<&'static str> {
    let features = |flags: Vec<Value>| {
        let on = flags.into_iter().filter(|flag| flag.as_bool() == Some(true));
        on.map(|flag| flag.name).filter(|name| name.starts_with("has_")).collect::<Vec<_>>()
    };
    let host = cranelift_native::builder().ok()?.finish(Flags::new(settings::builder())).ok()?;
    let present = features(host.isa_flags());
    features(isa.isa_flags()).into_iter().find(|name| !present.contains(name))
}
