//! Counters of what the passes did.

use core::ops::AddAssign;

/// What the optimiser did. Add several together with `+=`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats([u64; 4]);

impl Stats {
    /// Loads that no longer run where they stood.
    pub fn loads_removed(&self) -> u64 {
        self.0[0]
    }

    /// Stores that no longer run where they stood.
    pub fn stores_removed(&self) -> u64 {
        self.0[1]
    }

    /// Rewrites of any kind: the unit that `Options::with_rewrite_limit` counts.
    pub fn rewrites(&self) -> u64 {
        self.0[2]
    }

    /// How often a pass asked what last wrote a location.
    pub fn clobber_queries(&self) -> u64 {
        self.0[3]
    }

    /// Every counter with its name, zeros included. A rewrite's name is `pass.what`. The names
    /// are for people: a later release may add, split or drop some.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
        ["loads-removed", "stores-removed", "rewrites", "clobber-queries"].into_iter().zip(self.0)
    }
}

impl AddAssign<&Stats> for Stats {
    fn add_assign(&mut self, other: &Stats) {
        self.0.iter_mut().zip(other.0).for_each(|(total, count)| *total += count);
    }
}
