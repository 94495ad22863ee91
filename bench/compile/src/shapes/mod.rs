//! Functions and modules of any size in the shapes that make optimisers slow. Each has loads that could go.

mod flow;
mod graphs;
mod locals;
mod memory;
mod unwinding;

use Writer::*;
use anyhow::Result;
use clap::builder::PossibleValue;
use cranelift_codegen::ir::{Block, Function, Value};
use std::fmt::Display;

/// A family of functions, or of modules.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    write: Writer,
}

#[derive(Clone, Copy)]
enum Writer {
    /// Writes a body with this many repeats of the shape's unit.
    One(fn(&mut Body, usize)),
    Many(graphs::Callees),
}

pub const SHAPES: &[Shape] = &[
    Shape { name: "one-block", write: One(memory::one_block) },
    Shape { name: "fields", write: One(memory::fields) },
    Shape { name: "slots", write: One(memory::slots) },
    Shape { name: "regions", write: One(memory::regions) },
    Shape { name: "slot-chain", write: One(memory::slot_chain) },
    Shape { name: "copy-chain", write: One(memory::copy_chain) },
    Shape { name: "block-chain", write: One(flow::block_chain) },
    Shape { name: "dominator-chain", write: One(flow::dominator_chain) },
    Shape::DIAMONDS,
    Shape { name: "slot-diamonds", write: One(flow::slot_diamonds) },
    Shape { name: "switch", write: One(flow::switch) },
    Shape { name: "loops", write: One(flow::loops) },
    Shape { name: "loop-nest", write: One(flow::loop_nest) },
    Shape { name: "tangle", write: One(flow::tangle) },
    Shape { name: "parameter-chain", write: One(flow::parameter_chain) },
    Shape { name: "parameter-ring", write: One(flow::parameter_ring) },
    Shape { name: "move-chain", write: One(memory::move_chain) },
    Shape { name: "overlapping-fields", write: One(memory::overlapping_fields) },
    Shape { name: "word-diamonds", write: One(flow::word_diamonds) },
    Shape { name: "local-diamonds", write: One(flow::local_diamonds) },
    Shape { name: "checked-diamonds", write: One(flow::checked_diamonds) },
    Shape { name: "counting-switch", write: One(flow::counting_switch) },
    Shape { name: "common-exit", write: One(locals::common_exit) },
    Shape { name: "counter-nest", write: One(locals::counter_nest) },
    Shape { name: "interpreter-locals", write: One(locals::interpreter_locals) },
    Shape { name: "interpreter-registers", write: One(locals::interpreter_registers) },
    Shape { name: "state-machine", write: One(locals::state_machine) },
    Shape { name: "parser", write: One(locals::parser) },
    Shape { name: "drop-flags", write: One(locals::drop_flags) },
    Shape { name: "fallthrough", write: One(locals::fallthrough) },
    Shape { name: "one-handler", write: One(unwinding::one_handler) },
    Shape { name: "many-handlers", write: One(unwinding::many_handlers) },
    Shape { name: "landing-pads", write: One(unwinding::landing_pads) },
    Shape { name: "cleanup-chain", write: One(unwinding::cleanup_chain) },
    Shape { name: "call-chain", write: Many(graphs::chain) },
    Shape { name: "call-ring", write: Many(graphs::ring) },
    Shape { name: "call-fan", write: Many(graphs::fan) },
    Shape { name: "call-doubling", write: Many(graphs::doubling) },
];

impl Shape {
    pub const DIAMONDS: Self = Self { name: "diamonds", write: One(flow::diamonds) };

    /// The member with about `size` instructions, as CLIF.
    pub fn text(&self, size: usize) -> String {
        let write = match self.write {
            One(write) => write,
            Many(callees) => return graphs::module(size, callees),
        };
        let [two, three] = [2, 3].map(|repeats| Body::new(write, repeats).instructions);
        let repeats = 2 + size.saturating_sub(two) / (three - two);
        let Body { preamble, code, sum, .. } = Body::new(write, repeats);
        let name = self.name.replace('-', "_");
        format!(
            "function %{name}(i64, i64, i64, i32) -> i64 system_v {{\n{preamble}\n\
             block0({P}: i64, {Q}: i64, {X}: i64, {N}: i32):\n{code}    return {sum}\n}}\n"
        )
    }

    /// The functions of the member with about `size` instructions, callees first.
    pub fn functions(&self, size: usize) -> Result<Vec<Function>> {
        Ok(cranelift_reader::parse_functions(&self.text(size))?)
    }
}

impl clap::ValueEnum for Shape {
    fn value_variants<'a>() -> &'a [Self] {
        SHAPES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name.into())
    }
}

/// The parameters: two pointers, a number and a selector.
const P: &str = "v0";
const Q: &str = "v1";
const X: &str = "v2";
const N: &str = "v3";

/// A function being written.
struct Body {
    preamble: String,
    code: String,
    /// The result so far. Whatever is loaded is added to it, so that no load is simply unused.
    sum: String,
    values: u32,
    blocks: u32,
    instructions: usize,
}

impl Body {
    fn new(write: fn(&mut Self, usize), repeats: usize) -> Self {
        let (preamble, code, sum) = (String::new(), String::new(), X.to_owned());
        let mut body = Self { preamble, code, sum, values: 4, blocks: 1, instructions: 0 };
        write(&mut body, repeats);
        body
    }

    fn declare(&mut self, entity: impl Display) {
        self.preamble += &format!("    {entity}\n");
    }

    /// Declares `fn0`, an unknown function from a word to a word.
    fn declare_callee(&mut self) {
        self.declare("sig0 = (i64) -> i64 system_v");
        self.declare("fn0 = %unknown sig0");
    }

    fn inst(&mut self, inst: impl Display) {
        self.code += &format!("    {inst}\n");
        self.instructions += 1;
    }

    fn fresh(&mut self) -> Value {
        self.values += 1;
        Value::from_u32(self.values - 1)
    }

    fn value(&mut self, inst: impl Display) -> Value {
        let result = self.fresh();
        self.inst(format!("{result} = {inst}"));
        result
    }

    /// Loads from `place`, which may start with flags, and adds the value to the sum.
    fn read(&mut self, place: impl Display) {
        let loaded = self.value(format!("load.i64 {place}"));
        self.sum = self.value(format!("iadd.i64 {}, {loaded}", self.sum)).to_string();
    }

    fn write_sum(&mut self, address: impl Display) {
        self.inst(format!("store.i64 {}, {address}", self.sum));
    }

    /// Declares a slot, and gives its address.
    fn slot(&mut self, index: usize, size: usize) -> Value {
        self.declare(format!("ss{index} = explicit_slot {size}, align = 8"));
        self.value(format!("stack_addr.i64 ss{index}"))
    }

    fn block(&mut self) -> Block {
        self.blocks += 1;
        Block::from_u32(self.blocks - 1)
    }

    fn enter(&mut self, block: Block) {
        self.code += &format!("{block}:\n");
    }

    fn enter_with(&mut self, block: Block, param: Value) {
        self.code += &format!("{block}({param}: i64):\n");
    }

    /// Enters a block whose one parameter is the sum.
    fn join(&mut self, block: Block) {
        let sum = self.fresh();
        self.enter_with(block, sum);
        self.sum = sum.to_string();
    }

    /// A destination that passes the sum on.
    fn to(&self, block: Block) -> String {
        format!("{block}({})", self.sum)
    }

    fn jump(&mut self, to: impl Display) {
        self.inst(format!("jump {to}"));
    }

    /// Branches on the sum, which no optimiser can predict.
    fn branch(&mut self, taken: impl Display, other: impl Display) {
        self.inst(format!("brif.i64 {}, {taken}, {other}", self.sum));
    }
}

/// The address of word `index` of the object at `base`.
fn field(base: impl Display, index: usize) -> String {
    format!("{base}+{}", 8 * index)
}

/// A number that looks random, and is the same in every run.
fn scatter(index: usize) -> usize {
    let mix = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(index as u64 + 1)) >> 32) as usize
}

#[test]
fn every_shape_is_valid_and_of_the_size_asked_for() {
    for shape in SHAPES {
        let (functions, isa) = (shape.functions(400).unwrap(), crate::isa("none").unwrap());
        for func in &functions {
            cranelift_codegen::verify_function(func, &*isa).expect(shape.name);
        }
        let size: usize = functions.iter().map(|func| func.dfg.num_insts()).sum();
        assert!(size.abs_diff(400) < 100, "{}", shape.name);
    }
}
