//! What callers learn from the bodies of their callees, and when they must not.

use crate::{checked, count, isa, loads, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode};
use memssa::{Definition, FunctionFacts, Optimizer};

/// Reloads `v0` after a call that is given `v0`.
const RELOADS: &str = "function %caller(i64) -> i64 {
        fn0 = colocated %g(i64)
    block0(v0: i64):
        store v0, v0
        call fn0(v0)
        v1 = load.i64 v0
        return v1
    }";

/// Lends a slot to `%g`, and reloads it after a call that knows nothing of it.
const LENDS: &str = "function %caller(i64) -> i64 {
        ss0 = explicit_slot 8
        fn0 = colocated %g(i64)
        fn1 = %unknown()
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        call fn0(v1)
        store notrap v0, v1
        call fn1()
        v2 = load.i64 notrap v1
        return v2
    }";

/// A function of one pointer, `v0`, that may call `%g` as `fn0` and `%h` as `fn1`.
fn callee(name: &str, body: &str) -> Function {
    parse(&format!(
        "function {name}(i64) {{
            fn0 = colocated %g(i64)
            fn1 = colocated %h(i64)
        block0(v0: i64):
            v1 = iconst.i64 1
            {body}
            return
        }}"
    ))
}

fn teach(optimizer: &mut Optimizer, group: &[Function], facts: &FunctionFacts) {
    let group: Vec<_> = group.iter().map(|func| Definition::new(&func.name, func, facts)).collect();
    optimizer.infer(&group, &*isa());
}

fn taught(group: &[Function]) -> Optimizer {
    let mut optimizer = Optimizer::new(checked());
    teach(&mut optimizer, group, &FunctionFacts::default());
    optimizer
}

fn forwards(optimizer: &mut Optimizer, caller: &str) -> bool {
    let mut caller = parse(caller);
    optimizer.run_function(&mut caller, &*isa(), &FunctionFacts::default()).unwrap();
    loads(&caller) == 0
}

#[test]
fn a_load_survives_only_a_callee_that_cannot_write_it() {
    for (body, expected) in [
        ("", true),
        ("v2 = load.i64 v0", true),
        ("store v1, v0+8", true),
        ("store v1, v0+7", false),
        ("v2 = load.i64 v0+8 \n store v1, v2", false),
        ("call fn1(v1)", false),
        ("fence", false),
    ] {
        assert_eq!(forwards(&mut taught(&[callee("%g", body)]), RELOADS), expected, "{body}");
    }
}

#[test]
fn a_slot_is_lost_only_to_a_callee_that_keeps_its_address() {
    for (body, expected) in [
        ("store v1, v0", true),
        ("store v0, v1", false),
        ("v2 = iadd v0, v1 \n store v2, v1", false),
        ("call fn1(v0)", false),
    ] {
        assert_eq!(forwards(&mut taught(&[callee("%g", body)]), LENDS), expected, "{body}");
    }
}

#[test]
fn effects_go_round_a_cycle_of_calls() {
    assert!(forwards(&mut taught(&[callee("%g", "call fn0(v0)")]), RELOADS));
    let pair =
        |last| [callee("%g", "call fn1(v0)"), callee("%h", &format!("call fn0(v0)\n{last}"))];
    assert!(forwards(&mut taught(&pair("v2 = load.i64 v0")), RELOADS));
    assert!(!forwards(&mut taught(&pair("store v1, v0")), RELOADS));
    assert!(forwards(&mut taught(&pair("store v1, v0")), LENDS));
    assert!(!forwards(&mut taught(&pair("store v0, v1")), LENDS));
}

#[test]
fn a_recursive_callee_reaches_further_each_time() {
    let descends = "store v1, v0+64 \n v2 = isub v0, v1 \n call fn0(v2)";
    assert!(!forwards(&mut taught(&[callee("%g", descends)]), RELOADS));
}

#[test]
fn a_call_that_may_never_return_is_kept() {
    let empty = parse("function %g(i64) { block0(v0: i64): return }");
    for (callee, calls) in [(empty, 0), (callee("%g", "call fn0(v0)"), 1)] {
        let (mut optimizer, mut caller) = (taught(&[callee]), parse(RELOADS));
        optimizer.run_function(&mut caller, &*isa(), &FunctionFacts::default()).unwrap();
        assert_eq!(count(&caller, |opcode| opcode.is_call()), calls);
    }
}

#[test]
fn nothing_is_learnt_from_what_can_be_replaced() {
    let group = [callee("%g", "")];
    let mut optimizer = taught(&group);
    assert!(forwards(&mut optimizer, RELOADS));
    let patchable =
        RELOADS.replace("colocated %g(i64)", "colocated patchable %g(i64) preserve_all");
    let mut twin = group.clone();
    twin[0].signature.call_conv = cranelift_codegen::isa::CallConv::PreserveAll;
    assert!(forwards(&mut taught(&twin), &patchable.replace("patchable", "")));
    assert!(!forwards(&mut taught(&twin), &patchable));

    teach(&mut optimizer, &group, FunctionFacts::default().replaceable());
    assert!(!forwards(&mut optimizer, RELOADS));

    let mut optimizer = Optimizer::new(checked().with_inference(false));
    teach(&mut optimizer, &group, &FunctionFacts::default());
    assert!(!forwards(&mut optimizer, RELOADS));
}

#[test]
fn a_call_with_another_signature_learns_nothing() {
    let caller = RELOADS.replace("%g(i64)", "%g(i64, i64)").replace("fn0(v0)", "fn0(v0, v0)");
    assert!(!forwards(&mut taught(&[callee("%g", "")]), &caller));
}

/// Writes only through its argument, and has a loop into which `shield` puts a sequence point.
const SPINS: &str = "store notrap v1, v0
        jump block1(v1)
    block1(v2: i64):
        v3 = ishl v2, v1
        brif v3, block1(v3), block2
    block2:";

fn loads_left(optimizer: &mut Optimizer, caller: &str) -> usize {
    let mut func = parse(caller);
    optimizer.run_function(&mut func, &*isa(), &FunctionFacts::default()).unwrap();
    loads(&func)
}

#[test]
fn a_run_learns_from_the_function_before_it_is_finished() {
    let (mut optimizer, facts) = (Optimizer::new(checked()), FunctionFacts::default());
    let mut ctx = Context::for_function(callee("%g", SPINS));
    optimizer.run_and_learn("g", &mut ctx, &*isa(), &facts).unwrap();
    assert_eq!(count(&ctx.func, |opcode| opcode == Opcode::SequencePoint), 1);
    assert_eq!([LENDS, RELOADS].map(|caller| loads_left(&mut optimizer, caller)), [0, 1]);

    // The finished function teaches less, but nothing false.
    assert_eq!(loads_left(&mut taught(&[ctx.func]), RELOADS), 1);
}

#[test]
fn a_run_learns_nothing_from_a_replaceable_function() {
    let (mut optimizer, mut facts) = (Optimizer::new(checked()), FunctionFacts::default());
    let mut ctx = Context::for_function(callee("%g", SPINS));
    optimizer.run_and_learn("g", &mut ctx, &*isa(), facts.replaceable()).unwrap();
    assert_eq!(loads_left(&mut optimizer, LENDS), 1);
}
