//! `memssa test`: our own filetests pass, and every command fails on a wrong expectation.

use crate::{EXAMPLE, Folder, Run, executable_targets, memssa};
use std::fs;

const DOUBLE: &str = "\
function %double(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    trapz v1, user1
    return v1
}
";

#[test]
fn the_filetests_pass_and_make_every_counter_count() {
    let run = Run::of(&mut memssa(memssa_check::targets::checkout(), "test filetests --stats"));
    let counters = run.stderr.clone();
    eprint!("{}", run.ok());
    assert_eq!(counters.lines().count(), memssa::Stats::default().counters().count());
    let idle: Vec<_> =
        counters.lines().filter_map(|line| line.trim().strip_prefix("0  ")).collect();
    assert!(idle.is_empty(), "no filetest makes these count: {idle:?}");
}

/// The file passes with `right` on line 9, and fails there with `wrong`.
#[track_caller]
fn assert_tells_apart(header: &str, right: &str, wrong: &str, message: &str) {
    let test = |line| Folder::with(format!("{header}\n{DOUBLE}; {line}\n")).run("test in.clif");
    assert!(test(right).ok().ends_with("1 passed, 0 failed, 0 skipped\n"));
    let failed = test(wrong);
    assert!(failed.stdout.contains("\nin.clif:9: "), "{}", failed.stdout);
    assert!(failed.stdout.ends_with("0 passed, 1 failed, 0 skipped\n"));
    failed.fails(1, message);
}

#[test]
fn a_wrong_result_fails() {
    for target in executable_targets() {
        for command in ["run", "interpret", "opt"] {
            let header = format!("test {command}\ntarget {target}");
            for (right, wrong, message) in [
                ("(2) == 4", "(2) == 5", "as written, `run: %double(2) == 5`: it returned 4"),
                ("(2) != 5", "(0) != 5", "it trapped with user1"),
                ("(0) traps user1", "(0) traps user2", "it trapped with user1"),
                ("(0) traps user1", "(1) traps user1", "it returned 2"),
            ] {
                let [right, wrong] = [right, wrong].map(|call| format!("run: %double{call}"));
                assert_tells_apart(&header, &right, &wrong, message);
            }
        }
        let header = format!("test run\ntarget {target}");
        assert_tells_apart(&header, "memory: i8 heap == 0", "memory: i8 heap == 1", "it holds 0");
        let header = format!("test opt\ntarget {target}");
        assert_tells_apart(&header, "args: any", "args: anything", "is not an integer or one of");
    }
}

#[test]
fn wrong_text_and_wrong_metrics_fail() {
    for (target, ret) in [("x86_64", "retq"), ("aarch64", "ret")] {
        let header = |command| format!("test {command}\ntarget {target}");
        for command in ["cat", "alias-analysis", "optimize", "opt", "memory-ssa"] {
            assert_tells_apart(
                &header(command),
                "check: return",
                "check: fence",
                "`check: fence` fails",
            );
            assert_tells_apart(
                &header(command),
                "not: fence",
                "not: return",
                "`not: return` fails",
            );
        }
        assert_tells_apart(&header("compile"), &format!("check: {ret}"), "check: trapz", "fails");
        assert_tells_apart(&header("verifier"), "fine", "error: bad", "expected the error `bad`");
        for (wrong, message) in [
            ("insts(trapz) <= 0", "it is 1"),
            ("path-insts(trapz) >= 2", "it is 1"),
            ("loop-insts(trapz) == 1", "it is 0"),
            ("returns-constant", "it does not"),
            ("counter(nonsense) >= 0", "no counter"),
            ("lods <= 1", "expected"),
        ] {
            let wrong = format!("expect: {wrong}");
            assert_tells_apart(&header("opt"), "expect: insts(trapz) == 1", &wrong, message);
        }
        let test = |command, body: &str| {
            Folder::with(format!("{}\n{body}", header(command))).run("test in.clif")
        };
        test("compile expect-fail", DOUBLE).fails(1, "it compiles, but should not");
        test("compile precise", DOUBLE).fails(1, "unknown option `precise`");
        test("verifier", &DOUBLE.replace("return v1", "return"))
            .fails(1, "in.clif:7: test verifier");
    }
}

#[test]
fn precise_output_fails_with_a_diff_until_it_is_blessed() {
    for target in ["x86_64", "aarch64"] {
        for command in ["opt", "memory-ssa", "optimize", "compile"] {
            let text = format!(
                "test {command} precise-output\ntarget {target}\n{DOUBLE}; stale\n;; prose\n{EXAMPLE}"
            );
            let folder = Folder::with(text.replace('\n', "\r\n"));
            folder.run("test in.clif").fails(1, "\n-stale\n+");
            assert!(folder.run("test in.clif --bless").ok().starts_with("BLESSED in.clif\n"));
            let blessed = folder.read("in.clif");
            assert!(blessed.contains(";; prose\r\n") && !blessed.contains("stale"));
            assert_eq!(blessed.matches('\n').count(), blessed.matches("\r\n").count());
            assert_eq!(folder.run("test in.clif").ok(), "1 passed, 0 failed, 0 skipped\n");
        }
    }
}

#[test]
fn a_function_that_hangs_or_overflows_the_stack_fails_only_its_own_file() {
    let hang = "function %f() {\nblock0:\n jump block1\nblock1:\n jump block1\n}\n; run: %f()";
    let deep = "function %f() {\n fn0 = %f()\nblock0:\n call fn0()\n return\n}\n; run: %f()";
    for target in executable_targets() {
        let header = format!("test run\ntest interpret\ntarget {target}\n");
        let folder = Folder::with(format!("{header}{DOUBLE}; run: %double(1) == 2"));
        folder.write("hang.clif", format!("{header}{hang}"));
        folder.write("deep.clif", format!("{header}{deep}"));
        let run = folder.run("test . --timeout 0.5");
        assert!(run.stdout.contains("it timed out") && run.stdout.contains("crashed with SIGSEGV"));
        run.fails(1, "1 passed, 2 failed, 0 skipped\n");
    }
}

#[test]
fn what_cannot_run_is_skipped_by_name() {
    let folder = Folder::with(format!("test cat\ntest domtree\n{DOUBLE}"));
    folder.write("other.clif", format!("test run\ntarget s390x\n{DOUBLE}"));
    let report = folder.run("test .").ok();
    assert!(report.contains("SKIP ./other.clif: target s390x is not supported\n"));
    assert!(report.contains("skipped part of 1 file: the command `test domtree`"));
    assert!(report.ends_with("1 passed, 0 failed, 1 skipped\n"));
    assert!(
        folder.run("test . --filter in.clif").ok().ends_with("1 passed, 0 failed, 0 skipped\n")
    );
    assert!(
        folder.run("test . --exclude in.clif").ok().ends_with("0 passed, 0 failed, 2 skipped\n")
    );
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64")),
    ignore = "this host uses no qemu"
)]
fn a_missing_emulator_is_a_skip_unless_it_is_required() {
    let folder = Folder::with(format!("test run\ntarget aarch64\n{DOUBLE}; run: %double(1) == 2"));
    let run = |arguments| Run::of(folder.command(arguments).env("PATH", folder.path("")));
    assert!(run("test in.clif").ok().contains("qemu-user\n0 passed, 0 failed, 1 skipped\n"));
    run("test in.clif --require-aarch64").fails(1, "install the package qemu-user");
}

#[test]
fn a_path_with_no_tests_is_an_error() {
    let folder = Folder::with(DOUBLE);
    fs::create_dir(folder.path("empty")).unwrap();
    folder.run("test empty").fails(1, "empty: there are no tests here");
    folder.run("test in.clif").fails(1, "it has no `test` line");
    folder.run("test missing").fails(1, "missing: cannot read it");
    folder.run("test . --filter nothing").fails(1, "no test's path holds `nothing`");
}

#[test]
fn a_false_fact_makes_the_optimised_version_fail() {
    let lie = "function %f(i64) -> i8 system_v {
        fn0 = %touch(i64, i64) -> i64 system_v
        ; memssa: fn0 pure
    block0(v0: i64):
        v1 = iconst.i64 8
        store notrap v1, v0
        v2 = call fn0(v0, v1)
        v3 = load.i64 notrap v0
        v4 = icmp eq v1, v3
        return v4
    }";
    for target in executable_targets() {
        let test = |command, line| {
            Folder::with(format!("test {command}\ntarget {target}\n{lie}\n; {line}"))
                .run("test in.clif")
        };
        test("run", "run: %f(heap) == 0")
            .fails(1, "optimised, `run: %f(heap) == 0`: it returned 1");
        test("opt", "args: ptr").fails(1, "%f optimised: given (heap+");
    }
}

#[test]
fn a_check_that_compares_nothing_to_its_end_fails() {
    let endless = "function %f(i64) {
    block0(v0: i64):
        v1 = iconst.i64 1
        jump block1(v0)
    block1(v2: i64):
        v3 = iadd v2, v1
        store notrap v3, v0
        jump block1(v3)
    }";
    Folder::with(format!("test check\n{DOUBLE}")).run("test in.clif").ok();
    Folder::with(format!("test check\n{endless}"))
        .run("test in.clif")
        .fails(1, "no run reached its end");
}
