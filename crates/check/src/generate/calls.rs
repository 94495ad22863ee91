//! Calls of every form, with true facts, stack maps and handlers.

use super::Wide;
use super::arena::{self, FIELD_REGIONS, ROOM, import};
use super::body::Body;
use super::places::{Base, Cell, Place, Slot};
use super::powers::Powers;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag, ExtFuncData,
    ExternalName, FuncRef, Inst, InstBuilder, Signature, UserStackMapEntry, Value,
};
use cranelift_codegen::isa::CallConv;
use memssa::CallFacts;

/// A call that is ready to be emitted.
struct Call {
    number: usize,
    callee: FuncRef,
    args: Vec<Value>,
    /// Its pointers may be used and kept by the caller, should one come back.
    trusts_pointers: bool,
}

impl Body<'_, '_, '_> {
    fn choose_callee(&mut self, may_recurse: bool) -> Option<usize> {
        let end = if may_recurse { self.plan.callees.len() } else { self.index };
        self.dice.any((0..end).filter(|&n| self.powers.covers(self.plan.callees[n].powers)))
    }

    /// This function's numbers for the regions of the fields.
    pub fn field_ids(&self) -> [u32; 2] {
        FIELD_REGIONS.map(|zone| self.b.func.dfg.alias_regions[self.regions[zone as usize]].user_id)
    }

    fn facts_about(&self, number: usize) -> CallFacts {
        let callee = &self.plan.callees[number];
        callee.powers.facts(callee.returns_pointer, self.field_ids())
    }

    /// Imports a callee. Facts about one with a body are optional, which leaves work for inference.
    fn declare(&mut self, number: usize) -> FuncRef {
        if let Some(&known) = self.callees.get(&number).filter(|_| !self.dice.percent(10)) {
            return known;
        }
        let callee = &self.plan.callees[number];
        let data = import(self.b.func, ExternalName::testcase(&callee.name), callee.signature());
        let data = ExtFuncData { colocated: !callee.external && self.dice.percent(50), ..data };
        let (signature, reference) = (data.signature, self.b.import_function(data));
        let facts = self.facts_about(number);
        if callee.external || callee.replaceable || self.dice.percent(30) {
            if self.dice.percent(30) {
                self.facts.signature(signature, facts);
            } else {
                self.facts.callee(reference, facts);
            }
        }
        self.callees.insert(number, reference);
        reference
    }

    fn prepare(&mut self, number: usize, lent: &[Place]) -> Call {
        let callee = &self.plan.callees[number];
        let only_borrows = !callee.powers.keeps && !callee.returns_pointer;
        let mut trusts_pointers = true;
        let mut args = vec![self.params.arena];
        for position in 0..2 {
            let pointer =
                match lent.get(position).filter(|&&place| self.may_pass(place, only_borrows)) {
                    Some(&place) => Some(self.whole_address(place)),
                    None => self.pointer_where(|body, slot| {
                        body.slots[slot].escapes || (only_borrows && !body.slots[slot].frozen)
                    }),
                };
            trusts_pointers &= pointer.is_some();
            args.push(pointer.unwrap_or(self.params.pointers[position]));
        }
        if callee.has_exclusive && only_borrows {
            let number = self.value(I64);
            args[1] = arena::pointer_to_new_slot(&mut self.b, number);
        }
        let cell = self.dice.any(self.cells.iter().copied()).filter(|_| self.dice.percent(40));
        args.push(cell.map_or(self.params.cell, |cell| self.cell_address(cell)));
        let wide = match callee.wide {
            Wide::Anything => self.value(I64),
            Wide::Index => self.small_index(),
            Wide::End => {
                let length = self.small_index();
                self.b.ins().iadd(args[1], length)
            }
        };
        args.extend([wide, self.value(I32)]);
        args.push(self.b.ins().iadd_imm_s(self.params.depth, -1));
        Call { number, callee: self.declare(number), args, trusts_pointers }
    }

    fn may_pass(&self, place: Place, only_borrows: bool) -> bool {
        let escapes = matches!(place.base, Base::Slot(slot) if self.slots[slot].escapes);
        self.room(place) >= ROOM && (only_borrows || escapes)
    }

    /// A number from 0 to 4.
    fn small_index(&mut self) -> Value {
        match (self.dice.up_to(3), self.counters.last()) {
            (0, _) => self.integer(I64, 0),
            (1 | 2, Some(&counter)) => self.convert(counter, I64),
            _ => self.masked(I64, 3),
        }
    }

    /// Takes the results in.
    fn receive(&mut self, call: &Call, results: &[Value]) {
        self.recent.push(results[0]);
        if self.dice.percent(75) {
            self.observe(results[0]);
        }
        if let Some(&pointer) = results.get(1).filter(|_| call.trusts_pointers) {
            self.hold(pointer);
        }
    }

    /// Sometimes makes `call` a safepoint, or a `setjmp`.
    fn decorate(&mut self, call: Inst, number: usize) {
        if self.powers != Powers::ALL {
            return;
        }
        let slots = self.slots.iter().filter(|slot| slot.size >= 8 && !slot.frozen);
        if let Some(slot) = self.dice.any(slots).filter(|_| self.dice.percent(15)) {
            let entry = UserStackMapEntry { ty: I64, slot: slot.id, offset: 0 };
            self.b.func.dfg.append_user_stack_map_entry(call, entry);
        }
        let callee = &self.plan.callees[number];
        if callee.external && callee.powers == Powers::ALL && self.dice.percent(1) {
            self.facts.call(call, CallFacts::default().returns_twice());
        }
    }

    fn emit(&mut self, call: &Call) {
        let inst = if self.dice.percent(12) {
            let signature = self.b.func.dfg.ext_funcs[call.callee].signature;
            let address = self.b.ins().func_addr(I64, call.callee);
            let inst = self.b.ins().call_indirect(signature, address, &call.args);
            let facts = self.facts_about(call.number);
            self.facts.call(inst, facts);
            inst
        } else {
            self.b.ins().call(call.callee, &call.args)
        };
        self.decorate(inst, call.number);
        let results = self.b.inst_results(inst).to_vec();
        self.receive(call, &results);
    }

    pub fn call(&mut self) {
        self.call_lending(&[]);
    }

    /// A call to an earlier function.
    pub fn call_number(&mut self, number: usize) {
        let call = self.prepare(number, &[]);
        self.emit(&call);
    }

    /// A call, with `lent` as its first pointers if the callee can be trusted with them.
    pub fn call_lending(&mut self, lent: &[Place]) {
        let may_recurse = self.loops.is_empty() && self.dice.percent(15);
        let accessor = (0..self.index).find(|&number| {
            let callee = &self.plan.callees[number];
            callee.is_accessor && self.powers.covers(callee.powers)
        });
        let accessor = accessor.filter(|_| lent.len() > 1 && self.dice.percent(70));
        let Some(number) = accessor.or_else(|| self.choose_callee(may_recurse)) else { return };
        let call = self.prepare(number, lent);
        if number >= self.index {
            let deeper = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThan, self.params.depth, 0);
            return self.when(deeper, |body| body.emit(&call));
        }
        self.emit(&call);
        if self.can_nest() && self.dice.percent(25) {
            self.scoped(|body| body.statements(2));
            self.emit(&call);
        }
    }

    /// A call that may be patched to do anything, with facts that say it does nothing.
    pub fn patchable_call(&mut self) {
        let Some(pointer) = self.pointer().filter(|_| self.is_open() && self.powers == Powers::ALL)
        else {
            return;
        };
        let mut signature = Signature::new(CallConv::PreserveAll);
        signature.params.push(AbiParam::new(I64));
        let data = import(self.b.func, ExternalName::testcase("probe"), signature);
        let signature = data.signature;
        let callee =
            self.b.import_function(ExtFuncData { colocated: true, patchable: true, ..data });
        let call = self.b.ins().call(callee, &[pointer]);
        let facts = CallFacts::default().pure().always_returns().does_not_keep(0);
        match self.dice.up_to(2) {
            0 => self.facts.call(call, facts),
            1 => self.facts.callee(callee, facts),
            _ => self.facts.signature(signature, facts),
        };
    }

    /// Passes a slot that has no other way out, and then looks for it where a callee may leave it.
    pub fn pass_new_slot(&mut self) {
        // In a loop, a return that is already emitted could leave a pointer to it behind.
        if !self.can_nest() || !self.loops.is_empty() {
            return;
        }
        let id = self.new_slot(ROOM);
        self.slots.push(Slot { id, size: ROOM, has_cell: false, escapes: true, frozen: false });
        self.initialise(self.slots.len() - 1);
        let base = Base::Slot(self.slots.len() - 1);
        self.scoped(|body| {
            let place = body.place_in(base);
            body.places.extend([place; 3]);
            body.call_lending(&[Place::at(base, 0, place.ty)]);
            if body.powers.anything {
                let cell = body.dice.pick(&[Cell::Arena, Cell::Argument]);
                let found = Place { base: Base::Loaded(cell), ..place };
                body.places.push(found);
                body.store_something(place);
                let value = body.load(found);
                body.observe(value);
            }
            body.statements(2);
            let value = body.load(place);
            body.observe(value);
        });
    }

    pub fn try_call(&mut self) {
        let Some(number) = self.choose_callee(false).filter(|_| self.can_nest()) else { return };
        let call = self.prepare(number, &[]);
        let signature = self.b.func.dfg.ext_funcs[call.callee].signature;
        let count = self.b.func.dfg.signatures[signature].returns.len() as u32;
        let [normal, handler, join] = [(); 3].map(|()| self.b.create_block());
        let results: Vec<_> = (0..count).map(|_| self.b.append_block_param(normal, I64)).collect();
        let caught = self.b.append_block_param(handler, I64);

        let (other, direct) = (self.value(I64), self.dice.percent(30));
        let dfg = &mut self.b.func.dfg;
        let returned: Vec<_> = (0..count).map(BlockArg::TryCallRet).collect();
        let on_return = dfg.block_call(normal, &returned);
        let tagged = if direct {
            dfg.block_call(join, &[])
        } else {
            dfg.block_call(handler, &[other.into()])
        };
        let default = dfg.block_call(handler, &[BlockArg::TryCallExn(0)]);
        let items = [
            ExceptionTableItem::Context(self.params.arena),
            ExceptionTableItem::Tag(ExceptionTag::from_u32(0), tagged),
            ExceptionTableItem::Default(default),
        ];
        let items = items.into_iter().skip(self.dice.up_to(2) as usize);
        let table = dfg.exception_tables.push(ExceptionTableData::new(signature, on_return, items));
        let inst = self.b.ins().try_call(call.callee, &call.args, table);
        self.decorate(inst, number);

        self.arm(normal, join, |body| {
            body.receive(&call, &results);
            body.statements(2);
        });
        self.arm(handler, join, |body| {
            body.observe(caught);
            body.load_statement();
            body.statements(2);
        });
        self.b.switch_to_block(join);
    }

    /// A loop whose back edges are those of a `try_call`. Its two parameters start equal, and each
    /// then gets what the edge defines, or the old value of either.
    pub fn call_again_and_again(&mut self) {
        let Some(number) = self.choose_callee(false).filter(|_| self.can_nest()) else { return };
        let [header, inside, exit] = [(); 3].map(|()| self.b.create_block());
        let params = [(); 2].map(|()| self.b.append_block_param(header, I64));
        let (fuel, condition) = (self.integer(I32, 3), self.condition());
        let (fuel, starts) = (self.new_variable(fuel), [(); 2].map(|()| self.value(I64).into()));
        self.b.ins().brif(condition, header, &[starts[0]; 2], header, &[starts[1]; 2]);

        self.b.switch_to_block(header);
        params.into_iter().for_each(|param| self.observe(param));
        let left = self.b.use_var(fuel);
        let left = self.b.ins().iadd_imm_s(left, -1);
        self.b.def_var(fuel, left);
        self.b.ins().brif(left, inside, &[], exit, &[]);

        self.b.switch_to_block(inside);
        self.scoped(|body| {
            let call = body.prepare(number, &[]);
            let defined = [BlockArg::TryCallRet(0), BlockArg::TryCallExn(0)];
            let olds = [(); 2].map(|()| body.dice.pick(&[None, Some(params[0]), Some(params[1])]));
            let [on_return, on_throw] = defined.map(|new| {
                let arguments = olds.map(|old| old.map_or(new, BlockArg::Value));
                body.b.func.dfg.block_call(header, &arguments)
            });
            let dfg = &mut body.b.func.dfg;
            let (signature, handlers) =
                (dfg.ext_funcs[call.callee].signature, [ExceptionTableItem::Default(on_throw)]);
            let table =
                dfg.exception_tables.push(ExceptionTableData::new(signature, on_return, handlers));
            body.b.ins().try_call(call.callee, &call.args, table);
        });
        self.b.switch_to_block(exit);
    }

    /// Sometimes ends the block with a tail call, and says whether it did.
    pub fn tail_call(&mut self) -> bool {
        let own = &self.plan.callees[self.index];
        if own.call_conv != CallConv::Tail || !self.dice.percent(40) {
            return false;
        }
        let fits = |&number: &usize| {
            let callee = &self.plan.callees[number];
            callee.returns_pointer == own.returns_pointer
                && callee.wide == Wide::Anything
                && !callee.has_exclusive
        };
        let Some(number) = self.choose_callee(false).filter(fits) else { return false };
        let ([p, q], arena) = (self.params.pointers, self.params.arena);
        let cell = self.b.ins().iadd_imm_s(arena, i64::from(arena::CELL));
        let (sum, narrow) = (self.b.use_var(self.sum), self.value(I32));
        let depth = self.b.ins().iadd_imm_s(self.params.depth, -1);
        let callee = self.declare(number);
        self.b.ins().return_call(callee, &[arena, q, p, cell, sum, narrow, depth]);
        true
    }
}
