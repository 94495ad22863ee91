//! Writing results and errors. Unlike `println!`, nothing here panics on a closed pipe.

use anyhow::{Context, Result};
use memssa::Stats;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

/// Writes to standard output. A reader that has gone is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes to standard error, if it is open.
pub fn note(text: impl AsRef<str>) {
    let _ = io::stderr().write_all(text.as_ref().as_bytes());
}

/// Writes the totals of the optimiser's counters to standard error.
pub fn counters<'a>(parts: impl Iterator<Item = &'a Stats>) {
    let mut total = Stats::default();
    parts.for_each(|part| total += part);
    total.counters().for_each(|(name, count)| note(format!("{count:>10}  {name}\n")));
}

/// Replaces the file at `path` whole, or for `-` writes to standard output.
fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if path == Path::new("-") {
        return print(bytes);
    }
    memssa_clif::disk::save(path, bytes.as_ref())
        .with_context(|| format!("{}: cannot write it", path.display()))
}

/// Ends a subcommand that has made `bytes`. If some input failed, a file is left as it was.
pub fn finish(path: &Path, bytes: impl AsRef<[u8]>, is_clean: bool) -> Result<ExitCode> {
    if is_clean || path == Path::new("-") {
        write(path, bytes)?;
    }
    Ok(status(is_clean))
}

/// Reports an error.
pub fn error(error: &anyhow::Error) {
    note(format!("error: {error:#}\n"));
}

/// Reports something that was worked round.
pub fn warn(warning: memssa_clif::Error) {
    note(format!("warning: {warning}\n"));
}

/// The status for work that succeeded, or did not.
pub fn status(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
