//! The dump that `OptimizingModule` writes.

use crate::{checked, jit, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, GlobalValueData, UserExternalName};
use memssa::cranelift_module::{Linkage, Module};
use memssa::{CallFacts, FunctionFacts};

#[test]
fn a_dump_has_the_names_settings_and_facts() {
    let mut func = parse(
        "function u0:0(i64) -> i64 {
            region0 = 7 \"flags\"
            gv0 = symbol %table
            fn0 = u0:0(i64) -> i64
        block0(v0: i64):
            v1 = symbol_value.i64 gv0
            v2 = load.i64 region0 v0
            v3 = load.i64 v1
            v4 = call fn0(v2)
            return v4
        }",
    );
    let table = func.declare_imported_user_function(UserExternalName::new(1, 0));
    if let Some(GlobalValueData::Symbol { name, .. }) = func.global_values.values_mut().next() {
        *name = ExternalName::User(table);
    }
    let mut module = jit(checked());
    module.record_dump();
    let callee = module.declare_function("Memcpy", Linkage::Import, &func.signature).unwrap();
    let id = module.declare_function("pkg::f", Linkage::Preemptible, &func.signature).unwrap();
    let data = module.declare_data("pkg.f", Linkage::Import, false, false).unwrap();
    module.describe_function(callee, CallFacts::default().pure());
    module.facts_mut().volatile_region(7).constant_bytes(data, 0, &[1; 8]);
    module.facts_mut().signature(func.signature.clone(), CallFacts::default().always_returns());
    let mut facts = FunctionFacts::default();
    facts.exclusive_argument(0);
    module.define_function_with_facts(id, &mut Context::for_function(func), &facts).unwrap();

    let dump = module.dump();
    for line in [
        "set opt_level=speed",
        "; memssa: %Memcpy_0 pure",
        "; memssa: %pkg_f constant bytes(0, 0101010101010101)",
        "function %pkg__f(i64) -> i64 fast {",
        "; memssa: region0 volatile",
        "; memssa: sig0 always-returns",
        "; memssa: function replaceable exclusive(0)",
        "v3 = load.i64 v1",
    ] {
        assert!(dump.lines().any(|found| found.trim() == line), "no `{line}` in\n{dump}");
    }
    let read = cranelift_reader::parse_test(&dump, Default::default()).unwrap();
    assert_eq!(read.isa_spec.unique_isa().unwrap().triple(), module.isa().triple());
}

#[test]
fn a_function_that_does_not_verify_is_a_comment() {
    let (mut module, func) = (jit(checked()), parse("function %f() -> i8 {\nblock0:\nreturn\n}"));
    module.record_dump();
    let id = module.declare_anonymous_function(&func.signature).unwrap();
    assert!(module.define_function(id, &mut Context::for_function(func)).is_err());
    assert!(module.dump().contains(";; u0:0 is left out: "), "{}", module.dump());
}
