//! Reading the facts inside a function.

use super::for_each_statement;
use super::statement::{Statement, Subject};
use super::words::{CallShape, check_agrees};
use crate::{ClifFunction, Comment, Result};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{AliasRegion, Inst, SigRef, types};
use memssa::{CallFacts, FunctionFacts};
use memssa_ir::facts::{Inlining, function_tables};
use memssa_ir::text::{Word, can_be_volatile};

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
        subject: &Subject,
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
            (Subject::Signature(_), Word::AlwaysInline | Word::Libcall(_)) => None,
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
                check_agrees(word, known.inlining)?;
                Some(self.facts.always_inline())
            }
            (Subject::Function, Word::NeverInline) => {
                check_agrees(word, known.inlining)?;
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

    fn check_declared(&self, subject: &Subject) -> Result<(), String> {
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
