//! Wrong rewrites, made by hand, that the interpreter must catch, and right ones that it must not.

use super::{Coverage, Subject, World, record, replay};
use crate::Program;
use crate::program::Optimised;
use memssa_filetests::ClifFile;

/// A function around `body`, with two pointers or numbers, a slot and three callees.
fn program(body: &str) -> Program {
    let text = format!(
        "function %f(i64, i64) -> i64 system_v {{
            ss0 = explicit_slot 16
            sig0 = (i64) -> i64 system_v
            fn0 = %unknown sig0
            fn1 = %reader sig0
            fn2 = %borrower sig0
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
        replay(&subject, &after, &past).err()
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
            "[ => v3 = load.i64 notrap v0] | v8 = call fn0(v1) | [v3 = load.i64 notrap v0 => ] | return v3",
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
        "v3 = iadd v2, v1 | [store notrap v1, v3 => ] | return v1",
    ];
    for body in cases {
        assert_eq!(difference(body), None, "{body}");
    }
}
