//! Works out from a function's body what a call to it may do.
//!
//! Each value gets a provenance: the arguments that it may be derived from by adding, selecting
//! or passing it along an edge. An access counts against those arguments, or against all memory if
//! its address may come from elsewhere. An argument is kept if it is used in any other way, so a
//! callee that does not keep a pointer cannot depend on its value either, except by testing it
//! for null. Provenances only grow; if they are still growing after a few scans, nothing is
//! inferred.

mod provenance;

use crate::Direction;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, BlockArg, Function, Inst, InstructionData, MemFlags, Opcode, Value,
};
use cranelift_entity::SecondaryMap;
use memssa_ir::facts::{Arguments, Behaviour, Reach, Span, function_tables};
use memssa_ir::{
    BulkKind, Effect, Effects, Environment, Size, constant, exposes_frame, reads_context,
};
use provenance::{Provenance, TRACKED, each_bit};

const MAX_ROUNDS: u32 = 6;

/// The buffers that inference reuses.
#[derive(Default)]
pub struct Inference {
    effects: Effects,
    state: State,
}

#[derive(Default)]
struct State {
    /// Each value's provenance so far, and whether anything has relied on it.
    provenances: SecondaryMap<Value, (Provenance, bool)>,
    visited: SecondaryMap<Block, bool>,
}

impl Inference {
    /// Sums up `func`. It follows the layout and so needs no flow graph: a value that is read
    /// before its provenance is complete only costs another scan.
    pub fn run(&mut self, func: &Function, env: &Environment<'_>) -> Behaviour {
        let Self { effects, state } = self;
        effects.compute(func, env);
        let (effects, has_own_regions) = (&*effects, function_tables(env.function).names_regions());
        let unknown = || Behaviour { returns_twice: effects.returns_twice(), ..Behaviour::UNKNOWN };
        state.provenances.clear();
        state.provenances.resize(func.dfg.num_values());
        let Some(entry) = func.layout.entry_block() else { return Behaviour::UNKNOWN };
        let mut pointers = 0;
        for (index, &param) in func.dfg.block_params(entry).iter().enumerate() {
            let tracked = index < TRACKED && func.dfg.value_type(param) == effects.target().pointer;
            state.provenances[param].0 = match tracked {
                true => Provenance { sources: 1 << index, offset: Some(0) },
                false => Provenance::FOREIGN,
            };
            pointers |= state.provenances[param].0.arguments();
        }

        for _ in 0..MAX_ROUNDS {
            state.visited.clear();
            state.visited.resize(func.dfg.num_blocks());
            let mut scan = Scan {
                func,
                effects,
                has_own_regions,
                state,
                found: Behaviour::HARMLESS,
                kept: 0,
                compared: 0,
                extents: [None; TRACKED],
                unbounded: 0,
                indexes: false,
                subtracts: false,
                settled: true,
            };
            scan.prologue(entry);
            for block in func.layout.blocks() {
                scan.state.visited[block] = true;
                func.layout.block_insts(block).for_each(|inst| scan.inst(inst));
                // Most functions soon show that there is nothing to learn about them.
                if pointers & !scan.kept == 0 && scan.found.may_do_anything() {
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
    effects: &'a Effects,
    /// Some call is described by this function's own numbering of regions.
    has_own_regions: bool,
    state: &'a mut State,
    found: Behaviour,
    /// The arguments that are kept, and the others whose values matter.
    kept: u16,
    compared: u16,
    /// The bytes touched through each argument at constant offsets.
    extents: [Option<(u16, u16)>; TRACKED],
    /// The arguments that are also used at other offsets.
    unbounded: u16,
    /// Some access is at a variable offset from an argument or a slot.
    indexes: bool,
    /// Some address is subtracted, so that such an access might be anywhere: `p + (q - p)`.
    subtracts: bool,
    settled: bool,
}

impl Scan<'_> {
    #[inline(always)]
    fn provenance(&mut self, mut value: Value) -> Provenance {
        // An alias never gets a provenance of its own.
        if self.state.provenances[value].0.sources == 0 {
            value = self.func.dfg.resolve_aliases(value);
        }
        let (provenance, is_relied_on) = &mut self.state.provenances[value];
        *is_relied_on = true;
        *provenance
    }

    #[inline(always)]
    fn widen(&mut self, value: Value, more: Provenance) {
        let (provenance, is_relied_on) = &mut self.state.provenances[value];
        let old = core::mem::replace(provenance, provenance.join(more));
        self.settled &= !*is_relied_on || old == *provenance;
    }

    #[inline(always)]
    fn keep(&mut self, value: Value) {
        self.kept |= self.provenance(value).arguments();
    }

    /// A test for zero keeps nothing, but it can tell the same bytes at two addresses apart.
    #[inline]
    fn test(&mut self, condition: Value) {
        self.compared |= self.provenance(condition).arguments();
    }

    /// Checking the stack limit follows pointers from the context, and can trap.
    fn prologue(&mut self, entry: Block) {
        if self.func.stack_limit.is_none() {
            return;
        }
        (self.found.reads.anywhere, self.found.may_stop) = (true, true);
        if let Some(index) = self.func.signature.special_param_index(ArgumentPurpose::VMContext) {
            self.keep(self.func.dfg.block_params(entry)[index]);
        }
    }

    #[inline]
    fn inst(&mut self, inst: Inst) {
        let (func, dfg) = (self.func, &self.func.dfg);
        let data = &dfg.insts[inst];
        let mut result = Provenance::FOREIGN;
        // A sequence point is a barrier, so what it makes of its neighbours does not matter.
        match (self.effects.classify_alone(func, inst, data.opcode()), *data) {
            (Effect::Pure, _) => result = self.pure(data),
            (Effect::Load, InstructionData::Load { opcode, arg, offset, flags }) => {
                let value = dfg.first_result(inst);
                self.transfer(Direction::Read, opcode, [value, arg], offset.into(), flags);
                return self.widen(value, result);
            }
            (Effect::Store, InstructionData::Store { opcode, args, offset, flags }) => {
                self.keep(args[0]);
                return self.transfer(Direction::Write, opcode, args, offset.into(), flags);
            }
            (
                Effect::Branch,
                InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. },
            ) => {
                self.test(arg);
                return self.edges(data);
            }
            (Effect::Branch, _) => return self.edges(data),
            (effect @ (Effect::Return | Effect::Trap), _) => {
                self.found.may_stop |= effect == Effect::Trap;
                dfg.inst_args(inst).iter().for_each(|&value| self.keep(value));
            }
            (Effect::Bulk, _) => result = self.bulk(data),
            (Effect::Call, _) => self.call(inst),
            _ => {
                self.do_anything(exposes_frame(data.opcode()));
                dfg.inst_values(inst).for_each(|value| self.keep(value));
                self.edges(data);
            }
        }
        dfg.inst_results(inst).iter().for_each(|&value| self.widen(value, result));
    }

    fn do_anything(&mut self, sees_arguments: bool) {
        let found = &mut self.found;
        (found.reads.anywhere, found.writes.anywhere) = (true, true);
        (found.acts, found.may_stop, found.may_collect) = (true, true, true);
        if sees_arguments {
            (found.captures, self.kept) = (Arguments::ALL, u16::MAX);
        }
    }

    #[inline]
    fn pure(&mut self, data: &InstructionData) -> Provenance {
        let dfg = &self.func.dfg;
        let target = self.effects.target();
        let number = |value| constant(dfg, value).map(|bits| target.wrap(bits as i64));
        match *data {
            InstructionData::UnaryImm { .. } => {}
            InstructionData::StackAddr { .. } => return Provenance::FRAME,
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                return match (self.provenance(a), self.provenance(b)) {
                    (pointer, other) if other.is_index() => pointer.plus(|| number(b)),
                    (other, pointer) if other.is_index() => pointer.plus(|| number(a)),
                    (first, second) => first.join(second).plus(|| None),
                };
            }
            InstructionData::Binary { opcode: Opcode::Isub, args: [a, b] }
                if self.provenance(b).is_only_foreign() =>
            {
                // Less a variable, it may be a length and no longer a pointer.
                return match number(b) {
                    Some(amount) => self.provenance(a).plus(|| amount.checked_neg()),
                    None => self.provenance(a).join(Provenance::NEGATED),
                };
            }
            InstructionData::Ternary { opcode: Opcode::Select, args: [condition, a, b] } => {
                self.test(condition);
                return self.provenance(a).join(self.provenance(b));
            }
            InstructionData::IntCompare { cond, args: [a, b], .. } => {
                let is_null_test = matches!(cond, IntCC::Equal | IntCC::NotEqual)
                    && self.provenance(a).offset.is_some()
                    && number(b) == Some(0);
                if is_null_test {
                    self.test(a);
                } else {
                    self.keep(a);
                    self.keep(b);
                }
            }
            _ => {
                if reads_context(data.opcode()) {
                    self.do_anything(exposes_frame(data.opcode()));
                }
                let is_negative = |&value: &Value| number(value).is_some_and(|factor| factor < 0);
                let negates = match data.opcode() {
                    Opcode::Isub | Opcode::Ineg | Opcode::Bnot => true,
                    Opcode::Imul => data.arguments(&dfg.value_lists).iter().any(is_negative),
                    _ => false,
                };
                for &value in data.arguments(&dfg.value_lists) {
                    let provenance = self.provenance(value);
                    self.kept |= provenance.arguments();
                    self.subtracts |= negates && !provenance.is_only_foreign();
                }
                if negates {
                    return Provenance::NEGATED;
                }
            }
        }
        Provenance::FOREIGN
    }

    #[inline]
    fn transfer(
        &mut self,
        direction: Direction,
        opcode: Opcode,
        [value, address]: [Value; 2],
        offset: i32,
        flags: MemFlags,
    ) {
        let (dfg, effects) = (&self.func.dfg, self.effects);
        let (flags, address) = (dfg.mem_flags[flags], self.provenance(address));
        let region = effects.region(flags);
        self.found.may_stop |= !flags.notrap();
        if flags.aligned() || flags.readonly() || region.is_some() {
            self.compared |= address.arguments();
        }
        let size = || effects.format(opcode, dfg.value_type(value), flags).0.size();
        self.access(direction, address.plus(|| Some(offset.into())), size);
    }

    fn bulk(&mut self, call: &InstructionData) -> Provenance {
        let dfg = &self.func.dfg;
        let &[to, from, length] = call.arguments(&dfg.value_lists) else {
            unreachable!("a memory libcall has three arguments")
        };
        let (kind, to) = (self.effects.bulk_kind(call), self.provenance(to));
        let size = || constant(dfg, length).map_or(Size::ONWARD, Size::of);
        self.found.may_stop = true;
        self.keep(length);
        if kind == BulkKind::Fill {
            self.keep(from);
        } else {
            let from = self.provenance(from);
            self.access(Direction::Read, from, size);
        }
        let compares = kind == BulkKind::Compare;
        self.access(if compares { Direction::Read } else { Direction::Write }, to, size);
        if compares { Provenance::FOREIGN } else { to }
    }

    fn edges(&mut self, branch: &InstructionData) {
        let dfg = &self.func.dfg;
        for edge in branch.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let block = edge.block(&dfg.value_lists);
            // Every cycle has an edge that goes back in the layout.
            self.found.may_stop |= self.state.visited[block];
            let params = dfg.block_params(block);
            if params.is_empty() {
                continue;
            }
            for (argument, &param) in edge.args(&dfg.value_lists).zip(params) {
                let incoming = match argument {
                    BlockArg::Value(value) => self.provenance(value),
                    _ => Provenance::FOREIGN,
                };
                self.widen(param, incoming);
            }
        }
    }

    fn call(&mut self, call: Inst) {
        let (func, dfg) = (self.func, &self.func.dfg);
        let (data, callee) =
            (&dfg.insts[call], self.effects.behaviour(self.effects.callee(func, call)));
        if dfg.user_stack_map_entries(call).is_some() {
            self.do_anything(false);
        }
        self.found.acts |= callee.acts;
        self.found.may_stop |= callee.may_stop;
        self.found.may_collect |= callee.may_collect;
        self.found.returns_twice |= callee.returns_twice && data.opcode().is_return();
        for (own, theirs) in
            [(&mut self.found.reads, &callee.reads), (&mut self.found.writes, &callee.writes)]
        {
            own.anywhere |= theirs.anywhere || (self.has_own_regions && !theirs.regions.is_empty());
            theirs.regions.iter().for_each(|&user_id| add_region(own, user_id));
        }

        let operands = data.arguments(&dfg.value_lists);
        let (target, arguments) =
            operands.split_at(data.opcode().constraints().num_fixed_value_arguments());
        target.iter().for_each(|&callee| self.keep(callee));
        if data.opcode().is_branch() {
            dfg.inst_values(call).skip(operands.len()).for_each(|value| self.keep(value));
            self.edges(data);
        }
        for (index, &argument) in arguments.iter().enumerate() {
            let provenance = self.provenance(argument);
            self.kept |= if callee.captures.contains(index) { provenance.arguments() } else { 0 };
            self.compared |=
                if callee.needs_address.contains(index) { provenance.arguments() } else { 0 };
            let is_old_news = provenance.is_only_foreign()
                && self.found.reads.anywhere
                && self.found.writes.anywhere;
            if !is_old_news && dfg.value_type(argument) == self.effects.target().pointer {
                self.lend(callee, index, provenance);
            }
        }
    }

    /// Counts what `callee` does through its argument `index` as done here.
    fn lend(&mut self, callee: &Behaviour, index: usize, provenance: Provenance) {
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
        found.captures.insert_all(self.kept);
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
            // A kept pointer can come back through memory or a call, looking foreign.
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
