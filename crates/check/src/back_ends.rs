//! Whatever a back end compiles before memssa, it must compile after.

use crate::{Finding, Program};
use cranelift_codegen::ir::{ExternalName, Function, Inst, InstructionData, Opcode, types};
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{Context, verify_function};
use memssa::{Optimizer, Options};
use memssa_clif::BackEnd;
use memssa_native::catch_panic;
use std::sync::LazyLock;

/// The back end for input number `turn` of a fuzzer, which compiles one input in every `period`.
/// Its programs have 64-bit addresses.
pub(crate) fn in_turn(turn: u64, period: usize) -> Option<&'static BackEnd> {
    static ALL: LazyLock<Vec<BackEnd>> = LazyLock::new(BackEnd::all);
    let wide = || ALL.iter().filter(|back_end| back_end.isa().pointer_bits() == 64);
    wide().nth(turn as usize % (period * wide().count()))
}

impl Program {
    /// Prepares for `level` each function that `back_end` compiles as written, and compiles it again.
    /// Says how many there were. Each may inline those before it. `shield` runs last, whatever the options say.
    pub fn check_back_end(
        &self,
        back_end: &BackEnd,
        options: &Options,
        level: OptLevel,
    ) -> Result<u64, Finding> {
        let isa = back_end.both_isas()[usize::from(level != OptLevel::None)];
        let mut optimizer = Optimizer::new(BackEnd::shielded(options));
        *optimizer.facts_mut() = self.facts.clone();
        let mut compiled = 0;
        for (before, facts) in self.functions.iter().zip(&self.function_facts) {
            let is_valid = catch_panic(|| verify_function(before, isa).is_ok()) == Ok(true);
            if !is_valid || back_end.compiles(before).is_err() {
                continue;
            }
            let mut after = Context::for_function(before.clone());
            catch_panic(|| {
                let stats = optimizer.run_and_learn(&before.name, &mut after, isa, facts);
                stats.map_err(|e| e.to_string())
            })
            .flatten()
            .map_err(|cause| format!("for {}, memssa fails: {cause}", back_end.name()))
            .and_then(|_| back_end.still_compiles(before, &after.func))
            .and_then(|()| self.calls_same_hosts(back_end, &after.func))
            .and_then(|()| loses_no_offset(back_end, &after.func))
            .map_err(Finding::failure)?;
            compiled += 1;
        }
        Ok(compiled)
    }

    /// On Pulley, whatever `after` calls in the host, some function did before.
    fn calls_same_hosts(&self, back_end: &BackEnd, after: &Function) -> Result<(), String> {
        let known: Vec<_> = self.functions.iter().flat_map(far_callees).collect();
        let new = far_callees(after).find(|callee| !known.contains(callee));
        match new.filter(|_| back_end.name().starts_with("pulley")) {
            Some(callee) => {
                Err(format!("on Pulley, {} now calls {callee} in the host", after.name))
            }
            None => Ok(()),
        }
    }
}

/// Pulley compiles a store of an `i128` as if it had no offset.
fn loses_no_offset(back_end: &BackEnd, after: &Function) -> Result<(), String> {
    let is_lost = |&inst: &Inst| {
        matches!(after.dfg.insts[inst], InstructionData::Store { args: [value, _], offset, .. }
            if after.dfg.value_type(value) == types::I128 && i32::from(offset) != 0)
    };
    match insts(after).find(is_lost).filter(|_| back_end.name().starts_with("pulley")) {
        Some(store) => {
            Err(format!("Pulley ignores the offset of {}", after.dfg.display_inst(store)))
        }
        None => Ok(()),
    }
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

/// The callees that are not `colocated`, of the direct calls that come back, libcalls aside.
fn far_callees(func: &Function) -> impl Iterator<Item = String> {
    let callees = insts(func).filter_map(|inst| match func.dfg.insts[inst] {
        InstructionData::Call { opcode: Opcode::Call, func_ref, .. }
        | InstructionData::TryCall { func_ref, .. } => Some(&func.dfg.ext_funcs[func_ref]),
        _ => None,
    });
    let far = callees
        .filter(|callee| !callee.colocated && !matches!(callee.name, ExternalName::LibCall(_)));
    far.map(|callee| callee.name.display(Some(&func.params)).to_string())
}
