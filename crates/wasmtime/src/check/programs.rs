//! Real C programs: their output, and the loads that are left in them.

use crate::pipeline::with_engine;
use crate::programs::{LEVELS, NAMES, Program};
use crate::run;
use crate::setup::{Level, Setup};
use crate::tally::{Tally, change};
use std::path::Path;
use wasmtime::error::Context as _;
use wasmtime::{Result, ensure};

/// The percentage of the linear-memory loads that stock leaves which must go at -O0. It holds at
/// `speed`, where both sides have had Cranelift's own removal of loads.
const REQUIRED_GAIN: f64 = 20.0;

pub fn check(setup: &Setup, generated: &Path) -> Result<String> {
    let setup = Setup { compare: true, ..setup.clone() };
    let mut figures = Vec::new();
    let mut too_few = Vec::new();
    for level in LEVELS {
        let (mut changes, mut costs) = (Vec::new(), Vec::new());
        for name in NAMES {
            let program = Program { generated, name, level };
            let tally = matches_native(&setup, &program).with_context(|| program.to_string())?;
            let (ours, stock) = (&tally.compiled, tally.stock.as_ref().expect("it compares"));
            let (loads, cost) = (change(stock.loads, ours.loads), tally.cost(stock));
            println!(
                "  {name:>6} -{level}: loads {:>5} -> {:>5} ({loads:+5.1}%), stores {:+5.1}%, \
                 code {:+5.1}%, compile time {cost:.2}x (memssa itself {:.2}x)",
                stock.loads,
                ours.loads,
                change(stock.stores, ours.stores),
                change(stock.bytes, ours.bytes),
                tally.memssa.div_duration_f64(stock.time),
            );
            if setup.level == Level::Speed && level == "O0" && loads > -REQUIRED_GAIN {
                too_few.push(name);
            }
            changes.push(format!("{loads:+.1}"));
            costs.push(format!("{cost:.2}"));
        }
        figures.push(format!("-{level} loads {}% time {}x", changes.join("/"), costs.join("/")));
    }
    ensure!(too_few.is_empty(), "under {REQUIRED_GAIN}% fewer loads in {}", too_few.join(", "));
    Ok(format!("({}) {}", NAMES.join("/"), figures.join(", ")))
}

fn matches_native(setup: &Setup, program: &Program<'_>) -> Result<Tally> {
    let module = program.path("wasm");
    let ((output, result), tally) = with_engine(setup, |engine| run::command(engine, &module))?;
    result?;
    program.check_output(&output)?;
    ensure!(tally.stats.rewrites() > 0, "the hook did not run, or memssa changed nothing");
    Ok(tally)
}
