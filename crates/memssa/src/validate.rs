//! Checks a function, and that its facts name things that it has.

use crate::{Error, FunctionFacts};
use alloc::format;
use core::fmt::Display;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_ir::bulk_kind;
use memssa_ir::facts::{declared, function_tables};

pub fn input(func: &Function, isa: &dyn TargetIsa, facts: &FunctionFacts) -> Result<(), Error> {
    if isa.flags().enable_verifier() {
        verify_function(func, isa).map_err(Error::InvalidFunction)?;
    }
    if function_tables(facts).names_nothing() { Ok(()) } else { self::facts(func, isa, facts) }
}

pub fn facts(func: &Function, isa: &dyn TargetIsa, facts: &FunctionFacts) -> Result<(), Error> {
    let (facts, dfg) = (function_tables(facts), &func.dfg);
    all(facts.callees.keys(), "a callee", |&callee| dfg.ext_funcs.is_valid(callee))?;
    all(facts.signatures.keys(), "a signature", |&signature| dfg.signatures.is_valid(signature))?;
    all(&facts.volatile_regions, "a region", |&region| dfg.alias_regions.is_valid(region))?;
    all(&facts.exposed_slots, "a slot", |&slot| func.sized_stack_slots.is_valid(slot))?;
    let is_pointer = |&index: &usize| {
        func.signature.params.get(index).is_some_and(|param| param.value_type == isa.pointer_type())
    };
    all(&facts.exclusive_arguments, "the index of a pointer argument", is_pointer)?;
    let libcall = |facts| declared(facts).libcall;
    let routines =
        facts.callees.iter().filter_map(|(callee, facts)| Some((callee, libcall(facts)?)));
    for (&callee, routine) in routines {
        let signature = &dfg.signatures[dfg.ext_funcs[callee].signature];
        if bulk_kind(routine, signature, isa.pointer_type()).is_none() {
            return Err(Error::InvalidFact(format!(
                "{callee} does not have the signature of {routine}"
            )));
        }
    }
    if let Some(routine) = facts.calls.values().chain(facts.signatures.values()).find_map(libcall) {
        return Err(Error::InvalidFact(format!(
            "only a callee can be {routine}, not a call or a signature"
        )));
    }
    // An instruction that an earlier run removed is no mistake.
    let is = |inst: Inst, fits: fn(Opcode) -> bool| {
        dfg.inst_is_valid(inst)
            && (func.layout.inst_block(inst).is_none() || fits(dfg.insts[inst].opcode()))
    };
    all(facts.calls.keys(), "a call", |&call| is(call, Opcode::is_call))?;
    all(&facts.volatile_accesses, "a memory access", |&access| {
        is(access, |opcode| opcode.can_load() || opcode.can_store() || opcode.is_call())
    })
}

fn all<'a, T: Display + 'a>(
    named: impl IntoIterator<Item = &'a T>,
    kind: &str,
    fits: impl Fn(&T) -> bool,
) -> Result<(), Error> {
    match named.into_iter().find(|entity| !fits(entity)) {
        Some(entity) => Err(Error::InvalidFact(format!("{entity} is not {kind} of this function"))),
        None => Ok(()),
    }
}
