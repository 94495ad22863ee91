//! Measures the optimiser on each awkward shape at two sizes.

use crate::shapes::{SHAPES, Shape};
use crate::{heap, isa_for, measured, milliseconds};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::isa::TargetIsa;
use memssa::{FunctionFacts, Level, Name, Optimizer, Options, Passes};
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
    /// memssa's level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1", value_parser = memssa_clif::parse_level)]
    level: Level,
    /// The passes to run, in place of the level's
    #[arg(long, value_name = "LIST")]
    passes: Option<Passes>,
    /// Also count machine instructions, under valgrind
    #[arg(long)]
    count: bool,
    /// Also compile, and compare the size of the machine code with that from Cranelift alone
    #[arg(long)]
    code: bool,
    /// The target
    #[arg(long, value_name = "TRIPLE", default_value = crate::X86_64)]
    target: String,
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
    /// The instructions and edge arguments of the result.
    output: usize,
    /// Its machine code, as a multiple of that from Cranelift alone.
    code: Option<f64>,
    instructions: Option<f64>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if !self.json {
            println!(
                "{:<22}    size        ms       MB    output  loads gone    code   M instr",
                "shape"
            );
        }
        for shape in if self.shapes.is_empty() { SHAPES } else { &self.shapes } {
            let runs = self.sizes.iter().map(|&size| self.measure(shape, size));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            if self.json { print_json(shape, &runs) } else { print_table(shape, &runs) }
        }
        Ok(())
    }

    fn options(&self) -> Options {
        let options = Options::default().with_level(self.level);
        self.passes.iter().cloned().fold(options, Options::with_passes)
    }

    fn measure(&self, shape: &Shape, size: usize) -> Result<Run> {
        let (isa, mut functions) = (isa_for(&self.target, "none")?, shape.functions(size)?);
        let before = loads(&functions);
        let (time, bytes) =
            heap::peak(|| measured(|| optimise(&mut functions, self.options(), &*isa)));
        let code_ratio = || -> Result<f64> {
            let stock = code_size(&shape.functions(size)?, &*isa_for(&self.target, "speed")?)?;
            Ok(code_size(&functions, &*isa)? / stock)
        };
        Ok(Run {
            size,
            milliseconds: milliseconds(time?),
            megabytes: bytes as f64 / 1e6,
            removed: 1.0 - loads(&functions) / before,
            output: functions.iter().map(output).sum(),
            code: self.code.then(code_ratio).transpose()?,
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
            .args(["--passes", &self.options().passes().to_string()])
            .arg(format!("-{:?}", self.level))
            .args(["--target", &self.target])
            .output()
            .context("cannot run valgrind")?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "valgrind failed:\n{log}");
        let count = log.lines().find_map(|line| line.split_once("Collected :"));
        Ok(count.context("callgrind printed no count")?.1.trim().parse()?)
    }
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

fn optimise(functions: &mut [Function], options: Options, isa: &dyn TargetIsa) -> Result<()> {
    let (mut optimizer, mut context) = (Optimizer::new(options), Context::new());
    for func in functions {
        let name = Name::from(&func.name);
        std::mem::swap(&mut context.func, func);
        optimizer.run_and_learn(name, &mut context, isa, &FunctionFacts::default())?;
        std::mem::swap(&mut context.func, func);
    }
    Ok(())
}

fn loads(functions: &[Function]) -> f64 {
    let count = |func: &Function| {
        insts(func).filter(|&inst| func.dfg.insts[inst].opcode().can_load()).count()
    };
    functions.iter().map(count).sum::<usize>() as f64
}

/// The number of instructions and edge arguments.
fn output(func: &Function) -> usize {
    let dfg = &func.dfg;
    let edges = |inst| dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    let arguments = insts(func).flat_map(edges).map(|edge| edge.len(&dfg.value_lists));
    insts(func).count() + arguments.sum::<usize>()
}

/// The bytes of machine code that `functions` come to.
fn code_size(functions: &[Function], isa: &dyn TargetIsa) -> Result<f64> {
    let bytes = |func: &Function| -> Result<f64> {
        let mut context = Context::for_function(func.clone());
        let code = context.compile(isa, &mut Default::default()).map_err(|error| error.inner)?;
        Ok(code.code_buffer().len() as f64)
    };
    functions.iter().map(bytes).sum()
}

fn print_table(shape: &Shape, runs: &[Run]) {
    let cell = |figure: Option<f64>, digits: usize, unit: &str| {
        figure.map(|figure| format!("{figure:.digits$}{unit}")).unwrap_or_default()
    };
    for Run { size, milliseconds, megabytes, removed, output, code, instructions } in runs {
        let (name, percent) = (shape.name, removed * 100.0);
        let (code, count) =
            (cell(*code, 2, "x"), cell(instructions.map(|count| count / 1e6), 1, ""));
        let costs = format!("{milliseconds:>10.1}{megabytes:>9.1}{output:>10}");
        println!("{name:<22}{size:>8}{costs}{percent:>11.1}%{code:>8}{count:>10}");
    }
    if let [small, .., large] = runs {
        let time = large.milliseconds / small.milliseconds;
        let memory = large.megabytes / small.megabytes;
        let output = large.output as f64 / small.output as f64;
        let count = large.instructions.zip(small.instructions).map(|(large, small)| large / small);
        let count = cell(count, 1, "x");
        println!("{:>30}{time:>9.1}x{memory:>8.1}x{output:>9.1}x{count:>30}", "growth");
    }
}

fn print_json(shape: &Shape, runs: &[Run]) {
    let runs = runs.iter().map(|run| {
        json!({
            "size": run.size,
            "ms": run.milliseconds,
            "mb": run.megabytes,
            "loads_removed": run.removed,
            "output": run.output,
            "code_ratio": run.code,
            "instructions": run.instructions,
        })
    });
    println!("{}", json!({ "shape": shape.name, "runs": runs.collect::<Vec<_>>() }));
}

#[test]
fn the_output_grows_in_proportion_to_the_input() {
    let isa = crate::isa("none").unwrap();
    for shape in SHAPES {
        let [small, large] = [2_000, 8_000].map(|size| {
            let mut functions = shape.functions(size).unwrap();
            optimise(&mut functions, Options::default().with_level(Level::O3), &*isa).unwrap();
            functions.iter().map(output).sum::<usize>()
        });
        assert!(large <= 6 * small, "{}: {small} became {large}", shape.name);
    }
}
