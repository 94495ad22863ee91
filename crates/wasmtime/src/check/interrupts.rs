//! Endless loops, which the epoch and fuel must both stop.

use super::traps::Aftermath;
use super::{Observation, functions, interrupted, optimized, same_as_oracle};
use crate::setup::{Bounds, Setup};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Func, Instance, Module, Result, Store, Trap, ensure};

const LOOPS: &str = include_str!("interrupts.wat");

pub fn check(setup: &Setup) -> Result<String> {
    let mut stopped = 0;
    for bounds in Bounds::ALL {
        let setup = Setup { bounds, ..setup.clone() };
        stopped += optimized(&Setup { epochs: true, ..setup.clone() }, by_epoch)?;
        stopped += same_as_oracle(&Setup { fuel: true, ..setup }, by_fuel)?.len();
    }
    Ok(stopped.to_string())
}

fn by_epoch(engine: &Engine) -> Result<usize> {
    let module = Module::new(engine, LOOPS)?;
    for name in functions(&module) {
        let mut store = Store::new(engine, ());
        store.set_epoch_deadline(1);
        let after = stop(store, &module, name, || engine.increment_epoch())?;
        ensure!(after.result == Err(Trap::Interrupt), "{name} ended with {:?}", after.result);
    }
    Ok(functions(&module).count())
}

/// Fuel runs out at a fixed point, so memory must be the same there too.
fn by_fuel(engine: &Engine) -> Result<Vec<Observation<Aftermath>>> {
    let module = Module::new(engine, LOOPS)?;
    let run = |name| {
        let mut store = Store::new(engine, ());
        store.set_fuel(100_003)?;
        let after = stop(store, &module, name, || {})?;
        ensure!(after.result == Err(Trap::OutOfFuel), "{name} ended with {:?}", after.result);
        Ok((format!("{name}, out of fuel,"), after))
    };
    functions(&module).map(run).collect()
}

fn stop(
    mut store: Store<()>,
    module: &Module,
    name: &str,
    interrupt: impl FnOnce(),
) -> Result<Aftermath> {
    let (module, export) = (module.clone(), name.to_owned());
    let spin = move |started| {
        let started = Func::wrap(&mut store, started);
        let instance = Instance::new(&mut store, &module, &[started.into()])?;
        let result = instance.get_typed_func(&mut store, &export)?.call(&mut store, ());
        Aftermath::of(result, &mut store, instance)
    };
    let release = || {
        interrupt();
        Ok(())
    };
    interrupted(spin, release).with_context(|| name.to_owned())
}
