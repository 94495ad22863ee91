//! The order in which a file's functions are optimised: callees before their callers.

use crate::ClifFunction;
use crate::cycles::components;
use crate::file::name_of;
use memssa_ir::facts::{NameRef, function_tables};
use std::collections::HashMap;

/// Functions that call each other, or one that is on no such cycle.
#[derive(Debug, PartialEq, Eq)]
pub struct Component {
    /// Their positions in the file, in order.
    pub members: Vec<usize>,
    /// Whether a function outside it may learn from it.
    pub has_callers: bool,
}

/// For each function, the final definitions in the file that it names. A definition is not final
/// if its name has another, or if a fact says that it is replaceable.
pub fn callees(functions: &[ClifFunction]) -> Vec<Vec<usize>> {
    let mut definitions = HashMap::new();
    for (index, function) in functions.iter().enumerate() {
        let is_final = !function_tables(&function.facts).replaceable;
        (definitions.entry(name_of(&function.func)))
            .and_modify(|definition| *definition = None)
            .or_insert(is_final.then_some(index));
    }
    let named_by = |ClifFunction { func, .. }: &'_ ClifFunction| {
        let callees = func.dfg.ext_funcs.values();
        callees.filter_map(|callee| *definitions.get(&NameRef::of(func, &callee.name)?)?).collect()
    };
    functions.iter().map(named_by).collect()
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
