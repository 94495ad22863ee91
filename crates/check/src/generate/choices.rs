//! Branches that the back end can do without.

use super::body::Body;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Value};

impl Body<'_, '_, '_> {
    /// Goes to `yes` if `x` compares so with `y`, by that test or by its opposite.
    fn branch_either_way(&mut self, condition: IntCC, [x, y]: [Value; 2], [yes, no]: [Block; 2]) {
        let (condition, yes, no) =
            self.dice.pick(&[(condition, yes, no), (condition.complement(), no, yes)]);
        let tested = self.b.ins().icmp(condition, x, y);
        self.b.ins().brif(tested, yes, &[], no, &[]);
    }

    pub fn branch_to_a_trap(&mut self) {
        if !self.powers.stops {
            return;
        }
        let operands = [self.masked(I32, 7), self.integer(I32, 3)];
        let ([trap, next], code) = ([(); 2].map(|()| self.b.create_block()), self.trap_code());
        self.branch_either_way(IntCC::Equal, operands, [trap, next]);
        self.b.switch_to_block(trap);
        self.b.ins().trap(code);
        self.b.switch_to_block(next);
    }

    /// A table of three entries, behind a test that lets just those through, or nearly.
    pub fn switch_behind_a_test(&mut self) {
        let ty = self.dice.pick(&[I8, I32]);
        let (index, limit) = (self.masked(ty, 7), self.dice.pick(&[2, 3, 3, 4]));
        let limit = self.integer(ty, limit);
        let condition = self.dice.pick(&[IntCC::UnsignedLessThan, IntCC::UnsignedLessThanOrEqual]);
        let [table, outside, join] = [(); 3].map(|()| self.b.create_block());
        let cases = [0, 1, 2, 3, 4].map(|case| self.integer(I32, case).into());
        self.branch_either_way(condition, [index, limit], [table, outside]);
        self.b.switch_to_block(outside);
        self.b.ins().jump(join, &[cases[4]]);

        self.b.switch_to_block(table);
        let index = if ty == I32 { index } else { self.b.ins().uextend(I32, index) };
        let calls = cases.map(|case| self.b.func.dfg.block_call(join, &[case]));
        let entries = self.b.create_jump_table(JumpTableData::new(calls[3], &calls[..3]));
        self.b.ins().br_table(index, entries);
        let case = self.b.append_block_param(join, I32);
        self.b.switch_to_block(join);
        self.observe(case);
    }

    /// The lesser or the greater of two floats, which may be NaNs or zeros of either sign.
    pub fn choose_a_float(&mut self) {
        use FloatCC::*;
        let ty = self.dice.pick(&[F32, F64]);
        let [x, y] = [(); 2].map(|()| self.value(ty));
        let condition = self.dice.pick(&[LessThan, GreaterThan, LessThanOrEqual, Equal]);
        let condition = self.dice.pick(&[condition, condition.complement()]);
        let tested = self.b.ins().fcmp(condition, x, y);
        let [yes, no] = self.dice.pick(&[[x, y], [y, x]]);
        let [arm, join] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(tested, arm, &[], join, &[no.into()]);
        self.b.switch_to_block(arm);
        self.b.ins().jump(join, &[yes.into()]);
        let chosen = self.b.append_block_param(join, ty);
        self.b.switch_to_block(join);
        self.observe(chosen);
    }
}
