//! `layout`: arranges the flow graph so that Cranelift lays the likely path out straight.
//!
//! Cranelift emits blocks in reverse postorder, with the cold ones last, and its allocator guesses
//! how deep a loop is from that order. So this pass:
//!
//! - turns [`diamonds`] into `select`s, and drops the tests in front of [`tables`];
//! - turns small [`switches`] into a few tests;
//! - turns a branch to a block that only traps into a `trapz` or a `trapnz`;
//! - marks as cold each handler, and each block that only cold ones lead to or that leads only to them;
//! - makes a branch's way out of a loop its first successor, which Cranelift puts last; or its way
//!   round, which then takes one jump.
//!
//! **Soundness.** What a diamond's arms compute has no effect, so both may run. A table whose default is where
//! its guard went sends each index to the same place, and so does a search of its ranges. A conditional trap is the branch and the trap, with the trap's code and source
//! location. A branch whose successors are exchanged tests the opposite. Coldness is only a hint.
//!
//! **Termination and cost.** Seven walks over the blocks, which read only a few instructions of each.

mod diamonds;
mod switches;
mod tables;

use crate::context::{Context, Counter};
use crate::edit::straighten::straighten;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Inst, InstBuilder, InstructionData, Opcode, Value};
use cranelift_entity::SecondaryMap;
use diamonds::Diamond;
use memssa_ir::{BackEnd, Edge, Form, is_word};
use memssa_ssa::{Editor, Graph};
use switches::Switch;
use tables::Guard;

#[derive(Default)]
pub struct Layout {
    /// Each branch to a trap: its block, which successor traps, and whether the other has no other
    /// predecessor.
    guards: Vec<(Block, usize, bool)>,
    is_cold: SecondaryMap<Block, bool>,
    diamonds: Vec<Diamond>,
    table_guards: Vec<Guard>,
    switches: Vec<Switch>,
}

impl Layout {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if cx.survey.blocks == 1 {
            return;
        }
        cx.editor.require_flow();
        self.remove_branches(cx);
        self.lower_small_tables(cx);
        self.make_conditional_traps(cx);
        self.mark_cold_blocks(cx);
        for position in 0..cx.editor.flow().order().len() {
            let block = cx.editor.flow().order()[position];
            if is_misordered(cx.editor.graph(), block) && cx.log.allow(Counter::InvertedBranch) {
                let branch = cx.editor.terminator(block);
                let opposite = opposite(&mut cx.editor, branch);
                cx.editor.invert_branch(block, opposite);
            }
        }
    }

    fn remove_branches(&mut self, cx: &mut Context<'_>) {
        let graph = cx.editor.graph();
        for &block in graph.flow.order() {
            match graph.body[graph.body.terminator(block)].opcode {
                Opcode::Brif => self.diamonds.extend(Diamond::find(graph, block)),
                Opcode::BrTable => self.table_guards.extend(Guard::find(graph, block)),
                _ => {}
            }
        }
        if self.diamonds.is_empty() && self.table_guards.is_empty() {
            return;
        }
        self.diamonds.drain(..).for_each(|diamond| diamond.flatten(cx));
        self.table_guards.drain(..).for_each(|guard| guard.remove(cx));
        cx.editor.remove_unreachable_blocks();
        straighten(cx);
        cx.editor.require_flow();
    }

    fn lower_small_tables(&mut self, cx: &mut Context<'_>) {
        let graph = cx.editor.graph();
        if !graph.func.dfg.jump_tables.is_empty() {
            let heads = graph.flow.order().iter();
            self.switches.extend(heads.filter_map(|&head| Switch::find(graph, head)));
            self.switches.drain(..).for_each(|switch| switch.lower(cx));
            cx.editor.require_flow();
        }
    }

    fn make_conditional_traps(&mut self, cx: &mut Context<'_>) {
        let Graph { body, flow, .. } = cx.editor.graph();
        for &block in flow.order() {
            let branch = &body[body.terminator(block)];
            if let Form::Brif(targets) = branch.form
                && let Some(index) =
                    targets.iter().position(|&to| body[body.first(to)].opcode == Opcode::Trap)
                && is_word(body.ty(body.operand(branch, 0)))
                && cx.log.allow(Counter::ConditionalTrap)
            {
                self.guards.push((block, index, flow.predecessors(targets[1 - index]).len() == 1));
            }
        }
        if self.guards.is_empty() {
            return;
        }
        let editor = &mut cx.editor;
        // Guards come in chains, so a block may have been merged into the one before it.
        let mut merged = None;
        for (block, index, is_only_way) in self.guards.drain(..) {
            let block = merged.filter(|&(gone, _)| gone == block).map_or(block, |(_, into)| into);
            let (body, branch) = (editor.body(), editor.terminator(block));
            let Form::Brif(targets) = body[branch].form else { unreachable!("it was a `brif`") };
            let (tested, trap) = (body.operand(&body[branch], 0), body.first(targets[index]));
            let code = editor.func().dfg.insts[trap].trap_code().expect("a trap has a code");
            let ins = editor.ins_like(branch, trap);
            if index == 0 {
                ins.trapnz(tested, code)
            } else {
                ins.trapz(tested, code)
            };
            editor.keep_only_edge(block, 1 - index);
            let (next, layout) = (targets[1 - index], &editor.func().layout);
            if is_only_way && layout.is_cold(next) == layout.is_cold(block) {
                editor.merge_blocks(block);
                merged = Some((next, block));
            }
        }
        editor.remove_unreachable_blocks();
    }

    fn mark_cold_blocks(&mut self, cx: &mut Context<'_>) {
        let Graph { func, body, flow, .. } = cx.editor.graph();
        let (order, is_cold) = (&flow.order()[1..], &mut self.is_cold);
        is_cold.clear();
        is_cold.resize(flow.block_count());
        let ends_in = |block| body[body.terminator(block)].opcode;
        for &block in order.iter().rev() {
            let mut next = flow.successors(block).map(|edge| flow.target(edge));
            is_cold[block] = func.layout.is_cold(block)
                || ends_in(block) == Opcode::Trap
                || (next.len() > 0 && next.all(|next| is_cold[next]));
        }
        let unwinds = |edge: Edge| {
            let from = flow.source(edge);
            ends_in(from).is_call() && flow.index(edge) + 1 < flow.successors(from).len()
        };
        for &block in order {
            let is_rare = |&edge: &Edge| {
                is_cold[flow.source(edge)]
                    || unwinds(edge)
                    || flow.dominates(block, flow.source(edge))
            };
            is_cold[block] = is_cold[block] || flow.predecessors(block).iter().all(is_rare);
        }
        for (block, _) in is_cold.iter().filter(|&(_, &is_cold)| is_cold) {
            if !cx.editor.func().layout.is_cold(block) && cx.log.allow(Counter::ColdBlock) {
                cx.editor.mark_cold(block);
            }
        }
    }
}

/// Whether the successors of `block` had better change places, and can.
fn is_misordered(Graph { body, flow, .. }: Graph<'_>, block: Block) -> bool {
    let branch = &body[body.terminator(block)];
    let (Form::Brif(targets), Some(inner)) = (branch.form, flow.innermost(block)) else {
        return false;
    };
    let tested = body.operand(branch, 0);
    // Not every back end has the opposite of every comparison of floats.
    let has_opposite = match body.producer(tested).opcode {
        Opcode::Fcmp => body.target().back_end == BackEnd::X64,
        _ => is_word(body.ty(tested)),
    };
    let is_better = match flow.successors(block).position(|edge| flow.retreats(edge)) {
        Some(back) => back == 1,
        None => targets.map(|to| flow.contains(inner, to)) == [true, false],
    };
    is_better && has_opposite
}

/// Computes the opposite of what `branch` tests.
fn opposite(editor: &mut Editor<'_>, branch: Inst) -> Value {
    let body = editor.body();
    let tested = body.operand(&body[branch], 0);
    let ty = body.ty(tested);
    match body.def(tested).inst().map(|test| editor.func().dfg.insts[test]) {
        Some(InstructionData::IntCompare { cond, args: [x, y], .. }) => {
            editor.ins(branch).icmp(cond.complement(), x, y)
        }
        Some(InstructionData::FloatCompare { cond, args: [x, y], .. }) => {
            editor.ins(branch).fcmp(cond.complement(), x, y)
        }
        _ => {
            let zero = editor.ins(branch).iconst(ty, 0);
            editor.ins(branch).icmp(IntCC::Equal, tested, zero)
        }
    }
}
