//! The index that lets a top-down pass find a clobber without scanning for it.
//!
//! It holds the states that dominate the current point, stamped in order, and is undone on leaving
//! a subtree. The candidate clobber of a location is the newest of:
//!
//! 1. the last write through the *same* base to one of its bytes, from a bucket per eight bytes;
//! 2. the last write through *another* base in each group of writes that may meet it. A group
//!    keeps its newest write, and its newest with another base than that one;
//! 3. the phis and barriers, which are kept on stacks and tried in turn.
//!
//! Recording a store and finding the first two take constant time. Only a phi, or a candidate
//! that the oracle can still dismiss, starts a walk.

use super::walk::{Locations, Trail};
use super::{Clobber, View, Walker};
use crate::{Access, Graph, Kind};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::Block;
use memssa_alias::{Base, Class, Location, Mask, Object};
use memssa_ir::{Flow, Map, Scopes, Target, Undoable, recycle};
use smallvec::smallvec;

/// A larger access counts as having a base of its own.
const MAX_BUCKETED_BYTES: u32 = 64;

/// A set of writes. Those to one slot or symbol are grouped by it, and the rest by region.
#[derive(Clone, Copy)]
enum Group {
    EscapedSlots,
    Symbols,
    /// The writes to no known slot or symbol.
    Unnamed,
    /// Those of them that may be to a slot.
    Unknown,
    Untagged,
    Exclusive,
    Region(u32),
    Slot(u32),
    Symbol(u32),
}

impl Group {
    #[inline]
    fn index(self) -> usize {
        match self {
            Self::EscapedSlots => 0,
            Self::Symbols => 1,
            Self::Unnamed => 2,
            Self::Unknown => 3,
            Self::Untagged => 4,
            Self::Exclusive => 5,
            Self::Region(index) => 6 + 3 * index as usize,
            Self::Slot(index) => 7 + 3 * index as usize,
            Self::Symbol(index) => 8 + 3 * index as usize,
        }
    }

    /// Visits the groups that a write to `location` joins.
    #[inline(always)]
    fn joined_by(location: &Location, mut visit: impl FnMut(Self)) {
        let region = match location.class {
            Class::Private(slot) => return visit(Self::Slot(slot.as_u32())),
            Class::Exclusive(_) => return visit(Self::Exclusive),
            Class::Region(region) => Self::Region(region.as_u32()),
            Class::Untagged => Self::Untagged,
        };
        let both = match location.object {
            Object::Slot(slot) => [Self::Slot(slot.as_u32()), Self::EscapedSlots],
            Object::Symbol(symbol) => [Self::Symbol(symbol), Self::Symbols],
            Object::Outside | Object::Unknown => [region, Self::Unnamed],
        };
        both.into_iter().for_each(&mut visit);
        if location.object == Object::Unknown {
            visit(Self::Unknown);
        }
    }

    /// Visits groups that between them hold every write that may meet `location`.
    #[inline(always)]
    fn meeting(location: &Location, mut visit: impl FnMut(Self)) {
        let both = match (location.class, location.object) {
            (Class::Private(slot), _) => return visit(Self::Slot(slot.as_u32())),
            (Class::Exclusive(_), _) => return visit(Self::Exclusive),
            (_, Object::Slot(slot)) => [Self::Slot(slot.as_u32()), Self::Unknown],
            (_, Object::Symbol(symbol)) => [Self::Symbol(symbol), Self::Unnamed],
            (Class::Untagged, _) => [Self::Unnamed, Self::Symbols],
            (Class::Region(region), _) => {
                visit(Self::Region(region.as_u32()));
                [Self::Untagged, Self::Symbols]
            }
        };
        both.into_iter().for_each(&mut visit);
        if location.object == Object::Unknown {
            visit(Self::EscapedSlots);
        }
    }
}

/// A point to which the index can be rolled back.
#[derive(Clone, Copy)]
struct Mark {
    stamps: u32,
    groups: u32,
    bytes: u32,
}

#[derive(Default)]
pub struct Index {
    /// By stamp: the state, and its base if its bytes are in buckets.
    stamped: Vec<(Access, Option<Base>)>,
    /// For each group, the stamp of its newest write, and of its newest with another base.
    groups: Undoable<(u32, u32)>,
    /// For each bucket, the stamp of the newest write to each byte.
    bytes: Undoable<[u32; 8]>,
    buckets: Map<(Base, i64), u32>,
    /// The stamps and masks of the phis and barriers, for shared and for private memory.
    wide: [Vec<(u32, Mask)>; 2],
    scopes: Scopes<Mark>,
}

impl Index {
    #[inline]
    fn enter(&mut self, flow: &Flow, block: Block) {
        let (groups, bytes) = (self.groups.changes(), self.bytes.changes());
        let now = Mark { stamps: self.stamped.len() as u32, groups, bytes };
        if let Some(mark) = self.scopes.enter(flow.subtree(block), now)
            && mark.stamps < now.stamps
        {
            self.roll_back(mark);
        }
    }

    fn roll_back(&mut self, mark: Mark) {
        self.stamped.truncate(mark.stamps as usize);
        self.groups.roll_back(mark.groups);
        self.bytes.roll_back(mark.bytes);
        for stack in &mut self.wide {
            while stack.pop_if(|(stamp, _)| *stamp >= mark.stamps).is_some() {}
        }
    }

    #[inline]
    fn record_wide(&mut self, state: Access, mask: Mask) {
        for (stack, part) in self.wide.iter_mut().zip([Mask::SHARED, Mask::PRIVATE]) {
            if mask.meets(part) {
                stack.push((self.stamped.len() as u32, mask));
            }
        }
        self.stamped.push((state, None));
    }

    #[inline]
    fn record_write(&mut self, target: &Target, def: Access, location: &Location) {
        let (stamp, base) = (self.stamped.len() as u32, bucketed_base(location));
        self.stamped.push((def, base));
        Group::joined_by(location, |group| {
            let (newest, other) = self.groups.change(group.index());
            if base.is_none() || self.stamped[*newest as usize].1 != base {
                *other = *newest;
            }
            *newest = stamp;
        });
        for (key, bytes) in buckets(target, location) {
            let next = self.buckets.len() as u32;
            let bucket = *self.buckets.entry(key).or_insert(next);
            self.bytes.change(bucket as usize)[bytes].fill(stamp);
        }
    }

    /// The stamp of the newest write, phis and barriers aside, that may meet `location`.
    #[inline]
    fn candidate(&self, target: &Target, location: &Location) -> u32 {
        let base = bucketed_base(location);
        let mut found = 0;
        Group::meeting(location, |group| {
            let (newest, other) = self.groups.get(group.index());
            let is_bucketed = base.is_some() && self.stamped[newest as usize].1 == base;
            found = found.max(if is_bucketed { other } else { newest });
        });
        for (key, bytes) in buckets(target, location) {
            if let Some(&bucket) = self.buckets.get(&key) {
                found = self.bytes.get(bucket as usize)[bytes].iter().fold(found, |a, &b| a.max(b));
            }
        }
        found
    }
}

#[inline]
fn bucketed_base(location: &Location) -> Option<Base> {
    location.size.bytes().filter(|&bytes| bytes <= MAX_BUCKETED_BYTES).map(|_| location.base)
}

/// The buckets that `location` touches, and its bytes in each.
#[inline]
fn buckets(
    target: &Target,
    location: &Location,
) -> impl Iterator<Item = ((Base, i64), Range<usize>)> {
    let mut left = bucketed_base(location).and(location.size.bytes()).unwrap_or(0) as usize;
    let mut offset = location.offset;
    core::iter::from_fn(move || {
        let start = (offset & 7) as usize;
        let count = Some(left.min(8 - start)).filter(|&count| count > 0)?;
        let key = (location.base, offset >> 3);
        (left, offset) = (left - count, target.wrap(offset.wrapping_add(count as i64)));
        Some((key, start..start + count))
    })
}

impl Walker {
    /// Empties the index, for a pass that starts at the entry.
    pub fn start_index(&mut self, graph: Graph<'_>) {
        self.synchronise(graph);
        let index = &mut self.index;
        index.stamped.clear();
        index.stamped.push((Access::ENTRY, None));
        index.groups.clear();
        index.bytes.clear();
        recycle(&mut index.buckets);
        index.wide.iter_mut().for_each(Vec::clear);
        index.scopes.clear();
    }

    /// Moves the index to the top of `block`. Blocks are entered in order, but a pass may go back
    /// to one that dominates the current block: what was recorded since is then undone.
    #[inline]
    pub fn enter(&mut self, graph: Graph<'_>, block: Block) {
        self.index.enter(graph.flow, block);
    }

    /// Adds the next def or phi of the current block to the index.
    #[inline]
    pub fn record(&mut self, graph: Graph<'_>, view: &mut impl View, state: Access) {
        if graph.ssa.kind(state) == Kind::Phi {
            return self.index.record_wide(state, graph.ssa.mask(state));
        }
        // The view may know more than it did when a walk round a loop first met this def.
        let footprint = self.find_footprint(graph, view, state);
        if footprint.wide != Mask::NONE {
            self.index.record_wide(state, footprint.wide);
        }
        for at in footprint.locations {
            self.index.record_write(
                graph.oracle.target(),
                state,
                &self.written.locations[at as usize],
            );
        }
    }

    /// Like [`record`](Self::record) for a store, whose location the caller already has.
    #[inline]
    pub fn record_store(&mut self, graph: Graph<'_>, def: Access, location: &Location) {
        self.written.set(def, self.generation, location);
        self.index.record_write(graph.oracle.target(), def, location);
    }

    /// What last wrote `location`, as of `state`, which must be the last state recorded.
    pub fn nearest(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        state: Access,
        location: &Location,
    ) -> Clobber {
        self.query(graph, state, location, None, |walker| {
            let mut trail = Trail::new();
            let clobber = walker.look_up(graph, view, location, &mut trail);
            walker.remember(graph, &trail, clobber);
            clobber
        })
    }

    /// Like [`nearest`](Self::nearest), for a question that seldom pays: it gives up early.
    pub fn nearest_frugally(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        state: Access,
        location: &Location,
    ) -> Clobber {
        self.search.is_frugal = true;
        let clobber = self.nearest(graph, view, state, location);
        self.search.is_frugal = false;
        clobber
    }

    #[inline]
    fn look_up(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        location: &Location,
        trail: &mut Trail,
    ) -> Clobber {
        let candidate = self.index.candidate(graph.oracle.target(), location);
        let stack = usize::from(!location.mask().meets(Mask::SHARED));
        for at in (0..self.index.wide[stack].len()).rev() {
            let (stamp, mask) = self.index.wide[stack][at];
            let state = self.index.stamped[stamp as usize].0;
            if stamp < candidate {
                break;
            } else if !self.search.step() {
                return Clobber::GaveUp(state);
            } else if !mask.meets(location.mask()) {
                continue;
            } else if graph.ssa.kind(state) == Kind::Def {
                return Clobber::Def(state);
            } else if let Some(clobber) = self.recall(state, location, trail) {
                return clobber;
            }
            let mut locations: Locations = smallvec![*location];
            if let Err(clobber) = self.pass_phi(graph, view, state, &mut locations) {
                return clobber;
            }
            if locations[..] != [*location] {
                return self.walk(graph, view, graph.ssa.reaching(state), &locations);
            }
        }
        match self.index.stamped[candidate as usize].0 {
            Access::ENTRY => Clobber::Entry,
            def => self.walk(graph, view, def, &[*location]),
        }
    }
}
