//! The locations that instructions touch, as a view sees them.

use super::{View, Walker};
use crate::{Access, Graph};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::BlockArg;
use cranelift_entity::SecondaryMap;
use memssa_alias::{Address, Alias, Direction, Location, Mask, Place, Term};
use memssa_ir::Edge;
use smallvec::SmallVec;

/// What a def writes.
#[derive(Clone, Default)]
pub struct Footprint {
    generation: u64,
    /// The classes that it may write anywhere in.
    pub wide: Mask,
    /// A range of `Written::locations`.
    pub locations: Range<u32>,
}

/// A cache of footprints.
#[derive(Default)]
pub struct Written {
    by_def: SecondaryMap<Access, Footprint>,
    pub locations: Vec<Location>,
}

impl Written {
    pub fn clear(&mut self) {
        self.locations.clear();
    }

    /// Notes that `def` writes just `location`.
    #[inline]
    pub fn set(&mut self, def: Access, generation: u64, location: &Location) {
        let start = self.locations.len() as u32;
        self.locations.push(*location);
        self.by_def[def] = Footprint { generation, wide: Mask::NONE, locations: start..start + 1 };
    }
}

impl Walker {
    /// Where `place` is.
    #[inline]
    pub fn locate(&mut self, graph: Graph<'_>, view: &mut impl View, place: &Place) -> Location {
        let term = view.term(place.address);
        let Address { base, offset } = self.addresses.of(graph.oracle, view, term);
        let address = Address { base, offset: offset.wrapping_add(place.offset) };
        self.addresses.locate(graph.oracle, address, place.size, place.class)
    }

    /// The classes that `def` may write anywhere in, and the other locations that it may write.
    #[inline]
    pub fn written_by(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        def: Access,
    ) -> (Mask, &[Location]) {
        self.synchronise(graph);
        let Footprint { wide, locations, .. } = self.footprint(graph, view, def);
        (wide, &self.written.locations[locations.start as usize..locations.end as usize])
    }

    /// Whether `def` may write `location`, if the terms that they share have the same values.
    #[inline]
    pub fn may_write(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        def: Access,
        location: &Location,
    ) -> bool {
        if !graph.ssa.mask(def).meets(location.mask()) || view.is_idle(def) {
            return false;
        }
        self.synchronise(graph);
        let Footprint { wide, locations, .. } = self.footprint(graph, view, def);
        wide.meets(location.mask())
            || self.written.locations[locations.start as usize..locations.end as usize]
                .iter()
                .any(|written| self.addresses.alias(graph.oracle, written, location) != Alias::No)
    }

    #[inline]
    fn footprint(&mut self, graph: Graph<'_>, view: &mut impl View, def: Access) -> Footprint {
        match &self.written.by_def[def] {
            cached if cached.generation == self.generation => cached.clone(),
            _ => self.find_footprint(graph, view, def),
        }
    }

    pub(super) fn find_footprint(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        def: Access,
    ) -> Footprint {
        let Graph { oracle, ssa, .. } = graph;
        let (inst, start) = (ssa.inst(def), self.written.locations.len() as u32);
        let wide = oracle.footprint(inst, Direction::Write, |place| {
            let location = self.locate(graph, view, &place);
            self.written.locations.push(location);
        });
        let locations = start..self.written.locations.len() as u32;
        let footprint = Footprint { generation: self.generation, wide, locations };
        self.written.by_def[def] = footprint.clone();
        footprint
    }

    /// A position that no block on which the address of `location` depends comes after.
    #[inline]
    pub fn position(&self, view: &impl View, location: &Location) -> u32 {
        self.addresses.leaves(location.base).map(|leaf| view.position(leaf)).max().unwrap_or(0)
    }

    /// Phi translation: `location` with the parameters of the block that `edge` reaches replaced by
    /// that edge's arguments. Gives `None` if the result cannot be expressed.
    #[inline]
    pub fn translate(
        &mut self,
        graph: Graph<'_>,
        view: &mut impl View,
        edge: Edge,
        location: &Location,
    ) -> Option<Location> {
        if graph.body.param_count(graph.flow.target(edge)) == 0 {
            return Some(*location);
        }
        let mut replacements = SmallVec::<[(Term, Term); 4]>::new();
        for leaf in self.addresses.leaves(location.base) {
            if let Some((block, index)) = view.parameter(leaf)
                && block == graph.flow.target(edge)
            {
                let BlockArg::Value(value) = graph.flow.argument(graph.func, edge, index) else {
                    return None;
                };
                replacements.push((leaf, view.term(value)));
            }
        }
        if replacements.is_empty() {
            return Some(*location);
        }
        self.substitute(graph, view, location, &replacements)
    }

    /// `location` with some leaves of its address replaced, if the result can be expressed.
    pub fn substitute(
        &mut self,
        graph: Graph<'_>,
        view: &impl View,
        location: &Location,
        replacements: &[(Term, Term)],
    ) -> Option<Location> {
        let mut address =
            self.addresses.substitute(graph.oracle, view, location.base, replacements)?;
        address.offset = address.offset.wrapping_add(location.offset);
        Some(self.addresses.locate(graph.oracle, address, location.size, location.class))
    }
}
