//! Reading the facts before the first function.

use super::for_each_statement;
use super::statement::{Statement, Subject};
use super::words::CallShape;
use crate::{ClifFunction, Comment, Result};
use memssa::Facts;
use memssa_ir::facts::{NameRef, module_tables};
use memssa_ir::text::{Names, Word};
use std::cell::LazyCell;

/// Reads the facts in a header's comments.
pub(crate) fn read_file_facts(comments: &[Comment], functions: &[ClifFunction]) -> Result<Facts> {
    let mut facts = Facts::default();
    let names = LazyCell::new(|| Names::of(functions.iter().map(|function| &function.func)));
    for_each_statement(comments, |_, Statement { subject, words }| {
        words.iter().try_for_each(|word| add(&mut facts, &subject, word, &names).map(drop))
    })?;
    Ok(facts)
}

fn add<'a>(
    facts: &'a mut Facts,
    subject: &Subject,
    word: &Word,
    names: &Names<'_>,
) -> Result<&'a mut Facts, String> {
    Ok(match (subject, word) {
        (Subject::Module, Word::AllSlotsExposed) => facts.all_slots_exposed(),
        (Subject::Module, Word::CallsCanCollect) => facts.calls_can_collect(),
        (Subject::Module, Word::ModuleWideRegions) => facts.module_wide_regions(),
        (Subject::Module, Word::AccessesNeverTrap) => facts.accesses_never_trap(),
        (Subject::Module, _) => return Err(subject.misfit(word)),
        (Subject::Named(name), Word::Constant | Word::Bytes(..))
            if !names.symbols.contains_key(&NameRef::from(name)) =>
        {
            return Err(format!("no function in this file declares {subject} as a symbol"));
        }
        (Subject::Named(name), Word::Constant) => facts.constant(name.clone()),
        (Subject::Named(name), &Word::Bytes(offset, ref bytes)) => {
            let end = offset.checked_add(bytes.len() as u64);
            let end = end.ok_or("these bytes end past the last offset")?;
            let known = module_tables(facts).constant(name.into());
            if known.is_some_and(|known| known.has_any(offset..end)) {
                return Err(format!("some of these bytes of {subject} were given before"));
            }
            facts.constant_bytes(name.clone(), offset, bytes)
        }
        (Subject::Named(name), _) => {
            let signatures = (names.callees.get(&NameRef::from(name)))
                .ok_or_else(|| format!("no function in this file is or declares {subject}"))?;
            let arguments =
                signatures.iter().map(|signature| signature.params.len()).max().unwrap_or(0);
            let user_id = |region| {
                Err(format!("{region} means nothing outside a function; give its user id"))
            };
            let known = module_tables(facts).declared(name.into()).cloned().unwrap_or_default();
            let call = CallShape { arguments, signatures, user_id: &user_id }.add(known, word)?;
            facts.callee(name.clone(), call.ok_or_else(|| subject.misfit(word))?)
        }
        _ => {
            return Err("before the first function, a fact is about `module` or a callee's \
                        name; move this one inside its function"
                .to_owned());
        }
    })
}
