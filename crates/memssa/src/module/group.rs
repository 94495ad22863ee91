//! Defining many functions at once.

use super::{OptimizingModule, module_error};
use crate::optimizer::Naming;
use crate::{Definition, FunctionFacts};
use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_module::{FuncId, Module, ModuleResult};
use memssa_ir::call_graph;
use memssa_opt::Stage;

/// A function for [`OptimizingModule::define_functions`]. Make one from `(FuncId, Function)`, or
/// from `(FuncId, Function, FunctionFacts)`.
#[derive(Clone, Debug)]
pub struct ModuleFunction {
    pub(super) id: FuncId,
    pub(super) func: Function,
    pub(super) facts: FunctionFacts,
}

impl From<(FuncId, Function)> for ModuleFunction {
    fn from((id, func): (FuncId, Function)) -> Self {
        Self { id, func, facts: FunctionFacts::default() }
    }
}

impl From<(FuncId, Function, FunctionFacts)> for ModuleFunction {
    fn from((id, func, facts): (FuncId, Function, FunctionFacts)) -> Self {
        Self { id, func, facts }
    }
}

impl<M: Module> OptimizingModule<M> {
    /// Defines functions that are given in any order. Callees go first, and those that call each
    /// other are inferred together. After an error, those that were defined before it stay defined.
    pub fn define_functions(
        &mut self,
        definitions: impl IntoIterator<Item = impl Into<ModuleFunction>>,
    ) -> ModuleResult<()> {
        let mut all: Vec<ModuleFunction> = definitions.into_iter().map(Into::into).collect();
        for function in &mut all {
            if !self.is_final(function.id, &function.facts) {
                function.facts.replaceable();
            }
        }
        let members: Vec<_> = all.iter().map(|f| (f.id.into(), &f.func, &f.facts)).collect();
        let levels = call_graph::levels(&call_graph::callees(&members));
        call_graph::announce(self.facts_mut(), &members, &levels);

        let mut waiting: Vec<_> = all.into_iter().map(Some).collect();
        let mut ctx = Context::new();
        for component in levels.iter().flatten() {
            let mut members = component.members.iter().filter_map(|&index| waiting[index].take());
            if component.members.len() > 1 {
                self.define_cycle(members, &mut ctx)?;
            } else if let Some(ModuleFunction { id, func, facts }) = members.next() {
                ctx.clear();
                ctx.func = func;
                self.define_function_with_facts(id, &mut ctx, &facts)?;
            }
        }
        Ok(())
    }

    /// Defines final functions that call each other, and then learns from them all.
    fn define_cycle(
        &mut self,
        members: impl Iterator<Item = ModuleFunction>,
        ctx: &mut Context,
    ) -> ModuleResult<()> {
        let mut honest = Vec::new();
        for ModuleFunction { id, func, facts } in members {
            self.check_replaceable(id)?;
            self.record(id, &func, &facts);
            ctx.clear();
            ctx.func = func;
            let mut keep = |stage: Stage<'_>| {
                if let Stage::Honest(func, facts) = stage {
                    honest.push((id, func.clone(), facts.clone()));
                }
            };
            let stats = self
                .optimizer
                .run_stages(
                    Naming::Called(id.into()),
                    &mut ctx.func,
                    self.inner.isa(),
                    &facts,
                    &mut keep,
                )
                .map_err(module_error)?;
            self.inner.define_function(id, ctx)?;
            self.defined.insert(id);
            self.stats += &stats;
        }
        let group = honest.iter().map(|(id, func, facts)| Definition::new(*id, func, facts));
        self.optimizer.infer(&group.collect::<Vec<_>>(), self.inner.isa());
        self.learnt.extend(honest.iter().map(|&(id, ..)| id));
        Ok(())
    }
}
