//! Statements that mean something only across a chain of calls: what one function does with a slot, a
//! region or an argument must not mislead those that learn from it, or inline it.

use super::arena::{self, import};
use super::body::Body;
use super::places::{Base, Place};
use super::statements::Statement;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, ExternalName, InstBuilder, MemFlagsData, Signature, Value};
use memssa::CallFacts;

/// Each of these is now and then what a whole program is about.
pub const THEMES: &[Statement] =
    &[|b| b.use_own_table(), |b| b.change_a_field_from_afar(), |b| b.lend_exclusive_argument()];

impl Body<'_, '_, '_> {
    fn is_top(&self) -> bool {
        self.index + 1 == self.plan.callees.len()
    }

    /// Calls each function that has a body, and that this one may call.
    fn call_each(&mut self) {
        for number in 0..self.index {
            let callee = &self.plan.callees[number];
            if !callee.external && self.powers.covers(callee.powers) {
                self.call_number(number);
            }
        }
    }

    /// Looks a number up in a new slot. The next function's table has another size, and another region.
    pub fn use_own_table(&mut self) {
        if self.is_top() && self.loops.is_empty() && self.dice.percent(50) {
            return self.call_each();
        }
        let length = 16 << (self.index % 2);
        let (slot, region) = (self.new_slot(8 * length), arena::SHIFTING_REGIONS[self.index % 2]);
        let flags = MemFlagsData::trusted().with_alias_region(Some(self.regions[region as usize]));
        let table = self.b.ins().stack_addr(I64, slot, 0);
        let last = 8 * (length - 1);
        for offset in [0, last] {
            let number = self.b.ins().iconst(I64, 1000 * self.index as i64 + i64::from(offset));
            self.b.ins().store(flags, number, table, offset as i32);
        }
        let index = self.masked(I64, 1);
        let offset = self.b.ins().imul_imm_u(index, i64::from(last));
        let address = self.b.ins().iadd(table, offset);
        let found = self.b.ins().load(I64, flags, address, 0);
        self.observe(found);
    }

    /// The last function uses a field on both sides of its calls. The others only have it changed,
    /// by a callee that is said to keep to the fields' regions.
    pub fn change_a_field_from_afar(&mut self) {
        if !self.is_open() || !self.powers.fields || !self.powers.writes {
            return;
        }
        if self.is_top() && self.loops.is_empty() {
            let place = Place::at(Base::Field(0), 0, I64);
            self.store_something(place);
            self.call_each();
            let value = self.load(place);
            return self.observe(value);
        }
        self.call_helper("change_fields", &[], CallFacts::default().only_regions(self.field_ids()));
    }

    /// Lends the exclusive argument, and nothing else, between a store and a load through it.
    pub fn lend_exclusive_argument(&mut self) {
        let powers = self.powers;
        if self.plan.callees[self.index].has_exclusive && powers.arguments && powers.writes {
            let place = self.place_in(Base::Argument(0));
            self.store_something(place);
            let facts = CallFacts::default().only_arguments().does_not_keep(0);
            self.call_helper("borrow", &[self.params.pointers[0]], facts);
            let value = self.load(place);
            self.observe(value);
        }
    }

    /// Calls an unknown function that returns nothing, and does no more than `facts` allow.
    fn call_helper(&mut self, name: &str, pointers: &[Value], facts: CallFacts) {
        let mut signature = Signature::new(self.isa.default_call_conv());
        signature.params = vec![AbiParam::new(I64); pointers.len()];
        let data = import(self.b.func, ExternalName::testcase(name), signature);
        let callee = self.b.import_function(data);
        self.facts.callee(callee, facts.always_returns().cannot_collect());
        self.b.ins().call(callee, pointers);
    }
}
