//! Memory SSA, for passes of your own.
//!
//! All of memory is one variable. Each instruction that may write is a *def*, and makes a new
//! state from the one that *reaches* it. One that only reads is a *use* of that state. A *phi*
//! merges states at a join, and *entry* precedes them all. That structure ignores addresses: to
//! learn what really wrote some bytes last, ask for their *clobber*.
//!
//! | To | Call |
//! | --- | --- |
//! | build | [`MemorySsa::new`], or [`Optimizer::analyze`] to use facts |
//! | look up | [`access`](MemorySsa::access), [`phi`](MemorySsa::phi), [`reaching`](MemorySsa::reaching), [`location`](MemorySsa::location) |
//! | iterate | [`blocks`](MemorySsa::blocks), [`accesses`](MemorySsa::accesses), [`inputs`](MemorySsa::inputs), [`users`](MemorySsa::users) |
//! | ask | [`alias`](MemorySsa::alias), [`dominates`](MemorySsa::dominates), [`clobber`](MemorySsa::clobber), [`clobber_of`](MemorySsa::clobber_of) |
//! | update | [`edit`](MemorySsa::edit), [`batch`](MemorySsa::batch) |
//! | debug | [`verify`](MemorySsa::verify), [`display`](MemorySsa::display) |
//!
//! # A pass
//!
//! This one forwards stored values to the loads that read them back.
//!
//! ```
//! use memssa::analysis::{Access, Alias, Clobber, MemorySsa};
//! use memssa::cranelift_codegen::ir::{Function, Opcode};
//! use memssa::cranelift_codegen::{isa::TargetIsa, settings};
//!
//! fn forward_stores(func: &mut Function, isa: &dyn TargetIsa) -> Result<usize, memssa::Error> {
//!     let mut ssa = MemorySsa::new(func, isa)?;
//!     let accesses: Vec<Access> = ssa.blocks().flat_map(|block| ssa.accesses(block)).collect();
//!     let mut forwarded = 0;
//!     for access in accesses {
//!         let Access::Use(load) = access else { continue };
//!         let Some(Clobber::Def(store)) = ssa.clobber(load) else { continue };
//!         let (Some(read), Some(written)) = (ssa.location(load), ssa.location(store)) else {
//!             continue;
//!         };
//!         let is_same_place = ssa.alias(&read, &written) == Alias::Must;
//!
//!         let dfg = &ssa.func().dfg;
//!         let order = |inst| dfg.insts[inst].memflags_data(dfg).map(|f| f.endianness(isa.endianness()));
//!         let value = dfg.inst_args(store)[0];
//!         if is_same_place
//!             && (dfg.insts[load].opcode(), dfg.insts[store].opcode()) == (Opcode::Load, Opcode::Store)
//!             && dfg.value_type(value) == dfg.value_type(dfg.first_result(load))
//!             && order(load) == order(store)
//!         {
//!             ssa.edit().replace(load, &[value])?;
//!             forwarded += 1;
//!         }
//!     }
//!     Ok(forwarded)
//! }
//!
//! let isa = cranelift_native::builder()?.finish(settings::Flags::new(settings::builder()))?;
//! let mut functions = cranelift_reader::parse_functions(
//!     "function %f(i64, i32) -> i32 {
//!      block0(v0: i64, v1: i32):
//!          store v1, v0
//!          store v1, v0+4
//!          v2 = load.i32 v0
//!          return v2
//!      }",
//! )?;
//! assert_eq!(forward_stores(&mut functions[0], &*isa)?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Afterwards run at least the `shield` pass, as after memssa's own.

mod display;
mod editor;
mod legality;
mod queries;
mod types;

pub use display::Display;
pub use editor::{Builder, Collector, Editor};
pub use types::{Access, Alias, Clobber, Edge, Location};

use crate::{Error, Facts, FunctionFacts, Optimizer, Options};
use alloc::vec::Vec;
use core::borrow::Borrow;
use cranelift_codegen::ir::{Block, Function, Inst};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::Flags;
use memssa_ir::{Environment, Target};
use memssa_ssa as inner;
use memssa_ssa::{Analysis, Graph, Kind};

/// A function and its memory SSA. `F` is `&Function` to look, or `&mut Function` to edit too.
///
/// Unreachable blocks have no accesses. A method that is given something that is no access of this
/// function answers `None`, `false` or nothing.
pub struct MemorySsa<F> {
    func: F,
    analysis: Analysis,
    setting: Setting,
    /// Whether the use optimiser has had its turn. After an edit, single walks are cheaper.
    has_optimised_uses: bool,
}

/// Everything that the analysis was built with, apart from the function.
struct Setting {
    target: Target,
    flags: Flags,
    module: Facts,
    function: FunctionFacts,
    distinct_symbols: bool,
    budget: u32,
}

impl Setting {
    fn environment(&self) -> Environment<'_> {
        let Self { target, module, function, distinct_symbols, .. } = self;
        Environment { target: *target, module, function, distinct_symbols: *distinct_symbols }
    }
}

impl Optimizer {
    /// Builds the memory SSA of a function, with this optimiser's facts and options.
    pub fn analyze<F: Borrow<Function>>(
        &self,
        func: F,
        isa: &dyn TargetIsa,
        facts: &FunctionFacts,
    ) -> Result<MemorySsa<F>, Error> {
        crate::validate::input(func.borrow(), isa, facts)?;
        Ok(MemorySsa::build(func, isa, self.options(), self.facts(), facts))
    }
}

impl<F: Borrow<Function>> MemorySsa<F> {
    /// Analyses a valid function about which there are no facts.
    pub fn new(func: F, isa: &dyn TargetIsa) -> Result<Self, Error> {
        Optimizer::default().analyze(func, isa, &FunctionFacts::default())
    }

    fn build(
        func: F,
        isa: &dyn TargetIsa,
        options: &Options,
        module: &Facts,
        function: &FunctionFacts,
    ) -> Self {
        let setting = Setting {
            target: Target::of(isa),
            flags: isa.flags().clone(),
            module: module.clone(),
            function: function.clone(),
            distinct_symbols: options.distinct_symbols,
            budget: options.budget,
        };
        let mut analysis = Analysis::default();
        analysis.start(func.borrow(), &setting.environment());
        analysis.require_ssa(func.borrow(), &setting.environment());
        Self { func, analysis, setting, has_optimised_uses: false }
    }

    /// The function.
    pub fn func(&self) -> &Function {
        self.func.borrow()
    }

    /// Ends the analysis, and gives back what it was built on.
    pub fn into_inner(self) -> F {
        self.func
    }

    /// The reachable blocks, each after its dominators.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.graph().flow.order().iter().copied()
    }

    /// The use or def of `inst`, if it touches memory.
    pub fn access(&self, inst: Inst) -> Option<Access> {
        self.graph().ssa.access(inst).map(|access| self.name(access))
    }

    /// The phi of `block`, if it has one.
    pub fn phi(&self, block: Block) -> Option<Access> {
        self.graph().ssa.phi(block).map(|_| Access::Phi(block))
    }

    /// The accesses of `block` in order, its phi first.
    pub fn accesses(&self, block: Block) -> impl Iterator<Item = Access> + '_ {
        self.graph().ssa.accesses(block).map(|access| self.name(access))
    }

    /// The state of memory just before `inst`, which may be any instruction that is reachable.
    pub fn reaching(&self, inst: Inst) -> Option<Access> {
        self.state_before(inst).map(|state| self.name(state))
    }

    /// The edges into `block`, each with the state that it carries: the inputs of its phi.
    pub fn inputs(&self, block: Block) -> impl Iterator<Item = (Edge, Access)> + '_ {
        let Graph { flow, ssa, .. } = self.graph();
        flow.predecessors(block).iter().map(move |&edge| {
            (Edge::new(flow.source(edge), flow.index(edge)), self.name(ssa.input(edge)))
        })
    }

    /// The uses and defs that `state` reaches, and the phis that it is an input of.
    pub fn users(&self, state: Access) -> Vec<Access> {
        let Graph { flow, ssa, .. } = self.graph();
        let mut users = Vec::new();
        let Some(state) = self.find(state) else { return users };
        let mut positions = flow.subtree(ssa.block(state));
        while let Some(position) = positions.next() {
            let block = flow.order()[position as usize];
            let reached = ssa
                .accesses(block)
                .filter(|&at| ssa.kind(at) != Kind::Phi && ssa.reaching(at) == state);
            users.extend(reached.map(|access| self.name(access)));
            if ssa.exit(block) == state {
                users.extend(flow.successors(block).filter_map(|edge| self.phi(flow.target(edge))));
            } else {
                positions.start = flow.subtree(block).end;
            }
        }
        users.sort_unstable();
        users.dedup();
        users
    }

    /// Whether every path to `b` passes `a`. An access dominates itself.
    pub fn dominates(&self, a: Access, b: Access) -> bool {
        let Graph { func, flow, ssa, .. } = self.graph();
        self.find(a).zip(self.find(b)).is_some_and(|(a, b)| ssa.dominates(func, flow, a, b))
    }

    /// The function as CLIF, with its memory SSA in comments.
    pub fn display(&self) -> Display<'_> {
        Display::new(self.graph(), self.setting.budget)
    }

    fn graph(&self) -> Graph<'_> {
        self.analysis.graph(self.func.borrow())
    }

    fn state_before(&self, inst: Inst) -> Option<inner::Access> {
        let Graph { func, flow, ssa, .. } = self.graph();
        let block = func.layout.inst_block(inst).filter(|&block| flow.is_reachable(block))?;
        Some(ssa.state_after(block, ssa.access_before(func, inst)))
    }

    fn name(&self, access: inner::Access) -> Access {
        let ssa = self.graph().ssa;
        match ssa.kind(access) {
            Kind::Use => Access::Use(ssa.inst(access)),
            Kind::Def => Access::Def(ssa.inst(access)),
            Kind::Phi => Access::Phi(ssa.block(access)),
            Kind::Entry | Kind::Removed => Access::Entry,
        }
    }

    fn find(&self, access: Access) -> Option<inner::Access> {
        let found = match access {
            Access::Entry => inner::Access::ENTRY,
            Access::Use(inst) | Access::Def(inst) => self.graph().ssa.access(inst)?,
            Access::Phi(block) => self.graph().ssa.phi(block)?,
        };
        (self.name(found) == access).then_some(found)
    }
}
