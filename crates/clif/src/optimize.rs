//! Optimises a whole file, for every command and for the filetest runner.
//!
//! The functions of one level of the call graph are optimised in parallel, all with the same facts.
//! What is inferred from them is then added for the next level, so the output does not depend on
//! the number of threads.

use crate::error::in_order;
use crate::{ClifFile, ClifFunction, Error, Result};
use cranelift_codegen::ir::{Function, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use memssa::{Definition, Facts, FunctionFacts, Level, Optimizer, Options, Pass, Remark, Stats};
use memssa_ir::call_graph::{self, Component};
use memssa_ir::facts::function_tables;
use memssa_native::{catch_panic, timed};
use memssa_opt::Stage;
use rayon::prelude::*;
use std::time::Duration;

/// What the optimiser did to one function.
#[derive(Clone, Default)]
pub struct Report {
    /// Its counters.
    pub stats: Stats,
    /// Its remarks, if the options ask for them.
    pub remarks: Vec<Remark>,
    /// The processor time that it took, with that of inferring facts from it.
    pub time: Duration,
}

impl ClifFile {
    /// Verifies and optimises every function, and reports on each. What was inferred is added to
    /// [`ClifFile::facts`]. After an error the functions must not be used.
    pub fn optimize(&mut self, isa: &dyn TargetIsa, options: &Options) -> Result<Vec<Report>> {
        self.verify(isa)?;
        let levels = self.schedule(options);
        let mut reports = vec![Report::default(); self.functions.len()];
        let mut waiting: Vec<_> = self.functions.iter_mut().zip(&mut reports).map(Some).collect();
        let mut learner = optimizer_with(options, std::mem::take(&mut self.facts));
        for level in levels {
            let members = level.iter().flat_map(|component| {
                component.members.iter().map(|&index| (index, component.has_callers))
            });
            let job = |(index, has_callers): (usize, bool)| {
                let (function, report) = waiting[index].take()?;
                Some(Job { function, report, has_callers, honest: None })
            };
            let mut batch: Vec<_> = members.filter_map(job).collect();
            optimize_batch(&mut batch, isa, options, learner.facts())
                .and_then(|()| infer(&mut learner, &level, &mut batch, isa))
                .map_err(|error| error.in_file(&self.name))?;
        }
        self.facts = learner.facts().clone();
        Ok(reports)
    }

    /// The order in which to optimise the functions. What the inliner needs to know of it in advance
    /// is added to [`ClifFile::facts`].
    pub fn schedule(&mut self, options: &Options) -> Vec<Vec<Component>> {
        if !options.inference() {
            return call_graph::levels(&vec![Vec::new(); self.functions.len()]);
        }
        let members: Vec<_> =
            self.functions.iter().map(|f| ((&f.func.name).into(), &f.func, &f.facts)).collect();
        let levels = call_graph::levels(&call_graph::callees(&members));
        if memssa_opt::inlines(options.passes()) {
            call_graph::announce(&mut self.facts, &members, &levels);
        }
        levels
    }
}

struct Job<'a> {
    function: &'a mut ClifFunction,
    report: &'a mut Report,
    has_callers: bool,
    /// The function before it was finished, which is what its callers learn from.
    honest: Option<Function>,
}

/// The same options with `shield` added, unless it is last already. Without it, Cranelift's
/// mid-end is not safe.
pub fn with_shield(options: &Options) -> Option<Options> {
    let shielded = options.passes().iter().chain([Pass::Shield]).collect();
    (!options.passes().is_shielded()).then(|| options.clone().with_passes(shielded))
}

/// The level that is written as this number.
pub fn parse_level(number: &str) -> Result<Level> {
    match number {
        "1" => Ok(Level::O1),
        "2" => Ok(Level::O2),
        "3" => Ok(Level::O3),
        _ => Err(Error::new("the level is 1, 2 or 3")),
    }
}

/// An optimiser that starts from `facts`.
pub fn optimizer_with(options: &Options, facts: Facts) -> Optimizer {
    let mut optimizer = Optimizer::new(options.clone());
    *optimizer.facts_mut() = facts;
    optimizer
}

fn optimize_batch(
    batch: &mut [Job<'_>],
    isa: &dyn TargetIsa,
    options: &Options,
    facts: &Facts,
) -> Result<()> {
    let fresh = || optimizer_with(options, facts.clone());
    let results = batch.par_iter_mut().map_init(fresh, |optimizer, job| {
        let Job { function, report, has_callers, honest } = job;
        restate_volatile_regions(function);

        let mut keep = |stage: Stage<'_>| match stage {
            Stage::Honest(func, _) if *has_callers => *honest = Some(func.clone()),
            _ => {}
        };
        let run = || optimizer.run_observed(&mut function.func, isa, &function.facts, &mut keep);
        let (stats, time) = timed(|| catch_panic(run));
        let stats = stats
            .map_err(|cause| {
                *optimizer = fresh();
                function.error(format!("bug in memssa: {cause}"))
            })?
            .map_err(|error| function.error(error))?;
        take_new_facts(&mut function.facts, optimizer);
        **report = Report { stats, time, remarks: optimizer.remarks().to_vec() };
        Ok(())
    });
    in_order(results.collect()).map(drop)
}

/// Makes `facts` those of the function that `optimizer` has just run on.
pub(crate) fn take_new_facts(facts: &mut FunctionFacts, optimizer: &Optimizer) {
    if let Some(new) = optimizer.facts_after_inlining() {
        facts.clone_from(new);
    }
}

/// `batch` holds the members of `level`, in the same order.
fn infer(
    learner: &mut Optimizer,
    level: &[Component],
    mut batch: &mut [Job<'_>],
    isa: &dyn TargetIsa,
) -> Result<()> {
    for component in level {
        let group;
        (group, batch) = batch.split_at_mut(component.members.len());
        if component.has_callers {
            let definitions: Vec<_> = group
                .iter()
                .filter_map(|job| Some((job.honest.as_ref()?, &job.function.facts)))
                .map(|(func, facts)| Definition::new(&func.name, func, facts))
                .collect();
            let (result, time) = timed(|| catch_panic(|| learner.infer(&definitions, isa)));
            result.map_err(|cause| group[0].function.error(format!("bug in memssa: {cause}")))?;
            group[0].report.time += time;
        }
    }
    Ok(())
}

/// `shield` moves every access out of its region, so a fact about the region would no longer
/// protect the output from a second run.
pub(crate) fn restate_volatile_regions(ClifFunction { func, facts, .. }: &mut ClifFunction) {
    let volatile = function_tables(facts).volatile_regions.clone();
    if volatile.is_empty() {
        return;
    }
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        if let InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. } =
            func.dfg.insts[inst]
            && func.dfg.mem_flags[flags].alias_region().is_some_and(|r| volatile.contains(&r))
        {
            facts.volatile_access(inst);
        }
    }
}
