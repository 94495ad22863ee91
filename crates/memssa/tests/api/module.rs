//! `OptimizingModule`, round a JIT and round an object file.

use crate::{checked, inst, isa, jit, parse};
use cranelift_codegen::ir::{Function, Signature, UserFuncName};
use cranelift_codegen::{CodegenError, Context};
use cranelift_module::{DataDescription, FuncId, Linkage, Module, ModuleError, ModuleResult};
use cranelift_object::{ObjectBuilder, ObjectModule};
use memssa::{CallFacts, Error, FunctionFacts, OptimizingModule};

const READS: &str = "function %f(i64) -> i64 {
    block0(v0: i64):
        v1 = load.i64 v0
        return v1
    }";

const WRITES: &str = "function %f(i64) -> i64 {
    block0(v0: i64):
        v1 = iconst.i64 100
        store v1, v0
        return v1
    }";

/// Stores 1, calls the module's first function, and adds its result to what is there then.
const CALLER: &str = "function %f(i64) -> i64 {
        fn0 = colocated u0:0(i64) -> i64
    block0(v0: i64):
        v1 = iconst.i64 1
        store v1, v0
        v2 = call fn0(v0)
        v3 = load.i64 v0
        v4 = iadd v2, v3
        return v4
    }";

/// As a frontend would build it: with the host's calling convention, and no name.
fn function(text: &str) -> Function {
    let mut func = parse(text);
    func.name = UserFuncName::default();
    func.signature = signature();
    func.dfg.signatures.values_mut().for_each(|callee| *callee = signature());
    func
}

fn signature() -> Signature {
    Signature { call_conv: isa().default_call_conv(), ..parse(READS).stencil.signature }
}

fn declare(module: &mut impl Module, name: &str, linkage: Linkage) -> FuncId {
    module.declare_function(name, linkage, &signature()).unwrap()
}

#[expect(clippy::result_large_err)]
fn define(module: &mut impl Module, id: FuncId, text: &str) -> ModuleResult<()> {
    module.define_function(id, &mut Context::for_function(function(text)))
}

/// Defines the caller, and says whether its load went.
fn forwards(module: &mut OptimizingModule<impl Module>) -> bool {
    let (id, before) = (module.declare_anonymous_function(&signature()), module.stats().clone());
    define(module, id.unwrap(), CALLER).unwrap();
    module.stats().loads_removed() > before.loads_removed()
}

fn object() -> OptimizingModule<ObjectModule> {
    let builder = ObjectBuilder::new(isa(), "test", cranelift_module::default_libcall_names());
    OptimizingModule::with_options(ObjectModule::new(builder.unwrap()), checked())
}

#[test]
fn compiled_callers_see_what_their_callees_do() {
    for (callee, removed, result) in [(READS, 1, 2), (WRITES, 0, 200)] {
        let mut module = jit(checked());
        let ids =
            ["callee", "other", "caller"].map(|name| declare(&mut module, name, Linkage::Local));
        for (id, text) in ids.into_iter().zip([callee, READS, CALLER]) {
            define(&mut module, id, text).unwrap();
        }
        module.inner_mut().finalize_definitions().unwrap();
        let code = module.inner().get_finalized_function(ids[2]);
        // SAFETY: it was compiled with this signature.
        let caller: extern "C" fn(&mut i64) -> i64 = unsafe { std::mem::transmute(code) };
        assert_eq!((module.stats().loads_removed(), caller(&mut 0)), (removed, result));
    }
}

#[test]
fn an_object_module_comes_back_with_its_code_and_data() {
    let mut module = object();
    let id = declare(&mut module, "callee", Linkage::Export);
    let mut ctx = Context::for_function(function(READS));
    module.define_function_with_control_plane(id, &mut ctx, &mut Default::default()).unwrap();
    assert!(forwards(&mut module) && forwards(&mut module));
    assert_eq!(module.stats().loads_removed(), 2);

    let mut data = DataDescription::new();
    data.define(b"some data".as_slice().into());
    let id = module.declare_data("data", Linkage::Export, false, false).unwrap();
    module.define_data(id, &data).unwrap();
    let bytes = module.into_inner().finish().emit().unwrap();
    for part in [ctx.compiled_code().unwrap().code_buffer(), b"callee", b"some data"] {
        assert!(bytes.windows(part.len()).any(|window| window == part));
    }
}

#[test]
fn only_final_definitions_teach_their_callers() {
    let learns = |linkage, options, facts: &FunctionFacts| {
        let mut module = object();
        module.set_options(options);
        let id = declare(&mut module, "callee", linkage);
        let ctx = &mut Context::for_function(function(READS));
        module.define_function_with_facts(id, ctx, facts).unwrap();
        forwards(&mut module)
    };
    let none = &FunctionFacts::default();
    for linkage in [Linkage::Local, Linkage::Hidden, Linkage::Export] {
        assert!(learns(linkage, checked(), none));
    }
    assert!(!learns(Linkage::Preemptible, checked(), none));
    assert!(!learns(Linkage::Local, checked().with_inference(false), none));
    assert!(!learns(Linkage::Local, checked(), FunctionFacts::default().replaceable()));
}

#[test]
fn an_import_is_known_by_its_facts() {
    let mut module = object();
    let id = declare(&mut module, "callee", Linkage::Import);
    assert!(matches!(define(&mut module, id, READS), Err(ModuleError::InvalidImportDefinition(_))));
    assert!(!forwards(&mut module));
    module.describe_function(id, CallFacts::default().only_reads());
    assert!(forwards(&mut module));
}

#[test]
fn a_definition_that_fails_teaches_nothing() {
    let mut module = object();
    let id = declare(&mut module, "callee", Linkage::Local);
    module.define_function_bytes(id, 16, &[0; 16], &[]).unwrap();
    let reloads = READS.replace("return v1", "v2 = load.i64 v0 \n return v2");
    assert!(matches!(define(&mut module, id, &reloads), Err(ModuleError::DuplicateDefinition(_))));
    assert_eq!(module.stats().rewrites(), 0);
    assert!(!forwards(&mut module));
}

#[test]
fn a_function_that_callers_rely_on_stays_as_it_is() {
    let mut module = object();
    let id = declare(&mut module, "callee", Linkage::Local);
    define(&mut module, id, READS).unwrap();
    for result in [define(&mut module, id, WRITES), module.define_function_bytes(id, 1, &[0], &[])]
    {
        assert!(matches!(result, Err(ModuleError::DuplicateDefinition(name)) if name == "callee"));
    }
    let weakened = module.declare_function("callee", Linkage::Preemptible, &signature());
    assert!(matches!(weakened, Err(ModuleError::IncompatibleDeclaration(_))));
    assert_eq!(declare(&mut module, "callee", Linkage::Import), id);
    assert!(forwards(&mut module));
}

#[test]
fn errors_come_as_a_module_gives_them() {
    let mut module = jit(checked());
    let id = declare(&mut module, "f", Linkage::Local);
    let result = define(&mut module, id, &READS.replace("load.i64", "load.i32"));
    assert!(matches!(result, Err(ModuleError::Compilation(CodegenError::Verifier(_)))));

    let ctx = &mut Context::for_function(function(READS));
    let facts = FunctionFacts::default().volatile_access(inst(1)).clone();
    let Err(ModuleError::Backend(error)) = module.define_function_with_facts(id, ctx, &facts)
    else {
        panic!("a return is not an access")
    };
    assert!(matches!(error.downcast_ref(), Some(Error::InvalidFact(_))));

    module.set_options(module.options().clone().with_remarks(true));
    module.define_function(id, ctx).unwrap();
    assert_eq!(module.remarks().len(), 1);
}
