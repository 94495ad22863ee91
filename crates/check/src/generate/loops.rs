//! Control flow with cycles.

use super::body::{Body, Loop};
use super::places::{Base, Place};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, StackSlot, Type, Value};
use cranelift_frontend::Variable;

/// Where a loop keeps its counter.
#[derive(Clone, Copy)]
enum Counter {
    Variable(Variable),
    Slot(StackSlot, Type),
}

impl Body<'_, '_, '_> {
    fn read_counter(&mut self, counter: Counter) -> Value {
        match counter {
            Counter::Variable(variable) => self.b.use_var(variable),
            Counter::Slot(slot, ty) => self.b.ins().stack_load(I64, ty, slot, 0),
        }
    }

    fn write_counter(&mut self, counter: Counter, value: Value) {
        match counter {
            Counter::Variable(variable) => self.b.def_var(variable, value),
            Counter::Slot(slot, _) => drop(self.b.ins().stack_store(I64, value, slot, 0)),
        }
    }

    /// Branches on `a code b`, with the test either way round.
    fn test(&mut self, code: IntCC, a: Value, b: Value, yes: Block, no: Block) {
        let (code, yes, no) = self.dice.pick(&[(code, yes, no), (code.complement(), no, yes)]);
        let condition = self.b.ins().icmp(code, a, b);
        self.b.ins().brif(condition, yes, &[], no, &[]);
    }

    pub fn counted_loop(&mut self) {
        self.repeat(|body| {
            body.statement();
            body.statements(5);
        });
    }

    /// A loop that does little but read one place and sometimes write it, as a search for a maximum
    /// does. The place is often new, so that an access which is added to some path shows.
    pub fn accumulate(&mut self) {
        let place = if self.dice.percent(70) { self.fresh_place() } else { self.place() };
        let address = self.address(place);
        if self.dice.percent(40) {
            let before = self.load_at(place, address);
            self.observe(before);
        }
        self.repeat(|body| {
            let old = body.load_at(place, address);
            body.observe(old);
            let update = |body: &mut Self| {
                let new = body.operate(old);
                body.store_at(place, address, new);
            };
            match body.dice.up_to(3) {
                _ if !body.is_writable(place.base) => {}
                0 => update(body),
                1 => {
                    body.leave();
                    update(body);
                }
                _ => {
                    let condition = body.condition();
                    body.when(condition, update);
                }
            }
        });
    }

    /// Up to four iterations, counted up or down, and tested at the top or at the bottom.
    pub fn repeat(&mut self, emit: impl FnOnce(&mut Self)) {
        if !self.can_nest() || self.loops.len() == 3 {
            return;
        }
        let (ty, tests_first) = (self.dice.pick(&[I32, I64]), self.dice.percent(60));
        let mut trips =
            if self.dice.percent(30) { self.integer(ty, 3) } else { self.masked(ty, 3) };
        if !tests_first {
            trips = self.b.ins().iadd_imm_s(trips, 1);
        }
        let (zero, step) = (self.integer(ty, 0), self.dice.pick(&[1, 1, -1]));
        let (first, last) = if step == 1 { (zero, trips) } else { (trips, zero) };
        let code =
            self.dice.pick(&[IntCC::NotEqual, IntCC::UnsignedLessThan, IntCC::SignedLessThan]);
        let code = if step == 1 { code } else { code.swap_args() };
        let counter = match self.dice.percent(25) {
            true => Counter::Slot(self.new_slot(8), ty),
            false => Counter::Variable(self.b.declare_var(ty)),
        };
        self.write_counter(counter, first);
        let bad_if_idle = if self.dice.percent(20) { self.pointer_if(trips) } else { None };
        let walker = self.walker();
        if self.dice.percent(20) {
            let value = self.b.use_var(self.variables[1].0);
            self.b.def_var(self.variables[2].0, value);
        }

        let [header, inside, latch, exit] = [(); 4].map(|()| self.b.create_block());
        self.b.ins().jump(header, &[]);
        self.b.switch_to_block(header);
        self.scoped(|body| {
            let count = body.read_counter(counter);
            if tests_first {
                if body.dice.percent(25) {
                    body.statement();
                }
                body.test(code, count, last, inside, exit);
                body.b.switch_to_block(inside);
            }
            body.counters.push(count);
            body.recent.push(count);
            body.loops.push(Loop { latch, exit });
            bad_if_idle.into_iter().for_each(|base| body.favour(base));
            if let Some((_, place)) = walker {
                body.places.extend([place, Place { offset: place.ty.bytes(), ..place }]);
            }
            emit(body);
        });
        self.b.ins().jump(latch, &[]);
        self.b.switch_to_block(latch);
        if let Some((variable, place)) = walker {
            let pointer = self.b.use_var(variable);
            let next = self.b.ins().iadd_imm_s(pointer, i64::from(place.ty.bytes()));
            self.b.def_var(variable, next);
        }
        let count = self.read_counter(counter);
        let next = self.b.ins().iadd_imm_s(count, step);
        self.write_counter(counter, next);
        if tests_first {
            self.b.ins().jump(header, &[]);
        } else {
            self.test(code, next, last, header, exit);
        }
        self.b.switch_to_block(exit);
    }

    /// Perhaps a pointer that moves on by one element in each iteration, and that element.
    fn walker(&mut self) -> Option<(Variable, Place)> {
        let roomy = |body: &Self, place: Place| {
            let start = Place::at(place.base, 0, place.ty);
            let is_shared = !matches!(place.base, Base::Slot(slot) if !body.slots[slot].escapes);
            body.is_data(place.base) && is_shared && body.room(start) >= 5 * place.ty.bytes()
        };
        let place = self.place_where(roomy).filter(|_| self.dice.percent(30))?;
        let start = self.whole_address(Place::at(place.base, 0, place.ty));
        let variable = self.new_variable(start);
        Some((variable, Place::at(Base::Walker(variable, place.ty.bytes()), 0, place.ty)))
    }

    /// Three blocks that jump among themselves until their fuel is spent: usually irreducible.
    pub fn maze(&mut self) {
        if !self.can_nest() || self.loops.len() >= 2 {
            return;
        }
        let fuel = self.integer(I32, 5);
        let fuel = self.new_variable(fuel);
        let (rooms, exit) = ([(); 3].map(|()| self.b.create_block()), self.b.create_block());
        let condition = self.condition();
        self.b.ins().brif(condition, rooms[0], &[], self.dice.pick(&rooms), &[]);
        for room in rooms {
            self.b.switch_to_block(room);
            self.scoped(|body| {
                body.statements(2);
                let (left, on) = (body.b.use_var(fuel), body.b.create_block());
                let left = body.b.ins().iadd_imm_s(left, -1);
                body.b.def_var(fuel, left);
                body.b.ins().brif(left, on, &[], exit, &[]);
                body.b.switch_to_block(on);
                let (condition, a, b) =
                    (body.condition(), body.dice.pick(&rooms), body.dice.pick(&rooms));
                body.b.ins().brif(condition, a, &[], b, &[]);
            });
        }
        self.b.switch_to_block(exit);
    }

    /// Perhaps enters a loop with no exit, or with one that it may never take. Native code has to
    /// end, so there it counts down to a trap.
    pub fn endless_loop(&mut self) {
        if !self.powers.stops || !self.can_nest() {
            return;
        }
        let traps = !self.is_open() || self.dice.percent(25);
        let fuel = self.integer(I32, 3);
        let (fuel, condition) = (self.new_variable(fuel), self.condition());
        let [spin, on] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(condition, spin, &[], on, &[]);
        self.b.switch_to_block(spin);
        self.scoped(|body| {
            let loops = std::mem::take(&mut body.loops);
            if traps {
                let (left, code) = (body.b.use_var(fuel), body.trap_code());
                let left = body.b.ins().iadd_imm_s(left, -1);
                body.b.def_var(fuel, left);
                body.statements(2);
                body.b.ins().trapz(left, code);
            } else if body.dice.percent(40) {
                body.store_statement();
            }
            body.loops = loops;
            if body.dice.percent(40) {
                let place = body.place();
                let polled = body.load(place);
                let polled = body.convert(polled, I32);
                body.b.ins().brif(polled, on, &[], spin, &[]);
            } else {
                body.b.ins().jump(spin, &[]);
            }
        });
        self.b.switch_to_block(on);
    }
}
