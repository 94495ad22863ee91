//! Facts as `; memssa:` comments. `docs/facts.md` gives the syntax.

mod file;
mod function;
mod statement;
mod words;

use crate::{Comment, Error, Result};
pub(crate) use file::FileFacts;
pub(crate) use function::{inst_fact, preamble_facts, read_function_facts};
use statement::Statement;

/// Passes each fact in `comments` to `apply`, and gives any error its line.
fn for_each_statement(
    comments: &[Comment],
    mut apply: impl FnMut(&Comment, Statement<'_>) -> Result<(), String>,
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

/// Spells a fact, unless it has no words. An instruction's `subject` is empty.
fn spell(subject: impl std::fmt::Display, words: &[words::Word]) -> Option<String> {
    if words.is_empty() {
        return None;
    }
    let words: Vec<_> = words.iter().map(ToString::to_string).collect();
    let fact = format!("{subject} {}", words.join(" "));
    Some(format!("; memssa: {}", fact.trim_start()))
}
