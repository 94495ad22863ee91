//! Reads a function, or one of its instructions, into the tables.

use super::{Body, Definition, Form, INLINE_OPERANDS, Op, Outline};
use crate::{Effect, Environment, mask};
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Opcode, Value, types,
};
use cranelift_entity::packed_option::ReservedValue;

impl Body {
    /// Reads a new function and its facts.
    pub fn read(&mut self, func: &Function, env: &Environment<'_>) {
        self.has_stack_maps = false;
        self.effects.fenced.clear();
        self.reread(func, env);
    }

    /// Reads the same function again, after edits that it was not told of.
    pub fn reread(&mut self, func: &Function, env: &Environment<'_>) {
        self.effects.compute(func, env);
        self.decode_all(func);
        if self.has_stack_maps {
            self.effects.assume_collector();
        }
        if self.effects.is_shielded() {
            let volatile = self.ops.iter().filter(|(_, op)| op.effect == Effect::Volatile);
            self.effects.fenced.extend(volatile.map(|(inst, _)| inst));
        }
    }

    /// The body of `func`, an edited copy of this one's function.
    #[must_use]
    pub fn for_copy(&self, func: &Function, env: &Environment<'_>) -> Self {
        let mut body = Self { has_stack_maps: self.has_stack_maps, ..Self::default() };
        body.effects.fenced.clone_from(&self.effects.fenced);
        body.reread(func, env);
        body
    }

    pub(super) fn decode_all(&mut self, func: &Function) {
        let dfg = &func.dfg;
        self.ops.clear();
        self.ops.resize(dfg.num_insts());
        self.values.clear();
        self.values.resize(dfg.num_values());
        self.next_alias.clear();
        self.next_alias.resize(dfg.num_values());
        self.counts = Default::default();
        self.blocks.clear();
        self.blocks.resize(dfg.num_blocks());
        self.entry = func.layout.entry_block().into();
        self.has_alias_chains = false;

        let mut defined = 0;
        for block in func.layout.blocks() {
            self.define_params(dfg, block);
            defined += self.param_count(block);
            let first = func.layout.first_inst(block);
            let (mut previous, mut next) = (None, first);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let op = self.decode(func, inst);
                defined += usize::from(op.result.is_some());
                (op.block, op.previous, op.next) = (block.into(), previous.into(), next.into());
                let effect = op.effect;
                self.counts[effect as usize] += 1;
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

    /// Decodes `inst`, all but its place in a block, and defines its results.
    #[inline(always)]
    pub(super) fn decode(&mut self, func: &Function, inst: Inst) -> &mut Op {
        use InstructionData::*;
        let (dfg, effects, op) = (&func.dfg, &self.effects, &mut self.ops[inst]);
        let (data, results) = (&dfg.insts[inst], dfg.inst_results(inst));
        let mut ty = types::INVALID;
        for (index, &result) in results.iter().enumerate() {
            ty = dfg.value_type(result);
            let (index, inst, block) = (index as u16, inst.into(), None.into());
            self.values[result] = Definition { stands_for: result, ty, index, inst, block };
        }
        (op.result, op.has_more_results) = (results.first().copied().into(), results.len() > 1);
        (op.opcode, op.effect) = (data.opcode(), effects.classify(func, inst, data.opcode()));

        let block = |call: &BlockCall| call.block(&dfg.value_lists);
        let transfer = |ty, offset: Offset32, flags| {
            let flags = dfg.mem_flags[flags];
            let (format, extension) = effects.format(data.opcode(), ty, flags);
            Form::Transfer { offset: offset.into(), flags, format, extension }
        };
        match *data {
            UnaryImm { imm, .. } => op.set(&[], Form::Constant(imm.bits() as u64 & mask(ty))),
            StackAddr { stack_slot, offset, .. } => {
                op.set(&[], Form::Slot(stack_slot, offset.into()))
            }
            UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } => {
                op.set(&[], Form::Symbol(global_value))
            }
            Unary { arg, .. } => op.set(&[arg], Form::Unary),
            Binary { args, .. } => op.set(&args, Form::Binary),
            Ternary { args, opcode } if opcode != Opcode::StackSwitch => {
                op.set(&args, Form::Ternary)
            }
            IntCompare { args, cond, .. } => op.set(&args, Form::Compare(cond)),
            Load { arg, offset, flags, .. } => op.set(&[arg], transfer(ty, offset, flags)),
            Store { args, offset, flags, .. } => {
                op.set(&args, transfer(dfg.value_type(args[0]), offset, flags))
            }
            Jump { ref destination, .. } => op.set(&[], Form::Jump(block(destination))),
            Brif { arg, blocks: [ref yes, ref no], .. } => {
                op.set(&[arg], Form::Brif([block(yes), block(no)]))
            }
            _ => {
                // `stack_switch` is a safepoint too.
                self.has_stack_maps |=
                    op.opcode.is_call() && dfg.user_stack_map_entries(inst).is_some();
                let form = match data {
                    _ if op.effect == Effect::Bulk => Form::Bulk(effects.bulk_kind(data)),
                    Call { .. } | CallIndirect { .. } | TryCall { .. } | TryCallIndirect { .. } => {
                        Form::Call(effects.callee(func, inst))
                    }
                    _ => Form::Other,
                };
                op.set(data.arguments(&dfg.value_lists), form);
            }
        }
        op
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
                let ty = dfg.value_type(value);
                self.values[value] = Definition { stands_for: value, ty, ..Definition::default() };
                stands_for.into_iter().for_each(|end| self.redirect(value, end));
                value = next;
            }
        }
    }
}

impl Op {
    #[inline(always)]
    pub(super) fn set(&mut self, operands: &[Value], form: Form) {
        self.operands =
            core::array::from_fn(|at| operands.get(at).copied().unwrap_or(Value::reserved_value()));
        (self.arity, self.form) = (operands.len().min(INLINE_OPERANDS + 1) as u8, form);
    }
}
