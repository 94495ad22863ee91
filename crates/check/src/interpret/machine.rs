//! The interpreter's state and its main loop: registers, addresses and control flow.

use super::address::{MAX_SLOTS, PINNED_REGISTER, Window};
use super::audit::Audit;
use super::effects::Watch;
use super::hints::Hint;
use super::invent::{Temper, World};
use super::memory::{Memory, Promise};
use super::pointers::Register;
use super::pure::{Evaluated, Evaluator, settle_nans};
use super::subject::Promises;
use super::trace::Place;
use super::trace::{Event, Fault, Recording, Response, Stop, What};
use super::{Code, Coverage, Subject};
use crate::Map;
use crate::declared::Declared;
use crate::placements::Placements;
use crate::rng::Rng;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, BlockArg, BlockCall, Function, Inst, InstructionData, Opcode,
    StackSlot, Type, Value, types,
};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

/// What running one instruction gives: nothing, or the end of the run.
pub type Step<T = ()> = Result<T, Stop>;

/// One active call.
pub struct Frame<'a> {
    /// The function's position in the program.
    pub index: usize,
    pub func: &'a Function,
    pub declared: &'a Declared,
    pub placements: &'a Placements,
    pub audit: Option<Audit<'a>>,
    /// What was promised of each byte before this call added to it.
    pub overridden: Vec<(u64, Promise)>,
    /// The instruction being run.
    pub inst: Option<Inst>,
    registers: Vec<Register>,
    /// The machine's `progress` when each block was last entered.
    entered: SecondaryMap<Block, u64>,
    /// The step at which it began.
    pub began: u32,
    /// Its caller was promised that it returns.
    pub must_return: bool,
    /// It has shown a stack map, so any of its calls may collect garbage.
    pub collects: bool,
}

impl<'a> Frame<'a> {
    pub fn new(index: usize, code: Code<'a>, began: u32, must_return: bool) -> Self {
        Self {
            index,
            func: code.func,
            declared: code.declared,
            placements: code.placements,
            audit: code.claims.map(Audit::new),
            overridden: Vec::new(),
            inst: None,
            registers: vec![Register::default(); code.func.dfg.num_values()],
            entered: SecondaryMap::new(),
            began,
            must_return,
            collects: false,
        }
    }

    /// The size of one of its slots. The last few numbers stand for its copies of struct arguments.
    pub fn slot_size(&self, slot: StackSlot) -> Option<u32> {
        let param = self.func.signature.params.get(MAX_SLOTS - 1 - slot.index());
        match param.map(|param| param.purpose) {
            Some(ArgumentPurpose::StructArgument(size)) => Some(size),
            _ => self.func.sized_stack_slots.get(slot).map(|data| data.size),
        }
    }

    pub fn get(&self, value: Value) -> Register {
        self.registers[self.func.dfg.resolve_aliases(value).index()]
    }
}

/// One run. With a `past` it replays, and without one it records.
pub struct Machine<'a> {
    pub subject: &'a Subject<'a>,
    /// The form in which each function runs.
    pub code: &'a dyn Fn(usize) -> Code<'a>,
    pub past: Option<&'a Recording>,
    pub coverage: Option<&'a mut Coverage>,
    pub world: World,
    pub seed: u64,
    /// The function that the run starts in.
    pub entry: usize,
    pub rng: Rng,
    pub temper: Temper,
    pub frames: Vec<Frame<'a>>,
    pub watches: Vec<Watch>,
    /// A callee has done what its declared facts rule out.
    pub belies_facts: Cell<bool>,
    /// The functions that have run.
    pub entered: BTreeSet<usize>,
    pub memory: Memory,
    pub steps: u64,
    fuel: u64,
    /// Counts every change of state. A block entered twice with none between is an endless loop.
    pub progress: u64,
    /// The events so far; a replay only counts them.
    pub events: Vec<(Event, Response)>,
    /// Where each happened.
    pub places: Vec<Option<Place>>,
    /// The `return` that ran last, which has no frame any more.
    pub returned_at: Option<Place>,
    pub event_count: usize,
    pub answers: Map<u64, Vec<Response>>,
    pub consulted: Vec<(u64, usize)>,
    /// Whether a callee has had slots, and whether this run puts those elsewhere, with other bytes.
    pub has_inner_slots: bool,
    pub moves_inner_slots: bool,
    pub fault: Option<Fault>,
    /// The destination of a libcall that faults, which it leaves unspecified.
    pub spoilt: Range<u64>,
    /// Why a replay is to stop at its next event.
    pub postponed: Option<Stop>,
    pub epoch: u32,
    /// The slots that the outside knows of.
    pub kept: Vec<Window>,
    /// The addresses of invented objects, and of symbols, which invented pointers may share.
    pub pointers: Vec<u64>,
    /// The latest accesses. The outside rewrites these, since they are what an optimiser remembers.
    pub recent: Vec<(u64, Type, &'a Hint)>,
    /// The last event that could have written any byte which nothing has looked at since.
    pub last_writer: Option<usize>,
    evaluator: Evaluator<'a>,
}

/// Keeps as many of the low bits as `ty` has.
pub fn truncate(bits: u128, ty: Type) -> u128 {
    bits & u128::MAX >> (128 - ty.bits().clamp(1, 128))
}

impl<'a> Machine<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        code: &'a dyn Fn(usize) -> Code<'a>,
        world: World,
        seed: u64,
        past: Option<&'a Recording>,
        fuel: u64,
    ) -> Self {
        let mut rng = Rng::new(seed);
        Self {
            subject,
            code,
            past,
            coverage: None,
            world,
            seed,
            entry: 0,
            temper: Temper::new(world, &mut rng),
            rng,
            frames: Vec::new(),
            watches: Vec::new(),
            belies_facts: Cell::new(false),
            entered: BTreeSet::new(),
            memory: Memory::default(),
            steps: 0,
            fuel,
            progress: 1,
            events: Vec::new(),
            places: Vec::new(),
            returned_at: None,
            event_count: 0,
            answers: Map::default(),
            consulted: Vec::new(),
            has_inner_slots: false,
            moves_inner_slots: false,
            fault: past.and_then(|past| past.fault),
            spoilt: past.map_or(0..0, |past| past.spoilt.clone()),
            postponed: None,
            epoch: 1,
            kept: Vec::new(),
            pointers: Vec::new(),
            recent: Vec::new(),
            last_writer: None,
            evaluator: Evaluator::new(),
        }
    }

    pub fn run(&mut self, entry: usize, arguments: &[u128]) -> Stop {
        self.entry = entry;
        let mut state = self.push_frame(entry, arguments, &Promises::default(), false);
        while state.is_ok() {
            state = self.spend(1).and_then(|()| self.step());
        }
        state.err().unwrap_or(Stop::Finished)
    }

    pub fn spend(&mut self, steps: u64) -> Step {
        self.steps = self.steps.saturating_add(steps);
        if self.steps <= self.fuel {
            return Ok(());
        }
        match self.past.and_then(Recording::ending) {
            Some((What::Endless, _)) => self.finish(What::Endless, Vec::new()),
            _ => Err(Stop::OutOfFuel),
        }
    }

    pub fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a run ends with its last frame")
    }

    pub fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a run ends with its last frame")
    }

    pub fn place(&self) -> Option<Place> {
        self.frames.last().map(|frame| (frame.index, frame.inst)).or(self.returned_at)
    }

    /// Where the run has got to, for the end of a message.
    pub fn position(&self) -> String {
        let place = self.frames.last().and_then(|frame| Some((frame.func, frame.inst?)));
        place.map_or_else(String::new, |(func, inst)| {
            format!(" at `{}` in {}", func.dfg.display_inst(inst), func.name)
        })
    }

    pub fn hint(&self, value: Value) -> &'a Hint {
        self.subject.notes[self.frame().index].hints.of(value)
    }

    pub fn bits(&self, value: Value) -> u128 {
        self.frame().get(value).bits
    }

    pub fn set(&mut self, value: Value, register: impl Into<Register>) {
        let register = register.into();
        let old = std::mem::replace(&mut self.frame_mut().registers[value.index()], register);
        self.progress += u64::from(old != register);
    }

    /// Gives `inst` its results, and moves on.
    pub fn complete(&mut self, inst: Inst, results: &[u128]) {
        let func = self.frame().func;
        for (&value, &bits) in func.dfg.inst_results(inst).iter().zip(results) {
            self.set(value, truncate(bits, func.dfg.value_type(value)));
        }
        self.frame_mut().inst = func.layout.next_inst(inst);
    }

    /// The same for one result that may be an address, and must remember where it came from.
    fn complete_with(&mut self, inst: Inst, mut register: Register) -> Step {
        let dfg = &self.frame().func.dfg;
        let result = dfg.first_result(inst);
        register.bits = truncate(register.bits, dfg.value_type(result));
        self.set(result, register);
        self.complete(inst, &[]);
        Ok(())
    }

    /// Follows an edge. `passed` holds the results or the exception of a `try_call`.
    pub fn take(&mut self, edge: BlockCall, passed: &[u128]) -> Step {
        let pool = &self.frame().func.dfg.value_lists;
        let arguments = edge.args(pool).map(|arg| match arg {
            BlockArg::Value(value) => self.frame().get(value),
            BlockArg::TryCallRet(n) | BlockArg::TryCallExn(n) => {
                passed.get(n as usize).copied().unwrap_or(0).into()
            }
        });
        self.enter(edge.block(pool), arguments.collect())
    }

    pub fn enter(&mut self, block: Block, arguments: Vec<Register>) -> Step {
        let &Frame { func, index, .. } = self.frame();
        for (&param, argument) in func.dfg.block_params(block).iter().zip(arguments) {
            self.set(param, argument);
        }
        if let Some(coverage) = &mut self.coverage {
            coverage.entry(index).or_default().insert(block);
        }
        let progress = self.progress;
        let frame = self.frame_mut();
        frame.inst = func.layout.first_inst(block);
        if std::mem::replace(&mut frame.entered[block], progress) == progress {
            return self.finish(What::Endless, Vec::new());
        }
        Ok(())
    }

    fn step(&mut self) -> Step {
        let inst = self.frame().inst.ok_or(Stop::Undefined("a block has no terminator"))?;
        let step = self.steps as u32;
        if let Some(audit) = &mut self.frame_mut().audit {
            audit.begin(inst, step);
        }
        self.try_early(inst)?;
        self.execute(inst)
    }

    pub fn execute(&mut self, inst: Inst) -> Step {
        use InstructionData as Data;
        let &Frame { func, index, .. } = self.frame();
        let data = func.dfg.insts[inst];
        let result = match data {
            Data::UnaryImm { imm, .. } => imm.bits() as u128,
            Data::StackAddr { stack_slot, offset, .. } => {
                let base = self.slot_base(self.frames.len() - 1, stack_slot);
                let address = self.offset(u128::from(base).into(), offset.into());
                return self.complete_with(inst, address);
            }
            Data::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args }
                if func.dfg.value_type(args[0]) == types::I64 =>
            {
                return self.complete_with(inst, self.displace(opcode, args));
            }
            Data::Ternary { opcode: Opcode::Select | Opcode::SelectSpectreGuard, args } => {
                let chosen = args[if self.bits(args[0]) != 0 { 1 } else { 2 }];
                return self.complete_with(inst, self.frame().get(chosen));
            }
            Data::Jump { destination, .. } => return self.take(destination, &[]),
            Data::Brif { arg, blocks, .. } => {
                return self.take(blocks[usize::from(self.bits(arg) == 0)], &[]);
            }
            Data::BranchTable { arg, table, .. } => {
                let table = &func.dfg.jump_tables[table];
                let case = table.as_slice().get(self.bits(arg) as usize).copied();
                return self.take(case.unwrap_or(table.default_block()), &[]);
            }
            Data::Load { .. } => self.load(inst)?,
            Data::Store { .. } => self.store(inst).map(|()| 0)?,
            Data::LoadNoOffset { opcode: Opcode::Bitcast, .. } => self.bitcast(inst),
            Data::LoadNoOffset { .. }
            | Data::StoreNoOffset { .. }
            | Data::AtomicRmw { .. }
            | Data::AtomicCas { .. } => self.atomic(inst)?,
            Data::UnaryGlobalValue { opcode, global_value } => {
                let address = self.symbol(opcode, global_value)?;
                return self.complete_with(inst, address);
            }
            Data::FuncAddr { func_ref, .. } => {
                self.code_address(&func.dfg.ext_funcs[func_ref].name).into()
            }
            _ => match data.opcode() {
                Opcode::Return => return self.return_from(inst),
                opcode if opcode.is_call() && opcode != Opcode::StackSwitch => {
                    return self.call(inst);
                }
                Opcode::Fence => self.barrier(Vec::new(), false).map(|()| 0)?,
                Opcode::Debugtrap => self.barrier(Vec::new(), true).map(|()| 0)?,
                Opcode::SequencePoint
                    if self.subject.notes[index].sequence_points.contains(inst) =>
                {
                    self.barrier(Vec::new(), true).map(|()| 0)?
                }
                Opcode::SequencePoint => 0,
                Opcode::GetPinnedReg => self.read(PINNED_REGISTER, types::I64, self.hint_of(inst)),
                Opcode::SetPinnedReg => {
                    let bits = self.checked(func.dfg.inst_args(inst)[0])?;
                    self.write(PINNED_REGISTER, &bits.to_le_bytes()[..8]).map(|()| 0)?
                }
                Opcode::ScalarToVector => self.bits(func.dfg.inst_args(inst)[0]),
                _ => return self.evaluate(inst),
            },
        };
        self.complete(inst, &[result]);
        Ok(())
    }

    pub fn hint_of(&self, inst: Inst) -> &'a Hint {
        self.hint(self.frame().func.dfg.first_result(inst))
    }

    fn evaluate(&mut self, inst: Inst) -> Step {
        let frame = &self.frames[self.frames.len() - 1];
        match self.evaluator.evaluate(frame.func, inst, |value| frame.get(value).bits)? {
            Evaluated::Results(mut results) => {
                results[0] = settle_nans(frame.func, inst, results[0], self.world);
                // An address that comes through unchanged is still derived from the same object.
                let (dfg, bits) = (&frame.func.dfg, results[0]);
                let mut operands = dfg.inst_args(inst).iter().map(|&arg| frame.get(arg));
                match operands.find(|operand| operand.is_stray() && operand.bits == bits) {
                    Some(stray) if dfg.inst_results(inst).len() == 1 => {
                        return self.complete_with(inst, stray);
                    }
                    _ => self.complete(inst, &results),
                }
                Ok(())
            }
            Evaluated::Trap(code) => self.finish(What::Trap(code), Vec::new()),
        }
    }
}
