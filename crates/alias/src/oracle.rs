//! Which memory an instruction reads and writes.

use crate::symbols::Symbols;
use crate::{Class, Derived, Escapes, Mask};
use cranelift_codegen::ir::{Function, Inst, Value};
use memssa_ir::facts::{Arguments, Reach};
use memssa_ir::{Body, Bulk, BulkKind, Effect, Size, Target, Transfer, is_annotated};

/// Reading or writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Reading.
    Read,
    /// Writing.
    Write,
}

/// Some bytes that an instruction may touch, in terms of its operands.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The address operand.
    pub address: Value,
    /// The constant added to it.
    pub offset: i64,
    /// The extent.
    pub size: Size,
    /// The part of memory that it is confined to.
    pub class: Class,
}

/// Says which memory the instructions of one function touch.
#[derive(Clone, Copy)]
pub struct Oracle<'a> {
    /// The function.
    pub func: &'a Function,
    /// Its instructions.
    pub body: &'a Body,
    /// Where the addresses of its slots go.
    pub escapes: &'a Escapes,
    /// Which of its symbols are the same.
    pub symbols: &'a Symbols,
}

impl<'a> Oracle<'a> {
    /// The machine.
    #[inline]
    pub fn target(&self) -> &'a Target {
        self.body.target()
    }

    /// Whether `call` does nothing that a second call with the same arguments, in the same
    /// memory, would add to.
    #[inline]
    pub fn is_repeatable(&self, call: Inst) -> bool {
        let behaviour = self.body.behaviour(call);
        !behaviour.acts
            && behaviour.writes.is_nothing()
            && !self.body[call].opcode.is_terminator()
            && !is_annotated(self.func, call)
    }

    /// The slot that `value` points into.
    #[inline]
    pub fn derived(&self, value: Value) -> Option<Derived> {
        self.escapes.derived(self.body.resolve(value))
    }

    /// The `size` bytes at `address + offset`, for an access with no region.
    #[inline]
    pub fn place(&self, address: Value, offset: i64, size: Size) -> Place {
        let class = self.escapes.class(self.body.resolve(address)).unwrap_or(Class::Untagged);
        Place { address, offset, size, class }
    }

    /// The bytes of a load or store.
    #[inline(always)]
    pub fn place_of(&self, &Transfer { address, offset, format, flags, .. }: &Transfer) -> Place {
        let class = match self.escapes.class(self.body.resolve(address)) {
            Some(class) => class,
            None => self.body.effects().region(flags).map_or(Class::Untagged, Class::Region),
        };
        Place { address, offset: offset.into(), size: format.size(), class }
    }

    /// Whether `place` is certainly inside a stack slot, where no access faults.
    #[inline]
    pub fn is_in_bounds(&self, place: &Place) -> bool {
        let inside = || {
            let address = self.derived(place.address)?.plus(place.offset, place.offset);
            let (least, greatest) = address.offsets?;
            let end = i64::from(greatest) + i64::from(place.size.bytes()?);
            Some(least >= 0 && end <= self.func.sized_stack_slots[address.slot].size.into())
        };
        inside() == Some(true)
    }

    /// Whether a load or store may trap.
    #[inline]
    pub fn may_trap(&self, transfer: &Transfer) -> bool {
        !transfer.flags.notrap() && !self.is_in_bounds(&self.place_of(transfer))
    }

    /// Whether control may fail to pass `inst`, or the outside world may look at memory there.
    #[inline]
    pub fn may_stop(&self, inst: Inst) -> bool {
        let op = &self.body[inst];
        match op.effect {
            Effect::Pure | Effect::Unstable | Effect::Branch => false,
            Effect::Trap | Effect::Return | Effect::Volatile | Effect::Barrier => true,
            Effect::Load | Effect::Store => self.may_trap(&self.body.transfer(inst)),
            Effect::Bulk => self.may_fault(&self.body.bulk(inst)),
            Effect::Call => self.body.behaviour(inst).may_stop || op.opcode.is_return(),
        }
    }

    /// Whether an access after `inst` says nothing of the point before it: control may fail to pass,
    /// or a call may free memory or map it.
    #[inline]
    pub fn may_stop_or_remap(&self, inst: Inst) -> bool {
        let acts = self.body[inst].effect == Effect::Call && self.body.behaviour(inst).acts;
        acts || self.may_stop(inst)
    }

    fn may_fault(&self, bulk: &Bulk) -> bool {
        let is_safe = |at| self.is_in_bounds(&self.place(at, 0, bulk.size));
        !(is_safe(bulk.to) && (bulk.kind == BulkKind::Fill || is_safe(bulk.from)))
    }

    /// Passes each place that `inst` may read or write to `visit`, and returns the classes that it
    /// may touch anywhere. What becomes visible if it [stops](Self::may_stop) is not included.
    #[inline]
    pub fn footprint(
        &self,
        inst: Inst,
        direction: Direction,
        mut visit: impl FnMut(Place),
    ) -> Mask {
        match (self.body[inst].effect, direction) {
            (Effect::Load, Direction::Read)
            | (Effect::Store, Direction::Write)
            | (Effect::Volatile, _) => visit(self.place_of(&self.body.transfer(inst))),
            (Effect::Bulk, _) => self.bulk_footprint(inst, direction, &mut visit),
            (Effect::Call, _) => return self.call_footprint(inst, direction, &mut visit),
            (Effect::Barrier, _) => return Mask::SHARED,
            _ => {}
        }
        Mask::NONE
    }

    /// Every class that `inst` may read, or may write.
    #[inline]
    pub fn mask(&self, inst: Inst, direction: Direction) -> Mask {
        let mut places = Mask::NONE;
        self.footprint(inst, direction, |place| places |= place.class.mask()) | places
    }

    fn bulk_footprint(&self, call: Inst, direction: Direction, visit: &mut dyn FnMut(Place)) {
        let bulk = self.body.bulk(call);
        if (bulk.kind == BulkKind::Compare) == (direction == Direction::Read) {
            visit(self.place(bulk.to, 0, bulk.size));
        }
        if bulk.kind != BulkKind::Fill && direction == Direction::Read {
            visit(self.place(bulk.from, 0, bulk.size));
        }
    }

    #[inline]
    fn call_footprint(
        &self,
        call: Inst,
        direction: Direction,
        visit: &mut dyn FnMut(Place),
    ) -> Mask {
        let behaviour = self.body.behaviour(call);
        let reach = match direction {
            Direction::Read => &behaviour.reads,
            Direction::Write => &behaviour.writes,
        };
        // Beyond shared memory there are only the slots that are passed to callees.
        if reach.anywhere && (behaviour.captures == Arguments::ALL || !self.escapes.any_is_passed())
        {
            return Mask::SHARED;
        }
        self.reach_footprint(call, reach, visit)
    }

    fn reach_footprint(&self, call: Inst, reach: &Reach, visit: &mut dyn FnMut(Place)) -> Mask {
        let mut wide = if reach.anywhere { Mask::SHARED } else { Mask::NONE };
        for &user_id in &reach.regions {
            // Untagged accesses may be in a region that the function never names.
            let region = self.func.dfg.alias_regions.get(user_id);
            wide |= region.map_or(Mask::UNNAMED_REGION, |region| Class::Region(region).mask());
        }
        if reach.arguments == Arguments::NONE && reach.indirect == Arguments::NONE {
            return wide;
        }
        for (index, argument) in self.body.arguments(self.func, call).enumerate() {
            let whole = || self.place(argument, 0, Size::ANYWHERE);
            if reach.indirect.contains(index) && whole().class.is_traced() {
                visit(whole());
            } else if reach.arguments.contains(index)
                && self.body.ty(argument) == self.target().pointer
            {
                let span = self.body.behaviour(call).span(index);
                let (offset, size) = span.map_or((0, Size::ANYWHERE), |span| {
                    (span.start.into(), Size::of((span.end - span.start).into()))
                });
                let place = self.place(argument, offset, size);
                if !wide.covers(place.class.mask()) {
                    visit(place);
                }
            }
        }
        wide
    }
}
