//! Makes each constant, and each fixed address, again where a register is needed for it.
//!
//! A copy serves the users that follow it closely in its block, with no call between. In a loop, a
//! constant is made before the loop instead, if there is a register to keep it in.

use super::Placer;
use crate::context::{Context, Counter};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_ir::{BackEnd, Effect, Form, Loop, Map, recycle};

/// How many instructions one copy may live across.
const REACH: u32 = 12;
/// The same for the original, which is not worth copying for less.
const CLOSE: u32 = 3;

#[derive(Default)]
pub struct Constants {
    /// The constants that the instruction in hand needs in registers.
    pub wanted: Vec<Value>,
    /// What stands for each of them there.
    chosen: SecondaryMap<Value, PackedOption<Value>>,
    /// The latest copy of each constant, which may yet move up to serve another user.
    copies: SecondaryMap<Value, PackedOption<Value>>,
    hoisted: Map<(Loop, Value), Value>,
}

impl Constants {
    pub fn clear(&mut self) {
        self.copies.clear();
        recycle(&mut self.hoisted);
    }
}

impl Placer {
    /// Gives `user`, which stands with `anchor`, the constants that it wants.
    pub(super) fn supply_constants(&mut self, cx: &mut Context<'_>, user: Inst, anchor: Inst) {
        let mut has_changed = false;
        for at in 0..self.constants.wanted.len() {
            let constant = self.constants.wanted[at];
            if self.constants.chosen[constant].is_none() {
                let chosen = self.supply(cx, constant, user, anchor).unwrap_or(constant);
                self.usage[chosen].count = 1;
                self.constants.chosen[constant] = chosen.into();
                has_changed |= chosen != constant;
            }
        }
        let Constants { wanted, chosen, .. } = &mut self.constants;
        if has_changed {
            cx.editor.map_uses(user, |value| chosen[value].expand().unwrap_or(value));
        }
        wanted.drain(..).for_each(|constant| chosen[constant] = None.into());
    }

    /// A copy of `constant` for `user`, unless the original will do.
    fn supply(
        &mut self,
        cx: &mut Context<'_>,
        constant: Value,
        user: Inst,
        anchor: Inst,
    ) -> Option<Value> {
        let body = cx.editor.body();
        // Cranelift removes a parameter that always has this value, and may then need it to be there.
        if body[user].opcode.is_branch() && body.target().needs_users(body, body.producer(constant))
        {
            return None;
        } else if let Some(hoisted) = self.supply_before_loop(cx, constant, user) {
            return Some(hoisted);
        }
        let body = cx.editor.body();
        let (original, here) = (body.def(constant).inst()?, self.positions[anchor]);
        let is_near = |inst: Inst| {
            let there = self.positions[inst];
            body.block(inst) == body.block(user)
                && there.calls == here.calls
                && there.rank.abs_diff(here.rank) <= REACH
        };
        if is_near(original) && here.rank.abs_diff(self.positions[original].rank) <= CLOSE {
            return None;
        }
        let copy = self.constants.copies[constant].expand();
        let shared = copy
            .and_then(|copy| body.def(copy).inst())
            .filter(|&inst| is_near(inst) && self.positions[inst].rank > here.rank);
        // An argument has a register of its own to be made in.
        let shared = shared.filter(|_| !matches!(body[user].effect, Effect::Call | Effect::Bulk));
        if !cx.log.allow(Counter::Remade) {
            return None;
        }
        let (inst, copy) = match (shared, copy) {
            (Some(inst), Some(copy)) => {
                cx.editor.move_before(inst, user);
                (inst, copy)
            }
            _ => {
                let copy = cx.editor.repeat_before(original, user);
                (cx.editor.body().def(copy).inst()?, copy)
            }
        };
        self.positions[inst] = here;
        self.constants.copies[constant] = copy.into();
        Some(copy)
    }

    fn supply_before_loop(
        &mut self,
        cx: &mut Context<'_>,
        constant: Value,
        user: Inst,
    ) -> Option<Value> {
        let graph = cx.editor.graph();
        let (body, block) = (graph.body, graph.body.block(user)?);
        let inner = graph.flow.innermost(block)?;
        // A small constant is as quick as a move, and on x86-64 never worth one of its few registers.
        let is_better_remade = body[user].effect == Effect::Branch
            || body[user].opcode.is_call()
            || body.target().back_end == BackEnd::X64;
        let is_cheap = match body.producer(constant).form {
            Form::Constant(bits) => bits >> 32 == 0 || !bits >> 31 == 0,
            form => matches!(form, Form::Slot(..)),
        };
        if is_better_remade && is_cheap {
            return None;
        } else if let Some(&hoisted) = self.constants.hoisted.get(&(inner, constant)) {
            return Some(hoisted);
        }
        let before = self.entrance(graph, inner, block)?;
        let original = body.def(constant).inst()?;
        if !self.pressure.claim(graph, graph.budget, inner, body.ty(constant))
            || !cx.log.allow(Counter::Hoisted)
        {
            return None;
        }
        let hoisted = cx.editor.repeat_before(original, self.head(before));
        self.constants.hoisted.insert((inner, constant), hoisted);
        Some(hoisted)
    }
}
