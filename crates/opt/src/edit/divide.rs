//! Division and remainder by a constant, as multiplications and shifts.
//!
//! For a divisor `d` and a shift `s`, let `m` be `2^s / d` rounded up, and `e = m * d - 2^s`. Then
//! `x * m / 2^s` exceeds `x / d` by `x * e / (d * 2^s)`, so both round down to the same integer
//! whenever `x * e < 2^s`. The method is Granlund and Montgomery's.

use super::emit::Emit;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::{Type, types};
use memssa_ir::{mask, signed};

/// What `opcode`, a division or a remainder, makes of `x` and the zero-extended `divisor`, unless
/// it can trap. `ty` has at most 64 bits.
pub fn divide<E: Emit>(
    e: &mut E,
    opcode: Opcode,
    ty: Type,
    x: E::Value,
    divisor: u64,
) -> Option<E::Value> {
    let (mut e, by) = (Arithmetic { e, ty }, signed(divisor, ty));
    let quotient = match (opcode, by) {
        (_, 0) | (Sdiv, -1) => return None,
        (Urem | Srem, 1) | (Srem, -1) => return Some(e.e.constant(ty, 0)),
        (Urem, _) if divisor.is_power_of_two() => return Some(e.with(Band, x, divisor - 1)),
        (Udiv, _) => return Some(e.unsigned(x, divisor)),
        (Sdiv, 1..) => return Some(e.signed(x, divisor)),
        (Sdiv, _) => {
            let quotient = e.signed(x, by.unsigned_abs());
            return Some(e.e.op(Ineg, ty, &[quotient], 0));
        }
        (Urem, _) => e.unsigned(x, divisor),
        _ => e.signed(x, by.unsigned_abs()),
    };
    let whole = e.with(Imul, quotient, if opcode == Urem { divisor } else { by.unsigned_abs() });
    Some(e.op(Isub, x, whole))
}

/// The least `s` from `least` on, and its `m`, that divide every number up to `most` by `divisor`,
/// which is no power of two.
fn reciprocal(divisor: u64, most: u64, least: u32) -> (u128, u32) {
    let candidates = (least..=128).map(|shift| {
        let below = u128::MAX >> (128 - shift);
        let error = u128::from(divisor) - 1 - below % u128::from(divisor);
        (below / u128::from(divisor) + 1, shift, u128::from(most) * error <= below)
    });
    let found = candidates.filter(|&(.., is_exact)| is_exact).map(|(m, s, _)| (m, s)).next();
    found.expect("the error is less than the divisor, so 128 bits are enough")
}

/// Operations on one type.
struct Arithmetic<'e, E> {
    e: &'e mut E,
    ty: Type,
}

impl<E: Emit> Arithmetic<'_, E> {
    fn op(&mut self, opcode: Opcode, x: E::Value, y: E::Value) -> E::Value {
        self.e.op(opcode, self.ty, &[x, y], 0)
    }

    fn with(&mut self, opcode: Opcode, x: E::Value, constant: u64) -> E::Value {
        let constant = self.e.constant(self.ty, constant.into());
        self.op(opcode, x, constant)
    }

    /// `x * factor >> shift`, done in 64 bits, in which it must fit.
    fn widely(
        &mut self,
        [extend, down]: [Opcode; 2],
        x: E::Value,
        factor: u64,
        shift: u32,
    ) -> E::Value {
        let mut wide = Arithmetic { e: self.e, ty: types::I64 };
        let x = wide.e.op(extend, types::I64, &[x], 0);
        let product = wide.with(Imul, x, factor);
        let high = wide.with(down, product, shift.into());
        self.e.op(Ireduce, self.ty, &[high], 0)
    }

    fn unsigned(&mut self, x: E::Value, divisor: u64) -> E::Value {
        let (bits, most) = (self.ty.bits(), mask(self.ty));
        if divisor.is_power_of_two() {
            return self.with(Ushr, x, divisor.ilog2().into());
        }
        let (factor, shift) = reciprocal(divisor, most, bits);
        let high = |this: &mut Self, shift: u32| match this.ty {
            types::I64 => {
                let high = this.with(Umulhi, x, factor as u64);
                if shift == bits { high } else { this.with(Ushr, high, (shift - bits).into()) }
            }
            _ => this.widely([Uextend, Ushr], x, factor as u64 & most, shift),
        };
        if factor <= most.into() {
            return high(self, shift);
        }
        // The factor has one bit too many, which stands for adding `x`. The sum is halved first.
        let part = high(self, bits);
        let rest = self.op(Isub, x, part);
        let half = self.with(Ushr, rest, 1);
        let mean = self.op(Iadd, half, part);
        self.with(Ushr, mean, (shift - bits - 1).into())
    }

    /// `divisor` may be as large as the least number is small.
    fn signed(&mut self, x: E::Value, divisor: u64) -> E::Value {
        let bits = self.ty.bits();
        if divisor == 1 {
            return x;
        } else if divisor.is_power_of_two() {
            // A shift rounds down, so a negative number first gets all but one of the divisor.
            let sign = if divisor == 2 { x } else { self.with(Sshr, x, (bits - 1).into()) };
            let bias = self.with(Ushr, sign, (bits - divisor.ilog2()).into());
            let biased = self.op(Iadd, x, bias);
            return self.with(Sshr, biased, divisor.ilog2().into());
        }
        let (factor, shift) = reciprocal(divisor, 1 << (bits - 1), bits);
        let below = match self.ty {
            types::I64 => {
                let high = self.with(Smulhi, x, factor as u64);
                // Read as signed, such a factor is short by 2 to the 64.
                let high = if factor >> 63 == 0 { high } else { self.op(Iadd, high, x) };
                self.with(Sshr, high, (shift - bits).into())
            }
            _ => self.widely([Sextend, Sshr], x, factor as u64, shift),
        };
        let is_negative = self.with(Ushr, x, (bits - 1).into());
        self.op(Iadd, below, is_negative)
    }
}
