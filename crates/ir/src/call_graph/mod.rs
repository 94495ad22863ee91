//! The order in which several functions are optimised: callees before their callers.

mod cycles;

use crate::Map;
use crate::facts::{Facts, FunctionFacts, Name, NameRef, bodies_mut, function_tables};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;
pub use cycles::components;

/// A function, the name by which the others know it, and its facts.
pub type Member<'a> = (Name, &'a Function, &'a FunctionFacts);

/// Functions that call each other, or one that is on no such cycle.
#[derive(Debug, PartialEq, Eq)]
pub struct Component {
    /// Their positions among the functions, in order.
    pub members: Vec<usize>,
    /// Whether a function outside it may learn from it.
    pub has_callers: bool,
}

/// For each function, the final definitions among them that it names. A definition is not final if
/// its name has another, or if a fact says that it is replaceable.
pub fn callees(functions: &[Member<'_>]) -> Vec<Vec<usize>> {
    let mut definitions = Map::default();
    for (index, (name, _, facts)) in functions.iter().enumerate() {
        let is_final = !function_tables(facts).replaceable;
        (definitions.entry(NameRef::from(name)))
            .and_modify(|definition| *definition = None)
            .or_insert(is_final.then_some(index));
    }
    let named_by = |&(_, func, _): &Member<'_>| {
        let callees = func.dfg.ext_funcs.values();
        callees.filter_map(|callee| *definitions.get(&NameRef::of(func, &callee.name)?)?).collect()
    };
    functions.iter().map(named_by).collect()
}

/// Tells the inliner what it could not see one function at a time: which are on a cycle, and whose
/// bodies a later caller will insist on.
pub fn announce(facts: &mut Facts, functions: &[Member<'_>], levels: &[Vec<Component>]) {
    let bodies = bodies_mut(facts);
    for cycle in levels.iter().flatten().filter(|component| component.members.len() > 1) {
        cycle.members.iter().for_each(|&member| bodies.may_recurse(functions[member].0.clone()));
    }
    for &(_, func, facts) in functions {
        let forced = function_tables(facts).forced_callees(func);
        let names = forced.filter_map(|callee| NameRef::of(func, &func.dfg.ext_funcs[callee].name));
        names.for_each(|name| bodies.will_be_forced(name.into()));
    }
}

/// Sorts the components into levels, each of which calls only into those before it.
pub fn levels(callees: &[Vec<usize>]) -> Vec<Vec<Component>> {
    let mut levels: Vec<Vec<Component>> = Vec::new();
    // The level and the position in it of each function that has been placed.
    let mut places: Vec<Option<(usize, usize)>> = vec![None; callees.len()];
    for members in components(callees) {
        let mut level = 0;
        let called = members.iter().flat_map(|&member| &callees[member]);
        for (below, position) in called.filter_map(|&callee| places[callee]) {
            levels[below][position].has_callers = true;
            level = level.max(below + 1);
        }
        if level == levels.len() {
            levels.push(Vec::new());
        }
        members.iter().for_each(|&member| places[member] = Some((level, levels[level].len())));
        levels[level].push(Component { members, has_callers: false });
    }
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_are_grouped_and_callees_come_first() {
        let levels = levels(&[vec![1], vec![2, 4], vec![3], vec![1], vec![4], vec![]]);
        let component =
            |members: &[usize], has_callers| Component { members: members.into(), has_callers };
        let expected = [
            vec![component(&[4], true), component(&[5], false)],
            vec![component(&[1, 2, 3], true)],
            vec![component(&[0], false)],
        ];
        assert_eq!(levels, expected);
    }

    #[test]
    fn a_long_chain_needs_no_stack() {
        let mut chain: Vec<_> = (1..200_000).map(|next| vec![next]).collect();
        chain.push(vec![]);
        assert_eq!(levels(&chain).len(), 200_000);
    }
}
