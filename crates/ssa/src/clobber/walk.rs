//! The upward walk: along a chain of defs, and through a phi by trying every path into it.
//!
//! A phi is passed only if no path from its reaching state writes the location. On a forward edge
//! the address is translated through the block's parameters. Past a retreating edge one name may
//! mean two values, so an address that depends on anything inside the cycle is widened to its whole
//! object; that needs no loop analysis, and so holds for irreducible cycles too.
//!
//! A fan-out visits each pair of state and location once, has room for [`MAX_LOCATIONS`], and pays
//! a step per visit, so it ends. One that was long leaves its answer at every phi that it crossed.

use super::{Clobber, STEPS_PER_QUERY, View, Walker};
use crate::{Access, Graph, Kind};
use alloc::vec::Vec;
use cranelift_entity::SecondaryMap;
use memssa_alias::Location;
use smallvec::SmallVec;

const MAX_LOCATIONS: usize = 16;

/// An answer that took fewer steps than this is cheaper to find again than to remember.
const WORTH_REMEMBERING: u32 = 6;

/// How many of the phis that a walk passes get its answer. One is not enough: the first is often
/// in a branch or a loop that the next query does not go through.
const REMEMBERED_PHIS: usize = 3;

/// A phi with more edges than this gets an allowance of its own, as an interpreter's loop needs.
const WIDE_PHI: usize = 8;
const STEPS_PER_EDGE: u32 = 8;

/// The first phis on a walk, each with the location there and the steps taken before it.
pub type Trail = SmallVec<[(Access, Location, u32); REMEMBERED_PHIS]>;

/// The translations that one address may have at some state.
pub type Locations = SmallVec<[Location; 2]>;

/// The state of the query in progress.
#[derive(Default)]
pub struct Search {
    pub allowance: u32,
    pub taken: u32,
    /// The answer is worth only a short walk, and no wide phi's allowance.
    pub is_frugal: bool,
    pub skip: Option<Access>,
    /// The translations met in this fan-out, each with the one to go on with above the phi.
    locations: Vec<(Location, u8)>,
    /// For each state, the last fan-out to visit it and a bit for each translation that it did.
    visited: SecondaryMap<Access, (u64, u16)>,
    fan_outs: u64,
    pending: Vec<(Access, u8)>,
    /// The phis that this fan-out has gone through.
    fanned: Vec<Access>,
    /// Those of this query's long fan-outs, each with the location that nothing there writes.
    crossed: Vec<(Access, Location)>,
}

impl Search {
    #[inline]
    pub fn step(&mut self) -> bool {
        self.taken += 1;
        self.taken <= self.allowance
    }

    #[inline]
    fn first_visit(&mut self, state: Access, translation: u8) -> bool {
        let (fan_out, translations) = &mut self.visited[state];
        if *fan_out != self.fan_outs {
            (*fan_out, *translations) = (self.fan_outs, 0);
        }
        let is_first = *translations >> translation & 1 == 0;
        *translations |= 1 << translation;
        is_first
    }

    fn translation(&mut self, location: Location, above: Option<u8>) -> Option<u8> {
        let known = self.locations.iter().enumerate().position(|(index, known)| {
            known.0 == location && known.1 == above.unwrap_or(index as u8)
        });
        let index = known.unwrap_or(self.locations.len());
        if index == self.locations.len() && index < MAX_LOCATIONS {
            self.locations.push((location, above.unwrap_or(index as u8)));
        }
        (index < MAX_LOCATIONS).then_some(index as u8)
    }
}

impl Walker {
    /// The nearest clobber of any of `locations`, at or above `state`.
    pub(super) fn walk(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        mut state: Access,
        locations: &[Location],
    ) -> Clobber {
        let ssa = graph.ssa;
        let mut locations = Locations::from_slice(locations);
        let mut trail = Trail::new();
        let clobber = loop {
            match ssa.kind(state) {
                Kind::Entry => break Clobber::Entry,
                _ if !self.search.step() => break Clobber::GaveUp(state),
                Kind::Phi if locations.iter().any(|at| ssa.mask(state).meets(at.mask())) => {
                    if let [location] = locations[..]
                        && let Some(clobber) = self.recall(state, &location, &mut trail)
                    {
                        break clobber;
                    }
                    if let Err(clobber) = self.pass_phi(graph, view, state, &mut locations) {
                        break clobber;
                    }
                }
                Kind::Phi => {}
                _ if self.search.skip == Some(state) => {}
                _ if locations.iter().any(|at| self.may_write(graph, view, state, at)) => {
                    break Clobber::Def(state);
                }
                _ => {}
            }
            state = ssa.reaching(state);
        };
        self.remember(graph, &trail, clobber);
        clobber
    }

    /// An earlier answer from `phi` upwards. Failing that, the phi joins the trail.
    #[inline]
    pub(super) fn recall(
        &mut self,
        phi: Access,
        location: &Location,
        trail: &mut Trail,
    ) -> Option<Clobber> {
        if self.search.skip.is_some() {
            return None;
        } else if !self.memo.is_empty()
            && let Some(&(generation, clobber)) = self.memo.get(&(phi, *location))
            && (generation == self.generation || generation == self.lasting)
        {
            return Some(clobber);
        }
        if trail.len() < REMEMBERED_PHIS {
            trail.push((phi, *location, self.search.taken));
        }
        None
    }

    /// Stores a completed answer under the phis on the way to it.
    #[inline]
    pub(super) fn remember(&mut self, graph: Graph<'_>, trail: &Trail, clobber: Clobber) {
        for &(phi, location, taken) in trail {
            if self.search.taken - taken >= WORTH_REMEMBERING {
                self.remember_at(graph, phi, location, clobber);
            }
        }
    }

    /// Stores the answer of a query under all the phis that it took long to get through.
    #[inline]
    pub(super) fn remember_crossed(&mut self, graph: Graph<'_>, clobber: Clobber) {
        while let Some((phi, location)) = self.search.crossed.pop() {
            self.remember_at(graph, phi, location, clobber);
        }
    }

    fn remember_at(&mut self, graph: Graph<'_>, phi: Access, location: Location, clobber: Clobber) {
        if !matches!(clobber, Clobber::GaveUp(_)) {
            let position = graph.flow.position(graph.ssa.block(phi));
            let is_doubted = self.doubted_from.is_some_and(|from| position >= from);
            let generation = if is_doubted { self.generation } else { self.lasting };
            self.memo.insert((phi, location), (generation, clobber));
        }
    }

    /// Tries to get from `phi` to its reaching state, and translates `locations` for there.
    pub(super) fn pass_phi(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        phi: Access,
        locations: &mut Locations,
    ) -> Result<(), Clobber> {
        let ssa = graph.ssa;
        let target = ssa.reaching(phi);
        self.search.fan_outs += 1;
        self.search.locations.clear();
        self.search.pending.clear();
        self.search.fanned.clear();
        let start = self.search.taken;
        for &location in locations.iter() {
            let translation =
                self.search.translation(location, None).ok_or(Clobber::Phi(phi, None))?;
            self.search.pending.push((phi, translation));
        }

        let mut arrived = 0u16;
        while let Some((mut state, translation)) = self.search.pending.pop() {
            let (location, above) = self.search.locations[usize::from(translation)];
            while state != target && self.search.first_visit(state, translation) {
                if !self.search.step() {
                    return Err(Clobber::GaveUp(phi));
                }
                if ssa.kind(state) != Kind::Phi {
                    if self.search.skip != Some(state)
                        && self.may_write(graph, view, state, &location)
                    {
                        return Err(Clobber::Phi(phi, Some(state)));
                    }
                } else if ssa.mask(state).meets(location.mask()) {
                    self.fan_out(graph, view, state, translation).ok_or(Clobber::GaveUp(phi))?;
                    self.search.fanned.push(state);
                    break;
                }
                state = ssa.reaching(state);
            }
            arrived |= u16::from(state == target) << above;
        }

        // With one translation, every path from each of these phis has been followed to `target` too.
        let search = &mut self.search;
        if let [(location, _)] = search.locations[..]
            && u64::from(search.taken - start) > graph.budget.scale(STEPS_PER_QUERY)
            && search.skip.is_none()
        {
            search.crossed.extend(search.fanned.iter().map(|&phi| (phi, location)));
        }
        if arrived > 1 {
            let translations = self.search.locations.iter().enumerate();
            *locations =
                translations.filter(|(at, _)| arrived >> at & 1 != 0).map(|(_, s)| s.0).collect();
        }
        Ok(())
    }

    /// Starts a path along each live edge into `phi`. Gives `None` if the budget runs out.
    fn fan_out(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        phi: Access,
        translation: u8,
    ) -> Option<()> {
        let Graph { flow, ssa, .. } = graph;
        let block = ssa.block(phi);
        let edges = flow.predecessors(block);
        if edges.len() > WIDE_PHI {
            let per_edge = if self.search.is_frugal { 0 } else { STEPS_PER_EDGE };
            let wanted = per_edge.saturating_mul(edges.len() as u32);
            self.search.allowance = graph
                .budget
                .draw(wanted.saturating_add(self.search.allowance))
                .max(self.search.allowance);
            let taken = self.search.taken + edges.len() as u32;
            self.search.taken = Some(taken).filter(|&taken| taken <= self.search.allowance)?;
        }
        let (location, above) = self.search.locations[usize::from(translation)];
        let is_local = self.position(view, &location) >= flow.position(block);
        for &edge in edges {
            if !view.carries(edge, location.mask()) {
                continue;
            }
            let translation = if is_local && flow.retreats(edge) {
                self.search.translation(location.widened(), Some(above))?
            } else if is_local && !flow.is_cycle_entry(block) {
                // The address as it stands is true too, only less telling.
                let translated = self.translate(graph, view, edge, &location);
                translated.and_then(|at| self.search.translation(at, None)).unwrap_or(translation)
            } else {
                translation
            };
            self.search.pending.push((ssa.input(edge), translation));
        }
        Some(())
    }
}
