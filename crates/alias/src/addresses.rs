//! Addresses as linear sums: `base + offset`, where the base is a few scaled atoms.
//!
//! All arithmetic is modulo the pointer width, as CLIF's is. An extension is never looked
//! through, because `uextend(i + 4)` is not `uextend(i) + 4`; it becomes an atom that remembers
//! the 4. Each term is decomposed once, without recursion, and a sum of more than
//! [`MAX_SUMMANDS`] atoms is itself one atom, so the cost is linear.

use crate::{Base, Class, Location, Object, Oracle, Shape, Term, Terms, upper_bound};
use alloc::vec::Vec;
use cranelift_codegen::ir::{GlobalValue, Opcode, StackSlot};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use memssa_ir::{Map, Size, recycle};
use smallvec::SmallVec;

const MAX_SUMMANDS: usize = 4;
/// A term that never exceeds this is no pointer, and no pointer's negation.
const MAX_INDEX: u64 = i32::MAX as u64;
/// The first page is never mapped.
const LEAST_ADDRESS: i64 = 4096;

/// An address, decomposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The symbolic part.
    pub base: Base,
    /// The constant part.
    pub offset: i64,
}

/// A value that is not a sum.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Atom {
    /// A term that we do not look into.
    Term(Term),
    /// `term + bias`, computed in `bits` bits and then extended.
    #[expect(missing_docs)]
    Extended { term: Term, bias: u32, bits: u8, signed: bool },
    /// The start of a slot.
    Slot(StackSlot),
    /// The start of a symbol: a global value that names it, less that value's own offset.
    Symbol(GlobalValue, i64),
}

/// Atoms, each named by the base that is that atom alone, with their coefficients. Sorted.
pub(crate) type Sum = SmallVec<[(Base, i64); MAX_SUMMANDS]>;

/// Two sums combined.
type Difference = SmallVec<[(Base, i64); 2 * MAX_SUMMANDS]>;

pub(crate) struct BaseData {
    /// Set if this base is one atom with coefficient 1.
    pub atom: Option<Atom>,
    /// The greatest value of that atom.
    pub most: u64,
    /// Where its summands are in `Addresses::summands`.
    start: u32,
    len: u8,
    object: Object,
}

/// The decomposed addresses of one table of [`Terms`].
#[derive(Default)]
pub struct Addresses {
    known: SecondaryMap<Term, Option<Address>>,
    /// The keys of `known`, so that clearing costs no more than filling did.
    decomposed: Vec<Term>,
    pub(crate) bases: PrimaryMap<Base, BaseData>,
    summands: Vec<(Base, i64)>,
    atoms: Map<Atom, Base>,
    sums: Map<Sum, Base>,
    pending: Vec<Term>,
}

impl Addresses {
    /// Forgets everything.
    pub fn clear(&mut self) {
        self.decomposed.drain(..).for_each(|term| self.known[term] = None);
        self.bases.clear();
        self.summands.clear();
        recycle(&mut self.atoms);
        recycle(&mut self.sums);
        self.bases.push(BaseData {
            atom: None,
            most: 0,
            start: 0,
            len: 0,
            object: Object::Unknown,
        });
    }

    /// Decomposes `term`.
    #[inline]
    pub fn of(&mut self, oracle: Oracle<'_>, terms: &impl Terms, term: Term) -> Address {
        match self.known[term] {
            Some(address) => address,
            None => self.decompose(oracle, terms, term),
        }
    }

    /// The `size` bytes at `address`, for an access that claims `class`.
    #[inline]
    pub fn locate(
        &self,

        oracle: Oracle<'_>,
        address: Address,
        size: Size,
        class: Class,
    ) -> Location {
        let Address { base, offset } = address;
        let offset = oracle.target().wrap(offset);
        let data = &self.bases[base];
        let is_constant = data.atom.is_some() && size != Size::ANYWHERE;
        let object = match (class, data.object) {
            (Class::Private(slot), _) => Object::Slot(slot),
            (_, Object::Slot(_) | Object::Symbol(_)) if !is_constant && is_pointer(offset) => {
                Object::Unknown
            }
            (_, Object::Slot(slot)) => {
                let end = offset.saturating_add(size.bytes().unwrap_or(0).into());
                let inside = match is_constant {
                    true => offset >= 0 && end <= oracle.func.sized_stack_slots[slot].size.into(),
                    false => !oracle.escapes.is_subtracted(slot),
                };
                if inside { data.object } else { Object::Unknown }
            }
            (_, Object::Symbol(_)) if is_constant && offset < 0 => Object::Outside,
            // An argument plus a variable can be a slot: `p + (slot - p)`.
            (_, Object::Outside) if !is_constant => Object::Unknown,
            (_, object) => object,
        };
        Location { base, offset, size, class, object }
    }

    /// The atoms of `base`, with their coefficients.
    pub fn summands(&self, base: Base) -> impl Iterator<Item = (Atom, i64)> + '_ {
        self.sum(base).iter().filter_map(|&(atom, scale)| Some((self.bases[atom].atom?, scale)))
    }

    /// If `location` is in a constant symbol, its bytes where they are known.
    #[inline]
    pub fn constant<'a>(
        &self,
        oracle: Oracle<'a>,
        location: &Location,
    ) -> Option<Option<&'a [u8]>> {
        if !oracle.symbols.has_constants() || self.has_difference(location.base) {
            return None;
        }
        let mut named = self
            .summands(location.base)
            .filter(|(atom, _)| matches!(atom, Atom::Slot(_) | Atom::Symbol(..)));
        let (Some((Atom::Symbol(symbol, _), 1)), None) = (named.next(), named.next()) else {
            return None;
        };
        let constant = oracle.symbols.constant(symbol)?;
        if self.bases[location.base].atom.is_none() {
            return (!is_pointer(location.offset)).then_some(None);
        }
        let offset = u64::try_from(location.offset).ok()?;
        Some(location.size.bytes().and_then(|size| constant.bytes(offset, size as usize)))
    }

    /// Whether `base` may hold a difference of two pointers, which points into neither's object.
    pub fn has_difference(&self, base: Base) -> bool {
        subtracts_pointer(&self.bases, self.sum(base))
    }

    /// The terms that `base` is computed from.
    #[inline]
    pub fn leaves(&self, base: Base) -> impl Iterator<Item = Term> + '_ {
        self.sum(base).iter().filter_map(|&(atom, _)| match self.bases[atom].atom {
            Some(Atom::Term(term) | Atom::Extended { term, .. }) => Some(term),
            _ => None,
        })
    }

    /// Replaces leaves of `base`, all at once. Gives `None` if the result has too many atoms, or one cancels.
    pub fn substitute(
        &mut self,
        oracle: Oracle<'_>,
        terms: &impl Terms,
        base: Base,
        replacements: &[(Term, Term)],
    ) -> Option<Address> {
        let replace = |old| replacements.iter().find(|pair| pair.0 == old).map(|pair| pair.1);
        let mut total = Address { base: Base::ZERO, offset: 0 };
        for (atom, scale) in Sum::from_slice(self.sum(base)) {
            let mut part = Address { base: atom, offset: 0 };
            match self.bases[atom].atom {
                Some(Atom::Term(old)) => {
                    if let Some(new) = replace(old) {
                        part = self.of(oracle, terms, new);
                    }
                }
                Some(Atom::Extended { term: old, bias, signed, .. }) => {
                    if let Some(new) = replace(old) {
                        part = self.extended(oracle, terms, new, bias, signed);
                    }
                }
                _ => {}
            }
            total = self.add(oracle, total, part, scale)?;
        }
        Some(total)
    }

    #[inline]
    pub(crate) fn sum(&self, base: Base) -> &[(Base, i64)] {
        let data = &self.bases[base];
        &self.summands[data.start as usize..][..data.len.into()]
    }

    fn decompose(&mut self, oracle: Oracle<'_>, terms: &impl Terms, root: Term) -> Address {
        let mut term = root;
        loop {
            match self.step(oracle, terms, term) {
                Err(operand) => {
                    self.pending.push(term);
                    term = operand;
                }
                Ok(address) => {
                    self.known[term] = Some(address);
                    self.decomposed.push(term);
                    let Some(user) = self.pending.pop() else { return address };
                    term = user;
                }
            }
        }
    }

    /// Decomposes `term`, or names an operand that must be decomposed first.
    fn step(
        &mut self,
        oracle: Oracle<'_>,
        terms: &impl Terms,
        term: Term,
    ) -> Result<Address, Term> {
        let target = oracle.target();
        let zero = Address { base: Base::ZERO, offset: 0 };
        let operand = |this: &Self, term| this.known[term].ok_or(term);
        let constant = |term| match terms.shape(term) {
            Shape::Constant(bits) => Some(bits as i64),
            _ => None,
        };
        let shape = if terms.ty(term) == target.pointer { terms.shape(term) } else { Shape::Other };
        let sum = match shape {
            Shape::Constant(bits) => Some(Address { offset: target.wrap(bits as i64), ..zero }),
            Shape::Slot(slot, offset) => {
                let base = self.atom(Atom::Slot(slot), Object::Slot(slot), u64::MAX);
                Some(Address { base, offset: offset.into() })
            }
            Shape::Symbol(value) => oracle.symbols.get(value).map(|symbol| {
                let object = match oracle.symbols.is_distinct(symbol.first) {
                    true => Object::Symbol(symbol.first.as_u32()),
                    false => Object::Outside,
                };
                let base =
                    self.atom(Atom::Symbol(symbol.first, symbol.first_offset), object, u64::MAX);
                Address { base, offset: target.wrap(symbol.offset) }
            }),
            Shape::Unary(opcode @ (Opcode::Uextend | Opcode::Sextend), narrow) => {
                Some(self.extended(oracle, terms, narrow, 0, opcode == Opcode::Sextend))
            }
            Shape::Unary(Opcode::Ineg, x) => self.add(oracle, zero, operand(self, x)?, -1),
            Shape::Unary(Opcode::Bnot, x) => {
                self.add(oracle, Address { offset: -1, ..zero }, operand(self, x)?, -1)
            }
            Shape::Binary(opcode @ (Opcode::Iadd | Opcode::Isub), x, y) => {
                let sign = if opcode == Opcode::Iadd { 1 } else { -1 };
                self.add(oracle, operand(self, x)?, operand(self, y)?, sign)
            }
            Shape::Binary(Opcode::Imul, x, y) => match (constant(x), constant(y)) {
                (_, Some(scale)) => self.add(oracle, zero, operand(self, x)?, scale),
                (Some(scale), _) => self.add(oracle, zero, operand(self, y)?, scale),
                _ => None,
            },
            Shape::Binary(Opcode::Ishl, x, y) => match constant(y) {
                Some(amount) => {
                    let scale = 1 << (amount & i64::from(target.pointer.bits() - 1));
                    self.add(oracle, zero, operand(self, x)?, scale)
                }
                None => None,
            },
            _ => None,
        };
        Ok(sum.unwrap_or_else(|| {
            let object = if shape == Shape::Argument { Object::Outside } else { Object::Unknown };
            let most = match shape {
                Shape::Unary(..) | Shape::Binary(..) => upper_bound(terms, term),
                _ => u64::MAX,
            };
            Address { base: self.new_atom(Atom::Term(term), object, most), offset: 0 }
        }))
    }

    /// The extension of `term + bias` to the pointer width.
    fn extended(
        &mut self,
        oracle: Oracle<'_>,
        terms: &impl Terms,
        mut term: Term,
        mut bias: u32,
        signed: bool,
    ) -> Address {
        let bits = terms.ty(term).bits();
        let unused = 32 - bits;
        // A longer chain of constants is rare, and following it would not be linear.
        for _ in 0..4 {
            let Shape::Binary(opcode, x, y) = terms.shape(term) else { break };
            (term, bias) = match (opcode, terms.shape(x), terms.shape(y)) {
                (Opcode::Iadd, _, Shape::Constant(n)) => (x, bias.wrapping_add(n as u32)),
                (Opcode::Iadd, Shape::Constant(n), _) => (y, bias.wrapping_add(n as u32)),
                (Opcode::Isub, _, Shape::Constant(n)) => (x, bias.wrapping_sub(n as u32)),
                _ => break,
            };
        }
        if let Shape::Constant(n) = terms.shape(term) {
            let top = bias.wrapping_add(n as u32) << unused;
            let offset =
                if signed { i64::from(top as i32 >> unused) } else { (top >> unused).into() };
            return Address { base: Base::ZERO, offset: oracle.target().wrap(offset) };
        }
        let all = u32::MAX >> unused;
        let bias = bias & all;
        let narrow = (upper_bound(terms, term) + u64::from(bias)).min(all.into());
        let most = if signed && narrow > u64::from(all / 2) { u64::MAX } else { narrow };
        let atom = Atom::Extended { term, bias, bits: bits as u8, signed };
        Address { base: self.atom(atom, Object::Unknown, most), offset: 0 }
    }

    /// `a + scale * b`, unless a term cancels: `p + (q - p)` is derived from `p`, and `q` is not.
    fn add(&mut self, oracle: Oracle<'_>, a: Address, b: Address, scale: i64) -> Option<Address> {
        let offset = oracle.target().wrap(a.offset.wrapping_add(b.offset.wrapping_mul(scale)));
        let base = match (a.base, b.base, scale) {
            (base, Base::ZERO, _) | (Base::ZERO, base, 1) => base,
            _ => {
                let sum = self.combine(oracle, a.base, b.base, scale);
                let is_lost = |&(atom, _): &(Base, i64)| {
                    matches!(self.bases[atom].atom, Some(Atom::Term(_)))
                        && !sum.iter().any(|kept| kept.0 == atom)
                };
                if self.sum(a.base).iter().any(is_lost) {
                    return None;
                }
                self.intern(Sum::from_slice(Some(&sum[..]).filter(|s| s.len() <= MAX_SUMMANDS)?))
            }
        };
        Some(Address { base, offset })
    }

    /// The summands of `a + scale * b`.
    pub(crate) fn combine(&self, oracle: Oracle<'_>, a: Base, b: Base, scale: i64) -> Difference {
        let mut sum = Difference::from_slice(self.sum(a));
        for &(atom, coefficient) in self.sum(b) {
            let more = coefficient.wrapping_mul(scale);
            let at = sum.iter().take_while(|summand| summand.0 < atom).count();
            match sum.get_mut(at) {
                Some((same, total)) if *same == atom => *total = total.wrapping_add(more),
                _ => sum.insert(at, (atom, more)),
            }
            sum[at].1 = oracle.target().wrap(sum[at].1);
            if sum[at].1 == 0 {
                sum.remove(at);
            }
        }
        sum
    }

    fn intern(&mut self, sum: Sum) -> Base {
        match sum[..] {
            [] => return Base::ZERO,
            [(atom, 1)] => return atom,
            _ => {}
        }
        *self.sums.entry(sum).or_insert_with_key(|sum| {
            let mut named = sum.iter().filter(|(atom, _)| {
                matches!(self.bases[*atom].atom, Some(Atom::Slot(_) | Atom::Symbol(..)))
            });
            // In `out + (buffer - p)` the buffer only lends a length.
            let subtracts_pointer = subtracts_pointer(&self.bases, sum);
            let object = match (named.next(), named.next()) {
                (Some(&(atom, 1)), None) if !subtracts_pointer => self.bases[atom].object,
                _ => Object::Unknown,
            };
            let (start, len) = (self.summands.len() as u32, sum.len() as u8);
            self.summands.extend_from_slice(sum);
            self.bases.push(BaseData { atom: None, most: u64::MAX, start, len, object })
        })
    }

    fn atom(&mut self, atom: Atom, object: Object, most: u64) -> Base {
        let next = self.bases.next_key();
        let base = *self.atoms.entry(atom).or_insert(next);
        if base == next { self.new_atom(atom, object, most) } else { base }
    }

    fn new_atom(&mut self, atom: Atom, object: Object, most: u64) -> Base {
        let start = self.summands.len() as u32;
        let base = self.bases.push(BaseData { atom: Some(atom), most, start, len: 1, object });
        self.summands.push((base, 1));
        base
    }
}

/// Whether `sum` may take away some multiple of an address. Beside a slot or a symbol, a whole word
/// may be the negation of a pointer, however that was spelt, and any other wide term a second pointer.
fn subtracts_pointer(bases: &PrimaryMap<Base, BaseData>, sum: &[(Base, i64)]) -> bool {
    let (mut has_name, mut has_word, mut wide) = (false, false, 0);
    for &(atom, scale) in sum {
        let BaseData { atom, most, .. } = bases[atom];
        let is_word = !matches!(atom, Some(Atom::Extended { .. }));
        match atom {
            _ if is_word && scale < 0 => return true,
            Some(Atom::Slot(_) | Atom::Symbol(..)) => has_name = true,
            _ if most.saturating_mul(scale.unsigned_abs()) <= MAX_INDEX => {}
            _ => (has_word, wide) = (has_word || is_word, wide + 1),
        }
    }
    has_name && has_word && wide > 1
}

/// Whether the constant part of an address may be a pointer, to which the rest only lends a length,
/// or a pointer's negation, which makes a length of the rest.
pub(crate) fn is_pointer(offset: i64) -> bool {
    offset > MAX_INDEX as i64 || offset <= -LEAST_ADDRESS
}
