//! Runs a list of passes over one function.

use crate::anchors::Anchors;
use crate::log::Log;
use crate::passes::{Buffers, SHIELD};
use crate::stats::Counter;
use crate::survey::Survey;
use crate::{Passes, Remark, Stats, remarks};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_alias::facts::Behaviour;
use memssa_alias::infer::Inference;
use memssa_alias::{Environment, Map};
use memssa_core::{Analysis, Budget, Editor, verify};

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

/// What a pass works on.
pub(crate) struct Context<'a> {
    pub editor: Editor<'a>,
    pub log: &'a mut Log,
    pub survey: &'a Survey,
    pub anchors: &'a mut Anchors,
    pub self_checks: bool,
}

/// The analyses and the passes, with all their buffers.
#[derive(Default)]
pub struct Pipeline {
    survey: Survey,
    anchors: Anchors,
    analysis: Analysis,
    buffers: Buffers,
    inference: Inference,
    remarks: Vec<Remark>,
}

impl Pipeline {
    /// Optimises `func`, which must be valid. It fails only if a self-check does.
    pub fn run(
        &mut self,
        func: &mut Function,
        env: Environment<'_>,
        settings: &Settings<'_>,
    ) -> Result<Stats, String> {
        let Self { survey, anchors, analysis, buffers, remarks, .. } = self;
        remarks.clear();
        analysis.start(func, &env);
        survey.take(func, &analysis.oracle.body);
        if survey.has_nothing_to_gain(func, &analysis.oracle) {
            return Ok(Stats::default());
        }
        analysis.walker.budget = Budget::new(survey.insts, settings.budget);
        analysis.walker.queries = 0;
        let mut log = Log {
            allowance: settings.rewrite_limit.unwrap_or(u64::MAX),
            notes: settings.remarks.then(Map::default),
            ..Log::default()
        };
        if settings.remarks {
            remarks::start(remarks, func);
        }
        let editor = Editor { func, analysis, env };
        let self_checks = settings.self_checks.is_some();
        let mut cx = Context { editor, log: &mut log, survey, anchors, self_checks };

        let mut is_prepared = false;
        let mut passes = settings.passes.iter().peekable();
        while let Some(pass) = passes.next() {
            if pass.name == SHIELD {
                // `shield` hides the regions, so whatever needs them comes first.
                finish(&mut cx, remarks, &mut is_prepared);
            } else if survey.is_rigid || (survey.is_crowded && pass.makes_flags) {
                continue;
            } else if !core::mem::replace(&mut is_prepared, true) {
                prepare(&mut cx);
            }
            (pass.run)(buffers, &mut cx);
            if pass.name == SHIELD && (self_checks || passes.peek().is_some()) {
                // It has changed what the flags mean, behind the editor's back.
                cx.editor.restart();
            }
            if let Some(isa) = settings.self_checks {
                check(&mut cx, isa).map_err(|cause| format!("after {}: {cause}", pass.name))?;
            }
        }
        finish(&mut cx, remarks, &mut is_prepared);

        let walker = &cx.editor.analysis.walker;
        cx.log.stats.add(Counter::ClobberQuery, walker.queries);
        cx.log.stats.add(Counter::BudgetExhausted, walker.budget.exhausted);
        Ok(log.stats)
    }

    /// What became of each load and store in the last run, if it was asked to say.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// What a call to `func` may do.
    pub fn infer(&mut self, func: &Function, env: &Environment<'_>) -> Behaviour {
        // Inference itself gives up on a function that has stack maps.
        let effects = &mut self.analysis.oracle.effects;
        effects.compute(func, env);
        self.inference.run(func, effects)
    }
}

/// Puts the function into the form that the passes expect.
fn prepare(cx: &mut Context<'_>) {
    let editor = &mut cx.editor;
    editor.shorten_aliases();
    cx.anchors.note(editor.func, &cx.survey.movable_loads);
    cx.survey.sharers.iter().for_each(|&branch| editor.unshare_table(branch));
    editor.require_flow();
    if editor.analysis.flow.order().len() != cx.survey.blocks {
        editor.remove_unreachable_blocks();
    }
    editor.require_slots();
}

fn finish(cx: &mut Context<'_>, remarks: &mut [Remark], is_prepared: &mut bool) {
    if core::mem::take(is_prepared) && cx.log.stats.rewrites() > 0 {
        cx.anchors.pin_changed(cx.editor.func);
    }
    if let Some(notes) = cx.log.notes.take() {
        remarks::explain(remarks, &notes, &mut cx.editor);
    }
}

/// Verifies the function, and the memory SSA as the last pass left it or else as newly built.
fn check(cx: &mut Context<'_>, isa: &dyn TargetIsa) -> Result<(), String> {
    let editor = &mut cx.editor;
    cx.log.failure.take().map_or(Ok(()), Err)?;
    verify_function(editor.func, isa).map_err(|errors| format!("{errors}"))?;
    match editor.analysis.has_ssa() {
        true => verify::check_structure(editor.graph())?,
        false => verify::check_body(editor.graph())?,
    }
    // Analyses of its own, so that checking does not change what the next pass does.
    let mut fresh = Analysis::default();
    fresh.start(editor.func, &editor.env);
    fresh.walker.budget = editor.analysis.walker.budget.clone();
    fresh.require_ssa(editor.func, &editor.env);
    let (graph, walker) = fresh.split(editor.func);
    verify::check_structure(graph)?;
    verify::check_uses(graph, walker)
}
