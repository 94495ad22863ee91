//! The C programs that `prepare` builds.

use crate::pipeline::with_engine;
use crate::setup::{Level, Setup};
use crate::tally::Tally;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use wasmtime::error::Context as _;
use wasmtime::{Result, ensure};

/// The programs.
pub const NAMES: [&str; 3] = ["zlib", "lua", "sqlite"];
/// The levels at which clang builds each.
pub const LEVELS: [&str; 2] = ["O0", "O2"];

/// One build of one program.
pub struct Program<'a> {
    /// The folder that `prepare` wrote.
    pub generated: &'a Path,
    /// One of `NAMES`.
    pub name: &'a str,
    /// One of `LEVELS`.
    pub level: &'a str,
}

impl Program<'_> {
    /// The module, or a file beside it.
    pub fn path(&self, extension: &str) -> PathBuf {
        let file = format!("{}.{extension}", self.level);
        self.generated.join("programs").join(self.name).join(file)
    }

    /// The module's bytes.
    pub fn wasm(&self) -> Result<Vec<u8>> {
        read(&self.path("wasm"))
    }

    /// Requires what the native build printed.
    pub fn check_output(&self, output: &[u8]) -> Result<()> {
        let native = self.path("wasm").with_file_name("native.txt");
        ensure!(output == read(&native)?, "its output differs from {}", native.display());
        Ok(())
    }

    /// Compiles the module to the form that Wasmtime loads.
    pub fn precompile(&self, setup: &Setup) -> Result<(Vec<u8>, Tally)> {
        let wasm = self.wasm()?;
        let (code, tally) = with_engine(setup, |engine| engine.precompile_module(&wasm))?;
        let code = code?;
        ensure!(tally.functions > 0, "the hook did not run");
        Ok((code, tally))
    }
}

impl fmt::Display for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} -{}", self.name, self.level))
    }
}

/// The builds that a command works on.
#[derive(clap::Args)]
pub struct Selection {
    /// Only these programs
    #[arg(long, value_delimiter = ',', value_parser = NAMES, default_values = NAMES)]
    programs: Vec<String>,
    /// Only as clang builds them at these levels
    #[arg(long, value_delimiter = ',', value_parser = LEVELS, default_values = LEVELS)]
    builds: Vec<String>,
    /// The folder that `prepare` wrote
    #[arg(long, value_name = "FOLDER", default_value = "generated")]
    generated: PathBuf,
}

impl Selection {
    /// The builds, by level and then by program.
    pub fn iter(&self) -> impl Iterator<Item = Program<'_>> {
        let generated = &*self.generated;
        self.builds.iter().flat_map(move |level| {
            self.programs.iter().map(move |name| Program { generated, name, level })
        })
    }

    /// Writes each as `NAME.LEVEL.clif`, for the target that `measure` uses.
    pub fn dump(&self, level: Level, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let setup = Setup { level, fixed_isa: true, gather_clif: true, ..Setup::default() };
        self.iter().try_for_each(|program| {
            let (_, tally) = program.precompile(&setup).with_context(|| program.to_string())?;
            write(&folder.join(format!("{}.{}.clif", program.name, program.level)), tally.clif)
        })
    }
}

/// Reads a file, and names it in an error.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file, and names it in an error.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}
