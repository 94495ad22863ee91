//! Numbers and conditions. None depends on an address, which native runs do not repeat.

use super::body::Body;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{
    F32, F32X4, F64, F64X2, I8, I8X16, I16, I16X8, I32, I32X2, I32X4, I64, I64X2, I128,
};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Opcode, TrapCode, Type, Value};
use cranelift_frontend::Variable;

const ANY_TYPE: [Type; 18] = [
    I8, I16, I32, I64, I8, I16, F32, F64, F32, F64, I128, I128, I8X16, I16X8, I32X4, I64X2, F32X4,
    F64X2,
];

impl Body<'_, '_, '_> {
    pub fn declare_variables(&mut self) {
        self.types.push(self.dice.pick(&[I64, I32]));
        for _ in 0..self.dice.pick(&[0, 1, 2, 4]) {
            let half_vector = self.is_open() && self.dice.percent(3);
            self.types.push(if half_vector { I32X2 } else { self.dice.pick(&ANY_TYPE) });
        }
        for ty in [I64, I32, I32].into_iter().chain(self.types.clone()) {
            let value = self.value(ty);
            let variable = self.new_variable(value);
            self.variables.push((variable, ty));
        }
    }

    pub fn new_variable(&mut self, initial: Value) -> Variable {
        let variable = self.b.declare_var(self.type_of(initial));
        self.b.def_var(variable, initial);
        variable
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    pub fn integer(&mut self, ty: Type, bits: i64) -> Value {
        self.b.ins().iconst(ty, bits & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    pub fn constant(&mut self, ty: Type) -> Value {
        let sign = 1 << (ty.lane_bits().min(64) - 1);
        let bits = match self.dice.pick(&[0, 0, 1, 1, 2, 3, -1, sign, 0x1122_3344_5566_7788, 99]) {
            99 => self.dice.word() as i64,
            bits => bits,
        };
        match ty {
            F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            I128 => {
                let (low, high) = (self.integer(I64, bits), self.constant(I64));
                self.b.ins().iconcat(low, high)
            }
            _ if ty.is_vector() => {
                let bytes = [bits, bits.rotate_left(8)].map(i64::to_le_bytes).concat();
                let constant =
                    self.b.func.dfg.constants.insert(bytes[..ty.bytes() as usize].into());
                self.b.ins().vconst(ty, constant)
            }
            _ => self.integer(ty, bits),
        }
    }

    /// One of the last few numbers, or a variable.
    fn existing(&mut self, ty: Type) -> Value {
        let variables = self.variables.iter().filter(|variable| variable.1 == ty);
        if let Some(&(variable, _)) = self.dice.any(variables).filter(|_| self.dice.percent(40)) {
            return self.b.use_var(variable);
        }
        let latest = self.recent.iter().rev().take(6).copied();
        let same = latest.clone().filter(|&value| self.b.func.dfg.value_type(value) == ty);
        let value = self.dice.any(same).or_else(|| self.dice.any(latest));
        self.convert(value.unwrap_or(self.params.depth), ty)
    }

    pub fn value(&mut self, ty: Type) -> Value {
        match self.dice.up_to(9) {
            0..=4 => self.existing(ty),
            5 | 6 => self.constant(ty),
            _ => {
                let operand = self.existing(ty);
                let value = self.operate(operand);
                self.recent.push(value);
                value
            }
        }
    }

    /// A value from 0 to `mask`.
    pub fn masked(&mut self, ty: Type, mask: i64) -> Value {
        let value = self.existing(ty);
        self.b.ins().band_imm_u(value, mask)
    }

    fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        let big = self.dice.percent(self.style.big_endian);
        let order = if big { Endianness::Big } else { Endianness::Little };
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(order), value)
    }

    /// Any value as any type.
    pub fn convert(&mut self, value: Value, to: Type) -> Value {
        let from = self.type_of(value);
        if from.bits() == to.bits() {
            return self.reinterpret(value, to);
        } else if from.is_vector() && from.lane_type() == to {
            return self.b.ins().extractlane(value, self.dice.up_to(from.lane_count() - 1) as u8);
        } else if to.is_vector() && to.lane_type() == from {
            return self.b.ins().splat(to, value);
        }
        let [narrow, wide] = [from, to].map(|ty| Type::int(ty.bits() as u16).unwrap_or(I128));
        let bits = self.reinterpret(value, narrow);
        let resized = match from.bits() < to.bits() {
            true if self.dice.percent(30) => self.b.ins().sextend(wide, bits),
            true => self.b.ins().uextend(wide, bits),
            false => self.b.ins().ireduce(wide, bits),
        };
        self.reinterpret(resized, to)
    }

    pub fn binary(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let (inst, dfg) = self.b.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    /// Some pure operation on `a`, with a result of the same type.
    pub fn operate(&mut self, a: Value) -> Value {
        use Opcode::*;
        let ty = self.type_of(a);
        let b = if self.dice.percent(50) { self.constant(ty) } else { self.existing(ty) };
        let (a, b) = if self.dice.percent(25) { (b, a) } else { (a, b) };
        if ty.is_vector() {
            let lane = self.existing(ty.lane_type());
            let position = self.dice.up_to(ty.lane_count() - 1) as u8;
            return match ty.lane_type().is_int() && self.dice.percent(50) {
                true => self.b.ins().iadd(a, b),
                false => self.b.ins().insertlane(a, lane, position),
            };
        } else if ty.is_float() {
            let opcode = self.dice.pick(&[Fadd, Fsub, Fmul]);
            let (result, instead) = (self.binary(opcode, a, b), self.b.ins().fneg(a));
            // Native runs do not compare what depends on a NaN's bits, so few get out.
            if self.dice.percent(20) {
                return result;
            }
            let is_nan = self.b.ins().fcmp(FloatCC::Unordered, result, result);
            return self.b.ins().select(is_nan, instead, result);
        }
        let wide = ty == I128;
        match self.dice.up_to(15) {
            7 | 8 if !wide => self.chain(a),
            9 | 10 => {
                let width = self.dice.pick(&[I32, I32, I32, I32, I8, I64]);
                let amount =
                    if self.dice.percent(30) { self.existing(width) } else { self.shift() };
                let opcode = self.dice.pick(&[Ishl, Ushr, Sshr, Rotl, Rotr]);
                self.binary(opcode, a, amount)
            }
            11 => {
                let condition = self.condition();
                let opcode = if self.dice.percent(25) { SelectSpectreGuard } else { Select };
                let (inst, dfg) = self.b.ins().Ternary(opcode, ty, condition, a, b);
                dfg.first_result(inst)
            }
            12 => {
                let narrow = self.dice.pick(&[I8, I16, I32]);
                let narrow = self.convert(a, narrow);
                self.convert(narrow, ty)
            }
            13 if !wide => {
                let swap = if ty == I8 { Bnot } else { Bswap };
                let opcode = self.dice.pick(&[Ineg, Bnot, swap, swap, Clz, Ctz, Popcnt, Iabs]);
                let (inst, dfg) = self.b.ins().Unary(opcode, ty, a);
                dfg.first_result(inst)
            }
            14 if !wide => {
                let opcode = self.dice.pick(&[Umin, Smax, Umax, Smin, UaddOverflow, SsubOverflow]);
                let (inst, dfg) = self.b.ins().Binary(opcode, ty, a, b);
                let result = self.dice.pick(dfg.inst_results(inst));
                self.convert(result, ty)
            }
            15 => {
                let truth = self.comparison();
                self.convert(truth, ty)
            }
            _ => {
                let opcode = self.dice.pick(&[Iadd, Iadd, Iadd, Isub, Imul, Band, Bor, Bxor]);
                self.binary(opcode, a, b)
            }
        }
    }

    /// A few operations with constants, each on the last one's result. None traps.
    fn chain(&mut self, mut value: Value) -> Value {
        use Opcode::*;
        let ty = self.type_of(value);
        let bits = i64::from(ty.bits());
        for _ in 0..=self.dice.up_to(2) {
            let opcode = self
                .dice
                .pick(&[Iadd, Imul, Band, Bor, Bxor, Ishl, Ushr, Sshr, Udiv, Urem, Sdiv, Srem]);
            let constant =
                self.dice.pick(&[1, 2, 3, 4, 7, 10, 127, -2, -8, -128, bits / 2, bits - 1]);
            let constant = self.integer(ty, constant);
            value = self.binary(opcode, value, constant);
        }
        value
    }

    fn shift(&mut self) -> Value {
        let amount = self.dice.pick(&[1, 8, 16, 32, 0, 3, 24, 64, 33]);
        self.integer(I32, amount)
    }

    fn comparison(&mut self) -> Value {
        use IntCC::*;
        let ty = self.dice.pick(&self.types).lane_type();
        let mut a = self.existing(ty);
        let mut b = if self.dice.percent(60) { self.constant(ty) } else { self.existing(ty) };
        if ty.is_float() {
            let code = self.dice.pick(&[FloatCC::Equal, FloatCC::NotEqual, FloatCC::LessThan]);
            return self.b.ins().fcmp(code, a, b);
        } else if ty != I128 && self.dice.percent(50) {
            // Small numbers are equal often enough for both arms to run.
            let mask = self.dice.pick(&[1, 3]);
            [a, b] = [a, b].map(|value| self.b.ins().band_imm_u(value, mask));
        }
        let ordered = self.dice.pick(&[
            UnsignedLessThan,
            SignedLessThan,
            UnsignedGreaterThanOrEqual,
            SignedGreaterThan,
            UnsignedLessThanOrEqual,
            SignedLessThanOrEqual,
            UnsignedGreaterThan,
            SignedGreaterThanOrEqual,
        ]);
        self.recent.extend([b, a]);
        let code = self.dice.pick(&[Equal, NotEqual, ordered]);
        self.b.ins().icmp(code, a, b)
    }

    /// Something to branch on, often related to an earlier branch.
    pub fn condition(&mut self) -> Value {
        let earlier = self.dice.any(self.conditions.iter().copied());
        let condition = match (self.dice.up_to(15), earlier) {
            (1 | 2, Some(earlier)) => earlier,
            (3 | 4, Some(earlier)) => self.compare_again(earlier),
            (5, _) => {
                let truth = self.dice.pick(&[0, 1, 2]);
                self.integer(I8, truth)
            }
            (6, _) => self.existing(I32),
            (7, _) => self.masked(I64, 1),
            (8 | 9, _) => self.compare_pointers().unwrap_or_else(|| self.comparison()),
            _ => self.comparison(),
        };
        self.conditions.push(condition);
        condition
    }

    /// Compares the operands of an earlier comparison in some other way.
    fn compare_again(&mut self, earlier: Value) -> Value {
        let dfg = &self.b.func.dfg;
        let inst = dfg.value_def(earlier).inst();
        let Some(inst) = inst.filter(|&inst| dfg.insts[inst].opcode() == Opcode::Icmp) else {
            return self.b.ins().icmp_imm_u(IntCC::Equal, earlier, self.dice.pick(&[0, 1]));
        };
        let (a, b) = (dfg.inst_args(inst)[0], dfg.inst_args(inst)[1]);
        let (a, b) = self.dice.pick(&[(a, b), (b, a)]);
        // Pointers may only be tested for equality, and are not among the recent numbers.
        let codes = if self.recent.contains(&a) { IntCC::all() } else { &IntCC::all()[..2] };
        self.b.ins().icmp(self.dice.pick(codes), a, b)
    }

    /// Adds `value` to the checksum.
    pub fn observe(&mut self, value: Value) {
        let word = if self.type_of(value).bits() == 128 {
            let wide = self.convert(value, I128);
            let (low, high) = self.b.ins().isplit(wide);
            let high = self.b.ins().imul_imm_u(high, 3);
            self.b.ins().iadd(low, high)
        } else {
            self.convert(value, I64)
        };
        let sum = self.b.use_var(self.sum);
        let scaled = self.b.ins().imul_imm_u(sum, 33);
        let sum = self.b.ins().iadd(scaled, word);
        self.b.def_var(self.sum, sum);
    }

    pub fn assign(&mut self) {
        let (variable, ty) = self.dice.pick(&self.variables);
        let value = self.value(ty);
        self.b.def_var(variable, value);
    }

    /// Changes two variables in step, or nearly, so that their parameters are equal, or nearly.
    pub fn twins(&mut self) {
        let pair = [self.variables[1].0, self.variables[2].0];
        let [a, b] = pair.map(|variable| self.b.use_var(variable));
        let step = self.constant(I32);
        let values = match self.dice.up_to(5) {
            0 if self.loops.is_empty() => [a, a],
            1 => [b, a],
            2 => [self.b.ins().iadd(a, step), self.operate(b)],
            _ => [a, b].map(|value| self.b.ins().iadd(value, step)),
        };
        pair.into_iter().zip(values).for_each(|(variable, value)| self.b.def_var(variable, value));
        self.recent.extend(values);
    }

    pub fn trap_code(&mut self) -> TrapCode {
        self.dice.pick(&[TrapCode::HEAP_OUT_OF_BOUNDS, TrapCode::unwrap_user(1)])
    }

    /// Perhaps traps by an access, of which no fact about the function need speak.
    pub fn trap_through_null(&mut self) {
        if self.powers.stops && self.is_open() {
            let (condition, code) = (self.condition(), self.trap_code());
            self.when(condition, |body| {
                let null = body.integer(I64, 0);
                body.b.ins().load(I8, MemFlagsData::new().with_trap_code(Some(code)), null, 0);
            });
        }
    }

    /// An instruction that may trap, with a result that is not always used.
    pub fn trap(&mut self) {
        if !self.powers.stops {
            return;
        }
        let ty = self.dice.pick(&[I32, I64]);
        let (code, a, b) = (self.trap_code(), self.existing(ty), self.value(ty));
        let result = match self.dice.up_to(7) {
            0 | 1 => {
                let condition = self.condition();
                let opcode = self.dice.pick(&[Opcode::Trapz, Opcode::Trapnz]);
                let ty = self.type_of(condition);
                self.b.ins().CondTrap(opcode, ty, code, condition);
                return;
            }
            2 => self.b.ins().uadd_overflow_trap(a, b, code),
            3 => {
                let float = self.existing(F64);
                self.b.ins().fcvt_to_sint(ty, float)
            }
            _ => {
                let opcode =
                    self.dice.pick(&[Opcode::Udiv, Opcode::Sdiv, Opcode::Urem, Opcode::Srem]);
                self.binary(opcode, a, b)
            }
        };
        self.recent.push(result);
        if self.dice.percent(60) {
            self.observe(result);
        }
    }
}
