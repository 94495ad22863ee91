//! The analysis target: the memory SSA verifies, and its answers agree with one another.

use arbitrary::Unstructured;
use cranelift_codegen::ir::{Function, Inst};
use memssa::analysis::{Access, Alias, Clobber, MemorySsa};
use std::borrow::Borrow;

/// The instructions of the reachable blocks.
pub fn insts<F: Borrow<Function>>(ssa: &MemorySsa<F>) -> Vec<Inst> {
    ssa.blocks().flat_map(|block| ssa.func().layout.block_insts(block)).collect()
}

/// The state that a clobber answer names.
pub fn state(clobber: Clobber) -> Access {
    match clobber {
        Clobber::Def(inst) => Access::Def(inst),
        Clobber::Phi(block) => Access::Phi(block),
        Clobber::GaveUp(state) => state,
        _ => Access::Entry,
    }
}

/// Asks some questions, so that the verifier meets caches in any state, and then verifies.
pub fn check(ssa: &mut MemorySsa<&Function>, input: &mut Unstructured<'_>) -> Result<(), String> {
    let mut accesses = insts(ssa);
    accesses.retain(|&inst| ssa.access(inst).is_some());
    for _ in 0..input.int_in_range(0..=12).unwrap_or(0) {
        if let (Ok(&a), Ok(&b)) = (input.choose(&accesses), input.choose(&accesses)) {
            ask(ssa, a, b).ok_or_else(|| format!("the answers about {a} and {b} do not agree"))?;
        }
    }
    ssa.verify().map_err(|error| error.to_string())
}

fn ask(ssa: &mut MemorySsa<&Function>, a: Inst, b: Inst) -> Option<()> {
    let (access, reaching) = (ssa.access(a)?, ssa.reaching(a)?);
    let mut answers = vec![ssa.clobber(a), ssa.clobber_skipping_self(a)];
    let mut agree = ssa.users(reaching).contains(&access);
    if let (Some(first), Some(second)) = (ssa.location(a), ssa.location(b)) {
        answers.push(ssa.clobber_of(&first, reaching));
        agree &= ssa.alias(&first, &first) == Alias::Must;
        agree &= match (ssa.alias(&first, &second), ssa.alias(&second, &first)) {
            (Alias::Overlap(forwards), Alias::Overlap(backwards)) => forwards == -backwards,
            (forwards, backwards) => forwards == backwards,
        };
    }
    agree &= answers.into_iter().flatten().all(|answer| ssa.dominates(state(answer), reaching));
    agree.then_some(())
}
