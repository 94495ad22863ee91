//! Each fuzz target on a fixed run of seeds, and the reducer on a known failure.

use memssa::{Options, Passes};
use memssa_check::targets::{Aim, Fuzzer, seeded_bytes};
use memssa_check::{Checker, Engine, Kind, Program};
use memssa_clif::{ClifFile, Target};

fn soak(aim: Aim, target: Option<&str>, seeds: u64) -> Fuzzer {
    let mut fuzzer = Fuzzer::new(aim, target, None).unwrap();
    for seed in 0..seeds {
        if let Err(failure) = fuzzer.test(&seeded_bytes(seed)) {
            panic!("seed {seed}: {}\n{}", failure.message.clone(), fuzzer.reproducer(failure));
        }
    }
    fuzzer
}

fn runs_natively() -> bool {
    let checker = Checker::new(Engine::Native, &Target::host(), Options::default());
    checker.inspect_err(|cause| eprintln!("skipped: {cause}")).is_ok()
}

#[test]
fn interpreted() {
    let fuzzer = soak(Aim::Interpreted, None, 400);
    let evidence = fuzzer.evidence();
    let partial: u64 = evidence.partial_runs.values().sum();
    assert!(evidence.complete_runs > 3 * partial, "too many generated programs are cut short");
    // Some go on purpose to where inlining or a copy may change what a slot's bytes or address are.
    let is_meant =
        |cause: String| cause.contains("never written") || cause.contains("callee's slot");
    let causes = evidence.partial_runs.iter().filter(|(cause, _)| !is_meant(cause.to_string()));
    let undefined: u64 = causes.map(|(_, count)| count).sum();
    assert!(evidence.complete_runs > 20 * undefined, "too many generated programs are undefined");
}

#[test]
fn interpreted_for_aarch64() {
    soak(Aim::Interpreted, Some("aarch64"), 100);
}

#[test]
fn native() {
    if runs_natively() {
        assert!(soak(Aim::Native, None, 150).evidence().complete_runs > 1000);
    }
}

#[test]
fn native_on_aarch64() {
    match Checker::new(Engine::Native, &"aarch64".parse().unwrap(), Options::default()) {
        Ok(_) => assert!(soak(Aim::Native, Some("aarch64"), 100).evidence().complete_runs > 600),
        Err(cause) => eprintln!("skipped: {cause}"),
    }
}

#[test]
fn native_finds_a_stock_miscompile_without_shield() {
    if runs_natively() {
        let passes: Passes = "none".parse().unwrap();
        let mut fuzzer = Fuzzer::new(Aim::Native, None, Some(passes)).unwrap();
        assert!((0..2000).any(|seed| fuzzer.test(&seeded_bytes(seed)).is_err()));
    }
}

#[test]
fn analysis() {
    soak(Aim::Analysis, None, 400);
}

#[test]
fn edits() {
    soak(Aim::Edits, None, 100);
}

#[test]
fn text() {
    soak(Aim::Text, None, 400);
}

#[test]
fn mutated() {
    let fuzzer = soak(Aim::Mutated, None, 1000);
    let evidence = fuzzer.evidence();
    let partial: u64 = evidence.partial_runs.values().sum();
    assert!(evidence.complete_runs > partial, "too many mutants are undefined");
}

#[test]
fn short_inputs_make_valid_programs() {
    let mut fuzzer = Fuzzer::new(Aim::Interpreted, None, None).unwrap();
    let isa = Target::host().isa().unwrap();
    for length in 0..200 {
        for func in fuzzer.program(&seeded_bytes(length as u64)[..length]).functions() {
            cranelift_codegen::verify_function(func, &*isa).unwrap();
        }
    }
}

/// `%bump` writes, though its caller was told that it only reads.
const FALSE_FACT: &str = "
function %bump(i64) system_v {
block0(v0: i64):
    v1 = load.i64 notrap v0
    v2 = iconst.i64 1
    v3 = iadd v1, v2
    store notrap v3, v0
    return
}

function %bystander(i64) -> i64 system_v {
block0(v0: i64):
    return v0
}

function %caller(i64, i64) -> i64 system_v {
    fn0 = %bump(i64) system_v
    ; memssa: fn0 only-reads
block0(v0: i64, v1: i64):
    v2 = imul v1, v1
    brif v1, block1, block2
block1:
    store notrap v2, v0
    call fn0(v0)
    v3 = load.i64 notrap v0
    v4 = imul v3, v1
    return v4
block2:
    return v2
}";

#[test]
fn a_false_fact_is_found_and_reduced() {
    let file = ClifFile::parse("test", FALSE_FACT).unwrap();
    // Of these only `gvn` acts on the fact, so there is one right answer.
    let options = Options::default().with_passes("slots,gvn,licm,shield".parse().unwrap());
    let mut checker = Checker::new(Engine::Interpreter, &Target::host(), options).unwrap();
    let program = Program::from(&file);
    let finding = checker.check(&program, 100).unwrap_err();
    assert_eq!(finding.kind, Kind::Difference);

    let reduced = checker.reduce(&program, finding);
    assert_eq!(reduced.options.passes().names().count(), 1);
    assert_eq!(reduced.culprit.as_ref().map(|(limit, _)| *limit), Some(1));
    let text = reduced.filetest_like(&file).unwrap();
    assert!(["%bystander", "brif", "imul"].iter().all(|gone| !text.contains(gone)), "{text}");

    let again = Program::from(&ClifFile::parse("reduced", &text).unwrap());
    assert!(checker.check(&again, 100).is_err());
}
