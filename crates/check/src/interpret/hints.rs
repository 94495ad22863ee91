//! Guesses which values would be interesting in each place, so that invented inputs get far.
//!
//! Values that flow into one another, through parameters, slots and offsets, form a class. A class is
//! a pointer if some member is an address, and collects the constants that members are compared with.
//! A wrong guess costs coverage and nothing else.

use crate::Map;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Function, Inst, InstructionData, Opcode, StackSlot, Type, Value, types,
};

/// What to invent for one class of values.
#[derive(Clone, Debug, Default)]
pub struct Hint {
    pub pointer: bool,
    pub constants: Vec<u64>,
}

/// The hint for a value about which nothing is known.
pub static NO_HINT: Hint = Hint { pointer: false, constants: Vec::new() };

/// The hint for a value that is known to be an address.
pub static POINTER: Hint = Hint { pointer: true, constants: Vec::new() };

/// A part of a slot that the function loads into `value`.
pub struct Field {
    pub offset: u32,
    pub ty: Type,
    pub value: Value,
}

/// The hints of one function.
pub struct Hints {
    parents: Vec<usize>,
    classes: Map<usize, Hint>,
    fields: Map<StackSlot, Vec<Field>>,
}

impl Hints {
    pub fn new(func: &Function) -> Self {
        let parents = (0..func.dfg.num_values()).collect();
        let mut hints = Self { parents, classes: Map::default(), fields: Map::default() };
        let insts = || func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let mut contents = Map::default();
        insts().for_each(|inst| hints.link(func, inst, &mut contents));
        for value in 0..hints.parents.len() {
            hints.parents[value] = hints.root(value);
        }
        insts().for_each(|inst| hints.learn(func, inst));
        hints
    }

    pub fn of(&self, value: Value) -> &Hint {
        let class = self.parents.get(value.index());
        class.and_then(|class| self.classes.get(class)).unwrap_or(&NO_HINT)
    }

    pub fn fields(&self, slot: StackSlot) -> &[Field] {
        self.fields.get(&slot).map_or(&[], Vec::as_slice)
    }

    fn root(&mut self, mut node: usize) -> usize {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    fn unite(&mut self, func: &Function, a: Value, b: Value) {
        let [a, b] = [a, b].map(|value| func.dfg.resolve_aliases(value));
        if constant(func, a).is_none() && constant(func, b).is_none() {
            let root = self.root(a.index());
            self.parents[root] = self.root(b.index());
        }
    }

    fn link(&mut self, func: &Function, inst: Inst, contents: &mut Map<(StackSlot, u32), Value>) {
        let dfg = &func.dfg;
        let (data, args) = (&dfg.insts[inst], dfg.inst_args(inst));
        for edge in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let params = dfg.block_params(edge.block(&dfg.value_lists));
            for (arg, &param) in edge.args(&dfg.value_lists).zip(params) {
                arg.as_value().into_iter().for_each(|arg| self.unite(func, arg, param));
            }
        }
        match data.opcode() {
            Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce => {
                self.unite(func, args[0], dfg.first_result(inst));
            }
            Opcode::Iadd | Opcode::Isub => {
                let swapped = data.opcode() == Opcode::Iadd && is_index(func, args[0]);
                self.unite(func, args[usize::from(swapped)], dfg.first_result(inst));
            }
            Opcode::Select | Opcode::SelectSpectreGuard => {
                args[1..].iter().for_each(|&arm| self.unite(func, arm, dfg.first_result(inst)));
            }
            Opcode::Load | Opcode::Store => {
                let loaded = dfg.inst_results(inst).first().copied();
                let value = loaded.unwrap_or(args[0]);
                let Some((slot, start)) = slot_address(func, args[args.len() - 1]) else { return };
                let offset = start.wrapping_add(data.load_store_offset().unwrap_or(0)) as u32;
                if constant(func, value).is_none() {
                    self.unite(func, value, *contents.entry((slot, offset)).or_insert(value));
                }
                let fields = self.fields.entry(slot).or_default();
                if loaded.is_some() && fields.iter().all(|field| field.offset != offset) {
                    fields.push(Field { offset, ty: dfg.value_type(value), value });
                }
            }
            _ => {}
        }
    }

    fn class(&mut self, func: &Function, value: Value) -> &mut Hint {
        self.classes.entry(self.parents[func.dfg.resolve_aliases(value).index()]).or_default()
    }

    fn learn(&mut self, func: &Function, inst: Inst) {
        let args = func.dfg.inst_args(inst);
        match func.dfg.insts[inst] {
            InstructionData::Load { arg, .. } | InstructionData::Store { args: [_, arg], .. } => {
                self.class(func, arg).pointer = func.dfg.value_type(arg) == types::I64;
            }
            InstructionData::IntCompare { .. }
            | InstructionData::Binary { opcode: Opcode::Band, .. } => {
                for (value, other) in [(args[0], args[1]), (args[1], args[0])] {
                    self.class(func, value).constants.extend(constant(func, other));
                }
            }
            InstructionData::Brif { arg, .. } => self.class(func, arg).constants.push(0),
            InstructionData::BranchTable { arg, table, .. } => {
                let cases = func.dfg.jump_tables[table].as_slice().len() as u64;
                self.class(func, arg).constants.extend(0..=cases);
            }
            _ => {}
        }
    }
}

fn definition(func: &Function, value: Value) -> Option<InstructionData> {
    func.dfg.value_def(func.dfg.resolve_aliases(value)).inst().map(|inst| func.dfg.insts[inst])
}

fn constant(func: &Function, value: Value) -> Option<u64> {
    match definition(func, value)? {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
        _ => None,
    }
}

fn is_index(func: &Function, value: Value) -> bool {
    use Opcode::{Band, Iconst, Imul, Ishl, Sextend, Uextend};
    definition(func, value).is_some_and(|data| {
        matches!(data.opcode(), Iconst | Imul | Ishl | Uextend | Sextend | Band)
    })
}

fn slot_address(func: &Function, value: Value) -> Option<(StackSlot, i32)> {
    match definition(func, value)? {
        InstructionData::StackAddr { stack_slot, offset, .. } => Some((stack_slot, offset.into())),
        _ => None,
    }
}
