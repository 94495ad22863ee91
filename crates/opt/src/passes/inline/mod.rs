//! `inline`: puts the bodies of callees in the place of calls.
//!
//! A callee has been optimised already, and is kept in its honest form with a [`summary`]. The
//! [`policy`] picks calls by what inlining would enable, and each is then [`splice`]d: the callee's
//! instructions are copied, and all that they name is [`rename`]d for the caller. Its [`frame`]
//! is dead outside the copy, and shares its space with those of other calls.
//!
//! **Soundness.** The copy does what the call did. What held for one activation of the callee does not
//! follow: `readonly`, `can_move`, and regions unless they are module-wide. Facts that forbid do
//! follow. A callee that could tell its frame from the caller's is never kept.
//!
//! **Termination and cost.** Only the calls that the function had are considered, and those that
//! become direct in the bodies that replace them, to a fixed depth. So recursion is never unrolled.
//! The caller grows by at most a constant and a multiple of its size.

mod frame;
mod gains;
mod policy;
mod rename;
mod splice;
pub mod summary;

use crate::context::{Context, Note};
use alloc::sync::Arc;
use alloc::vec::Vec;
use cranelift_codegen::ir::{FuncRef, Function, Inst, InstructionData, Opcode, Value};
use memssa_ir::facts::{
    FunctionFacts, Inlinable, NameRef, Refusal, function_tables_mut, module_tables,
};
use memssa_ir::{Body, Effect, Environment, direct_callee};
use memssa_ssa::Graph;
use policy::Allowance;
use splice::Splicer;

/// How many times over an indirect call may become direct, and be inlined.
const MAX_ROUNDS: usize = 3;

/// A call that could be inlined.
struct Site {
    call: Inst,
    callee: FuncRef,
    body: Arc<Inlinable>,
    /// Its place among the calls, in block order.
    rank: usize,
    is_forced: bool,
    /// By how much the caller would grow, once it has been optimised.
    growth: i32,
    /// How many loops it is in.
    depth: u32,
    /// A constant argument may let the callee's slots be promoted.
    has_constants: bool,
}

#[derive(Default)]
pub struct Inliner {
    sites: Vec<Site>,
    splicer: Splicer,
}

impl Inliner {
    /// Gives the caller's new facts, if anything was inlined.
    pub fn run(&mut self, cx: &mut Context<'_>) -> Option<FunctionFacts> {
        if !cx.editor.body().has(Effect::Call) {
            return None;
        }
        cx.editor.require_flow();
        let (mut allowance, mut facts) = (Allowance::new(cx), None);
        // Only an indirect call in the newest copies can have a callee that was not known.
        let mut first_new = 0;
        for _ in 0..MAX_ROUNDS {
            cx.editor.require_flow();
            self.find_sites(cx, facts.as_ref(), first_new);
            policy::choose(cx, &mut self.sites, &mut allowance);
            if self.sites.is_empty() {
                break;
            }
            // A call no longer holds in place the loads whose addresses come from it.
            cx.editor.release_movable_loads(true);
            let env = *cx.editor.env();
            let facts = facts.get_or_insert_with(|| env.function.clone());
            // The caller's own accesses are `notrap` by now, and the callees' are not covered.
            function_tables_mut(facts).never_traps = false;
            if cx.editor.body().has_stack_maps() {
                // The calls that have them may all go.
                facts.calls_can_collect();
            }
            first_new = cx.editor.func().dfg.num_insts();
            cx.editor.change_with_facts(|func| self.splicer.run(func, facts, &env, &self.sites));
            if !self.sites.iter().any(|site| site.body.gains.iter().any(|gains| gains.function > 0))
            {
                break;
            }
            cx.editor.reread(facts);
        }
        self.sites.clear();
        facts
    }

    /// Lists the calls that could be inlined, and says of the others why not.
    fn find_sites(
        &mut self,
        cx: &mut Context<'_>,
        facts: Option<&FunctionFacts>,
        first_new: usize,
    ) {
        let (graph @ Graph { body, flow, .. }, env) = (cx.editor.graph(), cx.editor.env());
        let env = Environment { function: facts.unwrap_or(env.function), ..*env };
        self.sites.clear();
        for (call, op) in flow.order().iter().flat_map(|&block| body.ops(block)) {
            let is_new =
                call.as_u32() as usize >= first_new && (first_new == 0 || op.is_indirect());
            if op.effect == Effect::Call && is_new {
                let site = kept_callee(graph, &env, call)
                    .and_then(|(callee, body)| policy::assess(cx, &env, call, callee, body));
                match site {
                    Ok(site) => self.sites.push(Site { rank: self.sites.len(), ..site }),
                    Err(reason) => cx.log.note(call, Note::Refused(reason)),
                }
            }
        }
    }
}

/// Whom `call` calls, and the body that is kept of it.
fn kept_callee(
    Graph { func, body, .. }: Graph<'_>,
    env: &Environment<'_>,
    call: Inst,
) -> Result<(FuncRef, Arc<Inlinable>), Refusal> {
    let callee = direct_callee(func, call)
        .or_else(|| function_at(func, body, body.operand(&body[call], 0)))
        .ok_or("its callee is not known")?;
    let declared = &func.dfg.ext_funcs[callee];
    if declared.patchable {
        return Err("it is patchable");
    }
    let kept = NameRef::of(func, &declared.name)
        .and_then(|name| module_tables(env.module).bodies.get(name));
    Ok((callee, kept.ok_or("its callee has no final body that was defined before")?.clone()?))
}

/// The function whose address `value` is.
fn function_at(func: &Function, body: &Body, value: Value) -> Option<FuncRef> {
    let inst = body.def(value).inst().filter(|&inst| body[inst].opcode == Opcode::FuncAddr)?;
    match func.dfg.insts[inst] {
        InstructionData::FuncAddr { func_ref, .. } => Some(func_ref),
        _ => None,
    }
}
