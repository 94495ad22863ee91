//! How the optimiser is configured.

use crate::{Facts, FunctionFacts, Level, Passes};
use memssa_ir::{Environment, Target};

/// How an [`Optimizer`](crate::Optimizer) works. The default suits a JIT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) level: Level,
    pub(crate) passes: Passes,
    pub(crate) budget: u32,
    pub(crate) rewrite_limit: Option<u64>,
    pub(crate) distinct_symbols: bool,
    pub(crate) inference: bool,
    pub(crate) remarks: bool,
    pub(crate) self_checks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            level: Level::O1,
            passes: Passes::default(),
            budget: 100,
            rewrite_limit: None,
            distinct_symbols: true,
            inference: true,
            remarks: false,
            self_checks: false,
        }
    }
}

impl Options {
    pub(crate) fn environment<'a>(
        &self,
        target: Target,
        module: &'a Facts,
        function: &'a FunctionFacts,
    ) -> Environment<'a> {
        Environment { target, module, function, distinct_symbols: self.distinct_symbols }
    }

    /// Whether bodies are kept, and inlined.
    pub(crate) fn inlines(&self) -> bool {
        self.inference && memssa_opt::inlines(&self.passes)
    }

    /// The level.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The passes that will run.
    pub fn passes(&self) -> &Passes {
        &self.passes
    }

    /// Whether callers learn from the bodies of their callees.
    pub fn inference(&self) -> bool {
        self.inference
    }

    /// Chooses the level, and its list of passes. [`with_passes`](Self::with_passes), called later,
    /// overrides the list.
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { level, passes: memssa_opt::passes_for(level), ..self }
    }

    /// Runs these passes in place of the level's.
    #[must_use]
    pub fn with_passes(self, passes: Passes) -> Self {
        Self { passes, ..self }
    }

    /// Scales the effort spent on searches, as a percentage of the default. Running out costs
    /// precision, never correctness; at 0 every clobber query gives up.
    #[must_use]
    pub fn with_budget(self, percent: u32) -> Self {
        Self { budget: percent, ..self }
    }

    /// Stops after this many rewrites in each function, so that a wrong one can be found by
    /// bisection. `shield` is not counted and always runs.
    #[must_use]
    pub fn with_rewrite_limit(self, limit: Option<u64>) -> Self {
        Self { rewrite_limit: limit, ..self }
    }

    /// Whether two `colocated` symbols with different names are taken not to overlap. On by
    /// default; turn it off if the module has aliases.
    #[must_use]
    pub fn with_distinct_symbols(self, distinct: bool) -> Self {
        Self { distinct_symbols: distinct, ..self }
    }

    /// Whether [`Optimizer::infer`](crate::Optimizer::infer) learns anything, and whether anything
    /// is inlined. On by default; turn it off if functions may be replaced after their callers are
    /// compiled.
    #[must_use]
    pub fn with_inference(self, inference: bool) -> Self {
        Self { inference, ..self }
    }

    /// Whether to record [remarks](crate::Optimizer::remarks). Off by default.
    #[must_use]
    pub fn with_remarks(self, remarks: bool) -> Self {
        Self { remarks, ..self }
    }

    /// Whether to verify the function, the memory SSA and the value numbering after every pass.
    /// That is slow, and off by default.
    #[must_use]
    pub fn with_self_checks(self, self_checks: bool) -> Self {
        Self { self_checks, ..self }
    }
}
