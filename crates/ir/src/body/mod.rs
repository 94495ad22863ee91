//! A function's instructions and values, decoded once into flat tables.
//!
//! Cranelift's accessors are calls, and each finds an instruction's format again. A dozen passes
//! would pay for that a dozen times, so they read this copy instead. Whoever edits the function
//! makes the same edit here. Arguments on edges are not copied: they change too often.

mod decode;
mod edit;

use crate::effects::CalleeId;
use crate::facts::Behaviour;
use crate::{Bulk, BulkKind, Effect, Effects, Extension, Format, Size, Target, Transfer, signed};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, Function, GlobalValue, Inst, MemFlagsData, Opcode, StackSlot, Type, Value, ValueDef,
    types,
};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::{PackedOption, ReservedValue};

/// The operands that an [`Op`] holds itself. Only a call or a return has more.
const INLINE_OPERANDS: usize = 3;

/// What an instruction says, besides its opcode and its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// An `iconst`, zero-extended.
    Constant(u64),
    /// A `stack_addr`.
    Slot(StackSlot, i32),
    /// A `symbol_value`.
    Symbol(GlobalValue),
    /// An operation on one operand, with no immediate.
    Unary,
    /// The same on two.
    Binary,
    /// The same on three.
    Ternary,
    /// An `icmp`.
    Compare(IntCC),
    /// A load or a store that is not atomic; see [`Body::transfer`].
    #[expect(missing_docs)]
    Transfer { offset: i32, flags: MemFlagsData, format: Format, extension: Extension },
    /// A memory libcall; see [`Body::bulk`].
    Bulk(BulkKind),
    /// Any other call; see [`Body::behaviour`](crate::Body::behaviour).
    Call(CalleeId),
    /// A `jump`, and where to.
    Jump(Block),
    /// A `brif`, and where to.
    Brif([Block; 2]),
    /// Anything else. The function has the details.
    Other,
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    /// What it does.
    pub effect: Effect,
    /// Its opcode.
    pub opcode: Opcode,
    /// What else it says.
    pub form: Form,
    /// Its first result.
    pub result: PackedOption<Value>,
    /// Whether it has further results.
    pub has_more_results: bool,
    /// How many operands it has, up to one more than it holds.
    arity: u8,
    /// They may be aliases, so they are read through the [`Body`].
    operands: [Value; INLINE_OPERANDS],
    block: PackedOption<Block>,
    previous: PackedOption<Inst>,
    next: PackedOption<Inst>,
}

impl Default for Op {
    fn default() -> Self {
        Self {
            effect: Effect::Pure,
            opcode: Opcode::Nop,
            form: Form::Other,
            result: None.into(),
            has_more_results: false,
            arity: 0,
            operands: [Value::reserved_value(); INLINE_OPERANDS],
            block: None.into(),
            previous: None.into(),
            next: None.into(),
        }
    }
}

impl Op {
    /// Whether it has operands, those on edges aside.
    #[inline]
    pub fn has_operands(&self) -> bool {
        self.arity > 0
    }

    /// Whether it is a call whose first operand is the callee.
    #[inline]
    pub fn is_indirect(&self) -> bool {
        matches!(
            self.opcode,
            Opcode::CallIndirect | Opcode::TryCallIndirect | Opcode::ReturnCallIndirect
        )
    }

    /// Its result, if it has exactly one.
    #[inline]
    pub fn only_result(&self) -> Option<Value> {
        self.result.expand().filter(|_| !self.has_more_results)
    }
}

#[derive(Clone, Copy)]
struct Definition {
    /// The value itself, unless it is an alias. Then the rest is that value's, but for `index`.
    stands_for: Value,
    ty: Type,
    /// Which result of `inst` it is, or else which parameter of `block`.
    index: u16,
    inst: PackedOption<Inst>,
    block: PackedOption<Block>,
}

impl Default for Definition {
    fn default() -> Self {
        let (inst, block) = (None.into(), None.into());
        Self { stands_for: Value::reserved_value(), ty: types::INVALID, index: 0, inst, block }
    }
}

#[derive(Clone, Copy, Default)]
struct Outline {
    first: PackedOption<Inst>,
    last: PackedOption<Inst>,
    params: u32,
}

/// The instructions in the layout of one function, and their values.
#[derive(Default)]
pub struct Body {
    effects: Effects,
    ops: SecondaryMap<Inst, Op>,
    values: SecondaryMap<Value, Definition>,
    /// Leads from a value through all its aliases, so that each can be kept one step from it.
    next_alias: SecondaryMap<Value, PackedOption<Value>>,
    blocks: SecondaryMap<Block, Outline>,
    /// How many instructions have each effect.
    counts: [u32; Effect::Barrier as usize + 1],
    entry: PackedOption<Block>,
    has_alias_chains: bool,
    has_stack_maps: bool,
}

impl core::ops::Index<Inst> for Body {
    type Output = Op;

    #[inline]
    fn index(&self, inst: Inst) -> &Op {
        &self.ops[inst]
    }
}

impl Body {
    /// Whether some call has had a stack map, which shows that any call may run a collector.
    pub fn has_stack_maps(&self) -> bool {
        self.has_stack_maps
    }

    /// How many instructions have `effect`.
    #[inline]
    pub fn count(&self, effect: Effect) -> usize {
        self.counts[effect as usize] as usize
    }

    /// How many instructions there are.
    pub fn inst_count(&self) -> usize {
        self.counts.iter().sum::<u32>() as usize
    }

    /// How many calls there are, memory libcalls included.
    #[inline]
    pub fn call_count(&self) -> usize {
        self.count(Effect::Call) + self.count(Effect::Bulk)
    }

    /// Whether some instruction has `effect`.
    #[inline]
    pub fn has(&self, effect: Effect) -> bool {
        self.count(effect) > 0
    }

    /// How its instructions are classified.
    #[inline]
    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    /// The machine.
    #[inline]
    pub fn target(&self) -> &Target {
        self.effects.target()
    }

    /// What an [`Effect::Call`] may do.
    #[inline]
    pub fn behaviour(&self, call: Inst) -> &Behaviour {
        let Form::Call(callee) = self[call].form else { unreachable!("{call} is not a call") };
        self.effects.behaviour(callee)
    }

    /// The instructions of `block`, in order.
    #[inline]
    pub fn ops(&self, block: Block) -> impl Iterator<Item = (Inst, &Op)> + Clone {
        self.follow_links(self.blocks[block].first, |op| op.next)
    }

    /// The instructions of `block`, last first.
    #[inline]
    pub fn ops_backwards(&self, block: Block) -> impl Iterator<Item = (Inst, &Op)> {
        self.follow_links(self.blocks[block].last, |op| op.previous)
    }

    #[inline]
    fn follow_links(
        &self,
        mut next: PackedOption<Inst>,
        link: impl Fn(&Op) -> PackedOption<Inst> + Clone,
    ) -> impl Iterator<Item = (Inst, &Op)> + Clone {
        core::iter::from_fn(move || {
            // No table is long enough to have the reserved index.
            let inst = next.expand().unwrap_or(Inst::reserved_value());
            let op = self.ops.get(inst)?;
            next = link(op);
            Some((inst, op))
        })
    }

    /// The first instruction of `block`, which must be in the layout.
    #[inline]
    pub fn first(&self, block: Block) -> Inst {
        self.blocks[block].first.expect("a block has a terminator")
    }

    /// The last instruction of `block`, which must be in the layout.
    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.blocks[block].last.expect("a block has a terminator")
    }

    /// The instruction after `inst` in its block.
    #[inline]
    pub fn next(&self, inst: Inst) -> Option<Inst> {
        self[inst].next.expand()
    }

    /// The instruction before `inst` in its block.
    #[inline]
    pub fn previous(&self, inst: Inst) -> Option<Inst> {
        self[inst].previous.expand()
    }

    /// The block of `inst`, unless it has been removed.
    #[inline]
    pub fn block(&self, inst: Inst) -> Option<Block> {
        self[inst].block.expand()
    }

    /// How many parameters `block` has.
    #[inline]
    pub fn param_count(&self, block: Block) -> usize {
        self.blocks[block].params as usize
    }

    /// Operand `index` of `op`, one of its first three.
    #[inline]
    pub fn operand(&self, op: &Op, index: usize) -> Value {
        self.resolve(op.operands[index])
    }

    /// The first `N` operands of `op`, at most three.
    #[inline]
    pub fn first_operands<const N: usize>(&self, op: &Op) -> [Value; N] {
        core::array::from_fn(|index| self.operand(op, index))
    }

    /// The operands of `inst`, without those on its edges.
    #[inline]
    pub fn operands<'a>(
        &'a self,
        func: &'a Function,
        inst: Inst,
    ) -> impl ExactSizeIterator<Item = Value> + Clone + 'a {
        let op = &self[inst];
        let operands = op.operands.get(..op.arity.into());
        operands
            .unwrap_or_else(|| func.dfg.inst_args(inst))
            .iter()
            .map(|&value| self.resolve(value))
    }

    /// What `call` passes to its callee.
    #[inline]
    pub fn arguments<'a>(
        &'a self,
        func: &'a Function,
        call: Inst,
    ) -> impl ExactSizeIterator<Item = Value> + 'a {
        let mut operands = self.operands(func, call);
        if self[call].is_indirect() {
            operands.next();
        }
        operands
    }

    /// Shows `visit` every value that `inst` uses, on its edges too.
    #[inline]
    pub fn for_each_use(&self, func: &Function, inst: Inst, mut visit: impl FnMut(Value)) {
        self.operands(func, inst).for_each(&mut visit);
        if self.may_pass_values(&self[inst]) {
            self.for_each_passed(func, inst, &mut visit);
        }
    }

    /// Whether `op` may use values other than its operands.
    #[inline]
    pub fn may_pass_values(&self, op: &Op) -> bool {
        match op.form {
            Form::Jump(to) => self.param_count(to) > 0,
            Form::Brif([yes, no]) => self.param_count(yes) + self.param_count(no) > 0,
            _ => matches!(op.opcode, Opcode::BrTable | Opcode::TryCall | Opcode::TryCallIndirect),
        }
    }

    /// Shows `visit` the values on the edges of `branch`, and the contexts of its handlers.
    pub fn for_each_passed(&self, func: &Function, branch: Inst, visit: &mut impl FnMut(Value)) {
        let (dfg, data) = (&func.dfg, &func.dfg.insts[branch]);
        if self[branch].effect != Effect::Branch {
            let passed = dfg.inst_values(branch).skip(dfg.inst_args(branch).len());
            return passed.for_each(|value| visit(self.resolve(value)));
        }
        for call in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let values = call.args(&dfg.value_lists).filter_map(|argument| argument.as_value());
            values.for_each(|value| visit(self.resolve(value)));
        }
    }

    /// Shows `visit` the block at the end of each edge that leaves `block`.
    #[inline]
    pub fn for_each_successor(&self, func: &Function, block: Block, mut visit: impl FnMut(Block)) {
        let op = &self[self.terminator(block)];
        match op.form {
            Form::Jump(to) => visit(to),
            Form::Brif(both) => both.into_iter().for_each(visit),
            _ if op.opcode.is_branch() => func.block_successors(block).for_each(visit),
            _ => {}
        }
    }

    /// The address operand of a load or a store.
    #[inline]
    pub fn address(&self, op: &Op) -> Value {
        self.operand(op, op.result.is_none().into())
    }

    /// Takes apart an [`Effect::Load`], [`Effect::Store`] or [`Effect::Volatile`].
    #[inline]
    pub fn transfer(&self, inst: Inst) -> Transfer {
        let op = &self[inst];
        let Form::Transfer { offset, flags, format, extension } = op.form else {
            unreachable!("{inst} is not a load or a store")
        };
        let writes = op.result.is_none();
        let address = self.address(op);
        let value = op.result.expand().unwrap_or_else(|| self.operand(op, 0));
        Transfer { address, offset, value, writes, format, extension, flags }
    }

    /// Takes apart an [`Effect::Bulk`].
    #[inline]
    pub fn bulk(&self, inst: Inst) -> Bulk {
        let Form::Bulk(kind) = self[inst].form else {
            unreachable!("{inst} is not a memory libcall")
        };
        let [to, from, size] = self.first_operands(&self[inst]);
        Bulk { kind, to, from, size: self.constant(size).map_or(Size::ONWARD, Size::of) }
    }

    /// What `value` stands for: itself, unless it is an alias.
    #[inline]
    pub fn resolve(&self, value: Value) -> Value {
        self.values[value].stands_for
    }

    /// Whether the function came with an alias of an alias.
    pub fn has_alias_chains(&self) -> bool {
        self.has_alias_chains
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// What defines `value`.
    #[inline]
    pub fn def(&self, value: Value) -> ValueDef {
        let Definition { index, inst, block, .. } = self.values[self.resolve(value)];
        match inst.expand() {
            Some(inst) => ValueDef::Result(inst, index.into()),
            None => ValueDef::Param(block.expect("a value in use is defined"), index.into()),
        }
    }

    /// The instruction that defines `value`; for a parameter, a `nop`.
    #[inline]
    pub fn producer(&self, value: Value) -> &Op {
        &self[self.values[value].inst.expand().unwrap_or(Inst::reserved_value())]
    }

    /// The block that defines `value`, unless its instruction has been removed.
    #[inline]
    pub fn home(&self, value: Value) -> Option<Block> {
        let Definition { inst, block, .. } = self.values[value];
        inst.expand().map_or(block.expand(), |inst| self.block(inst))
    }

    /// Whether `value` is a parameter of the function.
    #[inline]
    pub fn is_argument(&self, value: Value) -> bool {
        self.values[value].block == self.entry
    }

    /// `value` as another plus a constant, if it is such a sum or difference. The constant is
    /// sign-extended from the width of `value`, at which the sum wraps.
    #[inline]
    pub fn split_offset(&self, value: Value) -> Option<(Value, i64)> {
        self.as_offset(self.producer(value))
    }

    /// The same for the result of `op`.
    #[inline]
    pub fn as_offset(&self, op: &Op) -> Option<(Value, i64)> {
        let (base, bits) = match op.opcode {
            Opcode::Iadd | Opcode::Isub => {
                let [a, b] = self.first_operands(op);
                match (self.constant(b), op.opcode) {
                    (Some(bits), Opcode::Iadd) => (a, bits),
                    (Some(bits), _) => (a, bits.wrapping_neg()),
                    (None, Opcode::Iadd) => (b, self.constant(a)?),
                    (None, _) => return None,
                }
            }
            _ => return None,
        };
        Some((base, signed(bits, self.ty(base))))
    }

    /// The bits of `value`, zero-extended, if an `iconst` defines it.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.producer(value).form {
            Form::Constant(bits) => Some(bits),
            _ => None,
        }
    }
}
