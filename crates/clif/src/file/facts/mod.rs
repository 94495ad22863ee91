//! Facts as `; memssa:` comments. `docs/facts.md` gives the syntax.

mod file;
mod function;
mod statement;
mod words;

use crate::{Comment, Error, Result};
pub(crate) use file::read_file_facts;
pub(crate) use function::read_function_facts;
use statement::Statement;

/// Passes each fact in `comments` to `apply`, and gives any error its line.
fn for_each_statement(
    comments: &[Comment],
    mut apply: impl FnMut(&Comment, Statement) -> Result<(), String>,
) -> Result<()> {
    for comment in comments {
        for statement in statement::statements(comment) {
            statement
                .and_then(|statement| apply(comment, statement))
                .map_err(|cause| Error::at(comment.line, cause))?;
        }
    }
    Ok(())
}
