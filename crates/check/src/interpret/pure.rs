//! Evaluates instructions that touch neither memory nor control, through cranelift-interpreter.

use super::{Stop, World};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, Inst, InstructionData, MemFlagsData, Opcode,
    StackSlot, TrapCode, Type, Value, types,
};
use cranelift_interpreter::address::{Address, AddressSize};
use cranelift_interpreter::frame::Frame;
use cranelift_interpreter::instruction::InstructionContext;
use cranelift_interpreter::interpreter::LibCallHandler;
use cranelift_interpreter::state::{InterpreterFunctionRef, MemoryError, State};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use memssa_native::catch_panic;
use std::sync::LazyLock;

/// A function with as many values as an instruction has operands. `step` reads its operands from a
/// frame of this, which spares us one the size of each real function.
static OPERANDS: LazyLock<(Function, [Value; 4])> = LazyLock::new(|| {
    let mut func = Function::new();
    let block = func.dfg.make_block();
    let values = [(); 4].map(|()| func.dfg.append_block_param(block, types::I64));
    (func, values)
});

/// What an instruction did.
pub enum Evaluated {
    /// It gave up to two results.
    Results([u128; 2]),
    Trap(TrapCode),
}

/// The state that `step` sees: operands and constants, and nothing else.
pub struct Evaluator<'a> {
    func: &'a Function,
    frame: Frame<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new() -> Self {
        Self { func: &OPERANDS.0, frame: Frame::new(&OPERANDS.0) }
    }

    pub fn evaluate(
        &mut self,
        func: &'a Function,
        inst: Inst,
        operand: impl Fn(Value) -> u128,
    ) -> Result<Evaluated, Stop> {
        self.func = func;
        // cranelift-interpreter takes `MIN % -1` to overflow. In compiled code it is zero.
        if let InstructionData::Binary { opcode: Opcode::Srem, args: [_, by] } =
            func.dfg.insts[inst]
            && operand(by).trailing_ones() >= func.dfg.value_type(by).bits()
        {
            return Ok(Evaluated::Results([0; 2]));
        }
        let flow = catch_panic(|| {
            for (&name, &arg) in OPERANDS.1.iter().zip(func.dfg.inst_args(inst)) {
                let bytes = operand(arg).to_le_bytes();
                self.frame
                    .set(name, DataValue::read_from_slice_le(&bytes, func.dfg.value_type(arg)));
            }
            step(self, Renamed(func, inst))
        });
        match flow {
            Ok(Ok(ControlFlow::Assign(values))) => {
                let mut results = [[0; 16]; 2];
                values.iter().zip(&mut results).for_each(|(v, bytes)| v.write_to_slice_le(bytes));
                Ok(Evaluated::Results(results.map(u128::from_le_bytes)))
            }
            Ok(Ok(ControlFlow::Continue)) => Ok(Evaluated::Results([0; 2])),
            Ok(Ok(ControlFlow::Trap(CraneliftTrap::User(code)))) => Ok(Evaluated::Trap(code)),
            _ => {
                let (opcode, ty) = (func.dfg.insts[inst].opcode(), func.dfg.ctrl_typevar(inst));
                let suffix = if ty.is_invalid() { String::new() } else { format!(".{ty}") };
                Err(Stop::Unsupported(format!("{opcode}{suffix}")))
            }
        }
    }
}

/// Gives each NaN that `inst` has computed a sign and a payload that do not depend on its operands,
/// since Cranelift leaves both open. The two salts of a closed world differ in all of those bits.
pub fn settle_nans(func: &Function, inst: Inst, bits: u128, world: World) -> u128 {
    use Opcode::*;
    let computes = matches!(
        func.dfg.insts[inst].opcode(),
        Fadd | Fsub
            | Fmul
            | Fdiv
            | Fma
            | Sqrt
            | Fmin
            | Fmax
            | Ceil
            | Floor
            | Trunc
            | Nearest
            | Fpromote
            | Fdemote
            | FvpromoteLow
            | Fvdemote
    );
    if !computes {
        return bits;
    }
    let ty = func.dfg.value_type(func.dfg.first_result(inst));
    let width = ty.lane_bits();
    let fraction = match ty.lane_type() {
        types::F16 => 10,
        types::F32 => 23,
        types::F64 => 52,
        _ => 112,
    };
    let ones = u128::MAX >> (128 - width);
    let infinity = ones >> 1 >> fraction << fraction;
    let is_salted = world == World::Closed { salt: 1 };
    let nan = if is_salted { ones } else { infinity | 1 << (fraction - 1) };
    (0..ty.lane_count()).fold(0, |result, lane| {
        let old = bits >> (lane * width) & ones;
        result | (if old & ones >> 1 > infinity { nan } else { old }) << (lane * width)
    })
}

/// An instruction whose operands are the first values of [`OPERANDS`].
struct Renamed<'a>(&'a Function, Inst);

impl InstructionContext for Renamed<'_> {
    fn data(&self) -> InstructionData {
        self.0.dfg.insts[self.1]
    }

    fn args(&self) -> &[Value] {
        &OPERANDS.1[..self.0.dfg.inst_args(self.1).len()]
    }

    fn type_of(&self, name: Value) -> Option<Type> {
        let arg = self.0.dfg.inst_args(self.1).get(name.as_u32() as usize)?;
        Some(self.0.dfg.value_type(*arg))
    }

    fn controlling_type(&self) -> Option<Type> {
        Some(self.0.dfg.ctrl_typevar(self.1))
    }
}

/// Implements methods of `State` that only impure instructions call.
macro_rules! impure {
    ($(fn $name:ident($($receiver:ty)?; $($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(self: $($receiver)?, $(_: $parameter),*) $(-> $result)? {
            unreachable!("the machine runs impure instructions itself")
        }
    )*};
}

impl<'a> State<'a> for Evaluator<'a> {
    fn get_current_function(&self) -> &'a Function {
        self.func
    }

    fn current_frame(&self) -> &Frame<'a> {
        &self.frame
    }

    fn current_frame_mut(&mut self) -> &mut Frame<'a> {
        &mut self.frame
    }

    impure! {
        fn get_function(&Self; FuncRef) -> Option<&'a Function>;
        fn get_libcall_handler(&Self;) -> LibCallHandler;
        fn push_frame(&mut Self; &'a Function);
        fn pop_frame(&mut Self;);
        fn stack_address(&Self; AddressSize, StackSlot, u64) -> Result<Address, MemoryError>;
        fn checked_load(&Self; Address, Type, MemFlagsData) -> Result<DataValue, MemoryError>;
        fn checked_store(&mut Self; Address, DataValue, MemFlagsData) -> Result<(), MemoryError>;
        fn function_address(&Self; AddressSize, &ExternalName) -> Result<Address, MemoryError>;
        fn get_function_from_address(&Self; Address) -> Option<InterpreterFunctionRef<'a>>;
        fn resolve_global_value(&Self; GlobalValue) -> Result<DataValue, MemoryError>;
        fn get_pinned_reg(&Self;) -> DataValue;
        fn set_pinned_reg(&mut Self; DataValue);
    }
}
