//! Clobber queries: what last wrote a location?
//!
//! Every answer dominates the query, and no path between the two writes the location. There are
//! two ways in. [`Walker::clobber_of`] walks up from any state. A pass that visits blocks in order
//! can [`record`](Walker::record) each state as it goes and ask [`Walker::nearest`], which uses an
//! index to leap over unrelated stores. Both take a [`View`], so GVN gets sharper answers from the
//! same code.

mod index;
mod places;
mod view;
mod walk;

use crate::{Access, Graph, Kind};
use cranelift_codegen::ir::Block;
use cranelift_entity::SecondaryMap;
use memssa_alias::{Addresses, Direction, Location, Mask};
use memssa_ir::{Flow, Map, recycle};
use smallvec::SmallVec;
pub use view::{RawView, View};

/// The most steps that one query may take.
const STEPS_PER_QUERY: u32 = 300;
/// Each query that gives up multiplies that by this for the next about the same location, since
/// one long walk then answers them all.
const PERSISTENCE: u32 = 4;
/// The steps of a query that seldom pays.
const FRUGAL_STEPS: u32 = 32;

/// Where an upward walk for one location stopped. The state always dominates the query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clobber {
    /// Nothing in this function writes the location first.
    #[default]
    Entry,
    /// This def may write it.
    Def(Access),
    /// Some path into this phi may write it: that of this def, if the walk met one.
    Phi(Access, Option<Access>),
    /// The budget ran out. Nothing below this state writes it; nothing is known above.
    GaveUp(Access),
}

impl Clobber {
    /// A state in which the location holds what it does at the query.
    #[inline]
    pub fn state(self) -> Access {
        match self {
            Self::Entry => Access::ENTRY,
            Self::Def(state) | Self::Phi(state, _) | Self::GaveUp(state) => state,
        }
    }
}

/// Answers clobber queries about one function, through one view at a time.
#[derive(Default)]
pub struct Walker {
    /// The addresses of the current view.
    pub addresses: Addresses,

    /// How many queries have been asked.
    pub queries: u64,
    /// Only what was cached in this generation is believed.
    generation: u64,
    /// The generation of the remembered answers that no trial has had a part in.
    lasting: u64,
    /// During a trial, the position from which on the view may be wrong.
    doubted_from: Option<u32>,
    /// The memory SSA's epoch when the generation began.
    epoch: u64,
    written: places::Written,
    memo: Map<(Access, Location), (u64, Clobber)>,
    /// The steps for the next query about each location that has run out of them.
    retries: Map<Location, u32>,
    by_access: SecondaryMap<Access, (u64, Clobber)>,
    index: index::Index,
    search: walk::Search,
}

impl Walker {
    /// Forgets everything, locations included. Do this before changing views.
    pub fn clear(&mut self) {
        self.addresses.clear();
        recycle(&mut self.memo);
        recycle(&mut self.retries);
        self.forget();
    }

    /// Forgets every answer.
    pub fn forget(&mut self) {
        self.lasting = self.generation + 1;
        self.generation = self.lasting;
        self.end_trial();
    }

    /// Says that until [`end_trial`](Self::end_trial), the view may be wrong about whatever can
    /// be reached from `block`.
    pub fn start_trial(&mut self, flow: &Flow, block: Block) {
        self.doubted_from = Some(flow.earliest(block));
    }

    /// Forgets every answer that may rest on what the trial assumed.
    pub fn end_trial(&mut self) {
        self.generation += 1;
        self.doubted_from = None;
        self.written.clear();
    }

    /// No answer outlives an edit.
    #[inline]
    fn synchronise(&mut self, graph: Graph<'_>) {
        if self.epoch != graph.ssa.epoch {
            self.epoch = graph.ssa.epoch;
            self.forget();
        }
    }

    /// What last wrote `location`, as of `state`.
    pub fn clobber_of(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        state: Access,
        location: &Location,
    ) -> Clobber {
        self.query(graph, state, location, None, |walker| {
            walker.walk(graph, view, state, &[*location])
        })
    }

    /// What last wrote anything that a use reads or a def writes. The answer is cached.
    pub fn clobber(&mut self, graph: Graph<'_>, view: &mut impl View, access: Access) -> Clobber {
        self.synchronise(graph);
        match self.by_access[access] {
            (generation, clobber) if generation == self.generation => clobber,
            _ => self.find_clobber(graph, view, access, None, false),
        }
    }

    /// Like [`clobber`](Self::clobber), ignoring a def's own earlier runs round a loop.
    pub fn clobber_skipping_self(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        def: Access,
    ) -> Clobber {
        self.find_clobber(graph, view, def, Some(def), false)
    }

    /// Like [`clobber`](Self::clobber) for the next access to be recorded, using the index.
    pub fn nearest_to(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        access: Access,
    ) -> Clobber {
        self.find_clobber(graph, view, access, None, true)
    }

    /// The use optimiser: caches the clobber of every use, in one pass down the dominator tree.
    pub fn optimise_uses(&mut self, graph: Graph<'_>) {
        let view = &mut RawView(graph);
        self.start_index(graph);
        for &block in graph.flow.order() {
            self.enter(graph, block);
            for access in graph.ssa.accesses(block) {
                match graph.ssa.kind(access) {
                    Kind::Use => _ = self.nearest_to(graph, view, access),
                    _ => self.record(graph, view, access),
                }
            }
        }
    }

    fn find_clobber(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        access: Access,
        skip: Option<Access>,
        indexed: bool,
    ) -> Clobber {
        let Graph { oracle, ssa, .. } = graph;
        let (inst, state) = (ssa.inst(access), ssa.reaching(access));
        let direction =
            if ssa.kind(access) == Kind::Use { Direction::Read } else { Direction::Write };
        let mut locations = SmallVec::<[Location; 2]>::new();
        let wide = oracle.footprint(inst, direction, |place| {
            locations.push(self.locate(graph, view, &place));
        });
        if wide != Mask::NONE {
            locations.push(Location::ANY_SHARED);
        }
        let clobber = match locations[..] {
            [location] if indexed => self.nearest(graph, view, state, &location),
            _ => {
                let first = locations.first().unwrap_or(&Location::ANY_SHARED);
                self.query(graph, state, first, skip, |walker| {
                    walker.walk(graph, view, state, &locations)
                })
            }
        };
        if skip.is_none() && !matches!(clobber, Clobber::GaveUp(_)) {
            self.by_access[access] = (self.generation, clobber);
        }
        clobber
    }

    /// Runs one query against the budget.
    #[inline]
    fn query(
        &mut self,
        graph: Graph<'_>,
        state: Access,
        location: &Location,
        skip: Option<Access>,
        run: impl FnOnce(&mut Self) -> Clobber,
    ) -> Clobber {
        self.synchronise(graph);
        self.queries += 1;
        let wanted = match self.search.is_frugal {
            true => FRUGAL_STEPS,
            false => self.retries.get(location).copied().unwrap_or(STEPS_PER_QUERY),
        };
        let allowance = graph.budget.draw(wanted);
        (self.search.allowance, self.search.taken) = (allowance, 0);
        self.search.skip = skip;
        let clobber = if allowance == 0 { Clobber::GaveUp(state) } else { run(self) };
        graph.budget.spend(self.search.taken);
        if let Clobber::GaveUp(_) = clobber {
            graph.budget.give_up();
            if u64::from(allowance) == graph.budget.scale(wanted) && !self.search.is_frugal {
                self.retries.insert(*location, wanted.saturating_mul(PERSISTENCE));
            }
        }
        self.remember_crossed(graph, clobber);
        clobber
    }
}
