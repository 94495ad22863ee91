//! `driver PROGRAM ROUNDS COMPILES` compiles a program some times and runs it. It prints the
//! nanoseconds of the quickest compile, those of the run, and the result, a line each.

mod frontend;

use std::time::Instant;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let (rounds, compiles): (u64, u32) = (args[2].parse().unwrap(), args[3].parse().unwrap());
    let compile = |_| {
        let start = Instant::now();
        let program = frontend::compile(&args[1]);
        (start.elapsed(), program)
    };
    let (compiling, mut program) = (0..compiles).map(compile).min_by_key(|run| run.0).unwrap();
    let start = Instant::now();
    let result = program(rounds);
    println!("{}\n{}\n{result}", compiling.as_nanos(), start.elapsed().as_nanos());
}
