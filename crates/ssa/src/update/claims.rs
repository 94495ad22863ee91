//! Keeps true what the flags and the slot scan claim, as the function changes under them.
//!
//! `can_move` says that a load is safe wherever its address is available, and the scan bounds an
//! address by how its index is computed. Both are claims about an *expression*. A value that equals
//! it only below some test does not inherit them, so the editor drops them at any such replacement,
//! and passes may believe whatever they find.

use super::{Analysis, Editor};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Value};
use memssa_ir::flags::Change;
use memssa_ir::{Body, Effect, Form, Map, flags, recycle};
use smallvec::{SmallVec, smallvec};

/// A load whose address takes more values than this to compute loses its `can_move` at once.
const MAX_INPUTS: usize = 16;

/// The `can_move` loads of a function.
#[derive(Default)]
pub struct MovableLoads {
    /// For each value, the loads whose addresses are computed from it. Arguments never change, and
    /// are left out.
    dependents: Map<Value, SmallVec<[Inst; 2]>>,
    /// The loads that only a block parameter or an instruction with an effect holds in place.
    held: Vec<Inst>,
}

impl MovableLoads {
    pub(crate) fn clear(&mut self) {
        recycle(&mut self.dependents);
        self.held.clear();
    }
}

/// Whether `inst` may stand wherever its operands are available.
fn floats(body: &Body, inst: Inst) -> bool {
    match body[inst].effect {
        Effect::Load => flags::is_constant(body.transfer(inst).flags),
        effect => effect == Effect::Pure,
    }
}

/// Whether two values are the same operation on the same operands, and so equal everywhere.
fn is_same_expression(body: &Body, a: Value, b: Value) -> bool {
    let (Some(first), Some(second)) = (body.def(a).inst(), body.def(b).inst()) else {
        return false;
    };
    let (x, y) = (&body[first], &body[second]);
    let arity = match x.form {
        Form::Constant(_) | Form::Slot(..) | Form::Symbol(_) => 0,
        Form::Unary | Form::Transfer { .. } => 1,
        Form::Binary | Form::Compare(_) => 2,
        _ => return false,
    };
    (x.opcode, x.form) == (y.opcode, y.form)
        && !x.has_more_results
        && floats(body, first)
        && (0..arity).all(|index| {
            let [a, b] = [x, y].map(|op| body.operand(op, index));
            a == b
                || (body.ty(a) == body.ty(b)
                    && body.constant(a).is_some_and(|bits| body.constant(b) == Some(bits)))
        })
}

impl Editor<'_> {
    /// Starts to watch the addresses of `loads`, which must include all that say `can_move`.
    pub fn watch_movable_loads(&mut self, loads: &[Inst]) {
        for &load in loads {
            if !self.says_can_move(load) {
                continue;
            }
            let Some((inputs, is_held)) = self.address_inputs(load) else {
                self.pin(load);
                continue;
            };
            let movable = &mut self.analysis.movable;
            movable.held.extend(is_held.then_some(load));
            for input in inputs {
                movable.dependents.entry(input).or_default().push(load);
            }
        }
    }

    /// Stops watching. In a function that has changed, Cranelift may in turn be able to remove a
    /// parameter or a load that holds an address in place, so such claims go.
    pub fn release_movable_loads(&mut self, has_changed: bool) {
        while has_changed && let Some(load) = self.analysis.movable.held.pop() {
            self.pin(load);
        }
        self.analysis.movable.clear();
    }

    /// The values that the address of `load` is computed from, and whether any is held in place.
    fn address_inputs(&self, load: Inst) -> Option<(SmallVec<[Value; MAX_INPUTS]>, bool)> {
        let body = self.body();
        let mut pending: SmallVec<[Value; 8]> = smallvec![body.transfer(load).address];
        let (mut inputs, mut is_held) = (SmallVec::new(), false);
        while let Some(value) = pending.pop() {
            if body.is_argument(value) || inputs.contains(&value) {
                continue;
            } else if inputs.len() == MAX_INPUTS {
                return None;
            }
            inputs.push(value);
            match body.def(value).inst() {
                Some(inst) if floats(body, inst) => pending.extend(body.operands(self.func, inst)),
                _ => is_held = true,
            }
        }
        Some((inputs, is_held))
    }

    /// Takes in that `new` is about to stand for `old`.
    #[inline]
    pub(super) fn before_replacing(&mut self, old: Value, new: Value) {
        let Analysis { body, escapes, current, .. } = self.analysis;
        let new = body.resolve(new);
        if current.escapes {
            let validity = escapes.replace(old, new, || is_same_expression(body, old, new));
            self.analysis.escapes_are(validity);
        }
        let Analysis { body, movable: MovableLoads { dependents, .. }, .. } = self.analysis;
        if dependents.is_empty() || !dependents.contains_key(&old) {
            return;
        }
        if !is_same_expression(body, old, new) {
            self.pin_dependents(old);
        } else if let Some(loads) = dependents.remove(&old) {
            dependents.entry(new).or_default().extend(loads);
        }
    }

    /// Takes in that `inst` has new operands, or is another instruction.
    pub(super) fn after_changing(&mut self, inst: Inst) {
        self.pin(inst);
        if let Some(result) = self.body()[inst].result.expand() {
            self.pin_dependents(result);
        }
    }

    /// Takes in that `inst` is about to move, and so to make its results available elsewhere.
    #[inline]
    pub(super) fn before_moving(&mut self, inst: Inst) {
        if !self.analysis.movable.dependents.is_empty()
            && !floats(self.body(), inst)
            && let Some(result) = self.body()[inst].result.expand()
        {
            self.pin_dependents(result);
        }
    }

    /// Takes in `copy`, a new instruction like another, whose address nothing watches.
    pub(super) fn after_copying(&mut self, copy: Inst) {
        if self.says_can_move(copy) && !self.body().is_argument(self.body().transfer(copy).address)
        {
            self.pin(copy);
        }
    }

    /// Takes `can_move` off the loads whose addresses are computed from `value`.
    pub(super) fn pin_dependents(&mut self, value: Value) {
        let dependents = &mut self.analysis.movable.dependents;
        if !dependents.is_empty() {
            dependents.remove(&value).into_iter().flatten().for_each(|load| self.pin(load));
        }
    }

    fn pin(&mut self, load: Inst) {
        if self.says_can_move(load) {
            self.set_flags(load, flags::surviving(self.body().transfer(load).flags, Change::Moved));
        }
    }

    fn says_can_move(&self, inst: Inst) -> bool {
        let op = &self.body()[inst];
        op.result.is_some() && matches!(op.form, Form::Transfer { flags, .. } if flags.can_move())
    }
}
