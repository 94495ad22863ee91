//! Executes a file's functions: natively or in the interpreter, from `; run:` lines or on
//! generated arguments.

mod arguments;
mod callees;
mod interpreter;
mod script;
#[cfg(test)]
mod tests;
mod trials;

use callees::World;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::isa::TargetIsa;
pub(crate) use interpreter::Interpreter;
use memssa_clif::{ClifFile, Error, Result};
use memssa_native::{CompileError, Entry, Linker, Outcome, Program};
pub use script::Event;
pub(crate) use script::{Machine, run_script};
use std::time::Duration;
pub(crate) use trials::compare_on_arguments;

/// Compiled versions of one file, in one program so that they see the same addresses.
pub struct Executable {
    program: Program,
    /// For each version, an entry for each function.
    versions: Vec<Vec<Entry>>,
    timeout: Duration,
}

/// One version of an [`Executable`].
pub(crate) struct Version<'a>(&'a mut Executable, usize);

impl Executable {
    /// Compiles a verified file. Each call may take `timeout` of processor time.
    pub fn new(file: &ClifFile, isa: &dyn TargetIsa, timeout: Duration) -> Result<Self> {
        Self::with_versions(&[(file, isa)], timeout).map_err(|(_, error)| error.in_file(&file.name))
    }

    /// Compiles each version for its ISA. An error comes with the index of the version at fault.
    pub(crate) fn with_versions(
        files: &[(&ClifFile, &dyn TargetIsa)],
        timeout: Duration,
    ) -> Result<Self, (usize, Error)> {
        let blame = |version: usize| {
            move |error: anyhow::Error| {
                let culprit = error.downcast_ref::<CompileError>().and_then(|error| {
                    let mut functions = files[version].0.functions.iter();
                    functions.find(|function| function.func.name.to_string() == error.function)
                });
                let line = culprit.map(|function| function.line);
                (version, Error { line, ..Error::new(format!("{error:#}")) })
            }
        };
        let mut linker = Linker::new(files[0].1).map_err(blame(0))?;
        let mut versions = Vec::new();
        for (index, (file, isa)) in files.iter().enumerate() {
            let functions = file.functions.iter().map(|function| &function.func);
            versions.push(linker.add(*isa, functions).map_err(blame(index))?);
        }
        Ok(Self { program: linker.load().map_err(blame(0))?, versions, timeout })
    }

    pub(crate) fn version(&mut self, index: usize) -> Version<'_> {
        Version(self, index)
    }

    /// Runs the `; run:`, `; print:` and `; memory:` lines of `file`, from which it was compiled.
    pub fn run_comments(&mut self, file: &ClifFile) -> Vec<Event> {
        let run = |index| run_script(file, index, &mut self.version(0));
        (0..file.functions.len()).flat_map(run).collect()
    }

    /// Calls the function of `file` with this name. Arguments are written as in a `; run:` line.
    pub fn call(&mut self, file: &ClifFile, name: &str, arguments: &[String]) -> Result<Outcome> {
        let index = (file.functions.iter())
            .position(|function| function.is_called(name))
            .ok_or_else(|| Error::new(format!("it has no function {name}")).in_file(&file.name))?;
        let (function, mut machine) = (&file.functions[index], self.version(0));
        let params = function.func.signature.params.iter().map(|param| param.value_type);
        script::parse_values(&arguments.join(", "), &params.collect::<Vec<_>>(), &mut machine)
            .and_then(|arguments| machine.call(index, "", &arguments))
            .map_err(|cause| function.error(cause).in_file(&file.name))
    }

    /// Calls a function, with `world` standing for every callee that the file does not define.
    fn call_in(
        &mut self,
        world: &mut World,
        (version, function): (usize, usize),
        arguments: &[DataValue],
        timeout: Duration,
    ) -> Result<Outcome, String> {
        let entry = self.versions[version][function];
        let outcome = self.program.call(entry, arguments, timeout, &mut |call| world.answer(call));
        world.complaint.take().map_or(outcome.map_err(|error| format!("{error:#}")), Err)
    }
}

impl Machine for Version<'_> {
    /// As in Cranelift's runner, a line calls the function above it, whichever it names.
    fn call(&mut self, index: usize, _: &str, arguments: &[DataValue]) -> Result<Outcome, String> {
        let Self(executable, version) = self;
        let mut world = World::new(&mut executable.program, false);
        executable.call_in(&mut world, (*version, index), arguments, executable.timeout)
    }

    fn program(&mut self) -> Result<&mut Program, String> {
        Ok(&mut self.0.program)
    }
}
