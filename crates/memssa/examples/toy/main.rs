//! A JIT for a small language with structs, arrays and calls, which runs each program with and
//! without memssa.
//!
//! The frontend is naive, as a first one is: every variable lives in a stack slot, and structs are
//! copied wherever they go. Only this file knows about memssa.
//!
//! ```text
//! cargo run --release --example toy
//! ```

mod ast;
mod codegen;
mod expressions;
mod lexer;
mod parser;
mod types;

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, default_libcall_names};
use memssa::OptimizingModule;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const SAMPLES: [(&str, &str); 3] = [
    ("particles", include_str!("programs/particles.toy")),
    ("matrices", include_str!("programs/matrices.toy")),
    ("heap", include_str!("programs/heap.toy")),
];

/// Runs programs with and without memssa.
#[derive(Parser)]
struct Args {
    /// Source files [default: the bundled samples]
    files: Vec<PathBuf>,
    /// Use one compiler alone, to count its instructions
    #[arg(long)]
    only: Option<Compiler>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Compiler {
    Stock,
    Memssa,
}

struct Run {
    result: i64,
    compiling: Duration,
    running: Duration,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let compilers = args.only.map_or(vec![Compiler::Stock, Compiler::Memssa], |only| vec![only]);
    println!("{:<12}{:<8}{:>12}{:>12}  result", "program", "", "compile", "run");
    if args.files.is_empty() {
        return SAMPLES.iter().try_for_each(|(name, source)| compare(name, source, &compilers));
    }
    args.files.iter().try_for_each(|path| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let run = || compare(&name, &std::fs::read_to_string(path)?, &compilers);
        run().with_context(|| path.display().to_string())
    })
}

fn compare(name: &str, source: &str, compilers: &[Compiler]) -> Result<()> {
    let program = parser::parse(source)?;
    let mut expected = None;
    for &compiler in compilers {
        let Run { result, compiling, running } = run(&program, compiler)?;
        let compiler = format!("{compiler:?}").to_lowercase();
        println!("{name:<12}{compiler:<8}{compiling:>12.1?}{running:>12.1?}  {result}");
        ensure!(*expected.get_or_insert(result) == result, "the results differ");
    }
    Ok(())
}

fn run(program: &[ast::Function], compiler: Compiler) -> Result<Run> {
    let opt_level = match compiler {
        Compiler::Stock => "speed",
        Compiler::Memssa => "none",
    };
    let flags = [("opt_level", opt_level), ("enable_verifier", "false")];
    let mut jit = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
    let start = Instant::now();
    let main: FuncId = match compiler {
        Compiler::Stock => codegen::compile(program, &mut jit)?,
        Compiler::Memssa => codegen::compile(program, &mut OptimizingModule::new(&mut jit))?,
    };
    jit.finalize_definitions()?;
    let compiling = start.elapsed();

    let code = jit.get_finalized_function(main);
    // SAFETY: `compile` has checked that `main` has this signature. As in C, it is for the program
    // not to use a reference after its variable is gone.
    let main: extern "C" fn() -> i64 = unsafe { std::mem::transmute(code) };
    let start = Instant::now();
    Ok(Run { result: main(), compiling, running: start.elapsed() })
}

#[test]
fn the_samples_give_the_same_results_with_memssa() {
    for (name, source) in SAMPLES {
        compare(name, source, &[Compiler::Stock, Compiler::Memssa]).expect(name);
    }
}

#[test]
fn mistakes_are_reported_with_their_line() {
    for (source, expected) in [
        ("fn main() -> int {\n return 1 +; }", "line 2: expected an expression, found `;`"),
        ("fn main() -> int {\n return x; }", "line 2: there is no variable `x`"),
        ("fn main() -> int {\n return 1.5; }", "line 2: expected int, found float"),
        ("fn start() {}", "there is no `fn main() -> int`"),
    ] {
        let error = compare("wrong", source, &[Compiler::Memssa]).unwrap_err();
        assert_eq!(format!("{error:#}"), expected);
    }
}
