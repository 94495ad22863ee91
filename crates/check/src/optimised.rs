//! Optimises a program, and keeps what was claimed on the way.

use crate::claims::Snapshot;
use crate::declared::Declared;
use crate::placements::{Placements, Sight};
use crate::{Finding, Map, Program};
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Function, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa::{Definition, Optimizer, Stats};
use memssa_ir::facts::{Behaviour, module_tables};
use memssa_native::catch_panic;
use memssa_opt::Stage;
use std::collections::BTreeSet;

/// What the optimiser made of a program, and what it claimed on the way. Each list has an entry
/// for each function.
pub(crate) struct Optimised {
    pub functions: Vec<Function>,
    /// Their facts, which inlining adds to.
    pub facts: Vec<Declared>,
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
            facts: (0..functions.len()).map(|index| Declared::of(program, index)).collect(),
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

/// Has equal lists be one list, as a frontend may and text cannot.
fn share_lists(func: &mut Function) {
    let (mut edges, mut operands) = (Map::default(), Map::default());
    let FunctionStencil { layout, dfg, .. } = &mut func.stencil;
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        let (data, pool) = (&mut dfg.insts[inst], &dfg.value_lists);
        for edge in data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables) {
            let arguments: Vec<_> = edge.args(pool).collect();
            *edge = *edges.entry((edge.block(pool), arguments)).or_insert(*edge);
        }
        if let InstructionData::Call { args, .. } | InstructionData::MultiAry { args, .. } = data {
            *args = *operands.entry(args.as_slice(pool).to_vec()).or_insert(*args);
        }
    }
}

impl Program {
    /// Optimises a copy of each function, callees first, inferring facts on the way.
    pub(crate) fn optimise(
        &self,
        optimizer: &mut Optimizer,
        isa: &dyn TargetIsa,
        stats: &mut Stats,
    ) -> Result<Optimised, Finding> {
        let mut optimised = Optimised::unclaimed(self);
        // Functions that call each other reach the same set, and their callees reach a smaller one.
        let reach = optimised.reach.clone();
        let mut order: Vec<_> = (0..reach.len()).collect();
        order.sort_by_key(|&index| (reach[index].len(), &reach[index]));

        // A pass after `shield` may add an access that the honest form lacks.
        let outruns_shield =
            optimizer.options().passes().names().skip_while(|&name| name != "shield").count() > 1;
        *optimizer.facts_mut() = self.facts.clone();
        let mut place = None;
        let outcome = catch_panic(|| {
            for group in order.chunk_by(|&a, &b| reach[a] == reach[b]) {
                let mut honest = Vec::new();
                for &index in group {
                    place = Some((index, None));
                    let (func, snapshots) =
                        (&mut optimised.functions[index], &mut optimised.snapshots[index]);
                    share_lists(func);
                    let mut observe = |stage: Stage<'_>| match stage {
                        Stage::After(pass, editor) => {
                            snapshots.extend(Snapshot::take(pass, editor, snapshots.last()));
                        }
                        Stage::Honest(func, _) => honest.push(func.clone()),
                    };
                    let (name, facts) = (&self.functions[index].name, &self.function_facts[index]);
                    *stats += &(optimizer.run_observed(func, isa, facts, &mut observe))
                        .map_err(|error| format!("{name}: {error}"))?;
                    verify_function(&*func, isa).map_err(|errors| {
                        format!("{name}: the output does not verify: {errors}")
                    })?;
                    if let Some(new) = optimizer.facts_after_inlining() {
                        optimised.facts[index].extend(new);
                    }
                    optimised.placements[index] = place_for_cranelift(func);
                }
                // An embedder may learn from either form. Callers here rely on the last.
                let finished = group.iter().map(|&index| &optimised.functions[index]).collect();
                let forms = [finished, honest.iter().collect::<Vec<_>>()];
                for bodies in forms.into_iter().take(if outruns_shield { 1 } else { 2 }) {
                    for (index, behaviour) in
                        self.infer(optimizer, isa, group, &bodies, &optimised.facts)
                    {
                        optimised.inferred[index].push(behaviour);
                        optimised.inferred[index].dedup();
                    }
                }
            }
            Ok(())
        });
        outcome
            .unwrap_or_else(|panic| {
                *optimizer = Optimizer::new(optimizer.options().clone());
                Err(format!("the optimiser panics: {panic}"))
            })
            .map_err(|cause| Finding { place, ..Finding::failure(cause) })?;
        Ok(optimised)
    }

    /// Has `optimizer` learn from the `bodies` of `group`, and gives what it has learnt.
    fn infer(
        &self,
        optimizer: &mut Optimizer,
        isa: &dyn TargetIsa,
        group: &[usize],
        bodies: &[&Function],
        declared: &[Declared],
    ) -> Vec<(usize, Behaviour)> {
        let members = || group.iter().copied().zip(bodies);
        let definitions: Vec<_> = members()
            .map(|(i, func)| Definition::new(self.names()[i].clone(), func, &declared[i].facts))
            .collect();
        optimizer.infer(&definitions, isa);
        let module = module_tables(optimizer.facts());
        let learnt = members().filter_map(|(index, func)| {
            let behaviour = module.inferred((&self.names()[index]).into(), &func.signature)?;
            Some((index, Behaviour::clone(behaviour)))
        });
        learnt.collect()
    }
}
