//! `coalesce`: makes one place of the two ends of a copy, so that the copy goes.
//!
//! ```text
//! call make(t)              ==>     call make(a)
//! Memcpy(a, t, 200)
//! ```
//!
//! Two slots are [`merge`]d. A temporary that is copied elsewhere is built [`in_place`]. Failing
//! both, a copy leaves out the bytes at either end that were never written.
//!
//! **Soundness.** Every use of the slot that goes is known. Merged slots are never live with
//! different contents, and what is built in place cannot be seen half built. Where a copy might have
//! faulted, accesses are left that do.
//!
//! **Termination and cost.** Each slot takes part in one rewrite in a round, and there are at most
//! [`MAX_ROUNDS`]. The budget pays for each use and each instruction that a candidate looks at.

mod in_place;
mod merge;

use crate::context::{Context, Counter};
use crate::edit::libcalls::{self, MAX_PROBED, MIN_TRIM};
use crate::proof::liveness::Solver;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Inst, LibCall, StackSlot};
use cranelift_entity::EntitySet;
use memssa_alias::{Class, Direction, Extent, Place};
use memssa_ir::facts::module_tables;
use memssa_ir::{BulkKind, Effect, Size};
use memssa_ssa::Graph;

const MAX_ROUNDS: usize = 3;

/// What one instruction may do to a slot.
#[derive(Clone, Copy)]
struct Touch {
    inst: Inst,
    extent: Extent,
    direction: Direction,
}

/// A copy of constant size.
#[derive(Clone, Copy)]
struct Copy {
    call: Inst,
    size: u32,
    /// Its source and its destination, where they are in slots.
    ends: [Option<Extent>; 2],
}

enum Plan {
    Merge(merge::Plan),
    InPlace(in_place::Plan),
    /// The bytes that were written, and whether the destination might fault.
    Trim(Range<u32>, bool),
}

#[derive(Default)]
pub struct Coalescer {
    copies: Vec<Copy>,
    /// By slot, and then in order.
    touches: Vec<Touch>,
    solver: Solver,
    plans: Vec<(Copy, Plan)>,
}

impl Coalescer {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if !cx.editor.body().has(Effect::Bulk) {
            return;
        }
        for _ in 0..MAX_ROUNDS {
            cx.editor.require_escapes();
            if !self.find_copies(cx.editor.graph()) {
                return;
            }
            // Only a new scan lists all that is done to a slot that escapes.
            cx.editor.batch();
            cx.editor.require_escapes();
            self.find_copies(cx.editor.graph());
            self.find_touches(cx.editor.graph());
            self.plan(cx);
            let has_more = !self.plans.is_empty() && self.plans.len() < self.copies.len();
            let mut moves = Vec::new();
            for (copy, plan) in self.plans.drain(..) {
                match plan {
                    Plan::Merge(plan) if cx.log.allow(Counter::MergedSlot) => {
                        plan.apply(&mut cx.editor, copy.call)
                    }
                    Plan::InPlace(plan) if cx.log.allow(Counter::BuiltInPlace) => {
                        moves.extend(plan.apply(&mut cx.editor, &copy))
                    }
                    Plan::Trim(written, may_fault) if cx.log.allow(Counter::UnwrittenBytes) => {
                        let to = (cx.editor.body().bulk(copy.call).to, Direction::Read);
                        if may_fault {
                            libcalls::probe(&mut cx.editor, copy.call, to, copy.size, &written);
                        }
                        libcalls::trim(&mut cx.editor, copy.call, &written);
                    }
                    _ => {}
                }
            }
            if !moves.is_empty() {
                cx.editor.change(|func| {
                    for call in moves {
                        let from = func.dfg.inst_args(call)[1];
                        libcalls::call_instead(&mut func.dfg, call, LibCall::Memmove, from);
                    }
                });
            }
            if !has_more {
                return;
            }
        }
    }

    /// Lists the copies from a private slot, and says whether there are any.
    fn find_copies(&mut self, graph @ Graph { body, oracle, .. }: Graph<'_>) -> bool {
        self.copies.clear();
        for &call in oracle
            .escapes
            .users()
            .iter()
            .filter(|&&inst| body.block(inst).is_some() && body[inst].effect == Effect::Bulk)
        {
            let bulk = body.bulk(call);
            let ends = [bulk.from, bulk.to].map(|address| {
                extent(graph, oracle.place(address, 0, bulk.size)).filter(|end| end.is_exact)
            });
            if let (BulkKind::Copy | BulkKind::Move, Some(size @ 1..), Some(from)) =
                (bulk.kind, bulk.size.bytes(), ends[0])
                && oracle.escapes.is_private(from.slot)
            {
                self.copies.push(Copy { call, size, ends });
            }
        }
        !self.copies.is_empty()
    }

    /// A call that is lent a slot counts as reading none of it at least, so that it is listed.
    fn find_touches(&mut self, graph: Graph<'_>) {
        let Graph { func, body, oracle, .. } = graph;
        self.touches.clear();
        for &inst in oracle.escapes.users() {
            let mut add = |place, direction| {
                self.touches.extend(extent(graph, place).map(|extent| Touch {
                    inst,
                    extent,
                    direction,
                }))
            };
            for direction in [Direction::Read, Direction::Write] {
                if body[inst].effect == Effect::Call {
                    for argument in body.arguments(func, inst) {
                        let size = if oracle.escapes.private(argument).is_some() {
                            Size::of(0)
                        } else {
                            Size::ANYWHERE
                        };
                        if size == Size::ANYWHERE || direction == Direction::Read {
                            add(oracle.place(argument, 0, size), direction);
                        }
                    }
                }
                oracle.footprint(inst, direction, |place| add(place, direction));
            }
        }
        self.touches.sort_by_key(|touch| touch.extent.slot);
    }

    fn plan(&mut self, cx: &mut Context<'_>) {
        let shares_regions = module_tables(cx.editor.env().module).has_module_wide_regions;
        let (graph, walker) = cx.editor.split();
        walker.clear();
        // A slot is taken once a plan changes it, or relies on where the copy's ends are.
        let mut taken = EntitySet::new();
        for &copy in &self.copies {
            let slots = || copy.ends.iter().flatten().map(|end| end.slot);
            let touches =
                copy.ends.map(|end| end.map_or(&[][..], |end| touches_of(&self.touches, end.slot)));
            if slots().any(|slot| taken.contains(slot))
                || !graph.budget.try_spend(touches[0].len() + touches[1].len())
            {
                continue;
            }
            let plan = merge::plan(graph, &mut self.solver, &copy, touches, shares_regions)
                .map(Plan::Merge);
            let plan = plan.or_else(|| {
                let plan = in_place::plan(graph, walker, &copy, touches[0])?;
                // It must not rely on what an earlier plan has changed, nor a later one on it.
                let is_apart = !plan.slots.iter().any(|&slot| taken.contains(slot));
                is_apart
                    .then(|| taken.extend(plan.slots.iter().copied()))
                    .map(|()| Plan::InPlace(plan))
            });
            if let Some(plan) = plan.or_else(|| plan_trim(graph, &copy, touches[0])) {
                taken.extend(slots());
                self.plans.push((copy, plan));
            }
        }
    }
}

/// The bytes of a slot that `place` may be, whether or not the slot is private.
fn extent(Graph { oracle, .. }: Graph<'_>, place: Place) -> Option<Extent> {
    oracle.extent(&Place { class: Class::Private(oracle.derived(place.address)?.slot), ..place })
}

fn touches_of(touches: &[Touch], slot: StackSlot) -> &[Touch] {
    let from = &touches[touches.partition_point(|touch| touch.extent.slot < slot)..];
    &from[..from.partition_point(|touch| touch.extent.slot == slot)]
}

fn plan_trim(
    Graph { body, oracle, .. }: Graph<'_>,
    copy: &Copy,
    touches: &[Touch],
) -> Option<Plan> {
    let (from, bulk) = (copy.ends[0]?, body.bulk(copy.call));
    let writes = touches.iter().filter(|touch| touch.direction == Direction::Write);
    let parts =
        writes.map(|touch| touch.extent.start.max(from.start)..touch.extent.end.min(from.end));
    let hull =
        parts.filter(|part| !part.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let written = hull.map_or(0..0, |hull| hull.start - from.start..hull.end - from.start);
    let may_fault = !oracle.is_in_bounds(&oracle.place(bulk.to, 0, bulk.size));
    // The accesses that are left must cost less than what is saved.
    let least = if may_fault { 4 * MIN_TRIM } else { MIN_TRIM };
    (copy.size - written.len() as u32 >= least && (copy.size <= MAX_PROBED || !may_fault))
        .then_some(Plan::Trim(written, may_fault))
}
