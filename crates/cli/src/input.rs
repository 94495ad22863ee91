//! The files that a subcommand reads, as modules.

use crate::flags::Settings;
use crate::output;
use anyhow::{Result, bail};
use cranelift_codegen::isa::OwnedTargetIsa;
use memssa_clif::{ClifFile, Target, disk};
use std::path::{Path, PathBuf};
use std::slice;

/// Files and the target to read them for.
#[derive(clap::Args)]
pub struct Input {
    /// CLIF files, folders to search for them, or `-` for standard input
    #[arg(value_name = "IN", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    machine: Machine,
}

/// The target, and Cranelift's settings.
#[derive(clap::Args)]
pub struct Machine {
    /// The target, such as `aarch64` or `x86_64-unknown-linux-gnu` [default: the file's `target`
    /// line, else the host]
    #[arg(long, value_name = "TRIPLE", value_parser = supported_target)]
    target: Option<Target>,
    #[command(flatten)]
    settings: Settings,
}

/// A file, or the part of one under a header, with the target that was chosen for it.
pub struct Module {
    pub file: ClifFile,
    pub target: Target,
    /// The input has no other.
    pub is_alone: bool,
}

impl Module {
    pub fn isa(&self) -> Result<OwnedTargetIsa> {
        Ok(self.target.isa().map_err(|error| error.in_file(&self.file.name))?)
    }

    /// A line that says which it is, unless it is alone.
    pub fn title(&self) -> String {
        let name = self.file.name.escape_debug();
        if self.is_alone { String::new() } else { format!("; {name}:{}\n", self.file.header.line) }
    }
}

impl Input {
    pub fn new(paths: Vec<PathBuf>, machine: Machine) -> Self {
        Self { paths, machine }
    }

    /// Refuses to write what comes of several files to one that is named.
    pub fn check_fits(&self, output: &Path) -> Result<()> {
        if output != Path::new("-") && (self.paths.len() > 1 || self.paths[0].is_dir()) {
            bail!("{}: one output takes one input file; leave out `-o`", output.display());
        }
        Ok(())
    }

    /// The same, for an output that must not replace its input.
    pub fn check_spared_by(&self, output: &Path) -> Result<()> {
        let stdin = Path::new("/dev/stdin");
        let input = if self.paths[0] == Path::new("-") { stdin } else { &self.paths[0] };
        if output != Path::new("-") && disk::is_same_file(input, output) {
            bail!("{}: the output is also the input, which would be lost", output.display());
        }
        self.check_fits(output)
    }

    /// Does `work` on each module in turn. An error is reported, and the others go on. Says whether
    /// there was none.
    pub fn for_each(&self, mut work: impl FnMut(Module) -> Result<()>) -> bool {
        let mut is_clean = true;
        let mut report = |error: anyhow::Error| {
            is_clean = false;
            output::error(&error);
        };
        let mut paths = Vec::new();
        for path in &self.paths {
            match memssa_clif::files(slice::from_ref(path), "functions", None) {
                Ok(found) => paths.extend(found),
                Err(error) => report(error.into()),
            }
        }
        for path in &paths {
            let files = ClifFile::read_all(path).map_err(|error| report(error.into()));
            let files = files.unwrap_or_default();
            let is_alone = paths.len() == 1 && files.len() == 1;
            for file in files {
                self.machine.module(file, is_alone).and_then(&mut work).unwrap_or_else(&mut report);
            }
        }
        is_clean
    }
}

impl Machine {
    fn module(&self, mut file: ClifFile, is_alone: bool) -> Result<Module> {
        self.settings.set.iter().for_each(|setting| file.header.set(setting));
        for warning in &file.header.warnings {
            output::warn(warning.clone().in_file(&file.name));
        }
        Ok(Module { target: file.target(self.target.as_ref())?, file, is_alone })
    }
}

fn supported_target(text: &str) -> memssa_clif::Result<Target> {
    let target: Target = text.parse()?;
    target.isa().map(|_| target)
}
