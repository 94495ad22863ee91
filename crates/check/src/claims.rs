//! Writes down what the analyses claim about a function, for the interpreter to put to the test.
//!
//! This only asks. Whether an answer is true is decided by running the function.

use crate::Map;
use crate::placements::{Placements, Sight};
use cranelift_codegen::ir::{Function, Inst, StackSlot, Value};
use memssa_alias::{Alias, Derived, Location, Object};
use memssa_ir::Effect;
use memssa_ssa::{Analysis, Budget, Clobber, Editor, Graph, Kind, RawView, Walker};
use std::collections::BTreeSet;

/// With how many of the accesses that dominate it each one is compared.
const NEIGHBOURS: usize = 12;

/// A function as some pass left it.
pub struct Snapshot {
    pub pass: &'static str,
    pub func: Function,
    pub placements: Placements,
    pub claims: Claims,
    /// `spill` has changed it, and nothing will ask about its memory any more.
    is_spilled: bool,
}

/// What the next pass could rely on.
#[derive(Default, PartialEq)]
pub struct Claims {
    pub accesses: Map<Inst, AccessClaims>,
    /// The address operands that are said to point into a slot.
    pub addresses: Map<Value, Derived>,
    /// The slots that only `users` touch.
    pub private: BTreeSet<StackSlot>,
    pub users: BTreeSet<Inst>,
}

/// What is said of one load or store.
#[derive(PartialEq)]
pub struct AccessClaims {
    pub object: Object,
    /// How it relates to the latest runs of some accesses that dominate it.
    pub answers: Vec<(Inst, Alias)>,
    /// Nothing has written the bytes of this load since then.
    pub clobber: Option<Moment>,
}

/// The latest time that an instruction began, or ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before(Inst),
    After(Inst),
}

impl Snapshot {
    /// Asks the live analyses where the next pass would, so that a stale one shows. Gives nothing
    /// if the function and the claims are as in `previous`.
    pub fn take(pass: &'static str, editor: &Editor<'_>, previous: Option<&Self>) -> Option<Self> {
        let func = editor.func();
        let unchanged = previous.filter(|previous| previous.func == *func);
        let is_spilled = pass == "spill" || previous.is_some_and(|previous| previous.is_spilled);
        if unchanged.is_some() && (is_spilled || !editor.has_escapes()) {
            return None;
        }
        let mut fresh = Analysis::default();
        if !editor.has_ssa() {
            fresh = editor.fresh_analysis();
            fresh.require_ssa(func, editor.env());
        }
        let graph = if editor.has_ssa() { editor.graph() } else { fresh.graph(func) };
        let mut claims = Claims::default();
        let scanned = if editor.has_escapes() { editor.graph() } else { graph };
        if !is_spilled {
            claims.ask_about_places(scanned);
            claims.ask_about_clobbers(graph);
        }
        if unchanged.is_some_and(|previous| previous.claims == claims) {
            return None;
        }
        let bounded = claims.addresses.iter().filter(|(_, derived)| derived.offsets.is_some());
        let placements = Placements::new(func, Sight::Memssa, bounded.map(|(&value, _)| value));
        Some(Self { pass, func: func.clone(), placements, claims, is_spilled })
    }
}

impl Claims {
    /// Needs only the flow graph and the slots.
    fn ask_about_places(&mut self, graph: Graph<'_>) {
        let Graph { func, body, flow, oracle, .. } = graph;
        let slots = func.sized_stack_slots.keys();
        self.private = slots.filter(|&slot| oracle.escapes.is_private(slot)).collect();
        self.users = oracle.escapes.users().iter().copied().collect();

        let mut walker = Walker::default();
        walker.clear();
        let mut at_exit: Map<_, Vec<(Inst, Location)>> = Map::default();
        for &block in flow.order() {
            let inherited = flow.idom(block).and_then(|parent| at_exit.get(&parent));
            let mut earlier = inherited.cloned().unwrap_or_default();
            for (inst, op) in body.ops(block) {
                if !matches!(op.effect, Effect::Load | Effect::Store) {
                    continue;
                }
                let place = oracle.place_of(&body.transfer(inst));
                if let Some(derived) = oracle.derived(place.address) {
                    self.addresses.insert(func.dfg.resolve_aliases(place.address), derived);
                }
                let location = walker.locate(graph, &mut RawView(graph), &place);
                let answers = (earlier.iter())
                    .map(|(other, at)| (*other, walker.addresses.alias(oracle, at, &location)))
                    .filter(|&(_, answer)| answer != Alias::May)
                    .collect();
                let object = location.object;
                self.accesses.insert(inst, AccessClaims { object, answers, clobber: None });
                if earlier.len() == NEIGHBOURS {
                    earlier.remove(0);
                }
                earlier.push((inst, location));
            }
            at_exit.insert(block, earlier);
        }
    }

    fn ask_about_clobbers(&mut self, graph: Graph<'_>) {
        let Graph { func, body, flow, ssa, .. } = graph;
        let mut walker = Walker::default();
        walker.clear();
        let graph = Graph { budget: &Budget::new(func.dfg.num_insts(), 100), ..graph };
        walker.optimise_uses(graph);
        let accesses = flow.order().iter().flat_map(|&block| ssa.accesses(block));
        for access in accesses.filter(|&access| ssa.kind(access) == Kind::Use) {
            let Some(claims) = self.accesses.get_mut(&ssa.inst(access)) else { continue };
            claims.clobber = match walker.clobber(graph, &mut RawView(graph), access) {
                Clobber::Entry => Some(Moment::Before(body.first(flow.order()[0]))),
                Clobber::Def(def) => Some(Moment::After(ssa.inst(def))),
                Clobber::Phi(phi, _) => Some(Moment::Before(body.first(ssa.block(phi)))),
                Clobber::GaveUp(_) => None,
            };
        }
    }
}
