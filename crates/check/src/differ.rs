//! The differential checker: optimises a program, and has an engine compare the two forms.

use crate::interpret::{Coverage, Stop, Subject, World, record, replay};
use crate::native::Native;
use crate::program::Optimised;
use crate::rng::mix;
use crate::{Engine, Program};
use cranelift_codegen::isa::OwnedTargetIsa;
use memssa::{Optimizer, Options, Stats};
use memssa_filetests::{BackEnd, Target};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The ways in which the optimiser can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It panics, fails a self-check, or makes a function that does not verify or compile.
    Failure,
    /// The optimised function behaves differently, or belies a claim of the analyses.
    Difference,
}

/// A bug in the optimiser, or a false fact.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What sort it is.
    pub kind: Kind,
    /// What went wrong.
    pub message: String,
    /// The position of the function that was called, and the seed of its input.
    pub(crate) run: Option<(usize, u64)>,
}

impl Finding {
    pub(crate) fn failure(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Failure, message: message.to_string(), run: None }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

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
    functions_run: BTreeSet<usize>,
    /// Of the last program, what cut each function's runs short.
    causes: BTreeMap<usize, BTreeSet<Stop>>,
    coverage: Coverage,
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

    fn blocks_reached_in(&self, function: usize) -> usize {
        self.coverage.get(&function).map_or(0, |blocks| blocks.iter().count())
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

/// Compares programs with their optimised forms, through one [`Optimizer`].
pub struct Checker {
    pub(crate) optimizer: Optimizer,
    pub(crate) isa: OwnedTargetIsa,
    native: Option<Native>,
    /// Whether calls to defined functions run their bodies.
    pub(crate) follows_calls: bool,
    /// A back end that has to compile the optimised functions too.
    pub(crate) back_end: Option<&'static BackEnd>,
    /// What it has seen so far.
    pub evidence: Evidence,
}

impl Checker {
    /// A checker for `target`. The native engine fails if this machine cannot run its code.
    pub fn new(engine: Engine, target: &Target, options: Options) -> anyhow::Result<Self> {
        Ok(Self {
            // Only self-checks show the analyses after each pass.
            optimizer: Optimizer::new(options.with_self_checks(engine == Engine::Interpreter)),
            isa: target.isa()?,
            native: (engine == Engine::Native).then(|| Native::new(target)).transpose()?,
            follows_calls: true,
            back_end: None,
            evidence: Evidence::default(),
        })
    }

    pub(crate) fn engine(&self) -> Engine {
        if self.native.is_some() { Engine::Native } else { Engine::Interpreter }
    }

    /// Calls each function of `program` with up to `inputs` inputs, stopping early once more of
    /// them reach nothing new.
    ///
    /// It does so twice. First every callee is unknown, and inference is off: runs are short and
    /// varied, and get far. Then, unless the options forbid inference, callees really run.
    pub fn check(&mut self, program: &Program, inputs: u64) -> Result<(), Finding> {
        let options = self.optimizer.options().clone();
        self.begin();
        for follows_calls in [false, true].into_iter().take(1 + usize::from(options.inference())) {
            self.follows_calls = follows_calls;
            self.optimizer.set_options(options.clone().with_inference(follows_calls));
            let optimised = self.optimise(program)?;
            let subject = Subject::new(program, follows_calls);
            for entry in 0..program.functions.len() {
                self.explore(
                    &subject,
                    &optimised,
                    entry,
                    if follows_calls { inputs / 8 } else { inputs },
                )?;
            }
        }
        self.optimizer.set_options(options);
        Ok(())
    }

    fn explore(
        &mut self,
        subject: &Subject<'_>,
        optimised: &Optimised,
        entry: usize,
        inputs: u64,
    ) -> Result<(), Finding> {
        let (mut reached, mut last_gain) = (0, 0);
        for input in 0..inputs.max(1) {
            self.interpret(subject, optimised, entry, mix(entry as u64, input))?;
            let now = self.evidence.blocks_reached_in(entry);
            if std::mem::replace(&mut reached, now) < now {
                last_gain = input;
            } else if input - last_gain > inputs / 8 + last_gain {
                break;
            }
        }
        Ok(())
    }

    /// Calls one function of `program` with the input that each seed stands for.
    pub(crate) fn check_entry(
        &mut self,
        program: &Program,
        entry: usize,
        seeds: impl IntoIterator<Item = u64>,
    ) -> Result<(), Finding> {
        self.begin();
        let optimised = self.optimise(program)?;
        self.check_back_end(program)?;
        let subject = Subject::new(program, self.follows_calls);
        match &self.native {
            Some(native) => {
                native.compare(&subject, &optimised.functions, entry, seeds, &mut self.evidence)
            }
            None => (seeds.into_iter())
                .try_for_each(|seed| self.interpret(&subject, &optimised, entry, seed)),
        }
    }

    fn begin(&mut self) {
        self.evidence.coverage.clear();
        self.evidence.functions_run.clear();
        self.evidence.causes.clear();
    }

    fn optimise(&mut self, program: &Program) -> Result<Optimised, Finding> {
        self.evidence.functions += program.functions.len() as u64;
        let optimised = program.optimise(&mut self.optimizer, &*self.isa, &mut self.evidence.stats);
        optimised.map_err(Finding::failure)
    }

    fn interpret(
        &mut self,
        subject: &Subject<'_>,
        optimised: &Optimised,
        entry: usize,
        seed: u64,
    ) -> Result<(), Finding> {
        let past = record(subject, entry, World::Open, seed, &mut self.evidence.coverage);
        self.evidence.note(entry, past.stop());
        if past.has_events() {
            self.evidence.functions_run.insert(entry);
        }
        replay(subject, optimised, &past).map_err(|difference| {
            let arguments: Vec<_> =
                past.arguments().iter().map(|bits| format!("{bits:#x}")).collect();
            let message = format!(
                "{}({}): {difference}",
                optimised.functions[entry].name,
                arguments.join(", ")
            );
            Finding { kind: Kind::Difference, message, run: Some((entry, seed)) }
        })
    }
}
