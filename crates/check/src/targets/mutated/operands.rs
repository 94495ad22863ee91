//! Mutations of one instruction.

use super::{Mutant, insts};
use arbitrary::{Error, Result};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlotData,
    StackSlotKind, TrapCode, Value, types,
};

/// Steps that make accesses meet, overlap or just miss.
pub const STEPS: [i32; 10] = [0, 8, -8, 4, -4, 1, -1, 2, 16, -16];

fn is_terminator(func: &Function, inst: Inst) -> bool {
    func.dfg.insts[inst].opcode().is_terminator()
}

impl Mutant<'_, '_> {
    fn any_use(&mut self) -> Result<(Inst, Value)> {
        let user = self.inst_where(|func, inst| func.dfg.inst_values(inst).next().is_some())?;
        let operands: Vec<_> = self.func.dfg.inst_values(user).collect();
        Ok((user, self.pick(&operands)?))
    }

    pub fn change_operand(&mut self) -> Result<()> {
        let (user, old) = self.any_use()?;
        let ty = self.func.dfg.value_type(old);
        let new = self.value_at(user, |other| other == ty)?;
        self.replace_operand(user, old, new);
        Ok(())
    }

    /// Gives an instruction another opcode of its format.
    pub fn change_opcode(&mut self) -> Result<()> {
        use InstructionData::*;
        let inst = self.any_inst()?;
        let (dfg, old) = (&self.func.dfg, self.func.dfg.insts[inst].opcode());
        let ty = dfg.ctrl_typevar(inst);
        let is_like = |new: &Opcode| {
            new.format() == old.format()
                && new.constraints().num_fixed_results() == dfg.inst_results(inst).len()
                && new.constraints().ctrl_typeset().is_some_and(|set| set.contains(ty))
        };
        let choices: Vec<_> = Opcode::all().iter().copied().filter(is_like).collect();
        let new = self.pick(&choices)?;
        match &mut self.func.dfg.insts[inst] {
            Unary { opcode, .. }
            | Binary { opcode, .. }
            | Ternary { opcode, .. }
            | Load { opcode, .. }
            | Store { opcode, .. }
            | CondTrap { opcode, .. } => *opcode = new,
            _ => return Err(Error::IncorrectFormat),
        }
        Ok(())
    }

    pub fn change_immediate(&mut self) -> Result<()> {
        use InstructionData::*;
        let inst = self.inst_where(|func, inst| {
            matches!(
                func.dfg.insts[inst],
                Load { .. } | Store { .. } | StackAddr { .. } | UnaryImm { .. } | IntCompare { .. }
            )
        })?;
        let (step, condition) = (self.pick(&STEPS)?, self.pick(IntCC::all())?);
        let bits = self.func.dfg.ctrl_typevar(inst).bits();
        match &mut self.func.dfg.insts[inst] {
            Load { offset, .. } | Store { offset, .. } | StackAddr { offset, .. } => {
                *offset = i32::from(*offset).wrapping_add(step).into();
            }
            UnaryImm { imm, .. } => {
                let moved = if step == 0 { 0 } else { imm.bits().wrapping_add(step.into()) };
                *imm = (moved & (u64::MAX >> (64 - bits)).cast_signed()).into();
            }
            IntCompare { cond, .. } => *cond = condition,
            _ => unreachable!("only those were chosen from"),
        }
        Ok(())
    }

    /// Gives an access the flags of another, or plain ones.
    pub fn change_flags(&mut self) -> Result<()> {
        let is_access = |func: &Function, inst| func.dfg.insts[inst].memflags().is_some();
        let (inst, model) = (self.inst_where(is_access)?, self.inst_where(is_access)?);
        let model = self.func.dfg.insts[model].memflags_data(&self.func.dfg).expect("it has flags");
        let flags = self.pick(&[
            model,
            model.with_trap_code(None),
            model.with_trap_code(Some(TrapCode::unwrap_user(1))),
            MemFlagsData::new(),
            MemFlagsData::new().with_notrap().with_endianness(Endianness::Big),
        ])?;
        let dfg = &mut self.func.dfg;
        let flags = dfg.mem_flags.insert(flags).map_err(|_| Error::IncorrectFormat)?;
        dfg.insts[inst].memflags_mut().into_iter().for_each(|old| *old = flags);
        Ok(())
    }

    pub fn pass_through_memory(&mut self) -> Result<()> {
        let (user, old) = self.any_use()?;
        let new = self.reload(old, user);
        self.replace_operand(user, old, new);
        Ok(())
    }

    /// `value` again, by way of a new slot. A second store keeps Cranelift from forwarding it.
    pub fn reload(&mut self, value: Value, inst: Inst) -> Value {
        let ty = self.func.dfg.value_type(value);
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 2 * ty.bytes(), 4);
        let slot = self.func.create_sized_stack_slot(slot);
        let (flags, cursor) = (MemFlagsData::new().with_notrap(), &mut self.before(inst));
        let address = cursor.ins().stack_addr(types::I64, slot, 0);
        cursor.ins().store(flags, value, address, 0);
        cursor.ins().store(flags, value, address, ty.bytes().cast_signed());
        cursor.ins().load(ty, flags, address, 0)
    }

    pub fn delete(&mut self) -> Result<()> {
        let inst = self.inst_where(|func, inst| !is_terminator(func, inst))?;
        for result in self.func.dfg.inst_results(inst).to_vec() {
            let ty = self.func.dfg.value_type(result);
            let new = self.value_at(inst, |other| other == ty)?;
            for user in insts(self.func) {
                self.func.dfg.map_inst_values(user, |old| if old == result { new } else { old });
            }
        }
        self.func.layout.remove_inst(inst);
        Ok(())
    }

    pub fn relocate(&mut self) -> Result<()> {
        let inst = self.inst_where(|func, inst| !is_terminator(func, inst))?;
        self.func.layout.remove_inst(inst);
        let before = self.any_inst()?;
        self.func.layout.insert_inst(inst, before);
        Ok(())
    }

    /// Does an instruction again, at once or anywhere.
    pub fn repeat(&mut self) -> Result<()> {
        let inst = self.inst_where(|func, inst| !is_terminator(func, inst))?;
        let before = if self.input.arbitrary()? { inst } else { self.any_inst()? };
        let copy = self.func.dfg.clone_inst(inst);
        self.func.layout.insert_inst(copy, before);
        let result = self.func.dfg.inst_results(copy).first().copied();
        result.map_or(Ok(()), |result| self.put_to_use(result, before))
    }
}
