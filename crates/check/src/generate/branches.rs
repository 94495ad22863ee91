//! Control flow without cycles.

use super::body::Body;
use super::places::{Base, Place};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Opcode, Value};

impl Body<'_, '_, '_> {
    /// Fills `block`, and goes on to `next`.
    pub fn arm(&mut self, block: Block, next: Block, emit: impl FnOnce(&mut Self)) {
        self.b.switch_to_block(block);
        if self.dice.percent(4) {
            self.b.set_cold_block(block);
        }
        self.scoped(emit);
        self.b.ins().jump(next, &[]);
    }

    /// A branch with one arm.
    pub fn when(&mut self, condition: Value, emit: impl FnOnce(&mut Self)) {
        let [then, join] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(condition, then, &[], join, &[]);
        self.arm(then, join, emit);
        self.b.switch_to_block(join);
    }

    /// A branch with two arms. `emit` is told which it is filling.
    fn either(&mut self, emit: impl FnMut(&mut Self, bool)) {
        let condition = self.condition();
        self.either_on(condition, emit);
    }

    pub fn either_on(&mut self, condition: Value, mut emit: impl FnMut(&mut Self, bool)) {
        let [then, otherwise, join] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        self.arm(then, join, |body| emit(body, true));
        self.arm(otherwise, join, |body| emit(body, false));
        self.b.switch_to_block(join);
    }

    pub fn branch(&mut self) {
        if !self.can_nest() {
            return;
        }
        match (self.dice.up_to(4), self.writable_place()) {
            (0 | 1, _) => {
                let condition = self.condition();
                self.when(condition, |body| {
                    body.statement();
                    body.statements(2);
                });
            }
            (2, Some(place)) => {
                let shared = self.value(place.ty);
                self.either(|body, _| {
                    match body.dice.up_to(3) {
                        0 | 1 => body.store(place, shared),
                        2 => body.store_something(place),
                        _ => drop(body.load(place)),
                    }
                    body.statements(1);
                });
            }
            _ => self.either(|body, _| body.statements(3)),
        }
    }

    pub fn switch(&mut self) {
        if !self.can_nest() {
            return;
        }
        // `layout` leaves only a large table as it is.
        let cases = self.dice.pick(&[4, 4, 16]);
        let selector = if self.dice.percent(15) {
            self.constant(I32)
        } else {
            self.masked(I32, cases as i64 - 1)
        };
        self.recent.push(selector);
        let blocks = [(); 4].map(|()| self.b.create_block());
        let targets: Vec<_> =
            (0..=self.dice.up_to(cases)).map(|_| self.dice.pick(&blocks)).collect();
        let edges: Vec<_> = targets.iter().map(|&to| self.b.func.dfg.block_call(to, &[])).collect();
        let table = self.b.create_jump_table(JumpTableData::new(edges[0], &edges[1..]));
        self.b.ins().br_table(selector, table);
        for position in 0..3 {
            let falls_through = self.dice.percent(25);
            let next = blocks[if falls_through { position + 1 } else { 3 }];
            self.arm(blocks[position], next, |body| body.statements(2));
        }
        self.b.switch_to_block(blocks[3]);
    }

    /// One branch that reaches a block twice or more, with different arguments.
    pub fn duplicate_edges(&mut self) {
        let pointers = self.pointer().zip(self.pointer()).filter(|_| self.dice.percent(40));
        let (a, b) = pointers.unwrap_or_else(|| (self.value(I64), self.value(I64)));
        let join = self.b.create_block();
        let param = self.b.append_block_param(join, I64);
        if self.dice.percent(30) {
            let selector = self.masked(I32, 3);
            let edges = [a, b, a, b].map(|arg| self.b.func.dfg.block_call(join, &[arg.into()]));
            let table = self.b.create_jump_table(JumpTableData::new(edges[0], &edges[1..]));
            self.b.ins().br_table(selector, table);
        } else {
            let condition = self.condition();
            self.b.ins().brif(condition, join, &[a.into()], join, &[b.into()]);
        }
        self.b.switch_to_block(join);
        if pointers.is_some() {
            self.hold(param);
        } else {
            self.recent.push(param);
            self.observe(param);
        }
    }

    /// Works something out from a variable on each arm, and again after they join.
    pub fn compute_on_each_arm(&mut self) {
        if !self.can_nest() {
            return;
        }
        let (variable, ty) = self.dice.pick(&self.variables[..3]);
        let (operand, place) = (self.value(ty), self.place());
        let opcode = self.dice.pick(&[Opcode::Imul, Opcode::Iadd, Opcode::Isub, Opcode::Ushr]);
        let loads = self.dice.percent(50);
        let compute = |body: &mut Self| {
            let value = body.b.use_var(variable);
            let result = if loads { body.load(place) } else { body.binary(opcode, value, operand) };
            body.observe(result);
        };
        self.either(|body, _| {
            let value = body.value(ty);
            body.b.def_var(variable, value);
            body.repoint();
            if !body.dice.percent(20) {
                compute(body);
            }
            body.statements(1);
        });
        compute(self);
    }

    /// Accesses one place on some paths and then loads it, unless a path has left early. The place
    /// is often new, so that a load which is added to such a path shows.
    pub fn access_on_some_paths(&mut self) {
        if !self.can_nest() {
            return;
        }
        let place = if self.dice.percent(70) { self.fresh_place() } else { self.place() };
        let (place, end) = (Place { index: None, ..place }, self.b.create_block());
        let load = |body: &mut Self| {
            let value = body.load(place);
            body.observe(value);
        };
        let maybe_leave = |body: &mut Self, chance| {
            if body.dice.percent(chance) {
                let (condition, on) = (body.condition(), body.b.create_block());
                body.b.ins().brif(condition, end, &[], on, &[]);
                body.b.switch_to_block(on);
            }
        };
        self.scoped(|body| {
            for _ in 0..body.dice.pick(&[1, 2, 2, 3]) {
                let condition = body.condition();
                body.when(condition, |body| {
                    maybe_leave(body, 60);
                    match body.dice.up_to(7) {
                        0 => body.statements(1),
                        1..=3 if body.is_writable(place.base) => body.store_something(place),
                        _ => load(body),
                    }
                });
                maybe_leave(body, 15);
            }
            load(body);
        });
        self.b.ins().jump(end, &[]);
        self.b.switch_to_block(end);
    }

    /// Loads from an index into a slot, which a path that is never taken puts outside it.
    pub fn stray_on_a_path_never_taken(&mut self) {
        let is_slot = |body: &Self, place: Place| {
            matches!(place.base, Base::Slot(_)) && body.is_writable(place.base)
        };
        let Some(place) = self.place_where(is_slot).filter(|_| self.can_nest()) else { return };
        let (place, root) = (Place { index: None, ..place }, self.value(I32));
        let (start, offset) = self.address(place);
        // No square has this bit set.
        let square = self.b.ins().imul(root, root);
        let never = self.b.ins().band_imm_u(square, 2);
        let [stray, usual, join] = [(); 3].map(|()| self.b.create_block());
        let index = self.b.declare_var(I64);
        self.b.ins().brif(never, stray, &[], usual, &[]);
        for (block, distance) in [(stray, self.room(place)), (usual, 0)] {
            self.arm(block, join, |body| {
                let distance = body.integer(I64, distance.into());
                body.b.def_var(index, distance);
                body.store_something(place);
            });
        }
        self.b.switch_to_block(join);
        let index = self.b.use_var(index);
        let address = self.b.ins().iadd(start, index);
        for _ in 0..2 {
            let value = self.load_at(place, (address, offset));
            self.observe(value);
        }
    }

    /// Sets a flag on each arm, in a variable or in memory, and branches on it after they join.
    pub fn set_flag_then_test(&mut self) {
        if !self.can_nest() {
            return;
        }
        let variable = self.variables[1].0;
        let place = self.writable_place().filter(|_| self.dice.percent(40));
        self.either(|body, first| {
            body.statements(1);
            let flag = if body.dice.percent(20) {
                body.value(I32)
            } else {
                body.integer(I32, first.into())
            };
            match place {
                Some(place) => body.store(place, flag),
                None => body.b.def_var(variable, flag),
            }
        });
        if self.dice.percent(30) {
            self.scoped(Self::statement);
        }
        let flag = match place {
            Some(place) => self.load(place),
            None => self.b.use_var(variable),
        };
        let mut flag = self.convert(flag, I32);
        if self.dice.percent(50) {
            flag = self.b.ins().icmp_imm_u(IntCC::Equal, flag, self.dice.pick(&[0, 1]));
        }
        self.when(flag, Self::statement);
    }

    /// Uses a pointer only where it is known not to be null.
    pub fn guarded(&mut self) {
        let valid = self.condition();
        if let Some(base) = self.pointer_if(valid).filter(|_| self.can_nest()) {
            self.when(valid, |body| {
                body.favour(base);
                body.statements(3);
            });
        }
    }

    /// Perhaps breaks, continues, returns or traps.
    pub fn leave(&mut self) {
        let condition = self.condition();
        let [away, on] = [(); 2].map(|()| self.b.create_block());
        let enclosing =
            self.dice.any(self.loops.iter().copied()).filter(|_| !self.dice.percent(25));
        let target = enclosing.map(|enclosing| self.dice.pick(&[enclosing.exit, enclosing.latch]));
        if let Some(target) = target.filter(|_| self.dice.percent(50)) {
            self.b.ins().brif(condition, target, &[], on, &[]);
            return self.b.switch_to_block(on);
        }
        self.b.ins().brif(condition, away, &[], on, &[]);
        self.b.switch_to_block(away);
        self.scoped(|body| {
            body.statements(u32::from(body.can_nest()));
            if let Some(target) = target {
                body.b.ins().jump(target, &[]);
            } else if body.powers.stops && body.dice.percent(30) {
                let code = body.trap_code();
                body.b.ins().trap(code);
            } else {
                body.exit();
            }
        });
        self.b.switch_to_block(on);
    }

    pub fn unreachable_block(&mut self) {
        let [orphan, on] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().jump(on, &[]);
        self.arm(orphan, on, |body| body.statements(2 * u32::from(body.can_nest())));
        self.b.switch_to_block(on);
    }
}
