//! What the facts about constant symbols and exclusive arguments mean to a run.

use super::address::Window;
use super::machine::{Machine, Step};
use super::trace::Stop;
use memssa_ir::facts::{Constant, function_tables};

impl<'a> Machine<'a> {
    /// What is known of the symbol that `address` is in, if that is constant.
    pub fn constant(&self, address: u64) -> Option<&'a Constant> {
        self.subject.constants.get(&Window::of(address)).copied()
    }

    /// The byte at `address`, if a fact gives it.
    pub fn constant_byte(&self, address: u64) -> Option<u8> {
        let offset = address.checked_sub(Window::of(address).base())?;
        Some(self.constant(address)?.bytes(offset, 1)?[0])
    }

    /// Whether no unknown callee can change or unmap the byte at `address` behind our back.
    pub fn is_sheltered(&self, address: u64) -> bool {
        Window::of(address).is_exclusive() || self.constant(address).is_some()
    }

    /// The objects of the first function's exclusive arguments, which are seen when it stops.
    pub fn exclusive_objects(&self) -> impl Iterator<Item = Window> + use<'a> {
        let facts = function_tables(&self.subject.program.function_facts[self.entry]);
        facts.exclusive_arguments.iter().map(|&index| Window::exclusive(index))
    }

    /// Checks that no other pointer leads to what the exclusive arguments of `callee` point to.
    /// Invented pointers overlap at random, so each must be a slot that nothing else knows of, or exclusive already.
    pub fn check_exclusive(&self, callee: usize, arguments: &[u128]) -> Step {
        let window = |argument: u128| Window::of(argument as u64);
        let is_alone = |&index: &usize| {
            let own = window(arguments[index]);
            let is_unknown =
                own.is_slot() && !self.kept.contains(&own) && !self.memory.holds_pointer_to(own);
            (is_unknown || own.is_exclusive())
                && arguments.iter().filter(|&&other| window(other) == own).count() == 1
        };
        match function_tables(&self.subject.program.function_facts[callee])
            .exclusive_arguments
            .iter()
            .all(is_alone)
        {
            true => Ok(()),
            false => {
                Err(Stop::Undefined("an exclusive argument may be reached through another pointer"))
            }
        }
    }
}
