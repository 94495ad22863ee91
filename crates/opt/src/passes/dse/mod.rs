//! `dse`: removes stores, copies and fills that nothing can see, and trims those partly unseen.
//!
//! ```text
//! store notrap v1, v0
//! store notrap v1, v0+4     ==>     store notrap v1, v0+4
//! store notrap v2, v0               store notrap v2, v0
//! ```
//!
//! Private slots use plain [`liveness`]. For the rest, one backward pass carries the bytes that
//! will be [`overwritten`] before anything can see them, intersected at branches. A store that only a
//! [`rare`] path sees moves there, and one that is left [`restoring`] what was there goes too.
//!
//! **Soundness.** Whatever may trap, call out or return sees all shared memory, and empties the
//! set. So does a retreating edge, since a cycle may never end: post-dominance is not used. Along
//! forward edges alone no value is defined twice, so equal bases are equal addresses. A store that
//! may trap might write nothing and so adds no bytes, and it dies only to an identical store with no
//! effect in between. A libcall that goes leaves behind a load that faults where it would have.
//!
//! **Termination and cost.** The set has a fixed capacity, so the pass is linear. Liveness is paid
//! for from the budget.

mod blame;
mod liveness;
mod overwritten;
mod rare;
mod restoring;

use crate::context::{Context, Counter};
use crate::edit::libcalls::{self, MAX_PROBED, MIN_TRIM};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst, TrapCode};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Alias, Direction, Location, Mask, Object};
use memssa_ir::{BulkKind, Effect, Size};
use memssa_ssa::{Editor, Graph, RawView, Walker};
use overwritten::{Extra, Overwritten};

/// A write to cut down.
struct Verdict {
    inst: Inst,
    counter: Counter,
    /// The bytes of a libcall that are still needed.
    needed: Range<u32>,
    /// Whether the bytes that a copy no longer reads might have faulted.
    must_probe: bool,
}

/// The next thing that the outside world could notice, if it is in this block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Unknown,
    TrappingStore(Location, Option<TrapCode>),
    /// A libcall, which faults if it cannot read its source or write its destination.
    Libcall {
        source: Option<Location>,
        written: Location,
    },
}

#[derive(Default)]
pub struct Dse {
    liveness: liveness::Liveness,
    set: Overwritten,
    /// The set at the top of each block: a range of `saved`, and the rest.
    tops: SecondaryMap<Block, (Range<u32>, Extra)>,
    saved: Vec<Location>,
    verdicts: Vec<Verdict>,
    /// Stores to move, last first, each with the cold block that is to start with it.
    rare: Vec<(Inst, Block)>,
    /// The stores of values that were loaded through the same address.
    restoring: Vec<Inst>,
}

impl Dse {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if !cx.editor.body().has(Effect::Store) && !cx.editor.body().has(Effect::Bulk) {
            return;
        }
        cx.editor.require_escapes();
        let (graph, walker) = cx.editor.split();
        walker.clear();
        self.liveness.compute(graph, graph.budget);
        self.saved.clear();
        self.tops.resize(graph.flow.block_count());
        for &block in graph.flow.order().iter().rev() {
            self.block(graph, walker, block);
        }
        let has_removed = !self.verdicts.is_empty();
        for verdict in self.verdicts.drain(..) {
            if cx.log.allow_at(verdict.counter, verdict.inst) {
                if verdict.counter == Counter::OverwrittenStore && cx.log.notes.is_some() {
                    blame::note_overwriter(cx, verdict.inst);
                }
                apply(&mut cx.editor, &verdict);
            }
        }
        self.rare.drain(..).for_each(|(store, cold)| rare::sink(cx, store, cold));
        self.restoring
            .drain(..)
            .filter(|_| has_removed)
            .for_each(|store| restoring::remove(cx, store));
    }

    fn block(&mut self, graph: Graph<'_>, walker: &mut Walker, block: Block) {
        let Graph { body, flow, oracle, .. } = graph;
        self.set.clear();
        if !flow.successors(block).any(|edge| flow.retreats(edge)) {
            if let Some([hot, cold]) = rare::arms(graph, block) {
                let (range, extra) = self.tops[hot].clone();
                self.set.assign(&self.saved[range.start as usize..range.end as usize], extra);
                rare::find(graph, walker, block, &self.set, |store| self.rare.push((store, cold)));
            }
            for (index, edge) in flow.successors(block).enumerate() {
                let (range, extra) = self.tops[flow.target(edge)].clone();
                let theirs = &self.saved[range.start as usize..range.end as usize];
                if index == 0 {
                    self.set.assign(theirs, extra)
                } else {
                    self.set.intersect(oracle, theirs, extra)
                }
            }
        }

        let mut next = Next::Unknown;
        for (inst, op) in body.ops_backwards(block) {
            match op.effect {
                Effect::Pure | Effect::Unstable | Effect::Branch => {}
                Effect::Store => next = self.store(graph, walker, inst, next),
                Effect::Bulk => next = self.libcall(graph, walker, inst, next),
                Effect::Return => self.set.leave_function(),
                _ => {
                    // Even a `notrap` load may rely on an earlier libcall not having faulted.
                    next = Next::Unknown;
                    if !self.set.is_empty() || self.set.extra.is_unproven {
                        self.observe(graph, walker, inst, oracle.may_stop(inst));
                        // A fault must come before a call that acts, even one that sees nothing.
                        self.set.extra.is_unproven |=
                            !self.set.ranges.is_empty() && oracle.may_stop_or_remap(inst);
                    }
                }
            }
        }
        let start = self.saved.len() as u32;
        self.saved.extend_from_slice(&self.set.ranges);
        self.tops[block] = (start..self.saved.len() as u32, self.set.extra);
    }

    /// Takes out of the set whatever `inst` may see.
    #[inline]
    fn observe(&mut self, graph: Graph<'_>, walker: &mut Walker, inst: Inst, may_stop: bool) {
        if may_stop {
            self.set.expose(Mask::VISIBLE);
        }
        if !self.set.is_empty() {
            let wide = graph.oracle.footprint(inst, Direction::Read, |place| {
                let read = walker.locate(graph, &mut RawView(graph), &place);
                self.set.read(graph.oracle, &walker.addresses, &read);
            });
            self.set.expose(wide);
        }
    }

    fn store(&mut self, graph: Graph<'_>, walker: &mut Walker, store: Inst, next: Next) -> Next {
        let Graph { body, oracle, .. } = graph;
        let transfer = body.transfer(store);
        let location = walker.locate(graph, &mut RawView(graph), &oracle.place_of(&transfer));
        let is_unread = self.liveness.needed(store).is_some_and(|bytes| bytes.is_empty());
        let (counter, after) = if oracle.may_trap(&transfer) {
            self.set.expose(Mask::VISIBLE);
            // A later store that claims less alignment might not trap where this one would.
            let this = Next::TrappingStore(location, transfer.flags.trap_code());
            let is_repeated =
                next == this && location.size.bytes().is_some() && !transfer.flags.aligned();
            (is_repeated.then_some(Counter::RepeatedStore), this)
        } else {
            let counter = match self.needed(graph, &location) {
                _ if is_unread => Some(Counter::UnreadStore),
                needed => needed.is_empty().then_some(Counter::OverwrittenStore),
            };
            self.set.write(oracle.target(), &location);
            let is_hidden = counter.is_some() || !location.mask().meets(Mask::VISIBLE);
            (counter, if is_hidden { next } else { Next::Unknown })
        };
        if restoring::source(body, &transfer).is_some() {
            self.restoring.push(store);
            self.set.extra.is_unproven |= location.mask().meets(Mask::VISIBLE);
        }
        self.verdicts.extend(counter.map(|counter| Verdict {
            inst: store,
            counter,
            needed: 0..0,
            must_probe: false,
        }));
        after
    }

    fn libcall(&mut self, graph: Graph<'_>, walker: &mut Walker, call: Inst, next: Next) -> Next {
        let Graph { body, oracle, .. } = graph;
        let bulk = body.bulk(call);
        let may_stop = oracle.may_stop(call);
        let places = [bulk.from, bulk.to].map(|address| oracle.place(address, 0, bulk.size));
        let is_copy = matches!(bulk.kind, BulkKind::Copy | BulkKind::Move);
        let source = is_copy.then(|| walker.locate(graph, &mut RawView(graph), &places[0]));
        let written = walker.locate(graph, &mut RawView(graph), &places[1]);

        if let Some(size) = bulk.size.bytes().filter(|_| bulk.kind != BulkKind::Compare) {
            // A fault may be left to the next libcall, if that spoils nothing more that can be seen.
            let heir = match next {
                Next::Libcall { source, written: later } if spoils_no_more(&later, &written) => {
                    Some(source)
                }
                _ => None,
            };
            let may_move_fault = self.set.extra.is_unproven && heir.is_none();
            let overwritten =
                if may_move_fault && may_stop { 0..size } else { self.needed(graph, &written) };
            let live = self.liveness.needed(call).unwrap_or(0..size);
            let needed = overwritten.start.max(live.start)..overwritten.end.min(live.end);
            let is_read_next = |source: &Location| {
                heir.flatten().is_some_and(|later| {
                    walker.addresses.alias(oracle, source, &later) == Alias::Must
                })
            };
            let must_probe = source
                .is_some_and(|source| !oracle.is_in_bounds(&places[0]) && !is_read_next(&source));
            if size <= MAX_PROBED || !must_probe {
                if needed.is_empty() {
                    self.verdicts.push(Verdict {
                        inst: call,
                        counter: Counter::DeadLibcall,
                        needed: 0..0,
                        must_probe,
                    });
                } else if size - needed.len() as u32 >= MIN_TRIM {
                    self.verdicts.push(Verdict {
                        inst: call,
                        counter: Counter::TrimmedLibcall,
                        needed,
                        must_probe,
                    });
                }
            }
        }
        // If it faults, it leaves its own destination unspecified, and everything else visible.
        if may_stop {
            self.set.expose(Mask::VISIBLE);
        }
        if bulk.kind != BulkKind::Compare && bulk.size != Size::ONWARD {
            self.set.write(oracle.target(), &written);
            self.set.extra.is_unproven |= may_stop;
        }
        self.observe(graph, walker, call, false);
        let is_judged = self.verdicts.last().is_some_and(|verdict| verdict.inst == call);
        // Whatever becomes of a copy, something is left there or next that faults on its source.
        let may_lose_fault = is_judged && !oracle.is_in_bounds(&places[1]);
        if may_lose_fault || !may_stop { Next::Unknown } else { Next::Libcall { source, written } }
    }

    /// The part of `location` that is not certain to be overwritten or to die unseen.
    #[inline]
    fn needed(&self, graph: Graph<'_>, location: &Location) -> Range<u32> {
        match location.object {
            Object::Slot(slot)
                if self.set.is_dying(slot) && !graph.oracle.escapes.is_exposed(slot) =>
            {
                0..0
            }
            _ => self.set.uncovered(graph.oracle.target(), location),
        }
    }
}

/// Whether all that can be seen of `later` lies in `earlier`.
fn spoils_no_more(later: &Location, earlier: &Location) -> bool {
    let is_same = (later.base, later.offset) == (earlier.base, earlier.offset);
    let sizes = later.size.bytes().zip(earlier.size.bytes());
    !later.mask().meets(Mask::VISIBLE) || (is_same && sizes.is_some_and(|(a, b)| a <= b))
}

fn apply(editor: &mut Editor<'_>, verdict: &Verdict) {
    let &Verdict { inst, ref needed, must_probe, .. } = verdict;
    if editor.body()[inst].effect == Effect::Store {
        return editor.remove(inst);
    }
    let bulk = editor.body().bulk(inst);
    let size = bulk.size.bytes().expect("only a libcall of known size is judged");
    if must_probe {
        libcalls::probe(editor, inst, (bulk.from, Direction::Read), size, needed);
    }
    libcalls::trim(editor, inst, needed);
}
