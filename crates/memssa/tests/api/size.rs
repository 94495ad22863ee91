//! Large functions: no limit on the number of fields, and no recursion on the size.

use crate::{isa_with, loads, optimize, parse};
use cranelift_codegen::ir::Function;
use memssa::Optimizer;

/// Stores a constant to each field of one object, and then adds them all up. `between` is called
/// for what goes before each step.
fn fields(count: usize, mut between: impl FnMut() -> String) -> Function {
    let mut text = "function %f(i64, i64) -> i64 {\nblock0(v0: i64, v1: i64):\n".to_owned();
    for field in 0..count {
        let (constant, offset) = (2 + 3 * field, 8 * field);
        text += &between();
        text += &format!("v{constant} = iconst.i64 {field}\nstore v{constant}, v0+{offset}\n");
    }
    for field in 0..count {
        let (sum, loaded, offset) = (1 + 3 * field, 3 + 3 * field, 8 * field);
        text += &between();
        text += &format!("v{loaded} = load.i64 v0+{offset}\n");
        text += &format!("v{} = iadd.i64 v{sum}, v{loaded}\n", sum + 3);
    }
    parse(&format!("{text}return v{}\n}}", 1 + 3 * count))
}

fn optimize_on_a_small_stack(mut func: Function) -> Function {
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
        let isa = isa_with(&[("enable_verifier", "false")]);
        Optimizer::default().run_function(&mut func, &*isa, &Default::default()).unwrap();
        func
    });
    thread.unwrap().join().unwrap()
}

#[test]
fn a_thousand_fields_are_all_forwarded() {
    let mut func = fields(1000, String::new);
    assert_eq!(optimize(&mut func).loads_removed(), 1000);
    assert_eq!(loads(&func), 0);
}

#[test]
fn one_block_of_200_000_instructions_needs_little_stack() {
    let func = fields(50_000, String::new);
    assert!(func.dfg.num_insts() >= 200_000);
    assert_eq!(loads(&optimize_on_a_small_stack(func)), 0);
}

#[test]
fn a_chain_of_50_000_blocks_needs_little_stack() {
    let mut block = 0;
    let func = fields(33_334, || {
        block += 1;
        format!("jump block{block}\nblock{block}:\n")
    });
    assert!(func.dfg.num_insts() >= 200_000 && func.dfg.num_blocks() >= 50_000);
    assert_eq!(loads(&optimize_on_a_small_stack(func)), 0);
}
