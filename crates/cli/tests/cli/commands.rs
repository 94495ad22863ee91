//! What each command gives for good input.

use crate::{EXAMPLE, Folder, Run, executable_targets};
use std::fs;
use std::process::Command;

#[test]
fn opt_with_no_passes_changes_nothing() {
    assert_eq!(Folder::with(EXAMPLE).run("opt in.clif --passes none").ok(), EXAMPLE);
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let caller = |index: usize| {
        let call = format!("{{\n fn0 = %f{}(i64, i32) -> i32 system_v\n", index * 7 % 50);
        (EXAMPLE.replace("%second", &format!("%f{index}")).replace("{\n", &call))
            .replace("    v2 =", "    v3 = call fn0(v0, v1)\n    v2 =")
    };
    let folder =
        Folder::with((1..60).map(caller).collect::<String>() + &EXAMPLE.replace("%second", "%f0"));
    let with =
        |threads| Run::of(folder.command("opt in.clif").env("RAYON_NUM_THREADS", threads)).ok();
    assert_eq!(with("1"), with("5"));
}

#[test]
fn compile_emits_objects_and_assembly_for_both_targets() {
    let folder = Folder::with(EXAMPLE);
    for (target, machine, mnemonic) in [("x86_64", 62, "movl"), ("aarch64", 183, "str w")] {
        folder.run(&format!("compile in.clif --target {target} -o out.o")).ok();
        let object = fs::read(folder.path("out.o")).unwrap();
        assert_eq!((&object[..4], object[18]), (&b"\x7fELF"[..], machine));
        let listing = folder.run(&format!("compile in.clif --target {target} -S")).ok();
        assert!(
            listing.starts_with("; function %second\n") && listing.contains(mnemonic),
            "{listing}"
        );
    }
    Folder::with(EXAMPLE.repeat(2)).run("compile in.clif -o out.o").fails(1, "a name of its own");
}

#[test]
fn an_object_links_with_c() {
    let folder = Folder::with(
        "function %bump(i32) -> i32 system_v {
            gv0 = symbol %counter
            gv1 = symbol tls %own
            fn0 = %abs(i32) -> i32 system_v
        block0(v0: i32):
            v1 = symbol_value.i64 gv0
            v2 = load.i32 notrap v1
            v3 = call fn0(v0)
            v4 = iadd v2, v3
            v5 = tls_value.i64 gv1
            v6 = load.i32 notrap v5
            v7 = iadd v4, v6
            return v7
        }",
    );
    folder.write("main.c", "int counter = 30; __thread int own = 10; int bump(int); int main(void) { return bump(-2); }");
    folder.run("compile in.clif -o bump.o").ok();
    // Rust itself links through `cc`, so it is there.
    Run::of(Command::new("cc").current_dir(folder.path("")).args(["main.c", "bump.o"])).ok();
    assert_eq!(Run::of(&mut Command::new(folder.path("a.out"))).status, Some(42));
}

#[test]
fn the_second_return_from_setjmp_needs_no_earlier_value() {
    let folder = Folder::with(
        "; memssa: %_setjmp returns-twice
        function %root() -> f64 system_v {
            gv0 = symbol %buffer
            fn0 = %_setjmp(i64) -> i32 system_v
            fn1 = %half(f64) -> f64 system_v
            fn2 = %leave() system_v
        block0:
            v0 = f64const 0x1.b9p10
            v1 = sqrt v0
            v2 = call fn1(v1)
            v3 = symbol_value.i64 gv0
            v4 = call fn0(v3)
            v9 = iconst.i32 0
            v10 = icmp eq v4, v9
            brif v10, block1, block2
        block1:
            v5 = f64const 0x1.0p1
            v6 = call fn1(v5)
            call fn2()
            return v6
        block2:
            v7 = f64const 0x1.b9p10
            v8 = sqrt v7
            return v8
        }",
    );
    folder.write(
        "main.c",
        "#include <setjmp.h>
        jmp_buf buffer;
        double root(void);
        double half(double x) { return x / 2; }
        void leave(void) { _longjmp(buffer, 1); }
        int main(void) { return root(); }",
    );
    folder.run("compile in.clif -o root.o").ok();
    Run::of(Command::new("cc").current_dir(folder.path("")).args(["main.c", "root.o"])).ok();
    assert_eq!(Run::of(&mut Command::new(folder.path("a.out"))).status, Some(42));
}

#[test]
fn run_calls_a_function_or_the_run_lines() {
    let folder =
        Folder::with(format!("{EXAMPLE}; print: %second(heap, 3)\n; run: %second(heap, 4) == 4"));
    folder.write("wrong.clif", format!("{EXAMPLE}; run: %second(heap, 4) == 5"));
    for target in executable_targets() {
        let run = |rest: &str| folder.run(&format!("run --target {target} {rest}"));
        assert_eq!(run("in.clif %second heap -7").ok(), "-7\n");
        assert!(run("in.clif").ok().ends_with(", 3) -> 3\n1 passed, 0 failed\n"));
        run("wrong.clif").fails(1, "wrong.clif:8: `run: %second(heap, 4) == 5`: it returned 4");
        run("in.clif second 0 1").fails(1, "crashed with SIGSEGV");
        run("in.clif second heap").fails(1, "cannot read `heap` as (i64, i32)");
        run("in.clif third").fails(1, "it has no function third");
    }
}

#[test]
fn compare_gives_the_same_figures_as_a_table_and_as_json() {
    let folder = Folder::with(EXAMPLE.repeat(2));
    let json: serde_json::Value =
        serde_json::from_str(&folder.run("compare in.clif --json --passes none").ok()).unwrap();
    assert_eq!(json["functions"][1]["name"], "%second");
    assert_eq!(json["total"]["stock"]["loads"], 2);
    assert_eq!(json["total"]["memssa"]["stores"], 4);
    let table = folder.run("compare in.clif --passes none").ok();
    let total = table.lines().find(|line| line.starts_with("total")).unwrap();
    assert_eq!(total.split_whitespace().take(5).collect::<Vec<_>>(), ["total", "2", "2", "4", "4"]);
}

#[test]
fn print_shows_the_graph_and_on_request_the_clobbers() {
    let folder = Folder::with(EXAMPLE);
    let plain = folder.run("print in.clif").ok();
    assert!(plain.contains("v0  ; use(m2)\n"), "{plain}");
    assert!(folder.run("print in.clif --clobbers").ok().contains("v0  ; use(m2), clobber m1"));
    folder.run("print in.clif --function third").fails(1, "it has no function third");
}

#[test]
fn the_pictures_link_a_load_to_its_clobber_and_keep_the_input_as_text() {
    let region = "{\n region0 = 1 \"</div><script>alert(&)\nblock9:\"\n";
    let folder = Folder::with(EXAMPLE.replace("{\n", region));
    let [dot, html] =
        ["dot", "html"].map(|format| folder.run(&format!("print in.clif --{format}")).ok());
    assert!(dot.contains("f0_block0:row3:e -> f0_block0:row1:e"), "{dot}");
    assert!(html.contains("data-clobber=\"m1\"") && html.contains("data-defines=\"m1\""), "{html}");
    assert!(html.contains("<h2>after shield"), "{html}");
    for picture in [dot, html] {
        assert!(picture.contains("&#60;script&#62;alert(&#38;)") && !picture.contains(">alert"));
    }
}

#[test]
fn remarks_and_stats_say_what_happened() {
    let blocked = EXAMPLE.replace("    store notrap v1, v0+4", "    @0017 fence");
    let run = Folder::with(format!("{EXAMPLE}{blocked}")).run("opt in.clif --remarks --stats");
    let line = |start: &str| run.stderr.lines().find(|line| line.starts_with(start)).unwrap_or("");
    assert!(line("in.clif:5: ").contains("v0` was removed by "), "{}", run.stderr);
    assert!(line("in.clif:12: ").ends_with("`fence` at @0017 on line 11"), "{}", run.stderr);
    assert!(run.stderr.contains(" 1  gvn.forwarded-load\n"), "{}", run.stderr);
}

#[test]
fn the_optimiser_prepares_for_the_level_that_is_set() {
    let divide = "function %f(i32) -> i32 {\nblock0(v0: i32):\nv1 = iconst.i32 7\n\
                  v2 = udiv v0, v1\nreturn v2\n}\n";
    let folder = Folder::with(divide);
    folder.write("speed.clif", format!("set opt_level=speed\n{divide}"));
    let divides = |rest: &str| folder.run(&format!("opt {rest}")).ok().contains("udiv");
    assert!(!divides("in.clif") && !divides("speed.clif --set opt_level=none"));
    assert!(divides("speed.clif") && divides("in.clif --set opt_level=speed"));
    folder.run("opt in.clif --set opt_level=fast").fails(2, "opt_level");
    folder.run("opt in.clif --set no_such_setting=1").fails(1, "no_such_setting");
}

#[test]
fn a_function_that_compiles_only_at_speed_gets_it_unless_none_was_asked_for() {
    let folder = Folder::with(
        "target x86_64\nfunction %f(i8, i8) -> i8x16 {\nblock0(v0: i8, v1: i8):\n\
         v2 = splat.i8x16 v0\nv3 = splat.i8x16 v1\nv4 = imul v2, v3\nreturn v4\n}\n",
    );
    assert!(folder.run("compile in.clif -S").ok().contains("mul"));
    folder.run("compare in.clif").ok();
    folder.run("compile in.clif -S --set opt_level=none").fails(1, "in.clif:2: ");
}
