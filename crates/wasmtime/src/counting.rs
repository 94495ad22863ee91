//! Counts the instructions that a program's `_start` executes, under valgrind.
//!
//! The module is compiled beforehand. Loading it is counted on its own and subtracted, which leaves
//! the Wasm code and what it calls in the runtime.

use crate::programs::{Program, read};
use crate::run;
use crate::setup::Setup;
use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use wasmtime::error::Context as _;
use wasmtime::{Engine, Module, Result, ensure};

/// The count for `code`, a precompiled form of `program`, whose output must be right.
pub fn executed(program: &Program<'_>, code: &Path) -> Result<u64> {
    let (_, loading) = cachegrind(code, &["--idle"])?;
    let (output, all) = cachegrind(code, &[])?;
    program.check_output(&output)?;
    all.checked_sub(loading).context("running took less than loading")
}

fn cachegrind(code: &Path, options: &[&str]) -> Result<(Vec<u8>, u64)> {
    let profile = code.with_extension("cachegrind");
    let result = Command::new("valgrind")
        .args(["--tool=cachegrind", "--cache-sim=no", "--vgdb=no", "--quiet"])
        .arg(format!("--cachegrind-out-file={}", profile.display()))
        .arg(env::current_exe()?)
        .arg("precompiled")
        .arg(code)
        .args(options)
        .output()
        .context("cannot run valgrind")?;
    let errors = String::from_utf8_lossy(&result.stderr);
    ensure!(result.status.success(), "valgrind ended with {}\n{errors}", result.status);
    let profile = String::from_utf8(read(&profile)?)?;
    let summary = profile.lines().find_map(|line| line.strip_prefix("summary:"));
    Ok((result.stdout, summary.context("the profile has no summary")?.trim().parse()?))
}

/// The process that is counted: loads a module and, unless `idle`, runs it.
pub fn precompiled(code: &Path, idle: bool) -> Result<()> {
    let engine = Engine::new(&Setup { fixed_isa: true, ..Setup::default() }.config()?)?;
    // SAFETY: `measure` has just written the file, from Wasmtime's own output.
    let module = unsafe { Module::deserialize_file(&engine, code) }?;
    if idle {
        return run::idle(&module);
    }
    let (output, result) = run::compiled(&module);
    io::stdout().write_all(&output)?;
    result
}
