//! Big-endian and 32-bit machines. Cranelift is built without their back ends here, so these tests
//! describe the machine to the pipeline directly.

use crate::{insts, loads, parse};
use cranelift_codegen::ir::{Endianness, Function, InstructionData, types};
use cranelift_codegen::{settings, verify_function};
use memssa_ir::{Environment, Target};
use memssa_opt::{Pipeline, Settings};

fn optimize_for(target: Target, text: &str) -> Function {
    let (mut func, module, function) = (parse(text), &Default::default(), &Default::default());
    let env = Environment { target, module, function, distinct_symbols: true };
    let settings = Settings {
        passes: &Default::default(),
        level: Default::default(),
        inlines: false,
        may_recurse: false,
        budget: 100,
        rewrite_limit: None,
        remarks: false,
        self_checks: None,
    };
    let mut pipeline = Pipeline::default();
    pipeline.optimise(&mut func, env, &settings, &mut |_| {}).unwrap();
    pipeline.finish(&mut func, env, &settings, &mut |_| {}).unwrap();
    verify_function(&func, &settings::Flags::new(settings::builder())).unwrap();
    func
}

fn returned_constant(func: &Function) -> i64 {
    let result = func.dfg.inst_args(insts(func).last().unwrap())[0];
    match func.dfg.insts[func.dfg.value_def(result).unwrap_inst()] {
        InstructionData::UnaryImm { imm, .. } => imm.bits(),
        _ => panic!("the result is no constant in {func}"),
    }
}

#[test]
fn an_access_with_no_byte_order_has_the_machines() {
    let text = "function %f(i64) -> i8 {
        block0(v0: i64):
            v1 = iconst.i32 0x11223344
            store v1, v0
            v2 = load.i8 v0+1
            return v2
        }";
    for (order, byte) in [(Endianness::Little, 0x33), (Endianness::Big, 0x22)] {
        let func = optimize_for(Target { order, ..Target::default() }, text);
        assert_eq!(returned_constant(&func), byte);
    }
}

#[test]
fn addresses_wrap_at_the_width_of_a_pointer() {
    let text = "function %f(i32) -> i32 {
        block0(v0: i32):
            v1 = iconst.i32 1
            v2 = iconst.i32 0x80000000
            v3 = iadd v0, v2
            v4 = iadd v3, v2
            store v1, v0
            store v2, v4
            v5 = load.i32 v0
            return v5
        }";
    let narrow = optimize_for(Target { pointer: types::I32, ..Target::default() }, text);
    assert_eq!(returned_constant(&narrow), 0x8000_0000);
    let wide = optimize_for(Target::default(), &text.replace("i32", "i64"));
    assert_eq!(returned_constant(&wide), 1);
}

#[test]
fn a_slot_is_promoted_on_a_32_bit_machine() {
    let text = "function %f(i64, i32) -> i32 {
            ss0 = explicit_slot 8
        block0(v0: i64, v1: i32):
            v2 = stack_addr.i32 ss0
            store notrap v0, v2
            brif v1, block1, block2
        block1:
            store notrap v1, v2+4
            jump block2
        block2:
            v3 = load.i32 notrap v2+4
            return v3
        }";
    assert_eq!(loads(&optimize_for(Target { pointer: types::I32, ..Target::default() }, text)), 0);
}
