//! What a trap leaves behind: every store before it, and none after.

use super::{Observation, same_as_oracle};
use crate::setup::{Bounds, Setup};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Instance, Module, Result, Store, Trap, ensure};

/// Harmless values, addresses on either side of the end of memory, and ones that wrap.
const ARGUMENTS: [u32; 14] =
    [0, 1, 2, 4, 7, 64, 65_500, 65_528, 65_532, 65_533, 65_535, 65_536, 1 << 31, u32::MAX - 3];

/// All that the host can see after a call.
#[derive(PartialEq)]
pub struct Aftermath {
    pub result: Result<u32, Trap>,
    memory: Vec<u8>,
    global: Option<i32>,
}

impl Aftermath {
    pub fn of(result: Result<u32>, store: &mut Store<()>, instance: Instance) -> Result<Self> {
        let memory = instance.get_memory(&mut *store, "memory").context("no memory")?;
        let global = instance.get_global(&mut *store, "global").context("no global")?;
        let result = match result {
            Ok(value) => Ok(value),
            Err(error) => Err(error.downcast()?),
        };
        Ok(Self { result, memory: memory.data(&store).to_vec(), global: global.get(store).i32() })
    }
}

pub fn check(setup: &Setup) -> Result<String> {
    let mut traps = 0;
    for bounds in Bounds::ALL {
        let calls = same_as_oracle(&Setup { bounds, ..setup.clone() }, observe)?;
        traps += calls.iter().filter(|(_, after)| after.result.is_err()).count();
    }
    Ok(traps.to_string())
}

fn observe(engine: &Engine) -> Result<Vec<Observation<Aftermath>>> {
    let module = Module::new(engine, include_str!("traps.wat"))?;
    let mut calls = Vec::new();
    for name in super::functions(&module) {
        let mut trapped = false;
        for argument in ARGUMENTS {
            let mut store = Store::new(engine, ());
            let instance = Instance::new(&mut store, &module, &[])?;
            let result = instance.get_typed_func(&mut store, name)?.call(&mut store, argument);
            trapped |= result.is_err();
            let after = Aftermath::of(result, &mut store, instance)?;
            calls.push((format!("{name}({argument})"), after));
        }
        ensure!(trapped, "{name} never traps");
    }
    Ok(calls)
}
