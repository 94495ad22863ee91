//! What stands in for the second return of a call such as `setjmp`, which no engine makes.
//!
//! By then Cranelift may have given the register or spill slot of any value to another. So no value
//! may live across such a call unless it did in the input.

use super::{Difference, Subject};
use crate::Map;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::collections::BTreeSet;

type Values = BTreeSet<Value>;

/// Holds `optimised` against function number `index` of `subject`.
pub fn check(subject: &Subject<'_>, index: usize, optimised: &Function) -> Result<(), Difference> {
    let (input, own) = (&subject.functions()[index], &subject.notes[index].declared);
    let insts = input.layout.blocks().flat_map(|block| input.layout.block_insts(block));
    let calls: Vec<_> = insts
        .filter(|&inst| input.dfg.insts[inst].opcode().is_call())
        .filter(|&call| subject.promises(own, input, call).any(|facts| facts.returns_twice))
        .collect();
    if calls.is_empty() {
        return Ok(());
    }
    let (before, after) = (live_across(input, &calls), live_across(optimised, &calls));
    for call in calls {
        if let Some(value) =
            after.get(&call).and_then(|live| live.difference(&before[&call]).next())
        {
            let cause = format!("{value} now lives across a call that returns twice");
            return Err(Difference { cause, place: Some((index, Some(call))) });
        }
    }
    Ok(())
}

/// The values that are needed after each of `calls`, but for its results.
fn live_across(func: &Function, calls: &[Inst]) -> Map<Inst, Values> {
    let (dfg, mut across) = (&func.dfg, Map::default());
    let mut on_entry = Map::<Block, Values>::default();
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for block in func.layout.blocks() {
            let successors = func.block_successors(block).filter_map(|next| on_entry.get(&next));
            let mut live: Values = successors.flatten().copied().collect();
            for inst in func.layout.block_insts(block).rev() {
                live.retain(|value| !dfg.inst_results(inst).contains(value));
                if calls.contains(&inst) {
                    across.insert(inst, live.clone());
                }
                live.extend(dfg.inst_values(inst).map(|value| dfg.resolve_aliases(value)));
            }
            live.retain(|value| !dfg.block_params(block).contains(value));
            let known = on_entry.entry(block).or_default();
            has_grown |= live.len() > known.len();
            *known = live;
        }
    }
    across
}
