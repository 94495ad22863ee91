//! Whether optimised code still compiles, on any of Cranelift's back ends.

use crate::optimize::with_shield;
use crate::{Result, Target};
use cranelift_codegen::ir::{Function, Inst, Opcode};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use memssa::Options;
use memssa_native::Compiled;

/// Every back end. Where CPU features change what one lowers, it is there with few and with many.
const TARGETS: [&str; 11] = [
    "x86_64",
    "x86_64 x86-64-v4",
    "aarch64",
    "riscv64",
    "riscv64 has_v has_zvl128b has_zba has_zbb has_zbs has_zfh has_zfhmin",
    "s390x",
    "s390x arch15",
    "pulley64",
    "pulley64be",
    "pulley32",
    "pulley32be",
];

/// A target to compile for, with Cranelift's mid-end and without.
pub struct BackEnd {
    name: String,
    plain: OwnedTargetIsa,
    fast: OwnedTargetIsa,
}

impl BackEnd {
    /// The back end of `target`, which takes any signature that it can.
    pub fn new(target: &Target) -> Result<Self> {
        let permissive = (target.clone().with_object_format())
            .with_default("enable_multi_ret_implicit_sret")
            .with_default("enable_llvm_abi_extensions")
            .with_default("preserve_frame_pointers");
        Ok(Self {
            name: target.to_string(),
            plain: permissive.clone().with("opt_level=none").any_isa()?,
            fast: permissive.with("opt_level=speed").any_isa()?,
        })
    }

    /// All of them.
    pub fn all() -> Vec<Self> {
        let named = |name: &str| name.parse().and_then(|target| Self::new(&target));
        TARGETS.map(|name| named(name).expect("every back end is built in")).into()
    }

    /// `options`, with `shield` as their last pass.
    pub fn shielded(options: &Options) -> Options {
        with_shield(options).unwrap_or_else(|| options.clone())
    }

    /// What a `target` line calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The ISA to optimise for.
    pub fn isa(&self) -> &dyn TargetIsa {
        &*self.plain
    }

    /// That one, and the same with Cranelift's mid-end.
    pub fn both_isas(&self) -> [&dyn TargetIsa; 2] {
        [&*self.plain, &*self.fast]
    }

    /// Compiles `func` at `opt_level=none`.
    pub fn compiles(&self, func: &Function) -> Result<(), String> {
        let compiled = Compiled::new(func.clone(), &*self.plain);
        compiled.map(drop).map_err(|error| format!("for {}, as written, {error}", self.name))
    }

    /// Given that `before` [compiles](Self::compiles), so must `after`, its optimised and shielded
    /// form; and at `speed` too, if `before` does, with all its atomics.
    pub fn still_compiles(&self, before: &Function, after: &Function) -> Result<(), String> {
        let at = |level, error| format!("for {} at {level}, once optimised, {error}", self.name);
        Compiled::new(after.clone(), &*self.plain).map_err(|error| at("none", error))?;
        match Compiled::new(after.clone(), &*self.fast) {
            Ok(compiled) => lost_atomic(after, &compiled.func).map_or(Ok(()), |atomic| {
                let (name, atomic) = (&after.name, after.dfg.display_inst(atomic));
                Err(format!("for {}, Cranelift drops `{atomic}` from {name}", self.name))
            }),
            Err(_) if Compiled::new(before.clone(), &*self.fast).is_err() => Ok(()),
            Err(error) => Err(at("speed", error)),
        }
    }
}

/// An atomic access of `func` that the mid-end has removed, though not with its block. No run on one
/// thread would miss it.
fn lost_atomic(func: &Function, finished: &Function) -> Option<Inst> {
    use Opcode::*;
    let insts = finished.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter(|&inst| finished.layout.inst_block(inst).is_none()).find(|&inst| {
        let opcode = func.dfg.insts[inst].opcode();
        matches!(opcode, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas | Fence)
    })
}
