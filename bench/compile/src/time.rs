//! Times memssa beside `Context::compile`, function by function, in one process.
//!
//! The second compile of a function finds the caches warm, so the two sides take turns to go first.

use crate::{isa, measured, milliseconds};
use anyhow::{Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use memssa::{Level, Optimizer, Options, Passes};
use memssa_clif::{ClifFile, ClifFunction};
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// memssa's level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1", value_parser = memssa_clif::parse_level)]
    level: Level,
    /// The passes to run, in place of the level's
    #[arg(long, value_name = "LIST")]
    passes: Option<Passes>,
    /// The level that memssa prepares for and Cranelift then compiles at; alone, it is at `speed`
    #[arg(long, value_parser = ["none", "speed"], default_value = "none")]
    opt_level: String,
    /// Do not infer the effects of callees
    #[arg(long)]
    no_inference: bool,
    /// Run one side alone, for a profiler
    #[arg(long, value_name = "SIDE")]
    only: Option<Side>,
    /// Print JSON
    #[arg(long, conflicts_with = "only")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Side {
    /// memssa alone
    Memssa,
    /// memssa, and Cranelift on its output
    Both,
    /// Cranelift alone
    Stock,
}

#[derive(Default)]
struct Times {
    /// Cranelift on the input.
    stock: Duration,
    /// The passes and the inference.
    memssa: Duration,
    /// Cranelift on memssa's output.
    after: Duration,
}

impl Times {
    fn share(&self) -> f64 {
        self.memssa.div_duration_f64(self.stock)
    }

    fn end_to_end(&self) -> f64 {
        (self.memssa + self.after).div_duration_f64(self.stock)
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (ours, stock) = (isa(&self.opt_level)?, isa("speed")?);
        let mut rows = Vec::new();
        for path in &self.files {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            rows.push((name, self.time(ClifFile::read(path)?, &*ours, &*stock)?));
        }
        match self.only {
            None if self.json => print_json(&rows),
            None => print_table(&rows),
            Some(_) => rows.iter().for_each(|(name, times)| {
                println!(
                    "{name:<20} {:>9.1} ms",
                    milliseconds(times.stock + times.memssa + times.after)
                );
            }),
        }
        Ok(())
    }

    fn time(
        &self,
        mut file: ClifFile,
        isa: &dyn TargetIsa,
        stock: &dyn TargetIsa,
    ) -> Result<Times> {
        file.verify(isa)?;
        let mut options =
            Options::default().with_level(self.level).with_inference(!self.no_inference);
        if let Some(passes) = &self.passes {
            options = options.with_passes(passes.clone());
        }
        let components = file.schedule(&options);
        let mut optimizer = Optimizer::new(options);
        *optimizer.facts_mut() = file.facts.clone();
        let (mut context, mut times) = (Context::new(), Times::default());
        let mut compile = |func: &Function, isa: &dyn TargetIsa, is_wanted: bool| {
            if !is_wanted {
                return Ok(Duration::ZERO);
            }
            context.clear();
            context.func = func.clone();
            measured(|| match context.compile(isa, &mut Default::default()) {
                Ok(_) => Ok(()),
                Err(error) => Err(anyhow!("{}: {}", error.func.name, error.inner)),
            })
        };

        let (runs_stock, runs_memssa) =
            (matches!(self.only, None | Some(Side::Stock)), self.only != Some(Side::Stock));
        let mut stock_first = false;
        for &index in components.iter().flatten().flat_map(|component| &component.members) {
            let ClifFunction { func: input, facts, .. } = &file.functions[index];
            stock_first = !stock_first;
            times.stock += compile(input, stock, runs_stock && stock_first)?;
            if runs_memssa {
                let mut ours = Context::for_function(input.clone());
                times.memssa += measured(|| {
                    Ok(optimizer.run_and_learn(&input.name, &mut ours, isa, facts)?)
                })?;
                times.after +=
                    compile(&ours.func, isa, self.only.is_none() || self.only == Some(Side::Both))?;
            }
            times.stock += compile(input, stock, runs_stock && !stock_first)?;
        }
        Ok(times)
    }
}

fn geometric_mean(rows: &[(String, Times)], ratio: fn(&Times) -> f64) -> f64 {
    (rows.iter().map(|(_, times)| ratio(times).ln()).sum::<f64>() / rows.len() as f64).exp()
}

fn print_table(rows: &[(String, Times)]) {
    println!("file                   stock ms  memssa ms   after ms  memssa/stock  both/stock");
    for (name, times) in rows {
        print!("{name:<20}");
        for time in [times.stock, times.memssa, times.after] {
            print!("{:>11.1}", milliseconds(time));
        }
        println!("{:>14.3}{:>12.3}", times.share(), times.end_to_end());
    }
    let [share, both] = [Times::share, Times::end_to_end].map(|ratio| geometric_mean(rows, ratio));
    println!("{:<53}{share:>14.3}{both:>12.3}", "geometric mean");
}

fn print_json(rows: &[(String, Times)]) {
    let files = rows.iter().map(|(name, times)| {
        json!({
            "name": name,
            "stock_ms": milliseconds(times.stock),
            "memssa_ms": milliseconds(times.memssa),

            "after_ms": milliseconds(times.after),
            "memssa_over_stock": times.share(),
            "both_over_stock": times.end_to_end(),
        })
    });
    let report = json!({
        "files": files.collect::<Vec<_>>(),
        "memssa_over_stock": geometric_mean(rows, Times::share),
        "both_over_stock": geometric_mean(rows, Times::end_to_end),
    });
    println!("{report:#}");
}
