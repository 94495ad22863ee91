//! Edges, immediate dominators and the block order.
//!
//! This is Lengauer and Tarjan's algorithm with path compression: O(e log n), and no recursion.

use super::{Edge, Ends, Flow};
use crate::Body;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Function};

const NONE: u32 = u32::MAX;

/// A block during the search. Every field but `block` is a depth-first number.
#[derive(Clone, Copy)]
struct Vertex {
    block: Block,
    parent: u32,
    semi: u32,
    idom: u32,
    /// Its ancestor in the compressed forest, and the least semidominator on the way there.
    ancestor: u32,
    label: u32,
    /// The list of vertices whose semidominator this is.
    bucket: u32,
    next_in_bucket: u32,
}

#[derive(Default)]
pub struct Scratch {
    vertices: Vec<Vertex>,
    /// The open vertices of the search, each with its unexplored edges.
    open: Vec<(u32, Range<u32>)>,
    postorder: Vec<u32>,
    path: Vec<u32>,
    pub(super) blocks: Vec<Block>,
}

impl Flow {
    pub(super) fn find_dominators(&mut self, func: &Function, body: &Body, entry: Block) {
        self.search(func, body, entry);
        self.link_predecessors();
        self.find_idoms();
        self.assign_positions();
    }

    /// Numbers the blocks depth first, using `position` for the number.
    fn search(&mut self, func: &Function, body: &Body, entry: Block) {
        self.scratch.vertices.clear();
        self.scratch.vertices.reserve(self.block_count());
        self.scratch.postorder.clear();
        let mut next = Some((entry, NONE));
        while let Some((block, parent)) = next {
            self.open(func, body, block, parent);
            next = self.backtrack();
        }
    }

    /// The next block that has not been met, and the number of the open vertex that leads to it.
    #[inline]
    fn backtrack(&mut self) -> Option<(Block, u32)> {
        loop {
            let (number, edges) = self.scratch.open.last_mut()?;
            // The last successor is searched first, so that the first comes first in the order.
            let mut successors = edges.rev().map(|edge| self.edges[Edge(edge)].to);
            if let Some(successor) = successors.find(|&to| self.nodes[to].position == NONE) {
                return Some((successor, *number));
            }
            self.scratch.postorder.push(*number);
            self.scratch.open.pop();
        }
    }

    #[inline]
    fn open(&mut self, func: &Function, body: &Body, block: Block, parent: u32) {
        let number = self.scratch.vertices.len() as u32;
        let start = self.edges.len() as u32;
        body.for_each_successor(func, block, |to| {
            self.edges.push(Ends { from: block, to, listed_at: 0 });
            self.nodes[to].predecessors.end += 1;
        });
        let node = &mut self.nodes[block];
        node.position = number;
        node.successors = start..self.edges.len() as u32;
        self.scratch.open.push((number, node.successors.clone()));
        self.scratch.vertices.push(Vertex {
            block,
            parent,
            semi: number,
            idom: parent,
            ancestor: NONE,
            label: number,
            bucket: NONE,
            next_in_bucket: NONE,
        });
    }

    fn link_predecessors(&mut self) {
        let mut start = 0;
        for vertex in &self.scratch.vertices {
            let range = &mut self.nodes[vertex.block].predecessors;
            let count = range.end;
            *range = start..start;
            start += count;
        }
        self.predecessors.clear();
        self.predecessors.resize(self.edges.len(), Edge(0));
        for (edge, ends) in &mut self.edges {
            let range = &mut self.nodes[ends.to].predecessors;
            self.predecessors[range.end as usize] = edge;
            ends.listed_at = range.end;
            range.end += 1;
        }
    }

    fn find_idoms(&mut self) {
        let Scratch { vertices, path, .. } = &mut self.scratch;
        for number in (1..vertices.len()).rev() {
            let Vertex { block, parent, .. } = vertices[number];
            let range = self.nodes[block].predecessors.clone();
            let mut semi = parent;
            if range.len() > 1 {
                for &edge in &self.predecessors[range.start as usize..range.end as usize] {
                    let least = eval(vertices, path, self.nodes[self.edges[edge].from].position);
                    semi = semi.min(vertices[least as usize].semi);
                }
            }
            vertices[number].semi = semi;
            vertices[number].ancestor = parent;
            if semi != parent {
                vertices[number].next_in_bucket = vertices[semi as usize].bucket;
                vertices[semi as usize].bucket = number as u32;
            }
            let mut waiting = core::mem::replace(&mut vertices[parent as usize].bucket, NONE);
            while waiting != NONE {
                let least = eval(vertices, path, waiting);
                let is_bypassed = vertices[least as usize].semi < parent;
                vertices[waiting as usize].idom = if is_bypassed { least } else { parent };
                waiting = vertices[waiting as usize].next_in_bucket;
            }
        }
        for number in 1..vertices.len() {
            let Vertex { idom, semi, .. } = vertices[number];
            if idom != semi {
                vertices[number].idom = vertices[idom as usize].idom;
            }
        }
    }

    /// Lays the subtrees out side by side, reusing `semi` as a size and `label` as a cursor.
    fn assign_positions(&mut self) {
        let Scratch { vertices, postorder, .. } = &mut self.scratch;
        vertices.iter_mut().for_each(|vertex| vertex.semi = 1);
        for &number in &postorder[..postorder.len() - 1] {
            let Vertex { idom, semi: size, .. } = vertices[number as usize];
            vertices[idom as usize].semi += size;
        }
        self.order.resize(vertices.len(), vertices[0].block);
        for &number in postorder.iter().rev() {
            let Vertex { block, idom, semi: size, .. } = vertices[number as usize];
            let node = &mut self.nodes[block];
            (node.position, node.size) = (0, size);
            if let Some(idom) = vertices.get_mut(idom as usize) {
                node.idom = idom.block.into();
                node.position = idom.label;
                idom.label += size;
            }
            vertices[number as usize].label = node.position + 1;
            self.order[node.position as usize] = block;
        }
    }
}

/// The vertex with the least semidominator on the forest path that ends at `number`.
#[inline]
fn eval(vertices: &mut [Vertex], path: &mut Vec<u32>, number: u32) -> u32 {
    if vertices[number as usize].ancestor == NONE {
        return number;
    }
    let mut top = number;
    while vertices[vertices[top as usize].ancestor as usize].ancestor != NONE {
        path.push(top);
        top = vertices[top as usize].ancestor;
    }
    while let Some(below) = path.pop() {
        let Vertex { ancestor, label, .. } = vertices[top as usize];
        let own = vertices[below as usize].label;
        if vertices[label as usize].semi < vertices[own as usize].semi {
            vertices[below as usize].label = label;
        }
        vertices[below as usize].ancestor = ancestor;
        top = below;
    }
    vertices[number as usize].label
}
