//! Steers round lowering rules that panic or give wrong code.
//!
//! Each fault needs an operand of a certain origin, which forwarding can bring about. Cranelift's
//! own mid-end forwards too, so where it costs little, nothing depends on the operand's present origin.
//! Every replacement computes the same value.

use super::fence;
use crate::context::Context;
use crate::edit::veil;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{
    AtomicRmwOp, Endianness, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, TrapCode,
    Type,
};
use memssa_ir::BackEnd::{Aarch64, Riscv64, S390x, X64};
use memssa_ir::{Effect, Form, Transfer, flags, pack_arguments};
use memssa_ssa::Editor;

/// Lowering adds up a slot's own offset, a `stack_addr`'s and an access's, and panics if that
/// overflows. In a frame of less than 1 GiB it cannot while the last two are less than this.
const FAR: i32 = 0x2000_0000;

/// For a function that `shield` does not see: it is trivial, or the passes are for `opt_level=none`.
pub fn run(cx: &mut Context<'_>) {
    let mut scan = Scan::start(cx);
    let mut next_block = cx.editor.func().layout.entry_block();
    while let Some(block) = next_block {
        next_block = cx.editor.func().layout.next_block(block);
        let mut next = Some(cx.editor.body().first(block));
        while let Some(inst) = next {
            next = cx.editor.body().next(inst);
            if scan.may_overtake(&cx.editor, inst) {
                fence(cx, inst);
            }
            match cx.editor.body()[inst].effect {
                Effect::Pure => scan.pure(&mut cx.editor, inst),
                _ => scan.access(&mut cx.editor, inst),
            }
            // Folded into another instruction, it might be done late or twice.
            if cx.editor.body()[inst].effect == Effect::Volatile {
                fence(cx, next.expect("an access is no terminator"));
            }
        }
    }
}

/// Is shown the instructions of each block in order.
pub(super) struct Scan {
    /// Whether there is room for the flags of a veil. Nothing is done without.
    pub can_veil: bool,
    /// The trap code of the last load, while that could still be folded into what follows.
    last_code: Option<TrapCode>,
}

impl Scan {
    pub fn start(cx: &mut Context<'_>) -> Self {
        if cx.editor.target().back_end == Aarch64 {
            cx.editor.make_with(|dfg| dfg.signatures.values_mut().for_each(pack_arguments));
        }
        let can_veil = !cx.survey.is_short_of_flags || veil::reserve_flags(&mut cx.editor);
        Self { can_veil, last_code: None }
    }

    #[inline]
    pub fn pure(&self, editor: &mut Editor<'_>, inst: Inst) {
        use Opcode::*;
        let (body, target) = (editor.body(), editor.target());
        let op = &body[inst];
        let operand = |index| body.ty(body.operand(op, index));
        match (op.opcode, target.back_end) {
            _ if !self.can_veil => {}
            (StackAddr, _) if matches!(op.form, Form::Slot(_, FAR..)) => {
                add_separately(editor, inst)
            }
            // The rules for single bits and for masks take the amount to fit in one register.
            (Ishl | Ushr | Sshr, X64 | Riscv64) if operand(1) == I128 && operand(0).is_int() => {
                narrow_amount(editor, inst)
            }
            // It would test the whole register.
            (VanyTrue, X64) if operand(0).bits() < 128 => test_as_integer(editor, inst),
            // Neither a product with a `splat` nor a signed move has a form for these.
            (Fma, Aarch64) if operand(0).is_vector() && operand(0).bits() < 128 => {
                veil::apply(editor, inst)
            }
            (Extractlane, Aarch64) if operand(0).bits() < 64 && operand(0).is_vector() => {
                veil::hide_result(editor, inst)
            }
            // It would take all of the register under a `splat` for the index.
            (Swizzle, Riscv64) => veil::apply(editor, inst),
            // It would take an extended comparison to fit in one register.
            (Bmask | SelectSpectreGuard, Riscv64) if operand(0) == I128 => {
                veil::apply(editor, inst)
            }
            // The rules for a scaled index swap it with the base, and do not limit the scale.
            (Uextend | Sextend, S390x) if target.has_mie4 && operand(0) == I32 => {
                veil::apply(editor, inst)
            }
            _ => {}
        }
    }

    #[inline]
    pub fn access(&self, editor: &mut Editor<'_>, inst: Inst) {
        let (func, op) = (editor.func(), &editor.body()[inst]);
        let back_end = editor.target().back_end;
        if !self.can_veil {
            return;
        }
        if let Form::Transfer { offset, flags, format, .. } = op.form {
            let may_overflow = offset >= FAR && !func.sized_stack_slots.is_empty();
            // From a symbol, it would become part of a comparison that only an aligned load can be.
            let may_be_sunk = (back_end, op.effect, format.ty) == (S390x, Effect::Load, I16)
                && !flags.aligned()
                && !func.global_values.is_empty();
            if may_overflow || may_be_sunk {
                veil::hide_address(editor, inst);
            }
        } else if back_end == Aarch64 {
            // Without LSE, these compare more of a register than the operand.
            use AtomicRmwOp::{Umax, Umin};
            if let (InstructionData::AtomicCas { .. }, I32)
            | (InstructionData::AtomicRmw { op: Umin | Umax, .. }, I8 | I16) =
                (func.dfg.insts[inst], func.dfg.ctrl_typevar(inst))
            {
                clear_upper_bits(editor, inst, 1);
            }
        }
    }

    /// Whether `inst` is a load that needs a `sequence_point` to keep it after the last one. Many rules
    /// take in two loads and do them in the order of the operands, which shows if the first would
    /// have trapped and the second traps otherwise, or is safe only because of the first.
    #[inline]
    pub fn may_overtake(&mut self, editor: &Editor<'_>, inst: Inst) -> bool {
        let body = editor.body();
        match (body[inst].effect, body[inst].form) {
            (Effect::Load, Form::Transfer { flags, .. }) => {
                let code = flags.trap_code();
                let is_safe = || flags.can_move() || is_in_a_slot(editor, inst);
                if code == self.last_code || (code.is_none() && is_safe()) {
                    return false;
                }
                core::mem::replace(&mut self.last_code, code).is_some()
                    && matches!(body.target().back_end, X64 | S390x)
            }
            // A store or a trap would stop a fold too, but Cranelift's mid-end may remove it.
            (Effect::Branch | Effect::Return | Effect::Call, _) => {
                self.last_code = None;
                false
            }
            _ => false,
        }
    }
}

fn is_in_a_slot(editor: &Editor<'_>, load: Inst) -> bool {
    let Transfer { address, offset, format, .. } = editor.body().transfer(load);
    let Form::Slot(slot, start) = editor.body().producer(address).form else { return false };
    let last = i64::from(editor.func().sized_stack_slots[slot].size) - i64::from(format.ty.bytes());
    (0..=last).contains(&(i64::from(start) + i64::from(offset)))
}

/// `stack_addr ss+c` becomes `stack_addr ss + c`.
fn add_separately(editor: &mut Editor<'_>, inst: Inst) {
    let Form::Slot(slot, offset) = editor.body()[inst].form else { return };
    let ty = editor.func().dfg.ctrl_typevar(inst);
    let start = editor.ins(inst).stack_addr(ty, slot, 0);
    let args = [start, editor.ins(inst).iconst(ty, i64::from(offset))];
    editor.overwrite(inst, InstructionData::Binary { opcode: Opcode::Iadd, args });
}

fn narrow_amount(editor: &mut Editor<'_>, shift: Inst) {
    let amount = editor.body().operand(&editor.body()[shift], 1);
    let low = editor.ins(shift).ireduce(I64, amount);
    editor.set_operand(shift, 1, low);
}

/// `vany_true x` becomes `x != 0`.
fn test_as_integer(editor: &mut Editor<'_>, test: Inst) {
    let vector = editor.body().operand(&editor.body()[test], 0);
    let Some(ty) = Type::int(editor.body().ty(vector).bits() as u16) else { return };
    let bits = editor.ins(test).bitcast(ty, flags::bitcast(Endianness::Little), vector);
    let (args, cond) = ([bits, editor.ins(test).iconst(ty, 0)], IntCC::NotEqual);
    editor.overwrite(test, InstructionData::IntCompare { opcode: Opcode::Icmp, args, cond });
}

/// Puts operand `index` in a register of which the rest is zero.
fn clear_upper_bits(editor: &mut Editor<'_>, inst: Inst, index: usize) {
    let operand = editor.body().operand(&editor.body()[inst], index);
    let (ty, wide) = (editor.body().ty(operand), editor.ins(inst).uextend(I64, operand));
    let hidden = editor.ins(inst).bitcast(I64, MemFlagsData::new(), wide);
    let narrow = editor.ins(inst).ireduce(ty, hidden);
    editor.set_operand(inst, index, narrow);
}
