//! Goes into a frontend, so that one build serves every level: `MEMSSA_LEVEL` chooses that, and
//! `MEMSSA_EXTRA` a flag or a fact.

use memssa::cranelift_codegen::ir::MemFlagsData;
use memssa::cranelift_module::Module;
use memssa::{Level, OptimizingModule, Options};

fn has(extra: &str) -> bool {
    std::env::var("MEMSSA_EXTRA").is_ok_and(|chosen| chosen == extra)
}

pub fn wrap<M: Module>(inner: M) -> OptimizingModule<M> {
    let level = match std::env::var("MEMSSA_LEVEL").as_deref() {
        Ok("1") => Level::O1,
        Ok("2") => Level::O2,
        Ok("3") => Level::O3,
        other => panic!("MEMSSA_LEVEL is {other:?}"),
    };
    let mut module = OptimizingModule::with_options(inner, Options::default().with_level(level));
    if has("never-trap") {
        module.facts_mut().accesses_never_trap();
    }
    module
}

pub fn flags(mut flags: MemFlagsData) -> MemFlagsData {
    if has("notrap") {
        flags.set_notrap();
    }
    if has("aligned") {
        flags.set_aligned();
    }
    flags
}
