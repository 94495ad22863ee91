//! The entry point for embedders.

use crate::{Definition, Error, Facts, FunctionFacts, Name, Options, Remark, Stats, infer};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, verify_function};
use memssa_ir::Target;
use memssa_opt::{Observer, Pipeline, Settings};

/// Optimises functions. Keep one per thread and reuse it: a warm one hardly allocates.
#[derive(Default)]
pub struct Optimizer {
    options: Options,
    facts: Facts,
    pipeline: Pipeline,
    /// The facts of the last function, if others were inlined into it.
    new_facts: Option<FunctionFacts>,
}

/// What callers know a function by.
pub(crate) enum Naming {
    /// The name that it bears.
    Own,
    /// This name, under which nothing is to be learnt.
    #[cfg_attr(not(feature = "module"), expect(dead_code))]
    Called(Name),
    /// This name, under which they are to learn from it.
    Learnt(Name),
}

impl Optimizer {
    /// An optimiser with these options and no facts.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Its options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Changes its options, keeping its facts and buffers.
    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    /// The facts of the module that it is working on, declared and inferred.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Where to declare facts. Assign `Facts::default()` before starting on another module.
    pub fn facts_mut(&mut self) -> &mut Facts {
        &mut self.facts
    }

    /// Optimises `ctx.func`, and leaves `ctx` ready for [`Context::compile`].
    ///
    /// It inlines what has been learnt, if the level says so, and learns nothing. Call it after any
    /// inlining of your own, and do not inline the result into another function.
    pub fn run(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Stats, Error> {
        self.run_with_facts(ctx, isa, &FunctionFacts::default())
    }

    /// The same as [`run`](Self::run), for a function with facts of its own.
    pub fn run_with_facts(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
    ) -> Result<Stats, Error> {
        self.run_context(Naming::Own, ctx, isa, facts)
    }

    /// Optimises a bare function.
    ///
    /// The function must pass Cranelift's verifier, which runs first if the ISA enables it.
    pub fn run_function(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
    ) -> Result<Stats, Error> {
        self.run_observed(func, isa, facts, &mut |_| {})
    }

    /// Optimises `ctx.func` like [`run`](Self::run), and learns what calling it by `name` does, for
    /// callers optimised later. It must not be replaced afterwards, unless its facts say so.
    ///
    /// If the passes include `inline`, its body is kept for them too. This learns more than
    /// [`infer`](Self::infer) can from the finished function.
    pub fn run_and_learn(
        &mut self,
        name: impl Into<Name>,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
    ) -> Result<Stats, Error> {
        self.run_context(Naming::Learnt(name.into()), ctx, isa, facts)
    }

    /// [`run_function`](Self::run_function), for our own tools. It is no part of the interface.
    #[doc(hidden)]
    pub fn run_observed(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
        observer: Observer<'_>,
    ) -> Result<Stats, Error> {
        self.run_stages(Naming::Own, func, isa, facts, observer)
    }

    pub(crate) fn run_context(
        &mut self,
        naming: Naming,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
    ) -> Result<Stats, Error> {
        let stats = self.run_stages(naming, &mut ctx.func, isa, facts, &mut |_| {})?;
        ctx.cfg.clear();
        ctx.domtree.clear();
        ctx.loop_analysis.clear();
        Ok(stats)
    }

    pub(crate) fn run_stages(
        &mut self,
        naming: Naming,
        func: &mut Function,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
        observer: Observer<'_>,
    ) -> Result<Stats, Error> {
        self.new_facts = None;
        crate::validate::input(func, isa, facts)?;
        let Self { options, facts: module, pipeline, new_facts } = self;
        let own = || match &naming {
            Naming::Own => Name::from(&func.name),
            Naming::Called(name) | Naming::Learnt(name) => name.clone(),
        };
        let settings = Settings {
            passes: &options.passes,
            level: options.level,
            inlines: options.inlines(),
            may_recurse: options.inlines() && infer::may_recurse(module, func, &own()),
            budget: options.budget,
            rewrite_limit: options.rewrite_limit,
            remarks: options.remarks,
            self_checks: options.self_checks.then_some(isa),
        };
        let target = Target::of(isa);
        let env = options.environment(target, module, facts);
        *new_facts = pipeline.optimise(func, env, &settings, observer).map_err(Error::SelfCheck)?;
        let facts = new_facts.as_ref().unwrap_or(facts);
        if let Naming::Learnt(name) = naming {
            infer::optimised(pipeline, options, module, Definition { name, func, facts }, target);
        }
        let env = options.environment(target, module, facts);
        pipeline.finish(func, env, &settings, observer).map_err(Error::SelfCheck)
    }

    /// The facts that describe the last function as it is now, if others were inlined into it. They
    /// take the place of the old ones in any later use of it.
    pub fn facts_after_inlining(&self) -> Option<&FunctionFacts> {
        self.new_facts.as_ref()
    }

    /// Works out what each of `group` reads, writes and keeps, for callers optimised later.
    ///
    /// Give one function, or several that call each other. Each must be valid, and none may be
    /// replaced afterwards.
    pub fn infer(&mut self, group: &[Definition<'_>], isa: &dyn TargetIsa) {
        infer::group(&mut self.pipeline, &self.options, &mut self.facts, group, Target::of(isa));
    }

    /// The same as [`infer`](Self::infer), but it first verifies each function, whatever the ISA
    /// says, and checks its facts. After an error nothing has been learnt.
    pub fn try_infer(
        &mut self,
        group: &[Definition<'_>],
        isa: &dyn TargetIsa,
    ) -> Result<(), Error> {
        for Definition { func, facts, .. } in group {
            verify_function(func, isa).map_err(Error::InvalidFunction)?;
            crate::validate::facts(func, isa, facts)?;
        }
        self.infer(group, isa);
        Ok(())
    }

    /// What became of each load and store of the last function, in the input's order. Empty
    /// unless [`Options::with_remarks`] is on.
    pub fn remarks(&self) -> &[Remark] {
        self.pipeline.remarks()
    }
}
