//! Reading and writing the facts before the first function.

use super::statement::{Statement, Subject};
use super::words::{CallShape, Region, Word, call_words};
use super::{for_each_statement, spell};
use crate::{ClifFunction, Comment, Result};
use cranelift_codegen::ir::{GlobalValueData, Signature};
use memssa::{CallFacts, Facts, Name};
use memssa_ir::facts::NameRef;
use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The facts of a whole file, in a form that can be written back.
#[derive(Clone, Default)]
pub(crate) struct FileFacts {
    /// The callees, by how they were spelt.
    callees: BTreeMap<String, (Name, CallFacts)>,
    all_slots_exposed: bool,
    collects: bool,
    has_module_wide_regions: bool,
    never_traps: bool,
    /// The constant symbols, likewise, each with its known bytes by offset.
    constants: BTreeMap<String, (Name, BTreeMap<u64, Vec<u8>>)>,
}

impl FileFacts {
    pub fn read(comments: &[Comment], functions: &[ClifFunction]) -> Result<Self> {
        let mut facts = Self::default();
        let names = LazyCell::new(|| Names::of(functions));
        for_each_statement(comments, |_, Statement { subject, words }| {
            words.iter().try_for_each(|word| facts.add(&subject, word, &names))
        })?;
        Ok(facts)
    }

    fn add(&mut self, subject: &Subject<'_>, word: &Word, names: &Names<'_>) -> Result<(), String> {
        match (subject, word) {
            (Subject::Module, Word::AllSlotsExposed) => self.all_slots_exposed = true,
            (Subject::Module, Word::CallsCanCollect) => self.collects = true,
            (Subject::Module, Word::ModuleWideRegions) => self.has_module_wide_regions = true,
            (Subject::Module, Word::AccessesNeverTrap) => self.never_traps = true,
            (Subject::Named(name, spelling), Word::Constant | Word::Bytes(..)) => {
                if !names.symbols.contains(&NameRef::from(name)) {
                    return Err(format!("no function in this file declares {subject} as a symbol"));
                }
                let (_, runs) = self
                    .constants
                    .entry((*spelling).to_owned())
                    .or_insert_with(|| (name.clone(), BTreeMap::new()));
                if let Word::Bytes(offset, bytes) = word
                    && !bytes.is_empty()
                {
                    let end = offset
                        .checked_add(bytes.len() as u64)
                        .ok_or("these bytes end past the last offset")?;
                    if runs
                        .range(..end)
                        .next_back()
                        .is_some_and(|(start, run)| start + run.len() as u64 > *offset)
                    {
                        return Err(format!("some of these bytes of {subject} were given before"));
                    }
                    runs.insert(*offset, bytes.clone());
                }
            }
            (Subject::Module, _) => return Err(subject.misfit(word)),
            (Subject::Named(name, spelling), _) => {
                let signatures = names
                    .callees
                    .get(&NameRef::from(name))
                    .ok_or_else(|| format!("no function in this file is or declares {subject}"))?;
                let arguments =
                    signatures.iter().map(|signature| signature.params.len()).max().unwrap_or(0);
                let user_id = |region| {
                    Err(format!("{region} means nothing outside a function; give its user id"))
                };
                let (_, facts) = (self.callees.entry((*spelling).to_owned()))
                    .or_insert_with(|| (name.clone(), CallFacts::default()));
                *facts = (CallShape { arguments, signatures, user_id: &user_id }
                    .add(facts.clone(), word)?)
                .ok_or_else(|| subject.misfit(word))?;
            }
            _ => {
                return Err("before the first function, a fact is about `module` or a callee's \
                            name; move this one inside its function"
                    .to_owned());
            }
        }
        Ok(())
    }

    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        for (name, call) in self.callees.values() {
            facts.callee(name.clone(), call.clone());
        }
        if self.all_slots_exposed {
            facts.all_slots_exposed();
        }
        if self.has_module_wide_regions {
            facts.module_wide_regions();
        }
        if self.never_traps {
            facts.accesses_never_trap();
        }
        for (name, runs) in self.constants.values() {
            facts.constant(name.clone());
            runs.iter()
                .for_each(|(&offset, bytes)| _ = facts.constant_bytes(name.clone(), offset, bytes));
        }
        if self.collects {
            facts.calls_can_collect();
        }
        facts
    }

    /// A line for each fact that still has a subject among `functions`.
    pub fn write(&self, functions: &[ClifFunction]) -> String {
        let module = [
            self.all_slots_exposed.then_some(Word::AllSlotsExposed),
            self.collects.then_some(Word::CallsCanCollect),
            self.has_module_wide_regions.then_some(Word::ModuleWideRegions),
            self.never_traps.then_some(Word::AccessesNeverTrap),
        ];
        let module = spell("module", &module.into_iter().flatten().collect::<Vec<_>>());
        let names = LazyCell::new(|| Names::of(functions));
        let callees = (self.callees.iter())
            .filter(|(_, (name, _))| names.callees.contains_key(&NameRef::from(name)))
            .filter_map(|(spelling, (_, call))| spell(spelling, &call_words(call, Region::UserId)));
        let constants = self
            .constants
            .iter()
            .filter(|(_, (name, _))| names.symbols.contains(&NameRef::from(name)))
            .filter_map(|(spelling, (_, runs))| {
                let bytes = runs.iter().map(|(&offset, bytes)| Word::Bytes(offset, bytes.clone()));
                spell(spelling, &[Word::Constant].into_iter().chain(bytes).collect::<Vec<_>>())
            });
        module.into_iter().chain(callees).chain(constants).map(|line| line + "\n").collect()
    }
}

/// What the functions of a file name.
#[derive(Default)]
struct Names<'a> {
    /// The signatures with which each function is declared or defined.
    callees: HashMap<NameRef<'a>, Vec<&'a Signature>>,
    symbols: HashSet<NameRef<'a>>,
}

impl<'a> Names<'a> {
    fn of(functions: &'a [ClifFunction]) -> Self {
        let mut names = Self::default();
        for func in functions.iter().map(|function| &function.func) {
            let declared = func.dfg.ext_funcs.values().filter_map(|callee| {
                Some((NameRef::of(func, &callee.name)?, func.dfg.signatures.get(callee.signature)?))
            });
            for (name, signature) in declared.chain([(crate::file::name_of(func), &func.signature)])
            {
                names.callees.entry(name).or_default().push(signature);
            }
            names.symbols.extend(func.global_values.values().filter_map(|value| match value {
                GlobalValueData::Symbol { name, .. } => NameRef::of(func, name),
                _ => None,
            }));
        }
        names
    }
}
