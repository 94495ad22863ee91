//! `thread`: sends an edge straight to where a branch would take it, and merges straight-line blocks.
//!
//! ```text
//! brif v1, block1, block2(v0)    ; v0 = iconst 0
//! block2(v2: i8):                            ==>     brif v1, block1, block4
//!     brif v2, block3, block4
//! ```
//!
//! A flag or an enum's tag that lived in a slot becomes a parameter that is constant on each edge.
//! While the paths meet at its test, no store on one of them dominates the loads after it, and every
//! field of every variant is live there. So a small block of pure instructions whose branch an
//! edge decides is copied for that edge, and the copy jumps.
//!
//! **Soundness.** The copy does what the original would have done on that edge. Loop headers are
//! not copied, so no cycle gains an entry.
//!
//! **Termination and cost.** An edge is followed through at most [`MAX_HOPS`] blocks, each of
//! bounded size, and copies are paid for from an allowance in proportion to the function.

use crate::context::{Context, Counter};
use crate::edit::duplicate;
use crate::edit::duplicate::Duplicator;
use crate::edit::fold::{fold, fold_unary, holds};
use crate::edit::straighten::straighten;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Opcode, Value};
use cranelift_entity::SecondaryMap;
use memssa_ir::{Body, Form, branches};
use memssa_ssa::Graph;
use smallvec::SmallVec;

const MAX_HOPS: usize = 6;
const MAX_INSTS: usize = 6;
const MAX_PARAMS: usize = 32;

/// The values that are constant on one path.
#[derive(Default)]
struct Constants(SmallVec<[(Value, u64); 16]>);

impl Constants {
    fn get(&self, body: &Body, value: Value) -> Option<u64> {
        let value = body.resolve(value);
        self.0
            .iter()
            .find(|known| known.0 == value)
            .map(|known| known.1)
            .or_else(|| body.constant(value))
    }

    /// Takes successor `index` of `from` and runs the block there. Gives that block and the
    /// successor that it takes, if it has constant parameters and they decide that.
    fn step(&mut self, graph: Graph<'_>, from: Block, index: usize) -> Option<(Block, usize)> {
        let Graph { func, body, flow, .. } = graph;
        let (dfg, call) = (&func.dfg, branches(func, from)[index]);
        let block = call.block(&dfg.value_lists);
        // No block on a path is met twice, so no parameter here is an argument too.
        for (argument, &param) in call.args(&dfg.value_lists).zip(dfg.block_params(block)) {
            if let Some(bits) = argument.as_value().and_then(|value| self.get(body, value)) {
                self.0.push((param, bits));
            }
        }
        self.0.first()?;
        for (_, op) in body.ops(block) {
            let get = |index| self.get(body, body.operand(op, index));
            let ty = || body.ty(body.operand(op, 0));
            let bits = match (op.form, op.opcode) {
                (Form::Jump(_), _) => return Some((block, 0)),
                (Form::Brif(_), _) => return Some((block, usize::from(get(0)? == 0))),
                (_, Opcode::BrTable) => {
                    let case = (get(0)? as usize).saturating_add(1);
                    return Some((
                        block,
                        if case < flow.successors(block).len() { case } else { 0 },
                    ));
                }
                (Form::Unary, opcode) => {
                    get(0).and_then(|x| fold_unary(opcode, ty(), x)).map(|bits| bits as u64)
                }
                (Form::Binary, opcode) => {
                    get(0).zip(get(1)).and_then(|(x, y)| fold(opcode, ty(), x, y))
                }
                (Form::Compare(condition), _) => {
                    get(0).zip(get(1)).map(|(x, y)| holds(condition, ty(), x, y).into())
                }
                (_, Opcode::Select) => get(0).and_then(|bits| get(if bits != 0 { 1 } else { 2 })),
                _ => None,
            };
            if let (Some(bits), Some(result)) = (bits, op.result.expand()) {
                let ty = body.ty(result);
                self.0.extend(
                    (ty.is_int() && ty.bits() <= 64)
                        .then(|| (result, bits & u64::MAX >> (64 - ty.bits()))),
                );
            }
        }
        None
    }
}

#[derive(Default)]
pub struct Threader {
    /// What each block that may be copied costs to copy.
    costs: SecondaryMap<Block, Option<u8>>,
    /// Edges, each with the successor to take in each block that is copied for it.
    paths: Vec<(Block, usize, SmallVec<[u32; MAX_HOPS]>)>,
    duplicator: Duplicator,
}

impl Threader {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if cx.survey.blocks == 1 {
            return;
        }
        // A guard's condition must not come to depend on the path taken to it.
        if !cx.survey.has_spectre_guards {
            cx.editor.require_flow();
            self.find_paths(cx.editor.graph(), cx.survey.insts / 4 + 32);
            self.copy_paths(cx);
        }
        straighten(cx);
    }

    fn find_paths(&mut self, graph: Graph<'_>, mut allowance: usize) {
        let Graph { func, body, flow, .. } = graph;
        self.costs.clear();
        self.costs.resize(flow.block_count());
        let mut cost = |block| {
            *self.costs[block].get_or_insert_with(|| {
                let fits = !flow.is_cycle_entry(block) && body.param_count(block) <= MAX_PARAMS;
                let cost = fits.then(|| duplicate::cost(graph, block, MAX_INSTS, false));
                cost.flatten().map_or(u8::MAX, |cost| cost as u8)
            })
        };
        for &join in flow.order() {
            if flow.predecessors(join).len() < 2
                || body.param_count(join) == 0
                || cost(join) == u8::MAX
            {
                continue;
            }
            for &edge in flow.predecessors(join) {
                let (mut constants, mut taken) = (Constants::default(), SmallVec::new());
                let (mut at, mut total, mut decided) =
                    ((flow.source(edge), flow.index(edge)), 0, (0, 0));
                while taken.len() < MAX_HOPS {
                    let next = cost(branches(func, at.0)[at.1].block(&func.dfg.value_lists));
                    let Some(step) =
                        (next != u8::MAX).then(|| constants.step(graph, at.0, at.1)).flatten()
                    else {
                        break;
                    };
                    (at, total) =
                        (step, total + usize::from(next) + 1 + branches(func, step.0).len() / 8);
                    taken.push(at.1 as u32);
                    if branches(func, at.0).len() > 1 {
                        decided = (taken.len(), total);
                    }
                }
                if decided.0 > 0 && decided.1 <= allowance {
                    allowance -= decided.1;
                    taken.truncate(decided.0);
                    self.paths.push((flow.source(edge), flow.index(edge), taken));
                }
            }
        }
    }

    /// Paths are copied in block order, so the edges further along each are still the original ones.
    fn copy_paths(&mut self, cx: &mut Context<'_>) {
        if self.paths.is_empty() {
            return;
        }
        for (mut from, mut index, taken) in self.paths.drain(..) {
            let is_possible = self.duplicator.make_room(&mut cx.editor)
                && cx.editor.func().layout.is_block_inserted(from);
            if !is_possible || !cx.log.allow(Counter::ThreadedEdge) {
                continue;
            }
            for successor in taken {
                (from, index) = (self.duplicator.copy(&mut cx.editor, from, index), 0);
                cx.editor.keep_only_edge(from, successor as usize);
            }
        }
        self.duplicator.mend(&mut cx.editor);
    }
}
