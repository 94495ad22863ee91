//! Works out from a function's body what a call to it may do.
//!
//! Each value gets a provenance: the arguments that it may be derived from by adding, selecting
//! or passing it along an edge. An access counts against those arguments, or against all memory if
//! its address may come from elsewhere. An argument is captured if it is used in any other way, so a
//! callee that does not capture a pointer cannot depend on its value either, except by testing it
//! for null. Provenances only grow; if they are still growing after a few scans, nothing is
//! inferred.

mod provenance;

use crate::Direction;
use crate::addresses::is_pointer;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{ArgumentPurpose, Block, BlockArg, Function, Inst, Opcode, Value};
use cranelift_entity::EntityRef;
use memssa_ir::facts::{Arguments, Behaviour, FunctionFacts, Reach, Span, function_tables};
use memssa_ir::{
    Body, Bulk, BulkKind, Effect, Flow, Form, Op, Size, Transfer, exposes_frame, has_stack_limit,
    reads_context, signed,
};
use provenance::{Provenance, TRACKED, each_bit};

const MAX_ROUNDS: u32 = 6;

/// The buffers that inference reuses.
#[derive(Default)]
pub struct Inference {
    /// Each value's provenance so far, by its index.
    provenances: Vec<Provenance>,
}

impl Inference {
    /// Sums up `func`. A scan meets each definition before its uses, so only what a retreating edge
    /// passes can call for another.
    pub fn run(
        &mut self,
        func: &Function,
        body: &Body,
        flow: &Flow,
        facts: &FunctionFacts,
    ) -> Behaviour {
        let (effects, has_own_regions) = (body.effects(), function_tables(facts).names_regions());
        let unknown = || Behaviour { returns_twice: effects.returns_twice(), ..Behaviour::UNKNOWN };
        let Some((&entry, others)) = flow.order().split_first() else { return Behaviour::UNKNOWN };
        self.provenances.clear();
        self.provenances.resize(func.dfg.num_values(), Provenance::FOREIGN);
        let mut pointers = 0;
        for (index, &param) in func.dfg.block_params(entry).iter().enumerate().take(TRACKED) {
            if body.ty(param) == effects.target().pointer {
                self.provenances[param.index()] =
                    Provenance { sources: 1 << index, offset: Some(0) };
                pointers |= 1 << index;
            }
        }
        for &block in others.iter().filter(|&&block| body.param_count(block) > 0) {
            for param in func.dfg.block_params(block) {
                self.provenances[param.index()] = Provenance::default();
            }
        }

        for _ in 0..MAX_ROUNDS {
            let mut scan = Scan {
                func,
                body,
                flow,
                has_own_regions,
                provenances: &mut self.provenances,
                found: Behaviour::HARMLESS,
                captured: 0,
                compared: 0,
                extents: [None; TRACKED],
                unbounded: 0,
                indexes: false,
                subtracts: false,
                settled: true,
            };
            scan.prologue(entry);
            scan.stop_if(flow.has_cycles());
            for &block in flow.order() {
                body.ops(block).for_each(|(inst, op)| scan.inst(inst, op));
                scan.edges(block);
                // Most functions soon show that there is nothing to learn about them.
                if pointers & !scan.captured == 0 && scan.found.may_do_anything() {
                    return unknown();
                }
            }
            if scan.settled {
                return scan.finish();
            }
        }
        unknown()
    }
}

/// One pass over the function.
struct Scan<'a> {
    func: &'a Function,
    body: &'a Body,
    flow: &'a Flow,
    /// Some call is described by this function's own numbering of regions.
    has_own_regions: bool,
    provenances: &'a mut [Provenance],
    found: Behaviour,
    /// The arguments that are captured, and the others whose values matter.
    captured: u16,
    compared: u16,
    /// The bytes touched through each argument at constant offsets.
    extents: [Option<(u16, u16)>; TRACKED],
    /// The arguments that are also used at other offsets.
    unbounded: u16,
    /// Some access is at a variable offset from an argument or a slot.
    indexes: bool,
    /// Some address may be subtracted, here or by a callee, so that such an access might be anywhere: `p + (q - p)`.
    subtracts: bool,
    settled: bool,
}

impl Scan<'_> {
    #[inline(always)]
    fn provenance(&self, value: Value) -> Provenance {
        self.provenances[value.index()]
    }

    #[inline(always)]
    fn capture(&mut self, value: Value) {
        self.captured |= self.provenance(value).arguments();
    }

    /// A test for zero captures nothing, but it can tell the same bytes at two addresses apart.
    #[inline]
    fn test(&mut self, condition: Value) {
        self.compared |= self.provenance(condition).arguments();
    }

    /// Checking the stack limit follows pointers from the context, and can trap.
    fn prologue(&mut self, entry: Block) {
        if !has_stack_limit(self.func) {
            return;
        }
        self.found.reads.anywhere = true;
        self.stop_if(true);
        if let Some(index) = self.func.signature.special_param_index(ArgumentPurpose::VMContext) {
            self.capture(self.func.dfg.block_params(entry)[index]);
        }
    }

    #[inline]
    fn inst(&mut self, inst: Inst, op: &Op) {
        let (func, body) = (self.func, self.body);
        // Any other result is foreign from the start.
        let result = match op.effect {
            Effect::Pure if let Form::Constant(_) = op.form => return,
            Effect::Pure => self.pure(inst, op),
            Effect::Bulk => self.bulk(inst),
            Effect::Load | Effect::Store => return self.transfer(&body.transfer(inst)),
            Effect::Call => return self.call(inst, op),
            Effect::Branch => {
                return body.operands(func, inst).for_each(|condition| self.test(condition));
            }
            effect @ (Effect::Return | Effect::Trap) => {
                self.stop_if(effect == Effect::Trap);
                return body.operands(func, inst).for_each(|value| self.capture(value));
            }
            Effect::Unstable | Effect::Volatile | Effect::Barrier => {
                self.do_anything(exposes_frame(op.opcode));
                return body.for_each_use(func, inst, |value| self.capture(value));
            }
        };
        if let Some(value) = op.result.expand() {
            self.provenances[value.index()] = result;
        }
    }

    /// Notes a way to stop that is no fault.
    #[inline]
    fn stop_if(&mut self, may_stop: bool) {
        self.found.may_stop |= may_stop;
        self.found.stops_by_itself |= may_stop;
    }

    fn do_anything(&mut self, sees_arguments: bool) {
        self.stop_if(true);
        let found = &mut self.found;
        (found.reads.anywhere, found.writes.anywhere) = (true, true);
        (found.acts, found.may_collect) = (true, true);
        if sees_arguments {
            (found.captures, self.captured) = (Arguments::ALL, u16::MAX);
        }
    }

    #[inline]
    fn pure(&mut self, inst: Inst, op: &Op) -> Provenance {
        let body = self.body;
        let operand = |index| body.operand(op, index);
        if let Some((base, offset)) = body.as_offset(op) {
            // Less a fixed address, it may be a length.
            let other =
                if is_pointer(offset) { Provenance::NEGATED } else { Provenance::default() };
            return self.provenance(base).plus(|| Some(offset)).join(other);
        }
        match (op.form, op.opcode) {
            (Form::Slot(..), _) => return Provenance::FRAME,
            (_, Opcode::Iadd) => {
                let sum = match (self.provenance(operand(0)), self.provenance(operand(1))) {
                    (pointer, other) | (other, pointer) if other.is_index() => pointer,
                    (first, second) => first.join(second),
                };
                return sum.plus(|| None);
            }
            // Less a variable, it may be a length and no longer a pointer.
            (_, Opcode::Isub) if self.provenance(operand(1)).is_only_foreign() => {
                return self.provenance(operand(0)).join(Provenance::NEGATED);
            }
            (_, Opcode::Select) => {
                self.test(operand(0));
                return self.provenance(operand(1)).join(self.provenance(operand(2)));
            }
            (Form::Compare(IntCC::Equal | IntCC::NotEqual), _)
                if body.constant(operand(1)) == Some(0)
                    && self.provenance(operand(0)).offset.is_some() =>
            {
                self.test(operand(0));
            }
            _ => return self.opaque(inst, op),
        }
        Provenance::FOREIGN
    }

    /// Any other pure operation captures its operands.
    fn opaque(&mut self, inst: Inst, op: &Op) -> Provenance {
        let body = self.body;
        if reads_context(op.opcode) {
            self.do_anything(exposes_frame(op.opcode));
        }
        let is_negative =
            |value| body.constant(value).is_some_and(|bits| signed(bits, body.ty(value)) < 0);
        let negates = match op.opcode {
            Opcode::Isub | Opcode::Ineg | Opcode::Bnot => true,
            Opcode::UsubOverflow | Opcode::SsubOverflow => true,
            Opcode::UsubOverflowBin | Opcode::SsubOverflowBin => true,
            Opcode::Imul | Opcode::Bxor => body.operands(self.func, inst).any(is_negative),
            _ => false,
        };
        for value in body.operands(self.func, inst) {
            let provenance = self.provenance(value);
            self.captured |= provenance.arguments();
            // What comes of it is no longer followed, and may yet be negated.
            self.subtracts |= op.opcode != Opcode::Icmp && !provenance.is_only_foreign();
        }
        if negates { Provenance::NEGATED } else { Provenance::FOREIGN }
    }

    #[inline]
    fn transfer(
        &mut self,
        &Transfer { address, offset, value, writes, format, flags, .. }: &Transfer,
    ) {
        let address = self.provenance(address);
        if writes {
            self.capture(value);
        }
        self.found.may_stop |= !flags.notrap();
        if flags.aligned() || flags.readonly() || self.body.effects().region(flags).is_some() {
            self.compared |= address.arguments();
        }
        let direction = if writes { Direction::Write } else { Direction::Read };
        self.access(direction, address.plus(|| Some(offset.into())), || format.size());
    }

    fn bulk(&mut self, call: Inst) -> Provenance {
        let Bulk { kind, to, from, size } = self.body.bulk(call);
        let to = self.provenance(to);
        self.found.may_stop = true;
        self.capture(self.body.operand(&self.body[call], 2));
        if kind == BulkKind::Fill {
            self.capture(from);
        } else {
            let from = self.provenance(from);
            self.access(Direction::Read, from, || size);
        }
        let compares = kind == BulkKind::Compare;
        self.access(if compares { Direction::Read } else { Direction::Write }, to, || size);
        if compares { Provenance::FOREIGN } else { to }
    }

    #[inline]
    fn edges(&mut self, from: Block) {
        let &mut Self { func, body, flow, .. } = self;
        for edge in flow.successors(from).filter(|&edge| body.param_count(flow.target(edge)) > 0) {
            let arguments = flow.call(func, edge).args(&func.dfg.value_lists);
            for (argument, param) in arguments.zip(func.dfg.block_params(flow.target(edge))) {
                let incoming = match argument {
                    BlockArg::Value(value) => self.provenance(body.resolve(value)),
                    _ => Provenance::FOREIGN,
                };
                let known = &mut self.provenances[param.index()];
                let old = core::mem::replace(known, known.join(incoming));
                self.settled &= old == *known || !flow.retreats(edge);
            }
        }
    }

    fn call(&mut self, call: Inst, op: &Op) {
        let (func, body, callee) = (self.func, self.body, self.body.behaviour(call));
        if body.has_stack_maps() && func.dfg.user_stack_map_entries(call).is_some() {
            self.do_anything(false);
        }
        self.found.acts |= callee.acts;
        self.found.may_stop |= callee.may_stop;
        self.stop_if(callee.stops_by_itself);
        self.found.may_collect |= callee.may_collect;
        self.found.returns_twice |= callee.returns_twice && op.opcode.is_return();
        for (own, theirs) in
            [(&mut self.found.reads, &callee.reads), (&mut self.found.writes, &callee.writes)]
        {
            own.anywhere |= theirs.anywhere || (self.has_own_regions && !theirs.regions.is_empty());
            theirs.regions.iter().for_each(|&user_id| add_region(own, user_id));
        }

        if op.is_indirect() {
            self.capture(body.operand(op, 0));
        }
        if op.opcode.is_branch() {
            body.for_each_passed(func, call, &mut |value| self.capture(value));
        }
        let may_measure = op.opcode.is_branch() || op.result.is_some();
        for (index, argument) in body.arguments(func, call).enumerate() {
            let provenance = self.provenance(argument);
            let Behaviour { reads, writes, .. } = &self.found;
            // Nothing worse can be learnt of an argument that is captured.
            let is_old_news = provenance.arguments() & !self.captured == 0;
            if is_old_news && reads.anywhere && writes.anywhere {
                continue;
            }
            self.captured |=
                if callee.captures.contains(index) { provenance.arguments() } else { 0 };
            self.subtracts |=
                may_measure && callee.captures.contains(index) && !provenance.is_only_foreign();
            self.compared |=
                if callee.needs_address.contains(index) { provenance.arguments() } else { 0 };
            if body.ty(argument) == body.target().pointer {
                self.pass(callee, index, provenance);
            }
        }
    }

    /// Counts what `callee` does through its argument `index` as done here.
    fn pass(&mut self, callee: &Behaviour, index: usize, provenance: Provenance) {
        let (start, size) = callee.span(index).map_or((None, Size::ANYWHERE), |span| {
            (Some(span.start.into()), Size::of((span.end - span.start).into()))
        });
        let address = provenance.plus(|| start);
        for (direction, reach) in
            [(Direction::Read, &callee.reads), (Direction::Write, &callee.writes)]
        {
            if reach.arguments.contains(index) {
                self.access(direction, address, || size);
            }
            if reach.indirect.contains(index) {
                self.reach(direction).indirect.insert_all(address.arguments());
            }
        }
    }

    #[inline]
    fn reach(&mut self, direction: Direction) -> &mut Reach {
        match direction {
            Direction::Read => &mut self.found.reads,
            Direction::Write => &mut self.found.writes,
        }
    }

    #[inline]
    fn access(&mut self, direction: Direction, address: Provenance, size: impl FnOnce() -> Size) {
        let reach = self.reach(direction);
        // Its region is no help, as a caller may number regions in another way.
        reach.anywhere |= address.sources & Provenance::FOREIGN.sources != 0;
        reach.arguments.insert_all(address.arguments());
        self.indexes |= address.offset.is_none() && !address.is_only_foreign();
        if address.arguments() & !self.unbounded != 0 {
            self.extend(address, size());
        }
    }

    /// Adds an access to the extent of each argument that it may go through.
    fn extend(&mut self, address: Provenance, size: Size) {
        let extent = || {
            let start = u16::try_from(address.offset?).ok()?;
            Some((start, start.checked_add(size.bytes()?.try_into().ok()?)?))
        };
        let Some((start, end)) = extent() else { return self.unbounded |= address.arguments() };
        for index in each_bit(address.arguments()) {
            let old = self.extents[index].get_or_insert((start, end));
            *old = (old.0.min(start), old.1.max(end));
        }
    }

    fn finish(mut self) -> Behaviour {
        let found = &mut self.found;
        found.captures.insert_all(self.captured);
        found.needs_address.insert_all(self.compared);
        if self.indexes && self.subtracts {
            (found.reads.anywhere, found.writes.anywhere) = (true, true);
        }

        let params = self.func.signature.params.len();
        (TRACKED..params).for_each(|index| found.captures.insert(index));
        for index in 0..params {
            if found.captures.contains(index) {
                found.needs_address.insert(index);
            }
            // A captured pointer can come back through memory or a call, looking foreign.
            let mut bounded = index < TRACKED;
            for reach in [&mut found.reads, &mut found.writes] {
                if !reach.is_nothing() && found.captures.contains(index) {
                    reach.indirect.insert(index);
                }
                if reach.anywhere && reach.indirect.contains(index) {
                    reach.arguments.insert(index);
                    bounded = false;
                }
            }
            if bounded
                && self.unbounded >> index & 1 == 0
                && let Some((start, end)) = self.extents[index]
            {
                found.spans.push(Span { argument: index as u8, start, end });
            }
        }
        self.found
    }
}

fn add_region(reach: &mut Reach, user_id: u32) {
    const MAX_REGIONS: usize = 8;
    if reach.regions.len() == MAX_REGIONS {
        reach.anywhere = true;
    } else if !reach.regions.contains(&user_id) {
        reach.regions.push(user_id);
    }
}
