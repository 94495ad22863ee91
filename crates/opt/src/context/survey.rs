//! What a function contains that decides which passes may, or need to, run.

use crate::edit::veil;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, MemFlags, Opcode};
use cranelift_entity::EntityRef;
use memssa_alias::Oracle;
use memssa_ir::{Effect, Form, Op, Transfer, hides_a_clobber};

/// Cranelift has room for 65,535 sets of flags. Any pass may add a few.
const MAX_FLAG_SETS: usize = 65_000;
/// A pass that copies accesses may make this many sets from each one in use.
const FLAG_VARIANTS: usize = 6;

/// The most instructions in a function that only hands its arguments on.
const MAX_FORWARDED: usize = 12;

/// What one function contained before any pass ran.
#[derive(Default)]
pub struct Survey {
    pub insts: usize,
    pub blocks: usize,
    /// Some address is guarded against speculation.
    pub has_spectre_guards: bool,
    /// Only `shield` runs: it names a block by more than an edge, has no room for more flags, or
    /// might not compile once a load is forwarded. Or a value that came to live across some call
    /// would be lost, since that returns twice or hides a clobber.
    pub is_untouchable: bool,
    /// It has no room for the flags of the passes that copy accesses.
    pub is_short_of_flags: bool,
    pub movable_loads: Vec<Inst>,
}

impl Survey {
    /// Scans `func`.
    pub fn take(&mut self, oracle: Oracle<'_>) {
        let Oracle { func, body, .. } = oracle;
        let (dfg, target) = (&func.dfg, body.target());
        (self.blocks, self.has_spectre_guards) = (0, false);
        self.is_untouchable = body.effects().returns_twice() || hides_a_clobber(func);
        self.movable_loads.clear();

        self.insts = body.inst_count();
        for block in func.layout.blocks() {
            self.blocks += 1;
            for (inst, op) in body.ops(block) {
                if let Form::Constant(_) | Form::Jump(_) | Form::Brif(_) | Form::Call(_) = op.form {
                    continue;
                }
                self.has_spectre_guards |= op.opcode == Opcode::SelectSpectreGuard;
                self.is_untouchable |= op.opcode == Opcode::GetExceptionHandlerAddress
                    || target.needs_store(body, op)
                    || target.needs_access(op)
                    || veil::is_impossible(target, body, op);
                if matches!(op.form, Form::Transfer { flags, .. } if flags.can_move())
                    && op.result.is_some()
                {
                    self.movable_loads.push(inst);
                }
            }
        }

        let has_more_than = |sets: usize| dfg.mem_flags.is_valid(MemFlags::new(sets));
        self.is_short_of_flags = has_more_than(MAX_FLAG_SETS / FLAG_VARIANTS);
        self.is_untouchable |= self.is_short_of_flags
            && has_more_than(MAX_FLAG_SETS.saturating_sub(self.movable_loads.len()));
    }

    /// Whether no pass could do anything that Cranelift will not.
    pub fn has_nothing_to_gain(&self, oracle: Oracle<'_>) -> bool {
        let Oracle { func, body, .. } = oracle;
        let Some(entry) = func.layout.entry_block() else { return true };
        let may_change = |(inst, op): (Inst, &Op)| match op.effect {
            Effect::Call => oracle.is_repeatable(inst),
            Effect::Pure | Effect::Unstable | Effect::Trap | Effect::Return | Effect::Branch => {
                veil::is_wide_select(body, op)
            }
            _ => true,
        };
        let is_left_to_cranelift = || {
            oracle.target().has_mid_end
                && body.count(Effect::Trap) < 2
                && !body.ops(entry).any(may_change)
        };
        self.blocks == 1
            && func.sized_stack_slots.is_empty()
            && (only_forwards(oracle, entry) || is_left_to_cranelift())
    }
}

/// Whether `block` does nothing but call with arguments, constants and separate fields of arguments,
/// and return what the call does. Generic code is full of these.
fn only_forwards(oracle @ Oracle { func, body, .. }: Oracle<'_>, block: Block) -> bool {
    let exit = body.terminator(block);
    let Some(call) = body.previous(exit).filter(|&call| body[call].effect == Effect::Call) else {
        return false;
    };
    let mut last: Option<Transfer> = None;
    let is_argument = |(inst, op): (Inst, &Op)| {
        let is_plain = match op.effect {
            Effect::Load => {
                let load = body.transfer(inst);
                let follows = |last: Transfer| {
                    let end = i64::from(last.offset) + i64::from(last.format.ty.bytes());
                    (last.address, end) <= (load.address, load.offset.into())
                };
                body.is_argument(load.address) && last.replace(load).is_none_or(follows)
            }
            _ => matches!(op.form, Form::Constant(_) | Form::Symbol(_)),
        };
        is_plain && body.operands(func, call).any(|operand| op.result == operand.into())
    };
    body.inst_count() <= MAX_FORWARDED
        && body[exit].effect == Effect::Return
        && body.operands(func, exit).all(|value| body.def(value).inst() == Some(call))
        && !oracle.is_repeatable(call)
        && body.ops(block).take_while(|&(inst, _)| inst != call).all(is_argument)
}
