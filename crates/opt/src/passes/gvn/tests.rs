//! Simplification, against plain arithmetic on every 8-bit input.

use super::table::{Expr, Table};
use crate::edit::emit::Emit;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;
use memssa_alias::Term;

const EDGES: [u8; 7] = [0, 1, 2, 7, 0x7f, 0x80, 0xff];

#[derive(Clone, Copy, Debug)]
enum Operator {
    Plain(Opcode),
    Compare(IntCC),
}

impl Operator {
    fn all() -> impl Iterator<Item = Self> + Clone {
        let arithmetic = [Iadd, Isub, Imul, Udiv, Urem, Sdiv, Srem, Umin, Umax, Smin, Smax];
        let bitwise = [Band, Bor, Bxor, Ishl, Ushr, Sshr, Rotl, Rotr];
        let plain = arithmetic.into_iter().chain(bitwise).map(Self::Plain);
        plain.chain(IntCC::all().iter().copied().map(Self::Compare))
    }

    fn number(self, table: &mut Table, x: Term, y: Term) -> Term {
        match self {
            Self::Plain(opcode) => table.op(opcode, I8, &[x, y], 0),
            Self::Compare(condition) => table.compare(condition, I8, x, y),
        }
    }

    /// `None` is a trap.
    fn apply(self, x: u8, y: u8) -> Option<u8> {
        let (sx, sy) = (x as i8, y as i8);
        Some(match self {
            Self::Plain(Iadd) => x.wrapping_add(y),
            Self::Plain(Isub) => x.wrapping_sub(y),
            Self::Plain(Imul) => x.wrapping_mul(y),
            Self::Plain(Udiv) => x.checked_div(y)?,
            Self::Plain(Urem) => x.checked_rem(y)?,
            Self::Plain(Sdiv) => sx.checked_div(sy)? as u8,
            Self::Plain(Srem) => i16::from(sx).checked_rem(sy.into())? as u8,
            Self::Plain(Umin) => x.min(y),
            Self::Plain(Umax) => x.max(y),
            Self::Plain(Smin) => sx.min(sy) as u8,
            Self::Plain(Smax) => sx.max(sy) as u8,
            Self::Plain(Band) => x & y,
            Self::Plain(Bor) => x | y,
            Self::Plain(Bxor) => x ^ y,
            Self::Plain(Ishl) => x.wrapping_shl(y.into()),
            Self::Plain(Ushr) => x.wrapping_shr(y.into()),
            Self::Plain(Sshr) => sx.wrapping_shr(y.into()) as u8,
            Self::Plain(Rotl) => x.rotate_left(y.into()),
            Self::Plain(Rotr) => x.rotate_right(y.into()),
            Self::Plain(other) => panic!("{other} is not expected"),
            Self::Compare(condition) => u8::from(match condition {
                IntCC::Equal => x == y,
                IntCC::NotEqual => x != y,
                IntCC::SignedLessThan => sx < sy,
                IntCC::SignedLessThanOrEqual => sx <= sy,
                IntCC::SignedGreaterThan => sx > sy,
                IntCC::SignedGreaterThanOrEqual => sx >= sy,
                IntCC::UnsignedLessThan => x < y,
                IntCC::UnsignedLessThanOrEqual => x <= y,
                IntCC::UnsignedGreaterThan => x > y,
                IntCC::UnsignedGreaterThanOrEqual => x >= y,
            }),
        })
    }
}

fn evaluate(table: &Table, term: Term, inputs: [u8; 2]) -> Option<u8> {
    let (operator, x, y) = match (table[term].expr, table.comparison(term)) {
        (_, Some((condition, x, y))) => (Operator::Compare(condition), x, y),
        (Expr::Opaque(value), _) => return Some(inputs[value.as_u32() as usize]),
        (Expr::Op(opcode @ (Ineg | Bnot), _, operands), _) => {
            let x = evaluate(table, operands.get()[0], inputs)?;
            return Some(if opcode == Ineg { x.wrapping_neg() } else { !x });
        }
        (Expr::Op(opcode, _, operands), _) => {
            (Operator::Plain(opcode), operands.get()[0], operands.get()[1])
        }
        _ => return Some(table.int(term).expect("it is a constant") as u8),
    };
    operator.apply(evaluate(table, x, inputs)?, evaluate(table, y, inputs)?)
}

fn table() -> (Table, [Term; 2]) {
    let mut table = Table::default();
    // Division then stays division, which needs no wider type.
    table.target.has_mid_end = true;
    let inputs = [0, 1].map(|index| table.opaque(Value::from_u32(index), I8, 0));
    (table, inputs)
}

fn pairs() -> impl Iterator<Item = [u8; 2]> {
    (0..=u16::MAX).map(u16::to_le_bytes)
}

#[test]
fn one_operation_keeps_its_value_and_its_trap() {
    for operator in Operator::all() {
        let (mut table, [x, y]) = table();
        for inputs @ [a, b] in pairs() {
            let [first, second] = inputs.map(|bits| table.constant(I8, bits.into()));
            for (x, y) in [(x, y), (x, second), (first, y), (first, second)] {
                let number = operator.number(&mut table, x, y);
                let found = evaluate(&table, number, inputs);
                assert_eq!(found, operator.apply(a, b), "{operator:?} of {inputs:?}");
            }
        }
    }
}

#[test]
fn two_operations_keep_their_value() {
    for (inner, outer) in Operator::all().flat_map(|a| Operator::all().map(move |b| (a, b))) {
        let (mut table, [x, y]) = table();
        let constants = EDGES.map(|bits| table.constant(I8, bits.into()));
        let operands = || constants.into_iter().chain([x, y]);
        for (second, third) in operands().flat_map(|a| operands().map(move |b| (a, b))) {
            let middle = inner.number(&mut table, x, second);
            let number = outer.number(&mut table, middle, third);
            let ys = if [second, third].contains(&y) { &EDGES[..] } else { &[0] };
            for inputs in (0..=u8::MAX).flat_map(|a| ys.iter().map(move |&b| [a, b])) {
                let value = |term| evaluate(&table, term, inputs).unwrap();
                let Some(middle) = inner.apply(inputs[0], value(second)) else { continue };
                let (found, wanted) =
                    (evaluate(&table, number, inputs), outer.apply(middle, value(third)));
                assert_eq!(found, wanted, "{outer:?} of {inner:?} on {inputs:?}");
            }
        }
    }
}
