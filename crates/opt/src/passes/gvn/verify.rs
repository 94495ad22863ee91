//! The congruence check, for self-checks.
//!
//! The numbering must be a fixpoint: its assumptions hold against it, and one more pass changes
//! nothing. And each state must be in its class for a reason that can be seen in the graph.

use super::Numberer;
use super::table::Expr;
use alloc::format;
use memssa_alias::Mask;
use memssa_ir::Effect;
use memssa_ssa::verify::Verdict;
use memssa_ssa::{Access, Graph, Kind, View};

impl Numberer<'_> {
    pub fn check(&mut self) -> Verdict {
        let Graph { flow, ssa, .. } = self.known.graph;
        for &block in flow.order().iter().filter(|&&block| self.known.numbering.reached[block]) {
            let mut states = ssa.accesses(block).filter(|&access| ssa.kind(access) != Kind::Use);
            if states.any(|state| !self.is_justified(state)) {
                return Err(format!("a memory state of {block} is in its class for no reason"));
            }
        }
        // A search that gave up may get further next time.
        let (budget, queries) = (self.walker.budget.clone(), self.walker.queries);
        if budget.exhausted > 0 {
            return Ok(());
        }
        if self.review(flow.order()).weakened {
            return Err("the final numbering contradicts an assumption".into());
        }
        let mut first = super::Numbering::default();
        first.values.clone_from(&self.known.numbering.values);
        first.states.clone_from(&self.known.numbering.states);
        self.walker.budget = memssa_ssa::Budget::new(1 << 30, budget.percent());
        // Trials make the walker forget, and an answer found afresh may be sharper.
        self.number_in_order(|numberer, _| numberer.walker.end_trial());
        let gave_up = self.walker.budget.exhausted > 0;
        (self.walker.budget, self.walker.queries) = (budget, queries);
        let again = &self.known.numbering;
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
        let Graph { body, flow, ssa, .. } = self.known.graph;
        let numbering = &*self.known.numbering;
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
                        edges.filter(|&&edge| self.known.carries(edge, Mask::ALL)).peekable();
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
