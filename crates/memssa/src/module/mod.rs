//! A `cranelift_module::Module` that optimises each function on its way to another.

#![expect(clippy::result_large_err, reason = "`Module` fixes the error type")]

mod data;
mod dump;
mod group;

use crate::optimizer::Naming;
use crate::{CallFacts, Error, Facts, FunctionFacts, Optimizer, Options, Remark, Stats};
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_codegen::{CodegenError, Context};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};
pub use group::ModuleFunction;
use memssa_ir::facts::{NameRef, bodies_mut, function_tables};

/// Wraps any [`Module`], JIT or object, and optimises each function before the inner module
/// compiles it. The [crate's documentation](crate) has an example.
///
/// It dereferences to the inner module, for methods such as `finalize_definitions`. Code that is
/// handed a `&mut M` in that way defines functions behind the optimiser's back.
///
/// # Inference
///
/// Callers learn what a function reads, writes and keeps if it was defined before them, and at a
/// higher [`Level`](crate::Level) may inline it. So define callees first, or all together with
/// [`define_functions`](Self::define_functions).
///
/// Nothing is learnt from a function that is [`Linkage::Preemptible`],
/// [replaceable](FunctionFacts::replaceable), defined as bytes or defined through
/// [`inner_mut`](Self::inner_mut), nor with [inference off](Options::with_inference).
///
/// Callers rely on what was learnt, so such a function must stay as it is. Defining it again is a
/// [`ModuleError::DuplicateDefinition`] even if the inner module would allow it, and declaring it
/// preemptible is a [`ModuleError::IncompatibleDeclaration`].
///
/// From [`O2`](crate::Level::O2), data that is defined through it is taken to be
/// [constant](Facts::constant) if it is read-only, final and not thread-local. Declaring that
/// writable or preemptible afterwards is the same error.
///
/// # Errors
///
/// A function that does not verify gives the same [`ModuleError::Compilation`] as it does without
/// memssa. Any other [`Error`] comes inside a [`ModuleError::Backend`]. A definition that fails
/// teaches nothing and adds nothing to the [statistics](Self::stats).
pub struct OptimizingModule<M> {
    inner: M,
    optimizer: Optimizer,
    stats: Stats,
    /// The functions whose bodies callers may rely on.
    learnt: EntitySet<FuncId>,
    /// The functions that are declared here and not imported, and those that have been defined.
    declared: EntitySet<FuncId>,
    defined: EntitySet<FuncId>,
    /// The data whose bytes functions may rely on.
    constants: EntitySet<DataId>,
    /// Each function as it was given, if a dump is being recorded.
    recorded: Option<Vec<ModuleFunction>>,
}

impl<M: Module> OptimizingModule<M> {
    /// Wraps `inner`, with the default options.
    pub fn new(inner: M) -> Self {
        Self::with_options(inner, Options::default())
    }

    /// Wraps `inner`, with these options.
    pub fn with_options(inner: M, options: Options) -> Self {
        let optimizer = Optimizer::new(options);
        let [learnt, declared, defined] = Default::default();
        Self {
            inner,
            optimizer,
            stats: Stats::default(),
            learnt,
            declared,
            defined,
            constants: EntitySet::new(),
            recorded: None,
        }
    }

    /// The wrapped module.
    pub fn inner(&self) -> &M {
        &self.inner
    }

    /// The wrapped module, for methods of its own such as `finalize_definitions`.
    pub fn inner_mut(&mut self) -> &mut M {
        &mut self.inner
    }

    /// Gives the wrapped module back, for methods that consume it such as `finish`.
    pub fn into_inner(self) -> M {
        self.inner
    }

    /// The optimiser that it runs, for instance to [analyse](Optimizer::analyze) with its facts.
    pub fn optimizer(&self) -> &Optimizer {
        &self.optimizer
    }

    /// The same, for instance to have it learn from a function that is defined elsewhere.
    pub fn optimizer_mut(&mut self) -> &mut Optimizer {
        &mut self.optimizer
    }

    /// Its options.
    pub fn options(&self) -> &Options {
        self.optimizer.options()
    }

    /// Changes the options for functions defined from now on.
    pub fn set_options(&mut self, options: Options) {
        self.optimizer.set_options(options);
    }

    /// The facts of the module, declared and inferred.
    pub fn facts(&self) -> &Facts {
        self.optimizer.facts()
    }

    /// Where to declare facts about regions, signatures and the module as a whole.
    pub fn facts_mut(&mut self) -> &mut Facts {
        self.optimizer.facts_mut()
    }

    /// Describes every direct call to `id`: [`Facts::callee`] for a function of this module.
    pub fn describe_function(&mut self, id: FuncId, facts: CallFacts) {
        self.facts_mut().callee(id, facts);
    }

    /// What memssa did to all the functions defined so far.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// What became of each load and store of the last function optimised. Empty unless
    /// [`Options::with_remarks`] is on.
    pub fn remarks(&self) -> &[Remark] {
        self.optimizer.remarks()
    }

    /// [`Module::define_function`], for a function with facts of its own.
    pub fn define_function_with_facts(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        facts: &FunctionFacts,
    ) -> ModuleResult<()> {
        self.define(id, ctx, facts, |inner, ctx| inner.define_function(id, ctx))
    }

    fn define(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        facts: &FunctionFacts,
        compile: impl FnOnce(&mut M, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()> {
        self.check_replaceable(id)?;
        self.record(id, &ctx.func, facts);
        let learns = self.is_final(id, facts);
        if learns && self.options().inlines() {
            self.note_forward_calls(id, &ctx.func);
        }
        // Learning cannot wait for success: the inner module may do as it likes with `ctx`.
        let naming = if learns { Naming::Learnt(id.into()) } else { Naming::Called(id.into()) };
        let stats = self
            .optimizer
            .run_context(naming, ctx, self.inner.isa(), facts)
            .map_err(module_error)?;
        compile(&mut self.inner, ctx).inspect_err(|_| _ = self.facts_mut().forget(id))?;
        self.defined.insert(id);
        if learns {
            self.learnt.insert(id);
        }
        self.stats += &stats;
        Ok(())
    }

    /// Whether callers may rely on this definition of `id`.
    fn is_final(&self, id: FuncId, facts: &FunctionFacts) -> bool {
        self.options().inference()
            && self.declarations().get_function_decl(id).linkage.is_final()
            && !function_tables(facts).replaceable
    }

    /// A call to a function of the module that is yet to be defined may close a cycle.
    fn note_forward_calls(&mut self, id: FuncId, func: &Function) {
        for callee in func.dfg.ext_funcs.values() {
            if let Some(NameRef::User(0, index)) = NameRef::of(func, &callee.name)
                && let callee = FuncId::from_u32(index)
                && !self.defined.contains(callee)
                && self.declared.contains(callee)
            {
                let bodies = bodies_mut(self.optimizer.facts_mut());
                [id, callee].into_iter().for_each(|id| bodies.may_recurse(id.into()));
            }
        }
    }

    fn check_replaceable(&self, id: FuncId) -> ModuleResult<()> {
        if self.learnt.contains(id) {
            let name = self.declarations().get_function_decl(id).linkage_name(id);
            return Err(ModuleError::DuplicateDefinition(name.into_owned()));
        }
        Ok(())
    }
}

fn module_error(error: Error) -> ModuleError {
    match error {
        Error::InvalidFunction(errors) => ModuleError::Compilation(CodegenError::Verifier(errors)),
        error => ModuleError::Backend(error.into()),
    }
}

/// Passes methods on. Those with a default are included, since the inner module may override them.
macro_rules! forward {
    (&self: $($name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)?;)+) => {
        $(fn $name(&self, $($arg: $ty),*) $(-> $result)? { self.inner.$name($($arg),*) })+
    };
    (&mut self: $($name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)+) => {
        $(fn $name(&mut self, $($arg: $ty),*) -> $result { self.inner.$name($($arg),*) })+
    };
}

impl<M> Deref for OptimizingModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M> DerefMut for OptimizingModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}

impl<M: Module> Module for OptimizingModule<M> {
    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        // Declarations merge, and only an export outranks a preemptible one.
        if linkage == Linkage::Preemptible
            && let Some(FuncOrDataId::Func(id)) = self.get_name(name)
            && self.learnt.contains(id)
            && self.declarations().get_function_decl(id).linkage != Linkage::Export
        {
            return Err(ModuleError::IncompatibleDeclaration(name.into()));
        }
        let id = self.inner.declare_function(name, linkage, signature)?;
        self.declared.extend(linkage.is_definable().then_some(id));
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature).inspect(|&id| _ = self.declared.insert(id))
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.check_stays_constant(name, linkage, writable)?;
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data).inspect(|()| self.learn_data(id, data))
    }

    fn define_function(&mut self, id: FuncId, ctx: &mut Context) -> ModuleResult<()> {
        self.define_function_with_facts(id, ctx, &FunctionFacts::default())
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define(id, ctx, &FunctionFacts::default(), |inner, ctx| {
            inner.define_function_with_control_plane(id, ctx, control)
        })
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.check_replaceable(id)?;
        self.defined.insert(id);
        self.inner.define_function_bytes(id, alignment, bytes, relocs)
    }

    forward! { &self:
        isa() -> &dyn TargetIsa;
        declarations() -> &ModuleDeclarations;
        get_name(name: &str) -> Option<FuncOrDataId>;
        target_config() -> TargetFrontendConfig;
        make_context() -> Context;
        clear_context(ctx: &mut Context);
        make_signature() -> Signature;
        clear_signature(signature: &mut Signature);
        declare_data_in_func(id: DataId, func: &mut Function) -> GlobalValue;
        declare_func_in_data(id: FuncId, data: &mut DataDescription) -> FuncRef;
        declare_data_in_data(id: DataId, data: &mut DataDescription) -> GlobalValue;
    }

    forward! { &mut self:
        declare_anonymous_data(writable: bool, tls: bool) -> ModuleResult<DataId>;
        declare_func_in_func(id: FuncId, func: &mut Function) -> FuncRef;
    }
}
