//! The walk backwards, which knows all the uses of an instruction when it comes to it.

use super::{MAX_CLIMB, Placer, Usage, floats};
use crate::context::{Context, Counter};
use crate::cost::absorption::{is_absorbed, takes_memory};
use crate::cost::pressure::is_remade;
use cranelift_codegen::ir::{Block, Inst, InstructionData, MemFlagsData, Opcode, Value};
use memssa_ir::{Effect, is_word};
use memssa_ssa::Graph;

impl Placer {
    pub(super) fn schedule(&mut self, cx: &mut Context<'_>, block: Block) {
        let inner = cx.editor.flow().innermost(block);
        let mut next = Some(cx.editor.terminator(block));
        while let Some(inst) = next {
            let body = cx.editor.body();
            let op = &body[inst];
            next = body.previous(inst);
            let (mut user, mut anchor) = (inst, inst);
            if let (Some(result), Effect::Pure | Effect::Load) = (op.only_result(), op.effect) {
                let (usage, floats) = (self.usage[result], floats(op));
                if floats && usage.count == 0 && cx.log.allow(Counter::Unused) {
                    cx.editor.remove(inst);
                    continue;
                } else if is_remade(op) {
                    continue;
                } else if !floats {
                    anchor = self.sink_load(cx, inst, usage).unwrap_or(inst);
                } else if let Some((recipe, before)) =
                    inner.and_then(|inner| self.plan_hoist(cx.editor.graph(), inst, inner))
                    && cx.log.allow(Counter::Hoisted)
                {
                    // They are visited where they are going.
                    while next.is_some_and(|next| recipe.contains(&next)) {
                        next = next.and_then(|next| cx.editor.body().previous(next));
                    }
                    recipe.into_iter().for_each(|inst| self.hoist(cx, inst, before));
                    continue;
                } else {
                    anchor = self.sink(cx, inst, block, usage).unwrap_or(inst);
                    user = self.hide(cx, inst, anchor, usage).unwrap_or(inst);
                }
            }
            self.note_uses(cx, user, anchor);
        }
    }

    /// Notes the uses that `inst` makes, which now stands with `anchor`.
    #[inline(always)]
    fn note_uses(&mut self, cx: &mut Context<'_>, inst: Inst, anchor: Inst) {
        let graph @ Graph { func, body, .. } = cx.editor.graph();
        let op = &body[inst];
        let is_shared = op.only_result().is_some_and(|result| self.usage[result].is_shared);
        // A load that is folded in turn cannot absorb the address of a slot.
        let is_folded_load =
            op.opcode == Opcode::Load && op.result.map(|v| self.usage[v].may_fold) == Some(true);
        for (index, value) in body.operands(func, inst).enumerate() {
            let producer = body.producer(value);
            let is_absorbed = is_absorbed(body, op, index, producer);
            if !is_remade(producer) {
                let usage = self.note_use(graph, value, inst, anchor);
                usage.needs_register |= !is_absorbed;
                usage.absorbed = usage.absorbed.saturating_add(is_absorbed.into());
                usage.is_shared |= is_shared;
                usage.may_fold = !usage.is_shared && takes_memory(body, op);
            } else if is_absorbed && !is_folded_load {
                self.usage[value].count = 1;
            } else {
                self.constants.wanted.push(value);
            }
        }
        if body.may_pass_values(op) {
            self.note_passed(graph, inst);
        }
        if !self.constants.wanted.is_empty() {
            self.supply_constants(cx, inst, anchor);
        }
    }

    /// Notes the uses on the edges of `branch`.
    fn note_passed(&mut self, graph @ Graph { func, body, .. }: Graph<'_>, branch: Inst) {
        body.for_each_passed(func, branch, &mut |value| {
            if is_remade(body.producer(value)) {
                self.constants.wanted.push(value);
            } else {
                let usage = self.note_use(graph, value, branch, branch);
                (usage.needs_register, usage.may_fold) = (true, false);
            }
        });
    }

    #[inline(always)]
    fn note_use(&mut self, graph: Graph<'_>, value: Value, user: Inst, anchor: Inst) -> &mut Usage {
        let Usage { count, anchor: old, .. } = self.usage[value];
        let anchor = match count {
            0 => Some(anchor),
            _ => old.expand().and_then(|old| self.earlier(graph, old, anchor)),
        };
        let usage = &mut self.usage[value];
        if count == 0 {
            usage.last_user = user.into();
        }
        (usage.count, usage.anchor) = (count.saturating_add(1), anchor.into());
        usage.is_shared |= count > 0;
        usage
    }

    /// The latest instruction that comes no later than either, if it is not far to find.
    #[inline]
    fn earlier(&self, Graph { body, flow, .. }: Graph<'_>, a: Inst, b: Inst) -> Option<Inst> {
        let (first, second) = (body.block(a)?, body.block(b)?);
        if first == second {
            return Some(if self.positions[a].rank < self.positions[b].rank { a } else { b });
        } else if flow.dominates(second, first) {
            return Some(b);
        }
        let above = core::iter::successors(Some(first), |&block| flow.idom(block));
        let common = above.take(MAX_CLIMB).find(|&block| flow.dominates(block, second))?;
        Some(if common == first { a } else { body.terminator(common) })
    }

    /// Keeps the users of `inst` from absorbing it, if its operands would then live beside it, or
    /// far in its place. A `bitcast` does that, and emits no code. Gives the instruction behind it.
    #[inline]
    fn hide(
        &mut self,
        cx: &mut Context<'_>,
        inst: Inst,
        anchor: Inst,
        usage: Usage,
    ) -> Option<Inst> {
        let Graph { body, flow, .. } = cx.editor.graph();
        let (opcode, result) = (body[inst].opcode, body[inst].result.unwrap());
        let can_hide = matches!(opcode, Opcode::Iadd | Opcode::Band | Opcode::Ishl);
        if usage.absorbed == 0 || !can_hide || !is_word(body.ty(result)) {
            return None;
        }
        let last = usage.last_user.expand()?;
        let (here, there) = (body.block(anchor)?, body.block(last)?);
        let is_far = self.positions[last].calls != self.positions[anchor].calls
            || flow.depth(there) > flow.depth(here)
            || (there != here && usage.absorbed > 1);
        let is_pair = opcode == Opcode::Iadd && body.split_offset(result).is_none();
        if !(usage.needs_register || (is_pair && is_far)) {
            return None;
        }
        let flags = cx.editor.intern_flags(MemFlagsData::new())?;
        if !cx.log.allow(Counter::Hidden) {
            return None;
        }
        let arg = cx.editor.repeat_before(inst, inst);
        cx.editor
            .overwrite(inst, InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, flags, arg });
        let computed = cx.editor.body().def(arg).unwrap_inst();
        self.usage[arg] = usage;
        self.positions[computed] = self.positions[anchor];
        self.positions[anchor].head = computed.into();
        Some(computed)
    }
}
