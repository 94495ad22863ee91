//! What a call may do: as the embedder declares it, and as the analyses use it.

use alloc::collections::BTreeSet;
use cranelift_codegen::ir::LibCall;
use smallvec::SmallVec;

/// What is known about a call. The default knows nothing, and each method adds one fact.
///
/// Unless it [always returns](Self::always_returns), a call may trap, unwind or run for ever, and
/// so every store before it must have happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallFacts(Declared);

/// The contents of [`CallFacts`], a field for each method.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Declared {
    pub pure: bool,
    pub only_reads: bool,
    pub only_arguments: bool,
    pub only_regions: Option<BTreeSet<u32>>,
    pub does_not_keep: BTreeSet<usize>,
    pub always_returns: bool,
    pub cannot_collect: bool,
    pub returns_twice: bool,
    pub inlining: Inlining,
    pub libcall: Option<LibCall>,
}

/// What the embedder wants of the inliner. Of two wishes, the greater holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inlining {
    /// It is left to the level.
    #[default]
    Open,
    /// Wherever it is possible.
    Always,
    /// Nowhere.
    Never,
}

/// Reads a call's facts.
pub fn declared(facts: &CallFacts) -> &Declared {
    &facts.0
}

impl CallFacts {
    /// The callee has no side effect, and its results depend only on its arguments.
    #[must_use]
    pub fn pure(mut self) -> Self {
        self.0.pure = true;
        self
    }

    /// The callee has no side effect, and its results depend only on its arguments and on memory.
    #[must_use]
    pub fn only_reads(mut self) -> Self {
        self.0.only_reads = true;
        self
    }

    /// The callee touches only the objects that its arguments point into, and follows no pointer
    /// that it finds there. An argument that is narrower than a pointer, or a scalar float, points
    /// nowhere. With [`only_regions`](Self::only_regions), it may touch both.
    #[must_use]
    pub fn only_arguments(mut self) -> Self {
        self.0.only_arguments = true;
        self
    }

    /// The callee touches only the alias regions with these `user_id`s.
    #[must_use]
    pub fn only_regions(mut self, user_ids: impl IntoIterator<Item = u32>) -> Self {
        self.0.only_regions.get_or_insert_default().extend(user_ids);
        self
    }

    /// The callee may use the pointer in argument `index`, counted from 0, but neither returns
    /// it nor leaves a copy anywhere.
    #[must_use]
    pub fn does_not_keep(mut self, index: usize) -> Self {
        self.0.does_not_keep.insert(index);
        self
    }

    /// The callee never traps, unwinds or runs for ever.
    #[must_use]
    pub fn always_returns(mut self) -> Self {
        self.0.always_returns = true;
        self
    }

    /// The callee never runs the garbage collector.
    #[must_use]
    pub fn cannot_collect(mut self) -> Self {
        self.0.cannot_collect = true;
        self
    }

    /// The callee may return twice, as `setjmp` does. This overrides the other facts, exposes
    /// every slot of the caller, and keeps that from being optimised.
    #[must_use]
    pub fn returns_twice(mut self) -> Self {
        self.0.returns_twice = true;
        self
    }

    /// The callee is C's `memcpy` under another name. Like the next three, this describes only a callee
    /// with that signature, and not a single call or a signature.
    #[must_use]
    pub fn memcpy(mut self) -> Self {
        self.0.libcall = Some(LibCall::Memcpy);
        self
    }

    /// The callee is C's `memmove` under another name.
    #[must_use]
    pub fn memmove(mut self) -> Self {
        self.0.libcall = Some(LibCall::Memmove);
        self
    }

    /// The callee is C's `memset` under another name.
    #[must_use]
    pub fn memset(mut self) -> Self {
        self.0.libcall = Some(LibCall::Memset);
        self
    }

    /// The callee is C's `memcmp` under another name.
    #[must_use]
    pub fn memcmp(mut self) -> Self {
        self.0.libcall = Some(LibCall::Memcmp);
        self
    }

    /// Has the `inline` pass inline the call if it can, whatever that costs. It has no effect as a
    /// fact about a signature.
    #[must_use]
    pub fn always_inline(mut self) -> Self {
        self.0.inlining = self.0.inlining.max(Inlining::Always);
        self
    }

    /// Keeps the call a call. This overrides any `always_inline`.
    #[must_use]
    pub fn never_inline(mut self) -> Self {
        self.0.inlining = Inlining::Never;
        self
    }
}

/// A set of argument positions. The last bit stands for itself and all later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arguments(u32);

impl Arguments {
    /// No argument.
    pub const NONE: Self = Self(0);
    /// Every argument.
    pub const ALL: Self = Self(u32::MAX);
    const LAST: usize = 31;

    /// Whether the set may hold `index`.
    pub fn contains(self, index: usize) -> bool {
        self.0 >> index.min(Self::LAST) & 1 != 0
    }

    /// Adds `index`.
    pub fn insert(&mut self, index: usize) {
        self.0 |= 1 << index.min(Self::LAST);
    }

    /// Adds the position of each bit.
    #[inline]
    pub fn insert_all(&mut self, bits: u16) {
        self.0 |= u32::from(bits);
    }

    /// Takes `index` out, if the set can tell it from the others.
    pub fn remove(&mut self, index: usize) {
        if index < Self::LAST {
            self.0 &= !(1 << index);
        }
    }
}

/// The memory that a call may read, or may write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reach {
    /// All memory but the caller's private slots.
    pub anywhere: bool,
    /// The objects that these arguments point into.
    pub arguments: Arguments,
    /// The alias regions with these `user_id`s.
    pub regions: SmallVec<[u32; 2]>,
    /// The arguments whose objects may be touched as part of those regions, or as part of another
    /// argument's object. That adds only private slots, which the rest leaves out.
    pub indirect: Arguments,
}

impl Reach {
    /// No memory.
    pub const NOTHING: Self = Self {
        anywhere: false,
        arguments: Arguments::NONE,
        regions: SmallVec::new_const(),
        indirect: Arguments::NONE,
    };
    /// Whatever the callee can name.
    pub const EVERYTHING: Self = Self {
        anywhere: true,
        arguments: Arguments::ALL,
        regions: SmallVec::new_const(),
        indirect: Arguments::NONE,
    };

    /// Whether it holds no memory.
    pub fn is_nothing(&self) -> bool {
        !self.anywhere && self.arguments == Arguments::NONE && self.regions.is_empty()
    }

    /// The narrower of two true bounds. Two partial ones may describe the same bytes in different
    /// terms, so they are not intersected: one of them stands.
    fn narrower<'a>(&'a self, other: &'a Self) -> &'a Self {
        let says_nothing = self.anywhere && self.arguments == Arguments::ALL;
        match other.is_nothing() || says_nothing || (self.anywhere && !other.anywhere) {
            true => other,
            false => self,
        }
    }
}

/// The bytes, counted from where an argument points, that a callee touches through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The argument's position.
    pub argument: u8,
    /// The first byte.
    pub start: u16,
    /// One past the last byte.
    pub end: u16,
}

/// An upper bound on what a call does, from everything declared or inferred about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Behaviour {
    /// What it may read.
    pub reads: Reach,
    /// What it may write.
    pub writes: Reach,
    /// The arguments that may outlive the call.
    pub captures: Arguments,
    /// The arguments whose value may matter, if only by its alignment, besides their bytes.
    pub needs_address: Arguments,
    /// Bounds on the accesses through some arguments; the others have none.
    pub spans: SmallVec<[Span; 2]>,
    /// It may do something besides reading and writing memory, such as input or output.
    pub acts: bool,
    /// It may trap, unwind or run for ever.
    pub may_stop: bool,
    /// It may do so other than by a fault on the memory that it reads or writes.
    pub stops_by_itself: bool,
    /// It may run the garbage collector.
    pub may_collect: bool,
    /// It may return twice.
    pub returns_twice: bool,
}

impl Behaviour {
    /// A call about which nothing is known.
    pub const UNKNOWN: Self = Self {
        reads: Reach::EVERYTHING,
        writes: Reach::EVERYTHING,
        captures: Arguments::ALL,
        needs_address: Arguments::ALL,
        spans: SmallVec::new_const(),
        acts: true,
        may_stop: true,
        stops_by_itself: true,
        may_collect: true,
        returns_twice: false,
    };

    /// A call that only computes its results.
    pub const HARMLESS: Self = Self {
        reads: Reach::NOTHING,
        writes: Reach::NOTHING,
        captures: Arguments::NONE,
        needs_address: Arguments::NONE,
        spans: SmallVec::new_const(),
        acts: false,
        may_stop: false,
        stops_by_itself: false,
        may_collect: false,
        returns_twice: false,
    };

    /// Takes in a second true description of the same call.
    pub fn narrow(&mut self, other: &Self) {
        let reads = self.reads.narrower(&other.reads).clone();
        let writes = self.writes.narrower(&other.writes).clone();
        // Spans and faults are part of the bound that they came with, and stand or fall with it. A
        // fact leaves out the writes to a struct result, and an access that only serves to trap.
        let [ours, theirs] = [&*self, other].map(|it| it.reads == reads && it.writes == writes);
        if !ours {
            self.spans.clear();
        }
        if theirs {
            self.spans.extend_from_slice(&other.spans);
        }
        let only_faults = (ours && !self.stops_by_itself) || (theirs && !other.stops_by_itself);
        self.may_stop &= other.may_stop;
        self.stops_by_itself = self.may_stop && !only_faults;
        // At another address, the same bytes might be in another region.
        self.needs_address.0 = match self.names_regions() || other.names_regions() {
            true => self.needs_address.0 | other.needs_address.0,
            false => self.needs_address.0 & other.needs_address.0,
        };
        (self.reads, self.writes) = (reads, writes);
        self.captures.0 &= other.captures.0;
        self.acts &= other.acts;
        self.may_collect &= other.may_collect;
        self.returns_twice |= other.returns_twice;
    }

    /// Whether it bounds some accesses by their regions.
    pub fn names_regions(&self) -> bool {
        !self.reads.regions.is_empty() || !self.writes.regions.is_empty()
    }

    /// Whether it says nothing, unless about the arguments.
    #[inline]
    pub fn may_do_anything(&self) -> bool {
        self.reads.anywhere
            && self.writes.anywhere
            && self.acts
            && self.may_stop
            && self.may_collect
    }

    /// The bound on accesses through argument `index`, if there is one.
    pub fn span(&self, index: usize) -> Option<Span> {
        self.spans.iter().copied().find(|span| usize::from(span.argument) == index)
    }
}

impl From<&CallFacts> for Behaviour {
    fn from(CallFacts(facts): &CallFacts) -> Self {
        let reach = if facts.pure {
            Reach::NOTHING
        } else if facts.only_arguments || facts.only_regions.is_some() {
            let regions: SmallVec<_> = facts.only_regions.iter().flatten().copied().collect();
            Reach {
                anywhere: false,
                arguments: if facts.only_arguments { Arguments::ALL } else { Arguments::NONE },
                indirect: if regions.is_empty() { Arguments::NONE } else { Arguments::ALL },
                regions,
            }
        } else {
            Reach::EVERYTHING
        };
        let acts = !facts.pure && !facts.only_reads;
        let mut captures = Arguments::ALL;
        facts.does_not_keep.iter().for_each(|&index| captures.remove(index));
        Self {
            writes: if acts { reach.clone() } else { Reach::NOTHING },
            reads: reach,
            captures,
            needs_address: Arguments::ALL,
            spans: SmallVec::new(),
            acts,
            may_stop: !facts.always_returns,
            stops_by_itself: !facts.always_returns,
            may_collect: !facts.cannot_collect,
            returns_twice: facts.returns_twice,
        }
    }
}
