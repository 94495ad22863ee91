//! Gives each instruction tables and lists of its own.
//!
//! They are handles, which a frontend can copy and the verifier lets it. Passes edit them in place.

use cranelift_codegen::ir::{
    BlockCall, DataFlowGraph, Inst, InstructionData, JumpTable, ValueList,
};
use cranelift_entity::{EntityRef, EntitySet};
use memssa_ir::{Map, recycle};
use memssa_ssa::Editor;

/// The handles met so far.
#[derive(Default)]
pub struct Sharing {
    tables: EntitySet<JumpTable>,
    edges: Map<BlockCall, ()>,
    operands: Map<ValueList, ()>,
}

impl Sharing {
    /// Instructions that are out of the layout count too, since Cranelift goes on rewriting them.
    pub fn end(&mut self, editor: &mut Editor<'_>) {
        self.tables.clear();
        recycle(&mut self.edges);
        recycle(&mut self.operands);
        for inst in (0..editor.func().dfg.num_insts()).map(Inst::new) {
            if self.meets_again(&editor.func().dfg, inst) {
                editor.unshare(inst);
            }
        }
    }

    #[inline]
    fn meets_again(&mut self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        use InstructionData::*;
        let data = &dfg.insts[inst];
        let has_met = match *data {
            Call { args, .. } | CallIndirect { args, .. } | MultiAry { args, .. } => {
                return self.meets_operands_again(args);
            }
            TryCall { args, .. } | TryCallIndirect { args, .. } => self.meets_operands_again(args),
            BranchTable { table, .. } => !self.tables.insert(table),
            Jump { .. } | Brif { .. } => false,
            _ => return false,
        };
        // An edge that passes nothing is copied when it first does.
        let edges = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables).iter();
        let mut passing = edges.filter(|edge| edge.len(&dfg.value_lists) > 0);
        has_met || passing.any(|&edge| self.edges.insert(edge, ()).is_some())
    }

    fn meets_operands_again(&mut self, list: ValueList) -> bool {
        !list.is_empty() && self.operands.insert(list, ()).is_some()
    }
}
