//! Calls, returns and exceptions.

use super::access::Mode;
use super::address::{MAX_DEPTH, MAX_SLOTS, Window};
use super::hints::{NO_HINT, POINTER};
use super::invent::World;
use super::machine::{Frame, Machine, Step};
use super::subject::Promises;
use super::trace::{Response, Stop, What};
use crate::rng::mix;
use cranelift_codegen::ir::{
    ArgumentPurpose, BlockCall, ExceptionTableItem, ExternalName, GlobalValue, GlobalValueData,
    Inst, InstructionData, MemFlagsData, Signature, StackSlot, TrapCode, types,
};
use memssa_ir::facts::{function_tables, module_tables};

/// A function traps on entry if its stack limit is above this.
const STACK_POINTER: u128 = 1 << 62;

impl Machine<'_> {
    pub fn code_address(&self, name: &ExternalName) -> u64 {
        Window::code(self.subject.number(self.frame().func, name).unwrap_or(0xff_ffff)).base()
    }

    pub fn push_frame(
        &mut self,
        index: usize,
        arguments: &[u128],
        promises: &Promises<'_>,
        must_return: bool,
    ) -> Step {
        let code = (self.code)(index);
        let func = code.func;
        let entry = func.layout.entry_block();
        let entry = entry.ok_or_else(|| Stop::Unsupported("a function with no body".into()))?;
        if func.sized_stack_slots.len() + func.signature.params.len() > MAX_SLOTS {
            return Err(Stop::Unsupported(format!("more than {MAX_SLOTS} slots")));
        } else if self.frames.len() == MAX_DEPTH {
            return Err(Stop::OutOfFuel);
        }
        self.frames.push(Frame::new(index, code, self.steps as u32, must_return));
        self.entered.insert(index);
        let takes_struct = func
            .signature
            .params
            .iter()
            .any(|p| matches!(p.purpose, ArgumentPurpose::StructArgument(_)));
        self.has_inner_slots |=
            self.steps > 0 && (takes_struct || !func.sized_stack_slots.is_empty());
        let watched = match self.past {
            None => promises.behaviours(),
            Some(past) if past.belies_facts => Vec::new(),
            Some(_) => code.inferred.to_vec(),
        };
        watched.into_iter().for_each(|behaviour| self.watch(behaviour, arguments));
        self.progress += 1;
        let program = self.subject.program;
        let facts = function_tables(&program.function_facts[index]);
        let all = facts.all_slots_exposed || module_tables(&program.facts).all_slots_exposed;
        for (slot, data) in &program.functions[index].sized_stack_slots {
            if all || data.key.is_some() || facts.exposed_slots.contains(&slot) {
                self.keep(self.own_slot(slot));
            }
        }
        if let Some(limit) = func.stack_limit
            && self.stack_limit(limit, arguments, true)? > STACK_POINTER
        {
            return self.finish(What::Trap(TrapCode::STACK_OVERFLOW), Vec::new());
        }
        self.enter(entry, arguments.iter().map(|&bits| bits.into()).collect())
    }

    /// Follows the prologue's chain of loads, from the context as far as `link`.
    fn stack_limit(&mut self, link: GlobalValue, arguments: &[u128], is_last: bool) -> Step<u128> {
        let func = self.frame().func;
        let context = func.signature.special_param_index(ArgumentPurpose::VMContext);
        match (&func.global_values[link], context) {
            (GlobalValueData::VMContext, Some(position)) => Ok(arguments[position]),
            (&GlobalValueData::Load { base, offset, .. }, _) => {
                let base = self.stack_limit(base, arguments, false)? as u64;
                let address = base.wrapping_add_signed(offset.into());
                self.admit(address, 8, MemFlagsData::new().with_notrap(), Mode::Read)?;
                Ok(self.read(address, types::I64, if is_last { &NO_HINT } else { &POINTER }))
            }
            _ => Err(Stop::Unsupported("a stack limit of this kind".into())),
        }
    }

    pub fn own_slot(&self, slot: StackSlot) -> Window {
        Window::slot(self.frames.len() - 1, self.frame().index, slot)
    }

    /// Ends the current call, and says whether it was promised to return.
    fn pop_frame(&mut self) -> bool {
        self.release_promises();
        let must_return = self.frames.pop().is_some_and(|frame| frame.must_return);
        self.end_slots(self.frames.len());
        must_return
    }

    /// Forgets the slots of the frame at `depth`.
    fn end_slots(&mut self, depth: usize) {
        self.memory.drop_frame(depth);
        self.kept.retain(|window| window.as_slot().is_some_and(|(owner, _)| owner < depth));
    }

    fn operands(&self, inst: Inst) -> Step<Vec<u128>> {
        self.frame().func.dfg.inst_args(inst).iter().map(|&arg| self.checked(arg)).collect()
    }

    pub fn return_from(&mut self, inst: Inst) -> Step {
        let results = self.operands(inst)?;
        self.returned_at = self.place();
        self.pop_frame();
        self.resume(results)
    }

    /// Hands results to the call that the top frame is making.
    fn resume(&mut self, results: Vec<u128>) -> Step {
        self.audit_return(&results)?;
        let Some(&Frame { func, inst: Some(call), .. }) = self.frames.last() else {
            return self.finish(What::Return, results);
        };
        if let Some(table) = func.dfg.insts[call].exception_table() {
            return self.take(*func.dfg.exception_tables[table].normal_return(), &results);
        } else if func.dfg.insts[call].opcode().is_return() {
            self.pop_frame();
            return self.resume(results);
        }
        self.complete(call, &results);
        Ok(())
    }

    pub fn call(&mut self, inst: Inst) -> Step {
        let &Frame { func, declared, .. } = self.frame();
        let mut args = self.operands(inst)?;
        let (callee, name) = match func.dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                let callee = &func.dfg.ext_funcs[func_ref];
                (self.code_address(&callee.name), Some(&callee.name).filter(|_| !callee.patchable))
            }
            _ => (args.remove(0) as u64, None),
        };
        let patchable = name.is_none() && args.len() == func.dfg.inst_args(inst).len();
        let signature = &func.dfg.signatures[func.dfg.call_signature(inst).expect("it is a call")];
        let promises = self.subject.promises(declared, func, inst);
        self.frame_mut().collects |= func.dfg.user_stack_map_entries(inst).is_some();

        let routine = match name {
            Some(&ExternalName::LibCall(routine)) => promises.libcall().or(Some(routine)),
            _ => promises.libcall(),
        };
        if let Some(routine) = routine
            && let Some(result) = self.libcall(inst, routine, &args)?
        {
            return self.resume(vec![result]);
        }
        if let Some(defined) = self.definition(callee).filter(|_| !patchable) {
            return self.call_defined(inst, defined, signature, &args, &promises);
        } else if self.world != World::Open {
            return Err(Stop::Unsupported("a call to an undefined function".into()));
        }
        for (position, bytes) in self.struct_arguments(signature, &args)? {
            args[position] = bytes.into_iter().fold(0, |hash, byte| mix(hash, byte.into())).into();
        }
        if func.dfg.insts[inst].opcode().is_return() {
            self.end_slots(self.frames.len() - 1);
        }
        let Response { results, throws, .. } = self.call_outside(inst, callee, args, &promises)?;
        match throws {
            Some(tag) => self.throw(tag),
            None => self.resume(results),
        }
    }

    /// The function to run for a call to `address`, unless the callee is to count as unknown.
    fn definition(&self, address: u64) -> Option<usize> {
        let index = Window::of(address).as_code()?;
        let facts = function_tables(self.subject.program.function_facts.get(index)?);
        let is_final = self.subject.follows_calls && !facts.replaceable;
        (is_final || self.world != World::Open).then_some(index)
    }

    fn call_defined(
        &mut self,
        inst: Inst,
        callee: usize,
        signature: &Signature,
        args: &[u128],
        promises: &Promises<'_>,
    ) -> Step {
        let mut must_return = promises.any(|p| p.always_returns);
        let types = |s: &Signature| {
            [&s.params, &s.returns]
                .map(|list| list.iter().map(|p| (p.value_type, p.purpose)).collect::<Vec<_>>())
        };
        if types(signature) != types(&self.subject.functions()[callee].signature) {
            return Err(Stop::Undefined("a call does not match its callee's signature"));
        }
        if self.past.is_none() {
            self.check_exclusive(callee, args)?;
        }
        let structs = self.struct_arguments(signature, args)?;
        if self.frame().func.dfg.insts[inst].opcode().is_return() {
            must_return |= self.pop_frame();
        }
        self.push_frame(callee, args, promises, must_return)?;
        let func = self.frame().func;
        let params =
            func.layout.entry_block().map_or(&[][..], |entry| func.dfg.block_params(entry));
        for (position, bytes) in structs {
            let slot = StackSlot::from_u32((MAX_SLOTS - 1 - position) as u32);
            let copy = self.slot_base(self.frames.len() - 1, slot);
            self.write(copy, &bytes)?;
            self.set(params[position], u128::from(copy));
        }
        Ok(())
    }

    /// The position and the bytes of each argument that the call itself copies.
    fn struct_arguments(
        &mut self,
        signature: &Signature,
        args: &[u128],
    ) -> Step<Vec<(usize, Vec<u8>)>> {
        let mut structs = Vec::new();
        for (position, param) in signature.params.iter().enumerate() {
            if let ArgumentPurpose::StructArgument(size) = param.purpose {
                self.spend(u64::from(size) / 4)?;
                self.refuse_garbage(args[position] as u64, size.into())?;
                structs
                    .push((position, self.read_bytes(args[position] as u64, size.into(), None)?));
            }
        }
        Ok(structs)
    }

    /// The depth and edge of the innermost handler for `tag`.
    fn handler(&self, tag: u32) -> Option<(usize, BlockCall)> {
        self.frames.iter().enumerate().rev().find_map(|(depth, frame)| {
            let table = frame.func.dfg.insts[frame.inst?].exception_table()?;
            frame.func.dfg.exception_tables[table].items().find_map(|item| match item {
                ExceptionTableItem::Tag(caught, edge) if caught.as_u32() == tag => {
                    Some((depth, edge))
                }
                ExceptionTableItem::Default(edge) => Some((depth, edge)),
                _ => None,
            })
        })
    }

    pub fn is_in_try_call(&self) -> bool {
        let tries = |frame: &Frame<'_>| frame.func.dfg.insts[frame.inst?].exception_table();
        self.frames.iter().any(|frame| tries(frame).is_some())
    }

    fn throw(&mut self, tag: u32) -> Step {
        let Some((depth, edge)) = self.handler(tag) else {
            return self.finish(What::Abandoned, Vec::new());
        };
        self.audit_stop(depth + 1)?;
        while self.frames.len() > depth + 1 {
            if self.pop_frame() {
                return Err(Stop::Undefined("a call that always returns does not"));
            }
        }
        self.audit_return(&[])?;
        let payload = u128::from(tag) + 3 * self.event_count as u128;
        self.take(edge, &[payload, payload + 1])
    }
}
