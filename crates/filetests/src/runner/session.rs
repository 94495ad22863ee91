//! Runs the `test` lines of one file, and gathers what they find.

use super::text::{self, Blessings};
use super::{Config, FileResult, execution, own, stock};
use cranelift_codegen::isa::TargetIsa;
use cranelift_reader::{TestCommand, TestOption};
use memssa::Options;
use memssa_clif::{ClifFile, Error, Report, Result, Target};
use memssa_native::catch_panic;
use std::fmt::Display;
use std::path::Path;

/// The state of one file's run. A command's `Err` is a failure that ends that command.
pub(super) struct Session<'a> {
    pub config: &'a Config,
    pub file: &'a ClifFile,
    pub result: FileResult,
    pub blessings: Blessings,
    /// The command and target that are running, which each failure names.
    label: String,
    /// The failures so far without their labels, so that each is told once, not once per target.
    seen: Vec<Error>,
}

pub(super) fn run_file(path: &Path, config: &Config) -> FileResult {
    let name = path.display().to_string();
    if let Some(text) = config.excluded.iter().find(|text| name.contains(*text)) {
        let skips = [format!("--exclude {text}")].into();
        return FileResult { name, skips, ..FileResult::default() };
    }
    let read = || {
        let mut file = ClifFile::read(path)?;
        config.settings.iter().for_each(|setting| file.header.set(setting));
        Ok(file)
    };
    let run = || {
        let file = read()?;
        let session = Session::run(&file, config);
        if !config.bless || session.blessings.is_empty() {
            return Ok(session.result);
        }
        text::bless(path, &file, &session.blessings).map_err(|error| error.in_file(&file.name))?;
        Ok(FileResult { blessed: true, ..Session::run(&read()?, config).result })
    };
    let panicked = |cause| Error::new(format!("bug in memssa: {cause}")).in_file(&name);
    (catch_panic(run).map_err(panicked).flatten()).unwrap_or_else(|error| FileResult {
        name,
        failures: vec![error],
        ..Default::default()
    })
}

impl<'a> Session<'a> {
    fn run(file: &'a ClifFile, config: &'a Config) -> Self {
        let mut session = Self {
            config,
            file,
            result: FileResult { name: file.name.clone(), ..FileResult::default() },
            blessings: Blessings::new(),
            label: String::new(),
            seen: Vec::new(),
        };
        if file.header.tests().next().is_none() {
            let error = Error::new("there are no tests here: it has no `test` line");
            session.result.failures.push(error.in_file(&file.name));
        }
        for (line, command) in file.header.tests() {
            session.label = format!("test {}", command.command);
            if let Err(error) = session.command(&command) {
                session.fail(Error { line: error.line.or(Some(line)), ..error });
            }
        }
        session
    }

    fn command(&mut self, command: &TestCommand<'_>) -> Result<()> {
        match command.command {
            "opt" => own::opt(self, command),
            "memory-ssa" => own::memory_ssa(self, command),
            "check" => own::check(self, command),
            "back-ends" => own::back_ends(self, command),
            "run" => flags(command, []).and_then(|[]| execution::run(self)),
            "interpret" => flags(command, []).and_then(|[]| execution::interpret(self)),
            "verifier" => flags(command, []).and_then(|[]| stock::verifier(self)),
            "cat" => flags(command, []).and_then(|[]| stock::cat(self)),
            "alias-analysis" => flags(command, []).and_then(|[]| stock::alias_analysis(self)),
            "optimize" => stock::optimize(self, command),
            "compile" => stock::compile(self, command),
            unknown => {
                self.skip(format!("the command `test {unknown}` is not supported"));
                Ok(())
            }
        }
    }

    pub fn fail(&mut self, error: Error) {
        if !self.seen.contains(&error) {
            let cause = format!("{}: {}", self.label, error.cause.trim_end());
            self.result.failures.push(Error { cause, ..error.clone() }.in_file(&self.file.name));
            self.seen.push(error);
        }
    }

    /// Records a failure, if there is one, and goes on.
    pub fn note(&mut self, result: Result<()>) {
        result.unwrap_or_else(|error| self.fail(error));
    }

    pub fn skip(&mut self, reason: impl Display) {
        self.result.skips.insert(reason.to_string());
    }

    /// The file's `target` lines, or the host if it has none.
    pub fn targets(&self) -> Vec<Target> {
        let header = &self.file.header;
        if header.targets.is_empty() { vec![header.host()] } else { header.targets.clone() }
    }

    /// Runs `test` for each of `targets` that is supported, and skips the others.
    pub fn for_each(
        &mut self,
        targets: Vec<Target>,
        mut test: impl FnMut(&mut Self, Target) -> Result<()>,
    ) {
        let command = self.label.clone();
        for target in targets {
            if target.is_supported() {
                self.label = format!("{command} on {target}");
                let result = test(self, target);
                self.note(result);
            } else {
                self.skip(target.unsupported());
            }
        }
        self.label = command;
    }

    /// Optimises a copy of the file with self-checks on, and makes sure that the result verifies
    /// and survives being written and read back.
    pub fn optimized(
        &self,
        isa: &dyn TargetIsa,
        options: &Options,
    ) -> Result<(ClifFile, Vec<Report>)> {
        let mut file = self.file.clone();
        let reports = file.optimize(isa, &options.clone().with_self_checks(true))?;
        file.verify(isa).map_err(when("optimised"))?;
        let text = file.write().map_err(when("optimised"))?;
        let reread = ClifFile::parse("its text", &text)
            .and_then(|reread| reread.verify(isa).and_then(|()| reread.write()))
            .map_err(|error| Error::new(format!("optimised, it does not read back: {error}")))?;
        match reread == text {
            true => Ok((file, reports)),
            false => {
                let changes = text::diff(&text, &reread);
                Err(Error::new(format!("optimised, its text changes when read back:\n{changes}")))
            }
        }
    }
}

/// Says to which version of a function an error applies.
pub(super) fn when(version: &str) -> impl Fn(Error) -> Error {
    move |error| Error { cause: format!("{version}, {}", error.cause), ..error }
}

/// Says which of the `known` flags `command` has. Any other option is an error.
pub(super) fn flags<const N: usize>(
    command: &TestCommand<'_>,
    known: [&str; N],
) -> Result<[bool; N]> {
    let known = known.map(TestOption::Flag);
    match command.options.iter().find(|option| !known.contains(option)) {
        Some(option) => Err(Error::new(format!("unknown option `{option}`"))),
        None => Ok(known.map(|flag| command.options.contains(&flag))),
    }
}
