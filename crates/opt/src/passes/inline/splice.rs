//! Replaces calls by copies of their callees.

use super::Site;
use super::frame::SharedSlots;
use super::rename::{Names, Renamer};
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::ValueLabelAssignments::Starts;
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockArg, DebugTag, Function, Inst, InstBuilder, InstructionData, Opcode, RelSourceLoc,
    SourceLoc, Type, UserStackMapEntry, Value,
};
use memssa_ir::Environment;
use memssa_ir::facts::{FunctionFacts, function_tables, module_tables};
use smallvec::SmallVec;

/// In a larger function each call ends its block, since inserting into a long one is slow.
const MAX_INSTS_FOR_INSERTING: usize = 4096;

type Values = SmallVec<[Value; 8]>;

#[derive(Default)]
pub struct Splicer {
    names: Names,
    slots: SharedSlots,
}

/// What the callee's returns become.
#[derive(Clone, Copy)]
enum Exit {
    /// It has one block, which goes before the call. The call's results stand for what it returns.
    FallThrough,
    Jump(Block),
    /// The call was a tail call.
    Return,
}

/// One call being replaced.
struct Splice<'a> {
    renamer: Renamer<'a>,
    call: Inst,
    exit: Exit,
    /// The block that is being filled.
    block: Block,
    /// The call, for as long as instructions go before it.
    before: Option<Inst>,
    is_cold: bool,
}

impl Splicer {
    /// `sites` must be last first, so that splitting a block moves each instruction once.
    pub fn run(
        &mut self,
        func: &mut Function,
        facts: &mut FunctionFacts,
        env: &Environment<'_>,
        sites: &[Site],
    ) {
        self.names.start_caller();
        self.slots.clear();
        if sites.iter().any(|site| !site.body.func.params.base_srcloc().is_default()) {
            // Every location can be counted from this one.
            func.params.ensure_base_srcloc(SourceLoc::new(0));
        }
        for site @ &Site { call, callee, ref body, .. } in sites {
            self.names.start_call(&body.func);
            let block = func.layout.inst_block(call).expect("the call is in a block");
            let (handlers, is_cold) =
                (func.dfg.insts[call].exception_table(), func.layout.is_cold(block));
            let keeps_regions = module_tables(env.module).has_module_wide_regions;
            let mut renamer = Renamer {
                func,
                facts,
                body,
                callee,
                names: &mut self.names,
                keeps_regions,
                target: env.target,
                handlers,
            };
            self.slots.prepare(&mut renamer, site, env.target.pointer);
            let exit = prepare_exit(renamer.func, site);
            Splice { renamer, call, exit, block, before: Some(call), is_cold }.run();
            if function_tables(&body.facts).collects {
                facts.calls_can_collect();
            }
        }
    }
}

/// Makes the block in which the caller goes on, if it needs one.
fn prepare_exit(func: &mut Function, &Site { call, ref body, .. }: &Site) -> Exit {
    let (data, block) =
        (func.dfg.insts[call], func.layout.inst_block(call).expect("it is in a block"));
    let ends_in =
        body.func.layout.last_inst(body.order[0]).map(|last| body.func.dfg.insts[last].opcode());
    if data.opcode().is_return() {
        return Exit::Return;
    } else if ends_in == Some(Opcode::Return)
        && !data.opcode().is_branch()
        && func.dfg.num_insts() < MAX_INSTS_FOR_INSERTING
    {
        return Exit::FallThrough;
    }
    let rest = func.dfg.make_block();
    if let Some(table) = data.exception_table() {
        func.layout.insert_block_after(rest, block);
        let returns = body.func.signature.returns.iter();
        let results: Values =
            returns.map(|result| func.dfg.append_block_param(rest, result.value_type)).collect();
        let (normal, pool) =
            (*func.dfg.exception_tables[table].normal_return(), &func.dfg.value_lists);
        let arguments = normal.args(pool).map(|argument| match argument {
            BlockArg::TryCallRet(index) => results[index as usize].into(),
            other => other,
        });
        let (to, arguments) = (normal.block(pool), arguments.collect::<SmallVec<[BlockArg; 8]>>());
        FuncCursor::new(func).at_bottom(rest).ins().jump(to, &arguments);
    } else {
        let next = func.layout.next_inst(call).expect("a call is no terminator");
        func.layout.split_block(rest, next);
        let results = Values::from_slice(func.dfg.inst_results(call));
        func.dfg.clear_results(call);
        results.into_iter().for_each(|result| func.dfg.attach_block_param(rest, result));
    }
    if func.layout.is_cold(block) {
        func.layout.set_cold(rest);
    }
    Exit::Jump(rest)
}

impl Splice<'_> {
    fn run(mut self) {
        let body = self.renamer.body;
        let (theirs, mut last) = (&body.func, self.block);
        for &block in &body.order[1..] {
            let types = theirs.dfg.block_param_types(block);
            last = self.new_block(last, types, theirs.layout.is_cold(block));
            self.renamer.names.blocks[block] = last.into();
            for (index, &param) in theirs.dfg.block_params(block).iter().enumerate() {
                self.define(param, self.renamer.func.dfg.block_params(last)[index]);
            }
        }
        for (position, &block) in body.order.iter().enumerate() {
            if position > 0 {
                (self.block, self.before) = (self.renamer.map_block(block), None);
            }
            theirs.layout.block_insts(block).for_each(|inst| self.copy(inst));
        }
        // Cranelift later rewrites the operands of every instruction ever made.
        let func = self.renamer.func;
        func.layout.remove_inst(self.call);
        func.dfg.insts[self.call] = InstructionData::NullAry { opcode: Opcode::Nop };
    }

    fn new_block(
        &mut self,
        after: Block,
        params: impl Iterator<Item = Type>,
        is_cold: bool,
    ) -> Block {
        let func = &mut *self.renamer.func;
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, after);
        params.for_each(|ty| _ = func.dfg.append_block_param(block, ty));
        if is_cold || self.is_cold {
            func.layout.set_cold(block);
        }
        block
    }

    /// Takes in that `ours` stands for `theirs`, whose labels it gets.
    #[inline]
    fn define(&mut self, theirs: Value, ours: Value) {
        let Renamer { func, body, names, .. } = &mut self.renamer;
        names.values[theirs] = ours.into();
        if let Some(Starts(starts)) =
            body.func.dfg.values_labels.as_ref().and_then(|labels| labels.get(&theirs))
            && func.dfg.values_labels.is_some()
        {
            let mut starts = starts.clone();
            for start in &mut starts {
                let from = start.from.expand(body.func.params.base_srcloc());
                if !from.is_default() {
                    start.from =
                        RelSourceLoc::from_base_offset(func.params.ensure_base_srcloc(from), from);
                }
            }
            func.dfg.values_labels.as_mut().unwrap().insert(ours, Starts(starts));
        }
    }

    fn copy(&mut self, inst: Inst) {
        let body = self.renamer.body;
        let (theirs, opcode) = (&body.func.dfg, body.func.dfg.insts[inst].opcode());
        if opcode == Opcode::Return && !matches!(self.exit, Exit::Return) {
            let results = theirs.inst_args(inst).iter().map(|&value| self.renamer.map_value(value));
            let results: Values = results.collect();
            return self.leave(inst, &results);
        }
        let data = theirs.insts[inst].map(&mut self.renamer);
        if opcode.is_call() {
            return self.copy_call(inst, data);
        }
        let copy = self.add(inst, data, theirs.ctrl_typevar(inst));
        self.define_results(inst, copy);
    }

    #[inline]
    fn define_results(&mut self, inst: Inst, copy: Inst) {
        for (index, &result) in self.renamer.body.func.dfg.inst_results(inst).iter().enumerate() {
            self.define(result, self.renamer.func.dfg.inst_results(copy)[index]);
        }
    }

    /// Adds an instruction that stands for the callee's `original`.
    #[inline]
    fn add(&mut self, original: Inst, data: InstructionData, ty: Type) -> Inst {
        let Renamer { func, facts, body, .. } = &mut self.renamer;
        let inst = func.dfg.make_inst(data);
        func.dfg.make_inst_results(inst, ty);
        match self.before {
            Some(call) => func.layout.insert_inst(inst, call),
            None => func.layout.append_inst(inst, self.block),
        }
        let places = [body.func.srcloc(original), func.srcloc(self.call)];
        if let Some(place) = places.into_iter().find(|place| !place.is_default()) {
            func.set_srcloc(inst, place);
        }
        if body.volatile.binary_search(&original).is_ok() {
            facts.volatile_access(inst);
        }
        inst
    }

    /// Goes on in the caller, with what the callee returns at `original`.
    fn leave(&mut self, original: Inst, results: &[Value]) {
        let dfg = &mut self.renamer.func.dfg;
        if let Exit::Jump(rest) = self.exit {
            let arguments: SmallVec<[BlockArg; 8]> =
                results.iter().map(|&value| value.into()).collect();
            let destination = dfg.block_call(rest, &arguments);
            self.add(
                original,
                InstructionData::Jump { opcode: Opcode::Jump, destination },
                Type::default(),
            );
            return;
        }
        let own = Values::from_slice(dfg.inst_results(self.call));
        dfg.clear_results(self.call);
        for (result, &value) in own.into_iter().zip(results) {
            dfg.change_to_alias(result, value);
            // Cranelift drops the labels of an alias.
            let value = dfg.resolve_aliases(value);
            if let Some(labels) = &mut dfg.values_labels
                && let Some(moved) = labels.remove(&result)
            {
                match (labels.get_mut(&value), moved) {
                    (Some(Starts(old)), Starts(new)) => old.extend(new),
                    (_, moved) => _ = labels.insert(value, moved),
                }
            }
        }
    }

    /// A call gains the handlers of the one being replaced, and is a tail call only if that was.
    fn copy_call(&mut self, inst: Inst, mut data: InstructionData) {
        use InstructionData::*;
        let (theirs, opcode) = (&self.renamer.body.func.dfg, data.opcode());
        let comes_back = opcode.is_return() && !matches!(self.exit, Exit::Return);
        if let (Call { opcode, .. }, true) = (&mut data, comes_back) {
            *opcode = Opcode::Call;
        } else if let (CallIndirect { opcode, .. }, true) = (&mut data, comes_back) {
            *opcode = Opcode::CallIndirect;
        }
        let may_throw = self.renamer.body.calls.binary_search(&inst).is_ok();
        let mut rest = None;
        if self.renamer.handlers.is_some() && may_throw && !opcode.is_branch() {
            let signature = theirs.call_signature(inst).expect("a call has a signature");
            let types = theirs.signatures[signature].returns.iter().map(|result| result.value_type);
            let arguments: SmallVec<[_; 2]> =
                (0..types.len() as u32).map(BlockArg::TryCallRet).collect();
            let block =
                self.new_block(self.block, types, self.renamer.func.layout.is_cold(self.block));
            let (normal, signature) = (
                self.renamer.func.dfg.block_call(block, &arguments),
                self.renamer.map_sig_ref(signature),
            );
            let exception = self.renamer.table_with(signature, normal, Vec::new());
            data = match data {
                Call { args, func_ref, .. } => {
                    TryCall { opcode: Opcode::TryCall, args, func_ref, exception }
                }
                CallIndirect { args, .. } => {
                    TryCallIndirect { opcode: Opcode::TryCallIndirect, args, exception }
                }
                _ => unreachable!("{inst} is a call"),
            };
            rest = Some(block);
        }
        let copy = self.add(inst, data, theirs.ctrl_typevar(inst));
        self.annotate(inst, copy);

        let dfg = &self.renamer.func.dfg;
        let results = Values::from_slice(
            rest.map_or_else(|| dfg.inst_results(copy), |rest| dfg.block_params(rest)),
        );
        if let Some(rest) = rest {
            (self.block, self.before) = (rest, None);
        }
        if comes_back {
            return self.leave(inst, &results);
        }
        theirs
            .inst_results(inst)
            .iter()
            .zip(results)
            .for_each(|(&result, ours)| self.define(result, ours));
    }

    /// Gives `copy` the facts, stack map and debug tags of `original`, after the replaced call's.
    fn annotate(&mut self, original: Inst, copy: Inst) {
        let (body, renamer) = (self.renamer.body, &mut self.renamer);
        if let Some(facts) = function_tables(&body.facts).calls.get(&original) {
            renamer.facts.call(copy, facts.clone());
        }
        let mut entries =
            renamer.func.dfg.user_stack_map_entries(self.call).unwrap_or_default().to_vec();
        for entry in body.func.dfg.user_stack_map_entries(original).unwrap_or_default() {
            entries.push(UserStackMapEntry { slot: renamer.map_stack_slot(entry.slot), ..*entry });
        }
        if !entries.is_empty() && renamer.func.dfg.insts[copy].opcode().is_safepoint() {
            renamer.func.dfg.append_user_stack_map_entries(copy, entries);
        }
        let mut tags = renamer.func.debug_tags.get(self.call).to_vec();
        tags.extend(body.func.debug_tags.get(original).iter().map(|tag| match *tag {
            DebugTag::StackSlot(slot) => DebugTag::StackSlot(renamer.map_stack_slot(slot)),
            ref other => other.clone(),
        }));
        if !tags.is_empty() {
            renamer.func.debug_tags.set(copy, tags);
        }
    }
}
