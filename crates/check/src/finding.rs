//! What the checker reports.

use crate::interpret::Place;
use memssa_clif::{ClifFile, Error};
use std::fmt;

/// The ways in which the optimiser can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It panics, fails a self-check, or makes a function that does not verify or compile.
    Failure,
    /// The optimised function behaves differently, or belies a claim of the analyses.
    Difference,
}

/// A bug in the optimiser, or a false fact.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What sort it is.
    pub kind: Kind,
    /// What went wrong.
    pub message: String,
    /// The position of the function at fault, and its instruction if that is known.
    pub(crate) place: Option<Place>,
    /// The position of the function that was called, and the seed of its input.
    pub(crate) run: Option<(usize, u64)>,
}

impl Finding {
    pub(crate) fn failure(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Failure, message: message.to_string(), place: None, run: None }
    }

    /// It as an error in `file`, which was checked, at the lines of its function and instruction.
    pub fn in_file(&self, file: &ClifFile) -> Error {
        let Some((index, inst)) = self.place else { return Error::new(self).in_file(&file.name) };
        let function = &file.functions[index];
        let detail = inst.and_then(|inst| function.line_of(inst)).map(|line| {
            format!("\n{}:{line}: that instruction of {} is here", file.name, function.func.name)
        });
        let called = self.run.map_or(function, |(entry, _)| &file.functions[entry]);
        Error::at(called.line, format!("{self}{}", detail.unwrap_or_default())).in_file(&file.name)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
