//! What has been inferred of a function, as the embedder may read it.

use super::{Behaviour, Facts, Name, bodies_mut, set_inferred};

/// What memssa has learnt of a function from its body. Each answer errs on the safe side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Learnt {
    behaviour: Behaviour,
    has_body: bool,
}

impl Learnt {
    /// Whether it may read memory outside its own frame.
    pub fn may_read(&self) -> bool {
        !self.behaviour.reads.is_nothing()
    }

    /// Whether it may write memory outside its own frame.
    pub fn may_write(&self) -> bool {
        !self.behaviour.writes.is_nothing()
    }

    /// Whether it may return the pointer in argument `index`, or leave a copy of it anywhere.
    pub fn may_keep(&self, index: usize) -> bool {
        self.behaviour.captures.contains(index)
    }

    /// Whether it never traps, unwinds or runs for ever.
    pub fn always_returns(&self) -> bool {
        !self.behaviour.may_stop
    }

    /// Whether its body is kept for inlining.
    pub fn has_body(&self) -> bool {
        self.has_body
    }
}

impl Facts {
    /// What has been learnt of the function `name`, if anything of use has.
    pub fn learnt(&self, name: impl Into<Name>) -> Option<Learnt> {
        let name = name.into();
        let has_body = matches!(self.0.bodies.get((&name).into()), Some(Ok(_)));
        let inferred = self.0.inferred.get(&name).map(|(_, behaviour)| Behaviour::clone(behaviour));
        let behaviour = inferred.or(has_body.then_some(Behaviour::UNKNOWN))?;
        Some(Learnt { behaviour, has_body })
    }

    /// Forgets what has been learnt of `name`, with its body. What was declared stays.
    ///
    /// Callers that are already optimised still rely on it, and so does what was learnt of them.
    pub fn forget(&mut self, name: impl Into<Name>) -> &mut Self {
        let name = name.into();
        set_inferred(self, &name, None);
        bodies_mut(self).set(&name, None);
        self
    }
}
