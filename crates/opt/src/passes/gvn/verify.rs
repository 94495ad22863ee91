//! The congruence check, for self-checks.
//!
//! The numbering must be a fixpoint: its assumptions hold against it, and one more pass changes
//! nothing. And each state must be in its class for a reason that can be seen in the graph.

use super::Numberer;
use super::table::Expr;
use super::view::NumberedView;
use alloc::format;
use memssa_alias::Mask;
use memssa_ir::Effect;
use memssa_ssa::verify::Verdict;
use memssa_ssa::{Access, Budget, Graph, Kind, View};

impl Numberer<'_> {
    pub fn check(&mut self) -> Verdict {
        let Graph { flow, ssa, .. } = self.view.graph;
        for &block in flow.order().iter().filter(|&&block| self.view.numbering.reached[block]) {
            let mut states = ssa.accesses(block).filter(|&access| ssa.kind(access) != Kind::Use);
            if states.any(|state| !self.is_justified(state)) {
                return Err(format!("a memory state of {block} is in its class for no reason"));
            }
        }
        // A search that gave up may get further next time.
        let (graph, queries) = (self.view.graph, self.walker.queries);
        if graph.budget.exhausted() > 0 {
            return Ok(());
        }
        if self.review(flow.order()).weakened {
            return Err("the final numbering contradicts an assumption".into());
        }
        let mut first = super::Numbering::default();
        first.values.clone_from(&self.view.numbering.values);
        first.states.clone_from(&self.view.numbering.states);
        let budget = &Budget::new(1 << 30, graph.budget.percent());
        let view =
            NumberedView { graph: Graph { budget, ..graph }, numbering: self.view.numbering };
        let mut numberer = Numberer { view, walker: self.walker, learns: self.learns };
        // Trials make the walker forget, and an answer found afresh may be sharper.
        numberer.number_in_order(|numberer, _| numberer.walker.end_trial());
        let gave_up = budget.exhausted() > 0;
        self.walker.queries = queries;

        let again = &self.view.numbering;
        match first.values.iter().find(|&(value, &term)| again.values[value] != term) {
            _ if gave_up => Ok(()),
            Some((value, _)) => Err(format!("one more pass changes the number of {value}")),
            None if first.states != again.states => {
                Err("one more pass changes a memory class".into())
            }
            None => Ok(()),
        }
    }

    /// A state shares a class only as a no-op store, as one of several equal stores, or as a phi
    /// whose reachable inputs are all in it.
    fn is_justified(&self, state: Access) -> bool {
        let Graph { body, flow, ssa, .. } = self.view.graph;
        let numbering = &*self.view.numbering;
        let Some(class) = numbering.states[state].expand() else { return false };
        let has_leader = numbering.leaders[class]
            .expand()
            .is_some_and(|leader| numbering.states[leader] == class.into());
        let before = numbering.states[ssa.reaching(state)];
        has_leader
            && match numbering.table[class].expr {
                Expr::State(own) if own == state => true,
                _ if ssa.kind(state) == Kind::Phi => {
                    let edges = flow.predecessors(ssa.block(state)).iter();
                    let mut inputs =
                        edges.filter(|&&edge| self.view.carries(edge, Mask::ALL)).peekable();
                    inputs.peek().is_some()
                        && inputs.all(|&edge| numbering.states[ssa.input(edge)] == class.into())
                }
                _ if body[ssa.inst(state)].effect != Effect::Store => false,
                _ if numbering.idle[state] => before == class.into(),
                Expr::Store(.., [reaching, _]) => before == reaching.into(),
                _ => false,
            }
    }
}
