//! The function as numbering has come to know it, for the walker.
//!
//! Where this pass has not yet been, edges are live and values are only what their own
//! instructions make of numbers already known. What an undone trial found is never used.

use super::Numbering;
use super::table::Expr;
use crate::edit::emit::Emit;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, Endianness, Inst, InstructionData, Opcode, Type, Value, ValueDef, types,
};
use memssa_alias::{Mask, Shape, Term, Terms};
use memssa_ir::{Edge, Effect, Form, flags, is_word, signed};
use memssa_ssa::{Access, Graph, View};

/// How many instructions deep to evaluate an address that this pass has not reached.
const PEEK_DEPTH: u32 = 5;

pub struct NumberedView<'a> {
    pub graph: Graph<'a>,
    pub numbering: &'a mut Numbering,
}

impl NumberedView<'_> {
    /// The number of an operand of the instruction being visited.
    #[inline]
    pub fn operand(&mut self, value: Value) -> Term {
        let term = self.term(value);
        self.numbering.predicates.apply(term)
    }

    /// `value` in a class of its own. It is defined in `block`.
    #[inline]
    pub fn opaque(&mut self, value: Value, block: Block) -> Term {
        let Graph { body, flow, .. } = self.graph;
        self.numbering.table.opaque(value, body.ty(value), flow.position(block))
    }

    /// Whether the loop that `back_edge` closes has yet to have its assumptions tried. A walk gets
    /// to such a loop by going round an irreducible cycle.
    fn is_untried(&self, back_edge: Edge) -> bool {
        let flow = self.graph.flow;
        let nest =
            core::iter::successors(flow.innermost(flow.target(back_edge)), |&l| flow.outer(l));
        !flow.is_reducible()
            && nest.last().is_some_and(|outermost| !self.numbering.reached[flow.header(outermost)])
    }

    #[inline]
    fn peek(&mut self, value: Value, depth: u32) -> Term {
        match self.numbering.values[value].expand() {
            Some(term) => term,
            None => self.peek_slowly(value, depth),
        }
    }

    fn peek_slowly(&mut self, value: Value, depth: u32) -> Term {
        let body = self.graph.body;
        let value = body.resolve(value);
        if let Some(term) = self.numbering.values[value].expand() {
            return term;
        } else if let (ValueDef::Result(inst, 0), 1..) = (body.def(value), depth)
            && let Some(term) = self.evaluate(inst, value, |view, x| view.peek(x, depth - 1))
        {
            return term;
        }
        self.opaque(value, body.home(value).expect("a value in use is defined"))
    }

    /// The number of `result`, the first of `inst`, if it depends only on the operands.
    #[inline(always)]
    pub fn evaluate(
        &mut self,
        inst: Inst,
        result: Value,
        mut operand: impl FnMut(&mut Self, Value) -> Term,
    ) -> Option<Term> {
        let Graph { func, body, .. } = self.graph;
        let (op, ty) = (&body[inst], body.ty(result));
        let mut nth = |index| operand(self, body.operand(op, index));
        Some(match op.form {
            Form::Constant(bits) => self.numbering.table.word(ty, bits),
            Form::Slot(slot, offset) => self.numbering.table.slot(slot, offset, ty),
            Form::Symbol(symbol) => self.numbering.table.intern(Expr::Symbol(symbol), ty, 0),
            Form::Compare(condition) => {
                let (x, y) = (nth(0), nth(1));
                let [x, y] = self.offsets_in_one_slot(condition, [x, y]).unwrap_or([x, y]);
                self.numbering.table.compare(condition, ty, x, y)
            }
            Form::Binary if !op.has_more_results => {
                let operands = [nth(0), nth(1)];
                self.numbering.table.op(op.opcode, ty, &operands, 0)
            }
            Form::Unary if !op.has_more_results => {
                let operands = [nth(0)];
                self.numbering.table.op(op.opcode, ty, &operands, 0)
            }
            Form::Transfer { flags, .. } if !flags::is_constant(flags) => return None,
            _ if !matches!(op.effect, Effect::Pure | Effect::Trap | Effect::Load) => return None,
            _ => {
                let count = body.operands(func, inst).len();
                let operands: [Term; 3] =
                    core::array::from_fn(|at| if at < count { nth(at) } else { Term::from_u32(0) });
                return self.evaluate_on(inst, ty, operands.get(..count)?);
            }
        })
    }

    /// The offsets of two addresses in one slot, which compare as the addresses do.
    #[inline]
    fn offsets_in_one_slot(&mut self, condition: IntCC, addresses: [Term; 2]) -> Option<[Term; 2]> {
        let table = &mut self.numbering.table;
        let place = |address: Term| {
            let (base, more) = match table.parts(address) {
                Some((Opcode::Iadd, [base, more, _])) => {
                    (base, signed(table.int(more)?, table[more].ty))
                }
                _ => (address, 0),
            };
            let Expr::Slot(slot, offset) = table[base].expr else { return None };
            let offset = u32::try_from(more.checked_add(offset.into())?).ok()?;
            (offset <= self.graph.func.sized_stack_slots[slot].size).then_some((slot, offset))
        };
        let [first, second] = [place(addresses[0])?, place(addresses[1])?];
        let is_decided = first.0 == second.0 && condition == condition.unsigned();
        is_decided.then(|| [first, second].map(|(_, offset)| table.word(types::I32, offset.into())))
    }

    /// The number of a less common instruction, given the numbers of their operands.
    fn evaluate_on(&mut self, inst: Inst, ty: Type, operands: &[Term]) -> Option<Term> {
        use InstructionData::*;
        let Graph { func, body, oracle, .. } = self.graph;
        let (dfg, table, opcode) = (&func.dfg, &mut self.numbering.table, body[inst].opcode);
        let immediate = match dfg.insts[inst] {
            Ternary { .. } if !body[inst].has_more_results => {
                return Some(table.op(opcode, ty, operands, 0));
            }
            Unary { .. } | Binary { .. } | Ternary { .. } | IntAddTrap { .. } | NullAry { .. } => 0,
            UnaryIeee16 { imm, .. } => return Some(table.constant(ty, imm.bits().into())),
            UnaryIeee32 { imm, .. } => return Some(table.constant(ty, imm.bits().into())),
            UnaryIeee64 { imm, .. } => return Some(table.constant(ty, imm.bits().into())),
            UnaryConst { constant_handle, .. } => {
                match <[u8; 16]>::try_from(dfg.constants.get(constant_handle).as_slice()) {
                    Ok(bytes) => return Some(table.constant(ty, u128::from_le_bytes(bytes))),
                    Err(_) => constant_handle.as_u32(),
                }
            }
            BinaryImm8 { opcode: Opcode::Extractlane, imm, .. } | TernaryImm8 { imm, .. } => {
                return Some(table.op(opcode, ty, operands, imm));
            }
            LoadNoOffset { flags, .. } => {
                let is_big = dfg.mem_flags[flags].explicit_endianness() == Some(Endianness::Big);
                if !is_big || table[operands[0]].ty.lane_count() == ty.lane_count() {
                    return Some(table.op(opcode, ty, operands, 0));
                }
                1
            }
            // Cranelift too treats a constant load as a function of its address.
            Load { flags, offset, .. } => {
                if dfg.mem_flags[flags].endianness(oracle.target().order) != oracle.target().order {
                    return None;
                }
                i32::from(offset) as u32
            }
            BinaryImm8 { imm, .. } => imm.into(),
            FloatCompare { cond, .. } => cond as u32,
            Shuffle { imm, .. } => imm.as_u32(),
            UnaryGlobalValue { global_value, .. } => global_value.as_u32(),
            FuncAddr { func_ref, .. } => func_ref.as_u32(),
            DynamicStackAddr { dynamic_stack_slot, .. } => dynamic_stack_slot.as_u32(),
            _ => return None,
        };
        Some(table.operation(opcode, ty, operands, immediate))
    }
}

impl Terms for NumberedView<'_> {
    #[inline]
    fn shape(&self, term: Term) -> Shape {
        let data = &self.numbering.table[term];
        match data.expr {
            Expr::Constant(bits, _) if is_word(data.ty) => Shape::Constant(bits),
            Expr::Slot(slot, offset) => Shape::Slot(slot, offset),
            Expr::Symbol(value) => Shape::Symbol(value),
            Expr::Op(opcode, _, operands) => match *operands.get() {
                [x] => Shape::Unary(opcode, x),
                [x, y] => Shape::Binary(opcode, x, y),
                _ => Shape::Other,
            },
            Expr::Opaque(_) if data.position == 0 && self.parameter(term).is_some() => {
                Shape::Argument
            }
            _ => Shape::Other,
        }
    }

    #[inline]
    fn ty(&self, term: Term) -> Type {
        self.numbering.table[term].ty
    }
}

impl View for NumberedView<'_> {
    #[inline]
    fn term(&mut self, value: Value) -> Term {
        self.peek(value, PEEK_DEPTH)
    }

    #[inline]
    fn position(&self, term: Term) -> u32 {
        self.numbering.table[term].position
    }

    #[inline]
    fn parameter(&self, term: Term) -> Option<(Block, usize)> {
        let Expr::Opaque(value) = self.numbering.table[term].expr else { return None };
        match self.graph.body.def(value) {
            ValueDef::Param(block, index) => Some((block, index)),
            _ => None,
        }
    }

    #[inline]
    fn carries(&self, edge: Edge, mask: Mask) -> bool {
        match self.graph.flow.retreats(edge) {
            true => {
                self.numbering.assumptions.carries(self.graph.flow, edge, mask)
                    || self.is_untried(edge)
            }
            false => !self.numbering.dead_edges[edge],
        }
    }

    #[inline]
    fn is_idle(&self, def: Access) -> bool {
        self.numbering.idle[def]
    }
}
