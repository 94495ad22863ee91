//! The memory SSA graph.
//!
//! Each access names its *reaching* state, which is structure: the def or phi just before it,
//! whatever that writes. Clobbers are a cache, and live in the [`Walker`](crate::Walker).
//! Unreachable blocks have no accesses and give no phi an input.

mod build;

pub(crate) use build::classify;

use crate::Budget;
use core::cell::Cell;
use cranelift_codegen::ir::{Block, Function, Inst};
use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use memssa_alias::{Mask, Oracle};
use memssa_ir::{Body, Edge, Flow};

/// A use, a def, a phi or live-on-entry. All but uses are also states of memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access(u32);
entity_impl!(Access, "access");

impl Access {
    /// Memory as the function finds it.
    pub const ENTRY: Self = Self(0);
}

impl Default for Access {
    fn default() -> Self {
        Self::ENTRY
    }
}

/// What an access is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Live-on-entry.
    Entry,
    /// An instruction that reads memory and writes none.
    Use,
    /// An instruction that may write memory.
    Def,
    /// The merge of the states on the edges into a block.
    Phi,
    /// Nothing any more. Whatever still names it means its reaching state.
    Removed,
}

#[derive(Clone)]
pub(crate) struct AccessData {
    pub kind: Kind,
    pub block: Block,
    pub inst: Inst,
    /// For a phi, the state at the end of its block's immediate dominator.
    pub reaching: Cell<Access>,
    pub previous: PackedOption<Access>,
    pub next: PackedOption<Access>,
    /// What a use reads or a def writes; for a phi, what is written since its reaching state.
    pub mask: Mask,
}

#[derive(Clone, Default)]
pub(crate) struct BlockData {
    pub first: PackedOption<Access>,
    pub last: PackedOption<Access>,
    /// The states just after its phi and just after its terminator.
    pub entry: Access,
    pub exit: Access,
}

/// A function with its analyses, all current.
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    /// The function.
    pub func: &'a Function,
    /// Its instructions and values, decoded.
    pub body: &'a Body,
    /// Its flow graph.
    pub flow: &'a Flow,
    /// Which memory they touch.
    pub oracle: Oracle<'a>,
    /// Its memory SSA.
    pub ssa: &'a MemorySsa,
    /// What is left to spend on it.
    pub budget: &'a Budget,
}

/// What is met on the way up from some point.
#[derive(Clone, Copy)]
pub enum Above {
    /// A use or a def.
    Access(Access),
    /// The top of this block. The walk ends here, unless the block has just one edge into it.
    Top(Block),
}

impl<'a> Graph<'a> {
    /// Every use and def from `next`, an access of `block`, upwards, as far as there is one path.
    /// Unlike a clobber query this meets loads too, which show what bytes hold and that they exist.
    #[inline]
    pub fn above(self, block: Block, next: Option<Access>) -> impl Iterator<Item = Above> + 'a {
        let Self { flow, ssa, .. } = self;
        let mut at = Some((block, next));
        core::iter::from_fn(move || {
            let (block, next) = at?;
            if let Some(access) = next.filter(|&access| ssa.kind(access) != Kind::Phi) {
                at = Some((block, ssa.previous(access)));
                return Some(Above::Access(access));
            }
            at = match *flow.predecessors(block) {
                [edge] => Some((flow.source(edge), ssa.last(flow.source(edge)))),
                _ => None,
            };
            Some(Above::Top(block))
        })
    }
}

/// The memory SSA of one function.
#[derive(Clone, Default)]
pub struct MemorySsa {
    pub(crate) accesses: PrimaryMap<Access, AccessData>,
    pub(crate) by_inst: SecondaryMap<Inst, PackedOption<Access>>,
    pub(crate) blocks: SecondaryMap<Block, BlockData>,
    pub(crate) inputs: SecondaryMap<Edge, Access>,
    /// Changes with every edit, which voids the answers cached before it.
    pub(crate) epoch: u64,
}

impl MemorySsa {
    /// How many accesses have been made, removed ones included.
    pub fn count(&self) -> usize {
        self.accesses.len()
    }

    /// The access of `inst`, if it touches memory.
    #[inline]
    pub fn access(&self, inst: Inst) -> Option<Access> {
        self.by_inst[inst].expand()
    }

    /// The phi of `block`, if it has one.
    #[inline]
    pub fn phi(&self, block: Block) -> Option<Access> {
        self.blocks[block].first.expand().filter(|&first| self.kind(first) == Kind::Phi)
    }

    /// What `access` is.
    #[inline]
    pub fn kind(&self, access: Access) -> Kind {
        self.accesses[access].kind
    }

    /// The block of `access`.
    #[inline]
    pub fn block(&self, access: Access) -> Block {
        self.accesses[access].block
    }

    /// The instruction of a use or def.
    #[inline]
    pub fn inst(&self, access: Access) -> Inst {
        debug_assert!(matches!(self.kind(access), Kind::Use | Kind::Def));
        self.accesses[access].inst
    }

    /// The classes that a use reads, a def writes or a phi merges writes to.
    #[inline]
    pub fn mask(&self, access: Access) -> Mask {
        self.accesses[access].mask
    }

    /// The state before a use or def. For a phi it is the state at the end of the block's
    /// immediate dominator, which is also the phi's own as far as classes outside its mask go.
    #[inline]
    pub fn reaching(&self, access: Access) -> Access {
        self.resolve(self.accesses[access].reaching.get())
    }

    /// The state that `edge` carries.
    #[inline]
    pub fn input(&self, edge: Edge) -> Access {
        self.resolve(self.inputs[edge])
    }

    /// The state before the first instruction of `block`.
    #[inline]
    pub fn entry(&self, block: Block) -> Access {
        self.resolve(self.blocks[block].entry)
    }

    /// The state after the last instruction of `block`.
    #[inline]
    pub fn exit(&self, block: Block) -> Access {
        self.resolve(self.blocks[block].exit)
    }

    /// The accesses of `block` in order, its phi first.
    #[inline]
    pub fn accesses(&self, block: Block) -> impl Iterator<Item = Access> + '_ {
        let first = self.blocks[block].first.expand();
        core::iter::successors(first, |&access| self.accesses[access].next.expand())
    }

    /// The last access of `block`.
    #[inline]
    pub fn last(&self, block: Block) -> Option<Access> {
        self.blocks[block].last.expand()
    }

    /// The access before `access` in its block.
    #[inline]
    pub fn previous(&self, access: Access) -> Option<Access> {
        self.accesses[access].previous.expand()
    }

    /// The last access of its block before `inst`, which need not be an access itself.
    pub fn access_before(&self, func: &Function, inst: Inst) -> Option<Access> {
        let block = func.layout.inst_block(inst)?;
        let (mut above, mut below) = (func.layout.prev_inst(inst), Some(inst));
        // Searching both ways costs the distance to the nearer access.
        loop {
            let Some(at) = above else { return self.phi(block) };
            if let Some(access) = self.access(at) {
                return Some(access);
            }
            above = func.layout.prev_inst(at);
            let Some(at) = below else { return self.last(block) };
            if let Some(access) = self.access(at) {
                return self.previous(access);
            }
            below = func.layout.next_inst(at);
        }
    }

    /// The state just after `access`, or at the top of `block` if there is none.
    #[inline]
    pub fn state_after(&self, block: Block, access: Option<Access>) -> Access {
        match access {
            None => self.entry(block),
            Some(access) if self.kind(access) == Kind::Use => self.reaching(access),
            Some(state) => state,
        }
    }

    /// Whether every path to `b` passes `a`. An access dominates itself.
    #[inline]
    pub fn dominates(&self, func: &Function, flow: &Flow, a: Access, b: Access) -> bool {
        let (first, second) = (&self.accesses[a], &self.accesses[b]);
        if first.block != second.block {
            return flow.dominates(first.block, second.block);
        }
        match (first.kind, second.kind) {
            (Kind::Entry | Kind::Phi, _) => true,
            (_, Kind::Entry | Kind::Phi) => false,
            _ => func.layout.pp_cmp(first.inst, second.inst).is_le(),
        }
    }

    #[inline]
    fn resolve(&self, state: Access) -> Access {
        if self.kind(state) == Kind::Removed { self.follow(state) } else { state }
    }

    /// Follows removed states, halving the path so that a run of removals stays cheap.
    #[cold]
    fn follow(&self, mut state: Access) -> Access {
        while self.kind(state) == Kind::Removed {
            let link = &self.accesses[state].reaching;
            if self.kind(link.get()) == Kind::Removed {
                link.set(self.accesses[link.get()].reaching.get());
            }
            state = link.get();
        }
        state
    }

    /// Makes an access and lists it in `block` after `previous`, or first.
    #[inline]
    pub(crate) fn create(
        &mut self,
        kind: Kind,
        block: Block,
        inst: Option<Inst>,
        mask: Mask,
        previous: Option<Access>,
    ) -> Access {
        let access = self.accesses.next_key();
        let list = &mut self.blocks[block];
        let link = previous.map_or(&mut list.first, |previous| &mut self.accesses[previous].next);
        let next = core::mem::replace(link, access.into());
        *next.expand().map_or(&mut list.last, |next| &mut self.accesses[next].previous) =
            access.into();
        if let Some(inst) = inst {
            self.by_inst[inst] = access.into();
        }
        let (inst, previous) = (inst.unwrap_or(Inst::reserved_value()), previous.into());
        let reaching = Cell::default();
        self.accesses.push(AccessData { kind, block, inst, reaching, previous, next, mask })
    }

    /// Takes `access` off its block's list, and leaves it forwarding to its reaching state.
    pub(crate) fn unlink(&mut self, access: Access) {
        let AccessData { kind, block, inst, previous, next, .. } = self.accesses[access];
        let list = &mut self.blocks[block];
        *previous.expand().map_or(&mut list.first, |previous| &mut self.accesses[previous].next) =
            next;
        *next.expand().map_or(&mut list.last, |next| &mut self.accesses[next].previous) = previous;
        if kind != Kind::Phi {
            self.by_inst[inst] = None.into();
        }
        self.accesses[access].kind = Kind::Removed;
    }
}
