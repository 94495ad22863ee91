//! Why each load, store and call went or stayed.

use crate::context::{Counter, Note};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstructionData, SourceLoc};
use memssa_alias::{Alias, Direction, Mask, Oracle};
use memssa_ir::{Effect, Form, Map};
use memssa_ssa::{Access, Clobber, Editor, Graph, RawView, Walker};

/// What became of one load or store of the input or, if the passes include `inline`, of one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The instruction, as the input named it.
    pub inst: Inst,
    /// Its source location.
    pub srcloc: SourceLoc,
    /// What became of it.
    pub outcome: Outcome,
}

/// What became of a load, a store or a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It no longer runs where it stood.
    #[non_exhaustive]
    Removed {
        /// The rewrite that removed or moved it, as [`Stats::counters`](crate::Stats::counters)
        /// names it.
        rewrite: &'static str,
        /// For a store that is overwritten, the instruction that does so and its source location.
        by: Option<(Inst, SourceLoc)>,
    },
    /// It is still there.
    #[non_exhaustive]
    Kept {
        /// Why, as a phrase.
        reason: &'static str,
        /// The instruction in the way, and its source location, if one is to blame.
        blocker: Option<(Inst, SourceLoc)>,
    },
}

/// The furthest that the search for what keeps a store alive goes.
const MAX_INSTS: usize = 1000;
const NOT_CONSIDERED: &str = "inference is off, or `inline` did not come to it";

/// Lists the loads and stores of the input, and perhaps its calls.
pub(crate) fn start(
    remarks: &mut Vec<Remark>,
    Oracle { func, body, .. }: Oracle<'_>,
    with_calls: bool,
) {
    for (inst, op) in func.layout.blocks().flat_map(|block| body.ops(block)) {
        let outcome = match op.form {
            Form::Transfer { .. } => Outcome::Removed { rewrite: "unreachable", by: None },
            Form::Call(_) if with_calls => Outcome::Kept { reason: NOT_CONSIDERED, blocker: None },
            _ => continue,
        };
        remarks.push(Remark { inst, srcloc: func.srcloc(inst), outcome });
    }
}

/// Fills in the outcomes, asking the analyses why each survivor is still there.
pub(crate) fn explain(remarks: &mut [Remark], notes: &Map<Inst, Note>, editor: &mut Editor<'_>) {
    editor.require_ssa();
    // A walker and a budget of its own, so that asking for remarks changes no figure.
    let (mut walker, budget) = (Walker::default(), &editor.budget().clone());
    let graph = Graph { budget, ..editor.graph() };
    walker.clear();
    for remark in remarks {
        let (reason, blocker) = match (notes.get(&remark.inst), graph.ssa.access(remark.inst)) {
            (Some(Note::Rewritten(counter)), _) => {
                remark.outcome = Outcome::Removed { rewrite: counter.name(), by: None };
                continue;
            }
            (Some(&Note::Overwritten(by)), _) => {
                let (rewrite, by) = (Counter::OverwrittenStore.name(), (by, graph.func.srcloc(by)));
                remark.outcome = Outcome::Removed { rewrite, by: Some(by) };
                continue;
            }
            (Some(&Note::Refused(reason)), _) => (reason, None),
            _ if matches!(remark.outcome, Outcome::Kept { .. }) => continue,
            (_, None) => continue,
            (Some(Note::Unprofitable), _) => {
                ("loading again is cheaper than keeping the value", None)
            }
            (None, Some(access)) => match graph.body[remark.inst].effect {
                Effect::Load => why_load_stays(graph, &mut walker, access),
                Effect::Store => why_store_stays(graph, &mut walker, remark.inst),
                _ => ("it is volatile", None),
            },
        };
        let blocker = blocker.map(|inst| (inst, graph.func.srcloc(inst)));
        remark.outcome = Outcome::Kept { reason, blocker };
    }
}

type Why = (&'static str, Option<Inst>);

fn why_load_stays(graph: Graph<'_>, walker: &mut Walker, load: Access) -> Why {
    let def = match walker.clobber(graph, &mut RawView(graph), load) {
        Clobber::Entry => return ("it is the first read of these bytes on some path", None),
        Clobber::GaveUp(_) => return ("the search for its clobber ran out of budget", None),
        Clobber::Def(def) => Some(def),
        Clobber::Phi(_, blocker) => blocker,
    };
    let blocker = def.map(|def| graph.ssa.inst(def));
    let reason = match blocker.map(|inst| graph.body[inst].effect) {
        Some(Effect::Call | Effect::Bulk) => "a call may write these bytes",
        Some(Effect::Store) => "a store may write these bytes",
        Some(_) => "a barrier may write these bytes",
        None => "these bytes may be written on some path",
    };
    (reason, blocker)
}

/// Follows the path after `store` for as long as there is only one.
fn why_store_stays(graph: Graph<'_>, walker: &mut Walker, store: Inst) -> Why {
    let Graph { func, body, oracle, .. } = graph;
    let view = &mut RawView(graph);
    let stored = walker.locate(graph, view, &oracle.place_of(&body.transfer(store)));
    let after = |&inst: &Inst| match func.dfg.insts[inst] {
        InstructionData::Jump { destination, .. } => {
            func.layout.first_inst(destination.block(&func.dfg.value_lists))
        }
        _ => func.layout.next_inst(inst),
    };
    let mut last = store;
    for inst in core::iter::successors(after(&store), after).take(MAX_INSTS) {
        let mut is_read = false;
        let wide = oracle.footprint(inst, Direction::Read, |place| {
            let read = walker.locate(graph, view, &place);
            is_read |= walker.addresses.alias(oracle, &stored, &read) != Alias::No;
        });
        if is_read || wide.meets(stored.mask()) {
            return ("these bytes may be read later", Some(inst));
        } else if stored.mask().meets(Mask::VISIBLE) && oracle.may_stop(inst) {
            return ("these bytes are visible where the function may end", Some(inst));
        }
        last = inst;
    }
    ("these bytes are not overwritten on every path", Some(last))
}
