//! Reads a function, or one of its instructions, into the tables.

use super::{Body, Definition, Form, INLINE_OPERANDS, Op, Outline};
use crate::terms::mask;
use crate::{Effect, Effects};
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Opcode, Value,
};
use cranelift_entity::packed_option::ReservedValue;

impl Body {
    /// Decodes everything in the layout of `func`.
    pub fn compute(&mut self, func: &Function, effects: &Effects) {
        let dfg = &func.dfg;
        self.ops.clear();
        self.ops.resize(dfg.num_insts());
        self.values.clear();
        self.values.resize(dfg.num_values());
        self.blocks.clear();
        self.blocks.resize(dfg.num_blocks());
        self.entry = func.layout.entry_block().into();
        (self.has_alias_chains, self.has_stack_maps) = (false, false);

        let mut defined = 0;
        for block in func.layout.blocks() {
            self.define_params(dfg, block);
            defined += self.param_count(block);
            let first = func.layout.first_inst(block);
            let (mut previous, mut next) = (None, first);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let op = self.decode(func, effects, inst);
                defined += usize::from(op.result.is_some());
                self.ops[inst] =
                    Op { block: block.into(), previous: previous.into(), next: next.into(), ..op };
                previous = Some(inst);
            }
            let outline = &mut self.blocks[block];
            *outline = Outline { first: first.into(), last: previous.into(), ..*outline };
        }
        if defined < dfg.num_values() {
            self.find_aliases(dfg);
        }
    }

    /// Takes in the parameters of `block` as they now are.
    #[inline]
    pub fn define_params(&mut self, dfg: &DataFlowGraph, block: Block) {
        self.blocks[block].params = 0;
        dfg.block_params(block).iter().for_each(|&param| self.add_param(dfg, block, param));
    }

    /// Takes in `param`, which has been appended to `block`.
    #[inline]
    pub fn add_param(&mut self, dfg: &DataFlowGraph, block: Block, param: Value) {
        let (ty, index) = (dfg.value_type(param), self.blocks[block].params as u16);
        self.blocks[block].params += 1;
        self.values[param] =
            Definition { stands_for: param, ty, index, inst: None.into(), block: block.into() };
    }

    /// Defines the results of `inst`, and gives it with no place in a block.
    #[inline(always)]
    pub(super) fn decode(&mut self, func: &Function, effects: &Effects, inst: Inst) -> Op {
        use InstructionData::*;
        let (dfg, data) = (&func.dfg, &func.dfg.insts[inst]);
        let mut op = Op { opcode: data.opcode(), ..Op::default() };
        op.effect = effects.classify(func, inst, op.opcode);

        let results = dfg.inst_results(inst);
        (op.result, op.has_more_results) = (results.first().copied().into(), results.len() > 1);
        for (index, &result) in results.iter().enumerate() {
            let (ty, index) = (dfg.value_type(result), index as u16);
            self.values[result] =
                Definition { stands_for: result, ty, index, inst: inst.into(), block: None.into() };
        }

        let block = |call: &BlockCall| call.block(&dfg.value_lists);
        let transfer = |ty, offset: Offset32, flags| {
            let flags = dfg.mem_flags[flags];
            let (format, extension) = effects.format(data.opcode(), ty, flags);
            Form::Transfer { offset: offset.into(), flags, format, extension }
        };
        let form = match *data {
            UnaryImm { imm, .. } => Form::Constant(imm.bits() as u64 & mask(self.ty(results[0]))),
            StackAddr { stack_slot, offset, .. } => Form::Slot(stack_slot, offset.into()),
            UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } => {
                Form::Symbol(global_value)
            }
            Unary { arg, .. } => op.with(&[arg], Form::Unary),
            Binary { args, .. } => op.with(&args, Form::Binary),
            Ternary { args, .. } => op.with(&args, Form::Ternary),
            IntCompare { args, cond, .. } => op.with(&args, Form::Compare(cond)),
            Load { arg, offset, flags, .. } => {
                op.with(&[arg], transfer(self.ty(results[0]), offset, flags))
            }
            Store { args, offset, flags, .. } => {
                op.with(&args, transfer(dfg.value_type(args[0]), offset, flags))
            }
            Jump { ref destination, .. } => Form::Jump(block(destination)),
            Brif { arg, ref blocks, .. } => {
                op.with(&[arg], Form::Brif(blocks.each_ref().map(block)))
            }
            Call { .. } | CallIndirect { .. } | TryCall { .. } | TryCallIndirect { .. } => {
                self.has_stack_maps |= dfg.user_stack_map_entries(inst).is_some();
                let form = match op.effect {
                    Effect::Bulk => Form::Bulk(effects.bulk_kind(data)),
                    _ => Form::Call(effects.callee(func, inst)),
                };
                op.with(data.arguments(&dfg.value_lists), form)
            }
            _ => {
                // `stack_switch` is a safepoint too.
                self.has_stack_maps |=
                    op.opcode.is_call() && dfg.user_stack_map_entries(inst).is_some();
                op.with(data.arguments(&dfg.value_lists), Form::Other)
            }
        };
        Op { form, ..op }
    }

    /// Points each alias at what it stands for. No link of a chain is followed more than twice.
    fn find_aliases(&mut self, dfg: &DataFlowGraph) {
        let link = |body: &Self, value: Value| {
            // The numbers that text leaves out are aliases of nothing, with no type.
            let is_alias = body.values[value].stands_for.is_reserved_value()
                && !dfg.value_type(value).is_invalid();
            is_alias.then(|| dfg.value_alias_dest_for_serialization(value)).flatten()
        };
        for start in self.values.keys() {
            let Some(second) = link(self, start) else { continue };
            self.has_alias_chains |= dfg.value_is_alias(second);
            let end = core::iter::successors(Some(second), |&value| link(self, value)).last();
            // One that leads to nothing in the layout is unused, and may stand for itself.
            let stands_for =
                end.map(|end| self.values[end].stands_for).filter(|end| !end.is_reserved_value());
            let mut value = start;
            while let Some(next) = link(self, value) {
                let (stands_for, ty) = (stands_for.unwrap_or(value), dfg.value_type(value));
                self.values[value] = Definition { stands_for, ty, ..Definition::default() };
                value = next;
            }
        }
    }
}

impl Op {
    /// Sets the operands, and passes `form` through.
    #[inline(always)]
    fn with(&mut self, operands: &[Value], form: Form) -> Form {
        self.operands.iter_mut().zip(operands).for_each(|(own, &operand)| *own = operand);
        self.arity = operands.len().min(INLINE_OPERANDS + 1) as u8;
        form
    }
}
