//! What is read must be written back with its meaning, and what is wrong must be refused by line.

use super::*;
use memssa::{CallFacts, Options};
use memssa_ir::facts::function_tables;

fn rewritten(text: &str) -> String {
    ClifFile::parse("f", text).unwrap().write().unwrap()
}

#[track_caller]
fn assert_refused(text: &str, line: usize, cause: &str) {
    let error = ClifFile::parse("f", text).err().expect("it was accepted");
    assert!(error.line == Some(line) && error.cause.contains(cause), "{error}");
}

#[test]
fn all_that_cranelifts_printer_loses_survives() {
    let text = r#"test run
set opt_level=speed
target riscv64 has_v
target aarch64
; memssa: module calls-can-collect
; memssa: %Memcpy cannot-collect
; memssa: u0:5 only-regions(7) does-not-keep(0)

function %f(i64, i32) system_v {
    ss0 = explicit_slot 8, align = 8, key = 3
    region0 = 7 "the ; heap {"
    gv0 = symbol colocated u1:2+8
    gv1 = symbol userextname0
    gv2 = dyn_scale_target_const.i32x4
    dt0 = i32x4*gv2
    dss0 = explicit_dynamic_slot dt0
    sig0 = (i64) system_v
    fn1 = colocated patchable u0:5 sig0
    fn2 = %Memcpy sig0
    ; memssa: function all-slots-exposed replaceable
    ; memssa: ss0 exposed
    ; memssa: region0 volatile
    ; memssa: sig0 only-reads
    ; memssa: fn1 only-arguments only-regions(region0, 9) always-returns

block0(v0: i64, v1: i32):
    v2 = atomic_rmw.i32 notrap big region0 add v0, v1
    @002a v3 = atomic_cas user3 aligned v0, v1, v2
    v4 = splat.dt0 v1
    v5 = load.i32 v0  ; memssa: volatile
    <1, ss0> call fn1(v0), stack_map=[i64 @ ss0+0]  ; memssa: returns-twice
    v6 = stack_switch v0, v0, v0, stack_map=[i64 @ ss0+0]
    jump block1

block1 cold:
    return
}
; memory: i32 heap = 1
; run: %f(heap, 2)
"#;
    assert_eq!(rewritten(text), text);
}

#[test]
fn aliases_and_prose_are_left_out() {
    let text = "; memssa must keep nothing of this\nfunction %f(i8) -> i8 fast {\n\
                block0(v0: i8): ; entry\n    v1 -> v0\n    return v1\n}\n";
    assert_eq!(
        rewritten(text),
        "function %f(i8) -> i8 fast {\nblock0(v0: i8):\n    return v0\n}\n"
    );
}

#[test]
fn a_symbol_without_its_name_is_not_taken_for_a_callee() {
    let text = "function %f() {\n gv0 = symbol userextname0\n fn0 = u0:7()\nblock0:\n return\n}";
    let func = &ClifFile::parse("f", text).unwrap().functions[0].func;
    let callee = &func.dfg.ext_funcs.values().next().unwrap().name;
    assert_ne!(func.global_values.values().next().unwrap().symbol_name(), callee);
}

/// A function with `fact` on line 5, `site` on line 7 and `after` on line 11.
fn with_facts(fact: &str, site: &str, after: &str) -> String {
    format!(
        "function %f(i64) {{\n ss0 = explicit_slot 8\n region0 = 4 \"r\"\n fn1 = %g(i64)\n{fact}\n\
         block0(v0: i64):\n v1 = load.i8 region0 v0 {site}\n call fn1(v0)\n return\n}}\n{after}\n"
    )
}

#[test]
fn facts_add_up_and_may_follow_the_printers_comment() {
    let facts = "; memssa: fn1 only-reads\n;memssa:\tfn1  does-not-keep( 0 ) ; as documented";
    let file = ClifFile::parse("f", &with_facts(facts, "; v0 = 1 ; memssa: volatile", "")).unwrap();
    let tables = function_tables(&file.functions[0].facts);
    let expected = CallFacts::default().only_reads().does_not_keep(0);
    assert_eq!(tables.callees.values().collect::<Vec<_>>(), [&expected]);
    assert_eq!(tables.volatile_accesses.len(), 1);
}

#[test]
fn a_wrong_fact_is_refused_with_its_line() {
    for (fact, cause) in [
        ("; memssa: fn1 pur", "the nearest is `pure`"),
        ("; memssa: fn0 pure", "does not declare fn0"),
        ("; memssa: ss1 exposed", "does not declare ss1"),
        ("; memssa: fn1 only-regions(region1)", "does not declare region1"),
        ("; memssa: ss0 pure", "not ss0"),
        ("; memssa: fn1 does-not-keep(1)", "no argument 1"),
        ("; memssa: fn1 does-not-keep", "write the arguments"),
        ("; memssa: fn1 pure only-arguments", "`pure` contradicts `only-arguments`"),
        ("; memssa: fn1 always-returns returns-twice", "contradicts"),
        ("; memssa: fn1 always-inline never-inline", "contradicts"),
        ("; memssa: ss0 always-inline", "not ss0"),
        ("; memssa: function module-wide-regions", "describes `module`"),
        ("; memssa: fn1 accesses-never-trap", "not fn1"),
        ("; memssa: function exclusive(1)", "argument 1"),
        ("; memssa: function exclusive", "write the arguments"),
        ("; memssa: fn1 exclusive(0)", "not fn1"),
        ("; memssa: fn1 constant", "a data symbol"),
        ("; memssa: fn1 memcpy", "does not have the signature of `memcpy`"),
        ("; memssa: fn1", "says nothing"),
        ("; memssa: volatile", "no subject"),
        ("; memssa: %g pure", "before the first function"),
        ("; memssa fn1 pure", "starts with `; memssa:`"),
        (";; Memssa: fn1 pure", "starts with `; memssa:`"),
        (";; memssa: fn1 pure", "starts with `; memssa:`"),
        ("; memsa: fn1 pure", "starts with `; memssa:`"),
    ] {
        assert_refused(&with_facts(fact, "", ""), 5, cause);
    }
    assert_refused(&with_facts("", "; memssa: pure", ""), 7, "not this instruction");
    assert_refused(&with_facts("", "; memssa volatile", ""), 7, "starts with");
    assert_refused(&with_facts("", "", "; memssa: fn1 pure"), 11, "between functions");
    for (fact, cause) in [("%h pure", "declares %h"), ("fn1 pure", "inside its function")] {
        assert_refused(&format!("; memssa: {fact}\n{}", with_facts("", "", "")), 1, cause);
    }
}

#[test]
fn a_wrong_fact_about_data_is_refused() {
    let function = with_facts("gv0 = symbol %table", "", "");
    for (fact, cause) in [
        ("%g constant", "declares %g as a symbol"),
        ("%table bytes(0, 1)", "pairs of hex digits"),
        ("%table bytes(0, 0102) bytes(1, 02)", "were given before"),
        ("%table bytes(18446744073709551615, 0102)", "past the last offset"),
    ] {
        assert_refused(&format!("; memssa: {fact}\n{function}"), 1, cause);
    }
}

#[test]
fn accesses_to_a_volatile_region_come_out_volatile_themselves() {
    let mut file = ClifFile::parse("f", &with_facts("; memssa: region0 volatile", "", "")).unwrap();
    file.optimize(&*file.isa(None).unwrap(), &Options::default()).unwrap();
    let text = file.write().unwrap();
    assert!(
        text.lines().any(|l| l.contains("load") && l.ends_with("; memssa: volatile")),
        "{text}"
    );
}

#[test]
fn the_target_is_the_one_asked_for_else_the_hosts_else_the_first() {
    let chosen = |lines: &str, requested: Option<&str>| {
        let file = ClifFile::parse("f", &format!("{lines}\nfunction %f() {{}}")).unwrap();
        file.target(requested.map(|name| name.parse().unwrap()).as_ref()).map(|t| t.to_string())
    };
    let both = "target s390x\ntarget aarch64 has_lse\ntarget x86_64 has_avx";
    assert_eq!(chosen(both, Some("aarch64-unknown-linux-gnu")).unwrap(), "aarch64 has_lse");
    assert!(chosen(both, None).unwrap().starts_with(std::env::consts::ARCH));
    assert_eq!(chosen("target s390x\ntarget aarch64", None).unwrap(), "aarch64");
    assert_eq!(chosen("", None).unwrap(), std::env::consts::ARCH);
    assert_eq!(chosen("target s390x", None).unwrap_err().line, Some(1));
}
