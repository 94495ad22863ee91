//! `memssa test`: runs filetests.

use crate::flags::{OptimizerFlags, Timeout};
use crate::output;
use anyhow::{Result, anyhow, ensure};
use memssa::Options;
use memssa_check::{Checker, Engine, Program};
use memssa_filetests::runner::{self, Config};
use memssa_filetests::{ClifFile, Target};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Files, or folders to search for .clif files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Run only the files whose path holds TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Skip the files whose path holds TEXT; may be repeated
    #[arg(long, value_name = "TEXT")]
    exclude: Vec<String>,
    /// Rewrite precise output in place
    #[arg(long)]
    bless: bool,
    /// Fail, instead of skipping, if aarch64 code cannot be executed
    #[arg(long)]
    require_aarch64: bool,
    /// Name the files that pass too, with anything in them that was skipped
    #[arg(short, long)]
    verbose: bool,
    /// Print on standard error what the optimiser did under `test opt`
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let config = Config {
            options: self.optimizer.options(),
            filter: self.filter,
            excluded: self.exclude,
            bless: self.bless,
            require_aarch64: self.require_aarch64,
            timeout: self.timeout.timeout,
            checker: check,
        };
        let summary = runner::run(&self.paths, &config)?;
        if self.stats {
            output::counters(summary.files.iter().map(|file| &file.stats));
        }
        output::print(summary.report(self.verbose))?;
        Ok(output::status(summary.is_success()))
    }
}

fn check(file: &ClifFile, target: &Target, options: Options) -> Result<()> {
    const INPUTS: u64 = 400;
    let (mut checker, program) =
        (Checker::new(Engine::Interpreter, target, options)?, Program::from(file));
    checker.check(&program, INPUTS).map_err(|finding| anyhow!("{finding}"))?;
    let evidence = &checker.evidence;
    ensure!(evidence.complete_runs > 0, "no run reached its end\n{}", evidence.report(&program));
    Ok(())
}
