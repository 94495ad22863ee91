//! Holds what inference says of a function against what a call to it does, callees included.
//!
//! A recording holds the declared facts against it in the same way. If the input belies one, the
//! analyses are not to blame for what follows from it.

use super::access::Mode;
use super::address::{Window, describe, is_forged};
use super::machine::{Machine, Step};
use memssa_ir::facts::Behaviour;

/// An active call of which something was said. It outlasts its frame in a tail call.
pub struct Watch {
    function: usize,
    depth: usize,
    behaviour: Behaviour,
    arguments: Vec<u128>,
    /// The slots that it is given, that nothing else leads to, and that it is said not to keep.
    borrowed: Vec<Window>,
}

impl Watch {
    fn allows(&self, address: u64, size: u64, mode: Mode) -> bool {
        let Behaviour { reads, writes, .. } = &self.behaviour;
        let (reach, window) =
            (if mode == Mode::Read { reads } else { writes }, Window::of(address));
        let is_own = window.as_slot().is_some_and(|(depth, _)| depth >= self.depth);
        let is_shared = !self.borrowed.contains(&window);
        if is_own || (is_shared && reach.anywhere) {
            return true;
        }
        self.arguments.iter().enumerate().any(|(index, &argument)| {
            let (object, offset) =
                (Window::of(argument as u64), address.wrapping_sub(argument as u64));
            if reach.indirect.contains(index) && object == window {
                return true;
            }
            // Only a slot or a symbol has an end that an index must respect.
            let has_end = object.is_slot() || object.is_symbol();
            let is_within = match self.behaviour.span(index) {
                Some(span) => {
                    offset >= span.start.into() && offset.saturating_add(size) <= span.end.into()
                }
                None => object == window || !has_end || is_forged(argument as u64),
            };
            reach.arguments.contains(index) && is_within
        })
    }
}

impl Machine<'_> {
    /// Starts to watch the call whose frame was just pushed.
    pub fn watch(&mut self, mut behaviour: Behaviour, arguments: &[u128]) {
        // A declared region is not checked. An inferred one means something to a caller only if all
        // functions number regions alike.
        if self.past.is_none() || self.subject.shares_regions {
            for reach in [&mut behaviour.reads, &mut behaviour.writes] {
                reach.anywhere |= !reach.regions.is_empty();
            }
        }
        let windows = || arguments.iter().map(|&argument| Window::of(argument as u64));
        let may_keep = |window| {
            windows()
                .enumerate()
                .any(|(at, other)| other == window && behaviour.captures.contains(at))
        };
        let borrowed = windows()
            .filter(|&window| self.live_slot(window).is_some())
            .filter(|&window| !may_keep(window) && !self.is_held(window))
            .collect();
        let (function, depth) = (self.frame().index, self.frames.len() - 1);
        let arguments = arguments.to_vec();
        self.watches.push(Watch { function, depth, behaviour, arguments, borrowed });
    }

    /// Whether the outside knows of a slot, or its address is in memory.
    fn is_held(&self, slot: Window) -> bool {
        self.kept.contains(&slot) || self.memory.holds_pointer_to(slot)
    }

    fn audit_calls(&self, holds: impl Fn(&Watch) -> bool, claim: impl Fn() -> String) -> Step {
        match self.watches.iter().rev().find(|watch| !holds(watch)) {
            Some(_) if self.past.is_none() => {
                self.belies_facts.set(true);
                Ok(())
            }
            Some(watch) => {
                let name = &self.subject.functions()[watch.function].name;
                self.refute(format!("{name}, as inferred, {}", claim()))
            }
            None => Ok(()),
        }
    }

    pub fn audit_reach(&self, address: u64, size: u64, mode: Mode) -> Step {
        let verb = if mode == Mode::Read { "read" } else { "write" };
        let claim = || format!("does not {verb} {}", describe(address));
        self.audit_calls(|watch| watch.allows(address, size, mode), claim)
    }

    pub fn audit_action(&self) -> Step {
        self.audit_calls(|watch| watch.behaviour.acts, || "only touches memory".into())
    }

    /// Checks that the calls at `depth` and deeper may fail to return.
    pub fn audit_stop(&self, depth: usize) -> Step {
        let may_stop = |watch: &Watch| watch.depth < depth || watch.behaviour.may_stop;
        self.audit_calls(may_stop, || "always returns".into())
    }

    /// Ends the watch on each call whose frame has gone.
    pub fn audit_return(&mut self, results: &[u128]) -> Step {
        let depth = self.frames.len();
        let is_kept = |&slot: &Window| {
            self.is_held(slot) || results.iter().any(|&result| Window::of(result as u64) == slot)
        };
        let holds = |watch: &Watch| watch.depth < depth || !watch.borrowed.iter().any(is_kept);
        self.audit_calls(holds, || "does not keep its argument".into())?;
        self.watches.retain(|watch| watch.depth < depth);
        Ok(())
    }
}
