//! Functions that are optimised and run together.

use crate::Map;
use crate::claims::Snapshot;
use crate::interpret::{Placements, Sight};
use cranelift_codegen::ir::{Function, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa::{Definition, Facts, FunctionFacts, Name, Optimizer, Stats};
use memssa_filetests::{ClifFile, write_function};
use memssa_ir::facts::{Behaviour, NameRef, module_tables};
use memssa_native::catch_panic;
use memssa_opt::Stage;
use std::collections::BTreeSet;

/// Some functions and their facts.
#[derive(Clone, Default)]
pub struct Program {
    pub(crate) functions: Vec<Function>,
    pub(crate) function_facts: Vec<FunctionFacts>,
    pub(crate) facts: Facts,
    names: Vec<Name>,
}

/// What the optimiser made of a program, and what it claimed on the way. Each list has an entry
/// for each function.
pub(crate) struct Optimised {
    pub functions: Vec<Function>,
    pub placements: Vec<Placements>,
    pub snapshots: Vec<Vec<Snapshot>>,
    pub inferred: Vec<Vec<Behaviour>>,
    /// See [`Program::reach`].
    pub reach: Vec<BTreeSet<usize>>,
}

impl Optimised {
    /// Takes `program` as it stands, with no claims.
    pub fn unclaimed(program: &Program) -> Self {
        let functions = program.functions.clone();
        Self {
            placements: functions.iter().map(place_for_cranelift).collect(),
            snapshots: functions.iter().map(|_| Vec::new()).collect(),
            inferred: vec![Vec::new(); functions.len()],
            reach: program.reach(),
            functions,
        }
    }
}

fn place_for_cranelift(func: &Function) -> Placements {
    Placements::new(func, Sight::Cranelift, [])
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
    ) -> Result<Optimised, String> {
        let mut optimised = Optimised::unclaimed(self);
        // Functions that call each other reach the same set, and their callees reach a smaller one.
        let reach = optimised.reach.clone();
        let mut order: Vec<_> = (0..reach.len()).collect();
        order.sort_by_key(|&index| (reach[index].len(), &reach[index]));

        // A pass after `shield` may add an access that the honest form lacks.
        let outruns_shield =
            optimizer.options().passes().names().skip_while(|&name| name != "shield").count() > 1;
        *optimizer.facts_mut() = self.facts.clone();
        let outcome = catch_panic(|| {
            for group in order.chunk_by(|&a, &b| reach[a] == reach[b]) {
                let mut honest = Vec::new();
                for &index in group {
                    let (func, snapshots) =
                        (&mut optimised.functions[index], &mut optimised.snapshots[index]);
                    let mut observe = |stage: Stage<'_>| match stage {
                        Stage::After(pass, editor) => {
                            snapshots.extend(Snapshot::take(pass, editor, snapshots.last()));
                        }
                        Stage::Honest(func) => honest.push(func.clone()),
                    };
                    let (name, facts) = (&self.functions[index].name, &self.function_facts[index]);
                    *stats += &(optimizer.run_observed(func, isa, facts, &mut observe))
                        .map_err(|error| format!("{name}: {error}"))?;
                    verify_function(&*func, isa).map_err(|errors| {
                        format!("{name}: the output does not verify: {errors}")
                    })?;
                    optimised.placements[index] = place_for_cranelift(func);
                }
                // An embedder may learn from either form. Callers here rely on the last.
                let finished = group.iter().map(|&index| &optimised.functions[index]).collect();
                let forms = [finished, honest.iter().collect::<Vec<_>>()];
                for bodies in forms.into_iter().take(if outruns_shield { 1 } else { 2 }) {
                    for (index, behaviour) in self.infer(optimizer, isa, group, &bodies) {
                        optimised.inferred[index].push(behaviour);
                        optimised.inferred[index].dedup();
                    }
                }
            }
            Ok(())
        });
        outcome.unwrap_or_else(|panic| {
            *optimizer = Optimizer::new(optimizer.options().clone());
            Err(format!("the optimiser panics: {panic}"))
        })?;
        Ok(optimised)
    }

    /// Has `optimizer` learn from the `bodies` of `group`, and gives what it has learnt.
    fn infer(
        &self,
        optimizer: &mut Optimizer,
        isa: &dyn TargetIsa,
        group: &[usize],
        bodies: &[&Function],
    ) -> Vec<(usize, Behaviour)> {
        let members = || group.iter().copied().zip(bodies);
        let definitions: Vec<_> = members()
            .map(|(i, func)| Definition::new(self.names[i].clone(), func, &self.function_facts[i]))
            .collect();
        optimizer.infer(&definitions, isa);
        let module = module_tables(optimizer.facts());
        let learnt = members().filter_map(|(index, func)| {
            let behaviour = module.inferred((&self.names[index]).into(), &func.signature)?;
            Some((index, Behaviour::clone(behaviour)))
        });
        learnt.collect()
    }

    /// The functions as text, with their own facts.
    pub fn write(&self) -> memssa_filetests::Result<String> {
        let pairs = self.functions.iter().zip(&self.function_facts);
        let texts: Result<Vec<_>, _> =
            pairs.map(|(func, facts)| write_function(func, facts)).collect();
        Ok(texts?.join("\n"))
    }
}
