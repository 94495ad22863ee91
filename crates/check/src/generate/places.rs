//! Where accesses go, and the many ways to spell an address.

use super::arena::{self, ROOM};
use super::body::Body;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{GlobalValue, InstBuilder, MemFlagsData, StackSlot, Type, Value};
use cranelift_frontend::Variable;

/// A stack slot of plain bytes, which may be followed by a pointer.
#[derive(Clone, Copy)]
pub struct Slot {
    pub id: StackSlot,
    /// How many plain bytes.
    pub size: u32,
    pub has_cell: bool,
    /// Pointers may point at it. Otherwise it is at most lent to a callee.
    pub escapes: bool,
    /// It is written only once, so loads may be `readonly`.
    pub frozen: bool,
}

/// Memory that holds a pointer to data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// At this offset in a slot.
    Slot(StackSlot, i32),
    /// In a slot, at the end of a chain of so many pointers that starts in this slot.
    Via(StackSlot, u32),
    Arena,
    Argument,
}

/// What an address starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Slot(usize),
    Argument(usize),
    Pointer(Variable),
    /// A pointer that may be null.
    Doubtful(Variable),
    /// A pointer that moves in steps of this size, and has room for two.
    Walker(Variable, u32),
    /// A pointer that is loaded afresh for each access.
    Loaded(Cell),
    Symbol(GlobalValue),
    Data,
    Field(usize),
    Constants,
    Volatile,
    Heap,
}

/// A multiple of an access's size, from 0 to `mask`, that is known only at run time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Index {
    /// Without one, it is the innermost loop's counter.
    variable: Option<Variable>,
    mask: u32,
    scale: u32,
}

/// Some bytes, and the type that they are accessed as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub base: Base,
    pub index: Option<Index>,
    pub offset: u32,
    pub ty: Type,
}

impl Place {
    pub fn at(base: Base, offset: u32, ty: Type) -> Self {
        Self { base, index: None, offset, ty }
    }

    /// The same place, but as many bytes further on as the innermost counter says.
    pub fn counted(self) -> Self {
        Self { index: Some(Index { variable: None, mask: 4, scale: 1 }), ..self }
    }

    /// The same place, but up to three bytes further on.
    pub fn skewed(self) -> Self {
        Self { index: Some(Index { variable: None, mask: 3, scale: 1 }), ..self }
    }
}

impl Body<'_, '_, '_> {
    /// How many bytes are left from the highest address that `place` can have.
    pub fn room(&self, place: Place) -> u32 {
        let size = match place.base {
            Base::Slot(slot) => self.slots[slot].size,
            Base::Argument(_) | Base::Pointer(_) | Base::Doubtful(_) | Base::Loaded(_) => ROOM,
            Base::Walker(_, step) => 2 * step,
            Base::Field(_) | Base::Constants | Base::Volatile => 32,
            Base::Symbol(_) | Base::Data | Base::Heap => 64,
        };
        size.saturating_sub(place.offset + place.index.map_or(0, |index| index.mask * index.scale))
    }

    /// A power of two that divides the address.
    pub fn alignment(&self, place: Place) -> u32 {
        let base = match place.base {
            Base::Argument(_) | Base::Pointer(_) | Base::Doubtful(_) | Base::Loaded(_) => {
                self.plan.alignment
            }
            Base::Walker(_, step) => step | self.plan.alignment,
            Base::Slot(_) | Base::Symbol(_) => 8,
            _ => 16,
        };
        1 << (base | place.offset | place.index.map_or(0, |index| index.scale)).trailing_zeros()
    }

    pub fn is_writable(&self, base: Base) -> bool {
        match base {
            Base::Slot(slot) => !self.slots[slot].frozen,
            Base::Constants => false,
            Base::Argument(0) if self.plan.callees[self.index].is_accessor => false,
            _ => self.powers.writes,
        }
    }

    /// Whether `base` is plain data, which libcalls and pointers may use.
    pub fn is_data(&self, base: Base) -> bool {
        use Base::{Constants, Doubtful, Field, Heap, Volatile};
        !matches!(base, Doubtful(_) | Field(_) | Constants | Volatile | Heap)
    }

    pub fn fresh_place(&mut self) -> Place {
        let base = self.dice.pick(&self.bases);
        self.place_in(base)
    }

    pub fn place_in(&mut self, base: Base) -> Place {
        let room = self.room(Place::at(base, 0, I8));
        let fitting = self.types.iter().copied().filter(|ty| ty.bytes() <= room);
        let ty = self.dice.any(fitting).unwrap_or(I8);
        let mut place = Place::at(base, 0, ty);
        if self.dice.percent(self.style.indexed) || (base == Base::Heap && self.dice.percent(80)) {
            let variable = self.dice.pick(&[None, Some(0), Some(1), Some(2)]);
            let index = Index {
                variable: variable.map(|number| self.variables[number].0),
                mask: if variable.is_none() { 4 } else { self.dice.pick(&[1, 3]) },
                scale: self.dice.pick(&[ty.bytes(), ty.bytes(), 1, 8, 12]),
            };
            place.index = (index.mask * index.scale + ty.bytes() <= room).then_some(index);
        }
        let step = if self.dice.percent(self.style.varied) { 1 } else { ty.bytes().min(8) };
        let last = (self.room(place) - ty.bytes()) / step;
        place.offset = step * self.dice.up_to(last).min(self.dice.up_to(last));
        place
    }

    /// Adds places to the palette that lie `length`, from 0 to 4, bytes into others.
    pub fn index_by(&mut self, length: Value) {
        self.counters.push(length);
        for _ in 0..2 {
            let place = self.place().counted();
            if self.room(place) >= place.ty.bytes() {
                self.places.push(place);
            }
        }
    }

    /// A place from the palette, or one that is next to it or overlaps it.
    pub fn place(&mut self) -> Place {
        let usual = self.dice.pick(&self.places);
        if !self.dice.percent(self.style.varied + 10) {
            return usual;
        }
        let (size, ty) = (usual.ty.bytes() as i32, self.dice.pick(&self.types));
        let odd = self.dice.percent(self.style.varied);
        let shifts =
            if odd { [1, -1, size / 2, size - 1] } else { [size, -size, 0, ty.bytes() as i32] };
        let offset = usual.offset.saturating_add_signed(self.dice.pick(&shifts));
        let near = Place { offset, ty: self.dice.pick(&[usual.ty, ty]), ..usual };
        if self.room(near) >= near.ty.bytes() { near } else { self.fresh_place() }
    }

    /// A place that passes `test`, if a few tries find one.
    pub fn place_where(&mut self, test: impl Fn(&Self, Place) -> bool) -> Option<Place> {
        (0..4).find_map(|attempt| {
            let place = if attempt < 2 { self.place() } else { self.fresh_place() };
            test(self, place).then_some(place)
        })
    }

    pub fn writable_place(&mut self) -> Option<Place> {
        self.place_where(|body, place| body.is_writable(place.base))
    }

    /// The address of `place`, as a value and an offset for the instruction.
    pub fn address(&mut self, place: Place) -> (Value, i32) {
        let same =
            |old: &&(Place, Value, i32)| (old.0.base, old.0.index) == (place.base, place.index);
        let earlier = self.addresses.iter().rev().find(same).copied();
        if let Some((old, value, offset)) = earlier.filter(|_| self.dice.percent(40)) {
            return (value, offset + place.offset as i32 - old.offset as i32);
        }
        let (mut value, mut offset) = self.base_address(place.base);
        offset += place.offset as i32;
        if let Some(index) = place.index {
            let distance = self.distance(index, place.base == Base::Heap);
            let (a, b) = self.dice.pick(&[(value, distance), (value, distance), (distance, value)]);
            value = self.b.ins().iadd(a, b);
        }
        match self.dice.up_to(15) {
            1..=4 => (value, offset) = (self.b.ins().iadd_imm_s(value, i64::from(offset)), 0),
            5 => (value, offset) = (self.b.ins().iadd_imm_s(value, i64::from(offset) + 8), -8),
            6 => {
                let negated = self.integer(I64, (-offset).into());
                (value, offset) = (self.b.ins().isub(value, negated), 0);
            }
            7 if self.dice.percent(30) => {
                let half_way = self.b.ins().iadd_imm_s(value, i64::MIN);
                value = self.b.ins().iadd_imm_s(half_way, i64::MIN);
            }
            _ => {}
        }
        if place.base == Base::Heap && self.dice.percent(25) {
            let (beyond, null) = (self.rarely(), self.integer(I64, 0));
            let whole = self.b.ins().iadd_imm_s(value, i64::from(offset));
            return (self.b.ins().select_spectre_guard(beyond, null, whole), 0);
        }
        self.addresses.push((place, value, offset));
        (value, offset)
    }

    /// Sometimes puts an access's offset at one of its limits, with an address that makes up for it.
    pub fn stretch(&mut self, (address, offset): (Value, i32)) -> (Value, i32) {
        if !self.dice.percent(self.style.far) {
            return (address, offset);
        }
        let far = self.dice.pick(&[i32::MAX, i32::MAX - 3, i32::MAX - 1, i32::MAX - 7, i32::MIN]);
        (self.b.ins().iadd_imm_s(address, i64::from(offset) - i64::from(far)), far)
    }

    /// The address of `place`, as one value.
    pub fn whole_address(&mut self, place: Place) -> Value {
        match self.address(place) {
            (value, 0) => value,
            (value, offset) => self.b.ins().iadd_imm_s(value, i64::from(offset)),
        }
    }

    /// A condition that is seldom true.
    fn rarely(&mut self) -> Value {
        let value = self.masked(I32, 7);
        self.b.ins().icmp_imm_u(IntCC::Equal, value, 5)
    }

    fn base_address(&mut self, base: Base) -> (Value, i32) {
        let arena = self.params.arena;
        match base {
            Base::Slot(slot) => {
                let start = self.dice.pick(&[0, 0, 0, 4, self.slots[slot].size as i32]);
                let start = start.min(self.slots[slot].size as i32);
                (self.b.ins().stack_addr(I64, self.slots[slot].id, start), -start)
            }
            Base::Argument(number) => (self.params.pointers[number], 0),
            Base::Pointer(variable) | Base::Doubtful(variable) | Base::Walker(variable, _) => {
                (self.b.use_var(variable), 0)
            }
            Base::Loaded(cell) => (self.load_pointer(cell), 0),
            Base::Symbol(symbol) => (self.b.ins().symbol_value(I64, symbol), 0),
            Base::Data => (arena, arena::DATA),
            Base::Field(group) => (arena, arena::FIELDS[group]),
            Base::Constants => (arena, arena::CONSTANTS),
            Base::Volatile => (arena, arena::VOLATILE),
            Base::Heap => {
                let flags = MemFlagsData::trusted().with_readonly().with_can_move();
                (self.b.ins().load(I64, flags, arena, arena::HEAP_BASE), 0)
            }
        }
    }

    fn distance(&mut self, index: Index, in_heap: bool) -> Value {
        let count = match (index.variable, self.counters.last()) {
            (None, Some(&counter)) => counter,
            (None, None) => self.integer(I32, 1),
            (Some(variable), _) => {
                let value = self.b.use_var(variable);
                let value = match self.dice.pick(&[0, 0, 0, 1, 4, -1]) {
                    0 => value,
                    bias => self.b.ins().iadd_imm_s(value, bias),
                };
                // An open world's heap has no end, so there the index may wrap as it does in Wasm.
                let may_wrap = in_heap && self.is_open() && self.type_of(value) == I32;
                if may_wrap { value } else { self.b.ins().band_imm_u(value, i64::from(index.mask)) }
            }
        };
        let widen_first = self.dice.percent(60);
        let count = if widen_first { self.convert(count, I64) } else { count };
        let scaled = match index.scale {
            1 => count,
            scale if scale.is_power_of_two() && self.dice.percent(50) => {
                self.b.ins().ishl_imm_u(count, i64::from(scale.ilog2()))
            }
            scale => self.b.ins().imul_imm_u(count, i64::from(scale)),
        };
        self.convert(scaled, I64)
    }
}
