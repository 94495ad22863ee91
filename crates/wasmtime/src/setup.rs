//! The choices that make an engine.

use clap::ValueEnum;
use memssa::Options;
use std::fmt;
use std::path::PathBuf;
use wasmtime::{Collector, Config, OptLevel, Result, WasmFeatures};

/// How an access is kept inside its memory.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Bounds {
    /// It faults on a guard page; the memory never moves
    #[default]
    Guards,
    /// It is compared with the length; the memory moves as it grows
    Explicit,
}

impl Bounds {
    /// Both ways.
    pub const ALL: [Self; 2] = [Self::Guards, Self::Explicit];
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guards => "guard pages",
            Self::Explicit => "explicit checks",
        })
    }
}

/// Cranelift's `opt_level`.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Level {
    /// Without Cranelift's mid-end
    None,
    /// With it
    #[default]
    Speed,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Speed => "speed",
        })
    }
}

/// How to compile and run Wasm. The default is stock Wasmtime.
#[derive(Clone, Default)]
pub struct Setup {
    /// memssa's options, if it runs.
    pub memssa: Option<Options>,
    /// Whether Cranelift's own mid-end runs.
    pub level: Level,
    /// Compiles for x86-64-v3 and not for the host, so that valgrind can run the code and counts
    /// agree between machines.
    pub fixed_isa: bool,
    /// Runs Cranelift's verifier on memssa's input and output.
    pub verify: bool,
    /// Also compiles each function without memssa at `speed`, to count and time that.
    pub compare: bool,
    /// Where to write each function as memssa receives it.
    pub emit_clif: Option<PathBuf>,
    /// Gathers those functions in the tally, as the text of one file.
    pub gather_clif: bool,
    /// How accesses are checked.
    pub bounds: Bounds,
    /// Allows shared memories.
    pub threads: bool,
    /// Has loops and calls poll the epoch.
    pub epochs: bool,
    /// Has code count its fuel.
    pub fuel: bool,
    /// Which collector to use.
    pub collector: Collector,
    /// The only features to accept, in place of the usual ones.
    pub features: Option<WasmFeatures>,
}

impl Setup {
    /// The same engine with no optimiser at all: the judge of what a module should do.
    pub fn oracle(&self) -> Self {
        Self { memssa: None, level: Level::None, compare: false, ..self.clone() }
    }

    /// Wasmtime's form of these choices.
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::new();
        let features = self.features.unwrap_or(WasmFeatures::WASM3);
        config
            .wasm_features(WasmFeatures::all(), false)
            .wasm_features(features, true)
            .wasm_threads(self.threads)
            .shared_memory(self.threads)
            .relaxed_simd_deterministic(true)
            .cranelift_opt_level(match self.level {
                Level::None => OptLevel::None,
                Level::Speed => OptLevel::Speed,
            })
            .cranelift_debug_verifier(self.verify)
            .epoch_interruption(self.epochs)
            .consume_fuel(self.fuel)
            .collector(self.collector);
        if let Bounds::Explicit = self.bounds {
            // A shared memory cannot move, so it needs room to grow from the start.
            let room = if self.threads { 1 << 20 } else { 0 };
            config.memory_reservation(0).memory_guard_size(0).memory_reservation_for_growth(room);
            config.gc_heap_reservation(0).gc_heap_guard_size(0).gc_heap_reservation_for_growth(0);
        }
        if self.fixed_isa {
            config.target("x86_64-unknown-linux-gnu")?;
            // Cranelift's preset leaves AVX out.
            // SAFETY: Wasmtime refuses to load code that needs a feature which the host lacks.
            unsafe { config.cranelift_flag_enable("x86-64-v3").cranelift_flag_enable("has_avx") };
        }
        Ok(config)
    }
}
