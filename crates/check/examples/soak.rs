//! Feeds a fuzz target from a range of seeds, with no need for cargo-fuzz.
//!
//! Each finding is reduced and written as a filetest. At the end it prints how often each rewrite
//! fired, so that the generator's blind spots show.

use anyhow::{Context, Result};
use clap::Parser;
use memssa::Passes;
use memssa_check::targets::{Aim, Fuzzer, seeded_bytes};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

#[derive(Parser)]
struct Args {
    /// The fuzz target
    #[arg(default_value = "interpreted", value_parser = Aim::ALL.map(|(name, _)| name))]
    aim: String,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many seeds
    #[arg(long)]
    count: Option<u64>,
    /// Stop after this long
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Stop after this many findings
    #[arg(long, default_value_t = 1)]
    findings: u32,
    /// Always run these passes
    #[arg(long)]
    passes: Option<Passes>,
    /// Optimise for this target in place of the host
    #[arg(long)]
    target: Option<String>,
    /// Where to write findings
    #[arg(long, default_value = "target/findings")]
    out: PathBuf,
    /// Report findings without reducing them
    #[arg(long)]
    no_reduce: bool,
    /// Print the first seed's program, and stop
    #[arg(long)]
    show: bool,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let (_, aim) =
        Aim::ALL.into_iter().find(|(name, _)| *name == args.aim).context("no such target")?;
    let mut fuzzer = Fuzzer::new(aim, args.target.as_deref(), args.passes.clone())?;
    if args.show {
        print!("{}", fuzzer.program(&seeded_bytes(args.from)).write()?);
        return Ok(ExitCode::SUCCESS);
    }
    let (start, mut seed, mut findings) = (Instant::now(), args.from, 0);
    while findings < args.findings
        && start.elapsed() < Duration::from_secs(args.seconds)
        && args.count.is_none_or(|count| seed - args.from < count)
    {
        if let Err(failure) = fuzzer.test(&seeded_bytes(seed)) {
            findings += 1;
            let seconds = start.elapsed().as_secs_f64();
            println!("seed {seed} fails after {seconds:.1} s: {}", failure.message);
            if !args.no_reduce {
                let path = args.out.join(format!("{}-{seed}.clif", args.aim));
                std::fs::create_dir_all(&args.out)?;
                std::fs::write(&path, fuzzer.reproducer(failure))?;
                println!("  see {}", path.display());
            }
        }
        seed += 1;
    }

    let evidence = fuzzer.evidence();
    for (name, count) in evidence.stats.counters() {
        println!("{count:>10}  {name}{}", if count == 0 { "  (never)" } else { "" });
    }
    println!("{:>10}  runs compared to their end", evidence.complete_runs);
    for (cause, count) in &evidence.partial_runs {
        println!("{count:>10}  cut short: {cause}");
    }
    let (functions, seconds) = (evidence.functions, start.elapsed().as_secs());
    println!(
        "seeds {}..{seed}: {functions} functions in {seconds} s, {findings} findings",
        args.from
    );
    Ok(if findings == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
