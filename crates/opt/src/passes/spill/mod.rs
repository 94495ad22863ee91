//! `spill`: keeps in the frame the values for which there will be no register.
//!
//! ```text
//! v1 = ...                              v1 = ...; store v1, slot
//! loop { call f(); use v1 }     ==>     loop { call f(); v2 = load slot; use v2 }
//! ```
//!
//! Cranelift's allocator would spill them itself, but it stores a value again each time that it
//! gives up its register, changed or not, and it knows less of how often each block runs.
//!
//! The pass finds where each value [`lives`], and so where too many do. A parameter and its
//! arguments form one of the [`webs`] that share a cell, so an edge that changes nothing costs nothing.
//! The webs that are cheapest for the room that they make are then [`rewrite`]n. Where there is room
//! for all, so are those that live across a call and are seldom used: the allocator would give each a
//! register that must be saved and restored on every path through the function.
//!
//! **Soundness.** A value is stored where it is defined, and a parameter on each edge into its block.
//! Values share a cell only if no two of them are live at once, so at each use the cell still holds
//! the value. Nothing else has the slot's address. A loaded value hides how it was computed, so the pipeline
//! skips this pass if one that asks about memory is still to come.
//!
//! **Termination and cost.** Linear in the instructions, and in the blocks that each value lives
//! through, which the budget pays for. Without enough, nothing is spilled.

mod lives;
mod rewrite;
mod webs;

use crate::context::{Context, Counter};
use crate::cost::frequency::Frequencies;
use alloc::vec::Vec;
use cranelift_codegen::ir::Value;
use memssa_ir::BackEnd;

/// The allocator makes room as well in a smaller function, and in one with no loop.
const MIN_INSTS: usize = 160;
/// How many accesses are worth it, for each time that a value is in the way. It is so many because
/// the allocator, once it has split a value twice, keeps it in memory everywhere.
const MAX_COST: f32 = 100.0;
/// The instructions to save a register for the caller, move a value into it, and restore it.
const SAVED_REGISTER: f32 = 3.0;
/// More webs than this take turns in the saved registers, and their cells would make a large frame.
const MAX_SPARED: usize = 24;

#[derive(Default)]
pub struct Spiller {
    frequencies: Frequencies,
    lives: lives::Lives,
    webs: webs::Webs,
    /// The webs that might be spilled, each with its cost for the room that it makes.
    candidates: Vec<(f32, usize)>,
    chosen: Vec<usize>,
    rewriter: rewrite::Rewriter,
}

impl Spiller {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        let (target, func) = (cx.editor.target(), cx.editor.func());
        let is_known = matches!(target.back_end, BackEnd::X64 | BackEnd::Aarch64);
        // A debugger would lose the value.
        let is_watched = func.dfg.values_labels.is_some();
        if target.has_mid_end || !is_known || is_watched {
            return;
        }
        cx.editor.require_flow();
        let graph = cx.editor.graph();
        let is_large = cx.survey.insts >= MIN_INSTS && graph.flow.loops().len() > 0;
        // aarch64 saves two registers in one instruction.
        let spares = graph.body.call_count() > 0 && graph.body.target().back_end == BackEnd::X64;
        if !(is_large || spares) || !self.lives.compute(graph) {
            return;
        }
        let is_crowded = graph.flow.loops().len() > 0 && self.lives.measure(graph) && is_large;
        let crosses_call = |&value: &Value| self.lives.crosses_call(value);
        if !(is_crowded || (spares && self.lives.far.iter().any(crosses_call))) {
            return;
        }
        self.frequencies.compute(graph);
        self.webs.gather(graph, &self.lives, is_crowded);
        self.chosen.clear();
        if is_crowded {
            self.make_room(cx)
        } else {
            self.spare_saved_registers(cx)
        }
        if !self.chosen.is_empty() {
            self.rewriter.run(
                &mut cx.editor,
                &self.lives,
                &self.webs,
                &mut self.chosen,
                is_crowded,
            );
        }
    }

    /// Chooses the webs for which a register that calls leave alone would be dearer than a cell.
    fn spare_saved_registers(&mut self, cx: &mut Context<'_>) {
        let Self { frequencies, lives, webs, chosen, .. } = self;
        if webs.len() > MAX_SPARED {
            return;
        }
        let graph = cx.editor.graph();
        let is_cheap = |&web: &usize| webs.cost(graph, lives, frequencies, web) <= SAVED_REGISTER;
        chosen.extend((0..webs.len()).filter(is_cheap).filter(|_| cx.log.allow(Counter::Spilled)));
    }

    /// Chooses the webs that are cheapest for the room that they make.
    fn make_room(&mut self, cx: &mut Context<'_>) {
        let Self { frequencies, lives, webs, candidates, chosen, .. } = self;
        let graph = cx.editor.graph();
        candidates.clear();
        let relief = |lives: &lives::Lives, web| -> f32 {
            webs.members(web).iter().map(|&value| lives.relief(graph, frequencies, value)).sum()
        };
        for web in 0..webs.len() {
            let relief = relief(lives, web);
            if relief > 0.0 {
                candidates.push((webs.cost(graph, lives, frequencies, web) / relief, web));
            }
        }
        candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        for &(_, web) in candidates.iter().take_while(|&&(cost, _)| cost <= MAX_COST) {
            if webs.members(web).iter().any(|&value| lives.is_in_the_way(graph, value))
                && cx.log.allow(Counter::Spilled)
            {
                webs.members(web).iter().for_each(|&value| lives.release(graph, value));
                chosen.push(web);
            }
        }
    }
}
