//! Dumps as real tools write them.

use crate::{EXAMPLE, Folder, Run, executable_targets};
use serde_json::Value;
use std::fs;
use std::process::Command;

/// A dump in which `u0:0` returns `number`, and `u0:1` what that does.
fn dump(number: u32) -> String {
    format!(
        "set opt_level=none\ntarget x86_64\n\n\
         function u0:0() -> i32 system_v {{\nblock0:\n    v0 = iconst.i32 {number}\n    return v0\n}}\n\n\
         function u0:1() -> i32 system_v {{\n    fn0 = u0:0() -> i32 system_v\n\
         block0:\n    v0 = call fn0()\n    return v0\n}}\n"
    )
}

/// Two dumps: joined in `in.clif`, and apart in the folder `dumps`.
fn two_dumps() -> Folder {
    let folder = Folder::with(dump(71) + &dump(82));
    fs::create_dir(folder.path("dumps")).unwrap();
    folder.write("dumps/a.clif", dump(71));
    folder.write("dumps/b.clif", dump(82));
    folder.write("dumps/b.vcode", "no CLIF");
    folder
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn each_file_and_each_joined_part_is_a_module_of_its_own() {
    let folder = two_dumps();
    let apart = ["a", "b"].map(|name| folder.run(&format!("opt -O2 dumps/{name}.clif")).ok());
    assert_eq!(apart[1].matches("iconst.i32 82").count(), 2, "{}", apart[1]);
    for input in ["in.clif", "dumps", "dumps/a.clif dumps/b.clif"] {
        let run = |command: &str| folder.run(&format!("{command} {input}")).ok();
        assert_eq!(run("opt -O2"), apart.join("\n"));
        assert_eq!(json(&run("compare --json"))["functions"].as_array().unwrap().len(), 4);
        assert_eq!(run("check").matches("no difference").count(), 2);
        assert_eq!(run("compile -S").matches("; function u0:0").count(), 2);
        assert!(run("print --dot").contains("cluster_3"));
        for target in executable_targets().take(1) {
            let said = folder.run(&format!("run --target {target} {input} u0:1")).ok();
            assert!(said.contains("\n71\n") && said.ends_with("\n82\n"), "{said}");
        }
    }
}

#[test]
fn parts_keep_their_own_settings_facts_and_lines() {
    let second = format!("; memssa: %second never-inline\ntarget aarch64\n{EXAMPLE}");
    let joined =
        format!("{}\u{feff}{}", dump(1).trim_end(), format!("\n{second}").replace('\n', "\r\n"));
    let folder = Folder::with(&joined);
    let listing = folder.run("compile in.clif -S").ok();
    assert!(listing.contains("retq") && listing.contains("str w"), "{listing}");
    assert!(
        folder.run("opt in.clif").ok().contains("target aarch64\n; memssa: %second never-inline")
    );
    Folder::with(joined.replace("load.i32", "lode")).run("opt in.clif").fails(1, "in.clif:22: ");
}

#[test]
fn modules_without_a_header_stay_apart_in_the_output() {
    let folder = Folder::with(EXAMPLE);
    folder.write("out.clif", folder.run("opt in.clif in.clif").ok());
    assert_eq!(folder.run("check out.clif").ok().matches("no difference").count(), 2);
}

#[test]
fn one_output_takes_one_input() {
    let folder = two_dumps();
    folder.run("opt dumps -o out").fails(1, "one output takes one input file");
    folder.run("compile in.clif -o out").fails(1, "an object holds one module");
    assert!(!folder.path("out").exists());
    folder.run("opt in.clif -o out").ok();
}

#[test]
fn a_retired_setting_is_a_warning_and_an_unknown_one_an_error() {
    let clean = Folder::with(format!("set is_pic=0\n{EXAMPLE}")).run("opt in.clif").ok();
    let folder = Folder::with(format!("set is_pic=0 enable_pcc=0\nset enable_simd\n{EXAMPLE}"));
    let run = folder.run("opt in.clif --set enable_float=1");
    assert!(
        run.stderr.starts_with("warning: in.clif:1: `enable_pcc` is ignored"),
        "{}",
        run.stderr
    );
    assert_eq!((run.stderr.lines().count(), run.ok()), (3, clean));
    Folder::with(format!("set enable_ppc=0\n{EXAMPLE}"))
        .run("opt in.clif")
        .fails(1, "unknown setting");
}

#[test]
fn older_syntax_is_named_with_its_version() {
    for (old, message) in [
        ("iadd_imm v1, 1", "in.clif:5: `iadd_imm` is syntax from an older Cranelift: 0.132"),
        ("stack_load.i32 ss0", "in.clif:5: `stack_load` is syntax from an older Cranelift: 0.133"),
    ] {
        let folder = Folder::with(EXAMPLE.replace("load.i32 notrap v0", old));
        folder.run("compare in.clif").fails(1, message);
    }
}

#[test]
fn compare_goes_on_past_a_function_that_fails() {
    let invalid = EXAMPLE.replace("return v2", "return v0");
    let unlowered =
        "function %wide(i128) -> i128 {\nblock0(v0: i128):\nv1 = udiv v0, v0\nreturn v1\n}\n";
    let run = Folder::with(format!("{invalid}{unlowered}{EXAMPLE}")).run("compare in.clif --json");
    assert_eq!(json(&run.stdout)["functions"].as_array().unwrap().len(), 1);
    assert!(run.stderr.contains("in.clif:6: %second does not verify"), "{}", run.stderr);
    run.fails(1, "in.clif:8: Cranelift cannot compile %wide");
}

#[test]
fn compare_counts_spills_and_libcalls_and_is_level_without_passes() {
    let loads: String = (2..42).map(|v| format!("v{v} = load.i64 v0+{}\n", 8 * v)).collect();
    let stores: String = (2..42).map(|v| format!("store v{v}, v1+{}\n", 8 * v)).collect();
    let folder = Folder::with(format!(
        "function %crowded(i64, i64) system_v {{\nfn0 = %Memcpy(i64, i64, i64) system_v\n\
         block0(v0: i64, v1: i64):\n{loads}call fn0(v0, v1, v2)\n{stores}return\n}}\n\
         function %slot(i64) system_v {{\nss0 = explicit_slot 8\n\
         block0(v0: i64):\nv1 = stack_addr.i64 ss0\nstore notrap v0, v1\nreturn\n}}\n"
    ));
    for target in ["x86_64", "aarch64"] {
        let flags = format!("--json --passes none --set opt_level=speed --target {target}");
        let mut found = json(&folder.run(&format!("compare in.clif {flags}")).ok());
        let [crowded, slot] = [0, 1].map(|at| &found["functions"][at]["stock"]);
        assert!(crowded["spills"].as_u64() >= Some(60), "{crowded}");
        assert_eq!([&crowded["libcalls"], &slot["libcalls"], &slot["spills"]], [1, 0, 0]);
        let [stock, memssa] = ["stock", "memssa"].map(|side| {
            found["total"][side]["compile_microseconds"].take();
            found["total"][side].take()
        });
        assert_eq!(stock, memssa);
    }
}

#[test]
fn an_output_that_is_the_input_is_refused() {
    let folder = Folder::with(EXAMPLE);
    std::os::unix::fs::symlink("in.clif", folder.path("link")).unwrap();
    for command in ["compile", "print", "reduce"] {
        for output in ["in.clif", "./link"] {
            folder.run(&format!("{command} in.clif -o {output}")).fails(1, "also the input");
        }
    }
    assert_eq!(folder.read("in.clif"), EXAMPLE);
}

#[test]
fn an_unsupported_target_is_an_error() {
    for target in ["aarch64_be", "x86_64-unknown-linux-gnux32"] {
        Folder::with(EXAMPLE)
            .run(&format!("compare in.clif --target {target}"))
            .fails(2, "not supported");
        Folder::with(format!("target {target}\n{EXAMPLE}"))
            .run("compare in.clif")
            .fails(1, "not supported");
    }
}

#[test]
fn run_works_in_little_address_space() {
    let folder = Folder::with(EXAMPLE);
    for target in executable_targets() {
        let script =
            format!("ulimit -v 2000000 && exec \"$0\" run in.clif --target {target} second heap 5");
        let mut shell = Command::new("sh");
        shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_memssa")]);
        assert_eq!(Run::of(&mut shell).ok(), "5\n");
    }
}

#[test]
fn opt_renumbers_a_block_that_the_reader_would_refuse() {
    let folder = Folder::with(
        "function %count(i64) -> i64 system_v {
        block0(v0: i64):
            v1 = iconst.i64 0
            jump block1(v1)
        block1(v2: i64):
            v3 = icmp ult v2, v0
            brif v3, block99999, block2
        block99999:
            v4 = iconst.i64 3
            v5 = iadd v2, v4
            jump block1(v5)
        block2:
            return v2
        }
        ; run: %count(7) == 9",
    );
    let run = folder.run("opt in.clif -o out.clif --stats");
    assert!(run.stderr.contains(" 1  rotate.loop") && !run.stderr.contains("warning"));
    folder.run("run out.clif").ok();
}

#[test]
fn opt_leaves_a_function_alone_if_text_could_not_express_the_result() {
    let dynamic = "function %dynamic(i64, i64, i64) system_v {
        gv0 = dyn_scale_target_const.i32x4
        dt0 = i32x4*gv0
    block0(v0: i64, v1: i64, v2: i64):
        brif v2, block1, block2
    block1:
        v3 = load.dt0 notrap v0
        store notrap v3, v1
        jump block3
    block2:
        v4 = load.dt0 notrap v0+64
        store notrap v4, v1
        jump block3
    block3:
        v5 = load.dt0 notrap v1
        store notrap v5, v0
        return
    }\n";
    let folder = Folder::with(format!("target aarch64\n{dynamic}{EXAMPLE}"));
    folder.run("opt in.clif -o out.clif").ok();
    assert!(folder.read("out.clif").contains("return v1"));
    folder.run("opt out.clif").ok();
}

#[test]
fn the_remark_on_an_overwritten_store_names_the_other() {
    let run =
        Folder::with(EXAMPLE.replace("v0+4", "v0").replace("v1, v0\n    v2", "v0, v0\n    v2"))
            .run("opt in.clif --remarks --passes dse");
    let expected = "was removed by dse.overwritten: `store.i64 notrap v0, v0` on line 4";
    assert!(run.stderr.lines().next().unwrap().ends_with(expected), "{}", run.stderr);
}
