//! Decides a comparison from others that are known to hold.
//!
//! Each side of a comparison is a term plus a constant, and wraps as CLIF's sums do. A signed
//! comparison is the unsigned one with the sign bit added to both sides, so there is one kind of
//! order. No sum is taken not to wrap: that is shown from the range of its term, or it is of no use.
//! A proof has a fixed number of steps.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type};
use memssa_alias::{Shape, Term, Terms};
use memssa_ir::{is_word, mask};
use smallvec::SmallVec;

const MAX_STEPS: u32 = 120;
/// How many facts about one term are looked at.
const MAX_FACTS: usize = 6;
/// How many facts, or operations, one conclusion may be removed from what it rests on.
const DEPTH: u32 = 3;

/// A term, or else zero, plus a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sum {
    pub base: Option<Term>,
    offset: u64,
}

impl Sum {
    pub const ZERO: Self = Self { base: None, offset: 0 };

    #[inline]
    pub fn of(terms: &impl Terms, term: Term) -> Self {
        let (base, offset) = match terms.shape(term) {
            Shape::Constant(bits) => (None, bits),
            Shape::Binary(Opcode::Iadd, x, y) if let Shape::Constant(bits) = terms.shape(y) => {
                (Some(x), bits)
            }
            Shape::Binary(Opcode::Isub, x, y) if let Shape::Constant(bits) = terms.shape(y) => {
                (Some(x), bits.wrapping_neg())
            }
            _ => (Some(term), 0),
        };
        Self { base, offset: 0 }.plus(offset, terms.ty(term))
    }

    #[inline]
    fn plus(self, more: u64, ty: Type) -> Self {
        Self { offset: self.offset.wrapping_add(more) & mask(ty), ..self }
    }

    /// This sum with `other` in the place of its term.
    pub fn with_base(self, other: Self, ty: Type) -> Self {
        other.plus(self.offset, ty)
    }
}

/// An unsigned relation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Less,
    AtMost,
    Equal,
    Differs,
}

/// A relation between two sums of one type, of at most 64 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fact {
    pub ty: Type,
    pub relation: Relation,
    pub sides: [Sum; 2],
}

impl Fact {
    /// That `condition` holds between `x` and `y`, or else zero.
    #[inline]
    pub fn new(terms: &impl Terms, condition: IntCC, x: Term, y: Option<Term>) -> Option<Self> {
        use IntCC::*;
        let ty = Some(terms.ty(x)).filter(|&ty| is_word(ty))?;
        let bias = if condition == condition.unsigned() { 0 } else { 1 << (ty.bits() - 1) };
        let [x, y] = [Some(x), y]
            .map(|side| side.map_or(Sum::ZERO, |side| Sum::of(terms, side)).plus(bias, ty));
        let (relation, sides) = match condition.unsigned() {
            Equal => (Relation::Equal, [x, y]),
            NotEqual => (Relation::Differs, [x, y]),
            UnsignedLessThan => (Relation::Less, [x, y]),
            UnsignedGreaterThan => (Relation::Less, [y, x]),
            UnsignedLessThanOrEqual => (Relation::AtMost, [x, y]),
            _ => (Relation::AtMost, [y, x]),
        };
        Some(Self { ty, relation, sides })
    }

    /// This fact if it `holds`, and otherwise its opposite.
    #[inline]
    pub fn given(self, holds: bool) -> Self {
        let [x, y] = self.sides;
        let relation = match self.relation {
            _ if holds => return self,
            Relation::Less => Relation::AtMost,
            Relation::AtMost => Relation::Less,
            Relation::Equal => Relation::Differs,
            Relation::Differs => Relation::Equal,
        };
        Self { relation, sides: [y, x], ..self }
    }

    /// Each side that has `base`: its index, itself and the other.
    fn sides_with(self, base: Term) -> impl Iterator<Item = (usize, Sum, Sum)> {
        (0..2)
            .map(move |at| (at, self.sides[at], self.sides[1 - at]))
            .filter(move |side| side.1.base == Some(base))
    }
}

/// What is known at one point.
pub trait Knowledge: Terms {
    /// The facts that have `term` on one side, the most useful first.
    fn about(&self, term: Term) -> impl Iterator<Item = Fact>;

    /// The term for `x` less `y`, if there is one.
    fn difference(&self, _x: Term, _y: Term) -> Option<Term> {
        None
    }
}

/// Whether `goal` holds, if that follows from what is `known`.
pub fn decide(known: &impl Knowledge, goal: Fact) -> Option<bool> {
    let Fact { ty, relation, sides: [x, y] } = goal;
    let prover = &mut Prover { known, steps: MAX_STEPS };
    match relation {
        Relation::Less if prover.gap(x, y, ty, DEPTH) > 0 => Some(true),
        Relation::Less => (prover.gap(y, x, ty, DEPTH) >= 0).then_some(false),
        Relation::Equal if prover.differ(x, y, ty) => Some(false),
        Relation::Equal => match [prover.gap(x, y, ty, DEPTH), prover.gap(y, x, ty, DEPTH)] {
            [there, back] if there.max(back) > 0 => Some(false),
            gaps => (gaps == [0; 2]).then_some(true),
        },
        Relation::AtMost | Relation::Differs => {
            decide(known, goal.given(false)).map(|holds| !holds)
        }
    }
}

/// The least and the greatest of some values. In an *arc* the first may be the greater: it wraps.
type Span = (u64, u64);

struct Prover<'a, K> {
    known: &'a K,
    steps: u32,
}

impl<K: Knowledge> Prover<'_, K> {
    /// What is known of `term`, and what follows from how it is computed.
    fn facts(&mut self, term: Term) -> SmallVec<[Fact; MAX_FACTS + 2]> {
        use IntCC::*;
        use Opcode::*;
        let mut facts = SmallVec::new();
        if self.steps == 0 {
            return facts;
        }
        self.steps -= 1;
        facts.extend(self.known.about(term).take(MAX_FACTS));
        let (condition, bounds) = match self.known.shape(term) {
            Shape::Binary(Urem, _, y) => (UnsignedLessThan, [Some(y), None]),
            Shape::Binary(Ushr | Udiv, x, _) => (UnsignedLessThanOrEqual, [Some(x), None]),
            Shape::Binary(Umin | Band, x, y) => (UnsignedLessThanOrEqual, [Some(x), Some(y)]),
            Shape::Binary(Smin, x, y) => (SignedLessThanOrEqual, [Some(x), Some(y)]),
            _ => return facts,
        };
        facts.extend(
            bounds
                .into_iter()
                .flatten()
                .filter_map(|bound| Fact::new(self.known, condition, term, Some(bound))),
        );
        facts
    }

    /// A number that `y` exceeds `x` by at least. It may be negative.
    fn gap(&mut self, x: Sum, y: Sum, ty: Type, depth: u32) -> i128 {
        if x.base == y.base
            && let Some(distance) = self.distance(x, y, ty)
        {
            return distance;
        }
        let mut best =
            i128::from(self.range(y, ty, DEPTH).0) - i128::from(self.range(x, ty, DEPTH).1);
        let (Some(base), Some(_), 1..) = (x.base, y.base, depth) else { return best };
        for fact in self.facts(base) {
            for (side, own, other) in fact.sides_with(base).filter(|side| side.2.base.is_some()) {
                let (next, step) = match (fact.relation, side) {
                    (Relation::Equal, _) => (other.plus(x.offset.wrapping_sub(own.offset), ty), 0),
                    (Relation::Less | Relation::AtMost, 0)
                        if let Some(distance) = self.distance(x, own, ty) =>
                    {
                        let apart = self.difference(other, own, ty).map_or(0, |range| range.0);
                        (
                            other,
                            distance
                                + i128::from(apart.max((fact.relation == Relation::Less).into())),
                        )
                    }
                    _ => continue,
                };
                best = best.max(step + self.gap(next, y, ty, depth - 1));
            }
        }
        if best == 0 && self.differ(x, y, ty) { 1 } else { best }
    }

    /// `y` less `x`, which have one term, if that is the same whatever value it has.
    fn distance(&mut self, x: Sum, y: Sum, ty: Type) -> Option<i128> {
        let (step, most) = (y.offset.wrapping_sub(x.offset) & mask(ty), mask(ty));
        if step == 0 {
            return Some(0);
        }
        let (from, to) = (self.range(x, ty, DEPTH), self.range(y, ty, DEPTH));
        let (never_wraps, always_wraps) =
            (from.1 <= most - step || to.0 >= step, from.0 > most - step || to.1 < step);
        match (never_wraps, always_wraps) {
            (true, _) => Some(step.into()),
            (_, true) => Some(i128::from(step) - i128::from(most) - 1),
            _ => None,
        }
    }

    /// The range of `x` less `y`, as it wraps, if the function computes the difference of their terms.
    fn difference(&mut self, x: Sum, y: Sum, ty: Type) -> Option<Span> {
        let base = Some(self.known.difference(x.base?, y.base?)?);
        Some(self.range(Sum { base, offset: 0 }.plus(x.offset.wrapping_sub(y.offset), ty), ty, 1))
    }

    fn differ(&mut self, x: Sum, y: Sum, ty: Type) -> bool {
        let (Some(base), x, y) = (if x.base.is_some() { (x.base, x, y) } else { (y.base, y, x) })
        else {
            return x != y;
        };
        let is_said = |fact: &Fact| {
            fact.relation == Relation::Differs
                && fact
                    .sides_with(base)
                    .any(|(_, own, other)| other.plus(x.offset.wrapping_sub(own.offset), ty) == y)
        };
        self.facts(base).iter().any(is_said)
            || [(x, y), (y, x)]
                .into_iter()
                .any(|(a, b)| self.difference(a, b, ty).is_some_and(|range| range.0 > 0))
    }

    fn range(&mut self, x: Sum, ty: Type, depth: u32) -> Span {
        let most = mask(ty);
        let Some(base) = x.base else { return (x.offset, x.offset) };
        let Some(depth) = depth.checked_sub(1) else { return (0, most) };
        let turn = |(first, last): Span, by: u64| {
            (first.wrapping_add(by) & most, last.wrapping_add(by) & most)
        };
        let mut arcs = SmallVec::<[Span; 8]>::new();
        arcs.extend(self.range_of_operation(base, ty, depth).map(|own| turn(own, x.offset)));
        for fact in self.facts(base) {
            for (side, own, other) in fact.sides_with(base) {
                let (low, high) = self.range(other, ty, depth.min(1));
                let allowed = match (fact.relation, side) {
                    (Relation::Less, 0) => (0, high.saturating_sub(1)),
                    (Relation::Less, _) => (low.min(most - 1) + 1, most),
                    (Relation::AtMost, 0) => (0, high),
                    (Relation::AtMost, _) => (low, most),
                    (Relation::Equal, _) => (low, high),
                    (Relation::Differs, _) if low == high => {
                        (low.wrapping_add(1), low.wrapping_sub(1))
                    }
                    (Relation::Differs, _) => continue,
                };
                arcs.push(turn(allowed, x.offset.wrapping_sub(own.offset)));
            }
        }
        // An arc that wraps says more once the others have cut off one of its ends.
        arcs.iter().chain(&arcs).fold((0, most), |span, &arc| intersect(span, arc))
    }

    /// The range of `term`, if that follows from those of its operands.
    fn range_of_operation(&mut self, term: Term, ty: Type, depth: u32) -> Option<Span> {
        use Opcode::*;
        let known = self.known;
        let mut of = |x: Term| {
            is_word(known.ty(x)).then(|| self.range(Sum::of(known, x), known.ty(x), depth))
        };
        let (low, high) = match known.shape(term) {
            Shape::Unary(Uextend | Ireduce, x) => of(x)?,
            Shape::Unary(Sextend, x) => of(x).filter(|range| range.1 <= mask(known.ty(x)) / 2)?,
            Shape::Binary(opcode @ (Iadd | Imul | Ishl | Ushr), x, y) => {
                let (a, b) = (of(x)?, of(y)?);
                let amount = (b.0 == b.1).then(|| b.0 % u64::from(ty.bits()));
                match opcode {
                    Iadd => (a.0.checked_add(b.0)?, a.1.checked_add(b.1)?),
                    Imul => (a.0.checked_mul(b.0)?, a.1.checked_mul(b.1)?),
                    Ishl => (a.0.checked_mul(1 << amount?)?, a.1.checked_mul(1 << amount?)?),
                    _ => (a.0 >> amount?, a.1 >> amount?),
                }
            }
            _ => return None,
        };
        (high <= mask(ty)).then_some((low, high))
    }
}

/// A span that holds all that `span` and `arc` share. If they share nothing, no path gets here.
fn intersect(span @ (low, high): Span, (first, last): Span) -> Span {
    let wraps = first > last;
    let new_low = if !wraps || low > last { low.max(first) } else { low };
    let new_high = if !wraps || high < first { high.min(last) } else { high };
    if new_low <= new_high { (new_low, new_high) } else { span }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edit::fold::holds;
    use cranelift_codegen::ir::types::I8;

    /// Terms 0 and 1 are variables, and after them come the constants, and their sums with each.
    struct Known(alloc::vec::Vec<Fact>);

    const CONSTANTS: [u64; 7] = [0, 1, 2, 9, 127, 128, 255];
    const TERMS: u64 = 2 + 3 * CONSTANTS.len() as u64;

    impl Terms for Known {
        fn shape(&self, term: Term) -> Shape {
            let Some(index) = term.as_u32().checked_sub(2) else { return Shape::Other };
            match index % 3 {
                2 => Shape::Constant(CONSTANTS[index as usize / 3]),
                variable => Shape::Binary(
                    Opcode::Iadd,
                    Term::from_u32(variable),
                    Term::from_u32(index / 3 * 3 + 4),
                ),
            }
        }

        fn ty(&self, _: Term) -> Type {
            I8
        }
    }

    impl Knowledge for Known {
        fn about(&self, term: Term) -> impl Iterator<Item = Fact> {
            self.0.iter().copied().filter(move |fact| fact.sides_with(term).next().is_some())
        }
    }

    fn value(term: Term, variables: [u64; 2]) -> u64 {
        match Known(Default::default()).shape(term) {
            Shape::Constant(bits) => bits,
            Shape::Binary(_, x, y) => (value(x, variables) + value(y, variables)) & 0xff,
            _ => variables[term.as_u32() as usize],
        }
    }

    #[test]
    fn what_is_decided_holds_for_every_pair_of_bytes() {
        let (mut state, mut decided) = (1u64, 0);
        let mut below = |limit: u64| {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            (state >> 33) % limit
        };
        for _ in 0..1500 {
            let comparisons = [(); 4].map(|()| {
                let [x, y] = [(); 2].map(|()| Term::from_u32(below(TERMS) as u32));
                (IntCC::all()[below(10) as usize], x, y)
            });
            let none = Known(Default::default());
            let [goal, facts @ ..] = comparisons
                .map(|(condition, x, y)| Fact::new(&none, condition, x, Some(y)).unwrap());
            let Some(answer) = decide(&Known(facts.into()), goal) else { continue };
            decided += 1;
            for variables in (0..1 << 16).map(|both| [both >> 8, both & 0xff]) {
                let is_true = |&(condition, x, y): &(IntCC, Term, Term)| {
                    holds(condition, I8, value(x, variables), value(y, variables))
                };
                assert!(
                    is_true(&comparisons[0]) == answer || !comparisons[1..].iter().all(is_true),
                    "{comparisons:?} at {variables:?}"
                );
            }
        }
        assert!(decided > 300, "only {decided} were decided");
    }
}
