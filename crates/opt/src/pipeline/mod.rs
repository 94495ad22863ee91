//! Runs a list of passes over one function.

mod long_blocks;
mod remarks;
mod table;

use crate::Stats;
use crate::context::{Context, Counter, Log, Survey};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_alias::infer::Inference;
use memssa_ir::facts::{Behaviour, FunctionFacts};
use memssa_ir::{Body, Environment, Map};
use memssa_ssa::{Analysis, Budget, Editor, verify};
pub use remarks::{Outcome, Remark};
use table::{Buffers, Pass, Role};
pub use table::{Passes, UnknownPass};

/// How to run the pipeline.
pub struct Settings<'a> {
    /// The passes, in order.
    pub passes: &'a Passes,
    /// The budget, as a percentage of the usual one.
    pub budget: u32,
    /// The most rewrites to make.
    pub rewrite_limit: Option<u64>,
    /// Whether to explain what became of each load and store.
    pub remarks: bool,
    /// If set, everything is verified for this ISA after every pass.
    pub self_checks: Option<&'a dyn TargetIsa>,
}

/// A point in a run, at which our own tools may look at the function.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// The pass with this name has run and passed its self-checks, which must be on. The analyses
    /// are as the next pass will find them.
    After(&'static str, &'a Editor<'a>),
    /// The function is optimised, and `shield` has yet to hide anything.
    Honest(&'a Function),
}

/// Something that is shown each stage.
pub type Observer<'a> = &'a mut dyn FnMut(Stage<'_>);

/// The analyses and the passes, with all their buffers.
///
/// A run has two halves, between which callers can [learn](Self::infer) from the function.
#[derive(Default)]
pub struct Pipeline {
    survey: Survey,
    analysis: Analysis,
    buffers: Buffers,
    log: Log,
    /// No pass can gain anything on this function.
    is_trivial: bool,
    /// It is in the form that the passes expect, and its `can_move` loads are being watched.
    is_prepared: bool,
    inference: Inference,
    /// For inference from any function, which must leave the one in hand as it is.
    other_body: Body,
    remarks: Vec<Remark>,
}

impl Pipeline {
    /// Runs the passes before `shield` on `func`, which must be valid, and leaves it honest. It
    /// fails only if a self-check does.
    pub fn optimise(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        observer: Observer<'_>,
    ) -> Result<(), String> {
        self.remarks.clear();
        self.is_prepared = false;
        self.analysis.start(func, &env);
        self.survey.take(self.analysis.graph(func).oracle);
        self.analysis.set_budget(Budget::new(self.survey.insts, settings.budget));
        self.log = Log {
            allowance: settings.rewrite_limit.unwrap_or(u64::MAX),
            notes: settings.remarks.then(Map::default),
            ..Log::default()
        };
        self.is_trivial = self.survey.has_nothing_to_gain(self.analysis.graph(func).oracle);
        if !self.is_trivial {
            if settings.remarks {
                remarks::start(&mut self.remarks, func);
            }
            let passes = settings.passes.iter().take(settings.passes.honest_count());
            self.run(func, env, settings, passes, observer)?;
            // `shield` hides the regions, so whatever needs them comes first.
            if let Some(notes) = self.log.notes.take() {
                let editor = &mut Editor::new(func, &mut self.analysis, env);
                remarks::explain(&mut self.remarks, &notes, editor);
            }
        }
        observer(Stage::Honest(func));
        Ok(())
    }

    /// Runs the other passes on the function that was just [optimised](Self::optimise).
    pub fn finish(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        observer: Observer<'_>,
    ) -> Result<Stats, String> {
        if !self.is_trivial {
            let passes = settings.passes.iter().skip(settings.passes.honest_count());
            // What finishes a function asks nothing about memory.
            Editor::new(func, &mut self.analysis, env).batch();
            self.run(func, env, settings, passes, observer)?;
            let Self { survey, analysis, log, is_prepared, .. } = self;
            let editor = Editor::new(func, analysis, env);
            release(&mut Context { editor, log, survey, self_checks: false }, is_prepared);
        }
        let mut stats = core::mem::take(&mut self.log.stats);
        stats.add(Counter::ClobberQuery, self.analysis.walker().queries);
        stats.add(Counter::BudgetExhausted, self.analysis.graph(func).budget.exhausted());
        Ok(stats)
    }

    fn run(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        passes: impl Iterator<Item = &'static Pass>,
        observer: Observer<'_>,
    ) -> Result<(), String> {
        let Self { survey, analysis, buffers, log, is_prepared, .. } = self;
        let self_checks = settings.self_checks.is_some();
        let mut cx = Context { editor: Editor::new(func, analysis, env), log, survey, self_checks };

        let mut passes = passes.peekable();
        while let Some(pass) = passes.next() {
            if pass.role == Role::Shields {
                release(&mut cx, is_prepared);
            } else if survey.is_untouchable || (survey.is_short_of_flags && pass.makes_flags) {
                continue;
            } else if !core::mem::replace(is_prepared, true) {
                prepare(&mut cx);
            }
            cx.editor.budget().top_up();
            (pass.run)(buffers, &mut cx);
            if pass.role == Role::Shields && (self_checks || passes.peek().is_some()) {
                // It has changed what the flags mean.
                cx.editor.change(|_| {});
            }
            if let Some(isa) = settings.self_checks {
                check(&mut cx, isa).map_err(|cause| format!("after {}: {cause}", pass.name))?;
                observer(Stage::After(pass.name, &cx.editor));
            }
        }
        Ok(())
    }

    /// What became of each load and store in the last run, if it was asked to say.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// What a call to `func` may do.
    pub fn infer(&mut self, func: &Function, env: &Environment<'_>) -> Behaviour {
        self.other_body.read(func, env);
        self.inference.run(func, &self.other_body, env.function)
    }

    /// The same for the function that was just [optimised](Self::optimise), which need not be read
    /// again unless more has been learnt about its callees.
    pub fn infer_optimised(&mut self, func: &Function, facts: &FunctionFacts) -> Behaviour {
        self.inference.run(func, self.analysis.graph(func).body, facts)
    }
}

/// Puts the function into the form that the passes expect.
fn prepare(cx: &mut Context<'_>) {
    let editor = &mut cx.editor;
    editor.shorten_aliases();

    cx.survey.sharers.iter().for_each(|&branch| editor.unshare_table(branch));
    editor.require_flow();
    if editor.flow().order().len() != cx.survey.blocks {
        editor.remove_unreachable_blocks();
    }
    editor.watch_movable_loads(&cx.survey.movable_loads);
    editor.require_escapes();
}

/// Ends what [`prepare`] began, for a function that may now go to Cranelift.
fn release(cx: &mut Context<'_>, is_prepared: &mut bool) {
    if core::mem::take(is_prepared) {
        cx.editor.release_movable_loads(cx.log.stats.rewrites() > 0);
    }
}

/// Verifies the function, and the memory SSA as the last pass left it or else as newly built.
fn check(cx: &mut Context<'_>, isa: &dyn TargetIsa) -> Result<(), String> {
    let editor = &mut cx.editor;
    cx.log.failure.take().map_or(Ok(()), Err)?;
    verify_function(editor.func(), isa).map_err(|errors| format!("{errors}"))?;
    match editor.has_ssa() {
        true => verify::check_structure(editor.graph())?,
        false => verify::check_body(editor.graph())?,
    }
    // Analyses of its own, so that checking does not change what the next pass does.
    let mut fresh = editor.fresh_analysis();
    fresh.require_ssa(editor.func(), editor.env());
    let (graph, walker) = fresh.split(editor.func());
    verify::check_structure(graph)?;
    verify::check_uses(graph, walker)
}
