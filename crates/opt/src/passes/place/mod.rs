//! `place`: gives each pure instruction the form and the place in which the back end makes the best
//! of it. It does nothing if Cranelift's own mid-end is to run, since that places them all again.
//!
//! One walk forwards [`select`]s forms that lower well: extending loads, offsets, plain tests, no [`casts`]. One
//! walk backwards meets each instruction after all its users, and [`schedule`]s it: to [`hoist`] out
//! of a loop if a register allows, else to [`sink`] to its first use. [`constants`] are made again
//! where they are needed.
//!
//! **Soundness.** A pure instruction gives the same result wherever its operands are available, and
//! stays where it dominates its uses. Only two kinds of load move: one that is constant and may run
//! anywhere, and one that cannot trap, downwards in its block and past nothing that writes.
//!
//! **Termination and cost.** Each instruction is visited once in each of three walks, and once more for each
//! loop that it leaves, which the budget pays for. Every search of the dominator tree is bounded.

mod casts;
mod constants;
mod hoist;
mod schedule;
mod select;
mod sink;

use crate::context::Context;
use crate::cost::frequency::Frequencies;
use crate::cost::pressure::LoopPressure;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_ir::{Effect, Form, Op, flags, reads_context};
use memssa_ssa::Editor;

/// How far to climb the dominator tree, or the loops, for one use.
const MAX_CLIMB: usize = 12;

/// Where an instruction stood when the forward walk passed it.
#[derive(Clone, Copy, Default)]
struct Position {
    /// How many instructions, calls, and instructions that may write came before it.
    rank: u32,
    calls: u32,
    writes: u32,
    /// The first of the instructions that have sunk to just before it.
    head: PackedOption<Inst>,
    /// How many of them there are.
    sunk: u32,
}

/// What the walks have found out about a value.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The depth of the deepest loop in which it changes.
    varies_at: u8,
    /// How many uses have been met, up to a few.
    count: u8,
    /// How many of them absorb it.
    absorbed: u8,
    /// Some user does not absorb it.
    needs_register: bool,
    /// It, or something computed from it, has several uses. Lowering then folds no load into it.
    is_shared: bool,
    /// Its only user could take it from memory.
    may_fold: bool,
    /// The latest instruction that is sure to come no later than any use, and that will not move.
    anchor: PackedOption<Inst>,
    /// The user that was met first, and so comes last.
    last_user: PackedOption<Inst>,
}

#[derive(Default)]
pub struct Placer {
    positions: SecondaryMap<Inst, Position>,
    usage: SecondaryMap<Value, Usage>,
    frequencies: Frequencies,
    pressure: LoopPressure,
    constants: constants::Constants,
}

impl Placer {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        if cx.editor.target().has_mid_end {
            return;
        }
        cx.editor.require_flow();
        select::run(cx);
        let dfg = &cx.editor.func().dfg;
        self.positions.clear();
        self.positions.resize(dfg.num_insts() + dfg.num_insts() / 4);
        self.usage.clear();
        self.usage.resize(dfg.num_values() + dfg.num_values() / 4);
        self.pressure.clear();
        self.constants.clear();
        if cx.editor.flow().loops().len() > 0 {
            self.frequencies.compute(cx.editor.graph());
        }

        let (blocks, mut now) = (0..cx.editor.flow().order().len(), Position::default());
        for position in blocks.clone() {
            self.survey(cx, cx.editor.flow().order()[position], &mut now);
        }
        for position in blocks.rev() {
            self.schedule(cx, cx.editor.flow().order()[position]);
        }
    }

    /// Where to put what is to come before `anchor` and all that has sunk to it.
    #[inline]
    fn head(&self, anchor: Inst) -> Inst {
        self.positions[anchor].head.expand().unwrap_or(anchor)
    }

    /// Notes where the instructions of `block` stand, and where they vary.
    fn survey(&mut self, cx: &mut Context<'_>, block: Block, now: &mut Position) {
        let depth = cx.editor.flow().depth(block).min(u8::MAX.into()) as u8;
        if depth > 0 {
            let params = cx.editor.func().dfg.block_params(block);
            params.iter().for_each(|&param| self.usage[param].varies_at = depth);
        }
        let (func, body) = (cx.editor.func(), cx.editor.body());
        for (inst, op) in body.ops(block) {
            self.positions[inst] = *now;
            now.rank += 1;
            now.calls += u32::from(matches!(op.effect, Effect::Call | Effect::Bulk));
            now.writes +=
                u32::from(!matches!(op.effect, Effect::Pure | Effect::Load | Effect::Trap));
            if depth == 0 {
                continue;
            } else if op.has_more_results {
                func.dfg.inst_results(inst).iter().for_each(|&v| self.usage[v].varies_at = depth);
            } else if let Some(result) = op.result.expand() {
                let inputs = body.operands(func, inst).map(|value| self.usage[value].varies_at);
                let varies_at = if floats(op) { inputs.max().unwrap_or(0) } else { depth };
                self.usage[result].varies_at = varies_at.min(depth);
            }
        }
    }
}

/// Whether `op` may stand wherever its operands are available.
#[inline]
fn floats(op: &Op) -> bool {
    match (op.effect, op.form) {
        (Effect::Load, Form::Transfer { flags, .. }) => flags::is_constant(flags),
        (Effect::Pure, _) => {
            op.only_result().is_some()
                && op.opcode != Opcode::SelectSpectreGuard
                && !reads_context(op.opcode)
        }
        _ => false,
    }
}

/// Moves `inst`, which [`floats`].
fn relocate(editor: &mut Editor<'_>, inst: Inst, before: Inst) {
    if let Form::Transfer { flags, .. } = editor.body()[inst].form {
        editor.set_flags(inst, flags::relocated(flags));
    }
    editor.move_before(inst, before);
}
