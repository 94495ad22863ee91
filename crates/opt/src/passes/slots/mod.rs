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
//! a variable or passed to a callee stay in memory, and the slot's other bytes still go. A slot
//! that escapes only in [`dead_ends`] is first parted from them, as is one that only [`rare`] paths
//! lend. [`choices`] between addresses become choices between values. A slot that is emptied loses
//! its addresses. The [`pinned`] register is read once for as long as nothing changes it.
//!
//! **Soundness.** Every access to a private slot is known, with a constant offset or a range, and
//! no trap or call can see the slot. An access inside a slot cannot trap, whatever its flags. Bytes
//! that were never written read as zero.
//!
//! **Termination and cost.** A round is linear, apart from placing parameters, which the budget
//! pays for. Promoting a slot may free another whose address it held, and only then is there
//! another round, also paid for. So is all growth: bytes stay in memory, and a libcall stays whole,
//! where there is no room for what would replace them. Long [`chains`] of such slots are followed in one step.

mod chains;
mod choices;
mod dead_ends;
mod marks;
mod pieces;
mod pinned;
mod rare;
mod rewrite;
mod split;
mod stand_in;
mod uses;

use crate::context::Context;
use crate::edit::variables::Variables;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::SecondaryMap;
use memssa_ssa::{Editor, Graph};

#[derive(Default)]
pub struct Promotion {
    uses: uses::Uses,
    splitter: split::Splitter,
    pieces: pieces::Pieces,
    variables: Variables,
    /// The scan of the slots in which the last round left nothing to do.
    settled: u64,
    in_use: SecondaryMap<StackSlot, bool>,
}

impl Promotion {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        pinned::run(cx);
        for round in 0.. {
            cx.editor.require_escapes();
            if cx.editor.oracle().escapes.scans() != self.settled {
                choices::run(cx);
            }
            let slots = cx.editor.oracle().escapes;
            if slots.users().is_empty() || slots.scans() == self.settled {
                return;
            }
            if dead_ends::run(cx) {
                cx.editor.require_escapes();
            }
            self.settled = cx.editor.oracle().escapes.scans();
            if !self.uses.collect(cx.editor.graph()) {
                return;
            }
            if rare::run(cx, &self.uses) {
                cx.editor.require_escapes();
                self.uses.collect(cx.editor.graph());
            }
            let old_insts = cx.editor.func().dfg.num_insts();
            if self.splitter.run(cx, &self.uses) {
                cx.editor.require_escapes();
                self.uses.collect(cx.editor.graph());
                self.settled = cx.editor.oracle().escapes.scans();
            }
            if !self.pieces.cut(cx, &self.uses, old_insts, &mut self.variables) {
                return;
            }
            let held_addresses = rewrite::run(cx, &self.uses, &self.pieces, &mut self.variables);
            self.remove_addresses(&mut cx.editor);
            let budget = cx.editor.budget();
            if !held_addresses || !budget.try_spend(cx.survey.insts) {
                return;
            }
            if round == 2 {
                chains::follow(cx);
            }
        }
    }

    /// Removes the addresses of the private slots that have no users left, which spares every later
    /// pass from reading them.
    fn remove_addresses(&mut self, editor: &mut Editor<'_>) {
        let Graph { func, body, oracle, .. } = editor.graph();
        self.in_use.clear();
        self.in_use.resize(func.sized_stack_slots.len());
        for &user in oracle.escapes.users() {
            for address in
                body.operands(func, user).filter_map(|value| oracle.escapes.derived(value))
            {
                self.in_use[address.slot] = true;
            }
        }
        for at in 0..oracle.escapes.definitions().len() {
            let slots = editor.oracle().escapes;
            let (inst, slot) = slots.definitions()[at];
            let is_needed = !slots.is_private(slot) || self.in_use[slot] || slots.is_compared(slot);
            if !is_needed && editor.body().block(inst).is_some() {
                editor.remove(inst);
            }
        }
    }
}
