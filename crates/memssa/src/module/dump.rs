//! Writing a module as text, for the `memssa` command.

use super::{ModuleFunction, OptimizingModule};
use crate::{Facts, FunctionFacts, Name};
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verify_function;
use cranelift_module::{FuncId, Module, ModuleDeclarations};
use memssa_ir::Map;
use memssa_ir::facts::{NameRef, module_tables};
use memssa_ir::text::{Names, Unprintable, module_facts, preamble_facts, write_function};

impl<M: Module> OptimizingModule<M> {
    /// Keeps a copy of each function that is defined from now on, for [`dump`](Self::dump).
    pub fn record_dump(&mut self) {
        self.recorded.get_or_insert_default();
    }

    /// The functions [recorded](Self::record_dump) so far, as they were given, in a file for the
    /// `memssa` command: with their names, the ISA's settings and all declared facts.
    ///
    /// Text allows only letters, digits and `_` in a name, so `_` stands for any other character. A
    /// function that does not verify, or that text cannot express, is there as a comment.
    pub fn dump(&self) -> String {
        let spellings = Spellings::of(self.declarations());
        let recorded = self.recorded.iter().flatten();
        let functions: Vec<_> = recorded.map(|function| spellings.rename(function)).collect();
        let texts: Vec<_> = functions.iter().map(|function| self.write(function)).collect();
        let written = functions.iter().zip(&texts).filter(|(_, text)| text.is_ok());
        let names = Names::of(written.map(|(function, _)| &function.func));
        let top = header(self.isa()) + &module_facts(&spellings.rename_facts(self.facts()), &names);
        texts.into_iter().fold(top, |all, (Ok(text) | Err(text))| all + "\n" + &text)
    }

    pub(super) fn record(&mut self, id: FuncId, func: &Function, facts: &FunctionFacts) {
        if self.recorded.is_some() {
            let mut copy = ModuleFunction { id, func: func.clone(), facts: facts.clone() };
            if !self.is_final(id, facts) {
                copy.facts.replaceable();
            }
            self.recorded.get_or_insert_default().push(copy);
        }
    }

    /// The text of a function, or else a comment in its place.
    fn write(&self, ModuleFunction { func, facts, .. }: &ModuleFunction) -> Result<String, String> {
        let left_out = |cause: &str| {
            let text = format!("{} is left out: {cause}", func.name);
            text.lines().map(|line| format!(";; {line}\n")).collect::<String>()
        };
        verify_function(func, self.isa()).map_err(|errors| left_out(&errors.to_string()))?;
        let text = write_function(func, facts)
            .map_err(|Unprintable(what)| left_out(&format!("text cannot express {what}")))?;
        let more = preamble_facts(func, &facts_within(func, self.facts()));
        let more: String = more.iter().map(|fact| format!("    {fact}\n")).collect();
        Ok(text.replacen('\n', &format!("\n{more}"), 1))
    }
}

/// The module's facts about signatures and regions, which text can state only inside a function.
fn facts_within(func: &Function, module: &Facts) -> FunctionFacts {
    let (module, mut facts) = (module_tables(module), FunctionFacts::default());
    for (reference, signature) in &func.dfg.signatures {
        if let Some(call) = module.signature(signature) {
            facts.signature(reference, call.clone());
        }
    }
    for region in module.volatile_regions.iter().filter_map(|&id| func.dfg.alias_regions.get(id)) {
        facts.volatile_region(region);
    }
    facts
}

/// A `set` line for each setting that is not Cranelift's default, and the `target` line.
fn header(isa: &dyn TargetIsa) -> String {
    let usual = Flags::new(settings::builder());
    let pairs = isa.flags().iter().zip(usual.iter()).map(|(a, b)| (a.to_string(), b.to_string()));
    let sets = pairs.filter(|(ours, usual)| ours != usual).map(|(ours, _)| format!("set {ours}\n"));
    let cpu = isa.isa_flags().into_iter().filter_map(|flag| match flag.as_bool() {
        Some(is_on) => is_on.then(|| format!(" {}", flag.name)),
        None => Some(format!(" {flag}")),
    });
    format!("{}target {}{}\n", sets.collect::<String>(), isa.triple(), cpu.collect::<String>())
}

/// A name of its own, in the characters that text allows, for each declaration that has one.
struct Spellings(Map<Name, String>);

impl Spellings {
    fn of(declarations: &ModuleDeclarations) -> Self {
        let functions = declarations.get_functions().map(|(id, it)| (Name::from(id), &it.name));
        let data = declarations.get_data_objects().map(|(id, it)| (Name::from(id), &it.name));
        let mut taken = BTreeSet::new();
        let spell = |(name, text): (Name, &Option<String>)| {
            let mut text = text.as_ref()?.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            // The reader would take `%Memcpy` for the libcall.
            let is_plain = |text: &str| matches!(text.parse(), Ok(ExternalName::TestCase(_)));
            while text.is_empty() || !is_plain(&text) || !taken.insert(text.clone()) {
                text += &format!("_{}", taken.len());
            }
            Some((name, text))
        };
        Self(functions.chain(data).filter_map(spell).collect())
    }

    fn rename(&self, function: &ModuleFunction) -> ModuleFunction {
        let mut copy = function.clone();
        copy.func.name = match self.0.get(&Name::from(function.id)) {
            Some(text) => UserFuncName::testcase(text),
            None => UserFuncName::user(0, function.id.as_u32()),
        };
        let symbols =
            copy.func.stencil.global_values.values_mut().filter_map(|value| match value {
                GlobalValueData::Symbol { name, .. } => Some(name),
                _ => None,
            });
        let callees = copy.func.stencil.dfg.ext_funcs.values_mut().map(|callee| &mut callee.name);
        for name in symbols.chain(callees) {
            if let Some(text) = NameRef::of(&function.func, name).and_then(|old| self.0.get(&old)) {
                *name = ExternalName::testcase(text);
            }
        }
        copy
    }

    /// `facts`, with what they declare of each name declared of its spelling too.
    fn rename_facts(&self, facts: &Facts) -> Facts {
        let (old, mut new) = (module_tables(facts), facts.clone());
        for (name, text) in &self.0 {
            if let Some(call) = old.declared(name.into()) {
                new.callee(&**text, call.clone());
            }
            if let Some(constant) = old.constant(name.into()) {
                new.constant(&**text);
                constant.runs().for_each(|(at, bytes)| _ = new.constant_bytes(&**text, at, bytes));
            }
        }
        new
    }
}
