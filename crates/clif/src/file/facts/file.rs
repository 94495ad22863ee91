//! Reading and writing the facts before the first function.

use super::statement::{Statement, Subject};
use super::words::{CallShape, Region, Word, call_words};
use super::{for_each_statement, spell};
use crate::{ClifFunction, Comment, Result};
use memssa::{CallFacts, Facts, Name};
use memssa_ir::facts::NameRef;
use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

/// The facts of a whole file, in a form that can be written back.
#[derive(Clone, Default)]
pub(crate) struct FileFacts {
    /// The callees, by how they were spelt.
    callees: BTreeMap<String, (Name, CallFacts)>,
    all_slots_exposed: bool,
    collects: bool,
    has_module_wide_regions: bool,
}

impl FileFacts {
    pub fn read(comments: &[Comment], functions: &[ClifFunction]) -> Result<Self> {
        let mut facts = Self::default();
        let arities = LazyCell::new(|| arities(functions));
        for_each_statement(comments, |_, Statement { subject, words }| {
            words.iter().try_for_each(|word| facts.add(&subject, word, &arities))
        })?;
        Ok(facts)
    }

    fn add(&mut self, subject: &Subject<'_>, word: &Word, arities: &Arities) -> Result<(), String> {
        match (subject, word) {
            (Subject::Module, Word::AllSlotsExposed) => self.all_slots_exposed = true,
            (Subject::Module, Word::CallsCanCollect) => self.collects = true,
            (Subject::Module, Word::ModuleWideRegions) => self.has_module_wide_regions = true,
            (Subject::Module, _) => return Err(subject.misfit(word)),
            (Subject::Named(name, spelling), _) => {
                let &arguments = arities
                    .get(&NameRef::from(name))
                    .ok_or_else(|| format!("no function in this file is or declares {subject}"))?;
                let user_id = |region| {
                    Err(format!("{region} means nothing outside a function; give its user id"))
                };
                let (_, facts) = (self.callees.entry((*spelling).to_owned()))
                    .or_insert_with(|| (name.clone(), CallFacts::default()));
                *facts = (CallShape { arguments, user_id: &user_id }.add(facts.clone(), word)?)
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
        ];
        let module = spell("module", &module.into_iter().flatten().collect::<Vec<_>>());
        let arities = LazyCell::new(|| arities(functions));
        let callees = (self.callees.iter())
            .filter(|(_, (name, _))| arities.contains_key(&NameRef::from(name)))
            .filter_map(|(spelling, (_, call))| spell(spelling, &call_words(call, Region::UserId)));
        module.into_iter().chain(callees).map(|line| line + "\n").collect()
    }
}

/// The most arguments with which each name is declared or defined.
type Arities<'a> = HashMap<NameRef<'a>, usize>;

fn arities(functions: &[ClifFunction]) -> Arities<'_> {
    let mut arities = Arities::new();
    for func in functions.iter().map(|function| &function.func) {
        let declared = func.dfg.ext_funcs.values().filter_map(|callee| {
            Some((NameRef::of(func, &callee.name)?, func.dfg.signatures.get(callee.signature)?))
        });
        for (name, signature) in declared.chain([(crate::file::name_of(func), &func.signature)]) {
            let most = arities.entry(name).or_default();
            *most = signature.params.len().max(*most);
        }
    }
    arities
}
