//! Copies a small innermost loop, where that frees its later iterations of some work.
//!
//! *Peeling* runs the first iteration in a copy. A load, a trap or an exit that every iteration
//! passes, with the same operands, has then been passed already, whatever checks came before it.
//! *Unswitching* tests an unchanging condition once, and has a loop for either outcome.

use super::preheader;
use super::summary::Summaries;
use crate::context::{Context, Counter, Note};
use crate::cost::growth;
use crate::edit::duplicate::{self, Duplicator};
use crate::edit::recipe::{Recipe, move_recipe, recipe};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};
use memssa_ir::{Effect, Form, Loop, branches};
use memssa_ssa::{Editor, Graph, RawView, Walker};
use smallvec::SmallVec;

/// The most instructions that are copied, and the most for each one that an iteration is spared.
const MAX_INSTS: usize = 80;
const INSTS_PER_GAIN: usize = 24;
const MAX_BLOCKS: usize = 12;

type Blocks = SmallVec<[Block; MAX_BLOCKS]>;

struct Plan {
    before: Block,
    blocks: Blocks,
    kind: Kind,
}

enum Kind {
    /// What the later iterations do without, each with the successor to take if it is a branch.
    Peel(SmallVec<[(Inst, usize); 8]>),
    /// The block of the branch, and how to compute its condition.
    Unswitch(Block, Recipe),
}

#[derive(Default)]
pub struct Copier {
    plans: Vec<Plan>,
    /// Instructions to remove once SSA form is mended, each with the value of its copy.
    freed: Vec<(Inst, Option<Value>)>,
    duplicator: Duplicator,
}

impl Copier {
    /// Says whether it copied any loop.
    pub fn run(&mut self, cx: &mut Context<'_>, summaries: &mut Summaries) -> bool {
        let may_unswitch = !cx.survey.has_spectre_guards;
        let (graph, walker) = cx.editor.memory();
        let loops = graph.flow.loops().filter(|&this| graph.flow.is_innermost(this));
        self.plans
            .extend(loops.filter_map(|this| plan(graph, walker, summaries, this, may_unswitch)));
        if self.plans.is_empty() {
            return false;
        }
        for plan in core::mem::take(&mut self.plans) {
            let counter = if matches!(plan.kind, Kind::Peel(_)) {
                Counter::PeeledLoop
            } else {
                Counter::UnswitchedLoop
            };
            if self.duplicator.make_room(&mut cx.editor) && cx.log.allow(counter) {
                self.apply(&mut cx.editor, &plan);
            }
        }
        self.duplicator.mend(&mut cx.editor);
        for (inst, copy) in self.freed.drain(..) {
            cx.log.note(inst, Note::Rewritten(Counter::HoistedLoad));
            match copy {
                Some(value) => cx.editor.replace(inst, &[value]),
                None => cx.editor.remove(inst),
            }
        }
        true
    }

    fn apply(&mut self, editor: &mut Editor<'_>, plan @ Plan { before, blocks, kind }: &Plan) {
        match kind {
            Kind::Peel(freed) => {
                self.copy_blocks(editor, plan, freed);
                for &(inst, stays) in freed {
                    if let (Form::Brif(_), Some(block)) =
                        (editor.body()[inst].form, editor.body().block(inst))
                    {
                        editor.keep_only_edge(block, stays);
                    }
                }
            }
            Kind::Unswitch(block, recipe) => {
                move_recipe(editor, recipe, editor.terminator(*before));
                let condition = editor.body().operand(&editor.body()[editor.terminator(*block)], 0);
                let arguments =
                    branches(editor.func(), *before)[0].args(&editor.func().dfg.value_lists);
                editor.add_edge(
                    *before,
                    condition,
                    blocks[0],
                    &arguments.collect::<SmallVec<[_; 8]>>(),
                );
                let copies = self.copy_blocks(editor, plan, &[]);
                for (from, index) in edges_to(editor, &copies, blocks[0]) {
                    editor.retarget(from, index, copies[0]);
                }
                let at = blocks.iter().position(|other| other == block).expect("it is in the loop");
                editor.keep_only_edge(copies[at], 0);
                editor.keep_only_edge(*block, 1);
            }
        }
    }

    /// Copies the loop for the first edge of its preheader. The back edges still go to the original.
    fn copy_blocks(
        &mut self,
        editor: &mut Editor<'_>,
        plan: &Plan,
        freed: &[(Inst, usize)],
    ) -> Blocks {
        let mut copies = Blocks::new();
        for &block in &plan.blocks {
            let mut edges = edges_to(editor, &copies, block);
            // A copy is cold if the block that it is made for is.
            edges.sort_by_key(|&(from, _)| editor.func().layout.is_cold(from));
            let (from, index) = edges.first().copied().unwrap_or((plan.before, 0));
            let copy = self.duplicator.copy(editor, from, index);
            edges.iter().skip(1).for_each(|&(from, index)| editor.retarget(from, index, copy));
            copies.push(copy);
            let body = editor.body();
            let own = freed.iter().filter(|&&(inst, _)| {
                body.block(inst) == Some(block) && body[inst].effect != Effect::Branch
            });
            self.freed.extend(own.map(|&(inst, _)| {
                (inst, body[inst].result.map(|value| self.duplicator.copy_of(value)))
            }));
        }
        copies
    }
}

/// The edges from `blocks` to `to`.
fn edges_to(editor: &Editor<'_>, blocks: &[Block], to: Block) -> SmallVec<[(Block, usize); 4]> {
    let func = editor.func();
    let edges = blocks
        .iter()
        .flat_map(|&from| (0..branches(func, from).len()).map(move |index| (from, index)));
    edges
        .filter(|&(from, index)| branches(func, from)[index].block(&func.dfg.value_lists) == to)
        .collect()
}

fn plan(
    graph: Graph<'_>,
    walker: &mut Walker,
    summaries: &mut Summaries,
    this: Loop,
    may_unswitch: bool,
) -> Option<Plan> {
    let Graph { func, body, flow, budget, .. } = graph;
    let (before, header) = (preheader(graph, this)?, flow.header(this));
    let blocks: Blocks = flow.blocks(this).take(MAX_BLOCKS).collect();
    if blocks.len() == MAX_BLOCKS || func.layout.is_cold(header) {
        return None;
    }
    let mut size = 0;
    for &block in &blocks {
        let is_plain = body[body.terminator(block)].opcode != Opcode::BrTable
            && (block == header || !flow.is_cycle_entry(block));
        size += duplicate::cost(graph, block, MAX_INSTS - size, true).filter(|_| is_plain)?;
    }
    let latches = flow.predecessors(header).iter().filter(|&&edge| flow.retreats(edge));
    let is_always_run =
        |&block: &Block| latches.clone().all(|&edge| flow.dominates(block, flow.source(edge)));
    let always: Blocks = blocks.iter().copied().filter(is_always_run).collect();
    if size * growth::OPERATION > budget.room() {
        return None;
    }

    let freed = repeated(graph, walker, summaries, this, &always);
    let kind = if size <= INSTS_PER_GAIN * freed.len() {
        Kind::Peel(freed)
    } else {
        always.iter().filter(|_| may_unswitch && size <= INSTS_PER_GAIN).find_map(|&block| {
            let branch = &body[body.terminator(block)];
            let stays = matches!(branch.form, Form::Brif(arms) if arms.iter().all(|&to| flow.contains(this, to) && !func.layout.is_cold(to)));
            Some(Kind::Unswitch(block, stays.then(|| recipe(graph, this, body.operand(branch, 0)))??))
        })?
    };
    Some(Plan { before, blocks, kind })
}

/// The loads, traps and exits in `blocks`, which every iteration runs, that always do the same.
fn repeated(
    graph: Graph<'_>,
    walker: &mut Walker,
    summaries: &mut Summaries,
    this: Loop,
    blocks: &[Block],
) -> SmallVec<[(Inst, usize); 8]> {
    let Graph { func, body, flow, oracle, budget, .. } = graph;
    let (mut fixed, mut freed) = (SmallVec::<[Value; 16]>::new(), SmallVec::new());
    for (inst, op) in blocks.iter().flat_map(|&block| body.ops(block)) {
        let is_fixed = |value| {
            fixed.contains(&value)
                || body.home(value).is_some_and(|home| !flow.contains(this, home))
        };
        if op.has_more_results || !body.operands(func, inst).all(is_fixed) {
            continue;
        }
        match (op.effect, op.form) {
            (Effect::Pure, _) => {}
            (Effect::Trap, _) => freed.push((inst, 0)),
            (Effect::Load, _) => {
                let transfer = body.transfer(inst);
                let location =
                    walker.locate(graph, &mut RawView(graph), &oracle.place_of(&transfer));
                if summaries.loops[this].written.meets(oracle, &walker.addresses, &location)
                    || !summaries.pressure.claim(graph, budget, this, body.ty(transfer.value))
                {
                    continue;
                }
                freed.push((inst, 0));
            }
            (_, Form::Brif(arms)) => match arms.map(|to| flow.contains(this, to)) {
                [true, true] => {}
                [first, _] => freed.push((inst, usize::from(!first))),
            },
            _ => continue,
        }
        fixed.extend(op.result.expand());
    }
    freed
}
