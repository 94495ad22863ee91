//! Optimises a whole file, for every command and for the filetest runner.
//!
//! The functions of one level of the call graph are optimised in parallel, all with the same facts.
//! What is inferred from them is then added for the next level, so the output does not depend on
//! the number of threads.

use crate::call_graph::Component;
use crate::error::in_order;
use crate::{ClifFile, ClifFunction, Result, call_graph};
use cranelift_codegen::ir::{Function, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use memssa::{Definition, Facts, Optimizer, Options, Remark, Stats};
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
        let callees = match options.inference() {
            true => call_graph::callees(&self.functions),
            false => vec![Vec::new(); self.functions.len()],
        };
        let mut reports = vec![Report::default(); self.functions.len()];
        let mut waiting: Vec<_> = self.functions.iter_mut().zip(&mut reports).map(Some).collect();
        let mut learner = optimizer_with(options, std::mem::take(&mut self.facts));
        for level in call_graph::levels(&callees) {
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
    let mut names: Vec<_> = options.passes().names().collect();
    if names.last() == Some(&"shield") {
        return None;
    }
    names.push("shield");
    Some(options.clone().with_passes(names.join(",").parse().ok()?))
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
            Stage::Honest(func) if *has_callers => *honest = Some(func.clone()),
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
        **report = Report { stats, time, remarks: optimizer.remarks().to_vec() };
        Ok(())
    });
    in_order(results.collect()).map(drop)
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
fn restate_volatile_regions(ClifFunction { func, facts, .. }: &mut ClifFunction) {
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
