//! Mutations that add code: a run from another function, or operations on any type.

use super::operands::STEPS;
use super::{Mutant, insts};
use crate::Map;
use arbitrary::{Error, Result};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
    Value,
};

const MAX_RUN: usize = 10;

/// Real code has few of these, and the back ends differ most in them.
const TYPES: [Type; 17] = [
    I8, I16, I32, I64, I128, F16, F64, F128, I8X4, I8X8, I32X2, F32X2, I8X16, I32X4, I64X2, F16X8,
    F64X2,
];

/// The operations that Cranelift has most rules for.
const OPERATIONS: [Opcode; 14] = {
    use Opcode::*;
    [Iadd, Isub, Imul, Ineg, Band, Bor, Bxor, Bnot, Ishl, Ushr, Smin, Icmp, Bitselect, Extractlane]
};

impl Mutant<'_, '_> {
    /// Copies a run of instructions from any function, with operands from this one.
    pub fn splice(&mut self) -> Result<()> {
        let donor = self.corpus.choose(self.input).function();
        let (run, before) = (insts(donor), self.any_inst()?);
        let start = self.input.choose_index(run.len())?;
        let (mut values, mut last) = (Map::default(), None);
        for &inst in run[start..].iter().take(self.input.int_in_range(1..=MAX_RUN)?) {
            let Some(data) = self.import(donor, inst)? else { continue };
            let copy = self.func.dfg.make_inst(data);
            let mut operands = Vec::new();
            for &operand in donor.dfg.inst_args(inst) {
                let new = match values.get(&operand) {
                    Some(&known) => known,
                    None => self.find_or_load(donor.dfg.value_type(operand), before)?,
                };
                values.insert(operand, new);
                operands.push(new);
            }
            self.func.dfg.inst_args_mut(copy).copy_from_slice(&operands);
            self.func.dfg.make_inst_results(copy, donor.dfg.ctrl_typevar(inst));
            self.func.layout.insert_inst(copy, before);
            let results = self.func.dfg.inst_results(copy).iter().copied();
            values.extend(donor.dfg.inst_results(inst).iter().copied().zip(results.clone()));
            last = results.last().or(last);
        }
        last.map_or(Ok(()), |value| self.put_to_use(value, before))
    }

    /// `inst` of `donor`, with all but its operands declared here, unless it cannot be copied.
    fn import(&mut self, donor: &Function, inst: Inst) -> Result<Option<InstructionData>> {
        use InstructionData::*;
        let mut data = donor.dfg.insts[inst];
        if let Some(old) = data.memflags_data(&donor.dfg) {
            // The other flags are claims about the donor's memory.
            let plain = MemFlagsData::new().with_trap_code(old.trap_code());
            let new = old.explicit_endianness().map_or(plain, |order| plain.with_endianness(order));
            let new = self.func.dfg.mem_flags.insert(new).map_err(|_| Error::IncorrectFormat)?;
            data.memflags_mut().into_iter().for_each(|flags| *flags = new);
        }
        match &mut data {
            StackAddr { stack_slot, .. } => {
                let wanted = &donor.sized_stack_slots[*stack_slot];
                let slots = self.func.sized_stack_slots.iter();
                let roomy: Vec<_> =
                    slots.filter(|s| s.1.size >= wanted.size).map(|s| s.0).collect();
                *stack_slot = (self.pick(&roomy))
                    .unwrap_or_else(|_| self.func.create_sized_stack_slot(wanted.clone()));
            }
            UnaryConst { constant_handle, .. } => {
                let bytes = donor.dfg.constants.get(*constant_handle).clone();
                *constant_handle = self.func.dfg.constants.insert(bytes);
            }
            Call { opcode: Opcode::Call, func_ref, args } => {
                let callee = &donor.dfg.ext_funcs[*func_ref];
                let signature =
                    self.func.import_signature(donor.dfg.signatures[callee.signature].clone());
                let name = match callee.name {
                    ExternalName::LibCall(call) => ExternalName::LibCall(call),
                    _ => ExternalName::testcase(format!("spliced_{signature}")),
                };
                *func_ref = self.func.import_function(ExtFuncData { name, signature, ..*callee });
                let operands = donor.dfg.inst_args(inst).iter().copied();
                *args = Default::default();
                args.extend(operands, &mut self.func.dfg.value_lists);
            }
            Unary { .. } | Binary { .. } | Ternary { .. } | NullAry { .. } | CondTrap { .. } => {}
            UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } => {}
            BinaryImm8 { .. } | TernaryImm8 { .. } | IntCompare { .. } | FloatCompare { .. } => {}
            Load { .. } | Store { .. } | LoadNoOffset { .. } | StoreNoOffset { .. } => {}
            AtomicRmw { .. } | AtomicCas { .. } => {}
            _ => return Ok(None),
        }
        Ok(Some(data))
    }

    fn find_or_load(&mut self, ty: Type, inst: Inst) -> Result<Value> {
        self.value_at(inst, |other| other == ty).or_else(|_| {
            let (address, offset) = self.any_place(inst)?;
            Ok(self.before(inst).ins().load(ty, MemFlagsData::new().with_notrap(), address, offset))
        })
    }

    pub fn store_somewhere(&mut self, value: Value, inst: Inst) -> Result<()> {
        let (address, offset) = self.any_place(inst)?;
        self.before(inst).ins().store(MemFlagsData::new().with_notrap(), value, address, offset);
        Ok(())
    }

    fn any_place(&mut self, inst: Inst) -> Result<(Value, i32)> {
        Ok((self.value_at(inst, |ty| ty == I64)?, self.pick(&STEPS)?))
    }

    /// Stores a value of any type, and loads a part of it.
    pub fn take_a_part(&mut self) -> Result<()> {
        let (before, whole) = (self.any_inst()?, self.pick(&[I64, I128, I128, F64, I32X4])?);
        let (value, part) = (self.find_or_load(whole, before)?, self.pick(&[I8, I32, F32])?);
        let ((address, offset), flags) =
            (self.any_place(before)?, MemFlagsData::new().with_notrap());
        let cursor = &mut self.before(before);
        cursor.ins().store(flags, value, address, offset);
        let part = cursor.ins().load(part, flags, address, offset + 4);
        self.put_to_use(part, before)
    }

    /// Adds two instructions that x86-64 lowers only together, each in a place of its own.
    pub fn convert_and_narrow(&mut self) -> Result<()> {
        let [first, second] = [self.any_inst()?, self.any_inst()?];
        let doubles = self.find_or_load(F64X2, first)?;
        let converted = self.before(first).ins().fcvt_to_sint_sat(I64X2, doubles);
        let zeros = self.func.dfg.constants.insert(vec![0; 16].into());
        let zero = self.before(second).ins().vconst(I64X2, zeros);
        let narrow = self.before(second).ins().snarrow(converted, zero);
        self.store_somewhere(narrow, second)
    }

    /// Adds a few operations whose operands are equal in ways that only memssa can see.
    pub fn compute(&mut self) -> Result<()> {
        let (before, ty) = (self.any_inst()?, self.pick(&TYPES)?);
        let first = self.find_or_load(ty, before)?;
        let mut values = vec![first, self.reload(first, before)];
        let fits = |opcode: &Opcode| opcode.constraints().ctrl_typeset().unwrap().contains(ty);
        let operations: Vec<_> = OPERATIONS.into_iter().filter(fits).collect();
        let mut result = first;
        for _ in 0..self.input.int_in_range(1..=3)? {
            let (x, y) = (values[values.len() - 1], self.pick(&values)?);
            let (opcode, z) = (self.pick(&operations)?, self.pick(&values)?);
            let amount = self.pick(&[1, ty.lane_bits() / 2, ty.lane_bits() - 1])?;
            let cursor = &mut self.before(before);
            let inst = match (opcode, opcode.format()) {
                (Opcode::Ishl | Opcode::Ushr, _) => {
                    let amount = cursor.ins().iconst(I32, i64::from(amount));
                    cursor.ins().Binary(opcode, ty, x, amount).0
                }
                (Opcode::Icmp, _) => {
                    cursor.ins().IntCompare(opcode, ty, IntCC::SignedLessThan, x, y).0
                }
                (Opcode::Extractlane, _) => cursor.ins().BinaryImm8(opcode, ty, 1, x).0,
                (_, InstructionFormat::Unary) => cursor.ins().Unary(opcode, ty, x).0,
                (_, InstructionFormat::Binary) => cursor.ins().Binary(opcode, ty, x, y).0,
                _ => cursor.ins().Ternary(opcode, ty, x, y, z).0,
            };
            result = self.func.dfg.first_result(inst);
            values.extend(Some(result).filter(|&result| self.func.dfg.value_type(result) == ty));
        }
        let result = self.reload(result, before);
        self.put_to_use(result, before)
    }
}
