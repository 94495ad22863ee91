//! Locals that are moved, chosen by address, or needed in memory only on a rare path.

use super::arena::ROOM;
use super::body::Body;
use super::places::{Base, Place, Slot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, LibCall, MemFlagsData};

/// Too large a copy to be split into fields.
const LARGE: u32 = 136;

impl Body<'_, '_, '_> {
    fn local(&mut self, size: u32, escapes: bool) -> Place {
        let id = self.new_slot(size);
        self.slots.push(Slot { id, size, has_cell: false, escapes, frozen: false });
        Place::at(Base::Slot(self.slots.len() - 1), 0, I8)
    }

    fn initialised_local(&mut self, size: u32) -> Place {
        let place = self.local(size, false);
        self.initialise(self.slots.len() - 1);
        place
    }

    /// Loads or stores somewhere in `local`, at an index that keeps it in memory, or lends it.
    fn work_on(&mut self, local: Place) {
        let place = Place { ty: I32, ..local }.skewed();
        match self.dice.up_to(4) {
            0 => self.call_lending(&[local]),
            1 | 2 => self.store_something(place),
            _ => {
                let value = self.load(place);
                self.observe(value);
            }
        }
    }

    /// Builds a value in a local, and copies it to another or to any place. Either may be used again.
    pub fn build_then_move(&mut self) {
        if !self.can_nest() {
            return;
        }
        let outside =
            self.block_start(true).filter(|&to| self.room(to) >= ROOM && self.dice.percent(50));
        let size = if outside.is_some() { ROOM } else { self.dice.pick(&[ROOM, LARGE]) };
        let to = outside.unwrap_or_else(|| self.initialised_local(size + 8));
        let from = self.local(size, false);
        let (number, length) = (self.slots.len() - 1, self.integer(I64, size.into()));
        self.scoped(|body| {
            match body
                .block_start(false)
                .filter(|&source| body.room(source) >= size && body.dice.percent(30))
            {
                Some(source) => body.copy_bytes(from, source, size),
                None if body.is_open() && body.dice.percent(30) => {}
                None if body.dice.percent(50) => body.fill_with(from, length),
                None => body.initialise(number),
            }
            let either = |body: &mut Self, chance| {
                for _ in 0..body.dice.up_to(2) {
                    let local = if body.dice.percent(chance) { from } else { to };
                    body.work_on(local);
                }
            };
            let chance = body.dice.pick(&[80, 30]);
            either(body, chance);
            let args = [body.whole_address(to), body.whole_address(from), length];
            body.libcall(LibCall::Memcpy, args);
            either(body, 20);
        });
        let value = self.load(Place { ty: I32, ..to }.skewed());
        self.observe(value);
    }

    /// Fills a local by way of a large copy, writes either end, and reads both, which were live together.
    pub fn use_both_ends_of_a_copy(&mut self) {
        let [to, from] = [(); 2].map(|()| self.initialised_local(LARGE));
        let [old, new] = [to, from].map(|local| Place { ty: I32, ..local }.skewed());
        self.store_something(new);
        if self.dice.percent(50) {
            let value = self.load(old);
            self.observe(value);
        }
        let length = self.integer(I64, LARGE.into());
        let args = [self.whole_address(to), self.whole_address(from), length];
        self.libcall(LibCall::Memcpy, args);
        let written = self.dice.pick(&[old, new]);
        self.store_something(written);
        for place in [old, new] {
            let value = self.load(place);
            self.observe(value);
        }
    }

    /// Builds in a local what is going to a place, while that place is still read.
    pub fn rebuild_from_the_old(&mut self) {
        let Some(to) = self.block_start(true).filter(|&to| self.room(to) >= ROOM) else { return };
        let (local, length) = (self.local(ROOM, false), self.integer(I64, ROOM.into()));
        let addresses = [to, local].map(|place| self.whole_address(place));
        self.fill_with(local, length);
        let old = self.b.ins().load(I32, MemFlagsData::new().with_notrap(), addresses[0], 4);
        self.store(Place { ty: I32, ..local }.skewed(), old);
        self.libcall(LibCall::Memcpy, [addresses[0], addresses[1], length]);
    }

    /// Fills a place twice. Only the first fill shows the load between them to be safe.
    pub fn load_between_fills(&mut self) {
        let Some(to) = self.block_start(true).filter(|&to| self.room(to) >= ROOM) else { return };
        let (address, offset) = (self.whole_address(to), self.dice.pick(&[8, 16]));
        for size in [8, ROOM] {
            let (byte, size) = (self.integer(I32, size.into()), self.integer(I64, size.into()));
            self.libcall(LibCall::Memset, [address, byte, size]);
            let value = self.b.ins().load(I32, MemFlagsData::new().with_notrap(), address, offset);
            self.observe(value);
        }
    }

    /// Fills a word and then stores to it. Nothing else has shown it to be writable.
    pub fn fill_then_store(&mut self) {
        let Some(to) = self.block_start(true).filter(|&to| self.room(to) >= ROOM) else { return };
        let (address, flags) = (self.whole_address(to), MemFlagsData::new().with_notrap());
        let value = match self.dice.percent(30) {
            true => self.b.ins().load(I64, flags, address, 0),
            false => self.value(I64),
        };
        let (byte, size) = (self.value(I32), self.integer(I64, 8));
        self.libcall(LibCall::Memset, [address, byte, size]);
        if self.can_nest() && self.dice.percent(70) {
            let locals = [(); 2].map(|()| self.initialised_local(ROOM));
            self.scoped(|body| body.call_lending(&locals));
        }
        self.b.ins().store(flags, value, address, 0);
    }

    /// Copies through a temporary, and reads it on the way. Nothing has shown the source to be mapped.
    pub fn read_between_copies(&mut self) {
        let fits = |body: &Self, place| body.room(place) >= ROOM;
        let Some(source) = self.block_start(false).filter(|&at| fits(self, at)) else { return };
        let Some(to) = self.block_start(true).filter(|&at| fits(self, at)) else { return };
        let (local, length) = (self.local(ROOM, false), self.integer(I64, ROOM.into()));
        let addresses = [source, local, to].map(|place| self.whole_address(place));
        self.libcall(LibCall::Memcpy, [addresses[1], addresses[0], length]);
        let value = self.load(Place { ty: I32, ..local }.skewed());
        self.libcall(LibCall::Memcpy, [addresses[2], addresses[1], length]);
        self.observe(value);
    }

    /// A branch with one arm, which is cold.
    fn in_cold_arm(&mut self, emit: impl FnOnce(&mut Self)) {
        let condition = self.condition();
        self.when(condition, |body| {
            body.b.set_cold_block(body.b.current_block().expect("an arm has a block"));
            emit(body);
        });
    }

    pub fn lend_on_a_rare_path(&mut self) {
        if self.can_nest() {
            let local = self.initialised_local(ROOM);
            self.in_cold_arm(|body| body.call_lending(&[local]));
            let value = self.load(Place { ty: I64, ..local });
            self.observe(value);
        }
    }

    /// Stores to a place, which one arm reads and the other overwrites, or puts back as it was.
    pub fn store_for_a_rare_path(&mut self) {
        let Some(place) = self.writable_place().filter(|_| self.can_nest()) else { return };
        let (address, condition) = (self.address(place), self.condition());
        let old = self.load_at(place, address);
        let ty = self.type_of(old);
        let new = self.value(ty);
        self.store_at(place, address, new);
        self.statements(1);
        if self.dice.percent(30) {
            return self.store_at(place, address, old);
        }
        self.either_on(condition, |body, is_rare| {
            if is_rare {
                body.b.set_cold_block(body.b.current_block().expect("an arm has a block"));
                return body.load_statement();
            }
            body.store_at(place, address, old);
        });
    }

    /// Accesses one of two locals, through a `select` or a parameter, and perhaps in a loop.
    pub fn choose_a_local(&mut self) {
        if !self.can_nest() {
            return;
        }
        let locals = [(); 2].map(|()| self.initialised_local(16));
        let [first, second] = locals.map(|local| self.whole_address(local));
        let (pointer, flags) = (self.b.declare_var(I64), MemFlagsData::new().with_notrap());
        self.b.def_var(pointer, first);
        let step = |body: &mut Self| {
            let (condition, old) = (body.condition(), body.b.use_var(pointer));
            match body.dice.up_to(2) {
                0 => body.when(condition, |body| body.b.def_var(pointer, second)),
                1 => {
                    let chosen = body.b.ins().select(condition, second, old);
                    body.b.def_var(pointer, chosen);
                }
                _ => body.b.def_var(pointer, old),
            }
            let (address, value) = (body.b.use_var(pointer), body.value(I32));
            if body.dice.percent(60) {
                body.b.ins().store(flags, value, address, body.dice.pick(&[0, 4, 6]));
            }
            let found = body.b.ins().load(I64, flags, address, body.dice.pick(&[0, 8]));
            body.observe(found);
            if body.dice.percent(15) {
                let is_first = body.b.ins().icmp(IntCC::Equal, address, first);
                body.observe(is_first);
            }
        };
        if self.dice.percent(50) {
            self.repeat(step)
        } else {
            step(self)
        }
        let inside = self.b.ins().iadd_imm_s(first, self.dice.pick(&[0, 8, 16]));
        let order = self.b.ins().icmp(
            self.dice.pick(&[IntCC::UnsignedLessThan, IntCC::Equal]),
            first,
            inside,
        );
        for value in [
            order,
            self.load(Place { ty: I64, ..locals[0] }),
            self.load(Place { ty: I64, ..locals[1] }),
        ] {
            self.observe(value);
        }
    }

    /// Loads two neighbours, and then the one that a `select` picks, at once or in the next iteration.
    pub fn load_the_chosen_again(&mut self) {
        let Some(start) =
            self.block_start(false).filter(|&start| self.room(start) >= 8 && self.can_nest())
        else {
            return;
        };
        let (first, flags) = (self.whole_address(start), MemFlagsData::new().with_notrap());
        let (best, second) = (self.b.declare_var(I64), self.b.ins().iadd_imm_s(first, 4));
        self.b.def_var(best, first);
        let step = |body: &mut Self| {
            let old = body.b.use_var(best);
            let [a, b] = [old, second].map(|address| body.b.ins().load(I32, flags, address, 0));
            body.observe(a);
            let is_less = body.b.ins().icmp(IntCC::SignedLessThan, b, a);
            let chosen = body.b.ins().select(is_less, second, old);
            body.b.def_var(best, chosen);
            if body.dice.percent(30) {
                // The next load of it is then past a join.
                let condition = body.condition();
                body.when(condition, |body| body.b.def_var(best, old));
            }
            if body.dice.percent(30) {
                body.store_statement();
            }
        };
        if self.dice.percent(50) {
            self.repeat(step)
        } else {
            step(self)
        }
        let address = self.b.use_var(best);
        let value = self.b.ins().load(I32, flags, address, 0);
        self.observe(value);
    }

    pub fn fill_twice(&mut self) {
        let Some(to) = self.block_start(true) else { return };
        for size in [self.room(to), self.block_size(&[to])] {
            let size = self.integer(I64, size.into());
            self.fill_with(to, size);
            self.statements(1);
        }
    }
}
