//! The names that the analysis speaks in. They are CLIF's own entities, so they outlive edits.

use cranelift_codegen::ir::{AliasRegion, Block, Inst, Value};

/// A node of the memory SSA. All but uses are also states of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Memory as the function finds it.
    Entry,
    /// An instruction that reads memory and writes none.
    Use(Inst),
    /// An instruction that may write memory.
    Def(Inst),
    /// The merge of the states on the edges into a block.
    Phi(Block),
}

/// What last wrote some bytes. It dominates the query, and nothing between the two writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clobber {
    /// Nothing in this function.
    Entry,
    /// This instruction may have.
    Def(Inst),
    /// Something on a path into this block may have.
    Phi(Block),
    /// The budget ran out at this state. Nothing below it writes them; nothing is known above.
    GaveUp(Access),
}

/// How two locations are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Alias {
    /// They share no byte.
    No,
    /// They are the same bytes.
    Must,
    /// They share some bytes, and the second starts this many bytes after the first.
    Overlap(i32),
    /// Nothing is known.
    May,
}

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// A pointer.
    pub address: Value,
    /// A constant added to it.
    pub offset: i32,
    /// The number of bytes.
    pub size: u32,
    /// The region that they are known to be in.
    pub region: Option<AliasRegion>,
}

impl Location {
    /// The `size` bytes at `address + offset`, in no particular region.
    pub fn new(address: Value, offset: i32, size: u32) -> Self {
        Self { address, offset, size, region: None }
    }
}

/// One successor of one branch. A branch may have several edges to the same block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Edge {
    /// The block that ends in the branch.
    pub from: Block,
    /// Its place among the branch's destinations, as `Function::block_successors` lists them.
    pub index: usize,
}

impl Edge {
    /// Destination `index` of the branch that ends `from`.
    pub fn new(from: Block, index: usize) -> Self {
        Self { from, index }
    }
}
