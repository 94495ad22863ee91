//! Leaves to a `br_table` the test that its index is in range, which it makes in any case.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, BlockArg, Opcode};
use memssa_ir::{Form, branches};
use memssa_ssa::Graph;
use smallvec::SmallVec;

/// A branch that goes to a table exactly when the index has an entry there.
pub struct Guard {
    head: Block,
    /// Which successor has the table.
    inside: usize,
    table: Block,
}

impl Guard {
    pub fn find(Graph { body, flow, .. }: Graph<'_>, table: Block) -> Option<Self> {
        let switch = &body[body.terminator(table)];
        let (Opcode::BrTable, &[edge]) = (switch.opcode, flow.predecessors(table)) else {
            return None;
        };
        let (head, inside) = (flow.source(edge), flow.index(edge));
        let branch = &body[body.terminator(head)];
        let test =
            matches!(branch.form, Form::Brif(_)).then(|| body.producer(body.operand(branch, 0)))?;
        let Form::Compare(condition) = test.form else { return None };
        let ([tested, limit], index) = (body.first_operands(test), body.operand(switch, 0));
        let passing = match if inside == 0 { condition } else { condition.complement() } {
            IntCC::UnsignedLessThan => body.constant(limit)?,
            IntCC::UnsignedLessThanOrEqual => body.constant(limit)?.checked_add(1)?,
            _ => return None,
        };
        let extension = body.producer(index);
        let is_index = index == tested
            || (extension.opcode == Opcode::Uextend && body.operand(extension, 0) == tested);
        let entries = flow.successors(table).len() as u64 - 1;
        let does_nothing_else =
            body.ops(table).all(|(_, op)| matches!(op.opcode, Opcode::Uextend | Opcode::BrTable));
        (is_index && passing == entries && does_nothing_else).then_some(Self {
            head,
            inside,
            table,
        })
    }

    pub fn remove(&self, cx: &mut Context<'_>) {
        if cx.log.allow(Counter::TableGuard) {
            let func = cx.editor.func();
            let (outside, lists) =
                (branches(func, self.head)[1 - self.inside], &func.dfg.value_lists);
            let arguments: SmallVec<[BlockArg; 8]> = outside.args(lists).collect();
            cx.editor.redirect_edge(self.table, 0, outside.block(lists), &arguments);
            cx.editor.keep_only_edge(self.head, self.inside);
        }
    }
}
