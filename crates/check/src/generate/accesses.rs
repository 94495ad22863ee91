//! Loads, stores and barriers, with flags that are true.

use super::arena::{CONSTANT_REGION, DATA_REGION, FIELD_REGIONS, HEAP_REGION, VOLATILE_REGION};
use super::body::Body;
use super::places::{Base, Place};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I8X4, I16, I16X8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{
    AtomicRmwOp, Endianness, Inst, InstBuilder, MemFlagsData, Opcode, TrapCode, Type, Value,
};

impl Body<'_, '_, '_> {
    pub fn flags(&mut self, place: Place, is_load: bool) -> MemFlagsData {
        let is_slot = matches!(place.base, Base::Slot(_));
        let traps = match place.base {
            Base::Doubtful(_) | Base::Heap => true,
            _ => (is_slot || self.powers.stops) && self.dice.percent(self.style.trapping),
        };
        let mut flags = MemFlagsData::new().with_trap_code(traps.then(|| self.trap_code()));

        let (region, must_tag) = match place.base {
            Base::Field(group) => (FIELD_REGIONS[group], !self.powers.anything),
            Base::Volatile => (VOLATILE_REGION, true),
            Base::Heap => (HEAP_REGION, false),
            Base::Constants => (CONSTANT_REGION, false),
            _ => (DATA_REGION, false),
        };
        if must_tag || self.dice.percent(self.style.tagged) {
            flags.set_alias_region(Some(self.regions[region as usize]));
        }
        if self.alignment(place) >= place.ty.bytes() && self.dice.percent(self.style.aligned) {
            flags.set_aligned();
        }
        if self.dice.percent(self.style.big_endian) {
            flags.set_endianness(Endianness::Big);
        } else if place.base == Base::Heap {
            flags.set_endianness(Endianness::Little);
        }
        let frozen = matches!(place.base, Base::Slot(slot) if self.slots[slot].frozen);
        if is_load && (place.base == Base::Constants || (frozen && self.dice.percent(70))) {
            flags.set_readonly();
        }
        let always_there = matches!(place.base, Base::Constants | Base::Field(_));
        if is_load && always_there && !traps && self.dice.percent(40) {
            flags.set_can_move();
        }
        flags
    }

    pub fn maybe_volatile(&mut self, access: Inst) {
        if self.dice.percent(self.style.volatile) {
            self.facts.volatile_access(access);
        }
    }

    /// Loads from `place`. The result may be wider than it.
    pub fn load(&mut self, place: Place) -> Value {
        let address = self.address(place);
        self.load_at(place, address)
    }

    /// As [`load`](Self::load), with the address already worked out.
    pub fn load_at(&mut self, place: Place, address: (Value, i32)) -> Value {
        use Opcode::*;
        let (address, offset) = self.stretch(address);
        let extending: &[(Opcode, Type)] = match place.ty {
            I8 => &[(Uload8, I32), (Sload8, I64), (Sload8, I16)],
            I16 => &[(Uload16, I64), (Sload16, I32)],
            I32 => &[(Uload32, I64), (Sload32, I64)],
            I64 if self.dice.percent(20) => {
                &[(Uload8x8, I16X8), (Sload16x4, I32X4), (Sload32x2, I64X2)]
            }
            _ => &[],
        };
        let extending = self.dice.any(extending.iter().copied()).filter(|_| self.dice.percent(20));
        let (opcode, ty) = extending.unwrap_or((Load, place.ty));
        // Some of these opcodes fix their result, and are typed by their address.
        let typevar = if opcode.constraints().use_typevar_operand() { I64 } else { ty };
        let flags = self.flags(place, true);
        let movable = flags.readonly() || flags.can_move();
        let flags = self.b.func.dfg.mem_flags.insert_unchecked(flags);
        let (inst, dfg) = self.b.ins().Load(opcode, typevar, flags, offset.into(), address);
        let value = dfg.first_result(inst);
        if !movable {
            self.maybe_volatile(inst);
        }
        self.recent.push(value);
        value
    }

    pub fn store(&mut self, place: Place, value: Value) {
        let address = self.address(place);
        self.store_at(place, address, value);
    }

    /// As [`store`](Self::store), with the address already worked out.
    pub fn store_at(&mut self, place: Place, address: (Value, i32), value: Value) {
        let (address, offset) = self.stretch(address);
        let from = self.type_of(value);
        let truncates = from.is_int() && from.bits() > place.ty.bits() && from.bits() <= 64;
        let (opcode, value) = match place.ty {
            I8 if truncates => (Opcode::Istore8, value),
            I16 if truncates => (Opcode::Istore16, value),
            I32 if truncates => (Opcode::Istore32, value),
            I32 if self.dice.percent(2) => (Opcode::Store, self.convert(value, I8X4)),
            _ => (Opcode::Store, self.convert(value, place.ty)),
        };
        let ty = self.type_of(value);
        let flags = self.flags(place, false);
        let flags = self.b.func.dfg.mem_flags.insert_unchecked(flags);
        let (inst, _) = self.b.ins().Store(opcode, ty, flags, offset.into(), value, address);
        self.maybe_volatile(inst);
    }

    pub fn load_statement(&mut self) {
        let place = self.place();
        let value = self.load(place);
        if self.dice.percent(80) {
            self.observe(value);
        }
        if self.dice.percent(20) {
            let (variable, ty) = self.dice.pick(&self.variables);
            let value = self.convert(value, ty);
            self.b.def_var(variable, value);
        }
    }

    /// Chooses one load that may trap by comparing the next, which x86-64 can do in two instructions.
    pub fn choose_by_a_load(&mut self) {
        let doubtful = self.bases.iter().copied().filter(|base| matches!(base, Base::Doubtful(_)));
        let Some(base) = self.dice.any(doubtful) else { return };
        let (address, other) =
            (self.whole_address(Place::at(base, 0, I64)), self.b.use_var(self.sum));
        let [first, second] = [(0, 1), (8, 2)].map(|(offset, code)| {
            let flags = MemFlagsData::new().with_trap_code(Some(TrapCode::unwrap_user(code)));
            self.b.ins().load(I64, flags, address, offset)
        });
        let is_less = self.b.ins().icmp(IntCC::UnsignedLessThan, other, second);
        let condition = self.b.ins().bor(is_less, is_less);
        let chosen = self.b.ins().select(condition, first, other);
        self.observe(chosen);
    }

    pub fn store_statement(&mut self) {
        if let Some(place) = self.writable_place() {
            self.store_something(place);
        }
    }

    pub fn store_something(&mut self, place: Place) {
        let value = match self.dice.up_to(9) {
            1 => self.b.use_var(self.sum),
            2 => self.value(I64),
            _ => self.value(place.ty),
        };
        self.store(place, value);
    }

    /// Reads, changes and writes one place.
    pub fn update(&mut self) {
        if let Some(place) = self.writable_place() {
            let old = self.load(place);
            let new = self.operate(old);
            self.store(place, new);
        }
    }

    /// Stores what was loaded, which may or may not change anything by then.
    pub fn store_back(&mut self) {
        if let Some(place) = self.writable_place() {
            let old = self.load(place);
            self.scoped(|body| body.statements(u32::from(body.can_nest())));
            self.store(place, old);
        }
    }

    /// Stores twice to one place, with something between that may see the first.
    pub fn overwrite(&mut self) {
        let Some(place) = self.writable_place().filter(|_| self.can_nest()) else { return };
        self.store_something(place);
        let between =
            [Self::statement, Self::call, Self::trap, Self::endless_loop, Self::load_statement];
        let between = self.dice.pick(&between);
        self.scoped(between);
        self.store_something(place);
    }

    /// Writes most or all of a place with narrower stores.
    pub fn store_in_pieces(&mut self) {
        let Some(place) = self.writable_place() else { return };
        let size = (place.ty.bytes() / self.dice.pick(&[2, 2, 4])).max(1);
        let ty = Type::int_with_byte_size(size as u16).unwrap_or(I8);
        for offset in (place.offset..place.offset + place.ty.bytes()).step_by(size as usize) {
            if !self.dice.percent(10) {
                self.store_something(Place { offset, ty, ..place });
            }
        }
    }

    /// Often what is at `place`, so that a swap succeeds. As written, the rest of its register is
    /// zero, which aarch64 needs; the optimiser may well find another way to make it.
    fn atomic_operand(&mut self, place: Place) -> Value {
        let value = if self.dice.percent(50) { self.load(place) } else { self.value(place.ty) };
        let value = self.convert(value, place.ty);
        if place.ty == I64 {
            return value;
        }
        let signed = self.b.ins().sextend(I64, value);
        self.observe(signed);
        let clean = self.b.ins().uextend(I64, value);
        self.b.ins().ireduce(place.ty, clean)
    }

    /// An atomic access, a fence or a sequence point.
    pub fn barrier(&mut self) {
        if !self.powers.acts() {
            return;
        }
        let suits = |body: &Self, place: Place| {
            let plain = body.is_data(place.base) && body.is_writable(place.base);
            let is_word = place.ty.is_int() && place.ty.bytes() <= 8;
            plain && is_word && body.alignment(place) >= place.ty.bytes()
        };
        let Some(place) = self.place_where(suits).filter(|_| self.dice.percent(75)) else {
            if self.dice.percent(25) {
                self.b.ins().sequence_point()
            } else {
                self.b.ins().fence()
            };
            return;
        };
        let narrower = [I32, I32, I16, I8].into_iter().filter(|ty| ty.bits() < place.ty.bits());
        let ty = self.dice.any(narrower).filter(|_| self.dice.percent(50)).unwrap_or(place.ty);
        let place = Place { ty, ..place };
        let address = self.whole_address(place);
        let (a, b) = (self.atomic_operand(place), self.value(ty));
        let region =
            self.dice.percent(self.style.tagged).then(|| self.regions[DATA_REGION as usize]);
        let flags = MemFlagsData::trusted().with_alias_region(region);
        let old = match self.dice.up_to(5) {
            0 => {
                if self.dice.percent(50) {
                    let earlier = self.b.ins().atomic_load(ty, flags, address);
                    self.observe(earlier);
                }
                self.b.ins().atomic_load(ty, flags, address)
            }
            1 => self.b.ins().atomic_rmw(ty, flags, self.dice.pick(AtomicRmwOp::all()), address, a),
            2..=4 => self.b.ins().atomic_cas(flags, address, a, b),
            _ => {
                self.b.ins().atomic_store(flags, a, address);
                return;
            }
        };
        self.observe(old);
    }
}
