//! The differential checker: optimises a program, and has an engine compare the two forms.

use crate::interpret::{Difference, Subject, World, record, replay, second_return};
use crate::native::Native;
use crate::optimised::Optimised;
use crate::rng::mix;
use crate::{Engine, Evidence, Finding, Kind, Program};
use cranelift_codegen::isa::OwnedTargetIsa;
use memssa::{Optimizer, Options};
use memssa_clif::{BackEnd, Target};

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
        self.evidence.begin();
        for follows_calls in [false, true].into_iter().take(1 + usize::from(options.inference())) {
            self.follows_calls = follows_calls;
            self.optimizer.set_options(options.clone().with_inference(follows_calls));
            let optimised = self.optimise(program)?;
            let subject = Subject::for_options(program, follows_calls, self.optimizer.options());
            check_second_returns(&subject, &optimised)?;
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
        self.evidence.begin();
        let optimised = self.optimise(program)?;
        self.check_back_end(program)?;
        let subject = Subject::for_options(program, self.follows_calls, self.optimizer.options());
        check_second_returns(&subject, &optimised)?;
        match &self.native {
            Some(native) => {
                native.compare(&subject, &optimised.functions, entry, seeds, &mut self.evidence)
            }
            None => (seeds.into_iter())
                .try_for_each(|seed| self.interpret(&subject, &optimised, entry, seed)),
        }
    }

    /// Checks `program` for this input's back end, if it has one.
    pub(crate) fn check_back_end(&self, program: &Program) -> Result<(), Finding> {
        let Some(back_end) = self.back_end else { return Ok(()) };
        let options = self.optimizer.options().clone().with_self_checks(false);
        program.check_back_end(back_end, &options, self.isa.flags().opt_level()).map(drop)
    }

    fn optimise(&mut self, program: &Program) -> Result<Optimised, Finding> {
        self.evidence.functions += program.functions.len() as u64;
        program.optimise(&mut self.optimizer, &*self.isa, &mut self.evidence.stats)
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
        replay(subject, optimised, &past).map_err(|Difference { cause, place }| {
            let arguments: Vec<_> =
                past.arguments().iter().map(|bits| format!("{bits:#x}")).collect();
            let message =
                format!("{}({}): {cause}", optimised.functions[entry].name, arguments.join(", "));
            Finding {
                kind: Kind::Difference,
                message,
                place: place.or(Some((entry, None))),
                run: Some((entry, seed)),
            }
        })
    }
}

fn check_second_returns(subject: &Subject<'_>, optimised: &Optimised) -> Result<(), Finding> {
    optimised.functions.iter().enumerate().try_for_each(|(index, func)| {
        second_return::check(subject, index, func).map_err(|Difference { cause, place }| Finding {
            place,
            ..Finding::failure(format!("{}: {cause}", func.name))
        })
    })
}
