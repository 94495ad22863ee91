//! Gives an operation its number: constants are folded, operands are put in order, and the
//! [`rules`] are tried. Each step only looks at its operands' expressions and recurses
//! into smaller ones to a fixed depth.
//!
//! Floats get no identities and no operand swaps: two NaNs may differ. Their bits are only moved.

use super::rules;
use super::table::{Expr, Table};
use crate::edit::emit::{Emit, low_bits};
use crate::edit::fold::{fold, fold_unary, holds};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Opcode, Type, types};
use cranelift_entity::packed_option::ReservedValue;
use memssa_alias::Term;
use memssa_ir::is_word;

/// How far to look into an assembled value for one of its parts.
const SLICE_DEPTH: u32 = 6;
/// How many times over the result of a rule may be simplified in turn.
const MAX_NESTING: u32 = 8;

impl Emit for Table {
    type Value = Term;

    #[inline]
    fn constant(&mut self, ty: Type, bits: u128) -> Term {
        let bits = bits & low_bits(ty.bits());
        self.intern_constant(bits, ty)
    }

    fn op(&mut self, opcode: Opcode, ty: Type, operands: &[Term], lane: u8) -> Term {
        let simpler = match *operands {
            [x] => self.unary(opcode, ty, x, lane),
            [x, y] if is_word(ty) => return self.arithmetic(opcode, ty, x, y),
            [x, y] => self.wide(opcode, ty, x, y, lane),
            [condition, x, y] if opcode == Opcode::Select => self.select(ty, condition, x, y),
            _ => None,
        };
        self.has_simplified |= simpler.is_some();
        simpler.unwrap_or_else(|| self.operation(opcode, ty, operands, lane.into()))
    }
}

/// The conditions that a comparison's immediate can stand for.
const CONDITIONS: [IntCC; 10] = {
    use IntCC::*;
    [
        Equal,
        NotEqual,
        SignedLessThan,
        SignedGreaterThanOrEqual,
        SignedGreaterThan,
        SignedLessThanOrEqual,
        UnsignedLessThan,
        UnsignedGreaterThanOrEqual,
        UnsignedGreaterThan,
        UnsignedLessThanOrEqual,
    ]
};

impl Table {
    /// The condition and operands of `term`, if it compares integers.
    pub fn comparison(&self, term: Term) -> Option<(IntCC, Term, Term)> {
        match self[term].expr {
            Expr::Op(Opcode::Icmp, index, operands) if self[term].ty == types::I8 => {
                Some((CONDITIONS[index as usize], operands.get()[0], operands.get()[1]))
            }
            _ => None,
        }
    }

    /// The opposite of the comparison `term`, if that has a number.
    pub fn opposite(&self, term: Term) -> Option<Term> {
        match self[term].expr {
            Expr::Op(Opcode::Icmp, index, operands) => {
                self.find(Expr::Op(Opcode::Icmp, index ^ 1, operands), types::I8)
            }
            _ => None,
        }
    }

    pub fn compare(&mut self, mut condition: IntCC, ty: Type, mut x: Term, mut y: Term) -> Term {
        if self.is_misordered(x, y) {
            (condition, x, y) = (condition.swap_args(), y, x);
        }
        let of = self[x].ty;
        if of.is_int() && x == y {
            return self.constant(ty, holds(condition, types::I8, 0, 0).into());
        }
        if let Some(b) = self.int(y) {
            if let Some(a) = self.int(x) {
                return self.constant(ty, holds(condition, of, a, b).into());
            }
            // A test of a flag, or of a choice between two constants, is a test of what made it.
            if let Some((flag, a, c)) = self.choice(x) {
                match (
                    holds(condition, of, a, b),
                    holds(condition, of, c, b),
                    self.comparison(flag),
                ) {
                    (first, second, _) if first == second => {
                        return self.constant(ty, first.into());
                    }
                    (true, false, Some(_)) => return flag,
                    (false, true, Some((inner, p, q))) => {
                        self.has_simplified = true;
                        return self.compare(inner.complement(), ty, p, q);
                    }
                    _ => {}
                }
            }
            if let Some(simpler) = rules::comparison(self, condition, x, b) {
                self.has_simplified = true;
                return simpler;
            }
        }
        if let Some(simpler) = rules::comparison_of_variables(self, condition, x, y) {
            self.has_simplified = true;
            return simpler;
        }
        let index = CONDITIONS.iter().position(|&known| known == condition).unwrap_or_default();
        self.operation(Opcode::Icmp, ty, &[x, y], index as u32)
    }

    /// If `term` is one of two constants, the condition and the constants for true and for false.
    pub fn choice(&self, term: Term) -> Option<(Term, u64, u64)> {
        let is_flag = |term| matches!(self.parts(term), Some((Opcode::Icmp | Opcode::Fcmp, _)));
        match self.parts(term).filter(|_| is_word(self[term].ty))? {
            (Opcode::Icmp | Opcode::Fcmp, _) => Some((term, 1, 0)),
            (Opcode::Uextend | Opcode::Sextend, [flag, ..]) if is_flag(flag) => Some((flag, 1, 0)),
            (Opcode::Select, [condition, x, y]) => Some((condition, self.int(x)?, self.int(y)?)),
            _ => None,
        }
    }

    /// Constants go last, and otherwise older numbers first.
    #[inline]
    fn is_misordered(&self, x: Term, y: Term) -> bool {
        (self.bits(x).is_some(), x) > (self.bits(y).is_some(), y)
    }

    fn select(&mut self, ty: Type, condition: Term, x: Term, y: Term) -> Option<Term> {
        match (self.bits(condition), self.int(x), self.int(y)) {
            (Some(bits), ..) => Some(if bits != 0 { x } else { y }),
            (_, Some(1), Some(0)) if self.comparison(condition).is_some() => {
                Some(if ty == types::I8 {
                    condition
                } else {
                    self.op(Opcode::Uextend, ty, &[condition], 0)
                })
            }
            (_, Some(0), Some(1)) if let Some((holds, p, q)) = self.comparison(condition) => {
                let opposite = self.compare(holds.complement(), types::I8, p, q);
                self.select(ty, opposite, y, x)
            }
            _ => (x == y).then_some(x),
        }
    }

    fn unary(&mut self, opcode: Opcode, ty: Type, x: Term, lane: u8) -> Option<Term> {
        let from = self[x].ty;
        if from.is_dynamic_vector() || ty.is_dynamic_vector() || ty.bits() > 128 {
            return None;
        }
        if let Some(bits) = self.bits(x) {
            let folded = match opcode {
                _ if ty.is_vector() && !self.target.lowers(Opcode::Vconst, ty) => return None,
                Opcode::Bitcast => bits,
                Opcode::Ireduce if from == types::I128 => bits,
                Opcode::Bswap if from == types::I128 => bits.swap_bytes(),
                Opcode::Extractlane => bits >> (u32::from(lane) * ty.bits()),
                Opcode::Splat => bits * (u128::MAX / low_bits(from.bits())),
                _ => fold_unary(opcode, from, self.int(x)?)?,
            };
            return Some(self.constant(ty, folded));
        }
        if opcode == Opcode::Ireduce && ty.is_int() {
            let part = self.slice(x, 0, ty, SLICE_DEPTH).filter(|&found| self[found].ty == ty);
            return part.or_else(|| is_word(from).then(|| rules::unary(self, opcode, ty, x))?);
        }
        if is_word(ty)
            && is_word(from)
            && let Some(simpler) = rules::unary(self, opcode, ty, x)
        {
            return Some(simpler);
        }
        let Expr::Op(inner, immediate, operands) = self[x].expr else {
            return (opcode == Opcode::Bitcast && from == ty).then_some(x);
        };
        match (opcode, inner, operands.get()) {
            (Opcode::Bitcast, ..) if from == ty => Some(x),
            (Opcode::Bitcast, Opcode::Bitcast, &[y]) if immediate == 0 => {
                Some(self.op(opcode, ty, &[y], 0))
            }
            (Opcode::Bswap | Opcode::Bnot | Opcode::Ineg, _, &[y]) if inner == opcode => Some(y),
            (Opcode::Uextend | Opcode::Sextend, Opcode::Uextend, &[y])
            | (Opcode::Sextend, Opcode::Sextend, &[y]) => Some(self.op(inner, ty, &[y], 0)),
            (Opcode::Extractlane, Opcode::Splat, &[y]) => Some(y),
            (Opcode::Extractlane, Opcode::Insertlane, _) => self.lane(x, lane),
            _ => None,
        }
    }

    /// What was last inserted into `lane` of `vector`.
    fn lane(&self, mut vector: Term, lane: u8) -> Option<Term> {
        for _ in 0..16 {
            match self[vector].expr {
                Expr::Op(Opcode::Insertlane, at, operands) if at == lane.into() => {
                    return Some(operands.get()[1]);
                }
                Expr::Op(Opcode::Insertlane, _, operands) => vector = operands.get()[0],
                _ => break,
            }
        }
        None
    }

    /// The bits of the integer `x` from `low` up that make a `ty`, if they are a simpler number.
    fn slice(&mut self, x: Term, low: u32, ty: Type, depth: u32) -> Option<Term> {
        let (width, high) = (self[x].ty.bits(), low + ty.bits());
        if let Some(bits) = self.bits(x) {
            return Some(self.constant(ty, bits >> low));
        } else if width == ty.bits() {
            return Some(x);
        }
        let (opcode, [a, b, c]) =
            self.parts(x).filter(|(_, [a, ..])| depth > 0 && !a.is_reserved_value())?;
        let inner = self[a].ty.bits();
        let amount = |table: &Self| table.int(b).map(|bits| bits as u32 & (width - 1));
        let within = |table: &mut Self, y, low| {
            let found = table.slice(y, low, ty, depth - 1);
            found.or_else(|| (low == 0).then(|| table.operation(Opcode::Ireduce, ty, &[y], 0)))
        };
        match opcode {
            Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce if high <= inner => {
                within(self, a, low)
            }
            Opcode::Uextend | Opcode::Sextend if low == 0 => Some(self.op(opcode, ty, &[a], 0)),
            Opcode::Uextend if low >= inner => Some(self.constant(ty, 0)),
            Opcode::Iconcat if high <= inner => within(self, a, low),
            Opcode::Iconcat if low >= inner => within(self, b, low - inner),
            Opcode::Ushr if high + amount(self)? <= width => {
                self.slice(a, low + amount(self)?, ty, depth - 1)
            }
            Opcode::Ishl if high <= amount(self)? => Some(self.constant(ty, 0)),
            Opcode::Ishl if low >= amount(self)? => within(self, a, low - amount(self)?),
            Opcode::Band => match self.bits(b)? >> low & low_bits(ty.bits()) {
                0 => Some(self.constant(ty, 0)),
                kept if kept == low_bits(ty.bits()) => within(self, a, low),
                _ => None,
            },
            Opcode::Bor => {
                let [first, second] = [a, b].map(|y| self.slice(y, low, ty, depth - 1));
                let is_zero =
                    |part: Option<Term>| part.is_some_and(|part| self.bits(part) == Some(0));
                match (is_zero(first), is_zero(second)) {
                    (true, _) => second.or_else(|| within(self, b, low)),
                    (_, true) => first.or_else(|| within(self, a, low)),
                    _ => None,
                }
            }
            Opcode::Select => {
                let [yes, no] =
                    [self.bits(b)?, self.bits(c)?].map(|bits| self.constant(ty, bits >> low));
                Some(self.op(Opcode::Select, ty, &[a, yes, no], 0))
            }
            _ => None,
        }
    }

    /// Binary operations on `i128` and vectors: only what coercion of constants needs.
    fn wide(&mut self, opcode: Opcode, ty: Type, x: Term, y: Term, lane: u8) -> Option<Term> {
        let (a, b) = (self.bits(x)?, self.bits(y)?);
        let bits = match opcode {
            Opcode::Insertlane => {
                let shift = u32::from(lane) * ty.lane_bits();
                a & !(low_bits(ty.lane_bits()) << shift) | b << shift
            }
            _ if ty != types::I128 => return None,
            Opcode::Iconcat => a | b << 64,
            Opcode::Band => a & b,
            Opcode::Bor => a | b,
            Opcode::Ishl => a << (b & 127),
            Opcode::Ushr => a >> (b & 127),
            _ => return None,
        };
        Some(self.constant(ty, bits))
    }

    #[inline]
    fn arithmetic(&mut self, opcode: Opcode, ty: Type, mut x: Term, mut y: Term) -> Term {
        use Opcode::*;
        if matches!(opcode, Iadd | Imul | Band | Bor | Bxor | Umin | Umax | Smin | Smax)
            && self.is_misordered(x, y)
        {
            (x, y) = (y, x);
        }
        if let (Some(a), Some(b)) = (self.int(x), self.int(y))
            && let Some(bits) = fold(opcode, ty, a, b)
        {
            return self.constant(ty, bits.into());
        }
        self.nesting += 1;
        let simpler = match self.int(y) {
            _ if self.nesting > MAX_NESTING => None,
            Some(constant) => rules::with_constant(self, opcode, ty, x, constant),
            None => rules::binary(self, opcode, ty, x, y),
        };
        self.nesting -= 1;
        self.has_simplified |= simpler.is_some();
        simpler.unwrap_or_else(|| self.operation(opcode, ty, &[x, y], 0))
    }
}
