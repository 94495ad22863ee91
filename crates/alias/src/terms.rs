//! Integer expressions, seen the same way whether they are CLIF values or value numbers.

use cranelift_codegen::ir::{GlobalValue, Opcode, StackSlot, Type, Value};
use cranelift_entity::entity_impl;
use memssa_ir::{Body, Form, mask};

/// How many operations deep an [`upper_bound`] looks.
pub(crate) const BOUND_DEPTH: u32 = 5;

/// An expression. Equal terms have equal values; what the index means is up to [`Terms`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);
entity_impl!(Term, "n");

/// The outermost operation of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// An integer of at most 64 bits, zero-extended.
    Constant(u64),
    /// The address of a stack slot, plus an offset.
    Slot(StackSlot, i32),
    /// The address of a symbol.
    Symbol(GlobalValue),
    /// An operation on one term.
    Unary(Opcode, Term),
    /// An operation on two terms.
    Binary(Opcode, Term, Term),
    /// An argument of the function.
    Argument,
    /// Anything else.
    Other,
}

/// A table of terms.
pub trait Terms {
    /// How `term` is computed.
    fn shape(&self, term: Term) -> Shape;
    /// The type of `term`.
    fn ty(&self, term: Term) -> Type;
}

/// A function's values as they are written, each a term of its own.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a Body);

impl Raw<'_> {
    /// The term for `value`.
    #[inline]
    pub fn term(&self, value: Value) -> Term {
        Term(self.0.resolve(value).as_u32())
    }

    /// The value behind `term`.
    #[inline]
    pub fn value(term: Term) -> Value {
        Value::from_u32(term.0)
    }
}

impl Terms for Raw<'_> {
    #[inline]
    fn shape(&self, term: Term) -> Shape {
        let (body, value) = (self.0, Self::value(term));
        let op = body.producer(value);
        let operand = |index| Term(body.operand(op, index).as_u32());
        match op.form {
            Form::Constant(bits) => Shape::Constant(bits),
            Form::Slot(slot, offset) => Shape::Slot(slot, offset),
            Form::Symbol(symbol) => Shape::Symbol(symbol),
            _ if op.has_more_results && op.result != body.resolve(value).into() => Shape::Other,
            Form::Unary => Shape::Unary(op.opcode, operand(0)),
            Form::Binary => Shape::Binary(op.opcode, operand(0), operand(1)),
            _ if body.is_argument(value) => Shape::Argument,
            _ => Shape::Other,
        }
    }

    #[inline]
    fn ty(&self, term: Term) -> Type {
        self.0.ty(Self::value(term))
    }
}

/// A number that an integer term of at most 64 bits never exceeds, read as unsigned.
pub fn upper_bound(terms: &impl Terms, term: Term) -> u64 {
    bound(terms, term, BOUND_DEPTH)
}

fn bound(terms: &impl Terms, term: Term, depth: u32) -> u64 {
    let ty = terms.ty(term);
    let most = mask(ty);
    if depth == 0 || !ty.is_int() || ty.bits() > 64 {
        return most;
    }
    let of = |term| bound(terms, term, depth - 1);
    let shift = |amount| match terms.shape(amount) {
        Shape::Constant(amount) => Some(amount as u32 & (ty.bits() - 1)),
        _ => None,
    };
    let found = match terms.shape(term) {
        Shape::Constant(bits) => Some(bits),
        Shape::Unary(Opcode::Uextend | Opcode::Ireduce, x) => Some(of(x)),
        Shape::Unary(Opcode::Sextend, x) => Some(of(x)).filter(|&n| n <= mask(terms.ty(x)) / 2),
        Shape::Binary(Opcode::Band | Opcode::Umin, x, y) => Some(of(x).min(of(y))),
        Shape::Binary(Opcode::Urem, _, y) => Some(of(y).saturating_sub(1)),
        Shape::Binary(Opcode::Ushr, x, y) => Some(of(x) >> shift(y).unwrap_or(0)),
        Shape::Binary(Opcode::Ishl, x, y) => shift(y).and_then(|n| of(x).checked_mul(1 << n)),
        Shape::Binary(Opcode::Imul, x, y) => of(x).checked_mul(of(y)),
        Shape::Binary(Opcode::Iadd, x, y) => of(x).checked_add(of(y)),
        _ => None,
    };
    found.map_or(most, |found| found.min(most))
}
