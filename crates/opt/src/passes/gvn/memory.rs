//! Numbering loads and stores.
//!
//! The *content* of a location is what its clobber put there: part of a stored value, a repeated
//! byte, or the content of a copy's source. If the clobber covers only some of the bytes, the rest
//! are asked for from the state before it. At a phi, the content is whatever every live edge
//! agrees on. Failing all that, it is the location itself, keyed by the clobber's class.
//!
//! A store of the content joins the class of the state before it. Two other stores are congruent
//! only if their locations, values and *reaching* states are: a shared clobber says nothing of
//! other locations.

use super::predicates::Predicate;
use super::table::Expr;
use super::{Numberer, Step};
use crate::context::Counter;
use crate::edit::coerce;
use crate::edit::emit::Emit;
use cranelift_codegen::ir::{Endianness, Inst, Opcode, types};
use memssa_alias::{Address, Location, Object, Term};
use memssa_ir::{BulkKind, Effect, Extension, Format, Size};
use memssa_ssa::{Access, Clobber, Graph, View};
use smallvec::SmallVec;

/// How many copies and phis one load may be followed through.
const MAX_DEPTH: u32 = 3;
/// The most stores that a load is assembled from, unless they are all constants.
const MAX_PARTS: usize = 4;
/// The widest phi whose edges are asked whether they agree.
const MAX_EDGES: usize = 8;
/// How many equalities of pointers a load tries.
const MAX_EQUALITIES: usize = 4;

fn address(location: &Location) -> Address {
    Address { base: location.base, offset: location.offset }
}

impl Numberer<'_> {
    /// The number of the result, and of the bytes before any extension.
    #[inline(never)]
    pub fn number_load(&mut self, load: Inst) -> Option<(Term, Term)> {
        let graph @ Graph { body, oracle, ssa, .. } = self.view.graph;
        let (access, transfer) = (ssa.access(load)?, body.transfer(load));
        let (format, state) = (transfer.format, ssa.reaching(access));
        format.size().bytes()?;
        let location = self.walker.locate(graph, &mut self.view, &oracle.place_of(&transfer));

        // Bytes that one `readonly` load has read stay as they are, whatever is called.
        let frozen =
            transfer.flags.readonly().then(|| self.unknown_content(&location, format, None));
        let earlier = frozen.map(|frozen| self.view.numbering.predicates.apply(frozen));
        let content = match earlier {
            Some(earlier) if Some(earlier) != frozen && transfer.flags.notrap() => earlier,
            _ => self.content_here(state, &location, format),
        };
        let numbering = &mut *self.view.numbering;
        if let Some(frozen) = frozen {
            numbering.predicates.set(frozen, Predicate::Is(content));
        }
        let content = numbering.predicates.apply(content);
        numbering.table.put_in_memory(content);

        let ty = body.ty(transfer.value);
        let result = match transfer.extension {
            Extension::Zero | Extension::Sign if ty.is_vector() => {
                numbering.table.operation(body[load].opcode, ty, &[content], 0)
            }
            extension => coerce::extend(&mut numbering.table, content, extension, ty),
        };
        Some((result, content))
    }

    #[inline(never)]
    pub fn number_store(&mut self, store: Inst) {
        let graph @ Graph { body, oracle, ssa, .. } = self.view.graph;
        let (def, transfer) = (ssa.access(store).expect("a store is a def"), body.transfer(store));
        let (format, state) = (transfer.format, ssa.reaching(def));
        let location = self.walker.locate(graph, &mut self.view, &oracle.place_of(&transfer));
        let before = self.view.numbering.states[state].expect("a dominating state has a class");
        let value = self.view.term(transfer.value);
        let table = &mut self.view.numbering.table;
        let value = coerce::truncate(table, value, table[value].ty, format);

        let may_be_there = table.put_in_memory(value) || table.bits(value).is_some();
        if may_be_there && format.size().bytes().is_some() {
            let clobber = self.walker.nearest_frugally(graph, &mut self.view, state, &location);
            if self.content(clobber, &location, format, MAX_DEPTH) == value {
                // A load does not prove that the bytes can be written, but a store does.
                let is_safe = !oracle.may_trap(&transfer) || self.was_stored(clobber, &location);
                self.view
                    .numbering
                    .steps
                    .extend(is_safe.then_some(Step::Idle(store, Counter::IdleStore)));
                self.view.numbering.idle[def] = true;
                return self.join_class(def, before);
            }
        }
        let position = self.walker.position(&self.view, &location);
        let table = &mut self.view.numbering.table;
        let region = location.class.region().into();
        let expr =
            Expr::Store(location.base, location.offset, format.order, region, [before, value]);
        let position = position.max(table[before].position).max(table[value].position);
        let class = table.intern(expr, types::INVALID, position);
        self.join_class(def, class);
        self.walker.record_store(graph, def, &location);
    }

    fn was_stored(&mut self, clobber: Clobber, location: &Location) -> bool {
        let Clobber::Def(def) = clobber else { return false };
        self.written(def, location).is_some_and(|(start, size)| {
            start <= 0
                && Some(start + size as i32) >= location.size.bytes().map(|bytes| bytes as i32)
        })
    }

    /// The content of `location` at the instruction being visited.
    #[inline]
    fn content_here(&mut self, state: Access, location: &Location, format: Format) -> Term {
        let graph = self.view.graph;
        if let Some(content) = self.constant_content(location, format) {
            return content;
        }
        let clobber = self.walker.nearest(graph, &mut self.view, state, location);
        let mut content = self.content(clobber, location, format, MAX_DEPTH);
        if let Clobber::Def(def) = clobber
            && graph.body[graph.ssa.inst(def)].effect == Effect::Bulk
        {
            content = self.note_copied(def, location, format, content);
        }
        let numbering = &self.view.numbering;
        if numbering.table[content].was_in_memory {
            return content;
        }
        let found = self.content_by_equal_pointer(state, location, format);
        found.or_else(|| self.content_by_choice(state, location, format)).unwrap_or(content)
    }

    /// What `location` always holds, if it is in a constant symbol.
    #[inline]
    fn constant_content(&mut self, location: &Location, format: Format) -> Option<Term> {
        let oracle = self.view.graph.oracle;
        let bytes = self.walker.addresses.constant(oracle, location)?;
        let is_plain =
            format.order == Endianness::Little && coerce::is_coercible(oracle.target(), format);
        Some(match bytes.filter(|_| is_plain) {
            Some(bytes) => {
                let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
                self.view.numbering.table.constant(format.ty, bits)
            }
            None => self.unknown_content(location, format, None),
        })
    }

    /// If the address depends on a `select`, and the content is known either way, the choice of those.
    #[inline]
    fn content_by_choice(
        &mut self,
        state: Access,
        location: &Location,
        format: Format,
    ) -> Option<Term> {
        let (oracle, table) = (self.view.graph.oracle, &self.view.numbering.table);
        let (leaf, [condition, yes, no]) =
            self.walker.addresses.leaves(location.base).find_map(|leaf| {
                table
                    .parts(leaf)
                    .filter(|parts| parts.0 == Opcode::Select)
                    .map(|parts| (leaf, parts.1))
            })?;
        if !oracle.target().lowers(Opcode::Select, format.ty) {
            return None;
        }
        let mut content_if = |arm| {
            let chosen =
                self.walker.substitute(self.view.graph, &self.view, location, &[(leaf, arm)])?;
            let content = self.content_at(state, &chosen, format, 0);
            self.view.numbering.table[content].was_in_memory.then_some(content)
        };
        let operands = [condition, content_if(yes)?, content_if(no)?];
        Some(self.view.numbering.table.op(Opcode::Select, format.ty, &operands, 0))
    }

    /// Notes what `copy` left in `location`, for a load that runs out of depth there. A chain of
    /// copies that is read along the way is so followed to its start.
    fn note_copied(
        &mut self,
        copy: Access,
        location: &Location,
        format: Format,
        content: Term,
    ) -> Term {
        let class = self.view.numbering.states[copy].expand();
        let unknown = self.unknown_content(location, format, class);
        let predicates = &mut self.view.numbering.predicates;
        let content = predicates.apply(content);
        if content != unknown && class.is_some() {
            predicates.set(unknown, Predicate::Is(content));
        }
        content
    }

    /// Looks for a value that was loaded or stored through a pointer known to equal ours.
    fn content_by_equal_pointer(
        &mut self,
        state: Access,
        location: &Location,
        format: Format,
    ) -> Option<Term> {
        let graph = self.view.graph;
        for at in
            (0..self.view.numbering.predicates.equal_pointers.len()).rev().take(MAX_EQUALITIES)
        {
            let (_, x, y) = self.view.numbering.predicates.equal_pointers[at];
            let [x, y] =
                [x, y].map(|term| self.walker.addresses.of(graph.oracle, &self.view, term));
            let Some((ours, other)) =
                [(x, y), (y, x)].into_iter().find(|pair| pair.0.base == location.base)
            else {
                continue;
            };
            let offset = location.offset.wrapping_sub(ours.offset).wrapping_add(other.offset);
            // The other pointer lends its bits, never its object, which translating it would bring.
            let is_translated =
                |leaf| self.view.position(leaf) > 0 && self.view.parameter(leaf).is_some();
            if self.walker.addresses.leaves(other.base).any(is_translated) {
                continue;
            }
            let object = Object::Unknown;
            let respelt = Location {
                base: other.base,
                offset: graph.oracle.target().wrap(offset),
                object,
                ..*location
            };
            let clobber = self.walker.clobber_of(graph, &mut self.view, state, &respelt);
            let content = self.content(clobber, &respelt, format, 0);
            if self.view.numbering.table[content].was_in_memory {
                return Some(content);
            }
        }
        None
    }

    /// What `location` holds, read as `format`, given its clobber.
    fn content(
        &mut self,
        clobber: Clobber,
        location: &Location,
        format: Format,
        depth: u32,
    ) -> Term {
        let found = match clobber {
            Clobber::Def(def) => self.content_of_def(def, location, format, depth),
            Clobber::Phi(phi, blocker) if depth > 0 => {
                self.content_of_phi((phi, blocker), location, format, depth - 1)
            }
            _ => None,
        };
        found.unwrap_or_else(|| {
            let class =
                self.view.numbering.states[clobber.state()].expect("a clobber has been visited");
            self.unknown_content(location, format, Some(class))
        })
    }

    fn content_at(
        &mut self,
        state: Access,
        location: &Location,
        format: Format,
        depth: u32,
    ) -> Term {
        if let Some(content) = self.constant_content(location, format) {
            return content;
        }
        let clobber = self.walker.clobber_of(self.view.graph, &mut self.view, state, location);
        self.content(clobber, location, format, depth)
    }

    #[inline]
    fn unknown_content(
        &mut self,
        location: &Location,
        format: Format,
        class: Option<Term>,
    ) -> Term {
        let position = self.walker.position(&self.view, location);
        let table = &mut self.view.numbering.table;
        let position = class.map_or(position, |class| position.max(table[class].position));
        table.intern(Expr::load(address(location), format.order, class), format.ty, position)
    }

    fn content_of_phi(
        &mut self,
        (phi, blocker): (Access, Option<Access>),
        location: &Location,
        format: Format,
        depth: u32,
    ) -> Option<Term> {
        let graph @ Graph { flow, ssa, .. } = self.view.graph;
        let numbering = &self.view.numbering;
        let leader = numbering.leaders[numbering.states[phi].expand()?].expand()?;
        if leader != phi {
            return Some(self.content_at(leader, location, format, depth));
        }
        // The edges can agree only if the def that blocked the walk is a store that we can read.
        let block = ssa.block(phi);

        if flow.is_cycle_entry(block) || flow.predecessors(block).len() > MAX_EDGES {
            return None;
        }
        self.written(blocker?, location)?;
        let mut agreed = None;
        for &edge in flow.predecessors(block) {
            if self.view.carries(edge, location.mask()) {
                let translated = self.walker.translate(graph, &mut self.view, edge, location)?;
                let content = self.content_at(ssa.input(edge), &translated, format, depth);
                if *agreed.get_or_insert(content) != content {
                    return None;
                }
            }
        }
        agreed
    }

    /// If `def` certainly writes known bytes at a known distance from `location`: that distance,
    /// and how many.
    #[inline]
    fn written(&mut self, def: Access, location: &Location) -> Option<(i32, u32)> {
        let graph @ Graph { body, oracle, ssa, .. } = self.view.graph;
        if !matches!(body[ssa.inst(def)].effect, Effect::Store | Effect::Bulk) {
            return None;
        }
        let (_, &[written]) = self.walker.written_by(graph, &mut self.view, def) else {
            return None;
        };
        Some((
            self.walker.addresses.alias(oracle, location, &written).distance()?,
            written.size.bytes()?,
        ))
    }

    fn content_of_def(
        &mut self,
        def: Access,
        location: &Location,
        format: Format,
        depth: u32,
    ) -> Option<Term> {
        let (start, size) = self.written(def, location)?;
        if start <= 0 && start + size as i32 >= format.ty.bytes() as i32 {
            return self.part_of_def(def, start.unsigned_abs(), format, depth);
        }
        self.assemble(def, location, format, depth)
    }

    /// What `def` writes from `offset` on, read as `format`.
    fn part_of_def(
        &mut self,
        def: Access,
        offset: u32,
        format: Format,
        depth: u32,
    ) -> Option<Term> {
        let graph @ Graph { body, oracle, ssa, .. } = self.view.graph;
        let inst = ssa.inst(def);
        if body[inst].effect == Effect::Store {
            let stored = body.transfer(inst);
            if !coerce::can_extract(oracle.target(), stored.format, offset as i32, format) {
                return None;
            }
            let value = self.view.term(stored.value);
            let table = &mut self.view.numbering.table;
            let value = coerce::truncate(table, value, table[value].ty, stored.format);
            return Some(coerce::extract(table, value, stored.format, offset, format));
        }
        let bulk = body.bulk(inst);
        if bulk.kind == BulkKind::Fill {
            if !coerce::is_coercible(oracle.target(), format) {
                return None;
            }
            let byte = self.view.term(bulk.from);
            let table = &mut self.view.numbering.table;
            return Some(coerce::repeat(table, byte, table[byte].ty, format));
        }
        let source = oracle.place(bulk.from, offset.into(), format.size());
        let source = self.walker.locate(graph, &mut self.view, &source);
        Some(self.content_at(ssa.reaching(def), &source, format, depth.checked_sub(1)?))
    }

    /// Puts a load together from the defs, starting with `def`, that each wrote some of its bytes.
    fn assemble(
        &mut self,
        mut def: Access,
        location: &Location,
        format: Format,
        depth: u32,
    ) -> Option<Term> {
        let graph @ Graph { oracle, ssa, .. } = self.view.graph;
        if !coerce::is_coercible(oracle.target(), format) {
            return None;
        }
        let bytes = format.ty.bytes();
        let mut missing = (1u32 << bytes) - 1;
        let mut parts = SmallVec::<[(u32, Term, Format); MAX_PARTS]>::new();
        loop {
            let (start, size) = self.written(def, location)?;
            let (low, high) = (start.max(0) as u32, (start + size as i32).min(bytes as i32) as u32);
            let mut supplied = missing & ((1 << high) - (1 << low));
            missing &= !supplied;
            while supplied != 0 {
                let at = supplied.trailing_zeros();
                let size = 1 << (supplied >> at).trailing_ones().ilog2();
                let part = Format { ty: coerce::int_of(size), ..format };
                parts.push((
                    at,
                    self.part_of_def(def, (at as i32 - start) as u32, part, depth)?,
                    part,
                ));
                supplied &= !(((1 << size) - 1) << at);
            }
            if missing == 0 {
                break;
            }
            // Each round moves to an earlier def, and the walker's budget bounds how many.
            let (first, last) = (missing.trailing_zeros(), u32::BITS - missing.leading_zeros());
            let offset = oracle.target().wrap(location.offset.wrapping_add(first.into()));
            let rest = Location { offset, size: Size::of((last - first).into()), ..*location };
            let Clobber::Def(earlier) =
                self.walker.clobber_of(graph, &mut self.view, ssa.reaching(def), &rest)
            else {
                return None;
            };
            if !self.view.graph.budget.try_spend(8) {
                return None;
            }
            def = earlier;
        }
        let table = &mut self.view.numbering.table;
        if parts.len() > MAX_PARTS && parts.iter().any(|part| table.bits(part.1).is_none()) {
            return None;
        }
        parts.sort_unstable_by_key(|part| part.0);
        Some(coerce::assemble(table, format, &parts))
    }
}
