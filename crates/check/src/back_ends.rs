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
            .and_then(|()| meets_no_wrong_rule(back_end, &after.func))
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

/// Code for these back ends is never run, so this looks for the forms that they are known to get wrong.
fn meets_no_wrong_rule(back_end: &BackEnd, after: &Function) -> Result<(), String> {
    use Opcode::*;
    let (dfg, isa) = (&after.dfg, back_end.isa());
    let has_mie4 =
        isa.isa_flags().iter().any(|f| f.name == "has_mie4" && f.as_bool() == Some(true));
    let producer = |inst: Inst, index: usize, opcodes: &[Opcode]| {
        let producer = dfg.value_def(dfg.inst_args(inst)[index]).inst();
        producer.filter(|&producer| opcodes.contains(&dfg.insts[producer].opcode()))
    };
    let is_wrong = |&inst: &Inst| match (dfg.insts[inst].opcode(), isa.name()) {
        (Store, "pulley32" | "pulley64") => {
            dfg.ctrl_typevar(inst) == types::I128 && dfg.insts[inst].load_store_offset() != Some(0)
        }
        (Swizzle, "riscv64") => producer(inst, 1, &[Splat]).is_some(),
        (Ishl, "s390x") if has_mie4 => producer(inst, 0, &[Uextend, Sextend])
            .and_then(|extension| producer(extension, 0, &[Iadd]))
            .is_some_and(|sum| dfg.ctrl_typevar(sum) == types::I32),
        _ => false,
    };
    insts(after).find(is_wrong).map_or(Ok(()), |inst| {
        Err(format!("{} lowers `{}` wrongly", back_end.name(), dfg.display_inst(inst)))
    })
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
