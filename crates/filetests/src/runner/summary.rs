//! What came of each file, and the report on them all.

use memssa::Stats;
use memssa_clif::Error;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// What came of one file.
#[derive(Clone, Debug, Default)]
pub struct FileResult {
    /// Its path.
    pub name: String,
    /// Whether any of its commands ran.
    pub ran: bool,
    /// Whether its precise output was rewritten.
    pub blessed: bool,
    /// What went wrong.
    pub failures: Vec<Error>,
    /// Why some or all of it did not run.
    pub skips: BTreeSet<String>,
    /// The output of its `; print:` lines.
    pub printed: Vec<String>,
    /// How many `; run:` lines held both as written and optimised, by where they ran.
    pub run_lines: BTreeMap<String, u64>,
    /// What the optimiser did under `test opt`.
    pub stats: Stats,
}

/// What came of a run.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Each file, in order of path.
    pub files: Vec<FileResult>,
}

impl FileResult {
    fn status(&self) -> &'static str {
        match self {
            _ if !self.failures.is_empty() => "FAIL",
            Self { ran: false, .. } => "SKIP",
            _ => "PASS",
        }
    }

    fn report(&self, out: &mut String, verbose: bool) -> std::fmt::Result {
        let skips = self.skips.iter().map(String::as_str).collect::<Vec<_>>().join("; ");
        match self.status() {
            "SKIP" => writeln!(out, "SKIP {}: {skips}", self.name)?,
            "PASS" if self.blessed => writeln!(out, "BLESSED {}", self.name)?,
            "PASS" if !verbose => {}
            "PASS" if !skips.is_empty() => writeln!(out, "PASS {}, but {skips}", self.name)?,
            status => writeln!(out, "{status} {}", self.name)?,
        }
        self.printed.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        self.failures.iter().try_for_each(|failure| writeln!(out, "{failure}\n"))
    }
}

impl Summary {
    fn count(&self, status: &str) -> usize {
        self.files.iter().filter(|file| file.status() == status).count()
    }

    /// Whether no file failed.
    pub fn is_success(&self) -> bool {
        self.count("FAIL") == 0
    }

    /// The report, which ends in `N passed, N failed, N skipped`. It names the files that passed
    /// only if `verbose`.
    pub fn report(&self, verbose: bool) -> String {
        let mut out = String::new();
        self.write(&mut out, verbose).expect("a string takes any text");
        out
    }

    fn write(&self, out: &mut String, verbose: bool) -> std::fmt::Result {
        let (mut partly, mut run_lines) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        for file in &self.files {
            file.report(out, verbose)?;
            for reason in file.skips.iter().filter(|_| file.ran) {
                *partly.entry(reason).or_default() += 1;
            }
            for (machine, count) in &file.run_lines {
                *run_lines.entry(machine).or_default() += count;
            }
        }
        for (reason, count) in partly {
            let plural = if count == 1 { "" } else { "s" };
            writeln!(out, "skipped part of {count} file{plural}: {reason}")?;
        }
        if !run_lines.is_empty() {
            let counts: Vec<_> =
                run_lines.iter().map(|(on, count)| format!("{count} on {on}")).collect();
            writeln!(out, "run lines that held, as written and optimised: {}", counts.join(", "))?;
        }
        let [passed, failed, skipped] = ["PASS", "FAIL", "SKIP"].map(|status| self.count(status));
        writeln!(out, "{passed} passed, {failed} failed, {skipped} skipped")
    }
}
