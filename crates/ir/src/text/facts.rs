//! Facts as `; memssa:` comments.

use super::words::{Region, Word, call_words};
use crate::Map;
use crate::facts::{CallFacts, Facts, FunctionFacts, NameRef, function_tables, module_tables};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Display;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Inst, InstructionData, LibCall, Signature,
};

/// What some functions name.
#[derive(Default)]
pub struct Names<'a> {
    /// The signatures with which each function is declared or defined.
    pub callees: Map<NameRef<'a>, Vec<&'a Signature>>,
    /// The data symbols.
    pub symbols: Map<NameRef<'a>, ()>,
}

impl<'a> Names<'a> {
    /// Gathers the names in `functions`.
    pub fn of(functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut names = Self::default();
        for func in functions {
            let declared = func.dfg.ext_funcs.values().filter_map(|callee| {
                Some((NameRef::of(func, &callee.name)?, func.dfg.signatures.get(callee.signature)?))
            });
            for (name, signature) in declared.chain([((&func.name).into(), &func.signature)]) {
                names.callees.entry(name).or_default().push(signature);
            }
            names.symbols.extend(func.global_values.values().filter_map(|value| match value {
                GlobalValueData::Symbol { name, .. } => Some((NameRef::of(func, name)?, ())),
                _ => None,
            }));
        }
        names
    }
}

/// The lines before the first function: each declared fact that has a subject among `names`.
pub fn module_facts(facts: &Facts, names: &Names<'_>) -> String {
    let facts = module_tables(facts);
    let whole = [
        facts.all_slots_exposed.then_some(Word::AllSlotsExposed),
        facts.collects.then_some(Word::CallsCanCollect),
        facts.has_module_wide_regions.then_some(Word::ModuleWideRegions),
        facts.never_traps.then_some(Word::AccessesNeverTrap),
    ];
    let whole = spell("module", &whole.into_iter().flatten().collect::<Vec<_>>());
    let callees = (names.callees.keys())
        .filter_map(|&name| spell(name, &call_words(facts.declared(name)?, Region::UserId)));
    let constants = names.symbols.keys().filter_map(|&name| {
        let bytes = facts.constant(name)?.runs().map(|(at, bytes)| Word::Bytes(at, bytes.into()));
        spell(name, &[Word::Constant].into_iter().chain(bytes).collect::<Vec<_>>())
    });
    let mut named: Vec<_> = callees.chain(constants).collect();
    named.sort_unstable();
    whole.into_iter().chain(named).map(|line| line + "\n").collect()
}

/// Whether text can mark `inst` as volatile.
pub fn can_be_volatile(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.insts[inst], InstructionData::Load { .. } | InstructionData::Store { .. })
        || is_memory_libcall(func, inst)
}

/// Whether `inst` calls `Memcpy`, `Memmove`, `Memset` or `Memcmp` by that name.
pub fn is_memory_libcall(func: &Function, inst: Inst) -> bool {
    use LibCall::{Memcmp, Memcpy, Memmove, Memset};
    let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else { return false };
    let name = &func.dfg.ext_funcs[func_ref].name;
    matches!(name, ExternalName::LibCall(Memcpy | Memmove | Memset | Memcmp))
}

/// The facts that name their subjects, a comment each.
pub fn preamble_facts(func: &Function, facts: &FunctionFacts) -> Vec<String> {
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
pub(super) fn inst_fact(func: &Function, facts: &FunctionFacts, inst: Inst) -> Option<String> {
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

/// Spells a fact, unless it has no words. An instruction's `subject` is empty.
fn spell(subject: impl Display, words: &[Word]) -> Option<String> {
    if words.is_empty() {
        return None;
    }
    let words: Vec<_> = words.iter().map(ToString::to_string).collect();
    let fact = format!("{subject} {}", words.join(" "));
    Some(format!("; memssa: {}", fact.trim_start()))
}
