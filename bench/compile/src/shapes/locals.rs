//! Shapes that keep many locals in slots, as a frontend does before any promotion.

use super::{Body, N, P, Q, X, field, scatter};
use cranelift_codegen::ir::{Block, StackSlot, Value};

/// Slots of one word, whose address is taken anew for each access.
pub struct Locals(pub usize);

impl Locals {
    /// Declares `count` locals, and gives each the value that `initial` makes.
    pub fn new(body: &mut Body, count: usize, initial: fn(&mut Body, usize) -> Value) -> Self {
        let locals = Self(count);
        for index in 0..count {
            body.declare(format!("ss{index} = explicit_slot 8, align = 8"));
            let value = initial(body, index);
            locals.set(body, index, value);
        }
        locals
    }

    fn address(&self, body: &mut Body, index: usize) -> Value {
        body.value(format!("stack_addr.i64 {}", StackSlot::from_u32((index % self.0) as u32)))
    }

    pub fn get(&self, body: &mut Body, index: usize) -> Value {
        let address = self.address(body, index);
        body.value(format!("load.i64 notrap {address}"))
    }

    pub fn set(&self, body: &mut Body, index: usize, value: Value) {
        let address = self.address(body, index);
        body.inst(format!("store.i64 notrap {value}, {address}"));
    }

    /// Adds them all to the sum.
    pub fn read_all(&self, body: &mut Body) {
        for index in 0..self.0 {
            let address = self.address(body, index);
            body.read(format!("notrap {address}"));
        }
    }

    /// Sets one local to the sum of two others.
    fn shuffle(&self, body: &mut Body, step: usize) {
        let [a, b] = [0, 1].map(|operand| self.get(body, scatter(3 * step + operand)));
        let sum = body.value(format!("iadd {a}, {b}"));
        self.set(body, scatter(3 * step + 2), sum);
    }
}

pub fn zero(body: &mut Body, _: usize) -> Value {
    body.value("iconst.i64 0")
}

pub fn loaded(body: &mut Body, index: usize) -> Value {
    body.value(format!("load.i64 {}", field(P, index)))
}

fn list(blocks: &[Block]) -> String {
    blocks.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Each step sets a local and may leave for one block that reads them all.
pub fn common_exit(body: &mut Body, steps: usize) {
    body.declare_callee();
    let (locals, exit) = (Locals::new(body, steps, zero), body.block());
    for step in 0..steps {
        let (result, next) = (body.value(format!("call fn0({X})")), body.block());
        locals.set(body, step, result);
        body.inst(format!("brif {result}, {next}, {exit}"));
        body.enter(next);
    }
    body.jump(exit);
    body.enter(exit);
    locals.read_all(body);
}

/// Loops one inside another, each testing at the top a counter that is in a slot.
pub fn counter_nest(body: &mut Body, depth: usize) {
    let counters = Locals::new(body, depth, loaded);
    let mut loops = Vec::new();
    for level in 0..depth {
        let [header, inside, exit] = [(); 3].map(|()| body.block());
        let start = zero(body, level);
        counters.set(body, level, start);
        body.jump(header);
        body.enter(header);
        let count = counters.get(body, level);
        let goes_on = body.value(format!("icmp slt {count}, {X}"));
        body.inst(format!("brif {goes_on}, {inside}, {exit}"));
        body.enter(inside);
        loops.push((level, header, exit));
    }
    body.write_sum(Q);
    for (level, header, exit) in loops.into_iter().rev() {
        let (count, one) = (counters.get(body, level), body.value("iconst.i64 1"));
        let next = body.value(format!("iadd {count}, {one}"));
        counters.set(body, level, next);
        body.jump(header);
        body.enter(exit);
    }
}

/// An interpreter's loop, with a local for every six handlers.
pub fn interpreter_locals(body: &mut Body, count: usize) {
    interpreter(body, count, 6 * count);
}

/// An interpreter's loop, with more locals than there are registers.
pub fn interpreter_registers(body: &mut Body, handlers: usize) {
    interpreter(body, 32, handlers);
}

fn interpreter(body: &mut Body, locals: usize, handlers: usize) {
    let locals = Locals::new(body, locals, loaded);
    let (header, exit, pc) = (body.block(), body.block(), body.fresh());
    let handlers: Vec<_> = (0..handlers).map(|_| body.block()).collect();
    body.jump(format!("{header}({Q})"));
    body.enter_with(header, pc);
    let (opcode, size) = (body.value(format!("load.i32 {pc}")), body.value("iconst.i64 4"));
    let next = body.value(format!("iadd {pc}, {size}"));
    body.inst(format!("br_table {opcode}, {exit}, [{}]", list(&handlers)));
    for (step, &handler) in handlers.iter().enumerate() {
        body.enter(handler);
        locals.shuffle(body, step);
        body.jump(format!("{header}({next})"));
    }
    body.enter(exit);
    locals.read_all(body);
}

/// States that each work on 24 locals, and then go to one of four others.
pub fn state_machine(body: &mut Body, count: usize) {
    let locals = Locals::new(body, 24, loaded);
    let states: Vec<_> = (0..=count).map(|_| body.block()).collect();
    body.jump(states[0]);
    for step in 0..count {
        body.enter(states[step]);
        locals.shuffle(body, step);
        let input = body.value(format!("load.i32 {}", field(Q, step)));
        let others = [0, 1, 2].map(|case| states[scatter(3 * step + case) % count]);
        body.inst(format!("br_table {input}, {}, [{}]", states[step + 1], list(&others)));
    }
    body.enter(states[count]);
    locals.read_all(body);
}

/// A generated parser. Each rule saves the position in a local, and a failure goes back to it.
pub fn parser(body: &mut Body, rules: usize) {
    body.declare_callee();
    let (locals, exit) = (Locals::new(body, rules + 1, zero), body.block());
    for rule in 1..=rules {
        let [second, failed, next] = [(); 3].map(|()| body.block());
        let position = locals.get(body, 0);
        locals.set(body, rule, position);
        for (matched, entered) in [(second, second), (exit, failed)] {
            let position = locals.get(body, 0);
            let end = body.value(format!("call fn0({position})"));
            locals.set(body, 0, end);
            body.inst(format!("brif {end}, {matched}, {failed}"));
            body.enter(entered);
        }
        let saved = locals.get(body, rule);
        locals.set(body, 0, saved);
        body.jump(next);
        body.enter(next);
    }
    body.jump(exit);
    body.enter(exit);
    let position = locals.get(body, 0);
    body.sum = position.to_string();
}

/// Each step may set a flag and may return early, by a ladder that tests every flag.
pub fn drop_flags(body: &mut Body, steps: usize) {
    body.declare_callee();
    let (flags, exit) = (Locals::new(body, steps, zero), body.block());
    for step in 0..steps {
        let [made, join, next] = [(); 3].map(|()| body.block());
        let result = body.value(format!("call fn0({X})"));
        body.inst(format!("brif {result}, {made}, {join}"));
        body.enter(made);
        let one = body.value("iconst.i64 1");
        flags.set(body, step, one);
        body.jump(join);
        body.enter(join);
        let result = body.value(format!("call fn0({X})"));
        body.inst(format!("brif {result}, {next}, {exit}"));
        body.enter(next);
    }
    body.jump(exit);
    body.enter(exit);
    for step in (0..steps).rev() {
        let (flag, drop, next) = (flags.get(body, step), body.block(), body.block());
        body.inst(format!("brif {flag}, {drop}, {next}"));
        body.enter(drop);
        body.value(format!("call fn0({P})"));
        body.jump(next);
        body.enter(next);
    }
}

/// A `switch` whose cases fall through, each setting a local that is read at the end.
pub fn fallthrough(body: &mut Body, count: usize) {
    let (locals, exit) = (Locals::new(body, count, loaded), body.block());
    let cases: Vec<_> = (0..count).map(|_| body.block()).collect();
    body.inst(format!("br_table {N}, {exit}, [{}]", list(&cases)));
    for (step, &case) in cases.iter().enumerate() {
        body.enter(case);
        locals.shuffle(body, step);
        body.jump(cases.get(step + 1).unwrap_or(&exit));
    }
    body.enter(exit);
    locals.read_all(body);
}
