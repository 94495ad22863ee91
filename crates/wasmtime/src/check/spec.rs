//! The spec suite, with guard pages and with explicit bounds checks.

use crate::pipeline::with_engine;
use crate::run;
use crate::setup::{Bounds, Setup};
use std::fs;
use std::path::{Path, PathBuf};
use wasmtime::error::Context as _;
use wasmtime::{Result, WasmFeatures, ensure};

/// How many files stock Wasmtime passes. The others expect a feature that it lacks, or expect it
/// to reject what a later proposal allows.
const PASSED_BY_STOCK: usize = 585;

pub fn check(setup: &Setup, suite: &Path) -> Result<String> {
    let mut scripts = Vec::new();
    find_scripts(suite, &mut scripts)?;
    scripts.sort();

    let mut figures = Vec::new();
    for bounds in Bounds::ALL {
        let (mut passed, mut broken, mut functions, mut rewrites) = (0, 0, 0, 0);
        for script in &scripts {
            let setup = Setup { bounds, ..for_script(setup, script) };
            let found = with_engine(&setup, |engine| run::script(engine, script));
            if let Ok((_, tally)) = &found {
                functions += tally.functions;
                rewrites += tally.stats.rewrites();
            }
            let Err(error) = found.and_then(|(result, _)| result) else {
                passed += 1;
                continue;
            };
            // Only a failure needs a second opinion, and then it must be the very same failure.
            let expected = with_engine(&setup.oracle(), |engine| run::script(engine, script))?.0;
            if expected.err().is_none_or(|expected| format!("{expected:#}") != format!("{error:#}"))
            {
                println!("  {}, under {bounds}: {error:#}", script.display());
                broken += 1;
            }
        }
        println!(
            "  {bounds}: {passed} of {} files pass; {rewrites} rewrites in {functions} functions",
            scripts.len()
        );
        ensure!(broken == 0, "memssa breaks {broken} files under {bounds}");
        ensure!(passed >= PASSED_BY_STOCK, "{PASSED_BY_STOCK} files should pass under {bounds}");
        ensure!(rewrites > 0, "the hook did not run, or memssa changed nothing");
        figures.push(passed.to_string());
    }
    Ok(figures.join("+"))
}

fn find_scripts(folder: &Path, scripts: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder);
    for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            find_scripts(&path, scripts)?;
        } else if path.extension().is_some_and(|extension| extension == "wast") {
            scripts.push(path);
        }
    }
    Ok(())
}

/// Enables the features that a script's folder is about.
fn for_script(setup: &Setup, script: &Path) -> Setup {
    let folder = script.parent().and_then(Path::file_name).unwrap_or_default();
    let features = match folder.to_str() {
        Some("wasm-v1") => WasmFeatures::WASM1,
        Some("wasm-v2") => WasmFeatures::WASM2,
        Some("custom-page-sizes") => WasmFeatures::WASM3 | WasmFeatures::CUSTOM_PAGE_SIZES,
        Some("wide-arithmetic") => WasmFeatures::WASM3 | WasmFeatures::WIDE_ARITHMETIC,
        _ => WasmFeatures::WASM3,
    };
    Setup { features: Some(features), threads: folder == "threads", ..setup.clone() }
}
