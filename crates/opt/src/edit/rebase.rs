//! Computes an address in a slot again, from another start.

use crate::edit::emit::{Code, Emit};
use cranelift_codegen::ir::{Opcode, Value};
use memssa_ir::Form;
use memssa_ssa::Graph;
use smallvec::SmallVec;

/// How many additions are looked through.
const MAX_ADDITIONS: usize = 6;

/// What is added to the start of a slot.
#[derive(Clone, Default)]
pub struct Displacement {
    pub constant: i64,
    indexes: SmallVec<[Value; 2]>,
}

impl Displacement {
    /// That of `address`, which is derived from a slot, and the `stack_addr` that it starts from.
    pub fn of(Graph { body, oracle, .. }: Graph<'_>, mut address: Value) -> Option<(Self, Value)> {
        let mut found = Self::default();
        for _ in 0..MAX_ADDITIONS {
            let op = body.producer(address);
            if let Form::Slot(_, offset) = op.form {
                found.constant = found.constant.wrapping_add(offset.into());
                return Some((found, address));
            } else if let Some((base, more)) = body.split_offset(address) {
                (address, found.constant) = (base, found.constant.wrapping_add(more));
            } else {
                let [a, b] = (op.opcode == Opcode::Iadd).then(|| body.first_operands(op))?;
                let (base, index) = if oracle.derived(a).is_some() { (a, b) } else { (b, a) };
                found.indexes.push(index);
                address = base;
            }
        }
        None
    }

    /// The address that it gives if the slot starts at `base` plus `offset`.
    pub fn from(&self, code: &mut Code<'_, '_>, base: Value, offset: i64) -> Value {
        let (pointer, constant) =
            (code.editor.target().pointer, self.constant.wrapping_add(offset));
        let constant = (constant != 0).then(|| code.constant(pointer, constant as u128));
        self.indexes
            .iter()
            .copied()
            .chain(constant)
            .fold(base, |sum, more| code.op(Opcode::Iadd, pointer, &[sum, more], 0))
    }
}
