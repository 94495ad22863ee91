//! Sees that two neighbouring stores write neighbouring bits of one value, in either byte order.

use crate::edit::emit::{Code, Emit};
use cranelift_codegen::ir::{Opcode, Type, Value, types};
use memssa_ir::{Body, Transfer, is_word, mask};

/// How many operations are looked through.
const MAX_DEPTH: usize = 5;

/// Some bits of a value, from `shift` up.
#[derive(Clone, Copy)]
pub struct Part {
    whole: Value,
    shift: u32,
    /// Their bytes are in reverse order.
    is_swapped: bool,
}

impl Part {
    fn of(body: &Body, store: &Transfer) -> Option<Self> {
        let bits = is_word(store.format.ty).then(|| store.format.ty.bits())?;
        let mut part = Self { whole: store.value, shift: 0, is_swapped: false };
        for _ in 0..MAX_DEPTH {
            let op = body.producer(part.whole);
            let (width, constant) =
                (body.ty(part.whole).bits(), || body.constant(body.operand(op, 1)));
            let wanted = mask(store.format.ty) << part.shift;
            let shift = match op.opcode {
                Opcode::Ireduce | Opcode::Uextend | Opcode::Sextend => part.shift,
                Opcode::Ushr | Opcode::Sshr if let Some(amount) = constant() => {
                    part.shift + amount as u32 % width
                }
                Opcode::Band if constant().is_some_and(|kept| kept & wanted == wanted) => {
                    part.shift
                }
                Opcode::Bswap if bits == width && !part.is_swapped => 0,
                _ => break,
            };
            let whole = body.operand(op, 0);
            if !is_word(body.ty(whole)) || shift + bits > body.ty(whole).bits() {
                break;
            }
            part = Self { whole, shift, is_swapped: part.is_swapped || op.opcode == Opcode::Bswap };
        }
        is_word(body.ty(part.whole)).then_some(part)
    }

    /// These bits, as many as a `ty` has.
    pub fn emit(self, code: &mut Code<'_, '_>, ty: Type) -> Value {
        let (mut value, whole) = (self.whole, code.editor.body().ty(self.whole));
        if self.shift > 0 {
            let amount = code.constant(types::I32, self.shift.into());
            value = code.op(Opcode::Ushr, whole, &[value, amount], 0);
        }
        let steps = [(whole != ty, Opcode::Ireduce), (self.is_swapped, Opcode::Bswap)];
        steps
            .into_iter()
            .filter(|step| step.0)
            .fold(value, |value, (_, opcode)| code.op(opcode, ty, &[value], 0))
    }
}

/// What `low` and `high`, which comes straight after it in memory, store between them.
pub fn join(body: &Body, low: &Transfer, high: &Transfer) -> Option<Part> {
    let [(first, first_bits), (second, second_bits)] =
        [low, high].map(|store| (Part::of(body, store), store.format.ty.bits()));
    let (first, second) =
        first.zip(second).filter(|(first, second)| first.whole == second.whole)?;
    let is_reversed = |part: Part, bits| part.is_swapped || bits == 8;
    if !first.is_swapped && !second.is_swapped && first.shift + first_bits == second.shift {
        Some(first)
    } else {
        let fits = is_reversed(first, first_bits)
            && is_reversed(second, second_bits)
            && second.shift + second_bits == first.shift;
        fits.then_some(Part { is_swapped: true, ..second })
    }
}
