//! Numbers: interned expressions.
//!
//! An expression means the same wherever it is met, so the table only grows. A trial pass that is
//! undone leaves expressions behind, but nothing that claims a value equals one.

use alloc::vec::Vec;
use core::hash::BuildHasher;
use cranelift_codegen::ir::{
    AliasRegion, Endianness, GlobalValue, Opcode, StackSlot, Type, Value, types,
};
use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use memssa_alias::{Address, Base, Term};
use memssa_ir::{Target, is_word};
use memssa_ssa::Access;
use rustc_hash::FxBuildHasher;

const SMALL: usize = 32;

/// Up to three operands; the rest are reserved values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operands([Term; 3]);

impl Operands {
    #[inline]
    pub fn new(operands: &[Term]) -> Self {
        Self(core::array::from_fn(|at| operands.get(at).copied().unwrap_or(Term::reserved_value())))
    }

    #[inline]
    pub fn get(&self) -> &[Term] {
        &self.0[..self.0.iter().take_while(|operand| !operand.is_reserved_value()).count()]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A value that equals nothing else we know of.
    Opaque(Value),
    /// The result or exception that a `try_call` passes to this parameter. It is not the
    /// parameter's own number, which on a back edge means the value from the iteration before.
    Passed(Value),
    /// The low and high halves of its bits.
    Constant(u64, u64),
    Slot(StackSlot, i32),
    Symbol(GlobalValue),
    /// An instruction's first result. The number is its immediate, whatever kind it has.
    Op(Opcode, u32, Operands),
    /// A later result of the operation or call.
    Result(Term, u16),
    /// A list, for the arguments of a call.
    Pair(Term, Term),
    /// What the bytes at an address hold in a class of states. With no class, they never change.
    Load(Base, i64, Endianness, PackedOption<Term>),
    /// A memory state that equals nothing else we know of.
    State(Access),
    /// The state made by a store at an address, from the state before and the value. A query may
    /// be answered from any state of a class, so its stores must all claim the same region.
    Store(Base, i64, Endianness, PackedOption<AliasRegion>, [Term; 2]),
}

#[derive(Clone, Copy)]
pub struct Data {
    pub expr: Expr,
    pub ty: Type,
    /// It has been loaded or stored, so storing it may change nothing.
    pub was_in_memory: bool,
    /// If it is an integer of at most 64 bits, all but this many of its low bits are zero.
    pub width: u8,
    /// No block that it depends on comes later in the order.
    pub position: u32,
}

impl Data {
    #[inline(always)]
    fn new(expr: Expr, ty: Type, position: u32) -> Self {
        let width = match (expr, ty) {
            (Expr::Constant(bits, _), _) => 64 - bits.leading_zeros() as u8,
            (_, types::I8) => 8,
            (_, types::I16) => 16,
            (_, types::I32) => 32,
            _ => 64,
        };
        Self { expr, ty, was_in_memory: false, width, position }
    }
}

#[derive(Default)]
pub struct Table {
    /// The machine, which has to be able to make whatever is folded.
    pub target: Target,
    /// Set whenever a rule finds a cheaper way to compute something.
    pub has_simplified: bool,
    /// How many rules are making their results.
    pub nesting: u32,
    terms: PrimaryMap<Term, Data>,
    interned: HashTable<Term>,
    in_memory: Vec<Term>,
    /// By width and value.
    small: [[PackedOption<Term>; SMALL]; 4],
    slots: SecondaryMap<StackSlot, PackedOption<Term>>,
    opaque_values: SecondaryMap<Value, PackedOption<Term>>,
    opaque_states: SecondaryMap<Access, PackedOption<Term>>,
}

impl core::ops::Index<Term> for Table {
    type Output = Data;

    #[inline]
    fn index(&self, term: Term) -> &Data {
        &self.terms[term]
    }
}

#[inline]
fn hash(expr: &Expr, ty: Type) -> u64 {
    FxBuildHasher.hash_one((expr, ty))
}

impl Table {
    /// Empties the table, for a function with this many values and memory states.
    pub fn clear(&mut self, values: usize, states: usize) {
        self.terms.clear();
        self.terms.reserve(values + states);
        self.in_memory.clear();
        self.small = Default::default();
        self.slots.clear();
        self.opaque_values.clear();
        self.opaque_values.resize(values);
        self.opaque_states.clear();
        self.opaque_states.resize(states);
        if self.interned.capacity() > 4096 && self.interned.capacity() > 32 * values {
            self.interned = HashTable::new();
        }
        self.interned.clear();
        self.interned.reserve(values, |_| 0);
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// The number of `expr`, which depends on no block after `position`.
    #[inline]
    pub fn intern(&mut self, expr: Expr, ty: Type, position: u32) -> Term {
        let terms = &mut self.terms;
        let is_same = |&term: &Term| terms[term].expr == expr && terms[term].ty == ty;
        let rehash = |&term: &Term| hash(&terms[term].expr, terms[term].ty);
        match self.interned.entry(hash(&expr, ty), is_same, rehash) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(terms.push(Data::new(expr, ty, position))).get(),
        }
    }

    /// The number of a constant with no bits beyond its type's.
    #[inline]
    pub fn intern_constant(&mut self, bits: u128, ty: Type) -> Term {
        match is_word(ty) {
            true => self.word(ty, bits as u64),
            false => self.large(bits, ty),
        }
    }

    #[inline(never)]
    fn large(&mut self, bits: u128, ty: Type) -> Term {
        self.intern(Expr::Constant(bits as u64, (bits >> 64) as u64), ty, 0)
    }

    /// The number of a slot's address. Most are of its start, and skip the hash table.
    #[inline]
    pub fn slot(&mut self, slot: StackSlot, offset: i32, ty: Type) -> Term {
        let expr = Expr::Slot(slot, offset);
        if offset != 0 || ty != types::I64 {
            return self.intern(expr, ty, 0);
        }
        Self::own(&mut self.terms, &mut self.slots[slot], Data::new(expr, ty, 0))
    }

    /// The number of an `iconst`. A third of all instructions make a small one, so those skip the hash table too.
    #[inline(always)]
    pub fn word(&mut self, ty: Type, bits: u64) -> Term {
        let expr = Expr::Constant(bits, 0);
        if bits >= SMALL as u64 {
            return self.large(bits.into(), ty);
        }
        let known = &mut self.small[ty.log2_lane_bits() as usize - 3][bits as usize];
        Self::own(&mut self.terms, known, Data::new(expr, ty, 0))
    }

    #[inline]
    pub fn find(&self, expr: Expr, ty: Type) -> Option<Term> {
        let is_same = |&term: &Term| self[term].expr == expr && self[term].ty == ty;
        self.interned.find(hash(&expr, ty), is_same).copied()
    }

    /// An operation, exactly as given.
    #[inline]
    pub fn operation(
        &mut self,
        opcode: Opcode,
        ty: Type,
        operands: &[Term],
        immediate: u32,
    ) -> Term {
        let position =
            operands.iter().fold(0, |latest, &operand| latest.max(self[operand].position));
        let term = self.intern(Expr::Op(opcode, immediate, Operands::new(operands)), ty, position);
        if is_word(ty)
            && let Some(width) = self.width_of(opcode, ty, operands)
        {
            self.terms[term].width = self[term].width.min(width);
        }
        term
    }

    /// How many bits the result of an operation can need, if its operands say.
    #[inline]
    fn width_of(&self, opcode: Opcode, ty: Type, operands: &[Term]) -> Option<u8> {
        let of = |index: usize| self[operands[index]].width;
        let amount = || self.int(operands[1]).map(|bits| bits as u8 & (ty.bits() as u8 - 1));
        Some(match opcode {
            Opcode::Icmp | Opcode::Fcmp => 1,
            Opcode::Uextend => of(0),
            Opcode::Ireduce if is_word(self[operands[0]].ty) => of(0),
            Opcode::Band | Opcode::Umin => of(0).min(of(1)),
            Opcode::Bor | Opcode::Bxor | Opcode::Umax => of(0).max(of(1)),
            Opcode::Select => of(1).max(of(2)),
            Opcode::Iadd => of(0).max(of(1)) + 1,
            Opcode::Imul => of(0) + of(1),
            Opcode::Ishl => of(0) + amount()?,
            Opcode::Ushr => of(0).saturating_sub(amount().unwrap_or(0)),
            Opcode::Clz | Opcode::Ctz | Opcode::Popcnt => 7,
            _ => return None,
        })
    }

    pub fn pair(&mut self, a: Term, b: Term) -> Term {
        self.intern(Expr::Pair(a, b), types::INVALID, self[a].position.max(self[b].position))
    }

    /// `value` in a class of its own.
    #[inline]
    pub fn opaque(&mut self, value: Value, ty: Type, position: u32) -> Term {
        let data = Data::new(Expr::Opaque(value), ty, position);
        Self::own(&mut self.terms, &mut self.opaque_values[value], data)
    }

    /// `state` in a class of its own.
    #[inline]
    pub fn opaque_state(&mut self, state: Access, position: u32) -> Term {
        let data = Data::new(Expr::State(state), types::INVALID, position);
        Self::own(&mut self.terms, &mut self.opaque_states[state], data)
    }

    #[inline]
    fn own(terms: &mut PrimaryMap<Term, Data>, known: &mut PackedOption<Term>, data: Data) -> Term {
        if known.is_none() {
            *known = terms.push(data).into();
        }
        known.unwrap()
    }

    /// Notes that `term` is in memory, and says whether it ever was before.
    #[inline]
    pub fn put_in_memory(&mut self, term: Term) -> bool {
        let was = core::mem::replace(&mut self.terms[term].was_in_memory, true);
        if !was {
            self.in_memory.push(term);
        }
        was
    }

    /// How many numbers have been put in memory.
    pub fn count_in_memory(&self) -> usize {
        self.in_memory.len()
    }

    /// Forgets that any but the first `count` have.
    pub fn keep_in_memory(&mut self, count: usize) {
        self.in_memory.drain(count..).for_each(|term| self.terms[term].was_in_memory = false);
    }

    /// The bits of `term`, if it is a constant.
    #[inline]
    pub fn bits(&self, term: Term) -> Option<u128> {
        match self[term].expr {
            Expr::Constant(low, high) => Some(u128::from(high) << 64 | u128::from(low)),
            _ => None,
        }
    }

    /// The value of `term`, zero-extended, if it is a constant integer of at most 64 bits.
    #[inline]
    pub fn int(&self, term: Term) -> Option<u64> {
        match self[term] {
            Data { expr: Expr::Constant(low, _), ty, .. } if is_word(ty) => Some(low),
            _ => None,
        }
    }

    /// The opcode and operands of `term`, if it is an operation.
    #[inline]
    pub fn parts(&self, term: Term) -> Option<(Opcode, [Term; 3])> {
        match self[term].expr {
            Expr::Op(opcode, _, Operands(operands)) => Some((opcode, operands)),
            _ => None,
        }
    }
}

impl Expr {
    pub fn load(address: Address, order: Endianness, class: Option<Term>) -> Self {
        Self::Load(address.base, address.offset, order, class.into())
    }
}
