//! Wasmtime with memssa in its pipeline: runs one file, or checks that nothing behaves differently.

mod check;
mod facts;
mod pipeline;
mod run;
mod setup;
mod tally;

use clap::{Parser, Subcommand};
use memssa::{Options, Passes};
use setup::{Bounds, Setup};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::Result;
use wasmtime::error::Context as _;

/// Wasmtime with memssa in its pipeline
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Run these passes in place of the default pipeline
    #[arg(long, global = true, value_name = "LIST")]
    passes: Option<Passes>,
    /// Stop after this many rewrites in each function
    #[arg(long, global = true, value_name = "N")]
    rewrite_limit: Option<u64>,
    /// Verify the function and the analyses after every pass
    #[arg(long, global = true)]
    self_checks: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a file, then report on standard error what memssa removed and what that cost
    Run {
        /// A .wast script, or a WASI command as .wasm or .wat
        file: PathBuf,
        /// Leave memssa out
        #[arg(long, conflicts_with_all = ["passes", "rewrite_limit", "self_checks"])]
        stock: bool,
        /// How an access is kept inside its memory
        #[arg(long, value_enum, default_value = "guards")]
        bounds: Bounds,
        /// Allow shared memories, which makes every memory volatile
        #[arg(long)]
        threads: bool,
        /// Write each function to this folder as memssa receives it, with its facts
        #[arg(long, value_name = "FOLDER")]
        emit_clif: Option<PathBuf>,
    },
    /// Check that memssa changes no behaviour, and that it removes enough
    Check {
        /// The parts to run [default: all]
        #[arg(value_enum)]
        parts: Vec<check::Part>,
        /// The folder that `prepare` wrote
        #[arg(long, value_name = "FOLDER", default_value = "generated")]
        generated: PathBuf,
    },
}

fn main() -> ExitCode {
    let Arguments { command, passes, rewrite_limit, self_checks } = Arguments::parse();
    let options = Options::default()
        .with_passes(passes.unwrap_or_default())
        .with_rewrite_limit(rewrite_limit)
        .with_self_checks(self_checks);
    let setup = Setup { memssa: Some(options), verify: self_checks, ..Setup::default() };
    let succeeded = match command {
        Command::Run { file, stock, bounds, threads, emit_clif } => {
            let memssa = setup.memssa.filter(|_| !stock);
            let setup = Setup { memssa, compare: !stock, bounds, threads, emit_clif, ..setup };
            let result = run_file(&setup, &file);
            result.inspect_err(|error| eprintln!("error: {}: {error:#}", file.display())).is_ok()
        }
        Command::Check { parts, generated } => check::run(&parts, &setup, &generated),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_file(setup: &Setup, file: &Path) -> Result<()> {
    if let Some(folder) = &setup.emit_clif {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let ((output, result), tally) = pipeline::with_engine(setup, |engine| {
        if file.extension().is_some_and(|extension| extension == "wast") {
            (Vec::new(), run::script(engine, file))
        } else {
            run::command(engine, file)
        }
    })?;
    io::stdout().write_all(&output)?;
    if tally.functions > 0 {
        eprintln!("{tally}");
    }
    result
}
