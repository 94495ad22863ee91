//! Large functions: no limit on the number of fields, and no recursion on the size.

use crate::{checked, isa_with, loads, optimize, optimize_with, parse};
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
fn only_a_long_block_is_cut_and_only_once() {
    let joins = |count, passes: &str| {
        let mut func = fields(count, String::new);
        let options = checked().with_passes(passes.parse().unwrap());
        let stats = optimize_with(&mut func, options, &Default::default());
        assert_eq!(func.layout.blocks().count(), 1);
        stats.counters().find(|&(name, _)| name == "thread.merged-block").map_or(0, |(_, n)| n)
    };
    assert_eq!(joins(1000, "slots"), 0);
    assert_eq!(joins(3000, "slots"), 5);
    assert_eq!(joins(3000, "slots,slots,slots"), 5);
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

/// Stores a constant to word 0, and then has `count` pieces of code that each load it and store to
/// a field of their own.
fn readers(count: usize, head: &str, ending: impl Fn(usize) -> String) -> Function {
    let mut text = "function %f(i64, i32) {\nblock0(v0: i64, v1: i32):\n".to_owned();
    text += &format!("v2 = iconst.i32 7\nstore v2, v0\njump block1\nblock1:\n{head}\n");
    for block in 2..count + 2 {
        let (loaded, sum, offset) = (2 * block, 2 * block + 1, 8 * block);
        text += &format!("block{block}:\nv{loaded} = load.i32 v0\nv{sum} = iadd v{loaded}, v1\n");
        text += &format!("store v{sum}, v0+{offset}\n{}\n", ending(block));
    }
    parse(&format!("{text}block{}:\nreturn\n}}", count + 2))
}

#[test]
fn a_value_is_forwarded_past_a_thousand_loops() {
    let mut func =
        readers(1000, "jump block2", |block| format!("brif v1, block{block}, block{}", block + 1));
    assert!(optimize(&mut func).loads_removed() >= 1000);
}

#[test]
fn a_value_is_forwarded_into_a_thousand_arms_of_an_interpreter() {
    let arms: Vec<_> = (2..1002).map(|block| format!("block{block}")).collect();
    let head = format!("br_table v1, block1002, [{}]", arms.join(", "));
    let mut func = readers(1000, &head, |_| "jump block1".to_owned());
    optimize(&mut func);
    assert_eq!(loads(&func), 0);
}
