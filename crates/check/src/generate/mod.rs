//! Turns any bytes into a valid program that is dense in what breaks memory optimisers.
//!
//! A program is a few functions that may call each other, and a last one, `%main`, that takes a
//! pointer to an [arena] and two numbers. Each function draws a small palette of places and
//! types and keeps coming back to it, so that accesses meet; and it draws its own mix of statements,
//! so that some have no call or no trap to get in the optimiser's way.
//!
//! Flags and facts are true by construction, short of what an open world's callees do to pointers in
//! memory. The interpreter notices those cases, and stops comparing there.

mod accesses;
mod arena;
mod body;
mod branches;
mod calls;
mod checks;
mod choices;
mod copies;
mod dice;
mod graphs;
mod guards;
mod loops;
mod places;
mod pointers;
mod powers;
mod records;
mod statements;
mod temporaries;
mod values;
mod words;

use crate::Program;
use arbitrary::Unstructured;
use body::Body;
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use dice::Dice;
use memssa_ir::facts::function_tables;
use powers::Powers;
use statements::{STATEMENTS, Statement};

/// Which engine a program is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Anything goes: unknown callees, symbols, either byte order, loops that never end.
    Interpreter,
    /// The program is closed, ends, and has a result that does not depend on where its slots lie.
    Native,
}

/// What a function's 64-bit number is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wide {
    Anything,
    /// From 0 to 4, so that it can be added to a pointer as it is.
    Index,
    /// A pointer that far past the function's first.
    End,
}

/// A function that others may call.
struct Callee {
    name: String,
    powers: Powers,
    /// It has no body.
    external: bool,
    /// It only loads through its first pointer and stores through its second, so that inference
    /// learns enough for callers to move, drop or redirect the call. If it may access anything, it
    /// goes through the pointer in its cell instead.
    is_accessor: bool,
    replaceable: bool,
    /// Its first pointer to data is its context, through which it finds a stack limit.
    has_stack_limit: bool,
    /// Its second pointer to data is a struct argument, so what it points to is a copy.
    takes_struct: bool,
    /// Its first pointer to data is said to be exclusive.
    has_exclusive: bool,
    /// Its second result is one of its pointer arguments.
    returns_pointer: bool,
    wide: Wide,
    call_conv: CallConv,
}

impl Callee {
    /// The arguments are the arena, two pointers to data, a pointer to such a pointer, two numbers,
    /// and how much deeper it may recurse.
    fn signature(&self) -> Signature {
        let mut signature = Signature::new(self.call_conv);
        signature
            .params
            .extend([types::I64; 5].into_iter().chain([types::I32; 2]).map(AbiParam::new));
        if self.has_stack_limit {
            signature.params[1].purpose = ArgumentPurpose::VMContext;
        }
        if self.takes_struct {
            signature.params[2].purpose = ArgumentPurpose::StructArgument(arena::ROOM);
        }
        signature.returns = vec![AbiParam::new(types::I64); 1 + usize::from(self.returns_pointer)];
        signature
    }
}

/// What all functions of a program agree on.
struct Plan {
    engine: Engine,
    /// Every pointer to data is a multiple of this.
    alignment: u32,
    /// They number their regions alike, and the module says so.
    shares_regions: bool,
    /// A kind of statement that every function makes much of, so that its rare cases come up.
    focus: Option<Statement>,
    /// The externals come first. A call to a later function is a step of recursion.
    callees: Vec<Callee>,
}

/// Builds the program that `input` stands for.
pub fn generate(input: &mut Unstructured<'_>, engine: Engine, isa: &dyn TargetIsa) -> Program {
    let dice = &mut Dice(input);
    let externals = if engine == Engine::Native { 0 } else { dice.pick(&[1, 2, 3]) };
    let accessors = externals..externals + dice.pick(&[0, 1, 1]);
    let theme = dice.percent(8).then(|| dice.pick(graphs::THEMES));
    let count = accessors.end
        + dice.pick(if theme.is_some() { &[2, 3, 4] } else { &[1, 1, 1, 2, 2, 3, 4] });
    let call_conv = if dice.percent(15) { CallConv::Tail } else { isa.default_call_conv() };
    // With the same powers, each can call any other.
    let shared = dice.percent(30).then(|| Powers::draw(dice));
    let callees = (0..count)
        .map(|index| {
            let (external, is_top) = (index < externals, index + 1 == count);
            let is_accessor = accessors.contains(&index);
            let powers = match (is_top, is_accessor) {
                (true, _) => Powers::ALL,
                (_, true) => Powers::of_accessor(dice),
                _ => shared.unwrap_or_else(|| Powers::draw(dice)),
            };
            // Natively, whether a limit is checked depends on the size of the frame.
            let may_have_limit = engine == Engine::Interpreter && !external && !is_top;
            let returns_pointer = !external && !is_accessor && dice.percent(20);
            // No pointer to the copy may outlive the call.
            let may_take_struct = may_have_limit
                && powers.arguments
                && !powers.keeps
                && !returns_pointer
                && call_conv != CallConv::Tail;
            Callee {
                takes_struct: may_take_struct && dice.percent(15),
                // Callers lend it a slot of its own. The interpreter stops where they cannot.
                has_exclusive: engine == Engine::Interpreter
                    && !external
                    && (is_top || !(powers.keeps || returns_pointer || is_accessor))
                    && dice.percent(if is_top { 12 } else { 25 }),
                name: format!("{}{index}", if external { "unknown" } else { "f" }),
                powers,
                has_stack_limit: may_have_limit
                    && powers.arguments
                    && powers.stops
                    && dice.percent(8),
                is_accessor,
                external,
                replaceable: !external && !is_top && dice.percent(10),
                returns_pointer,
                wide: match dice.up_to(5) {
                    0..=2 if is_accessor && powers.anything => Wide::End,
                    1 | 2 if !external => Wide::Index,
                    3 if !external && !is_top => Wide::End,
                    _ => Wide::Anything,
                },
                call_conv,
            }
        })
        .collect();
    let plan = Plan {
        engine,
        alignment: dice.pick(&[8, 8, 1]),
        shares_regions: dice.percent(30),
        focus: theme.or_else(|| dice.percent(50).then(|| dice.pick(STATEMENTS).0)),
        callees,
    };
    let mut functions: Vec<_> =
        (externals..count).map(|index| Body::generate(&plan, index, dice, isa)).collect();
    // Most are too large to be inlined unless a fact says so.
    for (_, facts) in &mut functions {
        if !function_tables(facts).replaceable && dice.percent(60) {
            facts.always_inline();
        }
    }
    functions.push(arena::main(&plan, dice, isa));
    let mut program = Program::new(functions);
    if engine == Engine::Interpreter {
        program.facts.constant_bytes(arena::TABLE, 0, arena::TABLE_BYTES);
    }
    if plan.shares_regions {
        program.facts.module_wide_regions();
    }
    program
}
