//! Works out from a function's body what a call to it may do.
//!
//! Each value gets an origin: the arguments that it may be derived from by adding, selecting
//! or passing it along an edge. An access counts against those arguments, or against all memory if
//! its address may come from elsewhere. An argument is kept if it is used in any other way, so a
//! callee that does not keep a pointer cannot depend on its value either, except by testing it
//! for null. Origins only grow; if they are still growing after a few scans, nothing is
//! inferred.

use crate::effects::{exposes_frame, reads_context};
use crate::facts::{Arguments, Behaviour, Reach, Span};
use crate::{BulkKind, Direction, Effect, Effects, Size, constant};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AliasRegion, Block, BlockArg, Function, Inst, InstructionData, Opcode, Value,
};
use cranelift_entity::SecondaryMap;

const MAX_ROUNDS: u32 = 6;

/// The arguments that are told apart. Later ones count as foreign and as kept.
const TRACKED: usize = 16;

/// Where a pointer may have come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Origin {
    /// A bit for each tracked argument.
    arguments: u16,
    /// It may point into this function's own frame.
    frame: bool,
    /// It may be derived from neither.
    foreign: bool,
    /// Its distance from its argument, if that is always the same.
    offset: Option<i16>,
}

impl Origin {
    const FOREIGN: Self = Self { arguments: 0, frame: false, foreign: true, offset: None };

    fn join(self, other: Self) -> Self {
        if self == Self::default() || other == Self::default() {
            return if self == Self::default() { other } else { self };
        }
        Self {
            arguments: self.arguments | other.arguments,
            frame: self.frame | other.frame,
            foreign: self.foreign | other.foreign,
            offset: self.offset.filter(|_| self.offset == other.offset),
        }
    }

    fn plus(self, constant: Option<i64>) -> Self {
        let offset = || self.offset?.checked_add(constant?.try_into().ok()?);
        Self { offset: offset(), ..self }
    }

    fn each_argument(self) -> impl Iterator<Item = usize> {
        each_bit(self.arguments)
    }
}

fn each_bit(bits: u16) -> impl Iterator<Item = usize> {
    let rest = core::iter::successors(Some(bits), |&bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}

/// The buffers that inference reuses.
#[derive(Default)]
pub struct Inference {
    /// Each value's origin so far, and whether anything has relied on it.
    origins: SecondaryMap<Value, (Origin, bool)>,
    visited: SecondaryMap<Block, bool>,
}

impl Inference {
    /// Sums up `func`. It follows the layout and so needs no flow graph: a value that is read
    /// before its origin is complete only costs another scan.
    pub fn run(&mut self, func: &Function, effects: &Effects) -> Behaviour {
        self.origins.clear();
        self.origins.resize(func.dfg.num_values());
        let Some(entry) = func.layout.entry_block() else { return Behaviour::UNKNOWN };
        let mut pointers = 0;
        for (index, &param) in func.dfg.block_params(entry).iter().enumerate() {
            let tracked = index < TRACKED && func.dfg.value_type(param) == effects.target().pointer;
            self.origins[param].0 = match tracked {
                true => Origin { arguments: 1 << index, offset: Some(0), ..Origin::default() },
                false => Origin::FOREIGN,
            };
            pointers |= self.origins[param].0.arguments;
        }
        for _ in 0..MAX_ROUNDS {
            self.visited.clear();
            let mut scan = Scan {
                func,
                effects,
                state: self,
                found: Behaviour::HARMLESS,
                extents: [None; TRACKED],
                unbounded: 0,
                indexes: false,
                subtracts: false,
                settled: true,
            };
            for block in func.layout.blocks() {
                scan.state.visited[block] = true;
                func.layout.block_insts(block).for_each(|inst| scan.inst(inst));
                // Most functions soon show that there is nothing to learn about them.
                if scan.found.may_do_anything()
                    && each_bit(pointers).all(|index| scan.found.keeps.contains(index))
                {
                    return Behaviour {
                        returns_twice: effects.returns_twice(),
                        ..Behaviour::UNKNOWN
                    };
                }
            }
            if scan.settled {
                return scan.finish();
            }
        }
        Behaviour { returns_twice: effects.returns_twice(), ..Behaviour::UNKNOWN }
    }
}

/// One pass over the function.
struct Scan<'a> {
    func: &'a Function,
    effects: &'a Effects,
    state: &'a mut Inference,
    found: Behaviour,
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
    #[inline]
    fn origin(&mut self, mut value: Value) -> Origin {
        // An alias never gets an origin of its own.
        if self.state.origins[value].0 == Origin::default() {
            value = self.func.dfg.resolve_aliases(value);
        }
        self.state.origins[value].1 = true;
        self.state.origins[value].0
    }

    #[inline]
    fn widen(&mut self, value: Value, more: Origin) {
        let (origin, is_relied_on) = &mut self.state.origins[value];
        let old = core::mem::replace(origin, origin.join(more));
        self.settled &= !*is_relied_on || old == *origin;
    }

    fn keep(&mut self, value: Value) {
        self.origin(value).each_argument().for_each(|index| self.found.keeps.insert(index));
    }

    fn need_address(&mut self, value: Value) {
        self.origin(value).each_argument().for_each(|index| self.found.needs_address.insert(index));
    }

    /// Testing `p - q` for zero compares addresses, which testing `p` does not.
    fn test(&mut self, condition: Value) {
        if self.origin(condition).offset.is_none() {
            self.need_address(condition);
        }
    }

    fn inst(&mut self, inst: Inst) {
        let (func, dfg) = (self.func, &self.func.dfg);
        let mut result = Origin::FOREIGN;
        match self.effects.of(func, inst) {
            Effect::Pure => result = self.pure(inst),
            Effect::Branch => {
                dfg.inst_args(inst).iter().for_each(|&condition| self.test(condition));
                self.edges(inst);
            }
            Effect::Return => dfg.inst_args(inst).iter().for_each(|&value| self.keep(value)),
            Effect::Trap => {
                self.found.may_stop = true;
                dfg.inst_args(inst).iter().for_each(|&value| self.keep(value));
            }
            Effect::Load | Effect::Store => {
                let transfer = self.effects.transfer(func, inst);
                self.found.may_stop |= !transfer.flags.notrap();
                let direction = if transfer.writes { Direction::Write } else { Direction::Read };
                let address = self.origin(transfer.address).plus(Some(transfer.offset.into()));
                let region = self.effects.region(transfer.flags);
                self.access(direction, address, transfer.format.size(), region);
                if transfer.flags.aligned() || transfer.flags.readonly() || region.is_some() {
                    self.need_address(transfer.address);
                }
                if transfer.writes {
                    self.keep(transfer.value);
                }
            }
            Effect::Bulk => {
                let bulk = self.effects.bulk(func, inst);
                self.found.may_stop = true;
                self.keep(dfg.inst_args(inst)[2]);
                match bulk.kind {
                    BulkKind::Fill => self.keep(bulk.from),
                    _ => {
                        let from = self.origin(bulk.from);
                        self.access(Direction::Read, from, bulk.size, None)
                    }
                }
                if bulk.kind == BulkKind::Compare {
                    let to = self.origin(bulk.to);
                    self.access(Direction::Read, to, bulk.size, None);
                } else {
                    result = self.origin(bulk.to);
                    self.access(Direction::Write, result, bulk.size, None);
                }
            }
            Effect::Call => self.call(inst),
            Effect::Unstable | Effect::Volatile | Effect::Barrier => {
                self.do_anything(exposes_frame(dfg.insts[inst].opcode()));
                dfg.inst_values(inst).for_each(|value| self.keep(value));
                self.edges(inst);
            }
        }
        dfg.inst_results(inst).iter().for_each(|&value| self.widen(value, result));
    }

    fn do_anything(&mut self, sees_arguments: bool) {
        let found = &mut self.found;
        (found.reads.anywhere, found.writes.anywhere) = (true, true);
        (found.acts, found.may_stop, found.may_collect) = (true, true, true);
        if sees_arguments {
            found.keeps = Arguments::ALL;
        }
    }

    fn pure(&mut self, inst: Inst) -> Origin {
        let dfg = &self.func.dfg;
        let target = self.effects.target();
        let number = |value| constant(dfg, value).map(|bits| target.wrap(bits as i64));
        match dfg.insts[inst] {
            InstructionData::UnaryImm { .. } => {}
            InstructionData::StackAddr { .. } => {
                return Origin { frame: true, offset: Some(0), ..Origin::default() };
            }
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                return match (self.origin(a), self.origin(b)) {
                    (Origin::FOREIGN, Origin::FOREIGN) => Origin::FOREIGN,
                    (pointer, Origin::FOREIGN) => pointer.plus(number(b)),
                    (Origin::FOREIGN, pointer) => pointer.plus(number(a)),
                    (first, second) => first.join(second).plus(None),
                };
            }
            InstructionData::Binary { opcode: Opcode::Isub, args: [a, b] }
                if self.origin(b) == Origin::FOREIGN =>
            {
                // Less a variable, it may be a length and no longer a pointer.
                let origin = self.origin(a).plus(number(b).map(i64::wrapping_neg));
                return Origin { foreign: origin.foreign || number(b).is_none(), ..origin };
            }
            InstructionData::Ternary { opcode: Opcode::Select, args: [condition, a, b] } => {
                self.test(condition);
                return self.origin(a).join(self.origin(b));
            }
            InstructionData::IntCompare {
                cond: IntCC::Equal | IntCC::NotEqual,
                args: [a, b],
                ..
            } if number(b) == Some(0) && self.origin(a).offset.is_some() => {}
            ref data => {
                if reads_context(data.opcode()) {
                    self.do_anything(exposes_frame(data.opcode()));
                }
                for &value in dfg.inst_args(inst) {
                    self.keep(value);
                    self.subtracts |=
                        matches!(data.opcode(), Opcode::Isub | Opcode::Ineg | Opcode::Bnot)
                            && self.origin(value) != Origin::FOREIGN;
                }
            }
        }
        Origin::FOREIGN
    }

    fn edges(&mut self, branch: Inst) {
        let dfg = &self.func.dfg;
        for edge in dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let block = edge.block(&dfg.value_lists);
            // Every cycle has an edge that goes back in the layout.
            self.found.may_stop |= self.state.visited[block];
            for (argument, &param) in edge.args(&dfg.value_lists).zip(dfg.block_params(block)) {
                let incoming = match argument {
                    BlockArg::Value(value) => self.origin(value),
                    _ => Origin::FOREIGN,
                };
                self.widen(param, incoming);
            }
        }
    }

    fn call(&mut self, call: Inst) {
        let (func, dfg) = (self.func, &self.func.dfg);
        let callee = self.effects.behaviour(func, call);
        if dfg.user_stack_map_entries(call).is_some() {
            self.do_anything(false);
        }
        self.found.acts |= callee.acts;
        self.found.may_stop |= callee.may_stop;
        self.found.may_collect |= callee.may_collect;
        self.found.returns_twice |= callee.returns_twice && dfg.insts[call].opcode().is_return();
        for (own, theirs) in
            [(&mut self.found.reads, &callee.reads), (&mut self.found.writes, &callee.writes)]
        {
            own.anywhere |= theirs.anywhere;
            theirs.regions.iter().for_each(|&user_id| add_region(own, user_id));
        }
        let first = dfg.inst_fixed_args(call).len();
        dfg.inst_fixed_args(call).iter().for_each(|&callee| self.keep(callee));
        if dfg.insts[call].exception_table().is_some() {
            dfg.inst_values(call)
                .skip(dfg.inst_args(call).len())
                .for_each(|value| self.keep(value));
            self.edges(call);
        }
        for (index, &argument) in dfg.inst_args(call)[first..].iter().enumerate() {
            if callee.keeps.contains(index) {
                self.keep(argument);
            }
            if callee.needs_address.contains(index) {
                self.need_address(argument);
            }
            if dfg.value_type(argument) != self.effects.target().pointer {
                continue;
            }
            let (start, size) = callee.span(index).map_or((None, Size::ANYWHERE), |span| {
                (Some(span.start.into()), Size::of((span.end - span.start).into()))
            });
            let address = self.origin(argument).plus(start);
            for (direction, reach) in
                [(Direction::Read, &callee.reads), (Direction::Write, &callee.writes)]
            {
                if reach.arguments.contains(index) {
                    self.access(direction, address, size, None);
                }
                if reach.disguised.contains(index) {
                    let own = self.reach(direction);
                    address.each_argument().for_each(|index| own.disguised.insert(index));
                }
            }
        }
    }

    fn reach(&mut self, direction: Direction) -> &mut Reach {
        match direction {
            Direction::Read => &mut self.found.reads,
            Direction::Write => &mut self.found.writes,
        }
    }

    fn access(
        &mut self,
        direction: Direction,
        address: Origin,
        size: Size,
        region: Option<AliasRegion>,
    ) {
        let reach = match direction {
            Direction::Read => &mut self.found.reads,
            Direction::Write => &mut self.found.writes,
        };
        match (address.foreign, region) {
            (true, Some(region)) => add_region(reach, self.func.dfg.alias_regions[region].user_id),
            (foreign, _) => reach.anywhere |= foreign,
        }
        self.indexes |= address.offset.is_none() && address != Origin::FOREIGN;
        let extent = || {
            let start = u16::try_from(address.offset?).ok()?;
            Some((start, start.checked_add(size.bytes()?.try_into().ok()?)?))
        };
        for index in address.each_argument() {
            reach.arguments.insert(index);
            match (extent(), self.extents[index]) {
                (None, _) => self.unbounded |= 1 << index,
                (Some(new), None) => self.extents[index] = Some(new),
                (Some(new), Some(old)) => {
                    self.extents[index] = Some((old.0.min(new.0), old.1.max(new.1)))
                }
            }
        }
    }

    fn finish(mut self) -> Behaviour {
        let found = &mut self.found;
        if self.indexes && self.subtracts {
            (found.reads.anywhere, found.writes.anywhere) = (true, true);
        }
        // Checking the stack limit can trap.
        found.may_stop |= self.func.stack_limit.is_some();
        let params = self.func.signature.params.len();
        (TRACKED..params).for_each(|index| found.keeps.insert(index));
        for index in 0..params {
            if found.keeps.contains(index) {
                found.needs_address.insert(index);
            }
            // A kept pointer can come back through memory or a call, looking foreign.
            let mut bounded = index < TRACKED;
            for reach in [&mut found.reads, &mut found.writes] {
                if !reach.is_nothing() && found.keeps.contains(index) {
                    reach.disguised.insert(index);
                }
                if reach.anywhere && reach.disguised.contains(index) {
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
