//! Tests of the public API. What each pass does to each shape of CLIF is tested in `filetests/`.

mod analysis;
mod data;
mod dump;
mod editor;
mod inference;
mod inlining;
mod metadata;
mod module;
mod optimizer;
mod size;
mod targets;
mod volatile;

use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use memssa::{FunctionFacts, Optimizer, OptimizingModule, Options, Stats};

/// The host at `opt_level=speed`, with Cranelift's verifier on unless `settings` say otherwise.
fn isa_with(settings: &[(&str, &str)]) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for (name, value) in [("opt_level", "speed")].iter().chain(settings) {
        flags.set(name, value).unwrap();
    }
    cranelift_native::builder().unwrap().finish(settings::Flags::new(flags)).unwrap()
}

fn isa() -> OwnedTargetIsa {
    isa_with(&[])
}

fn checked() -> Options {
    Options::default().with_self_checks(true)
}

fn jit(options: Options) -> OptimizingModule<JITModule> {
    let builder = JITBuilder::with_isa(isa(), cranelift_module::default_libcall_names());
    OptimizingModule::with_options(JITModule::new(builder), options)
}

fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

fn optimize_with(func: &mut Function, options: Options, facts: &FunctionFacts) -> Stats {
    Optimizer::new(options).run_function(func, &*isa(), facts).unwrap()
}

fn optimize(func: &mut Function) -> Stats {
    optimize_with(func, checked(), &FunctionFacts::default())
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

fn count(func: &Function, is_counted: impl Fn(Opcode) -> bool) -> usize {
    insts(func).filter(|&inst| is_counted(func.dfg.insts[inst].opcode())).count()
}

fn loads(func: &Function) -> usize {
    count(func, Opcode::can_load)
}

/// The reader numbers instructions from 0, in the order of the text.
fn inst(number: u32) -> Inst {
    Inst::from_u32(number)
}

fn block(number: u32) -> Block {
    Block::from_u32(number)
}

fn v(number: u32) -> Value {
    Value::from_u32(number)
}
