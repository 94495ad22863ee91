//! Functions that are optimised and run together.

use crate::Map;
use cranelift_codegen::ir::{Function, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa::{Definition, Facts, FunctionFacts, Name, Optimizer, Stats};
use memssa_alias::facts::NameRef;
use memssa_filetests::{ClifFile, write_function};
use memssa_native::catch_panic;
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

    /// Optimises a copy of each function, callees first, inferring facts on the way.
    pub(crate) fn optimise(
        &self,
        optimizer: &mut Optimizer,
        isa: &dyn TargetIsa,
        stats: &mut Stats,
    ) -> Result<Vec<Function>, String> {
        // Functions that call each other reach the same set, and their callees reach a smaller one.
        let reach = self.reach();
        let mut order: Vec<_> = (0..reach.len()).collect();
        order.sort_by_key(|&index| (reach[index].len(), &reach[index]));

        let mut functions = self.functions.clone();
        *optimizer.facts_mut() = self.facts.clone();
        let outcome = catch_panic(|| {
            for group in order.chunk_by(|&a, &b| reach[a] == reach[b]) {
                for &index in group {
                    let (func, facts) = (&mut functions[index], &self.function_facts[index]);
                    let name = &self.functions[index].name;
                    *stats += &(optimizer.run_function(func, isa, facts))
                        .map_err(|error| format!("{name}: {error}"))?;
                    verify_function(&*func, isa).map_err(|errors| {
                        format!("{name}: the output does not verify: {errors}")
                    })?;
                }
                let define = |&i: &usize| {
                    Definition::new(self.names[i].clone(), &functions[i], &self.function_facts[i])
                };
                optimizer.infer(&group.iter().map(define).collect::<Vec<_>>(), isa);
            }
            Ok(())
        });
        outcome.unwrap_or_else(|panic| {
            *optimizer = Optimizer::new(optimizer.options().clone());
            Err(format!("the optimiser panics: {panic}"))
        })?;
        Ok(functions)
    }

    /// The functions as text, with their own facts.
    pub fn write(&self) -> memssa_filetests::Result<String> {
        let pairs = self.functions.iter().zip(&self.function_facts);
        let texts: Result<Vec<_>, _> =
            pairs.map(|(func, facts)| write_function(func, facts)).collect();
        Ok(texts?.join("\n"))
    }
}
