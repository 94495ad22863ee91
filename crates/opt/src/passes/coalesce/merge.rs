//! Puts a private slot inside the slot that it is wholly copied to, or from.

use super::{Copy, Touch};
use crate::edit::libcalls;
use crate::proof::liveness::{Solver, touched, whole};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, StackSlot};
use memssa_alias::{Direction, Extent};
use memssa_ir::facts::Arguments;
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Form, flags};
use memssa_ssa::{Editor, Graph};

/// Each slot has this many granules: the small one the low bits, and the large one the high.
const GRANULES: u32 = 32;
/// Cranelift aligns every slot to two to this power at least.
const MIN_ALIGN_SHIFT: u8 = 3;

pub struct Plan {
    small: StackSlot,
    /// Where it goes.
    place: Extent,
    /// Its `stack_addr`s.
    addresses: Vec<(Inst, i32)>,
    /// The loads and stores of either.
    accesses: Vec<Inst>,
}

/// The granules that one instruction reads, may write, and is sure to overwrite.
#[derive(Clone, Copy)]
struct Step {
    inst: Inst,
    block: Block,
    reads: u64,
    writes: u64,
    kills: u64,
    /// Whether it names the small slot, and the large.
    names: [bool; 2],
}

pub fn plan(
    graph: Graph<'_>,
    solver: &mut Solver,
    copy: &Copy,
    touches: [&[Touch]; 2],
    has_module_wide_regions: bool,
) -> Option<Plan> {
    let Graph { func, body, flow, oracle, budget, .. } = graph;
    let ends = [copy.ends[0]?, copy.ends[1]?];
    let is_small = |end: &Extent| {
        oracle.escapes.is_private(end.slot) && func.sized_stack_slots[end.slot].size == copy.size
    };
    let at = ends.iter().position(is_small)?;
    let (small, place, touches) = (ends[at].slot, ends[1 - at], [touches[at], touches[1 - at]]);
    let alignment = func.sized_stack_slots[small].align_shift.max(MIN_ALIGN_SHIFT);
    // A callee may have each slot in a region of its own, which counts once the slot escapes. Even
    // an unknown callee may yet be inlined, when this function is.
    let may_tag = |touch: &Touch| {
        let callee = (body[touch.inst].effect == Effect::Call).then(|| body.behaviour(touch.inst));
        callee.is_some_and(|callee| {
            callee.names_regions()
                || (has_module_wide_regions && callee.needs_address != Arguments::NONE)
        })
    };
    if small == place.slot
        || place.start.trailing_zeros() < alignment.into()
        || oracle.escapes.is_exposed(place.slot)
        || touches.into_iter().flatten().any(may_tag)
    {
        return None;
    }

    let mut steps = Vec::new();
    let shift = copy.size.div_ceil(GRANULES).next_power_of_two().ilog2();
    for (side, start) in [0, place.start].into_iter().enumerate() {
        for &Touch { inst, extent, direction } in touches[side] {
            let [first, last] =
                [extent.start, extent.end].map(|byte| byte.saturating_sub(start).min(copy.size));
            // The last granule may be short.
            let bytes = first..if last == copy.size && first < last {
                last.next_multiple_of(1 << shift)
            } else {
                last
            };
            let granules = |find: fn(u32, _) -> u64| {
                if first < last {
                    find(shift, bytes.clone()) << (GRANULES * side as u32)
                } else {
                    0
                }
            };
            let mut step = Step {
                inst,
                block: body.block(inst)?,
                reads: 0,
                writes: 0,
                kills: 0,
                names: [side == 0, side == 1],
            };
            match direction {
                Direction::Read => step.reads = granules(touched),
                Direction::Write if extent.is_exact && body[inst].effect != Effect::Call => {
                    (step.writes, step.kills) = (granules(touched), granules(whole))
                }
                Direction::Write => step.writes = granules(touched),
            }
            steps.push(step);
        }
    }
    if !oracle.escapes.is_private(place.slot) {
        add_leaks(graph, place.slot, touches[0], &mut steps)?;
    }
    steps.sort_by(|a, b| {
        (flow.position(a.block).cmp(&flow.position(b.block)))
            .then_with(|| func.layout.pp_cmp(a.inst, b.inst))
    });
    steps.dedup_by(|next, step| step.inst == next.inst && step.add(next));

    // A callee that is given both could tell that they are one.
    let is_shared = |step: &Step| step.names == [true; 2] && step.inst != copy.call;
    let first = steps.iter().map(|step| flow.earliest(step.block)).min()?;
    if steps.iter().any(is_shared)
        || !solver.solve(
            flow,
            budget,
            steps.iter().map(|step| (step.block, step.reads, step.kills)),
            first,
        )
    {
        return None;
    }
    for steps in steps.chunk_by(|a, b| a.block == b.block) {
        let mut live = solver.at_end(steps[0].block);
        for step in steps.iter().rev() {
            if step.inst != copy.call && step.writes.rotate_left(GRANULES) & live != 0 {
                return None;
            }
            live = live & !step.kills | step.reads;
        }
    }

    let definitions = oracle.escapes.definitions();
    let addresses = definitions.iter().filter_map(|&(inst, _)| match body[inst].form {
        Form::Slot(slot, offset) if slot == small => Some(
            i32::try_from(place.start)
                .ok()
                .and_then(|start| start.checked_add(offset))
                .map(|offset| (inst, offset)),
        ),
        _ => None,
    });
    let accesses = steps
        .iter()
        .map(|step| step.inst)
        .filter(|&inst| matches!(body[inst].effect, Effect::Load | Effect::Store));
    let addresses =
        budget.try_spend(definitions.len() / 4).then(|| addresses.collect::<Option<_>>())??;
    Some(Plan { small, place, addresses, accesses: accesses.collect() })
}

impl Step {
    fn add(&mut self, other: &Self) -> bool {
        (self.reads, self.writes, self.kills) =
            (self.reads | other.reads, self.writes | other.writes, self.kills | other.kills);
        self.names = [0, 1].map(|side| self.names[side] || other.names[side]);
        true
    }
}

/// Anything may happen to `large` once it has escaped, so the small slot must be done with by then.
fn add_leaks(
    graph: Graph<'_>,
    large: StackSlot,
    small: &[Touch],
    steps: &mut Vec<Step>,
) -> Option<()> {
    let Graph { func, body, flow, oracle, budget, .. } = graph;
    let (last, leaks) = (small.last()?.inst, oracle.escapes.leaks());
    if !budget.try_spend(leaks.len() / 4) {
        return None;
    }
    let home = body.block(last)?;
    for &(_, inst) in leaks.iter().filter(|leak| leak.0 == large) {
        let block = body.block(inst)?;
        let is_later = match block == home {
            true => {
                flow.is_reducible()
                    && flow.innermost(home).is_none()
                    && func.layout.pp_cmp(last, inst).is_lt()
            }
            false => flow.earliest(block) > flow.position(home),
        };
        let reads = is_later.then_some(u64::MAX << GRANULES)?;
        steps.push(Step { inst, block, reads, writes: 0, kills: 0, names: [false, true] });
    }
    Some(())
}

impl Plan {
    pub fn apply(self, editor: &mut Editor<'_>, copy: Inst) {
        editor.batch();
        editor.align_slot(self.place.slot, editor.func().sized_stack_slots[self.small].align_shift);
        for (inst, offset) in self.addresses {
            editor.overwrite(
                inst,
                InstructionData::StackAddr {
                    opcode: Opcode::StackAddr,
                    stack_slot: self.place.slot,
                    offset: offset.into(),
                },
            );
        }
        // Their regions, and their `readonly`, were said of two places.
        for access in self.accesses {
            editor.set_flags(
                access,
                flags::surviving(editor.body().transfer(access).flags, Change::Speculated),
            );
        }
        libcalls::remove(editor, copy);
    }
}
