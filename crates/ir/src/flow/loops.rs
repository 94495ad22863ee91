//! Natural loops. A cycle with several entries is no loop, though it may lie inside one.

use super::Flow;
use cranelift_codegen::ir::Block;
use cranelift_entity::{entity_impl, packed_option::PackedOption};

/// A natural loop. Inner loops have smaller numbers than the loops round them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

pub struct LoopData {
    header: Block,
    outer: PackedOption<Loop>,
    /// The outermost loop round this one; while loops are being found, a shortcut towards it.
    root: Loop,
    depth: u32,
    /// Its place in a preorder of the loop tree, and the size of its subtree there.
    position: u32,
    size: u32,
    next_child: u32,
}

impl Flow {
    /// The loops, inner before outer.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        self.loops.keys()
    }

    /// The smallest loop that holds `block`.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.nodes[block].innermost.expand()
    }

    /// The loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block).filter(|_| self.nodes[block].has_back_edge)
    }

    /// The block through which a loop is entered.
    #[inline]
    pub fn header(&self, of: Loop) -> Block {
        self.loops[of].header
    }

    /// The smallest loop round `of`.
    #[inline]
    pub fn outer(&self, of: Loop) -> Option<Loop> {
        self.loops[of].outer.expand()
    }

    /// Whether `of` holds no other loop.
    pub fn is_innermost(&self, of: Loop) -> bool {
        self.loops[of].size == 1
    }

    /// How many loops hold `block`.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |inner| self.loops[inner].depth)
    }

    /// Whether `block` is in `of`, or in a loop inside it.
    #[inline]
    pub fn contains(&self, of: Loop, block: Block) -> bool {
        let of = &self.loops[of];
        self.innermost(block)
            .is_some_and(|inner| self.loops[inner].position.wrapping_sub(of.position) < of.size)
    }

    /// A position before which lies no block that can be reached from `block`.
    pub fn earliest(&self, block: Block) -> u32 {
        match self.innermost(block) {
            _ if !self.is_reducible => 0,
            Some(inner) => self.position(self.header(self.loops[inner].root)),
            None => self.position(block),
        }
    }

    /// The blocks of a loop, in order.
    pub fn blocks(&self, of: Loop) -> impl Iterator<Item = Block> + '_ {
        let mut positions = self.subtree(self.header(of));
        core::iter::from_fn(move || {
            loop {
                let block = self.order[positions.next()? as usize];
                if self.contains(of, block) {
                    return Some(block);
                }
                // Nothing that an exit dominates is in the loop.
                positions.start = self.subtree(block).end;
            }
        })
    }

    pub(super) fn find_loops(&mut self) {
        let mut any = false;
        for edge in self.edges.keys() {
            if self.retreats(edge) {
                let (from, to) = (self.source(edge), self.target(edge));
                let is_back_edge = self.dominates(to, from);
                self.nodes[to].has_back_edge |= is_back_edge;
                self.nodes[to].has_irreducible_edge |= !is_back_edge;
                self.is_reducible &= is_back_edge;
                any = true;
            }
        }
        if any {
            for position in (0..self.order.len()).rev() {
                if self.nodes[self.order[position]].has_back_edge {
                    self.collect_loop(self.order[position]);
                }
            }
            self.number_loops();
        }
    }

    /// Walks backwards from the latches of `header`, stepping over the loops already found.
    fn collect_loop(&mut self, header: Block) {
        let root = self.loops.next_key();
        let outer = None.into();
        let this = self.loops.push(LoopData {
            header,
            outer,
            root,
            depth: 1,
            position: 0,
            size: 1,
            next_child: 0,
        });
        self.nodes[header].innermost = this.into();
        let mut pending = core::mem::take(&mut self.scratch.blocks);
        let sources = self.predecessors(header).iter().map(|&edge| self.source(edge));
        pending.extend(sources.filter(|&source| self.dominates(header, source)));
        while let Some(mut block) = pending.pop() {
            match self.innermost(block).map(|inner| self.root(inner)) {
                None => self.nodes[block].innermost = this.into(),
                Some(inner) if inner == this => continue,
                Some(inner) => {
                    (self.loops[inner].outer, self.loops[inner].root) = (this.into(), this);
                    self.loops[this].size += self.loops[inner].size;
                    block = self.header(inner);
                }
            }
            pending.extend(self.predecessors(block).iter().map(|&edge| self.source(edge)));
        }
        self.scratch.blocks = pending;
    }

    fn root(&mut self, mut of: Loop) -> Loop {
        while self.loops[of].root != of {
            let above = self.loops[self.loops[of].root].root;
            self.loops[of].root = above;
            of = above;
        }
        of
    }

    fn number_loops(&mut self) {
        let mut next_outermost = 0;
        for this in self.loops.keys().rev() {
            let size = self.loops[this].size;
            self.loops[this].root = self.outer(this).map_or(this, |outer| self.loops[outer].root);
            let (next, depth) = match self.outer(this) {
                Some(outer) => {
                    let outer = &mut self.loops[outer];
                    (&mut outer.next_child, outer.depth + 1)
                }
                None => (&mut next_outermost, 1),
            };
            let position = core::mem::replace(next, *next + size);
            let data = &mut self.loops[this];
            (data.position, data.next_child, data.depth) = (position, position + 1, depth);
        }
    }
}
