//! Counters of what the passes did.

use core::fmt;
use core::ops::AddAssign;

/// What a counter counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    /// A rewrite that takes a load away from where it stood.
    Load,
    /// A rewrite that takes a store away from where it stood.
    Store,
    /// Any other rewrite.
    Rewrite,
    /// No rewrite, or one that must happen whatever the limit.
    Event,
}

macro_rules! counters {
    ($($counter:ident $name:literal $unit:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Counter { $($counter),+ }
        const COUNTERS: &[(&str, Unit)] = &[$(($name, Unit::$unit)),+];
    };
}

counters! {
    InlinedCall "inline.call" Rewrite,
    PromotedLoad "slots.load" Load,
    PromotedStore "slots.store" Store,
    ChainedLoad "slots.chained-load" Load,
    SplitLibcall "slots.split-libcall" Rewrite,
    SplitWord "slots.split-word" Rewrite,
    LateEscape "slots.late-escape" Rewrite,
    RareUse "slots.rare-use" Rewrite,
    FixedAddress "slots.fixed-address" Rewrite,
    ChosenAddress "slots.chosen-address" Rewrite,
    PinnedRead "slots.pinned-register" Rewrite,
    ThreadedEdge "thread.edge" Rewrite,
    MergedBlock "thread.merged-block" Rewrite,
    RotatedLoop "rotate.loop" Rewrite,
    ForwardedLoad "gvn.forwarded-load" Load,
    RedundantLoad "gvn.redundant-load" Load,
    CoercedLoad "gvn.coerced-load" Load,
    IdleStore "gvn.idle-store" Store,
    RedundantValue "gvn.redundant-value" Rewrite,
    FoldedConstant "gvn.constant" Rewrite,
    RedundantCall "gvn.redundant-call" Rewrite,
    RedundantTrap "gvn.redundant-trap" Rewrite,
    RedundantParam "gvn.redundant-param" Rewrite,
    FoldedBranch "gvn.branch" Rewrite,
    Simplified "gvn.simplified" Rewrite,
    ImpliedTrap "checks.trap" Rewrite,
    ImpliedBranch "checks.branch" Rewrite,
    CopyOfCopy "copies.copy-of-copy" Rewrite,
    CopyOfFill "copies.copy-of-fill" Rewrite,
    RepeatedFill "copies.repeated-fill" Rewrite,
    LoadOfCopy "copies.load" Rewrite,
    ArgumentOfCopy "copies.argument" Rewrite,
    Preheader "licm.preheader" Rewrite,
    HoistedLoad "licm.hoisted-load" Load,
    CarriedLoad "licm.carried-load" Load,
    SunkStore "licm.sunk-store" Store,
    HoistedTrap "licm.hoisted-trap" Rewrite,
    PeeledLoop "licm.peeled" Rewrite,
    UnswitchedLoop "licm.unswitched" Rewrite,
    JoinedLoad "pre.joined-load" Load,
    MovedLoad "pre.moved-load" Load,
    JoinedOperation "pre.operation" Rewrite,
    OverwrittenStore "dse.overwritten" Store,
    UnreadStore "dse.unread" Store,
    RepeatedStore "dse.repeated" Store,
    RestoringStore "dse.restoring" Store,
    RareStore "dse.rare" Store,
    DeadLibcall "dse.libcall" Rewrite,
    TrimmedLibcall "dse.trimmed" Rewrite,
    MergedSlot "coalesce.slot" Rewrite,
    BuiltInPlace "coalesce.in-place" Rewrite,
    UnwrittenBytes "coalesce.unwritten" Rewrite,
    DeadLoad "dce.load" Load,
    DeadCall "dce.call" Rewrite,
    DeadValues "dce.values" Rewrite,
    DeadSlot "dce.slot" Rewrite,
    InlinedLibcall "widen.libcall" Rewrite,
    MergedStore "widen.constants" Store,
    MergedCopy "widen.copy" Store,
    MergedParts "widen.stored-parts" Store,
    MergedLoad "widen.loaded-parts" Load,
    ColdBlock "layout.cold" Rewrite,
    ConditionalTrap "layout.trap" Rewrite,
    InvertedBranch "layout.inverted" Rewrite,
    Flattened "layout.select" Rewrite,
    TableGuard "layout.table-guard" Rewrite,
    SmallTable "layout.small-table" Rewrite,
    Selected "place.selected" Rewrite,
    Hidden "place.hidden" Rewrite,
    Remade "place.remade" Rewrite,
    Hoisted "place.hoisted" Rewrite,
    Sunk "place.sunk" Rewrite,
    Unused "place.unused" Rewrite,
    Spilled "spill.value" Rewrite,
    SequencePoint "shield.sequence-point" Event,
    ClobberQuery "clobber-queries" Event,
    BudgetExhausted "budget-exhausted" Event,
}

impl Counter {
    pub(crate) fn name(self) -> &'static str {
        COUNTERS[self as usize].0
    }
}

/// What the optimiser did. Add several together with `+=`.
#[derive(Clone, PartialEq, Eq)]
pub struct Stats([u64; COUNTERS.len()]);

impl Stats {
    /// Loads that no longer run where they stood.
    pub fn loads_removed(&self) -> u64 {
        self.total(|unit| unit == Unit::Load)
    }

    /// Stores that no longer run where they stood.
    pub fn stores_removed(&self) -> u64 {
        self.total(|unit| unit == Unit::Store)
    }

    /// Rewrites of any kind: the unit that `Options::with_rewrite_limit` counts.
    pub fn rewrites(&self) -> u64 {
        self.total(|unit| unit != Unit::Event)
    }

    /// How often a pass asked what last wrote a location.
    pub fn clobber_queries(&self) -> u64 {
        self.0[Counter::ClobberQuery as usize]
    }

    /// Every counter with its name, zeros included. A rewrite's name is `pass.what`. The names
    /// are for people: a later release may add, split or drop some.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
        COUNTERS.iter().map(|&(name, _)| name).zip(self.0)
    }

    #[inline]
    pub(crate) fn add(&mut self, counter: Counter, count: u64) {
        self.0[counter as usize] += count;
    }

    fn total(&self, counts: impl Fn(Unit) -> bool) -> u64 {
        COUNTERS.iter().zip(self.0).filter(|((_, unit), _)| counts(*unit)).map(|(_, n)| n).sum()
    }
}

impl Default for Stats {
    fn default() -> Self {
        Self([0; COUNTERS.len()])
    }
}

impl AddAssign<&Stats> for Stats {
    fn add_assign(&mut self, other: &Stats) {
        self.0.iter_mut().zip(other.0).for_each(|(total, count)| *total += count);
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.counters().filter(|&(_, count)| count > 0)).finish()
    }
}
