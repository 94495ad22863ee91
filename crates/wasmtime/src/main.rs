//! Wasmtime with memssa in its pipeline: runs one file, checks that nothing behaves differently,
//! or measures what is gained.

mod check;
mod counting;
mod facts;
mod measure;
mod pipeline;
mod programs;
mod run;
mod setup;
mod tally;

use clap::{Parser, Subcommand};
use memssa::{Options, Passes};
use setup::{Bounds, Level, Setup};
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
    /// Cranelift's opt_level [default: none; speed for `run --stock`; both for `check`]
    #[arg(long, global = true, value_enum, value_name = "LEVEL")]
    opt_level: Option<Level>,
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
    /// Compare the C programs' instructions, size and compile time with stock Wasmtime's at speed
    Measure(programs::Selection),
    /// Write each C program as one CLIF file, as memssa receives it, with its facts
    Dump {
        /// Where to write the files
        folder: PathBuf,
        #[command(flatten)]
        programs: programs::Selection,
    },
    /// What `measure` runs under valgrind
    #[command(hide = true)]
    Precompiled {
        file: PathBuf,
        #[arg(long)]
        idle: bool,
    },
}

fn main() -> ExitCode {
    let Arguments { command, passes, rewrite_limit, self_checks, opt_level } = Arguments::parse();
    let options = Options::default()
        .with_passes(passes.unwrap_or_default())
        .with_rewrite_limit(rewrite_limit)
        .with_self_checks(self_checks);
    let level = opt_level.unwrap_or(Level::None);
    let setup = Setup { memssa: Some(options), level, verify: self_checks, ..Setup::default() };
    let succeeded = match command {
        Command::Run { file, stock, bounds, threads, emit_clif } => {
            let memssa = setup.memssa.filter(|_| !stock);
            let level = if stock { opt_level.unwrap_or_default() } else { level };
            let compare = !stock;
            let setup = Setup { memssa, level, compare, bounds, threads, emit_clif, ..setup };
            report(run_file(&setup, &file).with_context(|| file.display().to_string()))
        }
        Command::Check { parts, generated } => {
            let levels = opt_level.map_or(vec![Level::None, Level::Speed], |level| vec![level]);
            check::run(&parts, &levels, &setup, &generated)
        }
        Command::Measure(programs) => report(measure::run(&setup, &programs)),
        Command::Dump { folder, programs } => report(programs.dump(level, &folder)),
        Command::Precompiled { file, idle } => report(counting::precompiled(&file, idle)),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report(result: Result<()>) -> bool {
    result.inspect_err(|error| eprintln!("error: {error:#}")).is_ok()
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
