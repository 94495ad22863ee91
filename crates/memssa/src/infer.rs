//! Infers the effects of a group of functions that may call each other.
//!
//! The members start out as doing nothing but perhaps never returning, and are summed up again
//! until no summary changes: the least fixpoint, which is sound by induction on the depth of calls.
//! A group that has not settled after [`MAX_ROUNDS`] is forgotten. A group larger than
//! [`MAX_GROUP`] nearly always does anything, so its members are summed up just once, each taking
//! those after it to be unknown.

use crate::{Facts, FunctionFacts, Name, Options};
use cranelift_codegen::ir::Function;
use memssa_ir::Target;
use memssa_ir::facts::{
    Behaviour, Inlining, NameRef, bodies_mut, declared, function_tables, module_tables,
    set_inferred,
};
use memssa_opt::{Keeping, Pipeline};
use smallvec::SmallVec;

const MAX_ROUNDS: usize = 6;
const MAX_GROUP: usize = 16;

/// A function's final body, from which [`Optimizer::infer`](crate::Optimizer::infer) learns what calling it does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Definition<'a> {
    /// The name by which callers know it.
    pub name: Name,
    /// Its body, best after optimisation.
    pub func: &'a Function,
    /// The facts that go with the body.
    pub facts: &'a FunctionFacts,
}

impl<'a> Definition<'a> {
    /// Pairs a body with its name and its facts.
    pub fn new(name: impl Into<Name>, func: &'a Function, facts: &'a FunctionFacts) -> Self {
        Self { name: name.into(), func, facts }
    }
}

pub fn group(
    pipeline: &mut Pipeline,
    options: &Options,
    facts: &mut Facts,
    group: &[Definition<'_>],
    target: Target,
) {
    if !options.inference {
        return;
    }
    if group.len() > 1 && options.inlines() {
        group.iter().for_each(|member| bodies_mut(facts).may_recurse(member.name.clone()));
    }
    group.iter().for_each(|member| keep(pipeline, options, facts, member, target, false));
    let (replaceable, members): (SmallVec<[_; 1]>, SmallVec<[_; 1]>) =
        group.iter().partition(|member| function_tables(member.facts).replaceable);
    replaceable.into_iter().for_each(|member| record(facts, member, None));

    if members.len() > MAX_GROUP {
        members.iter().for_each(|member| record(facts, member, None));
        for member in members {
            let found =
                pipeline.infer(member.func, &options.environment(target, facts, member.facts));
            record(facts, member, Some(&found));
        }
        return;
    }
    let is_recursive =
        members.len() > 1 || members.iter().any(|member| names(member.func, &member.name));
    let start = Behaviour { may_stop: true, stops_by_itself: true, ..Behaviour::HARMLESS };
    let mut summaries = SmallVec::<[_; 1]>::from_elem(start.clone(), members.len());
    if is_recursive {
        members.iter().for_each(|member| record(facts, member, Some(&start)));
    }
    for _ in 0..MAX_ROUNDS {
        let mut changed = false;
        for (member, summary) in members.iter().zip(&mut summaries) {
            // Once a member may do anything, looking again cannot make it worse.
            if *summary == Behaviour::UNKNOWN {
                continue;
            }
            let mut found =
                pipeline.infer(member.func, &options.environment(target, facts, member.facts));
            found.may_stop |= is_recursive;
            found.stops_by_itself |= is_recursive;
            changed |= found != *summary;
            record(facts, member, Some(&found));
            *summary = found;
        }
        if !changed || !is_recursive {
            return;
        }
    }
    members.into_iter().for_each(|member| record(facts, member, None));
}

/// Learns from `definition`, which `pipeline` has just optimised.
pub fn optimised(
    pipeline: &mut Pipeline,
    options: &Options,
    facts: &mut Facts,
    definition: Definition<'_>,
    target: Target,
) {
    let is_plain =
        !function_tables(definition.facts).replaceable && !names(definition.func, &definition.name);
    if options.inference && is_plain {
        keep(pipeline, options, facts, &definition, target, true);
        record(
            facts,
            &definition,
            Some(&pipeline.infer_optimised(definition.func, definition.facts)),
        );
    } else {
        group(pipeline, options, facts, &[definition], target);
    }
}

/// Keeps the body of `definition` for the inliner, in place of any that the name had.
fn keep(
    pipeline: &mut Pipeline,
    options: &Options,
    facts: &mut Facts,
    definition: &Definition<'_>,
    target: Target,
    was_just_optimised: bool,
) {
    let Definition { name, func, facts: own } = definition;
    if !options.inlines() || function_tables(own).replaceable {
        return forget_body(facts, name);
    }
    let module = module_tables(facts);
    let wish = module.declared(name.into()).map(|facts| declared(facts).inlining);
    let is_forced = [wish, Some(function_tables(own).inlining)].contains(&Some(Inlining::Always))
        || module.bodies.is_forced(name.into());
    let how = Keeping {
        was_just_optimised,
        is_forced,
        may_recurse: may_recurse(facts, func, name),
        level: options.level,
    };
    let body = pipeline.summarise(func, &options.environment(target, facts, own), how);
    bodies_mut(facts).set(name, Some(body));
}

fn forget_body(facts: &mut Facts, name: &Name) {
    if module_tables(facts).bodies.get(name.into()).is_some() {
        bodies_mut(facts).set(name, None);
    }
}

/// Whether `func` names itself, or is known to be on a longer cycle.
pub fn may_recurse(facts: &Facts, func: &Function, name: &Name) -> bool {
    module_tables(facts).bodies.is_recursive(name.into()) || names(func, name)
}

fn record(facts: &mut Facts, member: &Definition<'_>, behaviour: Option<&Behaviour>) {
    let behaviour = behaviour.filter(|&behaviour| *behaviour != Behaviour::UNKNOWN);
    let found = behaviour.map(|behaviour| (&member.func.signature, behaviour));
    set_inferred(facts, &member.name, found);
}

fn names(func: &Function, callee: &Name) -> bool {
    let mut callees = func.dfg.ext_funcs.values();
    callees.any(|declared| NameRef::of(func, &declared.name) == Some(callee.into()))
}
