//! `slots`: cuts private stack slots into pieces and turns each into SSA values.
//!
//! ```text
//! v1 = stack_addr ss0
//! store v0, v1+4            ==>     v2 -> v0
//! v2 = load.i32 v1+4
//! ```
//!
//! A round has three steps. Copies and fills, whether libcalls or a load and a store, are [`split`]
//! along the fields that are used at either end, so that they hold no field in memory. Each slot is
//! then cut into [`pieces`], and the accesses to those are [`rewrite`]n. Bytes that are indexed by
//! a variable or lent to a callee stay in memory, and the slot's other bytes still go. A slot
//! that escapes only in [`dead_ends`] is first parted from them.
//!
//! **Soundness.** Every access to a private slot is known, with a constant offset or a range, and
//! no trap or call can see the slot. An access inside a slot cannot trap, whatever its flags. Bytes
//! that were never written read as zero.
//!
//! **Termination and cost.** A round is linear, apart from placing parameters, which the budget
//! pays for. Promoting a slot may free another whose address it held, and only then is there
//! another round, also paid for. Long [`chains`] of such slots are followed in one step.

mod chains;
mod dead_ends;
mod pieces;
mod rewrite;
mod split;
mod uses;

pub use uses::{Extent, extent};

use crate::pipeline::Context;
use crate::variables::Variables;

#[derive(Default)]
pub struct Promotion {
    uses: uses::Uses,
    splitter: split::Splitter,
    pieces: pieces::Pieces,
    variables: Variables,
}

impl Promotion {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        for round in 0.. {
            cx.editor.require_slots();
            if dead_ends::run(cx) {
                cx.editor.require_slots();
            }
            if !self.uses.collect(cx.editor.graph()) {
                return;
            }
            if self.splitter.run(cx, &self.uses) {
                cx.editor.require_slots();
                self.uses.collect(cx.editor.graph());
            }
            if !self.pieces.cut(cx, &self.uses, &mut self.variables) {
                return;
            }
            let held_addresses = rewrite::run(cx, &self.uses, &self.pieces, &mut self.variables);
            let budget = &mut cx.editor.analysis.walker.budget;
            if !held_addresses || !budget.try_spend(cx.survey.insts) {
                return;
            }
            if round == 2 {
                chains::follow(cx);
            }
        }
    }
}
