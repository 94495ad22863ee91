//! Wrong rewrites, made by hand, that the interpreter must catch, and right ones that it must not.

use super::{Coverage, Stop, Subject, World, record, replay};
use crate::Program;
use crate::optimised::Optimised;
use memssa_clif::ClifFile;

/// A function around `body`, with two pointers or numbers, a slot and some callees.
fn program(body: &str) -> Program {
    let text = format!(
        "function %f(i64, i64) -> i64 system_v {{
            ss0 = explicit_slot 16
            sig0 = (i64) -> i64 system_v
            fn0 = %unknown sig0
            fn1 = %reader sig0
            fn2 = %borrower sig0
            fn3 = colocated patchable %probe(i64) preserve_all
            fn4 = %Memmove(i64, i64, i64) -> i64 system_v
            gv0 = symbol %near
            gv1 = symbol %near+0x100_0000_0000_0000
            region0 = 0 \"table\"
            ; memssa: fn3 pure always-returns
            ; memssa: fn1 only-reads always-returns
            ; memssa: fn2 does-not-keep(0)
        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss0
            {}
        }}",
        body.replace(" | ", "\n")
    );
    Program::from(&ClifFile::parse("test", &text).unwrap())
}

/// `body` holds `[before => after]` wherever the two forms differ.
fn difference(body: &str) -> Option<String> {
    let side = |which: usize| -> String {
        let pick = |part: &str| match part.split_once(']') {
            Some((choice, rest)) => format!("{}{rest}", choice.split("=>").nth(which).unwrap()),
            None => part.to_string(),
        };
        body.split('[').map(pick).collect()
    };
    let (before, after) = (program(&side(0)), program(&side(1)));
    let after = Optimised::unclaimed(&after);
    let subject = Subject::new(&before, true);
    (0..200).find_map(|seed| {
        let past = record(&subject, 0, World::Open, seed, &mut Coverage::default());
        replay(&subject, &after, &past).err().map(|difference| difference.cause)
    })
}

#[test]
fn wrong_rewrites_are_caught() {
    let cases = [
        (
            "became",
            "store notrap v1, v0 | store notrap v0, v1 | v3 = [load.i64 notrap v0 => bor v1, v1] | return v3",
        ),
        (
            "became",
            "store notrap v1, v0 | v8 = call fn0(v1) | v3 = [load.i64 notrap v0 => bor v1, v1] | return v3",
        ),
        (
            "became",
            "v8 = call fn0(v2) | store v1, v2 | v9 = call fn0(v1) | v3 = [load.i64 v2 => bor v1, v1] | return v3",
        ),
        (
            "became",
            "v3 = call fn1(v0) | store notrap v1, v0 | v4 = [call fn1(v0) => bor v3, v3] | return v4",
        ),
        ("became", "v3 = load.i64 notrap [big => little] v0 | return v3"),
        ("trap heap_oob became", "[v3 = load.i64 v0 => ] | return v1"),
        ("trap heap_oob became", "v3 = load.i64 v0 | [store v3, v0 => ] | return v1"),
        (
            "at trap user1",
            "[store notrap v0, v0 => ] | trapz v1, user1 | store notrap v1, v0 | return v1",
        ),
        ("at a call", "store notrap v2, v0 | [store v1, v2 => ] | v8 = call fn0(v1) | return v1"),
        ("at an endless loop", "[store notrap v0, v0 => ] | jump block1 | block1: | jump block1"),
        ("a volatile load", "[v3 = load.i64 notrap v0 ; memssa: volatile => ] | return v1"),
        (
            "became a volatile load",
            "store v1, v2 | [store v1, v2 => v3 = load.i64 v2] ; memssa: volatile | return v1",
        ),
        ("read-only", "v3 = load.i64 notrap v0 | [ => store notrap v3, v0] | return v3"),
        ("unmapped", "[ => v3 = load.i64 notrap v0] | return v1"),
        ("outside its slot", "v3 = load.i64 notrap [v2+8 => v2+9] | return v1"),
        ("misaligned", "v3 = load.i64 notrap [ => aligned] v2+4 | return v3"),
        ("`readonly`", "v3 = load.i64 notrap [ => readonly] v0 | return v3"),
        (
            "unmapped",
            "brif v1, block1, block2 | block1: | v3 = load.i64 notrap [ => can_move] v0 | return v3 | block2: | return v1",
        ),
        (
            "unmapped",
            "brif v1, block1, block3 | block1: | v3 = load.i64 notrap v2 | jump block2([v3 => v0]) | block2(v4: i64): | v5 = load.i8 notrap can_move v4 | return v1 | block3: | return v1",
        ),
        (
            "crossed a call",
            "[ => v3 = load.i64 notrap v0] | v8 = call fn0(v1) | [v3 = load.i64 notrap v0 => ] | return v1",
        ),
        ("names a region", "v3 = load.i64 notrap [ => region0] v0 | return v3"),
        ("a call", "[call fn3(v0) => ] | return v1"),
        ("trap heap_oob became", "v4 = iconst.i64 8 | [v5 = call fn4(v2, v0, v4) => ] | return v1"),
        (
            "became",
            "v3 = f64const +NaN:0x1 | v4 = [fneg v3 => fabs v3] | store notrap v4, v0 | v5 = load.i64 notrap v0 | return v5",
        ),
        (
            "no longer ends",
            "jump block1(v1) | block1(v3: i64): | v4 = iconst.i64 1 | v5 = iadd v3, v4 | [return v1 => jump block1(v5)]",
        ),
    ];
    for (expected, body) in cases {
        let found = difference(body).unwrap_or_else(|| panic!("not caught: {body}"));
        assert!(found.contains(expected), "{body}: {found}");
    }
}

#[test]
fn right_rewrites_pass() {
    let cases = [
        "store notrap v1, v0 | store notrap v0, v0+8 | v3 = [load.i64 notrap v0 => bor v1, v1] | return v3",
        "[store v1, v2 => ] | v8 = call fn0(v1) | v3 = [load.i64 v2 => bor v1, v1] | return v3",
        "v8 = call fn2(v2) | [store v1, v2 => ] | v9 = call fn0(v1) | return v1",
        "v8 = call fn0(v2) | [store v1, v2 => ] | return v1",
        "v3 = call fn1(v0) | store v1, v2 | v4 = [call fn1(v0) => bor v3, v3] | return v4",
        "[store notrap v0, v0 => ] | store notrap v1, v0 | return v1",
        "v3 = load.i64 notrap v0 | [store notrap v3, v0 => ] | return v3",
        "v3 = load.i64 readonly v0 | v8 = call fn0(v0) | v4 = [load.i64 readonly v0 => bor v3, v3] | return v4",
        "[ => v3 = load.i64 notrap can_move v0] | brif v1, block1, block2 | block1: | [v3 = load.i64 notrap can_move v0 => ] | return v3 | block2: | return v1",
        "v3 = f64const +NaN:0x1 | v4 = f64const -NaN:0x2 | v5 = fadd [v3, v4 => v4, v3] | store notrap v5, v0 | return v1",
        "v3 = iadd v2, v1 | [store notrap v1, v3 => ] | return v1",
    ];
    for body in cases {
        assert_eq!(difference(body), None, "{body}");
    }
}

#[test]
fn an_offset_that_leaves_an_object_far_behind_is_undefined() {
    let strays = |body: &str| {
        let program = program(&format!("{body} | return v1"));
        let subject = Subject::new(&program, true);
        let past = record(&subject, 0, World::Open, 0, &mut Coverage::default());
        *past.stop() == Stop::Undefined("an address leaves its slot or symbol")
    };
    assert!(strays("v3 = load.i64 v2-0x7fff_fff0"));
    assert!(strays("store v1, v2+0x7fff_fff0"));
    assert!(strays("v3 = stack_addr.i64 ss0+0x7fff_fff0 | v4 = load.i64 v3"));
    assert!(strays("v3 = symbol_value.i64 gv0 | v4 = load.i64 v3-0x7fff_fff0"));
    assert!(strays("v3 = symbol_value.i64 gv1 | v4 = load.i64 v3"));
    assert!(strays("v3 = iconst.i64 0xa800_0000_0000_0000 | v4 = iadd v2, v3 | store v1, v4"));
    assert!(strays("v3 = stack_addr.i64 ss0+0x7fff_fff0 | v4 = smax v3, v3 | store v1, v4"));
    assert!(strays("v3 = ineg v2 | v4 = iadd v2, v3 | store notrap v1, v4"));
    assert!(!strays("v3 = ineg v2 | v4 = iadd v2, v3 | v5 = iadd v0, v4 | store v1, v5"));
    assert!(!strays("v3 = stack_addr.i64 ss0+0x7fff_fff0 | v4 = load.i64 v3-0x7fff_fff0"));
    assert!(!strays("v3 = load.i64 v0-0x7fff_fff0"));
}

#[test]
fn a_callee_takes_its_promises_with_it() {
    let text = "
        function %callee(i64) system_v {
            region0 = 0 \"heap\"
        block0(v0: i64):
            v1 = load.i64 notrap readonly region0 v0
            return
        }
        function %caller(i64, i64) system_v {
            region0 = 1 \"heap\"
            fn0 = %callee(i64) system_v
        block0(v0: i64, v1: i64):
            call fn0(v0)
            store notrap region0 v1, v0
            return
        }";
    let program = Program::from(&ClifFile::parse("test", text).unwrap());
    let subject = Subject::new(&program, true);
    for seed in 0..20 {
        let past = record(&subject, 1, World::Open, seed, &mut Coverage::default());
        assert_eq!(*past.stop(), Stop::Finished);
    }
}
