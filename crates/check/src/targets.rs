//! The fuzz targets. cargo-fuzz, the soak program and the seeded tests all feed them bytes.

use crate::generate::generate;
use crate::rng::Rng;
use crate::{Checker, Engine, Evidence, Finding, Program};
use anyhow::{Result, bail};
use arbitrary::Unstructured;
use memssa::{Options, Passes};
use memssa_filetests::Target;

/// What a fuzzer tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Interprets a program before and after any list of passes, with self-checks on.
    Interpreted,
    /// Runs it natively, unoptimised and after memssa and Cranelift.
    Native,
}

impl Aim {
    /// Every target, with the name that it has in `fuzz/`.
    pub const ALL: [(&str, Self); 2] =
        [("interpreted", Self::Interpreted), ("native", Self::Native)];
}

/// The bytes that stand for `seed`: enough for the largest program.
pub fn seeded_bytes(seed: u64) -> Vec<u8> {
    Rng::new(seed).bytes(6_000)
}

/// One target, with the state that it keeps from one input to the next.
pub struct Fuzzer {
    aim: Aim,
    checker: Checker,
    /// The passes to run. Without them, each input chooses its own.
    passes: Option<Passes>,
    preamble: String,
}

impl Fuzzer {
    /// A fuzzer for the host, or for `target`.
    pub fn new(aim: Aim, target: Option<&str>, passes: Option<Passes>) -> Result<Self> {
        let engine = if aim == Aim::Native { Engine::Native } else { Engine::Interpreter };
        let parsed = target.map_or_else(|| Ok(Target::host()), str::parse)?;
        let parsed = parsed.with("enable_llvm_abi_extensions").with("preserve_frame_pointers");
        let preamble = target.map_or_else(String::new, |target| format!("target {target}\n"));
        Ok(Self {
            aim,
            checker: Checker::new(engine, &parsed, Options::default())?,
            passes,
            preamble,
        })
    }

    /// What it has seen so far.
    pub fn evidence(&self) -> &Evidence {
        &self.checker.evidence
    }

    /// The program that `bytes` stand for. The options that they choose are set.
    pub fn program(&mut self, bytes: &[u8]) -> Program {
        let input = &mut Unstructured::new(bytes);
        let options = self.options(input).unwrap_or_default();
        self.checker.optimizer.set_options(options);
        generate(input, self.checker.engine(), &*self.checker.isa)
    }

    fn options(&self, input: &mut Unstructured<'_>) -> arbitrary::Result<Options> {
        let mut passes = Passes::default();
        if self.aim != Aim::Native && input.int_in_range(0..=9)? >= 5 {
            let available: Vec<_> = Passes::available().collect();
            let names = (0..input.int_in_range(1..=5)?).map(|_| input.choose(&available).copied());
            let names = names.collect::<arbitrary::Result<Vec<_>>>()?;
            passes = names.join(",").parse().map_err(|_| arbitrary::Error::IncorrectFormat)?;
        }
        let budget = *input.choose(&[100, 100, 100, 100, 100, 100, 100, 0, 1, 5, 1000])?;
        let limit =
            (input.int_in_range(0..=9)? == 9).then(|| input.int_in_range(0..=80)).transpose()?;
        Ok(Options::default()
            .with_passes(self.passes.clone().unwrap_or(passes))
            .with_budget(budget)
            .with_rewrite_limit(limit)
            .with_remarks(input.int_in_range(0..=9)? == 9)
            .with_self_checks(self.aim != Aim::Native))
    }

    /// Tests one input, without reducing what it finds.
    pub fn test(&mut self, bytes: &[u8]) -> Result<(), Box<(Program, Finding)>> {
        let program = self.program(bytes);
        let first = bytes.iter().take(64).fold(0, |hash, &byte| crate::rng::mix(hash, byte.into()));
        let seeds = (0..8).map(|input| first.wrapping_add(input));
        let main = program.functions().len() - 1;
        self.checker
            .check_entry(&program, main, seeds)
            .map_err(|finding| Box::new((program, finding)))
    }

    /// Tests one input. The error is a filetest of what it finds, reduced.
    pub fn run(&mut self, bytes: &[u8]) -> Result<()> {
        let Err(failure) = self.test(bytes) else { return Ok(()) };
        let (program, finding) = *failure;
        bail!(self.checker.reduce(&program, finding).filetest(&self.preamble)?)
    }
}
