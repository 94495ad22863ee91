//! Small steps that make a function simpler. They need not keep its meaning, or even leave it valid.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, BlockArg, Endianness, Function, Inst, InstBuilder, MemFlagsData, Opcode, Type, Value,
    types,
};

#[derive(Clone, Copy)]
pub enum Edit {
    /// Makes a branch a jump along this one of its edges.
    Follow(Inst, usize),
    /// Makes a terminator return zeros.
    Return(Inst),
    /// Removes an instruction, and has its results be zero.
    Zero(Inst),
    /// Replaces an instruction's result by this one of its operands.
    Bypass(Inst, usize),
    /// Replaces a block parameter by what this edge of this branch passes for it.
    Inherit(Value, Inst, usize),
    /// Joins a jump's target to its block.
    Merge(Inst),
    /// Drops an access's flags, but for whether it traps.
    Plain(Inst),
}

fn insts(func: &Function) -> Vec<Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).collect()
}

fn edges(func: &Function, inst: Inst) -> Vec<(Block, Vec<BlockArg>)> {
    let (dfg, pool) = (&func.dfg, &func.dfg.value_lists);
    let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    edges.iter().map(|edge| (edge.block(pool), edge.args(pool).collect())).collect()
}

/// Every edit worth trying, the boldest first.
pub fn candidates(func: &Function) -> Vec<Edit> {
    let (mut control, mut effects, mut details) = (Vec::new(), Vec::new(), Vec::new());
    for inst in insts(func) {
        let (opcode, edges) = (func.dfg.insts[inst].opcode(), edges(func, inst));
        if opcode.is_terminator() {
            control.push(Edit::Return(inst));
            match opcode {
                Opcode::Jump => details.push(Edit::Merge(inst)),
                _ => control.extend((0..edges.len()).map(|edge| Edit::Follow(inst, edge))),
            }
            for (edge, (target, _)) in edges.iter().enumerate() {
                let params = func.dfg.block_params(*target).iter();
                details.extend(params.map(|&param| Edit::Inherit(param, inst, edge)));
            }
        } else if has_effect(opcode) {
            effects.push(Edit::Zero(inst));
            details.push(Edit::Plain(inst));
        } else if !func.dfg.inst_args(inst).is_empty() {
            let operands = 0..func.dfg.inst_args(inst).len();
            details.extend(operands.map(|operand| Edit::Bypass(inst, operand)));
            details.push(Edit::Zero(inst));
        }
    }
    control.into_iter().chain(effects.into_iter().rev()).chain(details.into_iter().rev()).collect()
}

fn has_effect(opcode: Opcode) -> bool {
    opcode.is_call()
        || opcode.is_terminator()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects()
}

fn zero(cursor: &mut FuncCursor<'_>, ty: Type) -> Option<Value> {
    if ty.is_int() && ty.bits() <= 64 {
        return Some(cursor.ins().iconst(ty, 0));
    } else if ty == types::I128 {
        let half = cursor.ins().iconst(types::I64, 0);
        return Some(cursor.ins().uextend(ty, half));
    }
    let bits = zero(cursor, Type::int(u16::try_from(ty.bits()).ok()?)?)?;
    Some(cursor.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), bits))
}

fn replace_uses(func: &mut Function, old: Value, new: Value) {
    for inst in insts(func) {
        func.dfg.map_inst_values(inst, |value| if value == old { new } else { value });
    }
}

fn remove_param(func: &mut Function, block: Block, param: Value) {
    let position = func.dfg.value_def(param).num();
    for inst in insts(func) {
        let dfg = &mut func.dfg;
        for edge in
            dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        {
            if edge.block(&dfg.value_lists) == block {
                edge.remove(position, &mut dfg.value_lists);
            }
        }
    }
    func.dfg.remove_block_param(param);
}

impl Edit {
    /// Makes the edit in `func`, unless earlier ones have left nothing for it to do.
    pub fn apply(self, func: &mut Function) -> Option<()> {
        use Edit::*;
        let (Follow(inst, _)
        | Return(inst)
        | Zero(inst)
        | Bypass(inst, _)
        | Inherit(_, inst, _)
        | Merge(inst)
        | Plain(inst)) = self;
        let block = func.layout.inst_block(inst)?;
        let (opcode, results) =
            (func.dfg.insts[inst].opcode(), func.dfg.inst_results(inst).to_vec());
        match self {
            Follow(_, edge) => {
                let (target, args) = edges(func, inst).into_iter().nth(edge)?;
                let types: Vec<_> = func.dfg.block_param_types(target).collect();
                let cursor = &mut FuncCursor::new(func).at_inst(inst);
                let args = (args.into_iter().zip(types))
                    .map(|(arg, ty)| Some(arg.as_value().or_else(|| zero(cursor, ty))?.into()))
                    .collect::<Option<Vec<BlockArg>>>()?;
                cursor.ins().jump(target, &args);
            }
            Return(_) => {
                let types: Vec<_> =
                    func.signature.returns.iter().map(|ret| ret.value_type).collect();
                let cursor = &mut FuncCursor::new(func).at_inst(inst);
                let zeros =
                    types.into_iter().map(|ty| zero(cursor, ty)).collect::<Option<Vec<_>>>()?;
                cursor.ins().return_(&zeros);
            }
            Zero(_) => {
                for result in results {
                    let ty = func.dfg.value_type(result);
                    let zero = zero(&mut FuncCursor::new(func).at_inst(inst), ty)?;
                    replace_uses(func, result, zero);
                }
            }
            Bypass(_, operand) => {
                replace_uses(func, *results.first()?, func.dfg.inst_args(inst)[operand])
            }
            Inherit(param, _, edge) => {
                let (target, args) = edges(func, inst).into_iter().nth(edge)?;
                let position = func.dfg.block_params(target).iter().position(|&p| p == param)?;
                replace_uses(func, param, args[position].as_value()?);
                remove_param(func, target, param);
                return Some(());
            }
            Merge(_) => {
                let (target, args) = edges(func, inst).pop().filter(|_| opcode == Opcode::Jump)?;
                let cfg = ControlFlowGraph::with_function(func);
                (args.is_empty() && target != block && cfg.pred_iter(target).count() == 1)
                    .then_some(())?;
                while let Some(moved) = func.layout.first_inst(target) {
                    func.layout.remove_inst(moved);
                    func.layout.insert_inst(moved, inst);
                }
                func.layout.remove_block(target);
            }
            Plain(_) => {
                let flags = func.dfg.insts[inst].memflags_data(&func.dfg)?;
                let plain = MemFlagsData::new().with_trap_code(flags.trap_code());
                let plain = func.dfg.mem_flags.insert(plain).ok()?;
                *func.dfg.insts[inst].memflags_mut()? = plain;
                return Some(());
            }
        }
        func.layout.remove_inst(inst);
        Some(())
    }
}

/// Removes unreachable blocks, and pure instructions that nothing uses.
pub fn sweep(func: &mut Function) {
    let tree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    for block in func.layout.blocks().filter(|&block| !tree.is_reachable(block)).collect::<Vec<_>>()
    {
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
        }
        func.layout.remove_block(block);
    }
    let mut pending = insts(func);
    pending.retain(|&inst| has_effect(func.dfg.insts[inst].opcode()));
    let mut live = EntitySet::new();
    live.extend(pending.iter().copied());
    while let Some(inst) = pending.pop() {
        let definitions =
            func.dfg.inst_values(inst).filter_map(|value| func.dfg.value_def(value).inst());
        pending.extend(definitions.filter(|&definition| live.insert(definition)));
    }
    insts(func)
        .into_iter()
        .filter(|&inst| !live.contains(inst))
        .for_each(|inst| func.layout.remove_inst(inst));
}

/// A measure that every accepted edit must lower, so that reduction ends.
pub fn weight(func: &Function) -> usize {
    let of_inst = |inst| {
        let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
        let is_decorated =
            flags.is_some_and(|f| f != MemFlagsData::new().with_trap_code(f.trap_code()));
        let is_effect = has_effect(func.dfg.insts[inst].opcode());
        let parts = func.dfg.inst_values(inst).count() + 4 * edges(func, inst).len();
        1 + parts + usize::from(is_decorated) + 8 * usize::from(is_effect)
    };
    insts(func).into_iter().map(of_inst).sum()
}
