//! Learning from a test that has been passed, and deciding later ones.

use super::Numberer;
use super::table::{Expr, Operands};
use super::view::NumberedView;
use crate::proof::order::{self, Fact, Knowledge, Relation};
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::IntCC;
use memssa_alias::Term;

/// How far into an operand to look for something that a fact is known about.
const MAX_DEPTH: u32 = 2;

impl Knowledge for NumberedView<'_> {
    fn about(&self, term: Term) -> impl Iterator<Item = Fact> {
        self.numbering.predicates.about(term)
    }

    fn difference(&self, x: Term, y: Term) -> Option<Term> {
        let table = &self.numbering.table;
        table.find(Expr::Op(Opcode::Isub, 0, Operands::new(&[x, y])), table[x].ty)
    }
}

impl Numberer<'_> {
    /// Takes in that the condition `term` is true, or false.
    pub fn learn(&mut self, term: Term, holds: bool) {
        let (pointer, numbering) =
            (self.view.graph.oracle.target().pointer, &mut *self.view.numbering);
        numbering.predicates.learn(&mut numbering.table, pointer, term, holds);
        let Some(fact) = self.fact(term).map(|fact| fact.given(holds)) else { return };
        // A term that equals a constant is replaced by it.
        if fact.relation != Relation::Equal || fact.sides.iter().all(|side| side.base.is_some()) {
            self.view.numbering.predicates.add_fact(fact);
        }
    }

    /// Whether the condition `term` holds, if that follows from the order of its operands.
    #[inline]
    pub fn implied(&self, term: Term) -> Option<bool> {
        let table = &self.view.numbering.table;
        let is_promising = match table.comparison(term) {
            Some((condition, x, y)) => {
                let may_be_counted =
                    matches!(condition, IntCC::Equal | IntCC::NotEqual) && table.bits(y).is_none();
                let is_tested =
                    |a, b| self.view.difference(a, b).is_some_and(|apart| self.is_known(apart, 0));
                let base = |side| order::Sum::of(&self.view, side).base.unwrap_or(side);
                self.is_known(x, MAX_DEPTH)
                    || self.is_known(y, MAX_DEPTH)
                    || (may_be_counted
                        && (is_tested(base(x), base(y)) || is_tested(base(y), base(x))))
            }
            None => self.is_known(term, MAX_DEPTH),
        };
        // Even a remainder's bound rests on a branch, so a Spectre guard must not be decided from it.
        (is_promising && self.learns).then(|| order::decide(&self.view, self.fact(term)?))?
    }

    /// What it means for the condition `term` to hold.
    #[inline]
    fn fact(&self, term: Term) -> Option<Fact> {
        let table = &self.view.numbering.table;
        let flag = match table.choice(term) {
            Some((flag, 1, 0)) => flag,
            _ => term,
        };
        match table.comparison(flag) {
            Some((condition, x, y)) => Fact::new(&self.view, condition, x, Some(y)),
            None => Fact::new(&self.view, IntCC::NotEqual, flag, None),
        }
    }

    /// Whether there is anything to go on about `term`.
    fn is_known(&self, term: Term, depth: u32) -> bool {
        self.view.about(term).next().is_some()
            || match self.view.numbering.table.parts(term).filter(|_| depth > 0) {
                Some((Urem | Umin | Smin, _)) => true,
                Some((Uextend | Sextend | Ireduce | Iadd | Imul | Ishl | Ushr, [x, ..])) => {
                    self.is_known(x, depth - 1)
                }
                _ => false,
            }
    }
}
