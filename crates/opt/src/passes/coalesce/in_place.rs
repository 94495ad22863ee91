//! Builds a value where it is going, and not in a temporary that is then copied there.
//!
//! The *window* runs from the first use of the temporary to the copy. Control must get through it,
//! and nothing else in it may touch the destination, stop, or write what a fault would show.

use super::{Copy, Touch};
use crate::edit::emit::Code;
use crate::edit::libcalls::{self, MAX_PROBED};
use crate::edit::rebase::Displacement;
use crate::proof::finite;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, StackSlot, Value};
use memssa_alias::{Alias, Class, Direction, Extent, Location, Mask};
use memssa_ir::flags::Change;
use memssa_ir::{BulkKind, Effect, flags};
use memssa_ssa::{Editor, Graph, RawView, Walker};

/// The most instructions in a window.
const MAX_INSTS: usize = 400;

pub struct Plan {
    start: Inst,
    /// The destination, as a value that is there at the start and a constant.
    to: (Value, i64),
    may_fault: bool,
    /// The window opens with a libcall that writes every byte.
    is_filled: bool,
    /// That libcall is a copy whose source may fault, and one that may overlap the destination.
    source: (bool, bool),
    /// The operands that point into the temporary.
    operands: Vec<(Inst, usize, Displacement)>,
    /// The slots that the window names.
    pub slots: Vec<StackSlot>,
}

struct Window<'a> {
    graph: Graph<'a>,
    walker: &'a mut Walker,
    from: Extent,
    destination: Location,
    plan: Plan,
}

pub fn plan(graph: Graph<'_>, walker: &mut Walker, copy: &Copy, touches: &[Touch]) -> Option<Plan> {
    let Graph { func, body, flow, oracle, .. } = graph;
    let (from, bulk, last) = (copy.ends[0]?, body.bulk(copy.call), body.block(copy.call)?);
    let (final_touch, earlier) = touches.split_last()?;
    let is_inside = |touch: &Touch| {
        from.start <= touch.extent.start && touch.extent.end <= from.end && touch.inst != copy.call
    };
    let place = oracle.place(bulk.to, 0, bulk.size);
    let is_possible =
        final_touch.inst == copy.call && earlier.iter().all(is_inside) && flow.is_reducible();
    if !is_possible || copy.size > MAX_PROBED || matches!(place.class, Class::Private(_)) {
        return None;
    }

    let opening = earlier.first()?;
    let opened_in = body.block(opening.inst)?;
    let mut above = core::iter::successors(Some(last), |&block| flow.idom(block)).take(MAX_INSTS);
    let first = above.find(|&block| {
        flow.dominates(block, opened_in) && flow.innermost(block) == flow.innermost(last)
    })?;
    let start = if first == opened_in { opening.inst } else { body.terminator(first) };
    let is_filled = start == opening.inst
        && body[start].effect == Effect::Bulk
        && (opening.direction, opening.extent.is_exact) == (Direction::Write, true)
        && (opening.extent.start, opening.extent.end) == (from.start, from.end);
    // Otherwise it might hold something from before, which the destination does not.
    let reads =
        |touch: &Touch| touch.direction == Direction::Read && touch.extent.start < touch.extent.end;
    if !is_filled && (flow.innermost(last).is_some() || earlier.iter().any(reads)) {
        return None;
    }
    let to = body.split_offset(bulk.to).unwrap_or((bulk.to, 0));
    let home = body.home(to.0)?;
    let comes_first = |inst| home != first || func.layout.pp_cmp(inst, start).is_lt();
    if !flow.dominates(home, first) || !body.def(to.0).inst().is_none_or(comes_first) {
        return None;
    }

    let (may_fault, destination) =
        (!oracle.is_in_bounds(&place), walker.locate(graph, &mut RawView(graph), &place));
    let plan = Plan {
        start,
        to,
        may_fault,
        is_filled,
        source: (false, false),
        operands: Vec::new(),
        slots: Vec::new(),
    };
    let mut window = Window { graph, walker, from, destination, plan };
    let blocks = flow.order().get(flow.position(first) as usize..=flow.position(last) as usize)?;
    let opening = core::iter::successors(Some(start), |&inst| body.next(inst));
    let later = blocks[1..].iter().flat_map(|&block| body.ops(block)).map(|(inst, _)| inst);
    for (count, inst) in opening.chain(later).take_while(|&inst| inst != copy.call).enumerate() {
        (count < MAX_INSTS && graph.budget.try_spend(1)).then(|| window.admit(inst))??;
    }
    is_passed_through(graph, blocks).then_some(window.plan)
}

/// Whether control is sure to get from the first of `blocks`, which are in order, to the last.
fn is_passed_through(graph @ Graph { flow, .. }: Graph<'_>, blocks: &[Block]) -> bool {
    let last = blocks[blocks.len() - 1];
    let inside = flow.position(blocks[0]) + 1..=flow.position(last);
    let stays = |&block: &Block| {
        flow.successors(block).all(|edge| inside.contains(&flow.position(flow.target(edge))))
    };
    let ends = |this| !flow.contains(this, last) && finite::provably_ends(graph, this);
    blocks[..blocks.len() - 1].iter().all(stays)
        && blocks[1..].iter().filter_map(|&block| flow.headed_by(block)).all(ends)
}

impl Window<'_> {
    /// Takes `inst` into the window, if it may be there.
    fn admit(&mut self, inst: Inst) -> Option<()> {
        let graph @ Graph { func, body, oracle, .. } = self.graph;
        let (op, own) = (&body[inst], Class::Private(self.from.slot));
        if matches!(op.effect, Effect::Pure | Effect::Branch) {
            return Some(());
        }
        let callee = (op.effect == Effect::Call).then(|| body.behaviour(inst));
        let mut is_user = false;
        for (index, value) in body.operands(func, inst).enumerate() {
            let Some(slot) = oracle.derived(value).map(|address| address.slot) else { continue };
            self.plan.slots.push(slot);
            if slot == self.from.slot {
                let position = index.checked_sub(op.is_indirect().into())?;
                callee
                    .is_none_or(|callee| !callee.needs_address.contains(position))
                    .then_some(())?;
                self.plan.operands.push((inst, index, Displacement::of(graph, value)?.0));
                is_user = true;
            }
        }
        let only_faults = match callee {
            Some(callee) => !callee.acts && !callee.stops_by_itself && !op.opcode.is_terminator(),
            None => {
                matches!(op.effect, Effect::Load | Effect::Store | Effect::Bulk | Effect::Unstable)
            }
        };
        let (may_stop, is_opening) =
            (oracle.may_stop(inst), self.plan.is_filled && inst == self.plan.start);
        let mut is_harmless = only_faults && (is_user || !may_stop);
        for direction in [Direction::Read, Direction::Write] {
            let wide = oracle.footprint(inst, direction, |place| {
                if place.class == own {
                    return;
                }
                let location = self.walker.locate(graph, &mut RawView(graph), &place);
                let overlaps =
                    self.walker.addresses.alias(oracle, &location, &self.destination) != Alias::No;
                let faults = may_stop && !oracle.is_in_bounds(&place);
                let shows = direction == Direction::Write
                    && self.plan.may_fault
                    && place.class.mask().meets(Mask::VISIBLE);
                match is_opening {
                    true => {
                        self.plan.source = (faults, overlaps);
                        is_harmless &= !overlaps || libcalls::is_exchangeable(func, inst);
                    }
                    false => is_harmless &= !overlaps && !faults && !shows,
                }
            });
            is_harmless &= wide == Mask::NONE;
        }
        is_harmless.then_some(())
    }
}

impl Plan {
    /// Gives a copy that must become a `Memmove`.
    pub fn apply(self, editor: &mut Editor<'_>, copy: &Copy) -> Option<Inst> {
        let Self { start, to: (base, offset), source: (source_faults, overlaps), .. } = self;
        editor.batch();
        if source_faults {
            let from = editor.body().bulk(start).from;
            libcalls::probe(editor, start, (from, Direction::Read), copy.size, &(0..0));
        }
        if self.may_fault && !self.is_filled {
            let to =
                Displacement::default().from(&mut Code { editor, before: start }, base, offset);
            // A callee's store would trap with a code of its own.
            let has_callee =
                self.operands.iter().any(|user| editor.body()[user.0].effect == Effect::Call);
            let direction = if has_callee { Direction::Write } else { Direction::Read };
            libcalls::probe(editor, start, (to, direction), copy.size, &(0..0));
        }
        let offset = offset.wrapping_sub(copy.ends[0].map_or(0, |from| from.start).into());
        for (inst, index, displacement) in self.operands {
            let op = editor.body()[inst];
            if matches!(op.effect, Effect::Load | Effect::Store) {
                editor.set_flags(
                    inst,
                    flags::surviving(editor.body().transfer(inst).flags, Change::Speculated)
                        .with_notrap(),
                );
            }
            let address = displacement.from(&mut Code { editor, before: inst }, base, offset);
            editor.set_operand(inst, index, address);
        }
        libcalls::remove(editor, copy.call);
        (overlaps && editor.body().bulk(start).kind == BulkKind::Copy).then_some(start)
    }
}
