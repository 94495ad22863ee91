//! The optimised bodies that are kept for inlining into later callers.

use super::{FunctionFacts, Inlining, Name, NameRef};
use crate::Map;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, StackSlot, Type};
use smallvec::SmallVec;

/// The memory that all of a module's bodies may take, roughly.
const MAX_BYTES: usize = 64 << 20;

/// Why a call stays, as a phrase.
pub type Refusal = &'static str;

/// By how many instructions a body shrinks, given what one of its arguments is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gains {
    /// A constant.
    pub constant: u32,
    /// The address of a slot.
    pub slot: u32,
    /// The address of a function.
    pub function: u32,
}

/// A branch that one argument decides, if that is a constant.
#[derive(Debug)]
pub struct Decision {
    /// The argument's index.
    pub argument: u8,
    /// A comparison of it that picks the first arm or else the second. With none it is an index, and
    /// the first arm is the default.
    pub test: Option<(IntCC, Type, u64)>,
    /// The position of the branch's block.
    pub position: u32,
    /// For each edge, the positions of the blocks that only it leads to, and their size.
    pub arms: Vec<(Range<u32>, u32)>,
}

/// A function that can be inlined, summed up so that a decision costs a few additions.
#[derive(Debug)]
pub struct Inlinable {
    /// Its honest form.
    pub func: Function,
    /// The facts that go with that.
    pub facts: FunctionFacts,
    /// Its reachable blocks, each after those that dominate it.
    pub order: Vec<Block>,
    /// Its calls, other than memory libcalls, sorted.
    pub calls: Vec<Inst>,
    /// Its volatile accesses, for whatever reason they are, sorted.
    pub volatile: Vec<Inst>,
    /// Its slots that have a size, the largest first.
    pub slots: Vec<StackSlot>,
    /// Whether they can share their space with another callee's.
    pub shares_slots: bool,
    /// The slots that only its own instructions can reach.
    pub private_slots: Vec<StackSlot>,
    /// About how many machine instructions it comes to.
    pub size: u32,
    /// How many instructions and slots a copy of it has.
    pub bulk: u32,
    /// The bytes of its slots, and of its copies of struct arguments.
    pub frame: u32,
    /// For each of its first arguments.
    pub gains: SmallVec<[Gains; 4]>,
    /// In block order.
    pub decisions: Vec<Decision>,
    /// By how much it grows a caller whose arguments gain the most.
    pub least_growth: i32,
    /// What its own facts ask for.
    pub wish: Inlining,
    /// Whether it has a cycle.
    pub has_loop: bool,
    /// Whether it may come to call itself.
    pub may_recurse: bool,
}

impl Inlinable {
    fn bytes(&self) -> usize {
        let dfg = &self.func.dfg;
        let declarations = dfg.signatures.len()
            + dfg.ext_funcs.len()
            + self.func.global_values.len()
            + self.func.sized_stack_slots.len();
        2048 + 80 * dfg.num_insts() + 16 * dfg.num_values() + 128 * declarations
    }
}

#[derive(Clone, Debug, Default)]
struct Entry {
    body: Option<Result<Arc<Inlinable>, Refusal>>,
    may_recurse: bool,
    will_be_forced: bool,
}

/// What the inliner knows of a module's functions.
#[derive(Clone, Debug, Default)]
pub struct Bodies {
    entries: Map<Name, Entry>,
    bytes: usize,
}

impl Bodies {
    /// The body of `name`, or why it is not kept. There is neither if nothing was learnt of it.
    pub fn get(&self, name: NameRef<'_>) -> Option<&Result<Arc<Inlinable>, Refusal>> {
        self.entries.get(&name)?.body.as_ref()
    }

    /// Keeps a body if there is room for it, or with `None` forgets one.
    pub fn set(&mut self, name: &Name, body: Option<Result<Inlinable, Refusal>>) {
        let entry = self.entries.entry(name.clone()).or_default();
        if let Some(Ok(old)) = entry.body.take() {
            self.bytes -= old.bytes();
        }
        entry.body = body.map(|body| match body? {
            body if self.bytes + body.bytes() > MAX_BYTES => {
                Err("there was no room to keep its body")
            }
            body => {
                self.bytes += body.bytes();
                Ok(Arc::new(body))
            }
        });
    }

    /// Notes that `name` may be on a cycle of calls.
    pub fn may_recurse(&mut self, name: Name) {
        self.entries.entry(name).or_default().may_recurse = true;
    }

    /// Whether that was noted.
    pub fn is_recursive(&self, name: NameRef<'_>) -> bool {
        self.entries.get(&name).is_some_and(|entry| entry.may_recurse)
    }

    /// Notes that some caller will ask for `name` to be inlined.
    pub fn will_be_forced(&mut self, name: Name) {
        self.entries.entry(name).or_default().will_be_forced = true;
    }

    /// Whether that was noted.
    pub fn is_forced(&self, name: NameRef<'_>) -> bool {
        self.entries.get(&name).is_some_and(|entry| entry.will_be_forced)
    }
}
