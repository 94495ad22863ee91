//! What `OptimizingModule` learns of read-only data.

use crate::{checked, isa, jit, loads, parse};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, GlobalValueData, UserExternalName};
use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, DataId, Linkage, Module, ModuleError};
use memssa::{CallFacts, Error, FunctionFacts, Level, Optimizer, OptimizingModule};

/// Defines three words: 7, the data's own address, and 9.
fn define(module: &mut impl Module, writable: bool) -> DataId {
    let (id, mut data) = (
        module.declare_data("words", Linkage::Local, writable, false).unwrap(),
        DataDescription::new(),
    );
    data.define([7u64, 0, 9].into_iter().flat_map(u64::to_ne_bytes).collect());
    let own = module.declare_data_in_data(id, &mut data);
    data.write_data_addr(8, own, 0);
    module.define_data(id, &data).unwrap();
    id
}

/// Compiles and calls a function that loads a word of `data`. Gives its loads and its result.
fn read(module: &mut OptimizingModule<JITModule>, data: DataId, offset: u32) -> (usize, u64) {
    let mut func = parse(&format!(
        "function %f() -> i64 {{
            gv0 = symbol colocated %data
        block0:
            v0 = symbol_value.i64 gv0
            v1 = load.i64 v0+{offset}
            return v1
        }}"
    ));
    func.signature.call_conv = isa().default_call_conv();
    let own = func.declare_imported_user_function(UserExternalName::new(1, data.as_u32()));
    if let Some(GlobalValueData::Symbol { name, .. }) = func.global_values.values_mut().next() {
        *name = ExternalName::User(own);
    }
    let (id, mut ctx) =
        (module.declare_anonymous_function(&func.signature).unwrap(), Context::for_function(func));
    module.define_function(id, &mut ctx).unwrap();
    module.inner_mut().finalize_definitions().unwrap();
    // SAFETY: it was compiled with this signature.
    let function: extern "C" fn() -> u64 =
        unsafe { std::mem::transmute(module.inner().get_finalized_function(id)) };
    (loads(&ctx.func), function())
}

#[test]
fn bytes_are_known_but_for_relocations() {
    let mut module = jit(checked().with_level(Level::O2));
    let data = define(&mut module, false);
    let found = [0, 8, 16].map(|offset| read(&mut module, data, offset));
    assert_eq!(found, [(0, 7), (1, module.inner().get_finalized_data(data).0 as u64), (0, 9)]);
}

#[test]
fn nothing_is_learnt_of_writable_data_or_at_level_1_or_without_inference() {
    for (level, writable, inference) in
        [(Level::O2, true, true), (Level::O1, false, true), (Level::O2, false, false)]
    {
        let mut module = jit(checked().with_level(level).with_inference(inference));
        let data = define(&mut module, writable);
        assert_eq!(read(&mut module, data, 0), (1, 7));
        module.declare_data("words", Linkage::Preemptible, true, false).unwrap();
    }
}

#[test]
fn data_that_functions_rely_on_stays_as_it_is() {
    let mut module = jit(checked().with_level(Level::O2));
    let data = define(&mut module, false);
    for (linkage, writable) in [(Linkage::Local, true), (Linkage::Preemptible, false)] {
        assert!(matches!(
            module.declare_data("words", linkage, writable, false),
            Err(ModuleError::IncompatibleDeclaration(_))
        ));
    }
    assert_eq!(module.declare_data("words", Linkage::Export, false, false).unwrap(), data);
}

#[test]
fn a_fact_that_does_not_fit_is_an_error() {
    let func = parse(
        "function %f(i8) { \n fn0 = %g(i8) \n block0(v0: i8): \n call fn0(v0) \n return \n }",
    );
    let (callee, copies) =
        (func.dfg.ext_funcs.keys().next().unwrap(), CallFacts::default().memcpy());
    let mut misuses = [(); 3].map(|()| FunctionFacts::default());
    misuses[0].exclusive_argument(0);
    misuses[1].callee(callee, copies.clone());
    misuses[2].call(crate::inst(0), copies);
    for facts in misuses {
        let result = Optimizer::new(checked()).run_function(&mut func.clone(), &*isa(), &facts);
        assert!(matches!(result, Err(Error::InvalidFact(_))), "{facts:?}");
    }
}
