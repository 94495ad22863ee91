//! How much the checker has compared, and what it has not.

use crate::Program;
use crate::interpret::{Coverage, Stop};
use memssa::Stats;
use std::collections::{BTreeMap, BTreeSet};

/// How much has been compared.
#[derive(Default)]
pub struct Evidence {
    /// The optimiser's counters.
    pub stats: Stats,
    /// How many functions were optimised.
    pub functions: u64,
    /// How many runs were compared to their end.
    pub complete_runs: u64,
    /// How many were cut short, by cause.
    pub partial_runs: BTreeMap<Stop, u64>,
    /// Of the last program, the functions with a run that was compared, in whole or in part.
    pub(crate) functions_run: BTreeSet<usize>,
    /// Of the last program, what cut each function's runs short.
    causes: BTreeMap<usize, BTreeSet<Stop>>,
    pub(crate) coverage: Coverage,
}

impl Evidence {
    /// Says how much of `program`, the last to be checked, was compared, and what was not.
    pub fn report(&self, program: &Program) -> String {
        let functions = program.functions();
        let blocks: usize = functions.iter().map(|func| func.layout.blocks().count()).sum();
        let reached: usize = (0..functions.len()).map(|index| self.blocks_reached_in(index)).sum();
        let mut lines = Vec::new();
        for (index, func) in functions.iter().enumerate() {
            let ran = self.functions_run.contains(&index);
            let causes = self.causes.get(&index).into_iter().flatten();
            let causes: Vec<_> = (causes
                .filter(|stop| !ran || matches!(stop, Stop::Unsupported(_))))
            .map(Stop::to_string)
            .collect();
            if !causes.is_empty() {
                let extent = if ran { "checked in part" } else { "not checked" };
                lines.push(format!("{}: {extent}: {}", func.name, causes.join("; ")));
            }
        }
        lines.push(format!("{} runs compared to their end", self.complete_runs));
        for (cause, count) in &self.partial_runs {
            lines.push(format!("{count} runs compared until {cause}"));
        }
        let share = |part: usize, whole: usize| format!("{part} of {whole}");
        lines.push(format!(
            "no difference: ran {} functions, reached {} blocks ({}%)\n",
            share(self.functions_run.len(), functions.len()),
            share(reached, blocks),
            (100 * reached).checked_div(blocks).unwrap_or(0),
        ));
        lines.join("\n")
    }

    pub(crate) fn blocks_reached_in(&self, function: usize) -> usize {
        self.coverage.get(&function).map_or(0, |blocks| blocks.iter().count())
    }

    /// Starts on another program.
    pub(crate) fn begin(&mut self) {
        self.coverage.clear();
        self.functions_run.clear();
        self.causes.clear();
    }

    pub(crate) fn note(&mut self, entry: usize, stop: &Stop) {
        if *stop == Stop::Finished {
            self.complete_runs += 1;
        } else {
            *self.partial_runs.entry(stop.clone()).or_default() += 1;
            self.causes.entry(entry).or_default().insert(stop.clone());
        }
    }
}
