//! Follows a whole chain of slots that hold each other's addresses in one step.
//!
//! A *cell* is a pointer-sized part of a slot that is stored to once, with a slot's address, by a
//! store that dominates its loads. We guess that every cell's loads give that address and that its
//! store is no escape, make the escape scan see the function that way, and keep the guesses that
//! the scan bears out: the cell's slot is private and nothing else touches those bytes. A failed
//! guess lets the slot that it names escape, which fails the cells in that slot in turn.

use crate::context::{Context, Counter};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Opcode, StackSlot, Value};
use cranelift_entity::{EntitySet, SecondaryMap};
use memssa_alias::{Direction, Escapes, Extent, Oracle};
use memssa_ir::{Effect, Form, Map};
use memssa_ssa::Graph;

struct Cell {
    slot: StackSlot,
    offset: i64,
    store: Inst,
    block: Block,
    value: Value,
    held: (StackSlot, i64),
    loads: Vec<Inst>,
}

pub fn follow(cx: &mut Context<'_>) {
    let cells = find_cells(cx.editor.graph());
    if cells.is_empty() {
        return;
    }
    // The guesses are tried on a copy, so that a wrong one costs nothing.
    let mut guess = cx.editor.func().clone();
    for cell in &cells {
        guess.layout.remove_inst(cell.store);
        for &load in &cell.loads {
            let result = guess.dfg.first_result(load);
            guess.dfg.clear_results(load);
            guess.dfg.change_to_alias(result, cell.value);
            guess.layout.remove_inst(load);
        }
    }
    let (body, mut escapes) =
        (cx.editor.body().for_copy(&guess, cx.editor.env()), Escapes::default());
    escapes.compute(&guess, &body, cx.editor.env(), cx.editor.flow().order());
    let oracle = Oracle { func: &guess, body: &body, escapes: &escapes, ..cx.editor.oracle() };
    let failed = failures(oracle, &cells);

    // One cell's store may go only because another's loads do, so it is all or none.
    let confirmed = || cells.iter().filter(|cell| !failed.contains(cell.slot));
    if !cx.log.has_room(confirmed().map(|cell| 1 + cell.loads.len()).sum()) {
        return;
    }
    for cell in confirmed() {
        for &load in &cell.loads {
            cx.log.allow_at(Counter::ChainedLoad, load);
            cx.editor.replace(load, &[cell.value]);
        }
        cx.log.allow_at(Counter::PromotedStore, cell.store);
        cx.editor.remove(cell.store);
    }
}

fn find_cells(graph: Graph<'_>) -> Vec<Cell> {
    let Graph { func, body, flow, oracle, .. } = graph;
    let target = oracle.target();
    let mut addresses = SecondaryMap::<Value, Option<(StackSlot, i64)>>::new();
    let mut by_address = Map::<(StackSlot, i64), usize>::default();
    let mut cells = Vec::<Cell>::new();
    for &block in flow.order() {
        for (inst, op) in body.ops(block) {
            let plus = |value, more: i64| {
                addresses[body.resolve(value)]
                    .map(|(slot, at)| (slot, target.wrap(more.wrapping_add(at))))
            };
            let found = match (op.form, op.opcode) {
                (Form::Slot(slot, offset), _) => Some((slot, offset.into())),
                (_, Opcode::Iadd | Opcode::Isub) => {
                    body.split_offset(op.result.unwrap()).and_then(|(base, more)| plus(base, more))
                }
                (_, Opcode::Load | Opcode::Store) => {
                    let transfer = body.transfer(inst);
                    let Some(at @ (slot, offset)) = plus(transfer.address, transfer.offset.into())
                    else {
                        continue;
                    };
                    let room = i64::from(func.sized_stack_slots[slot].size)
                        - i64::from(target.pointer.bytes());
                    let is_pointer = (transfer.format.ty, transfer.format.order)
                        == (target.pointer, target.order);
                    if !is_pointer
                        || !(0..=room).contains(&offset)
                        || body[inst].effect == Effect::Volatile
                    {
                        continue;
                    }
                    match (
                        by_address.get(&at).map(|&index| &mut cells[index]),
                        plus(transfer.value, 0),
                    ) {
                        (Some(cell), _)
                            if !transfer.writes && flow.dominates(cell.block, block) =>
                        {
                            cell.loads.push(inst);
                            Some(cell.held)
                        }
                        (None, Some(held)) if transfer.writes => {
                            by_address.insert(at, cells.len());
                            cells.push(Cell {
                                slot,
                                offset,
                                store: inst,
                                block,
                                value: transfer.value,
                                held,
                                loads: Vec::new(),
                            });
                            None
                        }
                        _ => None,
                    }
                }
                _ => None,
            };
            if found.is_some() {
                addresses[op.result.unwrap()] = found;
            }
        }
    }
    cells
}

/// The slots whose cells cannot be trusted.
fn failures(oracle: Oracle<'_>, cells: &[Cell]) -> EntitySet<StackSlot> {
    let width = i64::from(oracle.target().pointer.bytes());
    let mut by_slot = SecondaryMap::<StackSlot, Vec<&Cell>>::new();
    cells.iter().for_each(|cell| by_slot[cell.slot].push(cell));
    by_slot.values_mut().for_each(|cells| cells.sort_unstable_by_key(|cell| cell.offset));

    let is_sound = |slot| {
        oracle.escapes.is_private(slot)
            && by_slot[slot].is_sorted_by(|a, b| a.offset + width <= b.offset)
    };
    let mut pending: Vec<StackSlot> = by_slot.keys().filter(|&slot| !is_sound(slot)).collect();
    for &inst in oracle.escapes.users() {
        for direction in [Direction::Read, Direction::Write] {
            oracle.footprint(inst, direction, |place| {
                let Some(Extent { slot, start, end, .. }) = oracle.extent(&place) else {
                    return;
                };
                let next =
                    by_slot[slot].partition_point(|cell| cell.offset + width <= start.into());
                pending.extend(
                    by_slot[slot].get(next).filter(|cell| cell.offset < end.into()).map(|_| slot),
                );
            });
        }
    }
    let mut failed = EntitySet::new();
    while let Some(slot) = pending.pop() {
        if failed.insert(slot) {
            pending.extend(by_slot[slot].iter().map(|cell| cell.held.0));
        }
    }
    failed
}
