//! Comparisons that earlier ones decide, or nearly decide.

use super::body::Body;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};

impl Body<'_, '_, '_> {
    /// One of `values`, perhaps plus a little, or a number near where sums wrap.
    fn side(&mut self, values: &[Value]) -> Value {
        let value = self.dice.pick(values);
        let ty = self.type_of(value);
        let edge = i64::MAX >> (64 - ty.bits());
        match self.dice.up_to(5) {
            0 => {
                let number = self.dice.pick(&[0, 1, 2, 3, -1, edge]);
                self.integer(ty, number)
            }
            1 | 2 => self.b.ins().iadd_imm_s(value, self.dice.pick(&[1, 1, -1, 2])),
            _ => value,
        }
    }

    fn compare_two(&mut self, values: &[Value]) -> Value {
        let (x, y) = (self.side(values), self.side(values));
        self.b.ins().icmp(self.dice.pick(IntCC::all()), x, y)
    }

    /// Goes on if `condition` holds, and otherwise traps, or else notes that it failed.
    fn check(&mut self, condition: Value) {
        if self.powers.stops && self.dice.percent(30) {
            let code = self.trap_code();
            self.b.ins().trapz(condition, code);
            return;
        }
        let [failed, next] = [(); 2].map(|()| self.b.create_block());
        self.b.set_cold_block(failed);
        self.b.ins().brif(condition, next, &[], failed, &[]);
        self.arm(failed, next, |body| {
            let mark = body.integer(I64, 77);
            body.observe(mark);
        });
        self.b.switch_to_block(next);
    }

    /// Compares a few values with each other, each time below the test before.
    pub fn compare_in_turn(&mut self) {
        let ty = self.dice.pick(&[I8, I8, I32, I64]);
        let mut values = vec![self.value(ty), self.value(ty)];
        if self.dice.percent(50) {
            let opcode = self.dice.pick(&[
                Opcode::Isub,
                Opcode::Isub,
                Opcode::Band,
                Opcode::Umin,
                Opcode::Ushr,
            ]);
            values.push(self.binary(opcode, values[0], values[1]));
        }
        self.compare_below(&values, 3);
    }

    fn compare_below(&mut self, values: &[Value], depth: u32) {
        let condition = self.compare_two(values);
        self.observe(condition);
        if depth > 0 && self.can_nest() {
            self.either_on(condition, |body, holds| {
                body.compare_below(values, if holds { depth - 1 } else { 0 })
            });
        }
    }

    /// Checks a loop's counter against a bound that it may or may not keep to.
    pub fn check_a_counter(&mut self) {
        if !self.can_nest() {
            return;
        }
        let (limit, start) = (self.masked(I32, 3), self.dice.pick(&[0, 0, 0, 1, -1]));
        let start = self.integer(I32, start);
        let counter = self.b.declare_var(I32);
        self.b.def_var(counter, start);
        let [top, exit] = [(); 2].map(|()| self.b.create_block());
        let [enters, stays] = [(); 2].map(|()| {
            self.dice.pick(&[
                IntCC::SignedLessThan,
                IntCC::SignedLessThan,
                IntCC::UnsignedLessThan,
                IntCC::SignedLessThanOrEqual,
            ])
        });
        let is_entered = self.b.ins().icmp(enters, start, limit);
        self.b.ins().brif(is_entered, top, &[], exit, &[]);
        self.b.switch_to_block(top);
        self.scoped(|body| {
            let index = body.b.use_var(counter);
            let condition = match body.dice.percent(50) {
                true => body.b.ins().icmp(
                    body.dice.pick(&[enters, IntCC::UnsignedLessThan]),
                    index,
                    limit,
                ),
                false => body.compare_two(&[index, limit]),
            };
            body.check(condition);
            let next = body.b.ins().iadd_imm_s(index, body.dice.pick(&[1, 1, 2]));
            body.b.def_var(counter, next);
            let goes_on = body.b.ins().icmp(stays, next, limit);
            body.b.ins().brif(goes_on, top, &[], exit, &[]);
        });
        self.b.switch_to_block(exit);
    }

    /// A small loop whose accesses come after checks, or under a condition, that may never change.
    pub fn load_behind_checks(&mut self) {
        if !self.can_nest() {
            return;
        }
        let fixed = self.condition();
        self.repeat(|body| {
            for _ in 0..=body.dice.up_to(3) {
                let (counter, code) = (body.counters[body.counters.len() - 1], body.trap_code());
                match body.dice.up_to(5) {
                    0 if body.powers.stops => _ = body.b.ins().trapz(fixed, code),
                    1 if body.powers.stops => {
                        let is_last = body.b.ins().icmp_imm_u(IntCC::Equal, counter, 3);
                        body.b.ins().trapnz(is_last, code);
                    }
                    2 => body.when(fixed, Self::update),
                    3 => body.store_statement(),
                    _ => body.load_statement(),
                }
            }
        });
    }
}
