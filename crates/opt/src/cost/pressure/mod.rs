//! The cost model: whether there is a register to keep a value in, or it had better be loaded again.
//!
//! A value with no register is spilled, which is a store and a load in place of a load. Registers
//! run out in two places: in [`loops`], which keep their invariants all the way round, and at
//! [`calls`], which leave only a few alone. Each is measured when a pass first asks, and then
//! charged for what the passes add. These are estimates, and no rewrite is sound because of them.

mod calls;
mod loops;

pub use calls::CallPressure;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, Value};
pub use loops::LoopPressure;
use memssa_ir::{Body, Op, Target};

/// A number for integer registers, and one for those of floats and vectors.
pub type PerClass = [i32; 2];

/// Which of those a value of type `ty` takes.
#[inline]
pub fn class(ty: Type) -> usize {
    usize::from(!ty.is_int())
}

/// The registers that `call` leaves alone. A `stack_switch` has no signature, and leaves none.
pub fn saved_by(target: &Target, func: &Function, call: Inst) -> PerClass {
    let Some(signature) = func.dfg.call_signature(call) else { return [0; 2] };
    let catches = func.dfg.insts[call].exception_table().is_some();
    target.saved_registers(func.dfg.signatures[signature].call_conv, catches).map(u32::cast_signed)
}

/// Whether the result of `op` is made again where it is needed, as a constant or an address is.
#[inline]
pub fn is_remade(op: &Op) -> bool {
    use Opcode::*;
    matches!(op.opcode, Iconst | StackAddr | SymbolValue | FuncAddr)
        || matches!(op.opcode, F16const | F32const | F64const | F128const | Vconst)
}

/// The value that needs a register for `value`: a constant added to it is folded into each use.
#[inline]
fn held_for(body: &Body, value: Value) -> Option<Value> {
    let value = body.split_offset(value).map_or(value, |(base, _)| base);
    (!is_remade(body.producer(value))).then_some(value)
}
