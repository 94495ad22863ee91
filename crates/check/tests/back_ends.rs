//! What memssa believes of Cranelift's back ends, held against the back ends themselves.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::settings::OptLevel;
use memssa::Options;
use memssa_check::Program;
use memssa_clif::{BackEnd, ClifFile};
use memssa_ir::Target;
use std::path::PathBuf;

const TYPES: [Type; 17] = [
    I8, I16, I32, I64, I128, F16, F32, F64, F128, I32X2, I8X16, I16X8, I32X4, I64X2, F16X8, F32X4,
    F64X2,
];

/// Checks the project's filetests, or the files and folders in `MEMSSA_CORPUS`.
#[test]
fn what_compiles_still_compiles() {
    let paths: Vec<PathBuf> = match std::env::var_os("MEMSSA_CORPUS") {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => vec![memssa_check::targets::checkout().join("filetests")],
    };
    let paths = memssa_clif::files(&paths, "tests", None).unwrap();
    let mut failures = Vec::new();
    for back_end in BackEnd::all() {
        let mut compiled = 0;
        for path in &paths {
            let mut text = std::fs::read_to_string(path).unwrap();
            if back_end.isa().pointer_bits() == 32 {
                // Most functions stay valid, and then have addresses of the right width.
                text = text
                    .replace("i64x", "lanes64x")
                    .replace("i64", "i32")
                    .replace("lanes64x", "i64x");
            }
            let Ok(file) = ClifFile::parse("", &text) else { continue };
            match Program::from(&file).check_back_end(
                &back_end,
                &Options::default(),
                OptLevel::None,
            ) {
                Ok(count) => compiled += count,
                Err(finding) => failures.push(format!("{}: {finding}", path.display())),
            }
        }
        println!("{}: {compiled} functions", back_end.name());
        assert!(compiled > 100, "{} compiles too little to tell", back_end.name());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A function that does nothing but `opcode` on `ty`.
fn operation(opcode: Opcode, ty: Type, pointer: Type) -> String {
    use InstructionFormat::*;
    let (lane, truth) = (ty.lane_type(), ty.as_truthy());
    let (result, inst) = match (opcode, opcode.format()) {
        (Opcode::Iconst, _) => (ty, format!("iconst.{ty} 1")),
        (Opcode::Vconst, _) => (ty, format!("vconst.{ty} 0x{}", "01".repeat(ty.bytes() as usize))),
        (Opcode::Load, _) => (ty, format!("load.{ty} v2")),
        (Opcode::Store, _) => (ty, format!("load.{ty} notrap v2\nstore v0, v2")),
        (Opcode::Select | Opcode::SelectSpectreGuard, _) => (ty, format!("{opcode} v2, v0, v1")),
        (Opcode::Ishl | Opcode::Ushr | Opcode::Sshr, _) => (ty, format!("{opcode} v0, v2")),
        (Opcode::Extractlane, _) => (lane, "extractlane v0, 1".to_owned()),
        (Opcode::Insertlane, _) => (ty, "insertlane v0, v3, 1".to_owned()),
        (_, IntCompare) => (truth, "icmp slt v0, v1".to_owned()),
        (_, FloatCompare) => (truth, "fcmp lt v0, v1".to_owned()),
        (_, Unary) => (ty, format!("{opcode} v0")),
        (_, Binary) => (ty, format!("{opcode} v0, v1")),
        _ => (ty, format!("{opcode} v0, v1, v0")),
    };
    format!(
        "function %{opcode}_{ty}({ty}, {ty}, {pointer}, {lane}) -> {result} system_v {{
        block0(v0: {ty}, v1: {ty}, v2: {pointer}, v3: {lane}):\nv4 = {inst}\nreturn v4\n}}"
    )
}

/// The same for a conversion.
fn conversion(opcode: Opcode, from: Type, to: Type) -> String {
    let inst = match opcode {
        Opcode::Iconcat => "v1 = iconcat v0, v0".to_owned(),
        Opcode::Isplit => "v1, v2 = isplit v0".to_owned(),
        Opcode::Bitcast => format!("v1 = bitcast.{to} little v0"),
        _ => format!("v1 = {opcode}.{to} v0"),
    };
    format!(
        "function %{opcode}_{from}_{to}({from}) -> {to} system_v {{
        block0(v0: {from}):\n{inst}\nreturn v1\n}}"
    )
}

#[test]
fn what_is_said_to_lower_does() {
    let mut failures = Vec::new();
    for back_end in BackEnd::all() {
        let target = Target::of(back_end.isa());
        let mut functions = Vec::new();
        for (&opcode, ty) in Opcode::all().iter().flat_map(|opcode| TYPES.map(|ty| (opcode, ty))) {
            if target.lowers(opcode, ty) {
                functions.push(operation(opcode, ty, target.pointer));
            }
            let results = TYPES.into_iter().filter(|&to| target.converts(opcode, ty, to));
            functions.extend(results.map(|to| conversion(opcode, ty, to)));
        }
        let file = ClifFile::parse(back_end.name(), &functions.join("\n")).unwrap();
        file.verify(back_end.isa()).unwrap();
        assert!(file.functions.len() > 100);
        failures.extend(file.functions.iter().filter_map(|f| back_end.compiles(&f.func).err()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
