//! Which memory an instruction reads and writes.

use crate::facts::{self, Arguments, Facts, FunctionFacts};
use crate::symbols::Symbols;
use crate::{BulkKind, Class, Effect, Effects, Mask, Size, Slots, Target, Transfer};
use cranelift_codegen::ir::{Block, Function, Inst, Value};

/// Everything outside a function that bears on what it means.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The machine.
    pub target: Target,
    /// The module's facts.
    pub module: &'a Facts,
    /// The function's own facts.
    pub function: &'a FunctionFacts,
    /// Whether colocated symbols with different names are disjoint.
    pub distinct_symbols: bool,
}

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

/// What is known about one function's memory, apart from the arithmetic of its addresses.
#[derive(Default)]
pub struct Oracle {
    /// What each instruction does.
    pub effects: Effects,
    /// Where slot addresses go.
    pub slots: Slots,
    pub(crate) symbols: Symbols,
}

impl Oracle {
    /// Reads the function's declarations and facts, which edits to its body do not change.
    pub fn start(&mut self, func: &Function, env: &Environment<'_>, has_stack_maps: bool) {
        self.effects.compute(func, env, has_stack_maps);
        self.symbols.compute(func, env.distinct_symbols);
    }

    /// Finds the private slots. `blocks` is every reachable block, each after its dominators.
    pub fn find_escapes(&mut self, func: &Function, env: &Environment<'_>, blocks: &[Block]) {
        let all_exposed = facts::module_tables(env.module).all_slots_exposed;
        let own = facts::function_tables(env.function);
        self.slots.compute(func, &self.effects, blocks, own, all_exposed);
    }

    /// The machine.
    #[inline]
    pub fn target(&self) -> &Target {
        self.effects.target()
    }

    /// The `size` bytes at `address + offset`, for an access with no region.
    #[inline]
    pub fn place(&self, func: &Function, address: Value, offset: i64, size: Size) -> Place {
        let class = match self.slots.derived(func, address) {
            Some(derived) if self.slots.is_private(derived.slot) => Class::Private(derived.slot),
            _ => Class::Untagged,
        };
        Place { address, offset, size, class }
    }

    /// The bytes of a load or store.
    #[inline]
    pub fn place_of(&self, func: &Function, transfer: &Transfer) -> Place {
        let place =
            self.place(func, transfer.address, transfer.offset.into(), transfer.format.size());
        match (place.class, self.effects.region(transfer.flags)) {
            (Class::Untagged, Some(region)) => Place { class: Class::Region(region), ..place },
            _ => place,
        }
    }

    /// Whether `place` is certainly inside a stack slot, where no access faults.
    #[inline]
    pub fn is_in_bounds(&self, func: &Function, place: &Place) -> bool {
        let inside = || {
            let address = self.slots.derived(func, place.address)?.plus(place.offset, place.offset);
            let (least, greatest) = address.offsets?;
            let end = i64::from(greatest) + i64::from(place.size.bytes()?);
            Some(least >= 0 && end <= func.sized_stack_slots[address.slot].size.into())
        };
        inside() == Some(true)
    }

    /// Whether a load or store may trap.
    #[inline]
    pub fn may_trap(&self, func: &Function, transfer: &Transfer) -> bool {
        !transfer.flags.notrap() && !self.is_in_bounds(func, &self.place_of(func, transfer))
    }

    /// Whether control may fail to pass `inst`, or the outside world may look at memory there.
    pub fn may_stop(&self, func: &Function, inst: Inst, effect: Effect) -> bool {
        match effect {
            Effect::Pure | Effect::Unstable | Effect::Branch => false,
            Effect::Trap | Effect::Return | Effect::Volatile | Effect::Barrier => true,
            Effect::Load | Effect::Store => self.may_trap(func, &self.effects.transfer(func, inst)),
            Effect::Bulk => {
                let bulk = self.effects.bulk(func, inst);
                let is_safe = |at| self.is_in_bounds(func, &self.place(func, at, 0, bulk.size));
                !(is_safe(bulk.to) && (bulk.kind == BulkKind::Fill || is_safe(bulk.from)))
            }
            Effect::Call => {
                self.effects.behaviour(func, inst).may_stop
                    || func.dfg.insts[inst].opcode().is_return()
            }
        }
    }

    /// Passes each place that `inst` may read or write to `visit`, and returns the classes that it
    /// may touch anywhere. What becomes visible if it [stops](Self::may_stop) is not included.
    #[inline]
    pub fn footprint(
        &self,
        func: &Function,
        inst: Inst,
        effect: Effect,
        direction: Direction,
        mut visit: impl FnMut(Place),
    ) -> Mask {
        match (effect, direction) {
            (Effect::Load, Direction::Read)
            | (Effect::Store, Direction::Write)
            | (Effect::Volatile, _) => {
                visit(self.place_of(func, &self.effects.transfer(func, inst)))
            }
            (Effect::Bulk, _) => {
                let bulk = self.effects.bulk(func, inst);
                if (bulk.kind == BulkKind::Compare) == (direction == Direction::Read) {
                    visit(self.place(func, bulk.to, 0, bulk.size));
                }
                if bulk.kind != BulkKind::Fill && direction == Direction::Read {
                    visit(self.place(func, bulk.from, 0, bulk.size));
                }
            }
            (Effect::Call, _) => return self.call_footprint(func, inst, direction, &mut visit),
            (Effect::Barrier, _) => return Mask::SHARED,
            _ => {}
        }
        Mask::NONE
    }

    /// Every class that `inst` may read, or may write.
    #[inline]
    pub fn mask(&self, func: &Function, inst: Inst, effect: Effect, direction: Direction) -> Mask {
        let mut places = Mask::NONE;
        self.footprint(func, inst, effect, direction, |place| places |= place.class.mask()) | places
    }

    fn call_footprint(
        &self,
        func: &Function,
        call: Inst,
        direction: Direction,
        visit: &mut dyn FnMut(Place),
    ) -> Mask {
        let behaviour = self.effects.behaviour(func, call);
        let reach = match direction {
            Direction::Read => &behaviour.reads,
            Direction::Write => &behaviour.writes,
        };
        let mut wide = if reach.anywhere { Mask::SHARED } else { Mask::NONE };
        for &user_id in &reach.regions {
            // Untagged accesses may be in a region that the function never names.
            let region = func.dfg.alias_regions.get(user_id);
            wide |= region.map_or(Mask::UNNAMED_REGION, |region| Class::Region(region).mask());
        }
        if (reach.arguments == Arguments::NONE && reach.disguised == Arguments::NONE)
            || (reach.anywhere && behaviour.keeps == Arguments::ALL)
        {
            return wide;
        }
        for (index, &argument) in func.dfg.inst_variable_args(call).iter().enumerate() {
            let whole = || self.place(func, argument, 0, Size::ANYWHERE);
            if reach.disguised.contains(index) && matches!(whole().class, Class::Private(_)) {
                visit(whole());
            } else if reach.arguments.contains(index)
                && func.dfg.value_type(argument) == self.target().pointer
            {
                let (offset, size) = behaviour.span(index).map_or((0, Size::ANYWHERE), |span| {
                    (span.start.into(), Size::of((span.end - span.start).into()))
                });
                let place = self.place(func, argument, offset, size);
                if !wide.covers(place.class.mask()) {
                    visit(place);
                }
            }
        }
        wide
    }
}
