//! A pass on `memssa::analysis`: a load is redundant if one that dominates it reads the same bytes
//! in the same way, and has the same clobber.

use cranelift_codegen::ir::{Function, Inst, InstructionData};
use cranelift_codegen::{isa::TargetIsa, settings};
use memssa::analysis::{Access, MemorySsa};
use std::collections::HashMap;

fn merge_loads(func: &mut Function, isa: &dyn TargetIsa) -> Result<(), memssa::Error> {
    let mut ssa = MemorySsa::new(func, isa)?;
    let accesses: Vec<Access> = ssa.blocks().flat_map(|block| ssa.accesses(block)).collect();
    let mut seen: HashMap<_, Vec<Inst>> = HashMap::new();
    for access in accesses {
        let Access::Use(load) = access else { continue };
        let clobber = ssa.clobber(load);
        let dfg = &ssa.func().dfg;
        let InstructionData::Load { opcode, arg, flags, offset } = dfg.insts[load] else {
            continue;
        };
        let how = (opcode, dfg.ctrl_typevar(load), flags);
        let twins = seen.entry((dfg.resolve_aliases(arg), offset, how, clobber)).or_default();
        match twins.iter().find(|&&twin| ssa.dominates(Access::Use(twin), access)) {
            Some(&twin) => {
                let value = dfg.first_result(twin);
                ssa.edit().replace(load, &[value])?;
            }
            None => twins.push(load),
        }
    }
    ssa.verify()
}

const INPUT: &str = "function %count(i64) -> i64 {
block0(v0: i64):
    v1 = load.i64 v0
    v2 = load.i64 v0+8
    jump block1
block1:
    v3 = load.i64 v0    ; Goes: the loop writes only the next field.
    v4 = load.i64 v0+8  ; Stays.
    v5 = isub v4, v3
    store v5, v0+8
    brif v5, block1, block2
block2:
    return v2
}";

fn main() -> anyhow::Result<()> {
    let host = cranelift_native::builder().map_err(anyhow::Error::msg)?;
    let isa = host.finish(settings::Flags::new(settings::builder()))?;
    let mut func = cranelift_reader::parse_functions(INPUT)?.remove(0);
    merge_loads(&mut func, &*isa)?;
    print!("{}", MemorySsa::new(&func, &*isa)?.display().with_clobbers(true));
    Ok(())
}
