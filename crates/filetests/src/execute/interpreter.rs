//! Runs functions in cranelift-interpreter.
//!
//! The loop over its `step` is ours, because its own recurses on calls, so that endless recursion
//! would take the whole runner down, and panics on the `sequence_point` that `shield` inserts.

use super::Machine;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use memssa_clif::ClifFile;
use memssa_native::{Outcome, Program, catch_panic, compute_libcall};
use std::time::{Duration, Instant};

const MAX_DEPTH: usize = 10_000;
const MAX_STACK_BYTES: usize = 8 << 20;

/// Interprets the functions of one file.
pub(crate) struct Interpreter<'a> {
    file: &'a ClifFile,
    store: FunctionStore<'a>,
    timeout: Duration,
}

impl<'a> Interpreter<'a> {
    pub fn new(file: &'a ClifFile, timeout: Duration) -> Self {
        let mut store = FunctionStore::default();
        file.functions.iter().for_each(|f| store.add(f.func.name.to_string(), &f.func));
        Self { file, store, timeout }
    }

    fn run(&self, func: &'a Function, arguments: &[DataValue]) -> Result<Outcome, String> {
        let mut state = InterpreterState::default()
            .with_function_store(self.store.clone())
            .with_libcall_handler(|call, arguments| {
                let result = compute_libcall(call, &arguments);
                result.map(|value| [value].into()).ok_or(CraneliftTrap::UnreachableCodeReached)
            });
        let start = Instant::now();
        let mut waiting: Vec<Inst> = Vec::new();
        let mut inst = enter(&mut state, func, arguments)?;
        while start.elapsed() < self.timeout {
            let func = state.get_current_function();
            let flow = match func.dfg.insts[inst].opcode() {
                Opcode::SequencePoint => ControlFlow::Continue,
                _ => step(&mut state, DfgInstructionContext::new(inst, &func.dfg))
                    .map_err(|error| format!("{:#}", anyhow::Error::new(error)))?,
            };
            inst = match flow {
                ControlFlow::Continue => finish(&mut state, inst, &[])?,
                ControlFlow::Assign(results) => finish(&mut state, inst, &results)?,
                ControlFlow::ContinueAt(block, arguments) => jump(&mut state, block, &arguments)?,
                ControlFlow::Call(callee, arguments) => {
                    waiting.push(inst);
                    enter(&mut state, callee, &arguments)?
                }
                ControlFlow::ReturnCall(callee, arguments) => {
                    state.pop_frame();
                    enter(&mut state, callee, &arguments)?
                }
                ControlFlow::Return(results) => {
                    state.pop_frame();
                    match waiting.pop() {
                        Some(call) => finish(&mut state, call, &results)?,
                        None => return Ok(Outcome::Returned(results.into_vec())),
                    }
                }
                ControlFlow::Trap(CraneliftTrap::User(code)) => return Ok(Outcome::Trapped(code)),
                ControlFlow::Trap(other) => return Err(other.to_string()),
            };
        }
        Ok(Outcome::TimedOut)
    }
}

fn enter<'a>(
    state: &mut InterpreterState<'a>,
    func: &'a Function,
    arguments: &[DataValue],
) -> Result<Inst, &'static str> {
    let slots: usize = func.sized_stack_slots.values().map(|slot| slot.size as usize).sum();
    if state.frame_stack.len() >= MAX_DEPTH || state.stack.len() + slots > MAX_STACK_BYTES {
        return Err("the stack overflowed");
    }
    state.push_frame(func);
    jump(state, func.layout.entry_block().ok_or("a function has no body")?, arguments)
}

fn jump(
    state: &mut InterpreterState<'_>,
    block: Block,
    arguments: &[DataValue],
) -> Result<Inst, &'static str> {
    let func = state.get_current_function();
    state.current_frame_mut().set_all(func.dfg.block_params(block), arguments.to_vec());
    func.layout.first_inst(block).ok_or("a block is empty")
}

fn finish(
    state: &mut InterpreterState<'_>,
    inst: Inst,
    results: &[DataValue],
) -> Result<Inst, &'static str> {
    let func = state.get_current_function();
    state.current_frame_mut().set_all(func.dfg.inst_results(inst), results.to_vec());
    func.layout.next_inst(inst).ok_or("a block has no terminator")
}

impl Machine for Interpreter<'_> {
    /// As in Cranelift's runner, a line calls the function that it names, if there is one.
    fn call(
        &mut self,
        index: usize,
        name: &str,
        arguments: &[DataValue],
    ) -> Result<Outcome, String> {
        let (name, above) = (format!("%{name}"), &self.file.functions[index].func);
        let named = self.store.get_by_name(&name).filter(|_| above.name.to_string() != name);
        catch_panic(|| self.run(named.unwrap_or(above), arguments))
            .flatten()
            .map_err(|cause| format!("the interpreter gave up: {cause}"))
    }

    fn program(&mut self) -> Result<&mut Program, String> {
        Err("the interpreter has no memory but stack slots; use `test run`".to_owned())
    }
}
