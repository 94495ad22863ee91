//! Real C programs: their output, and the loads that are left in them.

use crate::pipeline::with_engine;
use crate::run;
use crate::setup::Setup;
use crate::tally::{Tally, change};
use std::fs;
use std::path::Path;
use wasmtime::error::Context as _;
use wasmtime::{Result, ensure};

const PROGRAMS: [&str; 3] = ["zlib", "lua", "sqlite"];

/// The percentage of the linear-memory loads that stock leaves which must go at -O0.
const REQUIRED_GAIN: f64 = 20.0;

pub fn check(setup: &Setup, folder: &Path) -> Result<String> {
    let setup = Setup { compare: true, ..setup.clone() };
    let mut figures = Vec::new();
    let mut too_few = Vec::new();
    for level in ["O0", "O2"] {
        let (mut changes, mut costs) = (Vec::new(), Vec::new());
        for name in PROGRAMS {
            let tally = matches_native(&setup, &folder.join(name), level)
                .with_context(|| format!("{name} -{level}"))?;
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
            if level == "O0" && loads > -REQUIRED_GAIN {
                too_few.push(name);
            }
            changes.push(format!("{loads:+.1}"));
            costs.push(format!("{cost:.2}"));
        }
        figures.push(format!("-{level} loads {}% time {}x", changes.join("/"), costs.join("/")));
    }
    ensure!(too_few.is_empty(), "under {REQUIRED_GAIN}% fewer loads in {}", too_few.join(", "));
    Ok(format!("({}) {}", PROGRAMS.join("/"), figures.join(", ")))
}

fn matches_native(setup: &Setup, folder: &Path, level: &str) -> Result<Tally> {
    let native = folder.join("native.txt");
    let expected =
        fs::read(&native).with_context(|| format!("cannot read {}", native.display()))?;
    let module = folder.join(format!("{level}.wasm"));
    let ((output, result), tally) = with_engine(setup, |engine| run::command(engine, &module))?;
    result?;
    ensure!(output == expected, "its output differs from {}", native.display());
    ensure!(tally.stats.rewrites() > 0, "the hook did not run, or memssa changed nothing");
    Ok(tally)
}
