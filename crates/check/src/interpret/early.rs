//! Tries each claim about an expression at the earliest place where the expression could stand.
//!
//! `can_move` and the bounds of an index speak of paths that never reach the access. So the machine
//! computes the address as soon as its last input is defined, and tests the claim there. In a
//! recording that is how the input makes its promise, and a replay may then rely on it.

use super::access::Mode;
use super::machine::{Machine, Step};
use crate::placements::{Action, movable_flags};
use cranelift_codegen::ir::Inst;

impl Machine<'_> {
    /// Does what is placed before `inst`. A result that it sets early is either dead or unchanged.
    pub fn try_early(&mut self, inst: Inst) -> Step {
        let (func, placements) = (self.frame().func, self.frame().placements);
        for &action in placements.before(inst) {
            match action {
                Action::Compute(load) if movable_flags(func, load).is_some() => {
                    let bits = self.load_early(load)?;
                    self.complete(load, &[bits]);
                }
                Action::Compute(pure) => self.execute(pure)?,
                Action::Copy(param, source) => self.set(param, self.frame().get(source)),
                Action::Load(load) => drop(self.load_early(load)?),
                Action::CheckBounds(address) => self.audit_bounds(address)?,
            }
        }
        self.frame_mut().inst = Some(inst);
        Ok(())
    }

    /// Only a `readonly` load gives its value. Its region holds only where it stands.
    fn load_early(&mut self, load: Inst) -> Step<u128> {
        self.frame_mut().inst = Some(load);
        let flags = self.flags(load).with_alias_region(None);
        let (address, ty) = self.source(load)?;
        self.admit(address, ty.bytes().into(), flags, Mode::Read)?;
        let bits = if flags.readonly() { self.fetch(load, address, ty) } else { 0 };
        Ok(self.widen(load, bits, ty))
    }
}
