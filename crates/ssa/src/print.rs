//! Prints a function as CLIF, with its memory SSA in comments.
//!
//! States are called `m1`, `m2` and so on in the order of the text, and live-on-entry is `entry`,
//! so the output does not depend on how the graph came to be.
//!
//! ```text
//! block2:
//!     ; m2 = phi(block0: entry, block1: m1)
//!     v3 = load.i32 v0  ; use(m2), clobber entry
//!     store v3, v1  ; m3 = def(m2)
//! ```

use crate::{Access, Clobber, Graph, Kind};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Write};
use cranelift_codegen::ir::{Block, Function, Inst, Value, entities::AnyEntity};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use cranelift_entity::SecondaryMap;

/// What to show besides the graph.
#[derive(Default)]
pub struct Notes {
    /// The clobber of each access that should show one.
    pub clobbers: SecondaryMap<Access, Option<Clobber>>,
    /// The value number of each value that should show one.
    pub numbers: SecondaryMap<Value, Option<String>>,
    /// For each state that is congruent to an earlier one, that one.
    pub leaders: SecondaryMap<Access, Option<Access>>,
}

/// Writes `graph` to `out`.
pub fn write(out: &mut dyn Write, graph: Graph<'_>, notes: &Notes) -> fmt::Result {
    let accesses = graph.func.layout.blocks().flat_map(|block| graph.ssa.accesses(block));
    let mut names = SecondaryMap::new();
    for (state, name) in accesses.filter(|&access| graph.ssa.kind(access) != Kind::Use).zip(1..) {
        names[state] = name;
    }
    decorate_function(&mut Printer { graph, notes, names }, out, graph.func)
}

struct Printer<'a> {
    graph: Graph<'a>,
    notes: &'a Notes,
    names: SecondaryMap<Access, u32>,
}

impl Printer<'_> {
    fn name(&self, state: Access) -> String {
        if state == Access::ENTRY { "entry".to_string() } else { format!("m{}", self.names[state]) }
    }

    fn describe(&self, access: Access) -> String {
        let Graph { flow, ssa, .. } = self.graph;
        let (name, reaching) = (self.name(access), self.name(ssa.reaching(access)));
        let mut text = match ssa.kind(access) {
            Kind::Use => format!("use({reaching})"),
            Kind::Phi => {
                let mut edges = flow.predecessors(ssa.block(access)).to_vec();
                edges.sort_by_key(|&edge| flow.source(edge));
                let input =
                    |&edge| format!("{}: {}", flow.source(edge), self.name(ssa.input(edge)));
                format!("{name} = phi({})", edges.iter().map(input).collect::<Vec<_>>().join(", "))
            }
            _ => format!("{name} = def({reaching})"),
        };
        match self.notes.clobbers[access] {
            Some(Clobber::GaveUp(state)) => text += &format!(", gave up at {}", self.name(state)),
            Some(clobber) => text += &format!(", clobber {}", self.name(clobber.state())),
            None => {}
        }
        if let Some(leader) = self.notes.leaders[access] {
            text += &format!(", same as {}", self.name(leader));
        }
        text
    }

    fn numbers(&self, values: &[Value]) -> impl Iterator<Item = String> {
        values.iter().filter_map(|&value| {
            Some(format!("{value} is {}", self.notes.numbers[value].as_ref()?))
        })
    }
}

impl FuncWriter for Printer<'_> {
    fn write_block_header(
        &mut self,
        out: &mut dyn Write,
        func: &Function,
        block: Block,
        indent: usize,
    ) -> fmt::Result {
        PlainWriter.write_block_header(out, func, block, indent)?;
        let phi = self.graph.ssa.phi(block).map(|phi| self.describe(phi));
        let mut lines = phi.into_iter().chain(self.numbers(func.dfg.block_params(block)));
        lines.try_for_each(|line| writeln!(out, "{:indent$}; {line}", ""))
    }

    fn write_instruction(
        &mut self,
        out: &mut dyn Write,
        func: &Function,
        aliases: &SecondaryMap<Value, Vec<Value>>,
        inst: Inst,
        indent: usize,
    ) -> fmt::Result {
        let mut text = String::new();
        PlainWriter.write_instruction(&mut text, func, aliases, inst, indent)?;
        let (line, aliases) = text.split_once('\n').unwrap_or((&text, ""));
        let access = self.graph.ssa.access(inst).map(|access| self.describe(access));
        let notes: Vec<_> =
            access.into_iter().chain(self.numbers(func.dfg.inst_results(inst))).collect();
        let separator = if notes.is_empty() { "" } else { "  ; " };
        write!(out, "{line}{separator}{}\n{aliases}", notes.join(", "))
    }

    fn write_entity_definition(
        &mut self,
        out: &mut dyn Write,
        func: &Function,
        entity: AnyEntity,
        value: &dyn fmt::Display,
    ) -> fmt::Result {
        self.super_entity_definition(out, func, entity, value)
    }
}
