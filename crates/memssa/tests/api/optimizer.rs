//! `Optimizer`: its options, its errors and its remarks.

use crate::{checked, inst, insts, isa, loads, optimize, optimize_with, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, FuncRef, MemFlagsData, Opcode, SigRef, SourceLoc, StackSlot,
    TrapCode,
};
use memssa::{CallFacts, Error, FunctionFacts, Optimizer, Options, Outcome, Passes};

const RELOAD: &str = "function %f(i64, i64) -> i64 {
    block0(v0: i64, v1: i64):
        store v1, v0
        store v0, v0+8
        v2 = load.i64 v0
        return v2
    }";

const LOOP: &str = "function %f(i64, i64) -> i64 {
        ss0 = explicit_slot 8
    block0(v0: i64, v1: i64):
        v2 = stack_addr.i64 ss0
        store notrap v1, v2
        jump block1
    block1:
        v3 = load.i64 notrap v2
        brif v3, block2, block3
    block2:
        v4 = load.i64 v0
        v5 = isub v3, v4
        store notrap v5, v2
        store v5, v0+8
        jump block1
    block3:
        v6 = load.i64 v0+8
        return v6
    }";

#[test]
fn an_optimizer_can_be_sent_to_another_thread() {
    let mut optimizer = Optimizer::default();
    let run = move || optimizer.run(&mut Context::for_function(parse(RELOAD)), &*isa());
    assert_eq!(std::thread::spawn(run).join().unwrap().unwrap().loads_removed(), 1);
}

#[test]
fn a_context_with_stale_analyses_still_compiles() {
    let mut ctx = Context::for_function(parse(
        "function %f(i64) -> i64 {
        block0(v0: i64):
            v1 = iconst.i64 0
            store v1, v0
            v2 = load.i64 v0
            brif v2, block1, block2
        block1:
            jump block2
        block2:
            return v0
        }",
    ));
    ctx.flowgraph();
    Optimizer::default().run(&mut ctx, &*isa()).unwrap();
    assert!(ctx.func.layout.blocks().count() < 3);
    ctx.compile(&*isa(), &mut Default::default()).unwrap();
}

#[test]
fn clobber_queries_drive_gvn() {
    let (mut func, none) = (parse(RELOAD), FunctionFacts::default());
    let stats = optimize_with(&mut func, checked().with_budget(0), &none);
    assert!(stats.clobber_queries() > 0);
    assert_eq!((stats.loads_removed(), loads(&func)), (0, 1), "every walk gives up");

    let mut func = parse(RELOAD);
    let stats = optimize(&mut func);
    assert!(stats.clobber_queries() > 0);
    assert_eq!((stats.loads_removed(), loads(&func)), (1, 0));
}

#[test]
fn a_reused_optimizer_gives_what_a_new_one_does() {
    let mut reused = Optimizer::new(checked());
    for text in [LOOP, RELOAD, LOOP, LOOP] {
        let (mut warm, mut cold) = (parse(text), parse(text));
        let stats = reused.run_function(&mut warm, &*isa(), &Default::default()).unwrap();
        assert_eq!(stats, optimize(&mut cold));
        assert_eq!(warm.to_string(), cold.to_string());
    }
}

#[test]
fn the_output_can_be_optimised_again() {
    let mut func = parse(LOOP);
    optimize(&mut func);
    let left = loads(&func);
    optimize(&mut func);
    assert!(loads(&func) <= left, "{func}");
    Context::for_function(func).compile(&*isa(), &mut Default::default()).unwrap();
}

#[test]
fn the_rewrite_limit_is_kept() {
    let all = optimize(&mut parse(LOOP)).rewrites();
    assert!(all > 0);
    for limit in 0..=all {
        let options = checked().with_rewrite_limit(Some(limit));
        let made = optimize_with(&mut parse(LOOP), options, &Default::default()).rewrites();
        assert!(made <= limit, "{made} rewrites with a limit of {limit}");
    }
}

#[test]
fn lists_of_passes_are_read_and_written() {
    for list in ["none", "gvn,shield", &Passes::default().to_string()] {
        assert_eq!(list.parse::<Passes>().unwrap().to_string(), list);
    }
    assert_eq!(Passes::default().names().last(), Some("shield"));
    let error = "gvn,gnv".parse::<Passes>().unwrap_err().to_string();
    assert!(error.contains("`gnv`") && error.contains("shield"), "{error}");

    let mut func = parse(LOOP);
    optimize_with(&mut func, checked().with_passes("none".parse().unwrap()), &Default::default());
    assert_eq!(func, parse(LOOP));
}

#[test]
fn an_invalid_function_is_refused_unchanged() {
    let invalid = parse(&RELOAD.replace("load.i64", "load.i32"));
    let mut func = invalid.clone();
    let result = Optimizer::default().run_function(&mut func, &*isa(), &Default::default());
    assert!(matches!(result, Err(Error::InvalidFunction(_))), "{result:?}");
    assert_eq!(func, invalid);
}

#[test]
fn a_fact_about_what_the_function_lacks_is_refused() {
    let (new, pure) = (FunctionFacts::default, || CallFacts::default().pure());
    for (facts, expected) in [
        (new().callee(FuncRef::from_u32(0), pure()), "fn0 is not a callee"),
        (new().signature(SigRef::from_u32(0), pure()), "sig0 is not a signature"),
        (new().volatile_region(AliasRegion::from_u32(0)), "region0 is not a region"),
        (new().exposed_slot(StackSlot::from_u32(0)), "ss0 is not a slot"),
        (new().call(inst(0), pure()), "inst0 is not a call"),
        (new().call(inst(9), pure()), "inst9 is not a call"),
        (new().volatile_access(inst(3)), "inst3 is not a memory access"),
    ] {
        let mut func = parse(RELOAD);
        let error = Optimizer::default().run_function(&mut func, &*isa(), facts).unwrap_err();
        assert!(matches!(&error, Error::InvalidFact(cause) if cause.contains(expected)), "{error}");
        assert_eq!(func, parse(RELOAD));
    }
}

const LOCATED: &str = "function %f(i64, i64) -> i64, i64 {
        fn0 = %g()
    block0(v0: i64, v1: i64):
        @0010 store v1, v0
        @0020 v2 = load.i64 v0
        @0030 call fn0()
        @0040 v3 = load.i64 v0
        @0050 return v2, v3
    }";

#[test]
fn remarks_say_what_removed_or_blocked_each_access() {
    let mut optimizer = Optimizer::new(checked().with_remarks(true));
    optimizer.run(&mut Context::for_function(parse(LOCATED)), &*isa()).unwrap();
    let [store, forwarded, reload] = optimizer.remarks() else { panic!("there are three") };
    assert_eq!((store.inst, store.srcloc), (inst(0), SourceLoc::new(0x10)));
    assert_eq!((reload.inst, reload.srcloc), (inst(3), SourceLoc::new(0x40)));
    assert!(matches!(forwarded.outcome, Outcome::Removed { rewrite: "gvn.forwarded-load", .. }));
    for remark in [store, reload] {
        let Outcome::Kept { blocker, .. } = remark.outcome else { panic!("{remark:?}") };
        assert_eq!(blocker, Some((inst(2), SourceLoc::new(0x30))));
    }

    optimizer.set_options(Options::default());
    optimizer.run(&mut Context::for_function(parse(LOCATED)), &*isa()).unwrap();
    assert_eq!(optimizer.remarks(), []);
}

#[test]
fn remarks_match_the_output_and_do_not_change_it() {
    let (mut quiet, mut func) = (parse(LOOP), parse(LOOP));
    let mut optimizer = Optimizer::new(checked().with_remarks(true));
    let stats = optimizer.run_function(&mut func, &*isa(), &Default::default()).unwrap();
    assert_eq!((stats, func.to_string()), (optimize(&mut quiet), quiet.to_string()));
    assert_eq!(optimizer.remarks().len(), 6);
    for remark in optimizer.remarks().iter().filter(|r| matches!(r.outcome, Outcome::Kept { .. })) {
        assert!(insts(&func).any(|inst| inst == remark.inst), "{remark:?}");
    }
}

#[test]
fn remarks_name_the_rewrite_that_merged_or_split_an_access() {
    let copies = "function %f(i64, i64) -> f32 {
        ss0 = explicit_slot 8
    block0(v0: i64, v1: i64):
        v2 = load.i32 notrap v0
        v3 = load.i32 notrap v0+4
        store notrap v2, v1
        store notrap v3, v1+4
        v4 = load.i64 notrap v0+8
        v5 = stack_addr.i64 ss0
        store notrap v4, v5
        v6 = load.f32 notrap v5+4
        return v6
    }";
    let mut optimizer = Optimizer::new(checked().with_remarks(true));
    optimizer.run(&mut Context::for_function(parse(copies)), &*isa()).unwrap();
    let rewrites = optimizer.remarks().iter().map(|remark| match remark.outcome {
        Outcome::Removed { rewrite, .. } => rewrite,
        _ => "kept",
    });
    let expected = [&["widen.copy"; 4][..], &["slots.split-word"; 2], &["slots.load"]].concat();
    assert_eq!(rewrites.collect::<Vec<_>>(), expected);
}

#[test]
fn passes_can_be_collected_and_say_whether_they_are_shielded() {
    use memssa::{Pass, Passes};
    let passes = Passes::from_iter([Pass::Gvn, Pass::Shield]);
    assert_eq!(Ok(&passes), "gvn,shield".parse().as_ref());
    assert!(passes.is_shielded() && !Passes::from_iter([Pass::Shield, Pass::Gvn]).is_shielded());
    assert_eq!(Passes::default().iter().collect::<Passes>(), Passes::default());
}

#[test]
fn a_context_can_be_run_with_facts() {
    let text = "function %f(i64) {\nblock0(v0: i64):\nv1 = load.i8 notrap v0\nreturn\n}";
    let (mut ctx, mut facts) =
        (cranelift_codegen::Context::for_function(parse(text)), FunctionFacts::default());
    facts.volatile_access(crate::inst(0));
    Optimizer::default().run_with_facts(&mut ctx, &*isa(), &facts).unwrap();
    assert_eq!(crate::loads(&ctx.func), 1);
}

#[test]
fn what_is_learnt_can_be_read_and_forgotten_and_an_invalid_function_teaches_nothing() {
    let text = "function %f(i64) -> i8 {\nblock0(v0: i64):\nv1 = load.i8 notrap v0\nreturn v1\n}";
    let [valid, invalid] = [text, &text.replace("return v1", "return")].map(parse);
    let (mut module, facts) = (crate::jit(Options::default()), FunctionFacts::default());
    let define = |func| [memssa::Definition::new("f", func, &facts)];
    let refusal = module.optimizer_mut().try_infer(&define(&invalid), &*isa());
    assert!(matches!(refusal, Err(memssa::Error::InvalidFunction(_))));
    assert_eq!(module.facts().learnt("f"), None);

    module.optimizer_mut().try_infer(&define(&valid), &*isa()).unwrap();
    let learnt = module.optimizer().facts().learnt("f").unwrap();
    assert!(learnt.may_read() && learnt.always_returns());
    assert!(!learnt.may_write() && !learnt.may_keep(0) && !learnt.has_body());
    assert_eq!(module.facts_mut().forget("f").learnt("f"), None);
}

#[test]
fn only_a_warning_about_a_signature_holds_for_its_packed_form() {
    let optimised = |facts: CallFacts| {
        let with = |last: &str| {
            parse(&format!(
                "function %f(i128, i8) -> i8 {{
                    ss0 = explicit_slot 1
                    fn0 = %g(i128, i128, i128, i128, {last}) apple_aarch64
                block0(v0: i128, v1: i8):
                    v2 = stack_addr.i64 ss0
                    store notrap v1, v2
                    call fn0(v0, v0, v0, v0, v1)
                    v3 = load.i8 notrap v2
                    return v3
                }}"
            ))
        };
        let (mut func, mut optimizer) = (with("i8"), Optimizer::new(checked()));
        let signature = with("i8 sext").dfg.signatures.values().next().unwrap().clone();
        optimizer.facts_mut().signature(signature, facts);
        optimizer.run_function(&mut func, &*isa(), &Default::default()).unwrap();
        (crate::count(&func, |opcode| opcode.is_call()), loads(&func))
    };
    assert_eq!(optimised(CallFacts::default().pure().always_returns()), (1, 0));
    assert_eq!(optimised(CallFacts::default().returns_twice()), (1, 1));
}

#[test]
fn a_function_with_no_room_for_more_flags_is_still_shielded() {
    let mut func = parse(
        "function %f(i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i64):
            v1 = load.i64 notrap aligned readonly can_move v0+0x4000_0000
            v2 = bitcast.i64 v1
            v3 = bitcast.i64 little v2
            return v3
        }",
    );
    'full: for user_id in 0.. {
        let region = AliasRegionData { user_id, description: "filler".into() };
        let region = Some(func.dfg.alias_regions.insert(region));
        for code in (1..=200).map(TrapCode::user) {
            let flags = MemFlagsData::new().with_trap_code(code).with_alias_region(region);
            if func.dfg.mem_flags.insert(flags).is_err() {
                break 'full;
            }
        }
    }
    optimize(&mut func);
    assert_eq!(crate::count(&func, |opcode| opcode == Opcode::SequencePoint), 2);
}
