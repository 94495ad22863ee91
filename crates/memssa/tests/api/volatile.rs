//! A loop that polls a volatile flag keeps doing so, after memssa and then Cranelift at `speed`.

use crate::{checked, count, insts, isa, jit, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_module::{Linkage, Module};
use memssa::{FunctionFacts, Optimizer, Stats};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

const FLAG_REGION: u32 = 7;

/// Each of these sets a flag to 1, and returns once something else has cleared it.
const SPIN: &str = r#"function %f(i64) -> i64 {
        region0 = 7 "flag"
    block0(v0: i64):
        v1 = iconst.i32 1
        store notrap aligned region0 v1, v0
        jump block1
    block1:
        v2 = load.i32 notrap aligned region0 v0
        brif v2, block1, block2
    block2:
        return v0
    }"#;

/// The store to the counter is all that keeps Cranelift from forwarding into the poll.
const COUNTING: &str = r#"function %f(i64) -> i64 {
        ss0 = explicit_slot 8, align = 8
        region0 = 7 "flag"
    block0(v0: i64):
        v1 = iconst.i32 1
        v2 = stack_addr.i64 ss0
        store notrap v0, v2
        store notrap aligned region0 v1, v0
        jump block1
    block1:
        v3 = load.i64 notrap v2
        v4 = iadd v3, v0
        store notrap v4, v2
        v5 = load.i32 notrap aligned region0 v0
        brif v5, block1, block2
    block2:
        v6 = load.i64 notrap v2
        return v6
    }"#;

/// It tests at the top, and has a load that rotating the loop lets out.
const TESTING_FIRST: &str = r#"function %f(i64) -> i64 {
        region0 = 7 "flag"
    block0(v0: i64):
        v1 = iconst.i32 1
        store notrap aligned region0 v1, v0
        jump block1(v0)
    block1(v2: i64):
        brif v2, block2, block3
    block2:
        v3 = load.i32 v0+4
        v4 = uextend.i64 v3
        v5 = iadd v2, v4
        v6 = load.i32 notrap aligned region0 v0
        v7 = uextend.i64 v6
        v8 = imul v5, v7
        jump block1(v8)
    block3:
        return v2
    }"#;

fn accesses_to_the_flag(func: &Function) -> FunctionFacts {
    let mut facts = FunctionFacts::default();
    for inst in insts(func) {
        let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
        if flags.is_some_and(|flags| flags.alias_region().is_some()) {
            facts.volatile_access(inst);
        }
    }
    facts
}

#[test]
fn the_poll_is_still_there_after_cranelift() {
    let polls_left = |facts: &FunctionFacts| {
        let mut ctx = Context::for_function(parse(SPIN));
        Optimizer::new(checked()).run_function(&mut ctx.func, &*isa(), facts).unwrap();
        ctx.optimize(&*isa(), &mut Default::default()).unwrap();
        count(&ctx.func, |opcode| opcode == Opcode::Load)
    };
    assert_eq!(polls_left(&accesses_to_the_flag(&parse(SPIN))), 1);
    assert_eq!(polls_left(&FunctionFacts::default()), 0, "it is the fact that keeps the poll");
}

/// Compiles and runs a polling loop, with its flag declared in each of the two ways.
fn ends_when_another_thread_clears_the_flag(text: &str) -> [Stats; 2] {
    [true, false].map(|by_region| {
        let (mut module, mut ctx) = (jit(checked()), Context::for_function(parse(text)));
        let mut facts = FunctionFacts::default();
        if by_region {
            module.facts_mut().volatile_region(FLAG_REGION);
        } else {
            facts = accesses_to_the_flag(&ctx.func);
        }
        ctx.func.signature.call_conv = module.isa().default_call_conv();
        let id = module.declare_function("poll", Linkage::Local, &ctx.func.signature).unwrap();
        module.define_function_with_facts(id, &mut ctx, &facts).unwrap();
        module.inner_mut().finalize_definitions().unwrap();
        let code = module.inner().get_finalized_function(id);
        // SAFETY: it has this signature, and a `JITModule` never frees its code unless asked.
        let poll: extern "C" fn(&[AtomicU32; 2]) -> i64 = unsafe { std::mem::transmute(code) };

        let words = Arc::new([0, 0].map(AtomicU32::new));
        let ((sender, ended), polled) = (mpsc::channel(), words.clone());
        let poller = thread::spawn(move || sender.send(poll(&polled)));
        while words[0].load(SeqCst) == 0 && !poller.is_finished() {
            thread::yield_now();
        }
        // Time for a loop that reads the flag only once to do so.
        assert!(ended.recv_timeout(Duration::from_millis(50)).is_err(), "it did not wait");
        words[0].store(0, SeqCst);
        ended.recv_timeout(Duration::from_secs(60)).expect("the loop never saw the flag change");
        module.stats().clone()
    })
}

fn used(stats: &Stats, pass: &str) -> bool {
    stats.counters().any(|(name, count)| name.starts_with(pass) && count > 0)
}

#[test]
fn a_poll_ends() {
    ends_when_another_thread_clears_the_flag(SPIN);
}

#[test]
fn a_poll_ends_with_its_counter_promoted() {
    for stats in ends_when_another_thread_clears_the_flag(COUNTING) {
        assert!(used(&stats, "slots.") && stats.stores_removed() == 2, "{stats:?}");
    }
}

#[test]
fn a_poll_ends_with_its_loop_rotated() {
    for stats in ends_when_another_thread_clears_the_flag(TESTING_FIRST) {
        assert!(used(&stats, "rotate."), "{stats:?}");
    }
}
