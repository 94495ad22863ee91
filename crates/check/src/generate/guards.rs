//! Claims that are true only below some test: a region, `can_move`, the bounds of an index.

use super::arena::{CONSTANTS, SHIFTING, SHIFTING_REGIONS};
use super::body::Body;
use super::places::{Base, Cell, Place};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

impl Body<'_, '_, '_> {
    /// Accesses a word whose region depends on the path, and another that is always in the second
    /// region, and is the same word on the paths where that is allowed.
    pub fn shift_region(&mut self) {
        if !self.powers.acts() || !self.can_nest() {
            return;
        }
        let is_apart = self.b.ins().band_imm_u(self.params.narrow, 1);
        let [shifting, other] =
            [0, 8].map(|at| self.b.ins().iadd_imm_s(self.params.arena, i64::from(SHIFTING + at)));
        let steady = self.b.ins().select(is_apart, other, shifting);
        let plain = MemFlagsData::new().with_notrap();
        let [first, second] =
            SHIFTING_REGIONS.map(|zone| plain.with_alias_region(Some(self.regions[zone as usize])));
        let access =
            |body: &mut Self, flags: MemFlagsData, address, stored: Option<Value>| match stored {
                Some(value) => drop(body.b.ins().store(flags, value, address, 0)),
                None => {
                    let flags = if body.dice.percent(25) { flags.with_can_move() } else { flags };
                    let value = body.b.ins().load(I32, flags, address, 0);
                    body.observe(value);
                }
            };
        let some_accesses = |body: &mut Self| {
            for (flags, address, stores) in
                [(plain, shifting, 70), (second, steady, 20), (plain, shifting, 0)]
            {
                if body.dice.percent(60) {
                    let stored = body.dice.percent(stores).then(|| body.value(I32));
                    access(body, flags, address, stored);
                }
            }
        };
        let on_each_path = |body: &mut Self, stores| {
            let stored = body.dice.percent(stores).then(|| body.value(I32));
            let is_swapped = body.dice.percent(50);
            let test = if is_swapped { body.b.ins().bxor_imm_u(is_apart, 1) } else { is_apart };
            body.either_on(test, |body, holds| {
                if !body.dice.percent(15) {
                    access(
                        body,
                        if holds != is_swapped { first } else { second },
                        shifting,
                        stored,
                    );
                }
            });
            if body.dice.percent(60) {
                access(body, second, steady, None);
            }
        };
        some_accesses(self);
        if self.dice.percent(35) {
            // The store in the first region never runs where the other one is to the same word.
            access(self, plain, steady, Some(self.params.narrow));
            self.repeat(|body| {
                let value = body.value(I32);
                access(body, second, steady, Some(value));
                body.when(is_apart, |body| access(body, first, shifting, Some(value)));
            });
            let found = self.b.ins().load(I32, plain, steady, 0);
            access(self, plain, shifting, Some(self.params.narrow));
            self.observe(found);
        } else if self.dice.percent(40) {
            // This keeps an earlier access from being forwarded into the loop.
            access(self, plain, steady, Some(self.params.narrow));
            self.repeat(|body| {
                if body.dice.percent(40) {
                    some_accesses(body);
                }
                on_each_path(body, 20);
            });
        } else {
            on_each_path(self, 90);
        }
    }

    /// Gives `can_move` to a load from a pointer that may be null. That is true because the pointer
    /// comes by a load or a parameter, which lies below the test for null.
    pub fn move_below_guard(&mut self) {
        if !self.powers.anything || !self.can_nest() {
            return;
        }
        let (valid, null) = (self.condition(), self.integer(I64, 0));
        let table = self.b.ins().iadd_imm_s(self.params.arena, i64::from(CONSTANTS));
        let pointer = self.b.ins().select(valid, table, null);
        let cell = Cell::Slot(self.new_slot(8), 0);
        self.store_pointer(cell, pointer);
        if self.dice.percent(50) {
            // The slot is private only once `gvn` has folded this.
            let zero = self.b.ins().bxor(self.params.narrow, self.params.narrow);
            self.when(zero, |body| {
                let address = body.cell_address(cell);
                body.store_pointer(Cell::Arena, address);
            });
        }
        let guarded = |body: &mut Self| {
            body.when(valid, |body| {
                let mut address = body.fetch_again(cell, pointer);
                let mut flags = MemFlagsData::trusted().with_can_move();
                if body.dice.percent(30) {
                    address = body.b.ins().iadd_imm_s(address, 8);
                }
                if body.dice.percent(60) {
                    flags.set_readonly();
                }
                let value = body.b.ins().load(I64, flags, address, 0);
                body.observe(value);
            });
        };
        if self.dice.percent(60) { self.repeat(guarded) } else { guarded(self) }
    }

    /// The `pointer` that is in `cell`, as a value that is defined here.
    fn fetch_again(&mut self, cell: Cell, pointer: Value) -> Value {
        match self.dice.up_to(2) {
            0 => self.load_pointer(cell),
            1 => {
                let address = self.cell_address(cell);
                self.store_pointer(cell, pointer);
                self.b.ins().load(I64, MemFlagsData::trusted().with_can_move(), address, 0)
            }
            _ => {
                let (copy, condition) = (self.b.declare_var(I64), self.condition());
                self.either_on(condition, |body, first| {
                    let loads = first || body.dice.percent(70);
                    let value = if loads { body.load_pointer(cell) } else { pointer };
                    body.b.def_var(copy, value);
                });
                self.b.use_var(copy)
            }
        }
    }

    /// Indexes by a masked value, where that has been found to equal one with no bounds.
    pub fn index_where_equal(&mut self) {
        let is_fixed = |body: &Self, place: Place| {
            let has_bounds = matches!(place.base, Base::Slot(_) | Base::Constants | Base::Field(_));
            has_bounds && body.room(place.skewed()) >= place.ty.bytes()
        };
        let Some(place) = self.place_where(is_fixed).filter(|_| self.can_nest()) else { return };
        let (start, offset) = self.address(Place { index: None, ..place });
        let unbounded = self.params.narrow;
        self.repeat(|body| {
            let count = body.convert(body.counters[body.counters.len() - 1], I32);
            let masked = body.b.ins().band_imm_u(count, 3);
            let is_equal = body.b.ins().icmp(IntCC::Equal, masked, unbounded);
            body.when(is_equal, |body| {
                let again = body.b.ins().band_imm_u(count, 3);
                let index = body.b.ins().uextend(I64, again);
                let address = body.b.ins().iadd(start, index);
                let value = body.load_at(place.skewed(), (address, offset));
                body.observe(value);
            });
        });
    }
}
