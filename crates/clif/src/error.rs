//! Errors that name a file, a line and a cause.

use std::fmt;

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The file's name; empty until [`Error::in_file`] gives one.
    pub file: String,
    /// The line, counted from 1, unless the whole file is at fault.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error about a whole file.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { file: String::new(), line: None, cause: cause.to_string() }
    }

    /// An error about one line.
    pub fn at(line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    /// Names the file.
    #[must_use]
    pub fn in_file(self, file: impl fmt::Display) -> Self {
        Self { file: file.to_string(), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file.as_str(), self.line) {
            ("", None) => Ok(()),
            ("", Some(line)) => write!(f, "line {line}: "),
            (file, None) => write!(f, "{file}: "),
            (file, Some(line)) => write!(f, "{file}:{line}: "),
        }?;
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

/// Collects results that were computed in parallel. The error is the first in order, whichever
/// thread finished first.
pub(crate) fn in_order<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    results.into_iter().collect()
}
