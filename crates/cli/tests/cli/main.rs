//! Tests of the `memssa` binary, as a user runs it. They share one executable, since linking is slow.

mod check;
mod commands;
mod dumps;
mod input;
mod runner;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const EXAMPLE: &str = "\
function %second(i64, i32) -> i32 system_v {
block0(v0: i64, v1: i32):
    store notrap v1, v0
    store notrap v1, v0+4
    v2 = load.i32 notrap v0
    return v2
}
";

/// A folder in which to run the binary.
struct Folder(TempDir);

/// How a run ended.
struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    /// A folder that holds `in.clif`.
    fn with(input: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("in.clif", input);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        memssa(self.0.path(), arguments)
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }
}

fn memssa(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memssa"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Its output; it must have succeeded.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// It must have ended with `status`, and said `message` on either stream.
    #[track_caller]
    fn fails(self, status: i32, message: &str) {
        let said = self.stdout + &self.stderr;
        assert_eq!(self.status, Some(status), "{said}");
        assert!(said.contains(message), "expected `{message}` in:\n{said}");
        assert!(!said.contains("panicked"), "{said}");
    }
}

/// The architectures whose code this machine can execute. It says which it cannot.
fn executable_targets() -> impl Iterator<Item = &'static str> {
    ["x86_64", "aarch64"].into_iter().filter(|name| {
        let isa = name.parse::<memssa_clif::Target>().unwrap().isa().unwrap();
        memssa_native::availability(&*isa)
            .inspect_err(|why| eprintln!("skipped {name}: {why}"))
            .is_ok()
    })
}
