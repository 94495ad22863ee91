//! The one budget that pays for all work that is not linear in the size of a function.

/// The steps that each instruction adds to the pool.
const STEPS_PER_INST: u64 = 40;
/// The pool of a function with no instructions, so that small ones are never starved.
const BASE_STEPS: u64 = 20_000;
/// The steps that any search may take even when the pool is empty. They are linear work.
const FREE_STEPS: u32 = 6;

/// A pool of steps. A search [draws](Self::draw) an allowance, and gives up when it runs out.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    percent: u32,
    pool: u64,
    /// How many searches gave up.
    pub exhausted: u64,
}

impl Budget {
    /// `percent` of the usual budget for a function of `insts` instructions.
    pub fn new(insts: usize, percent: u32) -> Self {
        let usual = BASE_STEPS + STEPS_PER_INST * insts as u64;
        Self { percent, pool: usual.saturating_mul(percent.into()) / 100, exhausted: 0 }
    }

    /// Its size, as a percentage of the usual one.
    pub fn percent(&self) -> u32 {
        self.percent
    }

    /// What a limit of `steps` in the usual budget comes to in this one.
    #[inline]
    pub fn scale(&self, steps: u32) -> u64 {
        u64::from(steps) * u64::from(self.percent) / 100
    }

    /// The steps allowed to a search that would like `wanted`.
    #[inline]
    pub fn draw(&self, wanted: u32) -> u32 {
        self.scale(wanted).min(self.pool + self.scale(FREE_STEPS)).min(u32::MAX.into()) as u32
    }

    /// Pays for steps taken.
    #[inline]
    pub fn spend(&mut self, steps: u32) {
        self.pool = self.pool.saturating_sub(steps.into());
    }

    /// Pays for `steps` if the pool has them, and says whether it had.
    #[inline]
    pub fn try_spend(&mut self, steps: usize) -> bool {
        let left = self.pool.checked_sub(steps as u64);
        self.pool = left.unwrap_or(self.pool);
        self.exhausted += u64::from(left.is_none());
        left.is_some()
    }
}
