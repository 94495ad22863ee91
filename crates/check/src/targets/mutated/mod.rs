//! Mutates and splices real code, which has shapes that the generator's author never thought of.
//!
//! A mutation need not keep a function's meaning, or even leave it valid. One that the verifier
//! rejects is undone. One that breaks an assumption is found out by the interpreter, which stops
//! comparing there.

mod control;
mod corpus;
mod operands;
mod splice;

pub use corpus::{Corpus, checkout};

use crate::Program;
use arbitrary::{Error, Result, Unstructured};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_native::catch_panic;

const MAX_MUTATIONS: u32 = 12;

type Mutation = fn(&mut Mutant<'_, '_>) -> Result<()>;

/// A mutation is listed more than once to make it more common.
const MUTATIONS: &[Mutation] = &[
    |m| m.change_operand(),
    |m| m.change_operand(),
    |m| m.change_opcode(),
    |m| m.change_immediate(),
    |m| m.change_flags(),
    |m| m.pass_through_memory(),
    |m| m.delete(),
    |m| m.relocate(),
    |m| m.repeat(),
    |m| m.splice(),
    |m| m.splice(),
    |m| m.compute(),
    |m| m.compute(),
    |m| m.take_a_part(),
    |m| m.convert_and_narrow(),
    |m| m.make_loop(),
    |m| m.make_diamond(),
    |m| m.retarget(),
];

/// A program from `corpus` with one function mutated, and which that is.
pub fn mutate(
    corpus: &Corpus,
    input: &mut Unstructured<'_>,
    isa: &dyn TargetIsa,
) -> (Program, usize) {
    let sample = corpus.choose(input);
    let (mut program, mutated) = (sample.program(), sample.position());
    for _ in 0..input.int_in_range(1..=MAX_MUTATIONS).unwrap_or(1) {
        let mut func = program.functions[mutated].clone();
        let mutation = input.choose(MUTATIONS).unwrap_or(&MUTATIONS[0]);
        // Cranelift's builders and its verifier both panic on some nonsense.
        let is_valid = catch_panic(|| {
            mutation(&mut Mutant { func: &mut func, input, corpus }).is_ok()
                && verify_function(&func, isa).is_ok()
        });
        if is_valid == Ok(true) {
            program.functions[mutated] = func;
        }
    }
    (program, mutated)
}

/// A function that is being mutated.
struct Mutant<'a, 'data> {
    func: &'a mut Function,
    input: &'a mut Unstructured<'data>,
    corpus: &'a Corpus,
}

fn insts(func: &Function) -> Vec<Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).collect()
}

impl Mutant<'_, '_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> Result<T> {
        self.input.choose(items).copied()
    }

    fn any_inst(&mut self) -> Result<Inst> {
        self.inst_where(|_, _| true)
    }

    fn inst_where(&mut self, fits: impl Fn(&Function, Inst) -> bool) -> Result<Inst> {
        let mut insts = insts(self.func);
        insts.retain(|&inst| fits(self.func, inst));
        self.pick(&insts)
    }

    fn before(&mut self, inst: Inst) -> FuncCursor<'_> {
        FuncCursor::new(self.func).at_inst(inst)
    }

    /// A value of a type that `fits`, and that `inst` could use. Nearer ones are likelier.
    fn value_at(&mut self, inst: Inst, fits: impl Fn(Type) -> bool) -> Result<Value> {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let tree =
            DominatorTree::with_function(self.func, &ControlFlowGraph::with_function(self.func));
        let mut values = Vec::new();
        for block in std::iter::successors(layout.inst_block(inst), |&block| tree.idom(block)) {
            let earlier: Vec<_> = layout.block_insts(block).take_while(|&i| i != inst).collect();
            values.extend(earlier.iter().rev().flat_map(|&earlier| dfg.inst_results(earlier)));
            values.extend(dfg.block_params(block));
        }
        values.retain(|&value| fits(dfg.value_type(value)));
        values.truncate(self.pick(&[2, 6, usize::MAX])?);
        self.pick(&values)
    }

    /// Has one of the next instructions from `inst` on use `value` in place of an operand.
    fn put_to_use(&mut self, value: Value, inst: Inst) -> Result<()> {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let later = std::iter::successors(Some(inst), |&inst| layout.next_inst(inst)).take(8);
        let uses: Vec<_> = later
            .flat_map(|user| dfg.inst_values(user).map(move |old| (user, old)))
            .filter(|&(_, old)| dfg.value_type(old) == dfg.value_type(value))
            .collect();
        match self.pick(&uses) {
            Ok((user, old)) => self.replace_operand(user, old, value),
            Err(Error::EmptyChoose) => self.store_somewhere(value, inst)?,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Replaces the first use of `old` by `user`.
    fn replace_operand(&mut self, user: Inst, old: Value, new: Value) {
        let mut new = Some(new);
        self.func.dfg.map_inst_values(user, |value| new.take_if(|_| value == old).unwrap_or(value));
    }
}
