//! Measures stock Cranelift beside memssa followed by Cranelift.
//!
//! A first run is cold, and a second finds the caches warm. So everything is done in rounds, the
//! sides take turns to go first, and each time is the least of its rounds.

use crate::metrics::{Kind, Scope, count};
use crate::{ClifFile, ClifFunction, Compiler, Error, Result};
use cranelift_codegen::isa::TargetIsa;
use memssa_native::{Compiled, timed};
use rayon::prelude::*;
use std::ops::AddAssign;
use std::time::Duration;

/// About how many instructions each side compiles, over all the rounds of a small module.
const WORK: usize = 20_000;
const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 100;

/// What one side made of a function, or of several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// The loads left after Cranelift's mid-end.
    pub loads: u64,
    /// The stores left after it.
    pub stores: u64,
    /// The calls to `Memcpy`, `Memmove`, `Memset` and `Memcmp`.
    pub libcalls: u64,
    /// The machine instructions that use the frame outside its slots.
    pub spills: u64,
    /// The size of the frame.
    pub frame_bytes: u64,
    /// The size of the machine code.
    pub code_bytes: u64,
    /// The processor time to optimise and compile.
    pub time: Duration,
}

/// Both sides' measures of a function, or of several.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// The name of the function's file.
    pub file: String,
    /// The function's name.
    pub name: String,
    /// Cranelift alone.
    pub stock: Measures,
    /// memssa and then Cranelift.
    pub memssa: Measures,
}

impl ClifFile {
    /// Compiles each function with and without memssa, or says why it cannot.
    pub fn compare(mut self, compiler: &Compiler) -> Result<Vec<Result<Comparison>>> {
        let verdicts = self.for_each_function(|function| Ok(function.verify(&*compiler.isa)))?;
        let mut is_valid = verdicts.iter().map(Result::is_ok);
        self.functions.retain(|_| is_valid.next() == Some(true));
        let size: usize = self.functions.iter().map(|function| function.func.dfg.num_insts()).sum();
        let rounds = (WORK / size.max(1)).clamp(MIN_ROUNDS, MAX_ROUNDS);

        let (optimized, times) = self.time_optimizer(compiler, rounds)?;
        let compare = |((before, after), time): ((&ClifFunction, &ClifFunction), Duration)| {
            let [stock, mut memssa] = measure_both(before, after, compiler, rounds)?;
            memssa.time += time;
            let (file, name) = (self.name.clone(), before.func.name.to_string());
            Ok(Comparison { file, name, stock, memssa })
        };
        let pairs = self.functions.par_iter().zip(&optimized.functions).zip(times);
        let mut measured = pairs.map(compare).collect::<Vec<Result<_>>>().into_iter();
        let rows = verdicts.into_iter().filter_map(|verdict| match verdict {
            Ok(()) => measured.next(),
            Err(error) => Some(Err(error)),
        });
        Ok(rows.map(|row| row.map_err(|error| error.in_file(&self.name))).collect())
    }

    /// The optimised module, and the time that each function takes.
    fn time_optimizer(&self, compiler: &Compiler, rounds: usize) -> Result<(Self, Vec<Duration>)> {
        let mut optimized = self.clone();
        if compiler.options.passes().names().next().is_none() {
            return Ok((optimized, vec![Duration::ZERO; self.functions.len()]));
        }
        let mut least = vec![Duration::MAX; self.functions.len()];
        for _ in 0..rounds {
            optimized.clone_from(self);
            let reports = optimized.optimize(&*compiler.isa, &compiler.options)?;
            least.iter_mut().zip(reports).for_each(|(time, report)| *time = report.time.min(*time));
        }
        Ok((optimized, least))
    }
}

fn measure_both(
    before: &ClifFunction,
    after: &ClifFunction,
    compiler: &Compiler,
    rounds: usize,
) -> Result<[Measures; 2]> {
    let sides = [(before, &*compiler.stock), (after, compiler.isa_for(after))];
    let mut measures = [measure(sides[0].0, sides[0].1)?, measure(sides[1].0, sides[1].1)?];
    for side in (0..rounds).flat_map(|round| [round % 2, 1 - round % 2]) {
        let (func, isa) = (sides[side].0.func.clone(), sides[side].1);
        let (_, time) = timed(|| Compiled::new(func, isa));
        measures[side].time = measures[side].time.min(time);
    }
    Ok(measures)
}

/// All but the time.
fn measure(function: &ClifFunction, isa: &dyn TargetIsa) -> Result<Measures> {
    let compiled = function.compile(isa)?;
    let counted = |kind| count(&compiled.func, kind, Scope::Function);
    Ok(Measures {
        loads: counted(Kind::Loads),
        stores: counted(Kind::Stores),
        libcalls: counted(Kind::Libcalls),
        spills: compiled.spills(isa).map_err(|error| Error::at(function.line, error))?,
        frame_bytes: compiled.frame_size().into(),
        code_bytes: compiled.code.code_buffer().len() as u64,
        time: Duration::MAX,
    })
}

impl Comparison {
    /// Adds up the measures of `functions`.
    pub fn total(functions: &[Self]) -> Self {
        let mut total = Self { name: "total".to_owned(), ..Self::default() };
        for function in functions {
            total.stock += function.stock;
            total.memssa += function.memssa;
        }
        total
    }
}

impl AddAssign for Measures {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.libcalls += other.libcalls;
        self.spills += other.spills;
        self.frame_bytes += other.frame_bytes;
        self.code_bytes += other.code_bytes;
        self.time += other.time;
    }
}
