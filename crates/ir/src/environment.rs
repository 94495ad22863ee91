//! What a function is compiled with.

use crate::Target;
use crate::facts::{Facts, FunctionFacts, function_tables, module_tables};

/// Everything outside a function that bears on what it means.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The machine.
    pub target: Target,
    /// The module's facts.
    pub module: &'a Facts,
    /// The function's own facts.
    pub function: &'a FunctionFacts,
    /// Whether colocated symbols with different names are disjoint.
    pub distinct_symbols: bool,
}

impl Environment<'_> {
    /// Whether a fact says that none of the function's loads and stores traps.
    pub fn never_traps(&self) -> bool {
        module_tables(self.module).never_traps || function_tables(self.function).never_traps
    }
}
