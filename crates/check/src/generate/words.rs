//! Words that are moved a byte at a time, or read from a symbol or the pinned register.

use super::arena::{self, DATA};
use super::body::Body;
use super::places::Base;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{ExternalName, GlobalValueData, InstBuilder, MemFlagsData};

impl Body<'_, '_, '_> {
    /// Where each of some bytes lies in a word: in either order, and now and then with a slip.
    fn shifts(&mut self) -> Vec<i64> {
        let (count, first) = (self.dice.pick(&[2, 4, 4]), self.dice.pick(&[0, 0, 0, 8]));
        let mut shifts: Vec<i64> = (0..count).map(|byte| first + 8 * byte).collect();
        if self.dice.percent(40) {
            shifts.reverse();
        }
        shifts[1] += self.dice.pick(&[0, 0, 0, 0, 1, 8]);
        shifts
    }

    pub fn store_by_parts(&mut self) {
        let Some(start) = self.block_start(true).filter(|&start| self.room(start) >= 4) else {
            return;
        };
        let ty = self.dice.pick(&[I32, I32, I64, I16]);
        let (address, word) = (self.whole_address(start), self.value(ty));
        let may_trap = self.powers.stops && self.dice.percent(30);
        if may_trap {
            // It may unmap what was shown to be there.
            self.call();
        }
        let mut parts: Vec<_> = (0..).zip(self.shifts()).collect();
        if self.dice.percent(40) {
            parts.reverse();
        }
        for (offset, shift) in parts {
            let flags = MemFlagsData::new().with_trap_code(may_trap.then(|| self.trap_code()));
            let part = match self.dice.percent(20) {
                true => self.b.ins().sshr_imm_u(word, shift),
                false => self.b.ins().ushr_imm_u(word, shift),
            };
            self.b.ins().istore8(flags, part, address, offset);
        }
    }

    /// Copies neighbouring halves, of which one goes by way of a wider value, in parts.
    pub fn copy_by_parts(&mut self) {
        let Some(from) = self.block_start(false).filter(|&at| self.room(at) >= 8) else { return };
        let Some(to) = self.block_start(true).filter(|&at| self.room(at) >= 8) else { return };
        let [from, to] = [from, to].map(|place| self.whole_address(place));
        let flags = MemFlagsData::new().with_notrap();
        for start in [4, 0] {
            let [low, high] = [0, 2].map(|at| self.b.ins().load(I16, flags, from, start + at));
            if self.dice.percent(50) {
                self.b.ins().store(flags, low, to, start);
            } else {
                let wide = self.b.ins().uextend(I32, low);
                let upper = self.b.ins().ushr_imm_u(wide, 8);
                self.b.ins().istore8(flags, wide, to, start);
                self.b.ins().istore8(flags, upper, to, start + 1);
            }
            self.b.ins().store(flags, high, to, start + 2);
        }
    }

    pub fn load_by_parts(&mut self) {
        let Some(start) = self.block_start(false).filter(|&start| self.room(start) >= 4) else {
            return;
        };
        let (address, ty) = (self.whole_address(start), self.dice.pick(&[I32, I32, I64, I16]));
        let flags = if self.powers.stops && self.dice.percent(40) {
            MemFlagsData::new()
        } else {
            MemFlagsData::new().with_notrap()
        };
        let source = self.dice.percent(25).then(|| self.value(ty));
        let mut parts = Vec::new();
        for (offset, shift) in (0..).zip(self.shifts()) {
            let byte = match source {
                Some(whole) => {
                    let moved = self.b.ins().ushr_imm_u(whole, 8 * i64::from(offset));
                    self.b.ins().band_imm_u(moved, 0xff)
                }
                None if self.dice.percent(5) => self.b.ins().sload8(ty, flags, address, offset),
                None => self.b.ins().uload8(ty, flags, address, offset),
            };
            parts.push(self.b.ins().ishl_imm_u(byte, shift));
            if self.dice.percent(8) {
                self.store_statement();
            }
        }
        let word = parts.into_iter().reduce(|low, high| self.b.ins().bor(low, high));
        self.observe(word.expect("there are parts"));
    }

    /// Points the pinned register at data, and reads through it before and after other statements.
    pub fn use_pinned_register(&mut self) {
        if !self.isa.flags().enable_pinned_reg() || !self.powers.acts() || !self.can_nest() {
            return;
        }
        let data = self.b.ins().iadd_imm_s(self.params.arena, i64::from(DATA));
        self.b.ins().set_pinned_reg(data);
        let read = |body: &mut Self| {
            let value = body.b.ins().get_pinned_reg(I64);
            body.observe(value);
            body.statements(2);
        };
        if self.dice.percent(50) {
            self.repeat(read)
        } else {
            self.scoped(read)
        }
        self.scoped(read);
    }

    pub fn read_constant_symbol(&mut self) {
        if !self.is_open() || !self.powers.anything {
            return;
        }
        let (name, offset) = (ExternalName::testcase(arena::TABLE), self.dice.pick(&[0, 4]).into());
        let symbol = self.b.create_global_value(GlobalValueData::Symbol {
            name,
            offset,
            colocated: true,
            tls: false,
        });
        let mut address = self.b.ins().symbol_value(I64, symbol);
        if self.dice.percent(30) {
            let index = self.masked(I64, 7);
            address = self.b.ins().iadd(address, index);
        }
        let (ty, offset) = (self.dice.pick(&[I8, I32, I64]), self.dice.pick(&[0, 3, 8, 12]));
        let value = self.b.ins().load(ty, MemFlagsData::new().with_notrap(), address, offset);
        self.observe(value);
    }

    /// Compares with two bytes of a symbol, for which s390x has an instruction of its own.
    pub fn compare_with_a_symbol(&mut self) {
        let symbols = self.bases.iter().filter_map(|&base| match base {
            Base::Symbol(symbol) => Some(symbol),
            _ => None,
        });
        let Some(symbol) = self.dice.any(symbols) else { return };
        let (other, address) = (self.value(I64), self.b.ins().symbol_value(I64, symbol));
        let half = self.b.ins().load(I16, MemFlagsData::new().with_notrap(), address, 2);
        let whole = self.b.ins().uextend(I64, half);
        let is_less = self.b.ins().icmp(IntCC::UnsignedLessThan, other, whole);
        self.observe(is_less);
    }
}
