//! What a rewrite adds to the machine code or takes from it, in bytes, for the budget to pay.
//!
//! These are rough averages for large functions. No rewrite is sound because of them.

use cranelift_codegen::ir::Opcode;
use memssa_ir::Edge;
use memssa_ssa::Graph;

/// An operation on registers.
pub const OPERATION: usize = 4;
/// A load or a store.
pub const ACCESS: usize = 8;
/// A libcall, with its arguments.
pub const LIBCALL: usize = 24;

/// What an edge passes to a new parameter.
#[derive(Clone, Copy)]
pub enum Passed {
    /// The parameter itself, round a loop.
    Itself,
    /// A value that no other edge has passed, and that can so be made in the right place.
    Once,
    /// A value that other edges pass too. The more they are, the likelier each is to move it.
    Again,
}

/// The moves for one more argument on `edge`.
#[inline]
pub fn argument(Graph { body, flow, .. }: Graph<'_>, edge: Edge, passed: Passed) -> usize {
    let from = flow.source(edge);
    let opcode = body[body.terminator(from)].opcode;
    // No register survives unwinding, so such a move is from one spill slot to another.
    let unwinds = opcode.is_call() && flow.index(edge) + 1 < flow.successors(from).len();
    match passed {
        _ if unwinds => 2 * ACCESS,
        Passed::Itself => 1,
        Passed::Once => OPERATION / 2,
        // The move needs a block of its own, and a jump.
        Passed::Again if opcode == Opcode::BrTable => 2 * ACCESS,
        Passed::Again => ACCESS,
    }
}
