//! `memssa check` and `memssa reduce`.

use super::{EXAMPLE, Folder};

/// `%clear` writes, though the file says that it only reads.
const FALSE_FACT: &str = "\
; memssa: %clear only-reads
target aarch64

function %clear(i64) system_v {
block0(v0: i64):
    v1 = iconst.i64 0
    store notrap v1, v0
    return
}

function %caller(i64, i64) -> i64 system_v {
    ss0 = explicit_slot 8
    fn0 = %clear(i64) system_v
block0(v0: i64, v1: i64):
    v2 = imul v1, v1
    store notrap v2, v0
    call fn0(v0)
    v3 = load.i64 notrap v0
    return v3
}
";

#[test]
fn check_says_what_it_reached() {
    let report = Folder::with(EXAMPLE).run("check in.clif").ok();
    assert!(report.ends_with("ran 1 of 1 functions, reached 1 of 1 blocks (100%)\n"), "{report}");
}

#[test]
fn check_names_what_it_cannot_run() {
    let text = "set preserve_frame_pointers\nfunction %frame() -> i64 {\nblock0:\nv0 = get_frame_pointer.i64\nreturn v0\n}";
    let report = Folder::with(text).run("check in.clif").ok();
    assert!(report.contains("%frame: not checked: the interpreter cannot run get_frame_pointer"));
    assert!(report.contains("ran 0 of 1 functions"), "{report}");
}

#[test]
fn a_false_fact_reduces_to_a_failing_filetest() {
    let folder = Folder::with(FALSE_FACT);
    folder.run("check in.clif").fails(1, "in.clif:11: %caller(");
    folder.run("check in.clif").fails(1, "\nin.clif:19: that instruction of %caller");
    folder.run("check in.clif --passes shield").ok();
    folder.run("reduce in.clif -o bug.clif").ok();
    let reduced = folder.read("bug.clif");
    assert!(reduced.contains("target aarch64\n") && reduced.contains("%clear only-reads\n"));
    assert!(!reduced.contains("imul") && !reduced.contains("ss0"), "{reduced}");
    folder.run("test bug.clif").fails(1, "0 passed, 1 failed");
}

#[test]
fn reduce_needs_a_failure() {
    let folder = Folder::with(EXAMPLE);
    folder.run("reduce in.clif -o bug.clif").fails(1, "nothing to reduce");
    assert!(!folder.path("bug.clif").exists());
}
