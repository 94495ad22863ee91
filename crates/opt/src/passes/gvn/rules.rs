//! The identities of integers of at most 64 bits, one to a line.
//!
//! A rule gives a number that is cheaper to compute, or more canonical, than the operation that it
//! is asked about. What it makes is simplified in turn, to a fixed depth.
//! None regroups a sum of two variables: which of them is the
//! pointer would be lost.

use super::table::Table;
use crate::edit::divide::divide;
use crate::edit::emit::Emit;
use Shape::*;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Type, types};
use memssa_alias::Term;
use memssa_ir::{BackEnd, is_word, mask, signed};

/// The outermost operation of a number, for matching.
#[derive(Clone, Copy)]
enum Shape {
    Constant(u64),
    Unary(Opcode, Term),
    /// An operation whose second operand is a constant. The amount of a shift has been masked.
    With(Opcode, Term, u64),
    Binary(Opcode, Term, Term),
    Other,
}

#[inline]
fn shape(t: &Table, term: Term) -> Shape {
    let Some((opcode, [x, y, _])) = t.parts(term) else {
        return t.int(term).map_or(Other, Constant);
    };
    match opcode {
        Uextend | Sextend | Ireduce | Ineg | Bnot if is_word(t[x].ty) => Unary(opcode, x),
        Ishl | Ushr | Sshr if let Some(c) = t.int(y) => {
            With(opcode, x, c % u64::from(t[term].ty.bits()))
        }
        Iadd | Isub | Imul | Band | Bor | Bxor => {
            t.int(y).map_or(Binary(opcode, x, y), |c| With(opcode, x, c))
        }
        _ => Other,
    }
}

/// `opcode` on `x` and the constant `c`.
fn with(t: &mut Table, opcode: Opcode, x: Term, c: u64) -> Term {
    let ty = t[x].ty;
    let c = t.constant(ty, c.into());
    t.op(opcode, ty, &[x, c], 0)
}

/// The greatest value that `x` can have, read as unsigned.
fn most(t: &Table, x: Term) -> u64 {
    u64::MAX.unbounded_shr(64 - u32::from(t[x].width))
}

fn is_positive(t: &Table, x: Term) -> bool {
    u32::from(t[x].width) < t[x].ty.bits()
}

/// `opcode` on `x` and the constant `c`, which is zero-extended.
#[inline]
#[rustfmt::skip]
pub fn with_constant(t: &mut Table, opcode: Opcode, ty: Type, x: Term, c: u64) -> Option<Term> {
    let (bits, ones) = (u64::from(ty.bits()), mask(ty));
    let c = if matches!(opcode, Ishl | Ushr | Sshr | Rotl | Rotr) { c % bits } else { c };
    Some(match (opcode, shape(t, x), c) {
        (Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr | Rotl | Rotr, _, 0) => x,
        (Imul | Udiv | Sdiv, _, 1) => x,
        (Imul, _, 0) => t.constant(ty, 0),

        // One spelling for every sum with a constant, however it was reached.
        (Isub, ..) => with(t, Iadd, x, c.wrapping_neg()),
        (Iadd, With(Iadd, y, b), _) => with(t, Iadd, y, b.wrapping_add(c)),

        (Imul, ..) if c.is_power_of_two() => with(t, Ishl, x, c.ilog2().into()),
        (Imul, ..) if c == ones => t.op(Ineg, ty, &[x], 0),
        (Imul, With(Imul, y, b), _) => with(t, Imul, y, b.wrapping_mul(c)),
        (Imul, With(Ishl, y, b), _) => with(t, Imul, y, c << b),
        (Imul, Unary(Ineg, y), _) => with(t, Imul, y, c.wrapping_neg()),

        (Band, ..) if most(t, x) & c == 0 => t.constant(ty, 0),
        (Band, ..) if most(t, x) & !c == 0 => x,
        (Band, With(Band, y, b), _) => with(t, Band, y, b & c),
        (Band, _, 0xffff_ffff) => {
            let low = t.op(Ireduce, types::I32, &[x], 0);
            t.op(Uextend, ty, &[low], 0)
        }
        (Bor, With(Bor, y, b), _) => with(t, Bor, y, b | c),
        (Bxor, With(Bxor, y, b), _) => with(t, Bxor, y, b ^ c),
        (Bxor, ..) if c == ones => t.op(Bnot, ty, &[x], 0),
        (Bxor, _, 1) if let Some((holds, p, q)) = t.comparison(x) => t.compare(holds.complement(), ty, p, q),

        (Ishl, With(Ishl, y, b), _) if b + c < bits => with(t, Ishl, y, b + c),
        (Ishl, With(Imul, y, b), _) => with(t, Imul, y, b << c),
        (Ishl, With(Ushr | Sshr, y, b), _) if b == c => with(t, Band, y, ones << c),
        (Ushr, ..) if most(t, x) >> c == 0 => t.constant(ty, 0),
        (Ushr, With(Ushr, y, b), _) if b + c < bits => with(t, Ushr, y, b + c),
        (Ushr, With(Ishl, y, b), _) if b == c => with(t, Band, y, ones >> c),
        (Sshr, ..) if is_positive(t, x) => with(t, Ushr, x, c),
        (Sshr, With(Sshr, y, b), _) => with(t, Sshr, y, (b + c).min(bits - 1)),
        (Sshr, With(Ishl, y, b), _) if b == c && let Some(narrow) = Type::int((bits - c) as u16) => {
            let low = t.op(Ireduce, narrow, &[y], 0);
            t.op(Sextend, ty, &[low], 0)
        }

        (Sdiv, ..) if is_positive(t, x) && signed(c, ty) > 0 => with(t, Udiv, x, c),
        (Srem, ..) if is_positive(t, x) && signed(c, ty) > 0 => with(t, Urem, x, c),
        // Cranelift's mid-end does this too, and until then a remainder is a better bound.
        (Udiv | Urem | Sdiv | Srem, ..) if !t.target.has_mid_end => divide(t, opcode, ty, x, c)?,
        _ => return None,
    })
}

/// `opcode` on `x` and `y`, which is no constant.
#[inline]
#[rustfmt::skip]
pub fn binary(t: &mut Table, opcode: Opcode, ty: Type, x: Term, y: Term) -> Option<Term> {
    let bits = u64::from(ty.bits());
    Some(match (opcode, shape(t, x), shape(t, y)) {
        (Isub | Bxor, ..) if x == y => t.constant(ty, 0),
        (Band | Bor | Umin | Umax | Smin | Smax, ..) if x == y => x,

        (Isub, Constant(0), _) => t.op(Ineg, ty, &[y], 0),
        (Isub, Binary(Iadd, a, b), _) if a == y => b,
        (Isub, Binary(Iadd, a, b), _) if b == y => a,
        (Isub, With(Iadd, a, c), _) if a == y => t.constant(ty, c.into()),
        (Isub, _, Unary(Ineg, b)) => t.op(Iadd, ty, &[x, b], 0),
        (Iadd, _, Unary(Ineg, b)) => t.op(Isub, ty, &[x, b], 0),
        (Iadd, Unary(Ineg, a), _) => t.op(Isub, ty, &[y, a], 0),

        (Bor, With(Ishl, a, up), With(Ushr, b, down)) | (Bor, With(Ushr, b, down), With(Ishl, a, up))
            if a == b && up + down == bits && t.target.lowers(Rotl, ty) => with(t, Rotl, a, up),

        // A word that was taken apart, and is put together again.
        (Bor, ..) if let (Some((a, 0, low)), Some((b, 0, high))) = (field(t, x, 5), field(t, y, 5))
            && a == b && a != x && a != y && t[a].ty == ty => with(t, Band, a, low | high),

        // A shift reads only the low bits of its amount, whatever type that has.
        (Ishl | Ushr | Sshr, _, Unary(Uextend | Sextend | Ireduce, b)) => t.op(opcode, ty, &[x, b], 0),
        (Ishl | Ushr | Sshr, _, With(Band, b, c)) if c % bits == bits - 1 => t.op(opcode, ty, &[x, b], 0),
        _ => return None,
    })
}

/// `x` as another number, moved left by some bits, of which a mask keeps some.
fn field(t: &Table, x: Term, depth: u32) -> Option<(Term, i32, u64)> {
    let depth = depth.checked_sub(1)?;
    let inner = |y| field(t, y, depth).or(Some((y, 0, mask(t[y].ty))));
    let (whole, shift, kept) = match shape(t, x) {
        Unary(Uextend | Ireduce, y) => inner(y)?,
        With(Band, y, c) => inner(y).map(|(whole, shift, kept)| (whole, shift, kept & c))?,
        With(Ishl, y, c) => {
            inner(y).map(|(whole, shift, kept)| (whole, shift + c as i32, kept << c))?
        }
        With(Ushr, y, c) => {
            inner(y).map(|(whole, shift, kept)| (whole, shift - c as i32, kept >> c))?
        }
        _ => return None,
    };
    Some((whole, shift, kept & mask(t[x].ty)))
}

/// `opcode` on `x`, with a result of type `ty`.
#[inline]
#[rustfmt::skip]
pub fn unary(t: &mut Table, opcode: Opcode, ty: Type, x: Term) -> Option<Term> {
    Some(match (opcode, shape(t, x)) {
        (Sextend, _) if is_positive(t, x) => t.op(Uextend, ty, &[x], 0),
        (Uextend, Unary(Ireduce, y)) if t[y].ty == ty && most(t, y) <= mask(t[x].ty) => y,
        // The low bits of these depend only on the low bits of their operands.
        (Ireduce, With(inner @ (Iadd | Imul | Band | Bor | Bxor), a, c)) if let Some(a) = unextended(t, a, ty) => with(t, inner, a, c),
        (Ireduce, Binary(inner, a, b)) if unextended(t, a, ty).or(unextended(t, b, ty)).is_some() && !is_nested(t, [a, b]) => {
            let operands = [a, b].map(|wide| t.op(Ireduce, ty, &[wide], 0));
            t.op(inner, ty, &operands, 0)
        }
        (Ineg, Binary(Isub, a, b)) => t.op(Isub, ty, &[b, a], 0),
        _ => return None,
    })
}

/// What `x` is an extension of, if that is an `i32` and so is `ty`. Narrower arithmetic is slow.
fn unextended(t: &Table, x: Term, ty: Type) -> Option<Term> {
    match shape(t, x) {
        Unary(Uextend | Sextend, y) if [t[y].ty, ty] == [types::I32; 2] => Some(y),
        _ => None,
    }
}

/// Whether a rule that went into `operands` could go on from there, as far as the function is long.
fn is_nested(t: &Table, operands: [Term; 2]) -> bool {
    operands.iter().any(|&x| matches!(shape(t, x), Binary(..)))
}

/// A comparison of `x` with the constant `c`, which is zero-extended.
#[inline]
#[rustfmt::skip]
pub fn comparison(t: &mut Table, condition: IntCC, x: Term, c: u64) -> Option<Term> {
    use IntCC::*;
    let (ty, is_equality) = (t[x].ty, matches!(condition, Equal | NotEqual));
    let is_unsigned = condition == condition.unsigned();
    let test = |t: &mut Table, condition, x: Term, c: u64| {
        let c = t.constant(t[x].ty, c.into());
        t.compare(condition, types::I8, x, c)
    };
    Some(match (condition, shape(t, x), c) {
        _ if is_unsigned && c > most(t, x) => {
            t.constant(types::I8, matches!(condition, NotEqual | UnsignedLessThan | UnsignedLessThanOrEqual).into())
        }
        (UnsignedLessThan | UnsignedGreaterThanOrEqual, _, 0) => t.constant(types::I8, (condition != UnsignedLessThan).into()),
        (UnsignedGreaterThan, _, 0) | (UnsignedGreaterThanOrEqual, _, 1) => test(t, NotEqual, x, 0),
        (UnsignedLessThanOrEqual, _, 0) | (UnsignedLessThan, _, 1) => test(t, Equal, x, 0),
        _ if !is_unsigned && is_positive(t, x) && signed(c, ty) >= 0 => test(t, condition.unsigned(), x, c),

        (_, Unary(Uextend, y), _) if is_unsigned && compares(t, y) => test(t, condition, y, c),
        (_, Unary(Sextend, y), _) if compares(t, y) && signed(c, t[y].ty) == signed(c, ty) => test(t, condition, y, c),
        (_, Binary(Bxor, a, b), 0) if is_equality => t.compare(condition, types::I8, a, b),
        _ => return None,
    })
}

/// A comparison of two integers of any type.
#[inline]
#[rustfmt::skip]
pub fn comparison_of_variables(t: &mut Table, condition: IntCC, x: Term, y: Term) -> Option<Term> {
    if !is_word(t[x].ty) {
        return None;
    }
    Some(match (shape(t, x), shape(t, y)) {
        (Unary(Uextend, a), Unary(Uextend, b)) if t[a].ty == t[b].ty && compares(t, a) => t.compare(condition.unsigned(), types::I8, a, b),
        (Unary(Sextend, a), Unary(Sextend, b)) if t[a].ty == t[b].ty && compares(t, a) => t.compare(condition, types::I8, a, b),
        _ => return None,
    })
}

/// Whether `x` can be compared as it is. Only x86-64 compares bytes, and it is slow at 16 bits.
fn compares(t: &Table, x: Term) -> bool {
    t[x].ty == types::I32 || (t[x].ty == types::I8 && t.target.back_end == BackEnd::X64)
}
