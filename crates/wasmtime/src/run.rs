//! Runs a script, or a command that needs no more of WASI than output.

use std::fs;
use std::path::Path;
use wasmtime::error::Context as _;
use wasmtime::{Caller, Engine, Extern, Linker, Memory, Module, Result, Store, TypedFunc, bail};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

const WASI: &str = "wasi_snapshot_preview1";
const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;

/// Runs a `.wast` script, whose assertions must hold.
pub fn script(engine: &Engine, path: &Path) -> Result<()> {
    let mut context = WastContext::new(engine, Async::No, |_| {});
    let use_shared_memory = engine.get_shared_memory();
    context.register_spectest(&SpectestConfig { use_shared_memory, suppress_prints: true })?;
    context.ignore_error_messages(true).run_file(path)
}

/// What a command has printed, and the status that it passed to `exit`.
#[derive(Default)]
struct Process {
    output: Vec<u8>,
    status: Option<i32>,
}

/// Calls a module's `_start`. Returns all that it printed, and whether it succeeded.
pub fn command(engine: &Engine, path: &Path) -> (Vec<u8>, Result<()>) {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    match bytes.and_then(|bytes| Module::new(engine, bytes)) {
        Ok(module) => compiled(&module),
        Err(error) => (Vec::new(), Err(error)),
    }
}

/// The same, for a module that has been compiled.
pub fn compiled(module: &Module) -> (Vec<u8>, Result<()>) {
    let mut store = Store::new(module.engine(), Process::default());
    let result = instantiate(&mut store, module).and_then(|start| start.call(&mut store, ()));
    let Process { output, status } = store.into_data();
    (output, if status == Some(0) { Ok(()) } else { result })
}

/// Does all that `compiled` does, except for calling `_start`.
pub fn idle(module: &Module) -> Result<()> {
    instantiate(&mut Store::new(module.engine(), Process::default()), module).map(drop)
}

fn instantiate(store: &mut Store<Process>, module: &Module) -> Result<TypedFunc<(), ()>> {
    let mut linker = Linker::new(store.engine());
    linker
        .func_wrap(WASI, "fd_write", write)?
        .func_wrap(WASI, "proc_exit", exit)?
        .func_wrap(WASI, "clock_time_get", stopped_clock)?
        .func_wrap(WASI, "fd_fdstat_get", |_: i32, _: i32| BAD_DESCRIPTOR)?
        .func_wrap(WASI, "fd_prestat_get", |_: i32, _: i32| BAD_DESCRIPTOR)?
        .define_unknown_imports_as_traps(module)?;
    let instance = linker.instantiate(&mut *store, module)?;
    instance.get_typed_func(store, "_start")
}

fn write(
    mut caller: Caller<'_, Process>,
    descriptor: i32,
    pieces: u32,
    count: u32,
    written: u32,
) -> Result<i32> {
    if !matches!(descriptor, 1 | 2) {
        return Ok(BAD_DESCRIPTOR);
    }
    let memory = memory(&mut caller)?;
    let (data, process) = memory.data_and_store_mut(&mut caller);
    let slice = |start: u32, length: usize| {
        let bytes = data.get(start as usize..).and_then(|rest| rest.get(..length));
        bytes.context("fd_write was given an address outside memory")
    };
    let before = process.output.len();
    let (words, _) = slice(pieces, count as usize * 8)?.as_chunks();
    for &[start, length] in words.as_chunks().0 {
        let length = u32::from_le_bytes(length) as usize;
        process.output.extend(slice(u32::from_le_bytes(start), length)?);
    }
    let total = u32::try_from(process.output.len() - before)?;
    memory.write(caller, written as usize, &total.to_le_bytes())?;
    Ok(SUCCESS)
}

fn exit(mut caller: Caller<'_, Process>, status: i32) -> Result<()> {
    caller.data_mut().status = Some(status);
    bail!("the command exited with status {status}")
}

fn stopped_clock(mut caller: Caller<'_, Process>, _: i32, _: i64, time: u32) -> Result<i32> {
    memory(&mut caller)?.write(caller, time as usize, &0u64.to_le_bytes())?;
    Ok(SUCCESS)
}

fn memory(caller: &mut Caller<'_, Process>) -> Result<Memory> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    memory.context("the module must export an unshared memory named `memory`")
}
