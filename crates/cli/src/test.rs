//! `memssa test`: runs filetests.

use crate::flags::{OptimizerFlags, Settings, Timeout};
use crate::output;
use anyhow::Result;
use memssa_filetests::runner::{self, Config};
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
    settings: Settings,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let config = Config {
            options: self.optimizer.options(),
            settings: self.settings.set,
            filter: self.filter,
            excluded: self.exclude,
            bless: self.bless,
            require_aarch64: self.require_aarch64,
            timeout: self.timeout.timeout,
        };
        let summary = runner::run(&self.paths, &config)?;
        if self.stats {
            output::counters(summary.files.iter().map(|file| &file.stats));
        }
        output::print(summary.report(self.verbose))?;
        Ok(output::status(summary.is_success()))
    }
}
