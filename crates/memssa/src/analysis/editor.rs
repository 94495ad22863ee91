//! The updater, with every edit checked before it is made.

use super::legality::require;
use super::{Edge, MemorySsa, Setting, legality};
use crate::Error;
use alloc::format;
use alloc::vec::Vec;
use core::borrow::BorrowMut;
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, InsertBuilder, Inst, InstInserterBase,
    InstructionData, Opcode, Value,
};
use cranelift_codegen::verify_function;
use memssa_ir::branches;
use memssa_ir::facts::function_tables;
use memssa_ssa as inner;

/// Changes a function and its memory SSA together. Cached clobbers never outlive an edit.
///
/// An edit that would make the function invalid returns [`Error::InvalidEdit`] and changes neither.
/// Whether an edit keeps the function's *meaning* is for the caller to know.
///
/// An edit to one instruction costs in proportion to the part of the graph that it changes, unless
/// it lets a private stack slot escape. After an edit to the flow graph, the memory SSA is rebuilt
/// once, when the editor is dropped.
pub struct Editor<'a> {
    inner: inner::Editor<'a>,
    setting: &'a Setting,
}

/// Cranelift's `InstBuilder`, for [`Editor::insert`].
pub type Builder<'a> = InsertBuilder<'a, Collector<'a>>;

/// Gathers new instructions without placing them.
pub struct Collector<'a> {
    dfg: &'a mut DataFlowGraph,
    built: &'a mut Vec<Inst>,
}

impl<'a> InstInserterBase<'a> for Collector<'a> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        self.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        self.dfg
    }

    fn insert_built_inst(self, inst: Inst) -> &'a mut DataFlowGraph {
        self.built.push(inst);
        self.dfg
    }

    fn insert_aux_inst(&mut self, inst: Inst) {
        self.built.push(inst);
    }
}

impl<F: BorrowMut<Function>> MemorySsa<F> {
    /// An editor that repairs the memory SSA after each edit.
    pub fn edit(&mut self) -> Editor<'_> {
        self.has_optimised_uses = true;
        let (func, env) = (self.func.borrow_mut(), self.setting.environment());
        Editor { inner: inner::Editor::new(func, &mut self.analysis, env), setting: &self.setting }
    }

    /// An editor that rebuilds the memory SSA once, when it is dropped. Use it for many edits.
    pub fn batch(&mut self) -> Editor<'_> {
        let mut editor = self.edit();
        editor.inner.batch();
        editor
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.inner.require_ssa();
        self.inner.split().1.clear();
    }
}

impl Editor<'_> {
    /// The function as it now is.
    pub fn func(&self) -> &Function {
        self.inner.func()
    }

    /// Inserts the instruction that `build` makes before `before`, and returns what `build` does.
    /// A new def gets the phis that it needs, and everything below it is pointed at it.
    pub fn insert<T>(
        &mut self,
        before: Inst,
        build: impl FnOnce(Builder<'_>) -> T,
    ) -> Result<T, Error> {
        legality::placed(self.flow(), before)?;
        let mut built = Vec::new();
        let made = self
            .inner
            .make_with(|dfg| build(InsertBuilder::new(Collector { dfg, built: &mut built })));
        let (graph, dfg) = (self.inner.graph(), &self.inner.func().dfg);
        let verdict = built.iter().enumerate().try_for_each(|(at, &inst)| {
            let is_new =
                |value| built[..at].iter().any(|&new| dfg.inst_results(new).contains(value));
            let mut operands = dfg.inst_args(inst).iter().filter(|&value| !is_new(value));
            operands.try_for_each(|&value| legality::available(graph, value, before))?;
            legality::well_typed(graph, inst)
        });
        for inst in built {
            if verdict.is_ok() {
                self.inner.insert_like(inst, before, before);
            } else {
                // Cranelift would later follow its operands, which may not exist.
                self.inner.make_with(|dfg| {
                    dfg.insts[inst] = InstructionData::NullAry { opcode: Opcode::Nop }
                });
            }
        }
        verdict.map(|()| made)
    }

    /// Moves `inst` to just before `before`. Moving one that has results *down* scans the function.
    pub fn move_before(&mut self, inst: Inst, before: Inst) -> Result<(), Error> {
        let graph = self.flow();
        legality::movable(graph, inst)?;
        legality::placed(graph, before)?;
        if inst == before {
            return Ok(());
        }
        let mut operands = graph.func.dfg.inst_args(inst).iter();
        operands.try_for_each(|&value| legality::available(graph, value, before))?;
        if !legality::precedes(graph, before, inst) {
            let is_dead = |user| legality::placed(graph, user).is_err();
            legality::users(graph, inst, |user| {
                is_dead(user) || legality::precedes(graph, before, user)
            })?;
        }
        self.inner.move_before(inst, before);
        Ok(())
    }

    /// Deletes `inst`, and makes its results stand for `values`.
    pub fn replace(&mut self, inst: Inst, values: &[Value]) -> Result<(), Error> {
        let graph = self.flow();
        legality::movable(graph, inst)?;
        values.iter().try_for_each(|&value| legality::available(graph, value, inst))?;
        let types = |values: &[Value]| {
            values.iter().map(|&v| graph.func.dfg.value_type(v)).collect::<Vec<_>>()
        };
        let results = graph.func.dfg.inst_results(inst);
        require!(types(results) == types(values), "the values do not match the results of {inst}");
        self.inner.replace(inst, values);
        Ok(())
    }

    /// Deletes `inst`, and the phis that this leaves with nothing to merge. If it has results, the
    /// function is scanned to see that they are unused.
    pub fn remove(&mut self, inst: Inst) -> Result<(), Error> {
        let graph = self.flow();
        legality::movable(graph, inst)?;
        legality::users(graph, inst, |_| false)?;
        self.inner.remove(inst);
        Ok(())
    }

    /// Puts a new, empty block on `edge`.
    pub fn split_edge(&mut self, edge: Edge) -> Result<Block, Error> {
        self.own_edge(edge)?;
        Ok(self.inner.split_edge(edge.from, edge.index))
    }

    /// Sends `edges`, which all reach one block, through a new one. The phi that merges them moves
    /// there; this is how a loop gets a preheader.
    pub fn gather_edges(&mut self, edges: &[Edge]) -> Result<Block, Error> {
        let targets =
            edges.iter().map(|&edge| self.own_edge(edge)).collect::<Result<Vec<_>, _>>()?;
        require!(!targets.is_empty(), "there are no edges to gather");
        require!(targets.iter().all(|&to| to == targets[0]), "the edges reach different blocks");
        let edges: Vec<_> = edges.iter().map(|edge| (edge.from, edge.index)).collect();
        Ok(self.inner.gather_edges(&edges))
    }

    /// Ends the block of `at` with a jump to a new one, which starts with `at`.
    pub fn split_block(&mut self, at: Inst) -> Result<Block, Error> {
        let func = self.func();
        let last = func.layout.inst_block(at).and_then(|block| func.layout.last_inst(block));
        require!(last.is_some(), "{at} is not in a block");
        // `get_exception_handler_address` may name a `try_call` by its block.
        match last.is_some_and(|last| func.dfg.insts[last].exception_table().is_some()) {
            true => self.checked(|inner| inner.split_block(at)),
            false => Ok(self.inner.split_block(at)),
        }
    }

    /// Appends to `block` the one that it jumps to, which nothing else may branch to.
    pub fn merge_blocks(&mut self, block: Block) -> Result<(), Error> {
        let next = self.jump_target(block)?;
        let func = self.func();
        let edges = func
            .layout
            .blocks()
            .flat_map(|from| func.block_successors(from))
            .filter(|&to| to == next);
        require!(next != block && edges.count() == 1, "{next} has another predecessor");
        let jump = self.inner.terminator(block);
        legality::placed(self.flow(), jump)?;
        self.checked(|inner| inner.merge_blocks(block))
    }

    /// Gives `edge` a copy of its own of the block that it reaches. No value of that block may be
    /// used where the original then no longer dominates; pass such values as arguments first.
    pub fn clone_block(&mut self, edge: Edge) -> Result<Block, Error> {
        let original = self.own_edge(edge)?;
        let facts = function_tables(&self.setting.function);
        for inst in self.func().layout.block_insts(original) {
            let has_facts =
                facts.calls.contains_key(&inst) || facts.volatile_accesses.contains(&inst);
            require!(!has_facts, "the facts about {inst} would not cover its copy");
        }
        self.checked(|inner| inner.clone_block(edge.from, edge.index, &mut Default::default()))
    }

    /// Deletes every block that no path reaches.
    pub fn remove_unreachable_blocks(&mut self) -> Result<(), Error> {
        self.checked(|inner| inner.remove_unreachable_blocks())
    }

    /// Makes the jump that ends `from` conditional: it goes to `to` instead if `condition` holds.
    pub fn add_edge(
        &mut self,
        from: Block,
        condition: Value,
        to: Block,
        arguments: &[BlockArg],
    ) -> Result<(), Error> {
        self.jump_target(from)?;
        self.exist(to, arguments.iter().filter_map(BlockArg::as_value).chain([condition]))?;
        self.checked(|inner| inner.add_edge(from, condition, to, arguments))
    }

    /// Points `edge` at `to`. The state that it carries becomes an input of the phi there.
    pub fn redirect_edge(
        &mut self,
        edge: Edge,
        to: Block,
        arguments: &[BlockArg],
    ) -> Result<(), Error> {
        self.own_edge(edge)?;
        self.exist(to, arguments.iter().filter_map(BlockArg::as_value))?;
        self.checked(|inner| inner.redirect_edge(edge.from, edge.index, to, arguments))
    }

    /// Removes an edge of a `brif`, which becomes a jump, or sends a case of a `br_table` to its
    /// default.
    pub fn remove_edge(&mut self, edge: Edge) -> Result<(), Error> {
        self.own_edge(edge)?;
        let (Edge { from, index }, func) = (edge, self.func());
        match (func.dfg.insts[self.inner.terminator(from)].opcode(), index) {
            (Opcode::Brif, _) => self.inner.keep_only_edge(from, 1 - index),
            (Opcode::BrTable, 1..) => {
                let (default, pool) = (branches(func, from)[0], &func.dfg.value_lists);
                let (to, arguments) = (default.block(pool), default.args(pool).collect::<Vec<_>>());
                self.inner.redirect_edge(from, index, to, &arguments);
            }
            _ => {
                return Err(Error::InvalidEdit(format!(
                    "the branch that ends {from} needs edge {index}"
                )));
            }
        }
        Ok(())
    }

    /// Changes the function in any other way, for instance to declare a slot or a callee. If the
    /// result does not verify, the change is undone.
    ///
    /// Each call copies the whole function, verifies it and has it analysed afresh, so it costs
    /// time in proportion to the function. Make many changes in one call.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Function) -> T) -> Result<T, Error> {
        let before = self.func().clone();
        let flags = &self.setting.flags;
        self.inner.change(|func| {
            let made = change(func);
            verify_function(func, flags).map(|()| made).map_err(|errors| {
                *func = before;
                Error::InvalidEdit(format!("{errors}"))
            })
        })
    }

    fn flow(&mut self) -> inner::Graph<'_> {
        self.inner.require_flow();
        self.inner.graph()
    }

    /// Makes an edit whose effect on dominance is not local, and undoes it if it does not verify.
    fn checked<T>(&mut self, edit: impl FnOnce(&mut inner::Editor<'_>) -> T) -> Result<T, Error> {
        let before = self.inner.func().clone();
        let made = edit(&mut self.inner);
        if let Err(errors) = verify_function(self.func(), &self.setting.flags) {
            self.inner.change(|func| *func = before);
            return Err(Error::InvalidEdit(format!("{errors}")));
        }
        self.inner.change(|_| {});
        Ok(made)
    }

    /// The block that `edge` reaches. Its branch is first given a table that no other shares.
    fn own_edge(&mut self, Edge { from, index }: Edge) -> Result<Block, Error> {
        let func = self.func();
        let call = branches(func, from).get(index);
        let to = call.map(|call| call.block(&func.dfg.value_lists));
        let to = to.ok_or_else(|| Error::InvalidEdit(format!("{from} has no edge {index}")))?;
        let branch = self.inner.terminator(from);
        if func.dfg.insts[branch].opcode() == Opcode::BrTable {
            self.inner.unshare(branch);
        }
        Ok(to)
    }

    fn jump_target(&mut self, block: Block) -> Result<Block, Error> {
        let to = self.own_edge(Edge::new(block, 0))?;
        let is_jump = self.func().dfg.insts[self.inner.terminator(block)].opcode() == Opcode::Jump;
        require!(is_jump, "{block} does not end in a jump");
        Ok(to)
    }

    fn exist(
        &mut self,
        block: Block,
        mut values: impl Iterator<Item = Value>,
    ) -> Result<(), Error> {
        require!(self.func().layout.is_block_inserted(block), "{block} is not in the function");
        let graph = self.flow();
        values.try_for_each(|value| {
            require!(legality::defining_block(graph, value).is_some(), "{value} is not defined");
            Ok(())
        })
    }
}
