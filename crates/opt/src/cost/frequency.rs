//! How often each block runs, for each call of the function, guessed from the shape of the code.

use cranelift_codegen::ir::Block;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_entity::SecondaryMap;
use memssa_ir::{Edge, Form};
use memssa_ssa::Graph;

/// How often a loop is taken to go round.
const TRIPS: f32 = 8.0;
/// The chance of going to a cold block.
const COLD: f32 = 1.0 / 1024.0;
/// The chance that two values are equal, or that one is negative.
const SPECIAL_CASE: f32 = 0.375;
/// The limits within which no sum of frequencies overflows or vanishes.
const RANGE: (f32, f32) = (1e-9, 1e18);

#[derive(Default)]
pub struct Frequencies(SecondaryMap<Block, f32>);

impl core::ops::Index<Block> for Frequencies {
    type Output = f32;

    #[inline]
    fn index(&self, block: Block) -> &f32 {
        &self.0[block]
    }
}

impl Frequencies {
    /// Takes one walk over the blocks, in which each comes after all that lead forward to it.
    pub fn compute(&mut self, graph: Graph<'_>) {
        let flow = graph.flow;
        self.0.clear();
        self.0.resize(flow.block_count());
        for &block in flow.order() {
            let once = match flow.idom(block) {
                None => 1.0,
                // However a loop is left, it is left as often as it is entered.
                Some(idom) => match flow.innermost(idom).filter(|&l| !flow.contains(l, block)) {
                    Some(left) => self.0[block].min(self.0[flow.header(left)] / TRIPS),
                    None => self.0[block].min(self.0[idom]),
                },
            };
            let own = if flow.is_cycle_entry(block) { once * TRIPS } else { once };
            self.0[block] = own.clamp(RANGE.0, RANGE.1);
            let first = flow.successors(block).next().map(|edge| chance(graph, edge));
            let is_brif = matches!(graph.body[graph.body.terminator(block)].form, Form::Brif(_));
            for (index, edge) in flow.successors(block).enumerate() {
                if !flow.retreats(edge) {
                    let share = match (first, index) {
                        (Some(first), 0) => first,
                        (Some(first), _) if is_brif => 1.0 - first,
                        _ => chance(graph, edge),
                    };
                    self.0[flow.target(edge)] += self.0[block] * share;
                }
            }
        }
    }
}

/// The chance that the branch which `edge` leaves takes it.
pub fn chance(Graph { func, body, flow, .. }: Graph<'_>, edge: Edge) -> f32 {
    let from = flow.source(edge);
    let branch = &body[body.terminator(from)];
    let is_cold = |block| func.layout.is_cold(block) && !func.layout.is_cold(from);
    let targets = match branch.form {
        Form::Jump(_) => return 1.0,
        Form::Brif(targets) => targets,
        _ if is_cold(flow.target(edge)) => return COLD,
        _ if branch.opcode.is_call() => return 1.0,
        _ => return 1.0 / flow.successors(from).len() as f32,
    };
    let leaves = |block| flow.innermost(from).is_some_and(|inner| !flow.contains(inner, block));
    let test = body.producer(body.operand(branch, 0));
    let is_zero = || body.constant(body.operand(test, 1)) == Some(0);
    let first = match (targets.map(is_cold), targets.map(leaves), test.form) {
        ([true, false], ..) => COLD,
        ([false, true], ..) => 1.0 - COLD,
        (_, [true, false], _) => 1.0 / TRIPS,
        (_, [false, true], _) => 1.0 - 1.0 / TRIPS,
        (.., Form::Compare(IntCC::Equal)) => SPECIAL_CASE,
        (.., Form::Compare(IntCC::NotEqual)) => 1.0 - SPECIAL_CASE,
        (.., Form::Compare(IntCC::SignedLessThan)) if is_zero() => SPECIAL_CASE,
        (.., Form::Compare(IntCC::SignedGreaterThanOrEqual)) if is_zero() => 1.0 - SPECIAL_CASE,
        _ => 0.5,
    };
    if flow.index(edge) == 0 { first } else { 1.0 - first }
}
