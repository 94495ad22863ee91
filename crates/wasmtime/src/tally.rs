//! What the hook saw: how much was removed, and what that cost.

use memssa::Stats;
use memssa::cranelift_codegen::ir::{Endianness, Function, TrapCode};
use rustix::time::{ClockId, clock_gettime};
use std::fmt;
use std::time::Duration;

/// Totals over all the functions of a run.
#[derive(Default)]
pub struct Tally {
    /// How many went through the hook.
    pub functions: u64,
    /// What memssa did to them.
    pub stats: Stats,
    /// The time in memssa itself.
    pub memssa: Duration,
    /// The code that ran.
    pub compiled: Compiled,
    /// What Cranelift alone makes of the same functions at `speed`, in a comparison.
    pub stock: Option<Compiled>,
    /// The functions as they arrived, if they are being gathered.
    pub clif: String,
}

/// Totals over functions as Cranelift's back end receives them.
#[derive(Default)]
pub struct Compiled {
    /// Loads from a linear memory or the collector's heap.
    pub loads: u64,
    /// Stores to them.
    pub stores: u64,
    /// Bytes of machine code.
    pub bytes: u64,
    /// The time in Cranelift.
    pub time: Duration,
}

impl Compiled {
    /// Counts a function that Cranelift has compiled.
    pub fn add(&mut self, func: &Function, bytes: usize, time: Duration) {
        self.bytes += bytes as u64;
        self.time += time;
        for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
            let data = &func.dfg.insts[inst];
            // `shield` has merged the regions, so tell a heap by the marks of Wasm's own accesses.
            let is_heap = data.memflags().map(|flags| func.dfg.mem_flags[flags]).is_some_and(|f| {
                f.trap_code() == Some(TrapCode::HEAP_OUT_OF_BOUNDS)
                    || f.explicit_endianness() == Some(Endianness::Little)
            });
            self.loads += u64::from(is_heap && data.opcode().can_load());
            self.stores += u64::from(is_heap && data.opcode().can_store());
        }
    }
}

impl Tally {
    /// The time in memssa and Cranelift together, as a multiple of that in `stock`.
    pub fn cost(&self, stock: &Compiled) -> f64 {
        (self.memssa + self.compiled.time).div_duration_f64(stock.time)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { functions, stats, memssa, compiled, stock, .. } = self;
        writeln!(f, "{functions:>9} functions")?;
        let rows =
            |c: &Compiled| [(c.loads, "heap loads"), (c.stores, "heap stores"), (c.bytes, "bytes")];
        for (row, (count, name)) in rows(compiled).into_iter().enumerate() {
            write!(f, "{count:>9} {name}")?;
            if let Some((before, _)) = stock.as_ref().map(|stock| rows(stock)[row]) {
                write!(f, " ({:+.1}% on stock's {before})", change(before, count))?;
            }
            writeln!(f)?;
        }
        for (name, count) in stats.counters().filter(|&(_, count)| count > 0) {
            writeln!(f, "{count:>9} {name}")?;
        }
        write!(f, "{memssa:>9.1?} in memssa, {:.1?} in Cranelift", compiled.time)?;
        match stock {
            Some(stock) => write!(f, " ({:.2}x stock's {:.1?})", self.cost(stock), stock.time),
            None => Ok(()),
        }
    }
}

/// By what percentage `after` exceeds `before`.
pub fn change(before: u64, after: u64) -> f64 {
    (after as f64 - before as f64) / before.max(1) as f64 * 100.0
}

/// Runs `work`, and measures it in this thread's CPU time, which a busy machine disturbs least.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let now = || {
        Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("CPU time is not negative")
    };
    let start = now();
    let result = work();
    (result, now() - start)
}
