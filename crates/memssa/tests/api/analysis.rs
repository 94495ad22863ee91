//! Reading the memory SSA, and asking it questions.

use crate::{block, inst, isa, parse, v};
use cranelift_codegen::ir::{AliasRegion, Function};
use memssa::analysis::Access::{Def, Entry, Phi, Use};
use memssa::analysis::{Alias, Clobber, Edge, Location, MemorySsa};
use memssa::{CallFacts, Error, FunctionFacts, Optimizer, Options};

pub const DIAMOND: &str = "function %f(i64, i64) -> i64 {
    block0(v0: i64, v1: i64):
        store v1, v0            ; inst0
        brif v1, block1, block2
    block1:
        store.i64 v1, v0+8      ; inst2
        jump block3
    block2:
        jump block3             ; inst4
    block3:
        v2 = load.i64 v0        ; inst5
        v3 = load.i64 v0+8      ; inst6
        v4 = load.i64 v0+16     ; inst7
        v5 = iadd v2, v3        ; inst8
        return v5
    block4:
        store.i64 v1, v0        ; inst10, unreachable
        jump block3
    }";

pub fn analyze(text: &str) -> MemorySsa<Function> {
    let mut ssa = MemorySsa::new(parse(text), &*isa()).unwrap();
    ssa.verify().unwrap();
    ssa
}

#[test]
fn accesses_are_looked_up_and_listed() {
    let ssa = analyze(DIAMOND);
    let blocks: Vec<_> = ssa.blocks().collect();
    assert_eq!((blocks.len(), blocks[0], blocks[3]), (4, block(0), block(3)));
    let found = [0, 1, 5, 10, 99].map(|number| ssa.access(inst(number)));
    assert_eq!(found, [Some(Def(inst(0))), None, Some(Use(inst(5))), None, None]);
    assert_eq!([3, 2, 99].map(|number| ssa.phi(block(number))), [Some(Phi(block(3))), None, None]);
    let listed: Vec<_> = ssa.accesses(block(3)).collect();
    assert_eq!(listed, [Phi(block(3)), Use(inst(5)), Use(inst(6)), Use(inst(7))]);
    assert_eq!(ssa.accesses(block(4)).chain(ssa.accesses(block(99))).count(), 0);
}

#[test]
fn states_are_linked_both_ways() {
    let ssa = analyze(DIAMOND);
    let reaching = [0, 4, 8, 10, 99].map(|number| ssa.reaching(inst(number)));
    assert_eq!(reaching, [Some(Entry), Some(Def(inst(0))), Some(Phi(block(3))), None, None]);
    let mut inputs: Vec<_> = ssa.inputs(block(3)).collect();
    inputs.sort();
    let (left, right) = (Edge::new(block(1), 0), Edge::new(block(2), 0));
    assert_eq!(inputs, [(left, Def(inst(2))), (right, Def(inst(0)))]);
    assert_eq!(ssa.inputs(block(99)).count(), 0);

    assert_eq!(ssa.users(Entry), [Def(inst(0))]);
    assert_eq!(ssa.users(Def(inst(0))), [Def(inst(2)), Phi(block(3))]);
    assert_eq!(ssa.users(Phi(block(3))), [5, 6, 7].map(|number| Use(inst(number))));
    assert_eq!([ssa.users(Use(inst(5))), ssa.users(Def(inst(5)))], [[]; 2]);
}

#[test]
fn dominance_holds_within_and_between_blocks() {
    let ssa = analyze(DIAMOND);
    let chain = [Entry, Def(inst(0)), Phi(block(3)), Use(inst(5)), Use(inst(6))];
    for (first, &a) in chain.iter().enumerate() {
        for (second, &b) in chain.iter().enumerate() {
            assert_eq!(ssa.dominates(a, b), first <= second, "{a:?} and {b:?}");
        }
    }
    assert!(!ssa.dominates(Def(inst(2)), Use(inst(6))));
    assert!(!ssa.dominates(Entry, Def(inst(10))));
}

#[test]
fn locations_are_compared() {
    let mut ssa = analyze(DIAMOND);
    let word = ssa.location(inst(6)).unwrap();
    assert_eq!(word, Location::new(v(0), 8, 8));
    assert_eq!([8, 10, 99].map(|number| ssa.location(inst(number))), [None; 3]);
    for (other, expected) in [
        (Location::new(v(0), 8, 8), Alias::Must),
        (Location::new(v(0), 0, 8), Alias::No),
        (Location::new(v(0), 12, 8), Alias::Overlap(4)),
        (Location::new(v(0), 6, 4), Alias::Overlap(-2)),
        (Location::new(v(1), 8, 8), Alias::May),
        (Location::new(v(99), 8, 8), Alias::May),
    ] {
        assert_eq!(ssa.alias(&word, &other), expected, "{other:?}");
    }
}

#[test]
fn clobbers_skip_what_does_not_alias() {
    let mut ssa = analyze(DIAMOND);
    let expected = [Clobber::Def(inst(0)), Clobber::Phi(block(3)), Clobber::Entry].map(Some);
    assert_eq!([5, 6, 7].map(|number| ssa.clobber(inst(number))), expected);
    assert_eq!([2, 8].map(|number| ssa.clobber(inst(number))), [Some(Clobber::Entry), None]);

    let word = Location::new(v(0), 8, 8);
    assert_eq!(ssa.clobber_of(&word, Def(inst(2))), Some(Clobber::Def(inst(2))));
    assert_eq!(ssa.clobber_of(&word, Def(inst(0))), Some(Clobber::Entry));
    assert_eq!(ssa.clobber_of(&word, Use(inst(5))), None);
}

#[test]
fn a_def_can_ignore_itself_round_a_loop() {
    let mut ssa = analyze(
        "function %f(i64) {
        block0(v0: i64):
            jump block1
        block1:
            store.i64 v0, v0
            brif.i64 v0, block1, block2
        block2:
            return
        }",
    );
    assert_eq!(ssa.clobber(inst(1)), Some(Clobber::Phi(block(1))));
    assert_eq!(ssa.clobber_skipping_self(inst(1)), Some(Clobber::Entry));
    assert_eq!(ssa.clobber_skipping_self(inst(0)), None);
}

#[test]
fn running_out_of_budget_is_an_answer_of_its_own() {
    let optimizer = Optimizer::new(Options::default().with_budget(0));
    let mut ssa = optimizer.analyze(parse(DIAMOND), &*isa(), &Default::default()).unwrap();
    assert_eq!(ssa.clobber(inst(5)), Some(Clobber::GaveUp(Phi(block(3)))));
    ssa.verify().unwrap();
}

#[test]
fn facts_and_regions_sharpen_the_analysis() {
    let func = parse(
        r#"function %f(i64, i64) {
            region0 = 1 "a"
            region1 = 2 "b"
            fn0 = %g()
        block0(v0: i64, v1: i64):
            store region0 v0, v0
            store region1 v1, v1
            call fn0()
            v2 = load.i64 region0 v0
            v3 = load.i64 v0
            return
        }"#,
    );
    assert_eq!(
        MemorySsa::new(&func, &*isa()).unwrap().clobber(inst(3)),
        Some(Clobber::Def(inst(2)))
    );

    let (mut optimizer, mut facts) = (Optimizer::default(), FunctionFacts::default());
    optimizer.facts_mut().callee("g", CallFacts::default().only_reads());
    let mut ssa = optimizer.analyze(&func, &*isa(), facts.volatile_access(inst(4))).unwrap();
    assert_eq!(ssa.clobber(inst(3)), Some(Clobber::Def(inst(0))));
    assert_eq!(ssa.location(inst(4)), None);
    let [a, b] = [0, 1].map(|number| ssa.location(inst(number)).unwrap());
    assert_eq!((a.region, ssa.alias(&a, &b)), (Some(AliasRegion::from_u32(0)), Alias::No));
}

#[test]
fn the_printed_form_is_the_same_function() {
    let ssa = analyze(DIAMOND);
    let plain = ssa.display().to_string();
    let full = ssa.display().with_clobbers(true).with_numbers(true).to_string();
    assert!(plain.contains("m1 = def(entry)") && plain.contains(" = phi("), "{plain}");
    assert!(!plain.contains("clobber") && full.contains("clobber m1"), "{full}");
    assert_eq!(parse(&full).to_string(), ssa.func().to_string());
}

#[test]
fn an_invalid_function_is_not_analysed() {
    let func = parse(&DIAMOND.replace("v2 = load.i64", "v2 = load.i32"));
    assert!(matches!(MemorySsa::new(&func, &*isa()), Err(Error::InvalidFunction(_))));
}

#[test]
fn it_says_which_accesses_may_trap_and_gives_its_function_back() {
    let func = parse(
        "function %f(i64) {
            ss0 = explicit_slot 8
        block0(v0: i64):
            v1 = load.i8 v0
            v2 = load.i8 notrap v0
            v3 = stack_addr.i64 ss0
            store v1, v3
            return
        }",
    );
    let ssa = MemorySsa::new(func.clone(), &*isa()).unwrap();
    assert_eq!([0, 1, 2, 3].map(|at| ssa.may_trap(inst(at))), [true, false, false, false]);
    assert_eq!(ssa.into_inner(), func);
}
