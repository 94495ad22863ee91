//! Edits to the flow graph. Each leaves the analyses to be rebuilt.
//!
//! They name an edge by its block and successor index, and read no analysis unless they say so, so
//! that many can be made before one rebuild. A phi's inputs follow its edges: redirecting an edge
//! sets an input, and gathering edges moves the phi.

use super::values::copy_labels;
use super::{Editor, copy_srcloc};
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Inst, InstructionData, JumpTableData, Opcode, Type,
    Value,
};
use memssa_ir::{Map, branches};
use smallvec::SmallVec;

type Arguments = SmallVec<[BlockArg; 8]>;

impl Editor<'_> {
    /// Points successor `index` of `from` at `to`, with new arguments.
    pub fn redirect_edge(&mut self, from: Block, index: usize, to: Block, arguments: &[BlockArg]) {
        let call = self.func.dfg.block_call(to, arguments);
        self.edit_branches(from, |calls, _| calls[index] = call);
        self.branch_changed(from);
    }

    /// Replaces the `brif` or `br_table` that ends `from` by a jump along its edge `index`.
    pub fn keep_only_edge(&mut self, from: Block, index: usize) {
        let destination = branches(self.func, from)[index];
        let destination = destination.deep_clone(&mut self.func.dfg.value_lists);
        let branch = self.terminator(from);
        self.func.dfg.insts[branch] = InstructionData::Jump { opcode: Opcode::Jump, destination };
        self.branch_changed(from);
    }

    /// Turns the jump that ends `from` into a `brif` that goes to `to` if `condition` holds.
    pub fn add_edge(&mut self, from: Block, condition: Value, to: Block, arguments: &[BlockArg]) {
        let blocks = [self.func.dfg.block_call(to, arguments), branches(self.func, from)[0]];
        let branch = self.terminator(from);
        self.func.dfg.insts[branch] =
            InstructionData::Brif { opcode: Opcode::Brif, arg: condition, blocks };
        self.branch_changed(from);
    }

    /// Makes the `brif` that ends `from` test `opposite`, with its destinations exchanged. The flow
    /// graph, which must be current, stays so.
    pub fn invert_branch(&mut self, from: Block, opposite: Value) {
        self.analysis.insts_changed();
        self.edit_branches(from, |calls, _| calls.swap(0, 1));
        self.set_operand(self.terminator(from), 0, opposite);
        self.analysis.flow.swap_successors(from);
    }

    /// Says that `block`, which is not the entry, seldom runs.
    pub fn mark_cold(&mut self, block: Block) {
        self.func.layout.set_cold(block);
    }

    /// Puts a new block, which only jumps on, into successor `index` of `from`.
    pub fn split_edge(&mut self, from: Block, index: usize) -> Block {
        let call = branches(self.func, from)[index];
        let to = call.block(&self.func.dfg.value_lists);
        let block = self.new_block_before(to, self.func.layout.is_cold(from));
        // What a `try_call` defines exists only on its own edge, and must be handed on.
        let mut handed = Arguments::new();
        let mut arguments: Arguments = call.args(&self.func.dfg.value_lists).collect();
        for (at, argument) in arguments.iter_mut().enumerate() {
            if argument.as_value().is_none() {
                let ty = self.func.dfg.value_type(self.func.dfg.block_params(to)[at]);
                let param = self.add_param(block, ty);
                handed.push(core::mem::replace(argument, param.into()));
            }
        }
        self.append_jump(block, to, &arguments, self.terminator(from));
        self.redirect_edge(from, index, block, &handed);
        block
    }

    /// Puts a new block, as cold as `from`, into its successor `index`, to hold a further branch.
    pub fn extend_edge(&mut self, from: Block, index: usize) -> Block {
        let call = branches(self.func, from)[index];
        let pool = &self.func.dfg.value_lists;
        let (to, arguments): (_, Arguments) = (call.block(pool), call.args(pool).collect());
        let block = self.func.dfg.make_block();
        self.func.layout.insert_block_after(block, from);
        if self.func.layout.is_cold(from) {
            self.func.layout.set_cold(block);
        }
        self.append_jump(block, to, &arguments, self.terminator(from));
        self.redirect_edge(from, index, block, &[]);
        block
    }

    /// Sends several edges that reach one block through a new block, such as a loop's preheader.
    pub fn gather_edges(&mut self, edges: &[(Block, usize)]) -> Block {
        let (first, index) = edges[0];
        let to = branches(self.func, first)[index].block(&self.func.dfg.value_lists);
        let is_cold = edges.iter().all(|&(from, _)| self.func.layout.is_cold(from));
        let block = self.new_block_before(to, is_cold);
        let types: SmallVec<[Type; 8]> = self.func.dfg.block_param_types(to).collect();
        let params = types.into_iter().map(|ty| self.add_param(block, ty).into());
        let params: Arguments = params.collect();
        self.append_jump(block, to, &params, self.terminator(first));
        for &(from, index) in edges {
            self.retarget(from, index, block);
        }
        block
    }

    /// Ends the block of `at` just before it with a jump to a new block, which gets the rest.
    pub fn split_block(&mut self, at: Inst) -> Block {
        let old = self.func.layout.inst_block(at).expect("the instruction is in a block");
        let new = self.func.dfg.make_block();
        self.func.layout.insert_block_after(new, old);
        self.move_tail(at, new);
        if self.func.layout.is_cold(old) {
            self.func.layout.set_cold(new);
        }
        self.append_jump(old, new, &[], at);
        self.analysis.flow_changed();
        new
    }

    /// Appends to `from` the block that it jumps to, which must have no other predecessor.
    pub fn merge_blocks(&mut self, from: Block) {
        let call = branches(self.func, from)[0];
        let dfg = &mut self.func.dfg;
        let to = call.block(&dfg.value_lists);
        let arguments: Arguments = call.args(&dfg.value_lists).collect();
        let params = dfg.detach_block_params(to);
        for (at, argument) in arguments.into_iter().enumerate() {
            let param = params.as_slice(&self.func.dfg.value_lists)[at];
            self.redirect(param, argument.as_value().expect("a jump passes only values"));
        }
        self.analysis.body.define_params(&self.func.dfg, to);
        self.retire(self.terminator(from));
        self.move_tail(self.body().first(to), from);
        self.func.layout.remove_block(to);
        self.analysis.flow_changed();
    }

    /// Gives successor `index` of `from` a copy of its own of the block that it reaches, and
    /// records the copy of each value in `copies`. The copy has the original's parameters; uses of
    /// the original's values in other blocks are for the caller to repair.
    pub fn clone_block(
        &mut self,
        from: Block,
        index: usize,
        copies: &mut Map<Value, Value>,
    ) -> Block {
        let original = branches(self.func, from)[index].block(&self.func.dfg.value_lists);
        let block = self.new_block_before(original, self.func.layout.is_cold(from));
        for at in 0..self.func.dfg.num_block_params(original) {
            let param = self.func.dfg.block_params(original)[at];
            let ty = self.func.dfg.value_type(param);
            let copy = self.add_param(block, ty);
            self.note_copy(param, copy, copies);
        }
        let mut next = self.func.layout.first_inst(original);
        while let Some(inst) = next {
            let copy = self.copy_inst(inst, copies);
            self.append(copy, block);
            self.after_copying(copy);
            next = self.body().next(inst);
        }
        self.retarget(from, index, block);
        block
    }

    /// Makes a copy of `inst`, in no block yet, that uses and adds to `copies`.
    fn copy_inst(&mut self, inst: Inst, copies: &mut Map<Value, Value>) -> Inst {
        let func = &mut self.func.stencil;
        let copy = func.dfg.clone_inst(inst);
        unshare_tables(&mut func.dfg, copy);
        func.dfg.map_inst_values(copy, |value| {
            let value = self.analysis.body.resolve(value);
            copies.get(&value).copied().unwrap_or(value)
        });
        func.debug_tags.clone_tags(inst, copy);
        if let Some(entries) = func.dfg.user_stack_map_entries(inst) {
            func.dfg.append_user_stack_map_entries(copy, entries.to_vec());
        }
        copy_srcloc(self.func, inst, copy);
        for at in 0..self.func.dfg.inst_results(inst).len() {
            let [result, copied] = [inst, copy].map(|of| self.func.dfg.inst_results(of)[at]);
            self.note_copy(result, copied, copies);
        }
        copy
    }

    /// Takes in that on some paths `copy` now stands for `original`.
    fn note_copy(&mut self, original: Value, copy: Value, copies: &mut Map<Value, Value>) {
        copies.insert(original, copy);
        self.pin_dependents(original);
        if self.func.dfg.values_labels.is_some() {
            copy_labels(&mut self.func.dfg, original, copy);
        }
    }

    /// Gives `inst` a table and lists that nothing else names.
    pub fn unshare(&mut self, inst: Inst) {
        let dfg = &mut self.func.stencil.dfg;
        dfg.insts[inst] = dfg.insts[inst].deep_clone(&mut dfg.value_lists);
        unshare_tables(dfg, inst);
    }

    /// Deletes the blocks that no path reaches, bringing the flow graph up to date first.
    pub fn remove_unreachable_blocks(&mut self) {
        self.require_flow();
        let mut next = self.func.layout.entry_block();
        while let Some(block) = next {
            next = self.func.layout.next_block(block);
            if !self.analysis.flow.is_reachable(block) {
                while let Some(inst) = self.func.layout.first_inst(block) {
                    self.retire(inst);
                }
                self.func.layout.remove_block(block);
            }
        }
    }

    fn branch_changed(&mut self, block: Block) {
        self.refresh(self.terminator(block));
        self.analysis.flow_changed();
    }

    fn append(&mut self, inst: Inst, block: Block) {
        self.func.layout.append_inst(inst, block);
        self.analysis.body.insert(self.func, inst);
    }

    /// Moves `first`, and the rest of its block, to the end of `to`.
    fn move_tail(&mut self, first: Inst, to: Block) {
        let mut next = Some(first);
        while let Some(inst) = next {
            next = self.body().next(inst);
            self.func.layout.remove_inst(inst);
            self.func.layout.append_inst(inst, to);
            self.analysis.body.moved(self.func, inst);
        }
    }

    /// Points successor `index` of `from` at `to`, with the arguments that it has.
    pub fn retarget(&mut self, from: Block, index: usize, to: Block) {
        let arguments: Arguments =
            branches(self.func, from)[index].args(&self.func.dfg.value_lists).collect();
        self.redirect_edge(from, index, to, &arguments);
    }

    fn new_block_before(&mut self, next: Block, is_cold: bool) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.insert_block(block, next);
        if is_cold || self.func.layout.is_cold(next) {
            self.func.layout.set_cold(block);
        }
        block
    }

    fn append_jump(&mut self, block: Block, to: Block, arguments: &[BlockArg], like: Inst) {
        let destination = self.func.dfg.block_call(to, arguments);
        let jump =
            self.func.dfg.make_inst(InstructionData::Jump { opcode: Opcode::Jump, destination });
        self.append(jump, block);
        copy_srcloc(self.func, like, jump);
    }
}

fn unshare_tables(dfg: &mut DataFlowGraph, branch: Inst) {
    match &mut dfg.insts[branch] {
        InstructionData::BranchTable { table, .. } => {
            let calls = dfg.jump_tables[*table].all_branches().iter();
            let calls: Vec<BlockCall> =
                calls.map(|call| call.deep_clone(&mut dfg.value_lists)).collect();
            *table = dfg.jump_tables.push(JumpTableData::new(calls[0], &calls[1..]));
        }
        InstructionData::TryCall { exception, .. }
        | InstructionData::TryCallIndirect { exception, .. } => {
            let table = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
            *exception = dfg.exception_tables.push(table);
        }
        _ => {}
    }
}
