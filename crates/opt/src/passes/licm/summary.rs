//! What each loop, with those inside it, reads and writes, and how far into it control is sure to get.

use crate::cost::pressure::LoopPressure;
use cranelift_codegen::ir::{Block, Inst};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Addresses, Alias, Direction, Location, Mask, Oracle};
use memssa_ir::Loop;
use memssa_ssa::{Graph, Kind, RawView, Walker};
use smallvec::SmallVec;

/// Past this many locations, the surplus is widened to its class.
const CAPACITY: usize = 48;

/// Some memory: whole classes, and locations, each with an instruction that touches it.
#[derive(Clone, Default)]
pub struct Touched {
    pub wide: Mask,
    pub locations: SmallVec<[(Location, Inst); 4]>,
}

impl Touched {
    #[inline]
    fn add(&mut self, location: Location, inst: Inst) {
        if self.wide.covers(location.mask())
            || self.locations.iter().any(|known| known.0 == location)
        {
        } else if self.locations.len() < CAPACITY {
            self.locations.push((location, inst));
        } else {
            self.wide |= location.mask();
        }
    }

    /// Whether it may share a byte with `location`, whose address is the same in every iteration.
    pub fn meets(&self, oracle: Oracle<'_>, addresses: &Addresses, location: &Location) -> bool {
        let may_alias =
            |(other, _): &(Location, Inst)| addresses.alias(oracle, other, location) != Alias::No;
        (self.wide.meets(location.mask()) || self.locations.iter().any(may_alias))
            && addresses.constant(oracle, location).is_none()
    }
}

#[derive(Clone, Default)]
pub struct Summary {
    pub written: Touched,
    /// How many instructions the last search for what is certain went through.
    pub scanned: usize,
}

/// How far control is sure to get once it has entered the innermost loop round a block.
#[derive(Clone, Copy, Default)]
struct Certainty {
    /// It gets to the top of this block, and nothing on the way may stop.
    is_reached: bool,
    /// And nothing on the way has written memory.
    is_clean: bool,
}

#[derive(Default)]
pub struct Summaries {
    pub loops: SecondaryMap<Loop, Summary>,
    pub pressure: LoopPressure,
    certainty: SecondaryMap<Block, Certainty>,
}

impl Summaries {
    pub fn compute(&mut self, graph: Graph<'_>, walker: &mut Walker) {
        let Graph { flow, ssa, .. } = graph;
        self.loops.clear();
        self.certainty.clear();
        self.pressure.clear();
        for &block in flow.order() {
            let Some(this) = flow.innermost(block) else { continue };
            let written = &mut self.loops[this].written;
            for def in ssa.accesses(block).filter(|&access| ssa.kind(access) == Kind::Def) {
                if !written.wide.covers(ssa.mask(def)) {
                    let (wide, locations) = walker.written_by(graph, &mut RawView(graph), def);
                    written.wide |= wide;
                    locations.iter().for_each(|&location| written.add(location, ssa.inst(def)));
                }
            }
        }
        for this in flow.loops() {
            self.find_certain(graph, this);
            if let Some(outer) = flow.outer(this) {
                let inner = self.loops[this].written.clone();
                let written = &mut self.loops[outer].written;
                written.wide |= inner.wide;
                inner
                    .locations
                    .into_iter()
                    .for_each(|(location, inst)| written.add(location, inst));
            }
        }
    }

    /// Marks the blocks that every path passes before it can stop, leave or go round any cycle.
    pub fn find_certain(&mut self, graph: Graph<'_>, this: Loop) {
        let Graph { flow, ssa, .. } = graph;
        let (mut open_edges, mut is_clean) = (0, true);
        let scanned = &mut self.loops[this].scanned;
        *scanned = 0;
        for block in flow.blocks(this) {
            if block != flow.header(this) {
                if flow.is_cycle_entry(block) {
                    return;
                }
                open_edges -= flow.predecessors(block).len();
            }
            self.certainty[block] = Certainty { is_reached: open_edges == 0, is_clean };
            let strays = |edge| flow.retreats(edge) || !flow.contains(this, flow.target(edge));
            if flow.successors(block).any(strays)
                || graph
                    .body
                    .ops(block)
                    .inspect(|_| *scanned += 1)
                    .any(|(inst, _)| graph.oracle.may_stop_or_remap(inst))
            {
                return;
            }
            is_clean &= ssa.accesses(block).all(|access| ssa.kind(access) != Kind::Def);
            open_edges += flow.successors(block).len();
        }
    }

    /// Whether an access just before `at` is sure to run once its innermost loop is entered. One
    /// that may trap must also be the first thing that the outside world could notice.
    pub fn is_certain(&self, graph: Graph<'_>, at: Inst, may_trap: bool) -> bool {
        let Graph { oracle, .. } = graph;
        let Some(block) = graph.body.block(at) else { return false };
        let Certainty { is_reached, is_clean } = self.certainty[block];
        let writes = |inst| oracle.mask(inst, Direction::Write) != Mask::NONE;
        let mut earlier =
            graph.body.ops(block).map(|(inst, _)| inst).take_while(|&inst| inst != at);
        is_reached
            && (is_clean || !may_trap)
            && earlier.all(|inst| {
                !(graph.oracle.may_stop_or_remap(inst) || (may_trap && writes(inst)))
                    && graph.budget.try_spend(1)
            })
    }
}
