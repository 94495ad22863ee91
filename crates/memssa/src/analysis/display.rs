//! Printing.

use core::fmt;
use memssa_ssa::print::Notes;
use memssa_ssa::{Budget, Graph, Kind, RawView, Walker, print};

/// Prints a function with its memory SSA in comments. States are `entry`, `m1`, `m2` and so on.
///
/// ```text
/// block2:
///     ; m2 = phi(block0: entry, block1: m1)
///     v3 = load.i32 v0  ; use(m2), clobber entry
///     store v3, v1  ; m3 = def(m2), clobber m2
/// ```
#[derive(Clone, Copy)]
pub struct Display<'a> {
    graph: Graph<'a>,
    budget: u32,
    clobbers: bool,
    numbers: bool,
}

impl<'a> Display<'a> {
    pub(super) fn new(graph: Graph<'a>, budget: u32) -> Self {
        Self { graph, budget, clobbers: false, numbers: false }
    }

    /// Whether to show the clobber of each use and def.
    #[must_use]
    pub fn with_clobbers(self, clobbers: bool) -> Self {
        Self { clobbers, ..self }
    }

    /// Whether to show what GVN finds: each value's number, and which states are congruent.
    #[must_use]
    pub fn with_numbers(self, numbers: bool) -> Self {
        Self { numbers, ..self }
    }
}

impl fmt::Display for Display<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Graph { func, flow, ssa, .. } = self.graph;
        let (mut notes, mut walker) = (Notes::default(), Walker::default());
        let budget = || Budget::new(func.dfg.num_insts(), self.budget);
        if self.clobbers {
            walker.clear();
            let graph = Graph { budget: &budget(), ..self.graph };
            walker.optimise_uses(graph);
            let accesses = flow.order().iter().flat_map(|&block| ssa.accesses(block));
            for access in accesses.filter(|&access| ssa.kind(access) != Kind::Phi) {
                notes.clobbers[access] = Some(walker.clobber(graph, &mut RawView(graph), access));
            }
        }
        if self.numbers && !flow.order().is_empty() {
            let graph = Graph { budget: &budget(), ..self.graph };
            memssa_opt::annotate(graph, &mut walker, &mut notes);
        }
        print::write(f, self.graph, &notes)
    }
}
