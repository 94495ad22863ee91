//! Measures stock Cranelift beside memssa followed by Cranelift.

use crate::error::in_order;
use crate::metrics::{Kind, Scope, count};
use crate::{ClifFile, ClifFunction, Compiler, Error, Result};
use cranelift_codegen::isa::TargetIsa;
use memssa_native::{Compiled, timed};
use rayon::prelude::*;
use std::ops::AddAssign;
use std::time::Duration;

/// What one side made of a function, or of several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// The loads left after Cranelift's mid-end.
    pub loads: u64,
    /// The stores left after it.
    pub stores: u64,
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
    /// The function's name.
    pub name: String,
    /// Cranelift alone.
    pub stock: Measures,
    /// memssa and then Cranelift.
    pub memssa: Measures,
}

impl ClifFile {
    /// Compiles each function with and without memssa.
    pub fn compare(&self, compiler: &Compiler) -> Result<Vec<Comparison>> {
        let (isa, stock_isa, mut optimized) = (&*compiler.isa, &*compiler.stock, self.clone());
        let reports = optimized.optimize(isa, &compiler.options)?;
        let compare = |optimized: &Self, index: usize| {
            let (before, after) = (&self.functions[index], &optimized.functions[index]);
            // Whichever side goes second finds the caches warm, so they take turns.
            let (stock, mut memssa) = match index % 2 {
                0 => (measure(before, stock_isa)?, measure(after, isa)?),
                _ => {
                    measure(after, isa).and_then(|ours| Ok((measure(before, stock_isa)?, ours)))?
                }
            };
            memssa.time += reports[index].time;
            Ok(Comparison { name: before.func.name.to_string(), stock, memssa })
        };
        let all = |optimized: &Self| {
            in_order((0..reports.len()).into_par_iter().map(|at| compare(optimized, at)).collect())
        };
        compiler.compile(&mut optimized, all).map_err(|error| error.in_file(&self.name))
    }
}

fn measure(function: &ClifFunction, isa: &dyn TargetIsa) -> Result<Measures> {
    let func = function.func.clone();
    let (compiled, time) = timed(|| Compiled::new(func, isa));
    let compiled = compiled.map_err(|error| Error::at(function.line, error))?;
    Ok(Measures {
        loads: count(&compiled.func, Kind::Loads, Scope::Function),
        stores: count(&compiled.func, Kind::Stores, Scope::Function),
        frame_bytes: compiled.frame_size().into(),
        code_bytes: compiled.code.code_buffer().len() as u64,
        time,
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
        self.frame_bytes += other.frame_bytes;
        self.code_bytes += other.code_bytes;
        self.time += other.time;
    }
}
