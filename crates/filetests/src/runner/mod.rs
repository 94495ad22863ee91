//! The filetest runner. `docs/filetests.md` says what each command does.

mod execution;
mod expect;
mod own;
mod session;
mod stock;
mod summary;
mod text;

use indicatif::{ProgressBar, ProgressStyle};
use memssa::Options;
use memssa_clif::{Result, Setting};
use rayon::prelude::*;
use std::path::PathBuf;
use std::time::Duration;
pub use summary::{FileResult, Summary};

/// How to run filetests.
pub struct Config {
    /// The optimiser's options, unless a `test` line says otherwise. Self-checks are always on.
    pub options: Options,
    /// Settings that override those of each file.
    pub settings: Vec<Setting>,
    /// Run only the files whose path holds this.
    pub filter: Option<String>,
    /// Skip the files whose path holds any of these.
    pub excluded: Vec<String>,
    /// Rewrite precise output in place.
    pub bless: bool,
    /// Fail, and do not skip, if aarch64 code cannot be executed.
    pub require_aarch64: bool,
    /// The time that one call may take.
    pub timeout: Duration,
}

/// Runs every `.clif` file at or under `paths`, in parallel, with a progress bar on a terminal.
pub fn run(paths: &[PathBuf], config: &Config) -> Result<Summary> {
    let files = memssa_clif::files(paths, "tests", config.filter.as_deref())?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}");
    let progress = ProgressBar::new(files.len() as u64)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let results = files.par_iter().with_max_len(1).map(|path| {
        progress.set_message(path.display().to_string());
        let result = session::run_file(path, config);
        progress.inc(1);
        result
    });
    let summary = Summary { files: results.collect() };
    progress.finish_and_clear();
    Ok(summary)
}
