//! Moves instructions down to where their results are needed.

use super::{MAX_CLIMB, Placer, Usage, relocate};
use crate::context::{Context, Counter};
use crate::cost::pressure::is_remade;
use cranelift_codegen::ir::condcodes::CondCode;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value};
use memssa_ir::{Body, Form, Op};
use memssa_ssa::Graph;

/// The most instructions that sink to one place. Inserting into a very long block is slow.
const MAX_SUNK: u32 = 4096;

impl Placer {
    /// Moves `inst` down to its first use, if that is better, and gives its anchor.
    #[inline]
    pub(super) fn sink(
        &mut self,
        cx: &mut Context<'_>,
        inst: Inst,
        block: Block,
        usage: Usage,
    ) -> Option<Inst> {
        let graph = cx.editor.graph();
        let anchor = outside_loops(graph, usage.anchor.expand()?, block)?;
        if graph.body.next(inst) != Some(self.head(anchor)) {
            let is_better = !usage.needs_register
                || is_rarer(graph, graph.body.block(anchor)?, block)
                || self.takes_no_more_registers(graph, inst, anchor);
            if !is_better || self.positions[anchor].sunk >= MAX_SUNK || !cx.log.allow(Counter::Sunk)
            {
                return None;
            }
            relocate(&mut cx.editor, inst, self.head(anchor));
            self.positions[anchor].sunk += 1;
        }
        self.positions[inst] = self.positions[anchor];
        self.positions[anchor].head = inst.into();
        Some(anchor)
    }

    /// Whether at most one operand of `inst` would have to live on until `anchor`, in place of its result.
    fn takes_no_more_registers(
        &self,
        Graph { func, body, .. }: Graph<'_>,
        inst: Inst,
        anchor: Inst,
    ) -> bool {
        let is_over = |&value: &Value| {
            let last = self.usage[value].last_user.expand();
            !is_remade(body.producer(value))
                && last.is_none_or(|last| self.positions[last].rank < self.positions[anchor].rank)
        };
        body.operands(func, inst).filter(is_over).count() <= 1
            && !self.folds_load(body, &body[inst])
    }

    /// Whether `op` may take an operand from memory, which it can only while they are together.
    fn folds_load(&self, body: &Body, op: &Op) -> bool {
        let is_load = |index| body.producer(body.operand(op, index)).opcode == Opcode::Load;
        body.target().folds_loads
            && !self.usage[op.result.unwrap()].is_shared
            && op.form == Form::Binary
            && (is_load(0) || is_load(1))
    }

    /// Moves a load down to its only user, if that can take it as an operand, and gives its anchor.
    #[inline]
    pub(super) fn sink_load(
        &mut self,
        cx: &mut Context<'_>,
        load: Inst,
        usage: Usage,
    ) -> Option<Inst> {
        let body = cx.editor.body();
        if !usage.may_fold || body[load].opcode != Opcode::Load {
            return None;
        }
        let (anchor, user) = (usage.anchor.expand()?, usage.last_user.expand()?);
        let (op, read) = (&body[user], body.transfer(load));
        let sees_same_memory = body.block(anchor) == body.block(load)
            && self.positions[anchor].writes == self.positions[load].writes;
        if !sees_same_memory || read.format.ty.bits() < 32 || !self.can_fold(body, user, read.value)
        {
            return None;
        }
        if let (Form::Compare(condition), [first, second]) = (op.form, body.first_operands(op))
            && first == read.value
            && cx.log.allow(Counter::Selected)
        {
            let (opcode, cond, args) = (Opcode::Icmp, condition.swap_args(), [second, first]);
            cx.editor.overwrite(user, InstructionData::IntCompare { opcode, cond, args });
        }
        let is_there = cx.editor.body().next(load) == Some(user);
        if is_there || !read.flags.notrap() || !cx.log.allow(Counter::Sunk) {
            return None;
        }
        cx.editor.move_before(load, user);
        self.positions[load] = self.positions[anchor];
        if self.head(anchor) == user {
            self.positions[anchor].head = load.into();
        }
        Some(anchor)
    }

    /// Whether `user` has two operands, and could take `loaded` from memory as the second.
    fn can_fold(&self, body: &Body, user: Inst, loaded: Value) -> bool {
        use Opcode::*;
        let op = &body[user];
        let other = match (op.form, op.opcode) {
            (Form::Binary, _) | (_, Icmp | Fcmp) if body.operand(op, 1) == loaded => {
                body.operand(op, 0)
            }
            (_, Iadd | Imul | Band | Bor | Bxor | Icmp | Fadd | Fmul | Fcmp) => body.operand(op, 1),
            _ => return false,
        };
        // Only the later of two loads can fold, and it has been seen to.
        let is_rival = |load: Inst| {
            body[load].opcode == Load && body.next(load) == Some(user) && self.usage[other].may_fold
        };
        body.constant(other).is_none() && !body.def(other).inst().is_some_and(is_rival)
    }
}

/// Whether `to` runs much less often than `from`, which dominates it.
fn is_rarer(Graph { func, flow, .. }: Graph<'_>, to: Block, from: Block) -> bool {
    (func.layout.is_cold(to) && !func.layout.is_cold(from)) || flow.depth(to) < flow.depth(from)
}

/// `anchor`, or else the last instruction before the loops that hold it and not `block`.
#[inline]
fn outside_loops(
    Graph { body, flow, .. }: Graph<'_>,
    mut anchor: Inst,
    block: Block,
) -> Option<Inst> {
    for _ in 0..MAX_CLIMB {
        match flow.innermost(body.block(anchor)?) {
            Some(inner) if !flow.contains(inner, block) => {
                anchor = body.terminator(flow.idom(flow.header(inner))?);
            }
            _ => return Some(anchor),
        }
    }
    None
}
