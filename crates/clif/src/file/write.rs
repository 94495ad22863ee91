//! From a [`ClifFile`] to text.

use super::{ClifFile, ClifFunction, Comment};
use crate::{Error, Result, with_shield};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use memssa::{FunctionFacts, Options, Passes};
use memssa_ir::text::{self, Names, Unprintable, module_facts};

/// A header that changes nothing, to keep a module that has none apart from the one before it.
const IDLE_HEADER: &str = "set enable_verifier=false\n";

impl ClifFile {
    /// The file as text. Of its comments, the facts and those that say how to call a function stay.
    pub fn write(&self) -> Result<String> {
        let mut parts = self.for_each_function(ClifFunction::write)?;
        let names = Names::of(self.functions.iter().map(|function| &function.func));
        let top = self.header.to_string()
            + &module_facts(&self.facts, &names)
            + &calling_comments(&self.header.comments);
        if !top.is_empty() {
            parts.insert(0, top);
        }
        Ok(parts.join("\n"))
    }

    /// The same for what has been made of `original`. A function that text cannot express is
    /// written as it was, but for `shield`, and a warning says so.
    pub fn write_optimized(
        &mut self,
        original: &Self,
        isa: &dyn TargetIsa,
        options: &Options,
        mut warn: impl FnMut(Error),
    ) -> Result<String> {
        if let Ok(text) = self.write() {
            return Ok(text);
        }
        let (mut plain, none) =
            (original.clone(), options.clone().with_passes(Passes::from_iter([])));
        plain.optimize(isa, &with_shield(&none).unwrap_or(none))?;
        for (function, plain) in self.functions.iter_mut().zip(plain.functions) {
            if let Err(Unprintable(what)) = text::write_function(&function.func, &function.facts) {
                let cause = format!("left unoptimised, since text cannot express {what}");
                warn(function.error(cause).in_file(&self.name));
                *function = plain;
            }
        }
        self.write()
    }

    /// What must stand between its text and that of a module before it.
    pub fn separator(&self) -> String {
        format!("\n{}", if self.header.to_string().is_empty() { IDLE_HEADER } else { "" })
    }
}

impl ClifFunction {
    /// The function as text, with its facts and the comments that say how to call it.
    pub fn write(&self) -> Result<String> {
        let text = write_function(&self.func, &self.facts).map_err(|e| self.error(e.cause))?;
        Ok(text + &calling_comments(&self.comments))
    }
}

fn calling_comments(comments: &[Comment]) -> String {
    let kept = comments.iter().filter(|comment| comment.is_about_execution());
    kept.map(|comment| format!("; {}\n", comment.body().replace('\t', " "))).collect()
}

/// Writes a verified function with its facts, or says what in it text cannot express.
pub fn write_function(func: &Function, facts: &FunctionFacts) -> Result<String> {
    text::write_function(func, facts)
        .map_err(|Unprintable(what)| Error::new(format!("cannot print {what}")))
}
