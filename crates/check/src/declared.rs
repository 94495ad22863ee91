//! What the embedder has said of one function, in the form that the interpreter reads.

use crate::Program;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Inst;
use memssa::FunctionFacts;
use memssa_ir::facts::{function_tables, module_tables};

/// One function's facts, and which of its instructions they make volatile.
pub struct Declared {
    pub facts: FunctionFacts,
    pub volatile: EntitySet<Inst>,
}

impl Declared {
    /// Those of function number `index`, as it was written.
    pub fn of(program: &Program, index: usize) -> Self {
        let (func, facts) = (&program.functions[index], &program.function_facts[index]);
        let (local, module) = (function_tables(facts), module_tables(&program.facts));
        let is_in_volatile_region = |&inst: &Inst| {
            func.dfg.insts[inst].alias_region(&func.dfg).is_some_and(|region| {
                local.volatile_regions.contains(&region)
                    || module.volatile_regions.contains(&func.dfg.alias_regions[region].user_id)
            })
        };
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let mut volatile = EntitySet::new();
        volatile.extend(
            insts.filter(is_in_volatile_region).chain(local.volatile_accesses.iter().copied()),
        );
        Self { facts: facts.clone(), volatile }
    }

    /// Takes in the facts that the optimiser gives for it after inlining. If one is missing there,
    /// the function then makes other events than it did.
    pub fn extend(&mut self, facts: &FunctionFacts) {
        self.facts.clone_from(facts);
        self.volatile.extend(function_tables(facts).volatile_accesses.iter().copied());
    }
}
