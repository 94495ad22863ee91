//! Reading and writing the facts inside a function.

use super::statement::{Statement, Subject};
use super::words::{CallShape, Region, Word, call_words};
use super::{for_each_statement, spell};
use crate::{ClifFunction, Comment, Result};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    AliasRegion, ExternalName, Function, Inst, InstructionData, LibCall, SigRef, types,
};
use memssa::{CallFacts, FunctionFacts};
use memssa_ir::facts::{Inlining, function_tables};

/// Reads the facts in a function's comments.
pub(crate) fn read_function_facts(function: &ClifFunction) -> Result<FunctionFacts> {
    let mut reader = Reader { function, facts: FunctionFacts::default() };
    for_each_statement(&function.comments, |comment, Statement { subject, words }| {
        if comment.line > function.last_line {
            return Err("this fact stands between functions; move it inside one, \
                        or before the first"
                .to_owned());
        }
        words.iter().try_for_each(|word| match reader.add(comment, &subject, word)? {
            Some(_) => Ok(()),
            None => Err(subject.misfit(word)),
        })
    })?;
    Ok(reader.facts)
}

struct Reader<'a> {
    function: &'a ClifFunction,
    facts: FunctionFacts,
}

impl Reader<'_> {
    /// Records `word`, or gives `None` if it does not fit `subject`.
    fn add(
        &mut self,
        comment: &Comment,
        subject: &Subject<'_>,
        word: &Word,
    ) -> Result<Option<&mut FunctionFacts>, String> {
        self.check_declared(subject)?;
        let func = &self.function.func;
        let known = function_tables(&self.facts);
        let facts = match (subject, word) {
            (Subject::Inst, Word::Libcall(_)) => None,
            (Subject::Inst, _) => return self.add_to_inst(inst_before(comment)?, word),
            (&Subject::Callee(callee), _) => {
                let signature = func.dfg.ext_funcs[callee].signature;
                let call = self.call(known.callees.get(&callee), signature, word)?;
                call.map(|call| self.facts.callee(callee, call))
            }
            (Subject::Signature(_), Word::AlwaysInline | Word::NeverInline)
            | (Subject::Signature(_), Word::Libcall(_)) => None,
            (&Subject::Signature(signature), _) => {
                let call = self.call(known.signatures.get(&signature), signature, word)?;
                call.map(|call| self.facts.signature(signature, call))
            }
            (&Subject::Region(region), Word::Volatile) => Some(self.facts.volatile_region(region)),
            (&Subject::Slot(slot), Word::Exposed) => Some(self.facts.exposed_slot(slot)),
            (Subject::Function, Word::AllSlotsExposed) => Some(self.facts.all_slots_exposed()),
            (Subject::Function, Word::CallsCanCollect) => Some(self.facts.calls_can_collect()),
            (Subject::Function, Word::AccessesNeverTrap) => Some(self.facts.accesses_never_trap()),
            (Subject::Function, Word::Exclusive(indices)) => {
                let is_pointer = |index: usize| {
                    func.signature
                        .params
                        .get(index)
                        .is_some_and(|param| [types::I64, types::I32].contains(&param.value_type))
                };
                if let Some(index) = indices.iter().find(|&&index| !is_pointer(index)) {
                    return Err(format!(
                        "{} has no pointer as argument {index}, counted from 0",
                        func.name
                    ));
                }
                Some(
                    indices
                        .iter()
                        .fold(&mut self.facts, |facts, &index| facts.exclusive_argument(index)),
                )
            }
            (Subject::Function, Word::Replaceable) if known.inlining == Inlining::Always => {
                return Err("`always-inline` contradicts `replaceable`".into());
            }
            (Subject::Function, Word::AlwaysInline) if known.replaceable => {
                return Err("`replaceable` contradicts `always-inline`".into());
            }
            (Subject::Function, Word::Replaceable) => Some(self.facts.replaceable()),
            (Subject::Function, Word::AlwaysInline) => {
                word.check_agrees(known.inlining)?;
                Some(self.facts.always_inline())
            }
            (Subject::Function, Word::NeverInline) => {
                word.check_agrees(known.inlining)?;
                Some(self.facts.never_inline())
            }
            _ => None,
        };
        Ok(facts)
    }

    fn add_to_inst(
        &mut self,
        inst: Inst,
        word: &Word,
    ) -> Result<Option<&mut FunctionFacts>, String> {
        let func = &self.function.func;
        if *word == Word::Volatile {
            return Ok(can_be_volatile(func, inst).then(|| self.facts.volatile_access(inst)));
        }
        let signature = match func.dfg.insts[inst]
            .analyze_call(&func.dfg.value_lists, &func.dfg.exception_tables)
        {
            CallInfo::NotACall => return Ok(None),
            CallInfo::Direct(callee, _) => func.dfg.ext_funcs[callee].signature,
            CallInfo::DirectWithSig(_, signature, _) | CallInfo::Indirect(signature, _) => {
                signature
            }
        };
        let call = self.call(function_tables(&self.facts).calls.get(&inst), signature, word)?;
        Ok(call.map(|call| self.facts.call(inst, call)))
    }

    fn call(
        &self,
        known: Option<&CallFacts>,
        signature: SigRef,
        word: &Word,
    ) -> Result<Option<CallFacts>, String> {
        self.check_declared(&Subject::Signature(signature))?;
        let dfg = &self.function.func.dfg;
        let user_id = |region: AliasRegion| {
            self.check_declared(&Subject::Region(region))?;
            Ok(dfg.alias_regions[region].user_id)
        };
        let signature = &dfg.signatures[signature];
        let shape = CallShape {
            arguments: signature.params.len(),
            signatures: &[signature],
            user_id: &user_id,
        };
        shape.add(known.cloned().unwrap_or_default(), word)
    }

    fn check_declared(&self, subject: &Subject<'_>) -> Result<(), String> {
        let function = self.function;
        let declared = match *subject {
            Subject::Inst | Subject::Function => true,
            Subject::Callee(callee) => function.line_of(callee).is_some(),
            Subject::Signature(signature) => function.line_of(signature).is_some(),
            Subject::Slot(slot) => function.line_of(slot).is_some(),
            Subject::Region(region) => function.func.dfg.alias_regions.is_valid(region),
            Subject::Named(..) | Subject::Module => {
                return Err(format!("a fact about {subject} belongs before the first function"));
            }
        };
        match declared {
            true => Ok(()),
            false => Err(format!("{} does not declare {subject}", function.func.name)),
        }
    }
}

fn inst_before(comment: &Comment) -> Result<Inst, String> {
    match comment.entity {
        AnyEntity::Inst(inst) if comment.trails_code => Ok(inst),
        _ => Err("this fact has no subject: name one, or put it at the end of an \
                  instruction's line"
            .to_owned()),
    }
}

fn can_be_volatile(func: &Function, inst: Inst) -> bool {
    match func.dfg.insts[inst] {
        InstructionData::Load { .. } | InstructionData::Store { .. } => true,
        InstructionData::Call { func_ref, .. } => matches!(
            func.dfg.ext_funcs[func_ref].name,
            ExternalName::LibCall(
                LibCall::Memcpy | LibCall::Memmove | LibCall::Memset | LibCall::Memcmp
            )
        ),
        _ => false,
    }
}

/// The facts that name their subjects, a comment each.
pub(crate) fn preamble_facts(func: &Function, facts: &FunctionFacts) -> Vec<String> {
    let facts = function_tables(facts);
    let whole = [
        facts.all_slots_exposed.then_some(Word::AllSlotsExposed),
        facts.collects.then_some(Word::CallsCanCollect),
        facts.replaceable.then_some(Word::Replaceable),
        Word::for_inlining(facts.inlining),
        facts.never_traps.then_some(Word::AccessesNeverTrap),
        (!facts.exclusive_arguments.is_empty())
            .then(|| Word::Exclusive(facts.exclusive_arguments.iter().copied().collect())),
    ];
    let mut lines = vec![spell("function", &whole.into_iter().flatten().collect::<Vec<_>>())];
    lines.extend(facts.exposed_slots.iter().map(|slot| spell(slot, &[Word::Exposed])));
    lines.extend(facts.volatile_regions.iter().map(|region| spell(region, &[Word::Volatile])));
    lines.extend(facts.signatures.iter().map(|(sig, call)| spell(sig, &words_in(func, call))));
    lines.extend(facts.callees.iter().map(|(callee, call)| spell(callee, &words_in(func, call))));
    lines.into_iter().flatten().collect()
}

/// The comment that ends the line of `inst`, if it has facts.
pub(crate) fn inst_fact(func: &Function, facts: &FunctionFacts, inst: Inst) -> Option<String> {
    let facts = function_tables(facts);
    let mut words = facts.calls.get(&inst).map_or_else(Vec::new, |call| words_in(func, call));
    if facts.volatile_accesses.contains(&inst) && can_be_volatile(func, inst) {
        words.push(Word::Volatile);
    }
    spell("", &words)
}

fn words_in(func: &Function, facts: &CallFacts) -> Vec<Word> {
    call_words(facts, |id| {
        func.dfg.alias_regions.get(id).map_or(Region::UserId(id), Region::Declared)
    })
}
