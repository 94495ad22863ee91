//! Copies, fills and comparisons of memory, as libcalls and as a frontend expands them.

use super::Engine;
use super::arena::{ROOM, import};
use super::body::Body;
use super::places::{Base, Place, Slot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{ExtFuncData, ExternalName, InstBuilder, LibCall, Type, Value};
use memssa::CallFacts;

impl Body<'_, '_, '_> {
    pub fn libcall(&mut self, routine: LibCall, args: [Value; 3]) -> Value {
        let callee = *self.libcalls.entry(routine).or_insert_with(|| {
            let signature = routine.signature(self.isa.default_call_conv(), I64);
            let callee = import(self.b.func, ExternalName::LibCall(routine), signature);
            if self.plan.engine == Engine::Native
                || self.style.volatile > 0
                || self.dice.percent(85)
            {
                return self.b.import_function(callee);
            }
            let name = ExternalName::testcase(format!("own_{routine}"));
            let (own, facts) =
                (self.b.import_function(ExtFuncData { name, ..callee }), CallFacts::default());
            let facts = match routine {
                LibCall::Memcpy => facts.memcpy(),
                LibCall::Memmove => facts.memmove(),
                LibCall::Memset => facts.memset(),
                _ => facts.memcmp(),
            };
            self.facts.callee(own, facts);
            own
        });
        let call = self.b.ins().call(callee, &args);
        if routine != LibCall::Memcmp {
            self.maybe_volatile(call);
        }
        self.b.inst_results(call)[0]
    }

    /// Where a block of plain bytes starts: often at the start of its object.
    pub fn block_start(&mut self, writable: bool) -> Option<Place> {
        let place = self.place_where(|body, place| {
            body.is_data(place.base) && (!writable || body.is_writable(place.base))
        })?;
        Some(if self.dice.percent(60) { Place::at(place.base, 0, I8) } else { place })
    }

    pub fn block_size(&mut self, places: &[Place]) -> u32 {
        let most = places.iter().map(|&place| self.room(place)).min().unwrap_or(0);
        let odd = self.dice.up_to(most);
        self.dice.pick(&[most, most, 8, 16, 4, 12, odd]).min(most)
    }

    /// `size`, or something up to it that is known only at run time.
    fn size_operand(&mut self, size: u32) -> Value {
        match self.dice.percent(15) {
            true => self.masked(I64, size.into()),
            false => self.integer(I64, size.into()),
        }
    }

    /// Gives all of a slot's plain bytes a value.
    pub fn initialise(&mut self, slot: usize) {
        let (start, size) = (Place::at(Base::Slot(slot), 0, I8), self.slots[slot].size);
        if size > 32 || self.dice.percent(35) {
            let size = self.integer(I64, size.into());
            return self.fill_with(start, size);
        }
        for place in self.words(start, size) {
            self.store_something(place);
        }
    }

    /// Cuts `size` bytes into places.
    fn words(&mut self, start: Place, size: u32) -> Vec<Place> {
        let widest = self.dice.pick(&[8, 8, 8, 4, 16]);
        let mut done = 0;
        std::iter::from_fn(|| {
            let bytes = 1 << (size - done).min(widest).checked_ilog2()?;
            let ty = Type::int_with_byte_size(bytes as u16)?;
            done += bytes;
            Some(Place { offset: start.offset + done - bytes, ty, ..start })
        })
        .collect()
    }

    pub fn fill_with(&mut self, to: Place, size: Value) {
        let byte = if self.dice.percent(50) { self.value(I32) } else { self.integer(I32, 0) };
        let address = self.whole_address(to);
        self.libcall(LibCall::Memset, [address, byte, size]);
    }

    pub fn fill(&mut self) {
        if let Some(to) = self.block_start(true) {
            let size = self.block_size(&[to]);
            let size = self.size_operand(size);
            self.fill_with(to, size);
        }
    }

    fn cannot_overlap(&self, a: Base, b: Base) -> bool {
        let is_private = |base| matches!(base, Base::Slot(slot) if !self.slots[slot].escapes);
        let both_slots = matches!((a, b), (Base::Slot(_), Base::Slot(_)));
        a != b && (both_slots || is_private(a) || is_private(b))
    }

    pub fn copy_bytes(&mut self, to: Place, from: Place, size: u32) {
        if size <= 32 && self.dice.percent(35) {
            let words = self.words(from, size);
            let values: Vec<_> = words.iter().map(|&word| self.load(word)).collect();
            for (word, value) in words.into_iter().zip(values) {
                let offset = to.offset + word.offset - from.offset;
                self.store(Place { offset, ty: word.ty, ..to }, value);
            }
            return;
        }
        let disjoint = self.cannot_overlap(to.base, from.base) && !self.dice.percent(15);
        let routine = if disjoint { LibCall::Memcpy } else { LibCall::Memmove };
        let size = self.integer(I64, size.into());
        let args = [self.whole_address(to), self.whole_address(from), size];
        self.libcall(routine, args);
    }

    pub fn copy(&mut self) {
        let (Some(to), Some(from)) = (self.block_start(true), self.block_start(false)) else {
            return;
        };
        let size = self.block_size(&[to, from]);
        if let (Base::Slot(a), Base::Slot(b)) = (to.base, from.base)
            && let (a, b) = (self.slots[a], self.slots[b])
            && (a.has_cell && b.has_cell && a.size == b.size && a.id != b.id)
        {
            // A whole struct, pointer and all.
            let [to, from] = [a, b].map(|slot| self.b.ins().stack_addr(I64, slot.id, 0));
            let size = self.integer(I64, i64::from(a.size) + 8);
            self.libcall(LibCall::Memcpy, [to, from, size]);
        } else if self.dice.percent(20) {
            let args = [self.whole_address(to), self.whole_address(from), self.size_operand(size)];
            let returned = self.libcall(LibCall::Memmove, args);
            // The result is the destination, by a route of its own.
            self.addresses.push((to, returned, 0));
        } else {
            self.copy_bytes(to, from, size);
        }
    }

    /// Moves bytes through one or two new slots, with other statements in between.
    pub fn copy_through_temporary(&mut self) {
        let (Some(to), Some(mut from)) = (self.block_start(true), self.block_start(false)) else {
            return;
        };
        let size = self.block_size(&[to, from]).max(1);
        for _ in 0..self.dice.pick(&[1, 1, 2]) {
            let id = self.new_slot(size);
            self.slots.push(Slot { id, size, has_cell: false, escapes: false, frozen: false });
            let temporary = Place::at(Base::Slot(self.slots.len() - 1), 0, I8);
            self.copy_bytes(temporary, from, size);
            from = temporary;
            if self.can_nest() && self.dice.percent(50) {
                self.scoped(|body| {
                    body.favour(temporary.base);
                    if body.dice.percent(20) {
                        body.call_lending(&[temporary]);
                    }
                    body.statements(2);
                });
            }
        }
        self.copy_bytes(to, from, size);
    }

    /// Passes an argument by value: lends a callee a copy of it, and perhaps a way to change either.
    pub fn pass_copy(&mut self) {
        let Some(from) = self.block_start(false) else { return };
        if !self.can_nest() || self.room(from) < ROOM {
            return;
        }
        let id = self.new_slot(ROOM);
        self.slots.push(Slot { id, size: ROOM, has_cell: false, escapes: false, frozen: false });
        let copy = Place::at(Base::Slot(self.slots.len() - 1), 0, I8);
        self.copy_bytes(copy, from, ROOM);
        self.scoped(|body| {
            if body.dice.percent(30) {
                body.statement();
            }
            let other = body.dice.pick(&[from, from, copy]);
            let fits = body.is_writable(other.base) && body.alignment(other) >= body.plan.alignment;
            let count = 1 + usize::from(fits && body.dice.percent(60));
            body.call_lending(&[copy, other][..count]);
        });
    }

    pub fn compare_memory(&mut self) {
        let (Some(a), Some(b)) = (self.block_start(false), self.block_start(false)) else { return };
        let size = self.block_size(&[a, b]);
        let args = [self.whole_address(a), self.whole_address(b), self.size_operand(size)];
        // Only the sign of the result is specified.
        let order = self.libcall(LibCall::Memcmp, args);
        let code = self.dice.pick(&[IntCC::Equal, IntCC::NotEqual, IntCC::SignedLessThan]);
        let truth = self.b.ins().icmp_imm_u(code, order, 0);
        self.observe(truth);
    }
}
