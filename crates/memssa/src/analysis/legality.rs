//! Whether an edit to one instruction leaves the function valid, judged without a full scan.

use crate::Error;
use alloc::format;
use cranelift_codegen::ir::instructions::ResolvedConstraint;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Value, ValueDef};
use memssa_ssa::Graph;

/// Refuses the edit, with a formatted reason, unless a condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(crate::Error::InvalidEdit(alloc::format!($($reason)+)));
        }
    };
}
pub(super) use require;

/// The reachable block that defines `value`, if one does.
pub fn defining_block(graph: Graph<'_>, value: Value) -> Option<Block> {
    let (func, dfg) = (graph.func, &graph.func.dfg);
    if !dfg.value_is_valid(value) || dfg.value_type(value).is_invalid() {
        return None;
    }
    if !dfg.value_is_attached(dfg.resolve_aliases(value)) {
        return None;
    }
    let block = match dfg.value_def(value) {
        ValueDef::Param(block, _) => block,
        def => func.layout.inst_block(def.inst()?)?,
    };
    graph.flow.is_reachable(block).then_some(block)
}

/// The block of `inst`, which must be reachable.
pub fn placed(graph: Graph<'_>, inst: Inst) -> Result<Block, Error> {
    let block = graph.func.layout.inst_block(inst).filter(|&block| graph.flow.is_reachable(block));
    block.ok_or_else(|| Error::InvalidEdit(format!("{inst} is not in a reachable block")))
}

/// Checks that `inst` may be taken from where it is.
pub fn movable(graph: Graph<'_>, inst: Inst) -> Result<(), Error> {
    placed(graph, inst)?;
    require!(!graph.func.dfg.insts[inst].opcode().is_terminator(), "{inst} ends its block");
    Ok(())
}

/// Whether control passes the point before `a` on every path to the point before `b`.
pub fn precedes(graph: Graph<'_>, a: Inst, b: Inst) -> bool {
    let layout = &graph.func.layout;
    match (layout.inst_block(a), layout.inst_block(b)) {
        (Some(first), Some(second)) if first == second => layout.pp_cmp(a, b).is_le(),
        (Some(first), Some(second)) => graph.flow.dominates(first, second),
        _ => false,
    }
}

/// Checks that `value` can be used just before `at`.
pub fn available(graph: Graph<'_>, value: Value, at: Inst) -> Result<(), Error> {
    let block = placed(graph, at)?;
    let dominates =
        defining_block(graph, value).is_some_and(|home| match graph.func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => inst != at && precedes(graph, inst, at),
            _ => graph.flow.dominates(home, block),
        });
    require!(dominates, "{value} is not available at {at}");
    Ok(())
}

/// Checks that every user of the results of `inst` is one that `allowed` accepts. It scans the
/// function, unless there are no results.
pub fn users(graph: Graph<'_>, inst: Inst, allowed: impl Fn(Inst) -> bool) -> Result<(), Error> {
    let (dfg, layout) = (&graph.func.dfg, &graph.func.layout);
    let results = dfg.inst_results(inst);
    let insts = layout
        .blocks()
        .take_while(|_| !results.is_empty())
        .flat_map(|block| layout.block_insts(block));
    for user in insts {
        let uses = dfg.inst_values(user).any(|value| results.contains(&dfg.resolve_aliases(value)));
        require!(!uses || allowed(user), "{user} uses a result of {inst}");
    }
    Ok(())
}

/// Checks that a new instruction names only what exists, and that its operands have its types.
pub fn well_typed(graph: Graph<'_>, inst: Inst) -> Result<(), Error> {
    let (func, dfg) = (graph.func, &graph.func.dfg);
    let (data, pointer) = (&dfg.insts[inst], graph.oracle.target().pointer);
    require!(!data.opcode().is_terminator(), "a new {} would end its block early", data.opcode());
    let exists = data.alias_region(dfg).is_none_or(|region| dfg.alias_regions.is_valid(region))
        && match *data {
            InstructionData::StackAddr { stack_slot, .. } => {
                func.sized_stack_slots.is_valid(stack_slot)
            }
            InstructionData::UnaryGlobalValue { global_value, .. } => {
                func.global_values.is_valid(global_value)
            }
            _ => true,
        };
    require!(exists, "a new {} names an entity that the function lacks", data.opcode());

    let (constraints, control) = (data.opcode().constraints(), dfg.ctrl_typevar(inst));
    let is_in_range = constraints.ctrl_typeset().is_none_or(|set| set.contains(control));
    require!(is_in_range, "{} does not work on {control}", data.opcode());
    for (index, &operand) in dfg.inst_fixed_args(inst).iter().enumerate() {
        let fits = match constraints.value_argument_constraint(index, control) {
            ResolvedConstraint::Bound(ty) => ty == dfg.value_type(operand),
            ResolvedConstraint::Free(set) => set.contains(dfg.value_type(operand)),
        };
        require!(fits, "{operand} has the wrong type for {}", data.opcode());
    }
    if let InstructionData::Load { arg: address, .. }
    | InstructionData::Store { args: [_, address], .. } = *data
    {
        require!(dfg.value_type(address) == pointer, "{address} is not a pointer");
        let is_readonly = data.memflags_data(dfg).is_some_and(|flags| flags.readonly());
        require!(!(is_readonly && data.opcode().can_store()), "a store cannot be readonly");
    }
    if let Some(signature) = dfg.call_signature(inst) {
        let given = dfg.inst_variable_args(inst).iter().map(|&value| dfg.value_type(value));
        let wanted = dfg.signatures[signature].params.iter().map(|param| param.value_type);
        require!(given.eq(wanted), "the arguments do not match {signature}");
    }
    Ok(())
}
