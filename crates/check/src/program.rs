//! Functions that are optimised and run together.

use crate::Map;
use cranelift_codegen::ir::{Function, InstructionData};
use memssa::{Facts, FunctionFacts, Name};
use memssa_clif::{ClifFile, write_function};
use memssa_ir::facts::NameRef;
use memssa_ir::text::{Names, module_facts};
use std::collections::BTreeSet;

/// Some functions and their facts.
#[derive(Clone, Default)]
pub struct Program {
    pub(crate) functions: Vec<Function>,
    pub(crate) function_facts: Vec<FunctionFacts>,
    pub(crate) facts: Facts,
    names: Vec<Name>,
}

impl From<&ClifFile> for Program {
    fn from(file: &ClifFile) -> Self {
        let functions = file.functions.iter().map(|f| (f.func.clone(), f.facts.clone()));
        Self { facts: file.facts.clone(), ..Self::new(functions.collect()) }
    }
}

impl Program {
    pub(crate) fn new(functions: Vec<(Function, FunctionFacts)>) -> Self {
        let names = functions.iter().map(|(func, _)| Name::from(&func.name)).collect();
        let (functions, function_facts) = functions.into_iter().unzip();
        Self { functions, function_facts, facts: Facts::default(), names }
    }

    /// Its functions, in order.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub(crate) fn names(&self) -> &[Name] {
        &self.names
    }

    /// The program with only these functions.
    pub(crate) fn subset(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let copy =
            |index: usize| (self.functions[index].clone(), self.function_facts[index].clone());
        Self { facts: self.facts.clone(), ..Self::new(indices.into_iter().map(copy).collect()) }
    }

    /// For each function, itself and all that it names, directly or not.
    pub(crate) fn reach(&self) -> Vec<BTreeSet<usize>> {
        let positions: Map<_, _> = self.names.iter().map(NameRef::from).zip(0..).collect();
        let named = |func: &Function| -> Vec<usize> {
            let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
            let position = |inst| match func.dfg.insts[inst] {
                InstructionData::Call { func_ref, .. }
                | InstructionData::TryCall { func_ref, .. }
                | InstructionData::FuncAddr { func_ref, .. } => {
                    positions.get(&NameRef::of(func, &func.dfg.ext_funcs[func_ref].name)?).copied()
                }
                _ => None,
            };
            insts.filter_map(position).collect()
        };
        let named: Vec<_> = self.functions.iter().map(named).collect();
        let closure = |start: usize| {
            let (mut reached, mut pending) = (BTreeSet::from([start]), vec![start]);
            while let Some(index) = pending.pop() {
                pending.extend(named[index].iter().filter(|&&callee| reached.insert(callee)));
            }
            reached
        };
        (0..named.len()).map(closure).collect()
    }

    /// The functions as text, with their facts.
    pub fn write(&self) -> memssa_clif::Result<String> {
        let pairs = self.functions.iter().zip(&self.function_facts);
        let texts: Result<Vec<_>, _> =
            pairs.map(|(func, facts)| write_function(func, facts)).collect();
        Ok(module_facts(&self.facts, &Names::of(&self.functions)) + &texts?.join("\n"))
    }
}
