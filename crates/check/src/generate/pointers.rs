//! Pointers to data: in variables and in memory, and the odd routes by which a slot escapes.

use super::arena::{self, ROOM};
use super::body::Body;
use super::places::{Base, Cell, Place};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

impl Body<'_, '_, '_> {
    pub fn declare_pointers(&mut self) {
        let mut cells = Vec::new();
        for slot in self.slots.iter().filter(|slot| slot.has_cell) {
            cells.push(Cell::Slot(slot.id, slot.size as i32));
        }
        let Some(first) = self.pointer() else {
            return self.slots.iter_mut().for_each(|slot| slot.has_cell = false);
        };
        if self.dice.percent(30) {
            cells.push(Cell::Slot(self.new_slot(8), 0));
        }
        for cell in cells {
            let pointer = self.pointer().unwrap_or(first);
            self.store_pointer(cell, pointer);
            self.cells.push(cell);
            self.bases.push(Base::Loaded(cell));
        }
        if let Some(&inner) = self.cells.last().filter(|_| self.dice.percent(40)) {
            let mut address = self.cell_address(inner);
            let mut chain = inner;
            for hops in 1..=self.dice.pick(&[1, 1, 2, 5, 6]) {
                let link = self.new_slot(8);
                self.b.ins().stack_store(I64, address, link, 0);
                (address, chain) = (self.b.ins().stack_addr(I64, link, 0), Cell::Via(link, hops));
            }
            self.cells.push(chain);
            self.bases.push(Base::Loaded(chain));
        }
        for cell in [Cell::Arena, Cell::Argument] {
            if self.powers.anything && self.dice.percent(25) {
                self.cells.push(cell);
                self.bases.push(Base::Loaded(cell));
            }
        }
        for _ in 0..self.dice.pick(&[0, 0, 1, 2]) {
            let pointer = self.pointer().unwrap_or(first);
            let variable = self.new_variable(pointer);
            self.bases.push(Base::Pointer(variable));
        }
        if self.powers.stops && self.dice.percent(12) {
            let (condition, null) = (self.condition(), self.integer(I64, 0));
            let pointer = self.b.ins().select(condition, first, null);
            let variable = self.new_variable(pointer);
            self.bases.push(Base::Doubtful(variable));
        }
    }

    /// A pointer to data, if this function has any to point at.
    pub fn pointer(&mut self) -> Option<Value> {
        self.pointer_where(|body, slot| body.slots[slot].escapes)
    }

    /// As [`pointer`](Self::pointer), with a say in which slots it may point at.
    pub fn pointer_where(&mut self, allowed: impl Fn(&Self, usize) -> bool) -> Option<Value> {
        let suits = |base: &Base| match *base {
            Base::Slot(slot) => self.slots[slot].size >= ROOM && allowed(self, slot),
            base => self.is_data(base),
        };
        let bases: Vec<_> = self.bases.iter().copied().filter(suits).collect();
        let base = self.dice.any(bases)?;
        let spare = (self.room(Place::at(base, 0, I8)) - ROOM).min(16) / self.plan.alignment;
        let offset = if self.dice.percent(40) { self.dice.up_to(spare) } else { 0 };
        Some(self.whole_address(Place::at(base, offset * self.plan.alignment, I8)))
    }

    /// The same pointer, by a route that is hard to follow.
    fn disguise(&mut self, pointer: Value) -> Value {
        match self.dice.up_to(15) {
            1 => {
                let key = self.value(I64);
                let hidden = self.b.ins().bxor(pointer, key);
                self.b.ins().bxor(hidden, key)
            }
            2 => {
                let float = self.b.ins().bitcast(F64, MemFlagsData::new(), pointer);
                self.b.ins().bitcast(I64, MemFlagsData::new(), float)
            }
            3 => self.b.ins().band_imm_s(pointer, -i64::from(self.plan.alignment)),
            4 => {
                let twice = self.b.ins().iadd(pointer, pointer);
                self.b.ins().isub(twice, pointer)
            }
            5 => {
                let slot = self.new_slot(8);
                let high = self.b.ins().ushr_imm_u(pointer, 32);
                for (half, offset) in [(pointer, 0), (high, 4)] {
                    let half = self.b.ins().ireduce(I32, half);
                    self.b.ins().stack_store(I64, half, slot, offset);
                }
                self.b.ins().stack_load(I64, I64, slot, 0)
            }
            6..=8 => {
                let (condition, other) = (self.condition(), self.pointer().unwrap_or(pointer));
                self.b.ins().select(condition, pointer, other)
            }
            _ => pointer,
        }
    }

    pub fn cell_address(&mut self, cell: Cell) -> Value {
        match cell {
            Cell::Slot(slot, offset) => self.b.ins().stack_addr(I64, slot, offset),
            Cell::Via(slot, hops) => {
                let start = self.b.ins().stack_addr(I64, slot, 0);
                (0..hops)
                    .fold(start, |at, _| self.b.ins().load(I64, MemFlagsData::trusted(), at, 0))
            }
            Cell::Arena => self.b.ins().iadd_imm_s(self.params.arena, i64::from(arena::CELL)),
            Cell::Argument => self.params.cell,
        }
    }

    pub fn load_pointer(&mut self, cell: Cell) -> Value {
        let address = self.cell_address(cell);
        self.b.ins().load(I64, MemFlagsData::trusted(), address, 0)
    }

    pub fn store_pointer(&mut self, cell: Cell, pointer: Value) {
        let address = self.cell_address(cell);
        self.b.ins().store(MemFlagsData::trusted(), pointer, address, 0);
    }

    /// Points a variable or a cell somewhere else.
    pub fn repoint(&mut self) {
        if let (Some(&Cell::Via(slot, hops)), Some(&direct @ Cell::Slot(..))) =
            (self.dice.any(&self.cells), self.dice.any(&self.cells))
        {
            let (last_link, cell) =
                (self.cell_address(Cell::Via(slot, hops - 1)), self.cell_address(direct));
            self.b.ins().store(MemFlagsData::trusted(), cell, last_link, 0);
        }
        if let Some(pointer) = self.pointer() {
            let pointer = self.disguise(pointer);
            self.hold(pointer);
        }
    }

    /// Puts `pointer` in a variable or a cell, if there is one.
    pub fn hold(&mut self, pointer: Value) {
        let holders = self.bases.iter().copied().filter(|base| match base {
            Base::Loaded(Cell::Arena | Cell::Argument) => self.powers.keeps,
            base => matches!(base, Base::Pointer(_) | Base::Loaded(_)),
        });
        match self.dice.any(holders) {
            Some(Base::Pointer(variable)) => self.b.def_var(variable, pointer),
            Some(Base::Loaded(cell)) => self.store_pointer(cell, pointer),
            _ => {}
        }
    }

    /// Subtracts two pointers into one object, and indexes another by the difference.
    pub fn measure(&mut self) {
        let Some(start) = self.pointer_where(|_, _| true) else { return };
        let length =
            if self.dice.percent(25) { self.two_lengths(start) } else { self.length(start) };
        self.index_by(length);
        let value = self.load(self.places[self.places.len() - 1]);
        self.observe(value);
        self.store_statement();
    }

    /// Adds to a compressed pointer a length of zero, which a slot lends.
    pub fn measure_a_slot(&mut self) {
        let slot = self.dice.any(self.slots.iter().copied()).filter(|_| self.plan.alignment == 8);
        let (Some(slot), Some(pointer)) = (slot, self.pointer()) else { return };
        let start = self.b.ins().stack_addr(I64, slot.id, 0);
        let same = self.one_of(start, start);
        let (length, compressed) =
            (self.subtract(start, same), self.b.ins().ushr_imm_u(pointer, 3));
        let whole = self.b.ins().ishl_imm_u(compressed, 3);
        let address = self.b.ins().iadd(whole, length);
        let place = Place::at(Base::Pointer(self.new_variable(address)), 0, I32);
        let value = self.load(place);
        self.observe(value);
    }

    /// One of two pointers, by a route that hides where it points.
    fn one_of(&mut self, a: Value, b: Value) -> Value {
        let (condition, join) = (self.condition(), self.b.create_block());
        let param = self.b.append_block_param(join, I64);
        self.b.ins().brif(condition, join, &[a.into()], join, &[b.into()]);
        self.b.switch_to_block(join);
        param
    }

    /// The distance from `start` to `end`, both of which are arguments.
    pub fn length_from(&mut self, start: Value, end: Value) -> Value {
        let hidden = self.b.ins().band_imm_s(start, -i64::from(self.plan.alignment));
        let start = self.dice.pick(&[start, hidden]);
        self.subtract(end, start)
    }

    /// Adds two differences that take the same pointer away.
    fn two_lengths(&mut self, start: Value) -> Value {
        let [next, end] = [1, 2].map(|distance| self.b.ins().iadd_imm_s(start, distance));
        let [low, high] = [(start, next), (end, next)].map(|(a, b)| self.one_of(a, b));
        let [first, second] = [end, high].map(|high| self.subtract(high, low));
        self.b.ins().iadd(first, second)
    }

    /// The distance between `start`, or four bytes on from it, and a cursor between the two.
    fn length(&mut self, start: Value) -> Value {
        let (end, used) = (self.b.ins().iadd_imm_s(start, 4), self.masked(I64, 3));
        let mut cursor = self.b.ins().iadd(start, used);
        match self.dice.up_to(4) {
            2 | 3 => cursor = self.one_of(cursor, start),
            0 => {
                let condition = self.condition();
                cursor = self.b.ins().select(condition, cursor, start);
            }
            1 => {
                let cell = Cell::Slot(self.new_slot(8), 0);
                self.store_pointer(cell, cursor);
                cursor = self.load_pointer(cell);
            }
            _ => {}
        }
        let (high, low) = self.dice.pick(&[(end, cursor), (cursor, start)]);
        self.subtract(high, low)
    }

    /// `high - low`, however that may be spelt.
    fn subtract(&mut self, high: Value, low: Value) -> Value {
        let negated = match self.dice.up_to(6) {
            1 => self.b.ins().ineg(low),
            2 => self.b.ins().imul_imm_s(low, -1),
            spelling @ (3 | 4) => {
                let ins = self.b.ins();
                let complement =
                    if spelling == 3 { ins.bnot(low) } else { ins.bxor_imm_s(low, -1) };
                self.b.ins().iadd_imm_s(complement, 1)
            }
            5 => return self.b.ins().usub_overflow(high, low).0,
            _ => return self.b.ins().isub(high, low),
        };
        self.b.ins().iadd(high, negated)
    }

    /// Perhaps gives a slot's address away just before a trap, as a failed assertion does.
    pub fn escape_and_trap(&mut self) {
        let slot = self.dice.any(self.slots.iter().copied().filter(|slot| !slot.frozen));
        let Some(slot) = slot.filter(|_| self.powers.keeps && self.powers.stops) else { return };
        let early = self.b.ins().stack_addr(I64, slot.id, 0);
        let (condition, code) = (self.condition(), self.trap_code());
        let [fails, on] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(condition, fails, &[], on, &[]);
        self.b.switch_to_block(fails);
        self.scoped(|body| {
            if body.dice.percent(40) {
                body.store_statement();
            }
            let late = body.b.ins().stack_addr(I64, slot.id, 0);
            let address = body.dice.pick(&[early, late]);
            body.store_pointer(Cell::Arena, address);
        });
        self.b.ins().trap(code);
        self.b.switch_to_block(on);
    }

    pub fn compare_pointers(&mut self) -> Option<Value> {
        let (a, b) = (self.pointer()?, self.pointer()?);
        Some(self.b.ins().icmp(self.dice.pick(&[IntCC::Equal, IntCC::NotEqual]), a, b))
    }

    /// A pointer that is null unless `valid`. The caller sees to it that it is used only then.
    pub fn pointer_if(&mut self, valid: Value) -> Option<Base> {
        let (pointer, null) = (self.pointer()?, self.integer(I64, 0));
        let pointer = self.b.ins().select(valid, pointer, null);
        Some(Base::Pointer(self.new_variable(pointer)))
    }

    /// Adds places in `base` to the palette, until the end of the current scope.
    pub fn favour(&mut self, base: Base) {
        let place = self.place_in(base);
        self.places.extend([place, place]);
    }
}
