//! The native engine: the input compiled at `opt_level=none`, against memssa's output at both levels.
//!
//! The interpreter vets each input first, twice, with slots and arena in other places, other bytes
//! in new slots and other bits in computed NaNs. So native code runs only where it is defined and
//! ends, and whatever depends on those is known and left out of the comparison.

use crate::interpret::{ARENA_SIZE, Coverage, Recording, Stop, Subject, World, arena_byte, record};
use crate::{Evidence, Finding, Kind};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use memssa_clif::Target;
use memssa_native::{Compiled, Entry, Linker, Outcome, Program, Reply, availability};
use std::time::Duration;

/// Far more than any vetted run needs, even on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The ISAs that the engine compiles for.
pub struct Native {
    plain: OwnedTargetIsa,
    fast: OwnedTargetIsa,
    /// The other architecture, for which the output only has to compile.
    other: OwnedTargetIsa,
}

impl Native {
    pub fn new(target: &Target) -> anyhow::Result<Self> {
        let isa = |target: &Target, level| {
            target
                .clone()
                .with(level)
                .with("enable_llvm_abi_extensions")
                .with("preserve_frame_pointers")
                .isa()
        };
        let plain = isa(target, "opt_level=none")?;
        availability(&*plain)?;
        let other =
            if plain.name() == "aarch64" { "x86_64 has_sse41 has_ssse3" } else { "aarch64" };
        let other = isa(&other.parse()?, "opt_level=speed")?;
        Ok(Self { plain, fast: isa(target, "opt_level=speed")?, other })
    }

    pub fn compare(
        &self,
        subject: &Subject<'_>,
        optimised: &[Function],
        entry: usize,
        seeds: impl IntoIterator<Item = u64>,
        evidence: &mut Evidence,
    ) -> Result<(), Finding> {
        let vetted: Vec<_> =
            seeds.into_iter().filter_map(|s| vet(subject, entry, s, evidence)).collect();
        let mut linker = Linker::new(&*self.plain).map_err(Finding::failure)?;
        let Ok(before) = linker.add(&*self.plain, subject.functions()) else {
            evidence.note(entry, &Stop::Undefined("Cranelift cannot compile the input"));
            return Ok(());
        };
        let [plain, fast] = [&self.plain, &self.fast].map(|isa| linker.add(&**isa, optimised));
        let after = [plain.map_err(Finding::failure)?, fast.map_err(Finding::failure)?];
        for (original, func) in subject.functions().iter().zip(optimised) {
            if let Err(error) = Compiled::new(func.clone(), &*self.other)
                && Compiled::new(original.clone(), &*self.other).is_ok()
            {
                return Err(Finding::failure(format!("for {}, {error}", self.other.name())));
            }
        }
        let mut program = linker.load().map_err(Finding::failure)?;
        for (input, after) in vetted.iter().flat_map(|input| after.iter().map(move |a| (input, a)))
        {
            let mut run = |entry_point| input.run(&mut program, entry_point, &optimised[entry]);
            let (expected, found) = (run(before[entry])?, run(after[entry])?);
            if !matches!(expected.0, Outcome::Returned(_) | Outcome::Trapped(_)) {
                evidence.note(entry, &Stop::Undefined("the input itself fails natively"));
                continue;
            }
            evidence.note(entry, &Stop::Finished);
            let differs = |&at: &usize| input.comparable[at / 8] && expected.1[at] != found.1[at];
            let difference = if expected.0 != found.0 {
                format!("`{}` became `{}`", expected.0, found.0)
            } else if let Some(at) = (0..expected.1.len()).find(differs) {
                format!(
                    "byte {at} of the arena should be {:#04x} but is {:#04x}",
                    expected.1[at], found.1[at]
                )
            } else {
                continue;
            };
            let message = format!("{}, natively: {difference}", optimised[entry].name);
            return Err(Finding {
                place: Some((entry, None)),
                kind: Kind::Difference,
                message,
                run: Some((entry, input.seed)),
            });
        }
        Ok(())
    }
}

/// An input on which native code is safe to run.
struct Input {
    seed: u64,
    arguments: Vec<u128>,
    /// For each word of the arena, whether its final value is the same under both salts.
    comparable: Vec<bool>,
}

fn vet(subject: &Subject<'_>, entry: usize, seed: u64, evidence: &mut Evidence) -> Option<Input> {
    let mut coverage = Coverage::default();
    let [a, b] =
        [0, 1].map(|salt| record(subject, entry, World::Closed { salt }, seed, &mut coverage));
    if !a.ends_natively() || a.ending() != b.ending() {
        let unsteady =
            Stop::Undefined("the result depends on an address, a NaN or an unwritten slot");
        evidence.note(entry, if *a.stop() == Stop::Finished { &unsteady } else { a.stop() });
        return None;
    }
    let word = |run: &Recording, word: u64| -> Vec<_> {
        (0..8).map(|byte| run.written(run.arguments()[0] as u64 + 8 * word + byte)).collect()
    };
    a.arguments().first()?;
    let comparable = (0..ARENA_SIZE / 8).map(|at| word(&a, at) == word(&b, at)).collect();
    Some(Input { seed, arguments: a.arguments().to_vec(), comparable })
}

impl Input {
    /// Gives how the call ended, and the arena after it.
    fn run(
        &self,
        program: &mut Program,
        entry: Entry,
        func: &Function,
    ) -> Result<(Outcome, Vec<u8>), Finding> {
        let arena = program.memory().heap().start;
        let image: Vec<u8> = (0..ARENA_SIZE).map(|offset| arena_byte(self.seed, offset)).collect();
        program.memory().write(arena, &image);
        let bits = std::iter::once(arena.into()).chain(self.arguments[1..].iter().copied());
        let arguments: Vec<_> = (bits.zip(&func.signature.params))
            .map(|(bits, param)| {
                DataValue::read_from_slice_le(&u128::to_le_bytes(bits), param.value_type)
            })
            .collect();
        let outcome = program.call(entry, &arguments, TIMEOUT, &mut |_| Reply::Stop);
        let after = program.memory().bytes(arena, ARENA_SIZE).unwrap_or_default().to_vec();
        Ok((outcome.map_err(Finding::failure)?, after))
    }
}
