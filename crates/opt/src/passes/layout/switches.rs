//! Turns a `br_table` with few ranges of cases into a binary search.
//!
//! A table takes eight instructions and an indirect jump, and each test takes two.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, InstBuilder, Opcode, Value, types};
use memssa_ir::branches;
use memssa_ssa::{Editor, Graph};
use smallvec::SmallVec;

/// Up to this many, a search takes at most three tests.
const MAX_RANGES: usize = 6;

/// The cases from `first` up to the next range's, which all go the same way.
#[derive(Clone, Copy)]
struct Cases {
    first: u32,
    edge: BlockCall,
}

/// A table that a few tests can stand for.
pub struct Switch {
    head: Block,
    ranges: SmallVec<[Cases; MAX_RANGES + 1]>,
}

impl Switch {
    pub fn find(Graph { func, body, .. }: Graph<'_>, head: Block) -> Option<Self> {
        if body[body.terminator(head)].opcode != Opcode::BrTable {
            return None;
        }
        let ((default, table), pool) = (branches(func, head).split_first()?, &func.dfg.value_lists);
        let mut ranges = SmallVec::<[Cases; MAX_RANGES + 1]>::new();
        for (first, &edge) in (0..).zip(table.iter().chain([default])) {
            let is_same = |last: &Cases| {
                last.edge.block(pool) == edge.block(pool)
                    && last.edge.args(pool).eq(edge.args(pool))
            };
            if !ranges.last().is_some_and(is_same) {
                ranges.push(Cases { first, edge });
            }
            if ranges.len() > MAX_RANGES {
                return None;
            }
        }
        Some(Self { head, ranges })
    }

    pub fn lower(&self, cx: &mut Context<'_>) {
        if cx.log.allow(Counter::SmallTable) {
            let body = cx.editor.body();
            let index = body.operand(&body[body.terminator(self.head)], 0);
            cx.editor.keep_only_edge(self.head, 0);
            search(&mut cx.editor, self.head, index, &self.ranges);
        }
    }
}

/// Makes `block`, which ends in a jump, go where `index` says, given that it is in one of `ranges`.
fn search(editor: &mut Editor<'_>, block: Block, index: Value, ranges: &[Cases]) {
    let destination = |editor: &Editor<'_>, cases: Cases| {
        let pool = &editor.func().dfg.value_lists;
        (cases.edge.block(pool), cases.edge.args(pool).collect::<SmallVec<[BlockArg; 8]>>())
    };
    let (to, arguments) = destination(editor, ranges[ranges.len() - 1]);
    editor.redirect_edge(block, 0, to, &arguments);
    let (low @ [first, ..], high) = ranges.split_at(ranges.len() / 2) else { return };
    let (branch, (to, arguments)) = (editor.terminator(block), destination(editor, *first));
    let limit = editor.ins(branch).iconst(types::I32, i64::from(high[0].first));
    let is_low = editor.ins(branch).icmp(IntCC::UnsignedLessThan, index, limit);
    editor.add_edge(block, is_low, to, &arguments);
    for (successor, half) in [low, high].into_iter().enumerate().filter(|(_, half)| half.len() > 1)
    {
        let next = editor.extend_edge(block, successor);
        search(editor, next, index, half);
    }
}
