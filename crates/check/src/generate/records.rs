//! Runs of accesses to neighbouring fields through one address, as a frontend spells a struct.

use super::body::Body;
use super::places::Place;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Type, Value};

/// A place, with its address.
type Field = (Place, (Value, i32));

impl Body<'_, '_, '_> {
    /// The type and the number of some fields.
    fn record_shape(&mut self) -> (Type, u32) {
        (self.dice.pick(&[I32, I64, I16, I8]), self.dice.pick(&[2, 2, 3, 4]))
    }

    /// Fields at or after `near`, so that some runs cross a page.
    fn fields(&mut self, near: Place, (ty, count): (Type, u32)) -> Option<Vec<Field>> {
        let spare = self.room(near).checked_sub(count * ty.bytes())? / ty.bytes();
        let skipped = if self.dice.percent(50) { self.dice.up_to(spare) } else { 0 };
        let first = Place { offset: near.offset + skipped * ty.bytes(), ty, ..near };
        let (address, offset) = self.address(first);
        let field = |distance: u32| {
            let place = Place { offset: first.offset + distance, ..first };
            (place, (address, offset + distance as i32))
        };
        Some((0..count).map(|number| field(number * ty.bytes())).collect())
    }

    /// Sometimes breaks a run, often with an access to the field that it has just dealt with.
    fn interrupt(&mut self, (place, address): Field) {
        match self.dice.up_to(11) {
            1 | 2 if self.is_writable(place.base) => {
                let value = self.constant(place.ty);
                self.store_at(place, address, value);
            }
            3 => {
                let value = self.load_at(place, address);
                self.observe(value);
            }
            4 if self.can_nest() => self.scoped(|body| body.statements(1)),
            _ => {}
        }
    }

    fn store_fields(&mut self, mut stores: Vec<(Field, Value)>) {
        if self.dice.percent(35) {
            stores.reverse();
        }
        for (field, value) in stores {
            self.store_at(field.0, field.1, value);
            if self.dice.percent(40) {
                self.interrupt(field);
            }
        }
    }

    /// Initialises fields, mostly with constants.
    pub fn set_fields(&mut self) {
        let shape @ (ty, _) = self.record_shape();
        let Some(to) = self.writable_place().and_then(|to| self.fields(to, shape)) else { return };
        let mut value = || if self.dice.percent(20) { self.value(ty) } else { self.constant(ty) };
        let stores = to.into_iter().map(|field| (field, value())).collect();
        self.store_fields(stores);
    }

    /// Loads fields, and then stores them elsewhere.
    pub fn copy_fields(&mut self) {
        let (shape, from) = (self.record_shape(), self.place());
        let Some(to) = self.writable_place().and_then(|to| self.fields(to, shape)) else { return };
        let Some(from) = self.fields(from, shape) else { return };
        let mut pairs: Vec<_> = from.into_iter().zip(to).collect();
        if self.dice.percent(25) {
            pairs.reverse();
        }
        let mut stores = Vec::new();
        for (from, to) in pairs {
            stores.push((to, self.load_at(from.0, from.1)));
            self.interrupt(from);
        }
        self.store_fields(stores);
    }
}
