//! Loops that wait, with plain loads, for another thread to change a shared memory.

use super::{interrupted, optimized};
use crate::setup::{Bounds, Setup};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Func, Instance, MemoryType, Module, Result, SharedMemory, Store, ensure};

/// The functions that wait. Each returns 1.
const WAITERS: [&str; 3] = ["for-flag", "for-flag-read-before", "for-flag-then-read-new-page"];

pub fn check(setup: &Setup) -> Result<String> {
    for bounds in Bounds::ALL {
        optimized(&Setup { bounds, threads: true, ..setup.clone() }, |engine| {
            let module = Module::new(engine, include_str!("sharing.wat"))?;
            WAITERS.into_iter().try_for_each(|name| wait(engine, &module, name).context(name))
        })?;
    }
    Ok((WAITERS.len() * Bounds::ALL.len()).to_string())
}

fn wait(engine: &Engine, module: &Module, waiter: &'static str) -> Result<()> {
    let memory = SharedMemory::new(engine, MemoryType::shared(1, 2))?;
    let (theirs, shared) = (module.clone(), memory.clone());
    let result = interrupted(
        move |started| call(&theirs, shared, waiter, started),
        || call(module, memory, "grow-and-set-flag", || {}).map(drop),
    )?;
    ensure!(result == 1, "it returned {result}");
    Ok(())
}

fn call(
    module: &Module,
    memory: SharedMemory,
    name: &str,
    started: impl Fn() + Send + Sync + 'static,
) -> Result<u32> {
    let mut store = Store::new(module.engine(), ());
    let imports = [Func::wrap(&mut store, started).into(), memory.into()];
    let instance = Instance::new(&mut store, module, &imports)?;
    instance.get_typed_func(&mut store, name)?.call(store, ())
}
