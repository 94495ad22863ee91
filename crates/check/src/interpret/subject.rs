//! The program under test, with what the interpreter needs to know about it.
//!
//! Everything here is read from the unoptimised functions and serves both runs. That works because
//! optimisation keeps the numbers of instructions, slots and references.

use super::Code;
use super::address::Window;
use super::hints::Hints;
use crate::declared::Declared as Own;
use crate::placements::{Placements, Sight};
use crate::{Map, Program};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Inst, InstructionData, LibCall, Opcode,
};
use memssa::Options;
use memssa_ir::facts::{
    Behaviour, CallFacts, Constant, Declared, NameRef, declared, function_tables, module_tables,
};
use std::collections::BTreeSet;

/// A program prepared for interpretation.
pub struct Subject<'a> {
    pub(super) program: &'a Program,
    pub(super) notes: Vec<Notes>,
    /// A number for each name. That of a defined function is its position.
    numbers: Map<NameRef<'a>, u32>,
    /// The symbols that may be one and the same: those never declared `colocated`.
    pub(super) foreign_symbols: BTreeSet<u32>,
    pub(super) constants: Map<Window, &'a Constant>,
    /// Calls to defined functions run their bodies, as they must if callers rely on inference.
    pub(super) follows_calls: bool,
    /// A fact about the whole module names regions, so all functions must number them alike.
    pub(super) shares_regions: bool,
    /// A callee's slots may come to lie in its caller's frame, so nothing may depend on where they are.
    pub(super) may_inline: bool,
}

/// What is known about one function.
pub(super) struct Notes {
    pub hints: Hints,
    pub placements: Placements,
    pub declared: Own,
    /// The input's own sequence points, as opposed to those that `shield` adds.
    pub sequence_points: EntitySet<Inst>,
}

/// What the embedder has promised about one call.
#[derive(Default)]
pub(super) struct Promises<'a>(Vec<&'a CallFacts>);

impl<'a> Subject<'a> {
    /// Prepares `program`. Unless it `follows_calls`, every callee counts as unknown.
    pub fn new(program: &'a Program, follows_calls: bool) -> Self {
        let mut numbers: Map<_, _> = program.names().iter().map(NameRef::from).zip(0..).collect();
        let mut next = program.functions.len() as u32..;
        let (mut symbols, mut colocated_symbols) = (BTreeSet::new(), BTreeSet::new());
        for func in &program.functions {
            let mut number = |name| {
                let name = NameRef::of(func, name)?;
                Some(*numbers.entry(name).or_insert_with(|| next.next().unwrap_or_default()))
            };
            for callee in func.dfg.ext_funcs.values() {
                number(&callee.name);
            }
            for value in func.global_values.values() {
                if let GlobalValueData::Symbol { name, colocated, .. } = value {
                    if *colocated { &mut colocated_symbols } else { &mut symbols }
                        .extend(number(name));
                }
            }
        }
        let notes = (0..program.functions.len()).map(|index| Notes::new(program, index)).collect();
        let constant = |(&name, &number)| {
            Some((Window::symbol(number, false), &**module_tables(&program.facts).constant(name)?))
        };
        let constants: Map<_, _> = numbers.iter().filter_map(constant).collect();
        let mut foreign_symbols = &symbols - &colocated_symbols;
        foreign_symbols.retain(|&number| !constants.contains_key(&Window::symbol(number, false)));
        let shares_regions = module_tables(&program.facts).has_module_wide_regions
            || program.functions.iter().any(|func| names_regions(program, func));
        Self {
            program,
            notes,
            numbers,
            foreign_symbols,
            constants,
            follows_calls,
            shares_regions,
            may_inline: false,
        }
    }

    /// The same, for an optimiser with these options.
    pub fn for_options(program: &'a Program, follows_calls: bool, options: &Options) -> Self {
        let may_inline = options.inference() && memssa_opt::inlines(options.passes());
        Self { may_inline, ..Self::new(program, follows_calls) }
    }

    /// The unoptimised functions.
    pub fn functions(&self) -> &'a [Function] {
        &self.program.functions
    }

    /// Function number `index`, unoptimised.
    pub(super) fn code(&self, index: usize) -> Code<'_> {
        let (func, placements) = (&self.program.functions[index], &self.notes[index].placements);
        Code {
            func,
            declared: &self.notes[index].declared,
            placements,
            claims: None,
            inferred: &[],
        }
    }

    pub(super) fn number(&self, func: &Function, name: &ExternalName) -> Option<u32> {
        self.numbers.get(&NameRef::of(func, name)?).copied()
    }

    /// Gathers the facts about `call`, which is in `func`.
    pub(super) fn promises(&self, own: &'a Own, func: &Function, call: Inst) -> Promises<'a> {
        let local = function_tables(&own.facts);
        let module = module_tables(&self.program.facts);
        let mut is_patchable = false;
        let mut facts = vec![local.calls.get(&call)];
        if let Some(signature) = func.dfg.call_signature(call) {
            facts.push(local.signatures.get(&signature));
            facts.push(module.signature(&func.dfg.signatures[signature]));
        }
        if let InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } =
            func.dfg.insts[call]
        {
            is_patchable = func.dfg.ext_funcs[func_ref].patchable;
            facts.push(local.callees.get(&func_ref));
            let name = NameRef::of(func, &func.dfg.ext_funcs[func_ref].name);
            facts.push(name.and_then(|name| module.declared(name)));
        }
        let mut facts: Vec<_> = facts.into_iter().flatten().collect();
        if let Some(&twice) = facts.iter().find(|facts| declared(facts).returns_twice) {
            facts = vec![twice];
        } else if is_patchable {
            facts.clear();
        }
        Promises(facts)
    }
}

/// Whether the module's facts confine a callee of `func` to some regions.
fn names_regions(program: &Program, func: &Function) -> bool {
    let module = module_tables(&program.facts);
    let by_signature = func.dfg.signatures.values().map(|signature| module.signature(signature));
    let by_name = (func.dfg.ext_funcs.values())
        .map(|callee| NameRef::of(func, &callee.name).and_then(|name| module.declared(name)));
    by_signature.chain(by_name).flatten().any(|facts| declared(facts).only_regions.is_some())
}

impl Notes {
    fn new(program: &Program, index: usize) -> Self {
        let func = &program.functions[index];
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let mut sequence_points = EntitySet::new();
        sequence_points
            .extend(insts.filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint));
        let (placements, declared) =
            (Placements::new(func, Sight::Cranelift, []), Own::of(program, index));
        Self { hints: Hints::new(func), placements, declared, sequence_points }
    }
}

impl Promises<'_> {
    /// Whether any source of facts makes this promise.
    pub fn any(&self, promise: impl Fn(&Declared) -> bool) -> bool {
        self.0.iter().any(|facts| promise(declared(facts)))
    }

    /// The memory libcall that the callee is said to be.
    pub fn libcall(&self) -> Option<LibCall> {
        self.0.iter().find_map(|facts| declared(facts).libcall)
    }

    /// What each source says, in the terms of inference.
    pub fn behaviours(&self) -> Vec<Behaviour> {
        self.0.iter().copied().map(Behaviour::from).collect()
    }

    pub fn may_touch_anything(&self) -> bool {
        !self.any(is_confined)
    }

    pub fn may_touch_arguments(&self) -> bool {
        !self.any(|facts| is_confined(facts) && !facts.only_arguments)
    }

    pub fn may_touch_region(&self, id: u32) -> bool {
        let lists = |facts: &Declared| facts.only_regions.iter().any(|ids| ids.contains(&id));
        !self.any(|facts| is_confined(facts) && !lists(facts))
    }
}

fn is_confined(facts: &Declared) -> bool {
    facts.pure || facts.only_arguments || facts.only_regions.is_some()
}
