//! The one budget that pays for all work that is not linear in the size of a function, and for all
//! growth of the function.

use core::cell::Cell;

/// The steps that each instruction adds to the pool.
const STEPS_PER_INST: u64 = 40;
/// The pool of a function with no instructions, so that small ones are never starved.
const BASE_STEPS: u64 = 20_000;
/// The steps that any search may take even when the pool is empty. They are linear work.
const FREE_STEPS: u32 = 6;
/// The room that each instruction brings, which is under half of what it takes itself.
const BYTES_PER_INST: usize = 2;
/// The room of a function with no instructions, so that small ones get every rewrite.
const BASE_BYTES: usize = 768;

/// A pool of steps, and room to grow. A search [draws](Self::draw) an allowance, and gives up when
/// it runs out. A rewrite that adds code is made only if there is [room](Self::room) for it.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    percent: u32,
    pool: Cell<u64>,
    /// What the pool held at first.
    full: u64,
    room: Cell<usize>,
    exhausted: Cell<u64>,
}

impl Budget {
    /// The budget for a function of `insts` instructions, with `percent` of the usual steps.
    pub fn new(insts: usize, percent: u32) -> Self {
        let usual = BASE_STEPS + STEPS_PER_INST * insts as u64;
        let pool = usual.saturating_mul(percent.into()) / 100;
        let room = BASE_BYTES + BYTES_PER_INST * insts;
        Self { percent, pool: pool.into(), full: pool, room: room.into(), exhausted: 0.into() }
    }

    /// How many searches and rewrites have given up.
    pub fn exhausted(&self) -> u64 {
        self.exhausted.get()
    }

    /// Notes that one more has.
    #[inline]
    pub fn give_up(&self) {
        self.exhausted.update(|count| count + 1);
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
        self.draw_at_least(FREE_STEPS, wanted)
    }

    /// The same for a search that is of no use with fewer than `free`, a small constant.
    #[inline]
    pub fn draw_at_least(&self, free: u32, wanted: u32) -> u32 {
        self.scale(wanted).min(self.pool.get() + self.scale(free)).min(u32::MAX.into()) as u32
    }

    /// The steps allowed to a search that could use any number, and must not starve the others.
    #[inline]
    pub fn spare(&self) -> usize {
        self.pool.get().saturating_sub(self.full / 2).min(u32::MAX.into()) as usize
    }

    /// Leaves the next pass a few steps, however many those before it took.
    pub fn top_up(&self) {
        self.pool.set(self.pool.get().max(self.full / 8));
    }

    /// Pays for steps taken.
    #[inline]
    pub fn spend(&self, steps: u32) {
        self.pool.set(self.pool.get().saturating_sub(steps.into()));
    }

    /// Pays for `steps` if the pool has them, and says whether it had.
    #[inline]
    pub fn try_spend(&self, steps: usize) -> bool {
        let left = self.pool.get().checked_sub(steps as u64);
        self.pool.set(left.unwrap_or(self.pool.get()));
        self.exhausted.update(|count| count + u64::from(left.is_none()));
        left.is_some()
    }

    /// By how many bytes of machine code, roughly, the function may still grow.
    #[inline]
    pub fn room(&self) -> usize {
        self.room.get()
    }

    /// Pays for a rewrite that adds and removes so many bytes, and is not to be refused.
    #[inline]
    pub fn grow(&self, added: usize, removed: usize) {
        self.room.set((self.room.get() + removed).saturating_sub(added));
    }

    /// Pays for a rewrite that adds and removes so many bytes if there is room, and says whether
    /// there was.
    #[inline]
    pub fn try_grow(&self, added: usize, removed: usize) -> bool {
        let left = (self.room.get() + removed).checked_sub(added);
        self.room.set(left.unwrap_or(self.room.get()));
        self.exhausted.update(|count| count + u64::from(left.is_none()));
        left.is_some()
    }
}
