//! The flow graph, its dominator tree and its loops, in flat arrays.
//!
//! Cranelift's own flow graph lists a branch once however many of its edges reach a block, and
//! building it and its dominator tree costs a quarter of the time allowed for all of GVN. Here an
//! edge is a branch and a successor index, and unreachable blocks have no edges.
//!
//! Everything visits blocks in one *order*: dominator preorder, with children in reverse
//! postorder. An edge to a block that is not later in it *retreats*. Every cycle has a retreating
//! edge, and in a reducible graph those are exactly the back edges.

mod dominators;
mod frontiers;
mod loops;
mod scoped;

use crate::Body;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
pub use frontiers::Frontiers;
pub use loops::Loop;
pub use scoped::{Scopes, Undoable};

/// One successor of one branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge(u32);
entity_impl!(Edge, "edge");

#[derive(Clone, Copy)]
struct Ends {
    from: Block,
    to: Block,
    /// Its index in `Flow::predecessors`.
    listed_at: u32,
}

#[derive(Clone)]
struct Node {
    /// Its place in the order; `u32::MAX` if it is unreachable.
    position: u32,
    /// How many blocks it dominates, itself included.
    size: u32,
    idom: PackedOption<Block>,
    innermost: PackedOption<Loop>,
    successors: Range<u32>,
    /// A range of `Flow::predecessors`.
    predecessors: Range<u32>,
    has_back_edge: bool,
    has_irreducible_edge: bool,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            position: u32::MAX,
            size: 0,
            idom: None.into(),
            innermost: None.into(),
            successors: 0..0,
            predecessors: 0..0,
            has_back_edge: false,
            has_irreducible_edge: false,
        }
    }
}

/// The control flow of one function.
#[derive(Default)]
pub struct Flow {
    nodes: SecondaryMap<Block, Node>,
    edges: PrimaryMap<Edge, Ends>,
    predecessors: Vec<Edge>,
    order: Vec<Block>,
    loops: PrimaryMap<Loop, loops::LoopData>,
    is_reducible: bool,
    scratch: dominators::Scratch,
}

impl Flow {
    /// Analyses `func`.
    pub fn compute(&mut self, func: &Function, body: &Body) {
        self.nodes.clear();
        self.nodes.resize(func.dfg.num_blocks());
        self.edges.clear();
        self.edges.reserve(2 * func.dfg.num_blocks());
        self.order.clear();
        self.loops.clear();
        self.is_reducible = true;
        if let Some(entry) = func.layout.entry_block() {
            self.find_dominators(func, body, entry);
            self.find_loops();
        }
    }

    /// The reachable blocks, in order.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The place of `block` in the order.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.nodes[block].position
    }

    /// The positions of the blocks that `block` dominates.
    #[inline]
    pub fn subtree(&self, block: Block) -> Range<u32> {
        let node = &self.nodes[block];
        node.position..node.position + node.size
    }

    /// Whether a path from the entry leads to `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position(block) != u32::MAX
    }

    /// Whether both are reachable and every path to `b` passes `a`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let a = &self.nodes[a];
        self.position(b).wrapping_sub(a.position) < a.size
    }

    /// The nearest strict dominator.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        self.nodes[block].idom.expand()
    }

    /// How many blocks the function has ever had.
    pub fn block_count(&self) -> usize {
        self.nodes.keys().len()
    }

    /// How many edges there are.
    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// The edges that leave `block`, in the order of its branch's destinations.
    #[inline]
    pub fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = Edge> + use<> {
        self.nodes[block].successors.clone().map(Edge)
    }

    /// The edges that reach `block`.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Edge] {
        let range = &self.nodes[block].predecessors;
        &self.predecessors[range.start as usize..range.end as usize]
    }

    /// The block that `edge` leaves.
    #[inline]
    pub fn source(&self, edge: Edge) -> Block {
        self.edges[edge].from
    }

    /// The block that `edge` reaches.
    #[inline]
    pub fn target(&self, edge: Edge) -> Block {
        self.edges[edge].to
    }

    /// Which of its branch's destinations `edge` is.
    #[inline]
    pub fn index(&self, edge: Edge) -> usize {
        (edge.0 - self.nodes[self.source(edge)].successors.start) as usize
    }

    /// The block and arguments of `edge`.
    #[inline]
    pub fn call(&self, func: &Function, edge: Edge) -> BlockCall {
        branches(func, self.source(edge))[self.index(edge)]
    }

    /// What `edge` passes to parameter `index`.
    #[inline]
    pub fn argument(&self, func: &Function, edge: Edge, index: usize) -> BlockArg {
        let argument = self.call(func, edge).args(&func.dfg.value_lists).nth(index);
        argument.expect("an edge has an argument for each parameter")
    }

    /// Whether `edge` goes to a block that is not later in the order.
    #[inline]
    pub fn retreats(&self, edge: Edge) -> bool {
        self.position(self.target(edge)) <= self.position(self.source(edge))
    }

    /// Whether any edge retreats to `block`.
    #[inline]
    pub fn is_cycle_entry(&self, block: Block) -> bool {
        let node = &self.nodes[block];
        node.has_back_edge || node.has_irreducible_edge
    }

    /// Whether an edge retreats to `block` from one that it does not dominate.
    #[inline]
    pub fn is_irreducible_entry(&self, block: Block) -> bool {
        self.nodes[block].has_irreducible_edge
    }

    /// Takes in that the two destinations of the branch that ends `block` have changed places. The
    /// order is still a preorder of the dominator tree, and the same edges retreat.
    pub fn swap_successors(&mut self, block: Block) {
        let first = self.nodes[block].successors.start;
        let edges = [Edge(first), Edge(first + 1)];
        let targets = edges.map(|edge| self.target(edge));
        if targets[0] != targets[1] {
            for (old, new) in [(0, 1), (1, 0)] {
                let at = self.edges[edges[old]].listed_at;
                self.predecessors[at as usize] = edges[new];
            }
            let [a, b] = edges.map(|edge| self.edges[edge]);
            (self.edges[edges[0]], self.edges[edges[1]]) = (b, a);
        }
    }

    /// Whether any edge retreats.
    #[inline]
    pub fn has_cycles(&self) -> bool {
        !self.loops.is_empty() || !self.is_reducible
    }

    /// Whether every cycle is a natural loop.
    pub fn is_reducible(&self) -> bool {
        self.is_reducible
    }
}

/// The destinations of the branch that ends `block`.
#[inline]
pub fn branches(func: &Function, block: Block) -> &[BlockCall] {
    let dfg = &func.dfg;
    func.layout.last_inst(block).map_or(&[], |branch| {
        dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    })
}
