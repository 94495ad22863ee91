//! `checks`: removes a test that every edge into a join, or round a loop, has already passed.
//!
//! ```text
//! brif 0 < v1, block1(0), block2                 block1(v2):
//! block1(v2):                            ==>         brif v2+1 < v1, block1(v2+1), block2
//!     trapz v2 < v1
//!     brif v2+1 < v1, block1(v2+1), block2
//! ```
//!
//! `gvn` decides a test from those that dominate it. Here a *lemma* about the parameters of a block
//! is proved on each edge into it, from the tests that dominate that edge. The lemma is the test
//! itself, or a bound on a counter from which the test then follows.
//!
//! **Soundness.** A back edge may assume the lemma, which is induction on the iterations. What a
//! lemma names is a parameter of its block or is defined above it. Nothing is learnt in a function
//! with a Spectre guard.
//!
//! **Termination and cost.** Each test has a few lemmas, each of a few edges, and each edge looks at
//! a bounded number of instructions. The budget pays for those.

use crate::context::{Context, Counter};
use crate::proof::order::{Fact, Knowledge, Relation, Sum, decide};
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, Opcode, Type, ValueDef};
use memssa_alias::{Raw, Shape, Term, Terms, is_dead_end};
use memssa_ir::{Body, Edge, Effect, Form};
use memssa_ssa::Graph;
use smallvec::SmallVec;

const MAX_EDGES: usize = 6;
/// How many dominators, and how many instructions in each, are searched for tests.
const MAX_BLOCKS: usize = 10;
const MAX_INSTS: usize = 64;

#[derive(Default)]
pub struct Checks {
    /// Tests, each with whether its condition always holds.
    decided: Vec<(Inst, bool)>,
}

impl Checks {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if cx.survey.blocks == 1 || cx.survey.has_spectre_guards {
            return;
        }
        cx.editor.require_flow();
        let graph @ Graph { body, flow, .. } = cx.editor.graph();
        let prover = Prover { graph, has_traps: body.has(Effect::Trap) };
        for &block in &flow.order()[1..] {
            let ops = body.ops_backwards(block).take(if prover.has_traps { usize::MAX } else { 1 });
            for (test, _) in ops.filter(|(_, op)| {
                matches!(op.opcode, Opcode::Brif | Opcode::Trapz | Opcode::Trapnz)
            }) {
                self.decided.extend(prover.outcome(block, test).map(|holds| (test, holds)));
            }
        }
        let mut has_folded = false;
        for (test, holds) in self.decided.drain(..) {
            let body = cx.editor.body();
            match (body[test].opcode, body.block(test)) {
                (Opcode::Brif, Some(block)) if cx.log.allow(Counter::ImpliedBranch) => {
                    cx.editor.keep_only_edge(block, usize::from(!holds));
                    has_folded = true;
                }
                (Opcode::Trapz | Opcode::Trapnz, _) if cx.log.allow(Counter::ImpliedTrap) => {
                    cx.editor.remove(test)
                }
                _ => {}
            }
        }
        if has_folded {
            cx.editor.remove_unreachable_blocks();
        }
    }
}

/// The facts that hold at one point.
struct Known<'a> {
    body: &'a Body,
    facts: SmallVec<[Fact; 8]>,
}

impl Terms for Known<'_> {
    fn shape(&self, term: Term) -> Shape {
        Raw(self.body).shape(term)
    }

    fn ty(&self, term: Term) -> Type {
        Raw(self.body).ty(term)
    }
}

impl Knowledge for Known<'_> {
    fn about(&self, term: Term) -> impl Iterator<Item = Fact> {
        self.facts
            .iter()
            .copied()
            .filter(move |fact| fact.sides.iter().any(|side| side.base == Some(term)))
    }
}

#[derive(Clone, Copy)]
struct Prover<'a> {
    graph: Graph<'a>,
    has_traps: bool,
}

impl<'a> Prover<'a> {
    /// Whether the condition of `test` holds, if it is always the same.
    fn outcome(self, block: Block, test: Inst) -> Option<bool> {
        let Graph { func, body, flow, .. } = self.graph;
        let fails = |to| func.layout.is_cold(to) || is_dead_end(body, to);
        // A check is expected to pass. Of other branches, only one just after a join is tried.
        let expected = match body[test].form {
            Form::Brif([yes, no]) if fails(yes) != fails(no) => Some(fails(no)),
            Form::Brif(_)
                if body.param_count(block) > 0
                    && !flow.successors(block).any(|edge| flow.retreats(edge)) =>
            {
                None
            }
            Form::Brif(_) => return None,
            _ => Some(body[test].opcode == Opcode::Trapz),
        };
        let condition = self.condition(test)?;
        let Some(holds) = expected else {
            self.parameter(condition).filter(|&(_, join)| join == block)?;
            return [true, false]
                .into_iter()
                .find(|&holds| self.always(block, condition.given(holds)));
        };
        let goal = condition.given(holds);
        let Some((counter, join)) = self.parameter(goal) else {
            let mut above =
                core::iter::successors(Some(block), |&block| flow.idom(block)).take(MAX_BLOCKS);
            let join = above
                .find(|&join| flow.predecessors(join).len() > 1 && !flow.is_cycle_entry(join))?;
            return self.always(join, goal).then_some(holds);
        };
        if self.always(join, goal) {
            return Some(holds);
        } else if !flow.is_cycle_entry(join) {
            return None;
        }
        let bare = goal.sides.map(|side| {
            if side.base == Some(counter) { Sum::of(&Raw(body), counter) } else { side }
        });
        let bounded = Fact { relation: Relation::AtMost, sides: bare, ..goal };
        let is_positive = Fact::new(&Raw(body), IntCC::SignedGreaterThanOrEqual, counter, None)?;
        let mut known = self.known_at(block, test)?;
        known.facts.insert_many(
            0,
            [bounded, is_positive].into_iter().filter(|&lemma| self.always(join, lemma)),
        );
        (decide(&known, goal) == Some(true)).then_some(holds)
    }

    /// What it means for the condition of `test` to hold.
    fn condition(self, test: Inst) -> Option<Fact> {
        let (body, raw) = (self.graph.body, Raw(self.graph.body));
        let mut tested = body.operand(&body[test], 0);
        if body.producer(tested).opcode == Opcode::Uextend {
            tested = body.operand(body.producer(tested), 0);
        }
        match body.producer(tested) {
            compare if let Form::Compare(condition) = compare.form => {
                let [x, y] = body.first_operands(compare).map(|value| raw.term(value));
                Fact::new(&raw, condition, x, Some(y))
            }
            _ => Fact::new(&raw, IntCC::NotEqual, raw.term(tested), None),
        }
    }

    /// The latest block parameter that `fact` is about, and its block.
    fn parameter(self, fact: Fact) -> Option<(Term, Block)> {
        let Graph { body, flow, .. } = self.graph;
        let params =
            fact.sides.into_iter().filter_map(|side| match body.def(Raw::value(side.base?)) {
                ValueDef::Param(block, _) if flow.idom(block).is_some() => {
                    Some((side.base?, block))
                }
                _ => None,
            });
        params.max_by_key(|&(_, block)| flow.position(block))
    }

    /// Whether `lemma` holds whenever `join` is entered.
    fn always(self, join: Block, lemma: Fact) -> bool {
        let Graph { body, flow, .. } = self.graph;
        let holds_on = |&edge: &Edge| {
            let [x, y] = lemma.sides.map(|side| self.translate(edge, side, lemma.ty));
            let (goal, from) = (Fact { sides: [x?, y?], ..lemma }, flow.source(edge));
            let mut known = self.known_at(from, body.terminator(from))?;
            known.facts.insert_many(
                0,
                self.taught_by(edge).into_iter().chain(flow.retreats(edge).then_some(lemma)),
            );
            decide(&known, goal)
        };
        let edges = flow.predecessors(join);
        edges.len() <= MAX_EDGES
            && !flow.is_irreducible_entry(join)
            && edges.iter().all(|edge| holds_on(edge) == Some(true))
    }

    /// What `sum` will be once `edge` has been taken, unless it is computed after that.
    fn translate(self, edge: Edge, sum: Sum, ty: Type) -> Option<Sum> {
        let Graph { func, body, flow, .. } = self.graph;
        let (join, raw) = (flow.target(edge), Raw(body));
        let Some(value) = sum.base.map(Raw::value) else { return Some(sum) };
        match body.def(value) {
            ValueDef::Param(block, index) if block == join => {
                let argument = flow.argument(func, edge, index).as_value()?;
                Some(sum.with_base(Sum::of(&raw, raw.term(argument)), ty))
            }
            _ => body
                .home(value)
                .filter(|&home| home != join && flow.dominates(home, join))
                .map(|_| sum),
        }
    }

    fn taught_by(self, edge: Edge) -> Option<Fact> {
        let Graph { body, flow, .. } = self.graph;
        let branch = Some(body.terminator(flow.source(edge)))
            .filter(|&branch| body[branch].opcode == Opcode::Brif)?;
        Some(self.condition(branch)?.given(flow.index(edge) == 0))
    }

    /// What the tests that dominate `inst`, which is in `block`, have shown.
    fn known_at(self, block: Block, inst: Inst) -> Option<Known<'a>> {
        let Graph { body, flow, budget, .. } = self.graph;
        let mut facts = SmallVec::new();
        for above in core::iter::successors(Some(block), |&block| flow.idom(block)).take(MAX_BLOCKS)
        {
            let last = body.previous(if above == block { inst } else { body.terminator(above) });
            let insts = core::iter::successors(last.filter(|_| self.has_traps), |&inst| {
                body.previous(inst)
            });
            for trap in insts
                .take(MAX_INSTS)
                .filter(|&inst| matches!(body[inst].opcode, Opcode::Trapz | Opcode::Trapnz))
            {
                facts.extend(
                    self.condition(trap).map(|fact| fact.given(body[trap].opcode == Opcode::Trapz)),
                );
            }
            let edges = flow.predecessors(above);
            let mut entries =
                edges.iter().filter(|&&edge| !flow.dominates(above, flow.source(edge)));
            if edges.len() <= MAX_EDGES
                && let (Some(&edge), None) = (entries.next(), entries.next())
            {
                facts.extend(self.taught_by(edge));
            }
        }
        budget.try_spend(MAX_BLOCKS + facts.len()).then_some(Known { body, facts })
    }
}
