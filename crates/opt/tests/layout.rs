//! The passes stay independent of each other.

use std::fs;
use std::path::{Path, PathBuf};

/// Each source file at or under `path`, and how many modules deep it lies.
fn sources(path: &Path, depth: usize) -> Vec<(PathBuf, usize)> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|e| sources(&e.unwrap().path(), depth + 1)).collect(),
        Err(_) => vec![(path.into(), depth - usize::from(path.ends_with("mod.rs")))],
    }
}

/// Whether `line`, so many modules below `passes`, names that module or the pipeline.
fn leaves_its_pass(line: &str, depth: usize) -> bool {
    let code = line.split("//").next().unwrap();
    ["passes::", "pipeline::", &"super::".repeat(depth)].iter().any(|path| code.contains(path))
}

#[test]
fn no_pass_imports_another() {
    assert!(leaves_its_pass("use super::super::dce::Dce;", 2));
    assert!(!leaves_its_pass("use super::table::Expr;", 2));
    let files = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/passes"), 0);
    assert!(files.len() > memssa_opt::Passes::available().count());
    for (path, depth) in files.into_iter().filter(|&(_, depth)| depth > 0) {
        let text = fs::read_to_string(&path).unwrap();
        let line = text.lines().find(|line| leaves_its_pass(line, depth));
        assert_eq!(line, None, "in {}", path.display());
    }
}
