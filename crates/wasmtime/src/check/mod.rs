//! The evidence that memssa can sit in Wasmtime. Each part returns its figure, or what went wrong.

mod collectors;
mod interrupts;
mod programs;
mod sharing;
mod spec;
mod traps;

use crate::pipeline::with_engine;
use crate::setup::{Level, Setup};
use clap::ValueEnum;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Module, Result, ensure};

/// One kind of evidence.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Part {
    /// The spec suite passes as it does without memssa
    Spec,
    /// A trap leaves memory and globals as it does without memssa
    Traps,
    /// Each collector gives the same results
    Collectors,
    /// C programs print their native output, with fewer loads
    Programs,
    /// Epochs and fuel stop endless loops
    Interrupts,
    /// A thread sees what another does to a shared memory
    Sharing,
}

/// Runs `parts`, or all if there are none, at each of `levels`. Ends with one line of figures and
/// the status.
pub fn run(parts: &[Part], levels: &[Level], setup: &Setup, generated: &Path) -> bool {
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    let mut figures = Vec::new();
    let mut passed = true;
    for &level in levels {
        println!("at opt_level={level}");
        let (found, ok) = run_parts(parts, &Setup { level, ..setup.clone() }, generated);
        figures.push(format!("at {level}: {found}"));
        passed &= ok;
    }
    println!("{}: {}", figures.join(" | "), if passed { "PASS" } else { "FAIL" });
    passed
}

/// Returns the figures, and whether every part passed.
fn run_parts(parts: &[Part], setup: &Setup, generated: &Path) -> (String, bool) {
    let mut figures = Vec::new();
    let mut passed = true;
    for part in parts {
        let name = format!("{part:?}").to_lowercase();
        let start = Instant::now();
        let result = match part {
            Part::Spec => spec::check(setup, &generated.join("spec")),
            Part::Traps => traps::check(setup),
            Part::Collectors => collectors::check(setup),
            Part::Programs => programs::check(setup, generated),
            Part::Interrupts => interrupts::check(setup),
            Part::Sharing => sharing::check(setup),
        };
        match &result {
            Ok(_) => println!("{name}: ok in {:.1?}", start.elapsed()),
            Err(error) => println!("{name}: FAILED: {error:#}"),
        }
        passed &= result.is_ok();
        figures.push(format!("{name} {}", result.as_deref().unwrap_or("FAILED")));
    }
    (figures.join("; "), passed)
}

/// Runs `work` on an engine with memssa, which must have had a hand in the code.
fn optimized<T>(setup: &Setup, work: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
    let (result, tally) = with_engine(setup, work)?;
    let value = result?;
    ensure!(tally.stats.rewrites() > 0, "memssa changed none of {} functions", tally.functions);
    Ok(value)
}

/// What a named experiment came to.
type Observation<T> = (String, T);

/// Requires the same observations with memssa as with no optimiser, and returns them.
fn same_as_oracle<T: PartialEq>(
    setup: &Setup,
    observe: impl Fn(&Engine) -> Result<Vec<Observation<T>>>,
) -> Result<Vec<Observation<T>>> {
    let expected = with_engine(&setup.oracle(), &observe)?.0.context("without memssa")?;
    let found = optimized(setup, &observe)?;
    for (expected, found) in expected.iter().zip(&found) {
        ensure!(expected == found, "{} differs with memssa, under {}", expected.0, setup.bounds);
    }
    Ok(found)
}

/// Runs `spin` on a thread, and `release` on this one once it calls the function that it is given.
/// If that does not make it stop, the thread is left spinning.
fn interrupted<T: Send + 'static>(
    spin: impl FnOnce(Box<dyn Fn() + Send + Sync>) -> Result<T> + Send + 'static,
    release: impl FnOnce() -> Result<()>,
) -> Result<T> {
    const PATIENCE: Duration = Duration::from_secs(20);
    let (started, has_started) = mpsc::channel();
    let (stopped, has_stopped) = mpsc::channel();
    thread::spawn(move || stopped.send(spin(Box::new(move || _ = started.send(())))).is_ok());
    if has_started.recv().is_ok() {
        // A load that was wrongly lifted out of the loop must have run by the time of the change.
        thread::sleep(Duration::from_millis(50));
        release()?;
    }
    has_stopped.recv_timeout(PATIENCE).context("the loop did not stop")?
}

/// The names of a module's exported functions, each of which is one case.
fn functions(module: &Module) -> impl Iterator<Item = &str> {
    module.exports().filter(|export| export.ty().func().is_some()).map(|export| export.name())
}
