//! Input as people save it, and what happens to bad input and bad usage.

use crate::{EXAMPLE, Folder, Run};
use std::fs::{self, File};
use std::process::Stdio;

#[test]
fn every_way_of_saving_a_file_gives_the_same_result() {
    let clean = format!("target x86_64\n{}; run: %second(heap, 1) == 1\n", EXAMPLE)
        .replace("notrap v0\n", "notrap v0  ; memssa: volatile\n");
    let expected = Folder::with(&clean).run("opt in.clif").ok();
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 9] = [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace(' ', "\t").into(),
        clean.trim_end().into(),
        format!("; größe → 大小\n{}", clean.replace("v0+4", "v0+4 ; 🦀")).into(),
        [b"; gr\xf6\xdfe\n", clean.as_bytes()].concat(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(Folder::with(variant).run("opt in.clif").ok(), expected, "variant {index}");
    }
}

#[test]
fn bad_input_gets_its_line_and_cause_and_leaves_the_output_alone() {
    let edited = |from, to| format!("{EXAMPLE}\n{}", EXAMPLE.replace(from, to)).into_bytes();
    let declaring = |line: &str| format!("function %f() {{\n{line}\n}}").into_bytes();
    let cases: [(Vec<u8>, &str); 15] = [
        (vec![], "in.clif: the file is empty"),
        (b"; only a comment\n".into(), "in.clif: the file has no function"),
        (b"\x7fELF\x02\x01\0\0".into(), "in.clif: the file holds NUL bytes: it is binary"),
        (b"int main\n".into(), "in.clif:1: expected `function`"),
        (EXAMPLE[..90].into(), "in.clif:1: the file ends before this function's closing brace"),
        (edited("load.i32", "lode.i32"), "in.clif:13: Unknown opcode: 'lode'"),
        (edited("v0+4", "v0\u{2212}4"), "in.clif:12: unexpected character '\u{2212}'"),
        (edited("return v2", "return v0"), "in.clif:14: %second does not verify"),
        (edited("return v2", "return v2 ; memssa: pur"), "in.clif:14: unknown fact `pur`"),
        (edited("v2", "v4000000000"), "in.clif:13: v4000000000 is past the limit"),
        (declaring("ss4000000000 = explicit_slot 1"), "in.clif:2: ss4000000000 is past the limit"),
        (declaring("block0(v9999999: i8):").repeat(4), "add up to more than the limit"),
        (declaring("dt0 = i32*gv0"), "in.clif:1: Cranelift's reader cannot take it"),
        (format!("set speed\n{EXAMPLE}").into(), "in.clif:1: unknown setting 'speed'"),
        (format!("\ntarget s390x\n{EXAMPLE}").into(), "in.clif:2: target s390x is not supported"),
    ];
    for (input, message) in cases {
        let folder = Folder::with(input);
        folder.write("old", "precious");
        folder.run("opt in.clif -o old").fails(1, message);
        folder.run("compile in.clif -o new").fails(1, message);
        assert_eq!(folder.read("old"), "precious");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for end in 0..EXAMPLE.trim_end().len() {
        assert!(memssa_clif::ClifFile::parse("cut", &EXAMPLE[..end]).is_err(), "cut at {end}");
    }
}

#[test]
fn files_that_cannot_be_read_or_written_are_named() {
    let folder = Folder::with(EXAMPLE);
    File::create(folder.path("huge.clif")).unwrap().set_len(257 << 20).unwrap();
    folder.run("opt huge.clif").fails(1, "huge.clif: the file is over the limit of 256 MiB");
    folder.run("opt missing.clif").fails(1, "missing.clif: cannot read it");
    folder.run("opt .").fails(1, "./huge.clif: the file is over the limit");
    folder.run("opt in.clif -o missing/out.clif").fails(1, "missing/out.clif: cannot write it");
}

#[test]
fn bad_usage_has_status_2() {
    let folder = Folder::with(EXAMPLE);
    folder.run("").fails(2, "Usage");
    folder.run("opt in.clif --passes gnv").fails(2, "unknown pass `gnv`");
    folder.run("opt in.clif --target riscv64").fails(2, "riscv64 is not supported");
    folder.run("compile in.clif").fails(2, "--output");
}

#[test]
fn a_dash_is_standard_input_and_a_file_can_be_optimised_in_place() {
    let folder = Folder::with(EXAMPLE);
    let input = File::open(folder.path("in.clif")).unwrap();
    let piped = Run::of(folder.command("opt - -o -").stdin(input)).ok();
    folder.run("opt in.clif -o in.clif").ok();
    assert_eq!(folder.read("in.clif"), piped);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::with(EXAMPLE);
    let run = Run::of(folder.command("opt in.clif").stdout(writer).stderr(Stdio::piped()));
    assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
}
