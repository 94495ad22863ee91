//! What is known only below some point: the outcome of a branch or a passed trap, and the value of
//! a `readonly` load. The table is scoped by the dominator tree.
//!
//! An equality of narrow integers maps the newer number to the older or to a constant. An equality of two
//! pointer-width variables rewrites nothing, since the end of one object may equal the start of
//! the next; it only offers a load a second address to look under. `fcmp` teaches nothing but its
//! own result. Each comparison of integers is also kept as a fact about [order](crate::proof::order).

use super::table::Table;
use crate::edit::emit::Emit;
use crate::proof::order::Fact;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type};
use cranelift_entity::{EntityRef, SecondaryMap};
use memssa_alias::Term;
use memssa_ir::{Scopes, Undoable};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Predicate {
    #[default]
    Nothing,
    /// It may be replaced by this.
    Is(Term),
    NonZero,
}

/// An index into the facts, plus one, or zero.
type Link = u32;

#[derive(Default)]
pub struct Predicates {
    known: Undoable<Predicate>,
    scopes: Scopes<(u32, usize)>,
    /// Each fact, and for either side the fact before it about the same term.
    facts: Vec<(Fact, [Link; 2])>,
    /// The newest fact about each term.
    newest: SecondaryMap<Term, Link>,
    /// Pairs of equal pointers, newest last, each with the number of the change that taught it.
    pub equal_pointers: Vec<(u32, Term, Term)>,
}

impl Predicates {
    pub fn clear(&mut self) {
        self.known.clear();
        self.scopes.clear();
        self.forget_facts(0);
        self.equal_pointers.clear();
    }

    /// Forgets what does not hold at the top of the block with this subtree.
    #[inline]
    pub fn enter(&mut self, subtree: Range<u32>) {
        if let Some((changes, facts)) =
            self.scopes.enter(subtree, (self.known.changes(), self.facts.len()))
        {
            self.forget_facts(facts);
            self.known.roll_back(changes);
            while self.equal_pointers.pop_if(|(since, ..)| *since >= changes).is_some() {}
        }
    }

    #[inline]
    fn forget_facts(&mut self, kept: usize) {
        for (fact, links) in self.facts.drain(kept..).rev() {
            for (side, link) in fact.sides.into_iter().zip(links) {
                side.base.into_iter().for_each(|term| self.newest[term] = link);
            }
        }
    }

    #[inline]
    pub fn add_fact(&mut self, fact: Fact) {
        let links = fact.sides.map(|side| side.base.map_or(0, |term| self.newest[term]));
        self.facts.push((fact, links));
        for term in fact.sides.iter().filter_map(|side| side.base) {
            self.newest[term] = self.facts.len() as Link;
        }
    }

    /// The facts that have `term` on one side, newest first.
    #[inline]
    pub fn about(&self, term: Term) -> impl Iterator<Item = Fact> {
        let mut link = self.newest[term];
        core::iter::from_fn(move || {
            let (fact, links) = self.facts[link.checked_sub(1)? as usize];
            link = links[usize::from(fact.sides[1].base == Some(term))];
            Some(fact)
        })
    }

    /// `term`, or what it is known to be.
    #[inline]
    pub fn apply(&self, term: Term) -> Term {
        match self.known.get(term.index()) {
            Predicate::Is(other) => other,
            _ => term,
        }
    }

    #[inline]
    pub fn set(&mut self, term: Term, predicate: Predicate) {
        *self.known.change(term.index()) = predicate;
    }

    /// Whether the condition `term` holds, if that is known.
    #[inline]
    pub fn truth(&self, table: &Table, term: Term) -> Option<bool> {
        if let Some(bits) = table.bits(self.apply(term)) {
            return Some(bits != 0);
        } else if self.known.changes() == 0 {
            return None;
        } else if self.known.get(term.index()) == Predicate::NonZero {
            return Some(true);
        }
        match table.comparison(term) {
            Some((condition @ (IntCC::Equal | IntCC::NotEqual), x, y))
                if self.known.get(x.index()) == Predicate::NonZero && table.bits(y) == Some(0) =>
            {
                Some(condition == IntCC::NotEqual)
            }
            Some(_) => table.bits(self.apply(table.opposite(term)?)).map(|bits| bits == 0),
            None => {
                let (flag, yes, no) = table.choice(term).filter(|choice| choice.0 != term)?;
                table.bits(self.apply(flag)).map(|bits| (if bits != 0 { yes } else { no }) != 0)
            }
        }
    }

    /// Takes in that the condition `term` is true, or false.
    pub fn learn(&mut self, table: &mut Table, pointer: Type, mut term: Term, mut holds: bool) {
        match table.choice(term) {
            Some((flag, yes, no)) if (yes == 0) != (no == 0) => {
                (term, holds) = (flag, holds == (yes != 0))
            }
            _ => {}
        }
        let is_flag = matches!(table.parts(term), Some((Opcode::Icmp | Opcode::Fcmp, _)));
        if table.bits(term).is_some() {
            return;
        } else if holds && !is_flag {
            return self.set(term, Predicate::NonZero);
        }
        let outcome = table.constant(table[term].ty, holds.into());
        self.set(term, Predicate::Is(outcome));

        let Some((condition @ (IntCC::Equal | IntCC::NotEqual), x, y)) = table.comparison(term)
        else {
            return;
        };
        if holds != (condition == IntCC::Equal) {
            if table.bits(y) == Some(0) && self.known.get(x.index()) == Predicate::Nothing {
                self.set(x, Predicate::NonZero);
            }
        } else if table.bits(y).is_some() {
            self.set(x, Predicate::Is(y));
        } else if table[x].ty == pointer {
            self.equal_pointers.push((self.known.changes() - 1, x, y));
        } else if table[x].ty.is_int() && table[x].ty.bits() < pointer.bits() {
            self.set(y, Predicate::Is(x));
        }
    }
}
