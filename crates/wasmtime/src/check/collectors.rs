//! A module that allocates heavily, under each collector.

use super::{Observation, functions, same_as_oracle};
use crate::setup::{Bounds, Setup};
use wasmtime::error::Context as _;
use wasmtime::{Caller, Collector, Engine, Func, Instance, Module, Result, Store, ensure};

const COLLECTORS: [Collector; 3] =
    [Collector::Null, Collector::DeferredReferenceCounting, Collector::Copying];

pub fn check(setup: &Setup) -> Result<String> {
    let mut first = None;
    for collector in COLLECTORS {
        for bounds in Bounds::ALL {
            let results = same_as_oracle(&Setup { bounds, collector, ..setup.clone() }, observe)
                .with_context(|| format!("{collector:?}"))?;
            let first = first.get_or_insert_with(|| results.clone());
            ensure!(*first == results, "{collector:?} gives {results:?}, and not {first:?}");
        }
    }
    Ok(COLLECTORS.len().to_string())
}

fn observe(engine: &Engine) -> Result<Vec<Observation<u32>>> {
    let module = Module::new(engine, include_str!("collectors.wat"))?;
    let run = |name: &str| {
        let mut store = Store::new(engine, ());
        let collect = Func::wrap(&mut store, |mut caller: Caller<'_, ()>| caller.gc(None));
        let instance = Instance::new(&mut store, &module, &[collect.into()])?;
        let result = instance.get_typed_func(&mut store, name)?.call(&mut store, ());
        Ok((name.to_owned(), result.with_context(|| name.to_owned())?))
    };
    functions(&module).map(run).collect()
}
