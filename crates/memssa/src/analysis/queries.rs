//! Questions about addresses. They fill caches, and so take `&mut self`.

use super::{Access, Alias, Clobber, Location, MemorySsa, legality};
use crate::Error;
use core::borrow::Borrow;
use cranelift_codegen::ir::{Function, Inst};
use memssa_alias::Class;
use memssa_ir::{Effect, Size};
use memssa_ssa as inner;
use memssa_ssa::{Budget, Graph, Kind, RawView, Walker, verify};

impl<F: Borrow<Function>> MemorySsa<F> {
    /// The bytes of a plain load or store of known size. A volatile access has none.
    pub fn location(&self, inst: Inst) -> Option<Location> {
        let Graph { body, oracle, ssa, .. } = self.graph();
        ssa.access(inst)?;
        if !matches!(body[inst].effect, Effect::Load | Effect::Store) {
            return None;
        }
        let transfer = body.transfer(inst);
        let (size, region) =
            (transfer.format.size().bytes()?, oracle.body.effects().region(transfer.flags));
        Some(Location { address: transfer.address, offset: transfer.offset, size, region })
    }

    /// Whether the access of `inst` may trap. A plain load or store cannot if it is `notrap`, if a
    /// fact says so, or if it is inside a slot. Any other can unless it is known to come back.
    pub fn may_trap(&self, inst: Inst) -> bool {
        let Graph { body, oracle, ssa, .. } = self.graph();
        ssa.access(inst).is_some()
            && oracle.may_stop(inst)
            && !(self.setting.environment().never_traps()
                && matches!(body[inst].effect, Effect::Load | Effect::Store))
    }

    /// Compares two locations, taking each value that they share to be from the same iteration.
    pub fn alias(&mut self, a: &Location, b: &Location) -> Alias {
        let (graph, walker) = self.ask();
        let (Some(a), Some(b)) = (locate(graph, walker, a), locate(graph, walker, b)) else {
            return Alias::May;
        };
        match walker.addresses.alias(graph.oracle, &a, &b) {
            memssa_alias::Alias::No => Alias::No,
            memssa_alias::Alias::Must => Alias::Must,
            memssa_alias::Alias::Overlap(distance) => Alias::Overlap(distance),
            memssa_alias::Alias::May => Alias::May,
        }
    }

    /// What last wrote anything that `inst` reads, if it is a use, or writes, if it is a def.
    ///
    /// The first call answers for all uses in one pass. Answers are cached until the next edit.
    pub fn clobber(&mut self, inst: Inst) -> Option<Clobber> {
        let access = self.graph().ssa.access(inst)?;
        if !core::mem::replace(&mut self.has_optimised_uses, true) {
            let (graph, walker) = self.ask();
            walker.optimise_uses(graph);
        }
        let (graph, walker) = self.ask();
        let clobber = walker.clobber(graph, &mut RawView(graph), access);
        Some(self.answer(clobber))
    }

    /// Like [`clobber`](Self::clobber) for a def, ignoring its own earlier runs round a loop.
    pub fn clobber_skipping_self(&mut self, def: Inst) -> Option<Clobber> {
        let def = self.find(Access::Def(def))?;
        let (graph, walker) = self.ask();
        let clobber = walker.clobber_skipping_self(graph, &mut RawView(graph), def);
        Some(self.answer(clobber))
    }

    /// What last wrote `location`, as of `state`: entry, a def or a phi.
    pub fn clobber_of(&mut self, location: &Location, state: Access) -> Option<Clobber> {
        let state = self.find(state).filter(|&state| self.graph().ssa.kind(state) != Kind::Use)?;
        let (graph, walker) = self.ask();
        let location = locate(graph, walker, location)?;
        let clobber = walker.clobber_of(graph, &mut RawView(graph), state, &location);
        Some(self.answer(clobber))
    }

    /// Checks the graph against the function, and the clobber of every access against a naive walk
    /// of all paths. It is slow, and fails only if memssa has a bug.
    pub fn verify(&mut self) -> Result<(), Error> {
        let (graph, walker) = self.ask();
        verify::check_structure(graph)
            .and_then(|()| verify::check_clobbers(graph, walker))
            .map_err(Error::SelfCheck)
    }

    /// Each question gets a full budget, so that no answer depends on how many came before.
    fn ask(&mut self) -> (Graph<'_>, &mut Walker) {
        let func = self.func.borrow();
        self.analysis.set_budget(Budget::new(func.dfg.num_insts(), self.setting.budget));
        self.analysis.split(func)
    }

    fn answer(&self, clobber: inner::Clobber) -> Clobber {
        let ssa = self.graph().ssa;
        match clobber {
            inner::Clobber::Entry => Clobber::Entry,
            inner::Clobber::Def(def) => Clobber::Def(ssa.inst(def)),
            inner::Clobber::Phi(phi, _) => Clobber::Phi(ssa.block(phi)),
            inner::Clobber::GaveUp(state) => Clobber::GaveUp(self.name(state)),
        }
    }
}

fn locate(
    graph: Graph<'_>,
    walker: &mut Walker,
    location: &Location,
) -> Option<memssa_alias::Location> {
    let &Location { address, offset, size, region } = location;
    legality::defining_block(graph, address)?;
    let mut place = graph.oracle.place(address, offset.into(), Size::of(size.into()));
    let flags = cranelift_codegen::ir::MemFlagsData::new().with_alias_region(region);
    if let (Class::Untagged, Some(region)) =
        (place.class, graph.oracle.body.effects().region(flags))
    {
        place.class = Class::Region(region);
    }
    Some(walker.locate(graph, &mut RawView(graph), &place))
}
