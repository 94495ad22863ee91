//! Measures `Optimizer::run` on each awkward shape at two sizes.

use crate::shapes::{SHAPES, Shape};
use crate::{heap, isa, measured, milliseconds};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use memssa::{Optimizer, Options, Passes};
use serde_json::json;
use std::io::{self, Write};
use std::process::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The shapes [default: all]
    shapes: Vec<Shape>,
    /// The sizes, in instructions; growth is from the first to the last
    #[arg(long, value_delimiter = ',', default_value = "20000,200000")]
    sizes: Vec<usize>,
    /// The passes to run
    #[arg(long, value_name = "LIST", default_value_t)]
    passes: Passes,
    /// Also count machine instructions, under valgrind
    #[arg(long)]
    count: bool,
    /// Print a line of JSON for each shape
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Dump {
    /// The shape
    shape: Shape,
    /// Its size, in instructions
    #[arg(default_value_t = 20_000)]
    size: usize,
}

impl Dump {
    pub fn run(self) -> Result<()> {
        Ok(io::stdout().write_all(self.shape.text(self.size).as_bytes())?)
    }
}

/// What one run cost and achieved.
struct Run {
    size: usize,
    milliseconds: f64,
    megabytes: f64,
    /// The share of the loads that are gone.
    removed: f64,
    instructions: Option<f64>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if !self.json {
            println!("shape               size        ms       MB  loads gone   M instr");
        }
        for shape in if self.shapes.is_empty() { SHAPES } else { &self.shapes } {
            let runs = self.sizes.iter().map(|&size| self.measure(shape, size));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            if self.json { print_json(shape, &runs) } else { print_table(shape, &runs) }
        }
        Ok(())
    }

    fn measure(&self, shape: &Shape, size: usize) -> Result<Run> {
        let (isa, mut context) = (isa()?, Context::for_function(shape.function(size)?));
        let mut optimizer = Optimizer::new(Options::default().with_passes(self.passes.clone()));
        let before = loads(&context.func);
        let (time, bytes) = heap::peak(|| measured(|| Ok(optimizer.run(&mut context, &*isa)?)));
        Ok(Run {
            size,
            milliseconds: milliseconds(time?),
            megabytes: bytes as f64 / 1e6,
            removed: 1.0 - loads(&context.func) / before,
            instructions: self.count.then(|| self.instructions(shape, size)).transpose()?,
        })
    }

    /// Repeats one run under callgrind.
    fn instructions(&self, shape: &Shape, size: usize) -> Result<f64> {
        let output = Command::new("valgrind")
            .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
            .arg("--toggle-collect=*::measured")
            .arg(std::env::current_exe()?)
            .args(["scale", shape.name, "--sizes", &size.to_string()])
            .args(["--passes", &self.passes.to_string()])
            .output()
            .context("cannot run valgrind")?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "valgrind failed:\n{log}");
        let count = log.lines().find_map(|line| line.split_once("Collected :"));
        Ok(count.context("callgrind printed no count")?.1.trim().parse()?)
    }
}

fn loads(func: &Function) -> f64 {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter(|&inst| func.dfg.insts[inst].opcode().can_load()).count() as f64
}

fn print_table(shape: &Shape, runs: &[Run]) {
    for Run { size, milliseconds, megabytes, removed, instructions } in runs {
        let count = instructions.map(|count| format!("{:>10.1}", count / 1e6)).unwrap_or_default();
        let (name, percent) = (shape.name, removed * 100.0);
        println!("{name:<16}{size:>8}{milliseconds:>10.1}{megabytes:>9.1}{percent:>11.1}%{count}");
    }
    if let [small, .., large] = runs {
        let (time, memory) =
            (large.milliseconds / small.milliseconds, large.megabytes / small.megabytes);
        let count = large.instructions.zip(small.instructions);
        let count = count.map(|(large, small)| format!("{:>21.1}x", large / small));
        println!("{:>24}{time:>9.1}x{memory:>8.1}x{}", "growth", count.unwrap_or_default());
    }
}

fn print_json(shape: &Shape, runs: &[Run]) {
    let runs = runs.iter().map(|run| {
        json!({
            "size": run.size,
            "ms": run.milliseconds,
            "mb": run.megabytes,
            "loads_removed": run.removed,
            "instructions": run.instructions,
        })
    });
    println!("{}", json!({ "shape": shape.name, "runs": runs.collect::<Vec<_>>() }));
}
