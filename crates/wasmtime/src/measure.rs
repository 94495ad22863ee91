//! What memssa does for the C programs, as ratios to stock Wasmtime at `speed`.

use crate::counting;
use crate::programs::{Program, Selection, write};
use crate::setup::Setup;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Result};

/// Prints a table, a row at a time.
pub fn run(setup: &Setup, programs: &Selection) -> Result<()> {
    let setup = Setup { fixed_isa: true, compare: true, ..setup.clone() };
    println!("| program    | stock M | instrs M | instrs |  code | compile time | memssa itself |");
    println!("| ---------- | ------: | -------: | -----: | ----: | -----------: | ------------: |");
    programs.iter().try_for_each(|p| row(&setup, &p).with_context(|| p.to_string()))
}

fn row(setup: &Setup, program: &Program<'_>) -> Result<()> {
    let before = executed_by_stock(program).context("without memssa")? as f64;
    let (code, tally) = program.precompile(setup)?;
    let path = program.path(&format!("{}.cwasm", setup.level));
    write(&path, code)?;
    let after = counting::executed(program, &path)? as f64;
    let stock = tally.stock.as_ref().expect("it compares");
    println!(
        "| {program:<10} | {:7.1} | {:8.1} | {:6.3} | {:5.3} | {:12.2} | {:13.2} |",
        before / 1e6,
        after / 1e6,
        after / before,
        tally.compiled.bytes as f64 / stock.bytes as f64,
        tally.cost(stock),
        tally.memssa.div_duration_f64(stock.time),
    );
    Ok(())
}

/// The count is kept for as long as the module, Wasmtime and its settings stay the same.
fn executed_by_stock(program: &Program<'_>) -> Result<u64> {
    let setup = Setup { fixed_isa: true, ..Setup::default() };
    let mut key = DefaultHasher::new();
    let engine = Engine::new(&setup.config()?)?;
    (program.wasm()?, engine.precompile_compatibility_hash()).hash(&mut key);
    include_str!("../Cargo.lock").hash(&mut key);
    let kept = program.path(&format!("stock-{:016x}.count", key.finish()));
    if let Ok(count) = fs::read_to_string(&kept) {
        return Ok(count.parse()?);
    }
    let path = program.path("stock.cwasm");
    write(&path, program.precompile(&setup)?.0)?;
    let count = counting::executed(program, &path)?;
    write(&kept, count.to_string())?;
    Ok(count)
}
