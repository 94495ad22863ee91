//! Inlining through each way in. Which calls go is tested in `filetests/inline/`.

use crate::{checked, count, isa, jit, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Opcode, RelSourceLoc, UserExternalName, ValueLabel,
    ValueLabelAssignments, ValueLabelStart,
};
use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, FuncId, Linkage, Module};
use memssa::{FunctionFacts, Level, Optimizer, OptimizingModule};

/// Divides its argument by the word in the symbol `gv0`.
const DIVIDES: &str = "function %f(i64) -> i64 {
        gv0 = symbol colocated %data
    block0(v0: i64):
        v1 = symbol_value.i64 gv0
        v2 = load.i64 notrap v1
        @0040 v3 = udiv v0, v2
        return v3
    }";

/// Adds the word in `gv0` to what the module's first function gives.
const ADDS: &str = "function %f(i64) -> i64 {
        gv0 = symbol colocated %data
        fn0 = colocated u0:0(i64) -> i64
    block0(v0: i64):
        @0080 v1 = call fn0(v0)
        v2 = symbol_value.i64 gv0
        v3 = load.i64 notrap v2
        v4 = iadd v1, v3
        return v4
    }";

/// Declares `text` as a function whose `gv0` is new data that holds `word`.
fn declare(
    module: &mut impl Module,
    text: &str,
    linkage: Linkage,
    word: i64,
) -> (FuncId, Function) {
    let mut func = parse(text);
    func.signature.call_conv = isa().default_call_conv();
    let signature = func.signature.clone();
    func.dfg.signatures.values_mut().for_each(|callee| *callee = signature.clone());

    let (data, mut description) =
        (module.declare_anonymous_data(true, false).unwrap(), DataDescription::new());
    description.define(word.to_ne_bytes().into());
    module.define_data(data, &description).unwrap();
    let own = func.declare_imported_user_function(UserExternalName::new(1, data.as_u32()));
    if let Some(GlobalValueData::Symbol { name, .. }) = func.global_values.values_mut().next() {
        *name = ExternalName::User(own);
    }
    (module.declare_function(&format!("f{word}"), linkage, &signature).unwrap(), func)
}

fn call(module: &mut OptimizingModule<JITModule>, id: FuncId, argument: i64) -> i64 {
    module.inner_mut().finalize_definitions().unwrap();
    let code = module.inner().get_finalized_function(id);
    // SAFETY: every function here has this signature.
    let function: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(code) };
    function(argument)
}

fn calls(func: &Function) -> usize {
    count(func, Opcode::is_call)
}

#[test]
fn an_inlined_callee_reads_its_own_data_and_traps_in_its_own_place() {
    let mut module = jit(checked().with_level(Level::O2));
    let (callee, divides) = declare(&mut module, DIVIDES, Linkage::Local, 7);
    let (caller, adds) = declare(&mut module, ADDS, Linkage::Local, 1000);
    module.define_function(callee, &mut Context::for_function(divides)).unwrap();
    let mut ctx = Context::for_function(adds);
    module.define_function(caller, &mut ctx).unwrap();
    assert_eq!((calls(&ctx.func), call(&mut module, caller, 42)), (0, 1006));

    let code = &ctx.compiled_code().unwrap().buffer;
    let [trap] = code.traps() else { panic!("only the division can trap") };
    let places = code.get_srclocs_sorted().iter();
    let mut places = places.filter(|place| (place.start..place.end).contains(&trap.offset));
    // Its type differs between Cranelift's lines.
    let location = format!("{:?}", places.next().unwrap().loc);
    assert!(location.ends_with(&format!("SourceLoc({})", 0x40)), "{location}");
}

#[test]
fn only_a_final_definition_is_inlined_and_only_from_level_2() {
    let calls_left = |level, linkage, inference| {
        let mut module = jit(checked().with_level(level).with_inference(inference));
        let (callee, divides) = declare(&mut module, DIVIDES, linkage, 7);
        let (caller, adds) = declare(&mut module, ADDS, Linkage::Local, 1000);
        module.define_function(callee, &mut Context::for_function(divides)).unwrap();
        let mut ctx = Context::for_function(adds);
        module.define_function(caller, &mut ctx).unwrap();
        calls(&ctx.func)
    };
    assert_eq!(calls_left(Level::O3, Linkage::Export, true), 0);
    assert_eq!(calls_left(Level::O1, Linkage::Export, true), 1);
    assert_eq!(calls_left(Level::O3, Linkage::Preemptible, true), 1);
    assert_eq!(calls_left(Level::O3, Linkage::Export, false), 1);
}

#[test]
fn functions_defined_together_go_callees_first() {
    let mut module = jit(checked().with_level(Level::O2));
    let callee = declare(&mut module, DIVIDES, Linkage::Local, 7);
    let caller = declare(&mut module, ADDS, Linkage::Local, 1000);
    let id = caller.0;
    module.define_functions([caller, callee]).unwrap();
    let inlined = module.stats().counters().find(|counter| counter.0 == "inline.call");
    assert_eq!(inlined, Some(("inline.call", 1)));
    assert_eq!(call(&mut module, id, 42), 1006);
}

#[test]
fn run_inlines_what_was_learnt_with_its_labels_and_learns_nothing() {
    let (mut optimizer, isa) = (Optimizer::new(checked().with_level(Level::O2)), isa());
    let context = |text| {
        let mut ctx = Context::for_function(parse(text));
        ctx.func.collect_debug_info();
        ctx
    };
    let optimised_caller = |optimizer: &mut Optimizer| {
        let mut ctx = context(ADDS);
        optimizer.run(&mut ctx, &*isa).unwrap();
        ctx.func
    };
    let mut callee = context(DIVIDES);
    callee.func.name = cranelift_codegen::ir::UserFuncName::user(0, 0);
    let start = ValueLabelStart { from: RelSourceLoc::new(0), label: ValueLabel::from_u32(9) };
    let labels = callee.func.dfg.values_labels.as_mut().unwrap();
    labels.insert(crate::v(3), ValueLabelAssignments::Starts(vec![start]));

    optimizer.run(&mut Context::for_function(callee.func.clone()), &*isa).unwrap();
    assert_eq!(calls(&optimised_caller(&mut optimizer)), 1);

    optimizer
        .run_and_learn(UserExternalName::new(0, 0), &mut callee, &*isa, &FunctionFacts::default())
        .unwrap();
    let caller = optimised_caller(&mut optimizer);
    assert_eq!(calls(&caller), 0);
    let labelled =
        caller.dfg.values_labels.iter().flatten().map(|(&value, _)| caller.dfg.value_def(value));
    let opcodes: Vec<_> =
        labelled.map(|def| caller.dfg.insts[def.unwrap_inst()].opcode()).collect();
    assert_eq!(opcodes, [Opcode::Udiv]);
}

#[test]
fn a_recursive_caller_takes_no_large_frame_whatever_name_it_bears() {
    let leaf = "function %f(i64) -> i64 {
            ss0 = explicit_slot 900
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iadd v1, v0
            istore8 notrap v0, v2
            v3 = load.i64 notrap v1
            return v3
        }";
    let caller = |next: u32| {
        format!(
            "function %f(i64) -> i64 {{
                fn0 = u0:0(i64) -> i64
                fn1 = u0:{next}(i64) -> i64
            block0(v0: i64):
                v1 = call fn0(v0)
                v2 = call fn1(v1)
                return v2
            }}"
        )
    };
    let inlined = |linkage, callees: &[u32]| {
        let mut module = jit(checked().with_level(Level::O3));
        let mut group = vec![declare(&mut module, leaf, Linkage::Local, 0)];
        for (word, &next) in (1..).zip(callees) {
            group.push(declare(&mut module, &caller(next), linkage, word));
        }
        module.define_functions(group).unwrap();
        module.stats().counters().find(|counter| counter.0 == "inline.call").unwrap().1
    };
    assert_ne!(inlined(Linkage::Local, &[0]), 0, "without recursion it is taken");
    assert_eq!(inlined(Linkage::Local, &[2, 1]), 0);
    assert_eq!(inlined(Linkage::Preemptible, &[1]), 0);
}
