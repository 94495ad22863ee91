//! Call graphs of any size in the shapes that make inliners explode.

use std::fmt::Write;

/// Function number `index`, which does a little work and then calls each of `callees`.
fn function(text: &mut String, index: usize, callees: &[usize]) {
    let signature = "(i64, i64) -> i64 system_v";
    _ = writeln!(text, "function u0:{index}{signature} {{\n    sig0 = {signature}");
    for (number, callee) in callees.iter().enumerate() {
        _ = writeln!(text, "    fn{number} = colocated u0:{callee} sig0");
    }
    text.push_str("\nblock0(v0: i64, v1: i64):\n    v2 = load.i64 v0\n    v3 = imul v2, v1\n    store v3, v0+8\n");
    for number in 0..callees.len() {
        _ = writeln!(text, "    v{} = call fn{number}(v0, v{})", number + 4, number + 3);
    }
    _ = writeln!(text, "    return v{}\n}}\n", callees.len() + 3);
}

/// A module of about `size` instructions, in which each function calls those that `callees` gives
/// for its own number and the number of functions.
pub fn module(size: usize, callees: Callees) -> String {
    let (mut text, count) = (String::new(), size / 5);
    (0..count).for_each(|index| function(&mut text, index, &callees(index, count)));
    text
}

pub type Callees = fn(usize, usize) -> Vec<usize>;

pub fn chain(index: usize, _: usize) -> Vec<usize> {
    index.checked_sub(1).into_iter().collect()
}

pub fn ring(index: usize, count: usize) -> Vec<usize> {
    vec![(index + 1) % count]
}

/// The last function calls all the others.
pub fn fan(index: usize, count: usize) -> Vec<usize> {
    (0..if index + 1 == count { index } else { 0 }).collect()
}

/// Each calls the one before it twice.
pub fn doubling(index: usize, count: usize) -> Vec<usize> {
    chain(index, count).repeat(2)
}
