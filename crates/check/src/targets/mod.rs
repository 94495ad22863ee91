//! The fuzz targets. cargo-fuzz, the soak program and the seeded tests all feed them bytes.

mod analysis;
mod edits;
mod mutated;
mod text;

use crate::generate::generate;
use crate::rng::{Rng, mix};
use crate::{Checker, Engine, Evidence, Finding, Program, Reduced, back_ends};
use anyhow::Result;
use arbitrary::Unstructured;
use cranelift_codegen::isa::OwnedTargetIsa;
use memssa::{Definition, Facts, Level, Options, Passes};
use memssa_clif::Target;
use memssa_native::catch_panic;
use mutated::{Corpus, mutate};
use std::cell::RefCell;

pub use mutated::checkout;

/// What a fuzzer tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Interprets a program before and after any list of passes, with self-checks on.
    Interpreted,
    /// Runs it natively, unoptimised and after memssa and Cranelift.
    Native,
    /// Verifies its memory SSA, and every clobber answer.
    Analysis,
    /// Edits it at random through the updater.
    Edits,
    /// Reads the bytes as a file, and the damaged text of a program too.
    Text,
    /// Mutates and splices real code, and checks it as `Interpreted` does.
    Mutated,
}

impl Aim {
    /// Every target, with the name that it has in `fuzz/`.
    pub const ALL: [(&str, Self); 6] = [
        ("interpreted", Self::Interpreted),
        ("native", Self::Native),
        ("analysis", Self::Analysis),
        ("edits", Self::Edits),
        ("text", Self::Text),
        ("mutated", Self::Mutated),
    ];
}

/// The bytes that stand for `seed`: enough for the largest program.
pub fn seeded_bytes(seed: u64) -> Vec<u8> {
    Rng::new(seed).bytes(6_000)
}

/// What a cargo-fuzz target does with an input: panics with the reproducer of any finding.
pub fn fuzz(aim: Aim, bytes: &[u8]) {
    thread_local!(static FUZZER: RefCell<Option<Fuzzer>> = const { RefCell::new(None) });
    FUZZER.with_borrow_mut(|fuzzer| {
        let start = || Fuzzer::new(aim, None, None).expect("the fuzzer starts");
        let fuzzer = fuzzer.get_or_insert_with(start);
        if let Err(failure) = fuzzer.test(bytes) {
            panic!("{}\n{}", failure.message.clone(), fuzzer.reproducer(failure));
        }
    });
}

/// An input that fails.
pub struct Failure {
    /// What went wrong.
    pub message: String,
    witness: Witness,
}

enum Witness {
    Program(Box<(Program, Finding)>),
    Text(String),
}

/// One target, with the state that it keeps from one input to the next.
pub struct Fuzzer {
    aim: Aim,
    checker: Checker,
    /// The passes to run. Without them, each input chooses its own.
    passes: Option<Passes>,
    /// The levels to choose from.
    levels: Vec<Level>,
    preamble: String,
    /// The target at `opt_level=none` and at `speed`. Each input chooses which to prepare for.
    isas: [OwnedTargetIsa; 2],
    /// What to mutate, in place of generating programs.
    corpus: Option<Corpus>,
}

impl Fuzzer {
    /// A fuzzer for the host, or for `target`.
    pub fn new(aim: Aim, target: Option<&str>, passes: Option<Passes>) -> Result<Self> {
        let engine = if aim == Aim::Native { Engine::Native } else { Engine::Interpreter };
        let parsed = target.map_or_else(|| Ok(Target::host()), str::parse)?;
        let parsed = parsed.with("enable_llvm_abi_extensions").with("preserve_frame_pointers");
        // Native code is called from ours, which keeps no register for it.
        let pins = format!("enable_pinned_reg={}", engine == Engine::Interpreter);
        let parsed = parsed.with(&pins);
        let preamble = target.map_or_else(String::new, |target| format!("target {target}\n"));
        let preamble = format!("set {pins}\n{preamble}");
        let checker = Checker::new(engine, &parsed, Options::default())?;
        let corpus = (aim == Aim::Mutated).then(|| Corpus::load(&*checker.isa)).transpose()?;
        let isas = [parsed.isa()?, parsed.with("opt_level=speed").isa()?];
        let levels = match std::env::var("MEMSSA_LEVEL") {
            Ok(level) => vec![memssa_clif::parse_level(&level).map_err(anyhow::Error::msg)?],
            Err(_) => vec![Level::O1, Level::O1, Level::O2, Level::O3, Level::O3],
        };
        Ok(Self { aim, checker, passes, levels, preamble, isas, corpus })
    }

    /// What it has seen so far.
    pub fn evidence(&self) -> &Evidence {
        &self.checker.evidence
    }

    /// The program that `bytes` stand for. The options that they choose are set.
    pub fn program(&mut self, bytes: &[u8]) -> Program {
        self.program_and_entry(bytes).0
    }

    fn program_and_entry(&mut self, bytes: &[u8]) -> (Program, usize) {
        let input = &mut Unstructured::new(bytes);
        let options = self.options(input).unwrap_or_default();
        self.checker.optimizer.set_options(options);
        let keeps_mid_end = bytes.last().is_some_and(|byte| byte % 4 == 0);
        self.checker.isa = self.isas[usize::from(keeps_mid_end)].clone();
        if let Some(corpus) = &self.corpus {
            return mutate(corpus, input, &*self.checker.isa);
        }
        let program = generate(input, self.checker.engine(), &*self.checker.isa);
        let main = program.functions().len() - 1;
        (program, main)
    }

    fn options(&self, input: &mut Unstructured<'_>) -> arbitrary::Result<Options> {
        let level = *input.choose(&self.levels)?;
        let usual = Options::default().with_level(level);
        let mut passes = usual.passes().clone();
        if self.aim != Aim::Native && input.int_in_range(0..=9)? >= 5 {
            let available: Vec<_> = Passes::available().collect();
            let names = (0..input.int_in_range(1..=5)?).map(|_| input.choose(&available).copied());
            let names = names.collect::<arbitrary::Result<Vec<_>>>()?;
            passes = names.join(",").parse().map_err(|_| arbitrary::Error::IncorrectFormat)?;
        }
        let budget = *input.choose(&[100, 100, 100, 100, 100, 100, 100, 0, 1, 5, 1000])?;
        let limit =
            (input.int_in_range(0..=9)? == 9).then(|| input.int_in_range(0..=80)).transpose()?;
        Ok(usual
            .with_passes(self.passes.clone().unwrap_or(passes))
            .with_budget(budget)
            .with_rewrite_limit(limit)
            .with_remarks(input.int_in_range(0..=9)? == 9)
            .with_self_checks(self.aim != Aim::Native))
    }

    /// Tests one input.
    pub fn test(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        // The program is made from the front of the input, and other choices from the back.
        let reversed: Vec<u8> = bytes.iter().rev().copied().collect();
        let choices = &mut Unstructured::new(&reversed);
        match self.aim {
            Aim::Interpreted | Aim::Native | Aim::Mutated => self.compare(bytes),
            Aim::Analysis | Aim::Edits => {
                let program = self.program(bytes);
                attempt(|| self.analyse(&program, choices), || program.write().unwrap_or_default())
            }
            Aim::Text => {
                let valid =
                    self.program(&bytes[..bytes.len().min(600)]).write().unwrap_or_default();
                let damaged = text::damage(valid, choices).unwrap_or_default();
                let level = self.checker.optimizer.options().level();
                [bytes, &damaged].into_iter().try_for_each(|file| {
                    attempt(|| text::read(file, level), || String::from_utf8_lossy(file).into())
                })
            }
        }
    }

    fn analyse(&mut self, program: &Program, choices: &mut Unstructured<'_>) -> Result<(), String> {
        let (optimizer, isa) = (&mut self.checker.optimizer, &*self.checker.isa);
        *optimizer.facts_mut() = Facts::default();
        let functions = program.functions.iter().zip(&program.function_facts);
        for (func, facts) in functions.take(program.functions.len() - 1) {
            self.checker.evidence.functions += 1;
            if self.aim == Aim::Edits {
                edits::check(optimizer, &mut func.clone(), facts, isa, choices)?;
            } else {
                let mut ssa =
                    optimizer.analyze(func, isa, facts).map_err(|error| error.to_string())?;
                analysis::check(&mut ssa, choices)
                    .map_err(|cause| format!("{}: {cause}", func.name))?;
            }
            optimizer.infer(&[Definition::new(&func.name, func, facts)], isa);
        }
        Ok(())
    }

    fn compare(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let (program, entry) = self.program_and_entry(bytes);
        let first = bytes.iter().take(64).fold(0, |hash, &byte| mix(hash, byte.into()));
        let seeds = (0..8).map(|input| first.wrapping_add(input));
        // A generated program takes longer to compile than to interpret.
        let period = if self.aim == Aim::Interpreted { 4 } else { 1 };
        self.checker.back_end = back_ends::in_turn(first, period);
        self.checker.check_entry(&program, entry, seeds).map_err(|finding| Failure {
            message: finding.to_string(),
            witness: Witness::Program(Box::new((program, finding))),
        })
    }

    /// The filetest for `reduced`, if it is this input's back end that fails.
    fn back_end_filetest(&self, reduced: &Reduced) -> Option<String> {
        let back_end = self.checker.back_end?;
        reduced
            .program
            .check_back_end(back_end, &reduced.options, self.checker.isa.flags().opt_level())
            .err()?;
        let text = reduced.filetest(&format!("target {}\n", back_end.name())).ok()?;
        Some(text.replacen("\ntest check ", "\ntest back-ends ", 1))
    }

    /// CLIF text that shows the last input's failure: if it can be, a reduced filetest.
    pub fn reproducer(&mut self, failure: Failure) -> String {
        match failure.witness {
            Witness::Text(text) => text,
            Witness::Program(found) => {
                let reduced = self.checker.reduce(&found.0, found.1);
                let level = self.checker.isa.flags().opt_level();
                let usual =
                    || reduced.filetest(&format!("set opt_level={level}\n{}", self.preamble));
                (self.back_end_filetest(&reduced).map_or_else(usual, Ok))
                    .unwrap_or_else(|error| format!("; {error}\n"))
            }
        }
    }
}

/// Runs `test`, for which a panic is one more way to fail.
fn attempt(
    test: impl FnOnce() -> Result<(), String>,
    text: impl FnOnce() -> String,
) -> Result<(), Failure> {
    let outcome = catch_panic(test).unwrap_or_else(|panic| Err(format!("panic: {panic}")));
    outcome.map_err(|message| Failure { message, witness: Witness::Text(text()) })
}
