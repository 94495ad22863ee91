//! Gives the pinned register one value for as long as no call or barrier can change it, so that the
//! addresses that are computed from it can be compared.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::{Block, InstBuilder, Opcode, Value};
use cranelift_entity::SecondaryMap;
use memssa_ir::{Effect, Op};
use memssa_ssa::Graph;

fn may_change(op: &Op) -> bool {
    op.effect == Effect::Barrier || op.opcode.is_call()
}

pub fn run(cx: &mut Context<'_>) {
    if !cx.editor.body().has(Effect::Unstable) {
        return;
    }
    cx.editor.require_flow();
    let mut at_exit = SecondaryMap::<Block, Option<Value>>::new();
    for position in 0..cx.editor.flow().order().len() {
        let block = cx.editor.flow().order()[position];
        let mut current = on_entry(cx, block, &at_exit);
        let mut next = Some(cx.editor.body().first(block));
        while let Some(inst) = next {
            let (body, op) = (cx.editor.body(), cx.editor.body()[inst]);
            next = body.next(inst);
            match (op.opcode, current) {
                (Opcode::SetPinnedReg, _) => current = Some(body.operand(&op, 0)),
                (Opcode::GetPinnedReg, Some(value))
                    if body.ty(value) == body.ty(op.result.unwrap())
                        && cx.log.allow(Counter::PinnedRead) =>
                {
                    cx.editor.replace(inst, &[value]);
                }
                (Opcode::GetPinnedReg, _) => current = op.result.expand(),
                _ => current = current.filter(|_| !may_change(&op)),
            }
        }
        at_exit[block] = current;
    }
}

/// The register's value at the top of `block`. A loop that reads it and leaves it alone gets one.
fn on_entry(
    cx: &mut Context<'_>,
    block: Block,
    at_exit: &SecondaryMap<Block, Option<Value>>,
) -> Option<Value> {
    let Graph { body, flow, budget, .. } = cx.editor.graph();
    let mut entries = flow
        .predecessors(block)
        .iter()
        .filter(|&&edge| !flow.retreats(edge))
        .map(|&edge| flow.source(edge));
    let first = entries.next().filter(|_| !flow.is_irreducible_entry(block))?;
    let (is_only, known) = (
        entries.clone().next().is_none(),
        at_exit[first].filter(|_| entries.all(|from| at_exit[from] == at_exit[first])),
    );
    let Some(this) = flow.headed_by(block) else { return known };
    let mut is_read = false;
    for (_, op) in flow.blocks(this).flat_map(|block| body.ops(block)) {
        (!may_change(op) && budget.try_spend(1))
            .then(|| is_read |= op.effect == Effect::Unstable)?;
    }
    let (branch, pointer) = (body.terminator(first), body.target().pointer);
    let can_read = is_read && is_only && !may_change(&body[branch]);
    known.or_else(|| {
        (can_read && cx.log.allow(Counter::PinnedRead))
            .then(|| cx.editor.ins(branch).get_pinned_reg(pointer))
    })
}
