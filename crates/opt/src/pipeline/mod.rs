//! Runs a list of passes over one function.

mod long_blocks;
mod remarks;
mod sharing;
mod table;

use crate::context::{Context, Counter, Log, Survey};
use crate::edit::pulley;
use crate::passes::inline::summary;
use crate::passes::shield;
use crate::{Level, Stats};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_alias::infer::Inference;
use memssa_ir::facts::{Behaviour, FunctionFacts, Inlinable, Refusal};
use memssa_ir::flags::Change;
use memssa_ir::{BackEnd, Effect, Environment, Map, flags};
use memssa_ssa::{Analysis, Budget, Editor, Graph, verify};
pub use remarks::{Outcome, Remark};
pub use summary::Keeping;
use table::{Buffers, Role};
pub use table::{Pass, Passes, UnknownPass, inlines, passes_for};

/// How to run the pipeline.
pub struct Settings<'a> {
    /// The passes, in order.
    pub passes: &'a Passes,
    /// The level.
    pub level: Level,
    /// Whether anything may be inlined.
    pub inlines: bool,
    /// The function may come to call itself.
    pub may_recurse: bool,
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
    Honest(&'a Function, &'a FunctionFacts),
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
    /// No pass but `inline` can gain anything on this function.
    is_trivial: bool,
    /// It is in the form that the passes expect, and its `can_move` loads are being watched.
    is_prepared: bool,
    inference: Inference,
    /// For inference from any function, which must leave the one in hand as it is.
    other: Analysis,
    remarks: Vec<Remark>,
}

impl Pipeline {
    /// Runs the passes before the finishing ones on `func`, which must be valid, and leaves it honest.
    /// Gives its new facts, if anything was inlined. It fails only if a self-check does.
    pub fn optimise(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        observer: Observer<'_>,
    ) -> Result<Option<FunctionFacts>, String> {
        if env.target.has_mid_end && !settings.passes.is_shielded() {
            log::warn!(
                "the passes do not end in `shield`, so Cranelift may miscompile {}",
                func.name
            );
        }
        self.remarks.clear();
        self.buffers.cuts = Default::default();
        self.analysis.start(func, &env);
        self.take_stock(func, settings);
        self.log = Log {
            allowance: settings.rewrite_limit.unwrap_or(u64::MAX),
            notes: settings.remarks.then(Map::default),
            ..Log::default()
        };
        let oracle = self.analysis.graph(func).oracle;
        let has_calls_to_inline = inlines(settings.passes) && oracle.body.call_count() > 0;
        self.is_trivial = self.survey.has_nothing_to_gain(oracle);
        if settings.remarks {
            remarks::start(&mut self.remarks, oracle, has_calls_to_inline);
        }
        let (mut passes, mut facts) = (settings.passes.halves().0.iter(), None);
        let own = env.function;
        while (!self.is_trivial || has_calls_to_inline)
            && let Some(new) = self.run(
                func,
                Environment { function: facts.as_ref().unwrap_or(own), ..env },
                settings,
                &mut passes,
                observer,
            )?
        {
            self.restart(
                func,
                Environment { function: facts.insert(new), ..env },
                settings,
                observer,
            )?;
        }
        // `shield` hides the regions, so whatever needs them comes first.
        if let Some(notes) = self.log.notes.take().filter(|_| !self.remarks.is_empty()) {
            let env = Environment { function: facts.as_ref().unwrap_or(own), ..env };
            let editor = &mut Editor::new(func, &mut self.analysis, env);
            remarks::explain(&mut self.remarks, &notes, editor);
        }
        observer(Stage::Honest(func, facts.as_ref().unwrap_or(env.function)));
        Ok(facts)
    }

    /// Surveys the function that has just been read, and gives it its budget.
    fn take_stock(&mut self, func: &Function, settings: &Settings<'_>) {
        self.is_prepared = false;
        self.survey.take(self.analysis.graph(func).oracle);
        self.analysis.set_budget(Budget::new(self.survey.insts, settings.budget));
    }

    /// Starts again on a function into which others have been inlined.
    fn restart(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        observer: Observer<'_>,
    ) -> Result<(), String> {
        self.is_trivial = false;
        self.analysis.restart(func, &env);
        self.take_stock(func, settings);
        check(&mut self.context(func, env, settings).0, "inline", settings, observer)
    }

    /// Runs the other passes on the function that was just [optimised](Self::optimise), with the
    /// facts that it has now.
    pub fn finish(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        observer: Observer<'_>,
    ) -> Result<Stats, String> {
        if !self.is_trivial {
            // What finishes a function asks nothing about memory.
            Editor::new(func, &mut self.analysis, env).batch();
            self.run(func, env, settings, &mut settings.passes.halves().1.iter(), observer)?;
            let (mut cx, buffers, is_prepared) = self.context(func, env, settings);
            release(&mut cx, buffers, is_prepared);
        }
        let lacks_shield = match settings.passes.is_shielded() {
            true => self.is_trivial,
            false => self.log.has_rewritten && !env.target.has_mid_end,
        };
        if lacks_shield {
            shield::back_ends::run(&mut self.context(func, env, settings).0);
        }
        if env.target.back_end == BackEnd::Pulley {
            pulley::legalise(&mut Editor::new(func, &mut self.analysis, env));
        }
        let mut stats = core::mem::take(&mut self.log.stats);
        stats.add(Counter::ClobberQuery, self.analysis.walker().queries);
        stats.add(Counter::BudgetExhausted, self.analysis.graph(func).budget.exhausted());
        Ok(stats)
    }

    fn context<'a>(
        &'a mut self,
        func: &'a mut Function,
        env: Environment<'a>,
        settings: &Settings<'_>,
    ) -> (Context<'a>, &'a mut Buffers, &'a mut bool) {
        let Self { survey, analysis, buffers, log, is_prepared, .. } = self;
        let (self_checks, &Settings { level, may_recurse, .. }) =
            (settings.self_checks.is_some(), settings);
        (
            Context {
                editor: Editor::new(func, analysis, env),
                log,
                survey,
                self_checks,
                level,
                may_recurse,
            },
            buffers,
            is_prepared,
        )
    }

    /// Runs `passes` until one inlines something, and then gives the function's new facts.
    fn run(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
        passes: &mut core::slice::Iter<'_, Pass>,
        observer: Observer<'_>,
    ) -> Result<Option<FunctionFacts>, String> {
        let is_trivial = self.is_trivial;
        let (mut cx, buffers, is_prepared) = self.context(func, env, settings);
        let mut is_shielded = false;
        let rows = passes.map(|pass| pass.row());
        for pass in rows.filter(|pass| !is_trivial || pass.role == Role::Inlines) {
            if core::mem::take(&mut is_shielded) {
                // `shield` has changed what the flags mean.
                cx.editor.change(|_| {});
            }
            let is_barred = cx.survey.is_untouchable
                || (cx.survey.is_short_of_flags && pass.makes_flags)
                || (pass.role == Role::Inlines && !settings.inlines);
            if pass.role == Role::Shields {
                release(&mut cx, buffers, is_prepared);
                is_shielded = true;
            } else if is_barred {
                continue;
            } else if !core::mem::replace(is_prepared, true) {
                prepare(&mut cx, buffers, pass.role);
            }
            if pass.inserts {
                buffers.cuts.make(&mut cx);
            }
            cx.editor.budget().top_up();
            (pass.run)(buffers, &mut cx);
            if buffers.new_facts.is_some() {
                return Ok(buffers.new_facts.take());
            } else if pass.role == Role::Inlines {
                cx.editor.require_escapes();
            } else if is_shielded && cx.self_checks {
                cx.editor.change(|_| {});
            }
            check(&mut cx, pass.name, settings, observer)?;
        }
        Ok(None)
    }

    /// What became of each load, store and call in the last run, if it was asked to say.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// What a call to `func` may do.
    pub fn infer(&mut self, func: &Function, env: &Environment<'_>) -> Behaviour {
        self.other.start(func, env);
        self.other.require_flow(func);
        let Graph { body, flow, .. } = self.other.graph(func);
        self.inference.run(func, body, flow, env.function)
    }

    /// The same for the function that was just [optimised](Self::optimise), which need not be read
    /// again unless more has been learnt about its callees.
    pub fn infer_optimised(&mut self, func: &Function, facts: &FunctionFacts) -> Behaviour {
        self.analysis.require_flow(func);
        let Graph { body, flow, .. } = self.analysis.graph(func);
        self.inference.run(func, body, flow, facts)
    }

    /// What the inliner needs to keep of `func`, or why it is of no use.
    pub fn summarise(
        &mut self,
        func: &Function,
        env: &Environment<'_>,
        how: Keeping,
    ) -> Result<Inlinable, Refusal> {
        summary::screen(func, env, how.is_forced)?;
        let analysis = if how.was_just_optimised { &mut self.analysis } else { &mut self.other };
        if !how.was_just_optimised {
            analysis.start(func, env);
        }
        analysis.require_escapes(func, env);
        summary::summarise(analysis.graph(func), env, how)
    }
}

/// Puts the function into the form that the passes expect.
fn prepare(cx: &mut Context<'_>, buffers: &mut Buffers, first: Role) {
    let editor = &mut cx.editor;
    editor.shorten_aliases();
    editor.renumber_constants();

    buffers.sharing.end(editor);
    editor.require_flow();
    if editor.flow().order().len() != cx.survey.blocks {
        editor.remove_unreachable_blocks();
    }
    if editor.env().never_traps() && !cx.survey.is_short_of_flags {
        mark_accesses_notrap(editor);
    }
    editor.watch_movable_loads(&cx.survey.movable_loads);
    if first != Role::Inlines {
        editor.require_escapes();
    }
}

/// Puts the fact that no access traps into the flags, which go with each access wherever it is inlined.
fn mark_accesses_notrap(editor: &mut Editor<'_>) {
    let Graph { body, flow, .. } = editor.graph();
    let ops = flow.order().iter().flat_map(|&block| body.ops(block));
    let accesses = ops.filter(|(_, op)| matches!(op.effect, Effect::Load | Effect::Store));
    let trapping = accesses
        .map(|(inst, _)| (inst, body.transfer(inst).flags))
        .filter(|(_, flags)| !flags.notrap());
    for (access, old) in trapping.collect::<Vec<_>>() {
        editor.set_flags(access, flags::surviving(old, Change::Moved).with_notrap());
    }
}

/// Ends what [`prepare`] began, for a function that may now go to Cranelift.
fn release(cx: &mut Context<'_>, buffers: &mut Buffers, is_prepared: &mut bool) {
    buffers.cuts.mend(cx);
    if core::mem::take(is_prepared) {
        cx.editor.release_movable_loads(cx.log.has_rewritten);
    }
}

/// Runs the self-checks after `pass`, if they are on, and shows the observer what it left.
#[inline(always)]
fn check(
    cx: &mut Context<'_>,
    pass: &'static str,
    settings: &Settings<'_>,
    observer: Observer<'_>,
) -> Result<(), String> {
    if let Some(isa) = settings.self_checks {
        verify_all(cx, isa).map_err(|cause| format!("after {pass}: {cause}"))?;
        observer(Stage::After(pass, &cx.editor));
    }
    Ok(())
}

/// Verifies the function, and the memory SSA as the last pass left it or else as newly built.
fn verify_all(cx: &mut Context<'_>, isa: &dyn TargetIsa) -> Result<(), String> {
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
