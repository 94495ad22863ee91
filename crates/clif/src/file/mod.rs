//! A `.clif` file in memory: its header, its functions and their facts.

mod facts;
mod header;
mod read;
mod retired;
mod scan;
#[cfg(test)]
mod tests;
mod write;

use crate::error::in_order;
use crate::{Error, Result};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::verify_function;
use cranelift_reader::SourceMap;
pub use header::{Header, Setting, Target};
use memssa::{Facts, FunctionFacts};
use memssa_native::catch_panic;
use rayon::prelude::*;
pub(crate) use read::has_nameless_symbol;
use std::sync::Arc;
pub use write::write_function;

/// A module: a parsed file, or one of the parts of a file that was joined from several.
#[derive(Clone)]
pub struct ClifFile {
    /// What errors call it.
    pub name: String,
    /// Everything before the first function.
    pub header: Header,
    /// The facts that the header declares.
    pub facts: Facts,
    /// Its functions, in order.
    pub functions: Vec<ClifFunction>,
}

/// A function, with what its file says about it.
#[derive(Clone)]
pub struct ClifFunction {
    /// The function.
    pub func: Function,
    /// The facts that its comments declare.
    pub facts: FunctionFacts,
    /// The comments from its first line up to the next function.
    pub comments: Vec<Comment>,
    /// The line of its `function` keyword.
    pub line: usize,
    /// The line of its closing brace.
    pub last_line: usize,
    /// Where its entities stand, with `line` as line 1.
    map: Arc<SourceMap>,
}

/// One comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// Its line.
    pub line: usize,
    /// Its text, from the `;` on.
    pub text: String,
    /// Whether code stands before it on its line.
    pub trails_code: bool,
    /// The entity that it follows.
    pub entity: AnyEntity,
}

impl Comment {
    /// Its text without the semicolons and blanks around it.
    pub fn body(&self) -> &str {
        self.text.trim_start_matches([';', ' ', '\t']).trim_end()
    }

    /// What follows `name:`, if the comment starts so.
    pub fn directive(&self, name: &str) -> Option<&str> {
        Some(self.body().strip_prefix(name)?.trim_start().strip_prefix(':')?.trim_start())
    }

    /// Whether it asks for a call: `; run` or `; print`, bare or with a colon.
    pub fn is_call(&self) -> bool {
        let rest = ["run", "print"].iter().find_map(|name| self.body().strip_prefix(name));
        rest.is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with([':', '%']))
    }

    /// What follows `memory:`, if the comment sets or checks memory.
    pub fn memory(&self) -> Option<&str> {
        self.directive("memory").filter(|rest| rest.contains('='))
    }

    /// Whether it says how to execute a function.
    pub fn is_about_execution(&self) -> bool {
        self.is_call() || self.memory().is_some() || self.directive("args").is_some()
    }
}

impl ClifFile {
    /// The ISA that the file is for, unless `requested` names another; see [`Header::target`].
    pub fn isa(&self, requested: Option<&Target>) -> Result<OwnedTargetIsa> {
        self.target(requested)?.isa().map_err(|error| error.in_file(&self.name))
    }

    /// The target that the file is for, unless `requested` names another.
    pub fn target(&self, requested: Option<&Target>) -> Result<Target> {
        self.header.target(requested).map_err(|error| error.in_file(&self.name))
    }

    /// Runs Cranelift's verifier on every function.
    pub fn verify(&self, isa: &dyn TargetIsa) -> Result<()> {
        self.for_each_function(|function| function.verify(isa)).map(drop)
    }

    /// Does `work` on every function, in parallel. The error is that of the first to fail.
    pub(crate) fn for_each_function<T: Send>(
        &self,
        work: impl Fn(&ClifFunction) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        in_order(self.functions.par_iter().map(work).collect())
            .map_err(|error| error.in_file(&self.name))
    }
}

impl ClifFunction {
    /// The line on which `entity` stood, unless the optimiser has made it since.
    pub fn line_of(&self, entity: impl Into<AnyEntity>) -> Option<usize> {
        Some(self.line + self.map.location(entity.into())?.line_number - 1)
    }

    /// Whether `name` is its name, with or without the `%`.
    pub fn is_called(&self, name: &str) -> bool {
        self.func.name.to_string().trim_start_matches('%') == name.trim_start_matches('%')
    }

    /// An error about the function as a whole.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(self.line, format!("{}: {cause}", self.func.name))
    }

    /// Runs Cranelift's verifier, and reports its first complaint.
    pub fn verify(&self, isa: &dyn TargetIsa) -> Result<()> {
        let verdict = catch_panic(|| verify_function(&self.func, isa))
            .map_err(|cause| self.error(format!("Cranelift's verifier cannot take it: {cause}")))?;
        let Some(first) = verdict.err().and_then(|errors| errors.0.into_iter().next()) else {
            return Ok(());
        };
        let line = self.line_of(first.location).unwrap_or(self.line);
        Err(Error::at(line, format!("{} does not verify: {first}", self.func.name)))
    }
}
