//! Calls a linked function, and answers its calls to the host until it ends.

use super::frames::Code;
use super::glue::{self, CELL};
use super::registers::{Abi, Registers};
use super::{Cpu, Entry, Memory, Stop, libcalls};
use anyhow::{Context, Result, ensure};
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::{AbiParam, LibCall, Signature, TrapCode, Type};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

/// Linked functions, ready to call. Its memory lasts from one call to the next.
pub struct Program {
    // The processor must go before the memory that it uses.
    pub(super) cpu: Box<dyn Cpu>,
    pub(super) memory: Memory,
    pub(super) abi: &'static Abi,
    pub(super) code: Code,
    pub(super) imports: Vec<Import>,
    pub(super) trampolines: HashMap<Signature, usize>,
    pub(super) symbols: BTreeMap<String, u64>,
}

/// A callee that the program does not define.
pub(super) struct Import {
    pub name: String,
    pub signature: Signature,
    pub libcall: Option<LibCall>,
    /// The index of the function that stands for it.
    pub stub: usize,
}

/// A call from compiled code to a callee that the program does not define.
pub struct HostCall<'a> {
    /// The callee, spelt as in CLIF: `%name` or `u0:3`.
    pub name: &'a str,
    /// Its signature.
    pub signature: &'a Signature,
    /// Its arguments.
    pub arguments: &'a [DataValue],
    /// The type and address of every entry in the stack maps of this call and of those around it.
    pub roots: &'a [(Type, u64)],
    /// The program's memory.
    pub memory: &'a mut Memory,
}

/// How the host answers a [`HostCall`].
#[derive(Clone, Debug)]
pub enum Reply {
    /// Return these values, whose sizes must be those of the signature.
    Return(Vec<DataValue>),
    /// Unwind to the innermost `try_call` with a handler for the tag, or a default one.
    Throw {
        /// The number in `tagN`.
        tag: u32,
        /// What the handler gets as `exn0` and `exn1`.
        payload: [u64; 2],
    },
    /// End the whole call, with [`Outcome::Stopped`].
    Stop,
}

/// How a call ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It returned these values.
    Returned(Vec<DataValue>),
    /// An instruction that may trap did.
    Trapped(TrapCode),
    /// Nothing caught an exception.
    Threw {
        /// Its tag.
        tag: u32,
        /// Its payload.
        payload: [u64; 2],
    },
    /// This signal came from an instruction that has no trap code.
    Crashed(&'static str),
    /// It used up its processor time.
    TimedOut,
    /// The host replied with [`Reply::Stop`].
    Stopped,
}

impl Program {
    /// Its memory.
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// The address of each data symbol that its code uses, by name: `%name` or `u0:3`.
    pub fn symbols(&self) -> &BTreeMap<String, u64> {
        &self.symbols
    }

    /// Calls a function, and lets `host` answer its calls to imports.
    ///
    /// Code for the host runs in this process, on a stack of its own. A stray access almost always
    /// meets unmapped memory and ends the call, but this is no sandbox.
    pub fn call(
        &mut self,
        Entry(function): Entry,
        arguments: &[DataValue],
        timeout: Duration,
        host: &mut dyn FnMut(HostCall<'_>) -> Reply,
    ) -> Result<Outcome> {
        let outcome = (self.cpu.begin(&self.memory, timeout))
            .and_then(|()| self.run(function, arguments, host));
        self.cpu.end();
        outcome
    }

    fn run(
        &mut self,
        function: usize,
        arguments: &[DataValue],
        host: &mut dyn FnMut(HostCall<'_>) -> Reply,
    ) -> Result<Outcome> {
        let (abi, signature) = (self.abi, self.code.placed[function].signature.clone());
        let trampoline = self.trampolines[&signature];
        let cells = self.memory.stack().end - glue::cell_bytes(&signature);
        write_cells(&mut self.memory, cells, &signature.params, arguments)?;
        let mut registers = Registers::zeroed(abi);
        registers[abi.pc] = self.code.address(trampoline);
        registers[abi.sp] = cells - abi.call_pushes;
        registers[abi.arguments[0]] = self.code.address(function);
        registers[abi.arguments[1]] = cells;
        loop {
            let signal = match self.cpu.resume(&mut self.memory, &mut registers)? {
                Stop::TimedOut => return Ok(Outcome::TimedOut),
                Stop::Signal(signal) => signal,
            };
            let pc = registers[abi.pc];
            let in_trampoline = self.code.locate(pc).is_some_and(|(index, _)| index == trampoline);
            return Ok(match self.code.trap_code(pc) {
                Some(_) if in_trampoline => {
                    Outcome::Returned(read_cells(&self.memory, cells, &signature.returns)?)
                }
                Some(code) => Outcome::Trapped(code),
                None if pc != self.code.base => Outcome::Crashed(signal_name(signal)),
                None => match self.answer(&mut registers, host)? {
                    Some(outcome) => outcome,
                    None => continue,
                },
            });
        }
    }

    /// Answers the import that has paused, and sets `registers` to go on, unless the call is over.
    fn answer(
        &mut self,
        registers: &mut Registers,
        host: &mut dyn FnMut(HostCall<'_>) -> Reply,
    ) -> Result<Option<Outcome>> {
        let abi = self.abi;
        let [index, cells] = abi.arguments.map(|register| registers[register]);
        let Import { name, signature, libcall, stub } =
            self.imports.get(index as usize).context("the code jumped astray")?;
        let arguments = &read_cells(&self.memory, cells, &signature.params)?;
        let reply = match libcall.and_then(|call| libcalls::compute(call, arguments)) {
            Some(result) => Reply::Return(vec![result]),
            None => {
                let roots = &self.code.roots(&self.memory, registers[abi.fp]);
                host(HostCall { name, signature, arguments, roots, memory: &mut self.memory })
            }
        };
        match reply {
            Reply::Return(results) => {
                write_cells(&mut self.memory, cells, &signature.returns, &results)?;
                registers[abi.pc] += abi.undefined.len() as u64;
            }
            Reply::Throw { tag, payload } => {
                if self.code.unwind(&self.memory, registers, *stub, tag).is_none() {
                    return Ok(Some(Outcome::Threw { tag, payload }));
                }
                [registers[abi.payload[0]], registers[abi.payload[1]]] = payload;
            }
            Reply::Stop => return Ok(Some(Outcome::Stopped)),
        }
        Ok(None)
    }
}

fn write_cells(
    memory: &mut Memory,
    cells: u64,
    params: &[AbiParam],
    values: &[DataValue],
) -> Result<()> {
    let sizes = params.iter().map(|param| param.value_type.bytes());
    let fits = sizes.eq(values.iter().map(|value| value.ty().bytes()));
    ensure!(fits, "the values {} do not fit the signature", DisplayDataValues(values));
    let bytes = memory.bytes_mut(cells, CELL * values.len() as u64).context("the stack is lost")?;
    let cells = bytes.chunks_mut(CELL as usize);
    cells.zip(values).for_each(|(cell, value)| value.write_to_slice_le(cell));
    Ok(())
}

fn read_cells(memory: &Memory, cells: u64, params: &[AbiParam]) -> Result<Vec<DataValue>> {
    let bytes = memory.bytes(cells, CELL * params.len() as u64).context("the stack is lost")?;
    let read = |(cell, &AbiParam { value_type: ty, .. }): (&[u8], _)| {
        ensure!((1..=CELL).contains(&ty.bytes().into()), "cannot pass a value of type {ty}");
        Ok(DataValue::read_from_slice_le(cell, ty))
    };
    bytes.chunks(CELL as usize).zip(params).map(read).collect()
}

fn signal_name(signal: i32) -> &'static str {
    match signal {
        4 => "SIGILL",
        5 => "SIGTRAP",
        7 => "SIGBUS",
        8 => "SIGFPE",
        _ => "SIGSEGV",
    }
}

/// Floats are compared by their bits, so that a NaN equals itself.
impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        use Outcome::*;
        match (self, other) {
            (Returned(ours), Returned(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.bitwise_eq(b))
            }
            (Trapped(ours), Trapped(theirs)) => ours == theirs,
            (Threw { tag, payload }, Threw { tag: t, payload: p }) => (tag, payload) == (t, p),
            (Crashed(ours), Crashed(theirs)) => ours == theirs,
            (TimedOut, TimedOut) | (Stopped, Stopped) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned(values) if values.is_empty() => f.write_str("returned"),
            Self::Returned(values) => write!(f, "returned {}", DisplayDataValues(values)),
            Self::Trapped(code) => write!(f, "trapped with {code}"),
            Self::Threw { tag, .. } => write!(f, "threw tag{tag}"),
            Self::Crashed(signal) => write!(f, "crashed with {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Stopped => f.write_str("was stopped"),
        }
    }
}
