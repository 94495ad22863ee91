//! Mutations of the flow graph. Later ones fill the blocks that these leave empty.

use super::Mutant;
use arbitrary::Result;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Inst, InstBuilder, types};

impl Mutant<'_, '_> {
    /// Starts a block at `inst`. Gives what came before, which now lacks a terminator, and the rest.
    fn split(&mut self, inst: Inst) -> (Block, Block) {
        let head = self.func.layout.inst_block(inst).expect("it was chosen from the layout");
        let tail = self.func.dfg.make_block();
        self.func.layout.split_block(tail, inst);
        (head, tail)
    }

    fn block_after(&mut self, block: Block) -> Block {
        let new = self.func.dfg.make_block();
        self.func.layout.insert_block_after(new, block);
        new
    }

    fn at_end(&mut self, block: Block) -> FuncCursor<'_> {
        FuncCursor::new(self.func).at_bottom(block)
    }

    /// Makes a run of instructions the header of a counted loop.
    pub fn make_loop(&mut self) -> Result<()> {
        let first = self.any_inst()?;
        let rest = std::iter::successors(Some(first), |&inst| self.func.layout.next_inst(inst));
        let rest: Vec<_> = rest.take(12).collect();
        let (end, trips) = (self.pick(&rest)?, self.pick(&[2, 0, 1, 3])?);
        let (entry, header) = self.split(first);
        let (_, exit) = self.split(end);
        let latch = self.block_after(header);
        let left = self.func.dfg.append_block_param(header, types::I64);
        let trips = self.at_end(entry).ins().iconst(types::I64, trips);
        self.at_end(entry).ins().jump(header, &[trips.into()]);
        self.at_end(header).ins().brif(left, latch, &[], exit, &[]);
        let one = self.at_end(latch).ins().iconst(types::I64, 1);
        let fewer = self.at_end(latch).ins().isub(left, one);
        self.at_end(latch).ins().jump(header, &[fewer.into()]);
        Ok(())
    }

    /// Adds a branch whose arms pass different values to their join.
    pub fn make_diamond(&mut self) -> Result<()> {
        let inst = self.any_inst()?;
        let (condition, yes) =
            (self.value_at(inst, |ty| ty.is_int())?, self.value_at(inst, |_| true)?);
        let ty = self.func.dfg.value_type(yes);
        let no = self.value_at(inst, |other| other == ty)?;
        let (head, join) = self.split(inst);
        let [yes, no] = [yes, no].map(|value| {
            let arm = self.block_after(head);
            self.at_end(arm).ins().jump(join, &[value.into()]);
            arm
        });
        self.at_end(head).ins().brif(condition, yes, &[], no, &[]);
        let chosen = self.func.dfg.append_block_param(join, ty);
        self.put_to_use(chosen, inst)
    }

    /// Sends an edge to any block.
    pub fn retarget(&mut self) -> Result<()> {
        let branch = self.inst_where(|func, inst| func.dfg.insts[inst].opcode().is_branch())?;
        let blocks: Vec<_> = self.func.layout.blocks().skip(1).collect();
        let target = self.pick(&blocks)?;
        let types: Vec<_> = self.func.dfg.block_param_types(target).collect();
        let arguments = (types.into_iter())
            .map(|ty| self.value_at(branch, |other| other == ty).map(BlockArg::from))
            .collect::<Result<Vec<_>>>()?;
        let dfg = &mut self.func.dfg;
        let edge = BlockCall::new(target, arguments, &mut dfg.value_lists);
        let edges = dfg.insts[branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        edges[self.input.choose_index(edges.len())?] = edge;
        Ok(())
    }
}
