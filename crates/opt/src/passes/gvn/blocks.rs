//! The numbering pass: each block's edges, parameters and phi, then its [instructions](super::insts).

use super::assume::{Param, assuming_loop};
use super::predicates::Predicate;
use super::table::Expr;
use super::{Numberer, Step};
use crate::edit::emit::Emit;
use core::hash::{BuildHasher, Hash, Hasher};
use cranelift_codegen::ir::{Block, Opcode, types};
use memssa_alias::{Mask, Term};
use memssa_ir::{Edge, Loop};
use memssa_ssa::{Access, Graph, View};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// Pairs each of `indexes` with the first of them that has the same key and the same column in
/// `rows`, a matrix `width` wide.
pub fn first_congruent<K: Hash + Eq>(
    rows: &[Term],
    width: usize,
    indexes: &[usize],
    key: impl Fn(usize) -> K,
) -> SmallVec<[(usize, usize); 16]> {
    let column = |index: usize| rows[index..].iter().step_by(width);
    let hash = |index: usize| {
        let mut hasher = FxBuildHasher.build_hasher();
        key(index).hash(&mut hasher);
        column(index).for_each(|term| term.hash(&mut hasher));
        hasher.finish()
    };
    let mut sorted: SmallVec<[(u64, usize); 16]> =
        indexes.iter().map(|&at| (hash(at), at)).collect();
    sorted.sort_unstable();
    let runs =
        sorted.chunk_by(|a, b| a.0 == b.0 && key(a.1) == key(b.1) && column(a.1).eq(column(b.1)));
    runs.flat_map(|run| run.iter().map(|&(_, index)| (index, run[0].1))).collect()
}

impl Numberer<'_> {
    pub fn number_function(&mut self) {
        self.number_in_order(Self::settle);
    }

    /// Numbers every block from TOP, calling `before_loop` ahead of each outermost loop.
    pub fn number_in_order(&mut self, before_loop: impl Fn(&mut Self, Loop)) {
        let flow = self.view.graph.flow;
        self.reset_function();
        for &block in flow.order() {
            if let Some(this) = flow.headed_by(block)
                && flow.outer(this).is_none()
                && self.is_reached(block)
            {
                before_loop(self, this);
            }
            self.number_block(block);
        }
    }

    /// Puts every value and state but live-on-entry in TOP.
    pub fn reset_function(&mut self) {
        let (graph, numbering) = (self.view.graph, &mut *self.view.numbering);
        numbering.values.clear();
        numbering.values.resize(graph.func.dfg.num_values());
        numbering.states.clear();
        numbering.states.resize(graph.ssa.count());
        numbering.idle.clear();
        numbering.idle.resize(graph.ssa.count());
        numbering.reached.clear();
        numbering.reached.resize(graph.func.dfg.num_blocks());
        numbering.dead_edges.clear();
        numbering.dead_edges.resize(graph.flow.edge_count());
        // Growing a map costs most when it is done an entry at a time.
        numbering.leaders.clear();
        numbering.leaders.resize(graph.func.dfg.num_values() + graph.ssa.count());
        numbering.steps.clear();
        numbering.steps.reserve(graph.func.dfg.num_insts() + graph.flow.order().len());
        numbering.predicates.clear();
        numbering.table.keep_in_memory(0);
        self.walker.forget();
        self.walker.start_index(graph);
        self.force_own_class(Access::ENTRY);
    }

    /// Puts what `block` defines back in TOP.
    pub fn reset_block(&mut self, block: Block) {
        let Graph { func, body, flow, ssa, .. } = self.view.graph;
        let numbering = &mut *self.view.numbering;
        flow.successors(block).for_each(|edge| numbering.dead_edges[edge] = false);
        if !core::mem::take(&mut numbering.reached[block]) {
            return;
        }
        let mut reset = |value| numbering.values[value] = None.into();
        for (inst, op) in body.ops(block) {
            match op.has_more_results {
                true => func.dfg.inst_results(inst).iter().copied().for_each(&mut reset),
                false => op.result.expand().into_iter().for_each(&mut reset),
            }
        }
        func.dfg.block_params(block).iter().copied().for_each(reset);
        for access in ssa.accesses(block) {
            numbering.idle[access] = false;
            if let Some(class) = numbering.states[access].take()
                && numbering.leaders[class] == access.into()
            {
                numbering.leaders[class] = None.into();
            }
        }
    }

    #[inline]
    fn is_reached(&self, block: Block) -> bool {
        let (flow, numbering) = (self.view.graph.flow, &*self.view.numbering);
        let Some(idom) = flow.idom(block) else { return true };
        numbering.reached[idom]
            && (flow.is_irreducible_entry(block) || self.entries(block).next().is_some())
    }

    /// The live forward edges into `block`.
    #[inline]
    pub fn entries(&self, block: Block) -> impl Iterator<Item = Edge> {
        let (flow, numbering) = (self.view.graph.flow, &*self.view.numbering);
        let edges = flow.predecessors(block).iter().copied();
        edges.filter(move |&edge| !numbering.dead_edges[edge] && !flow.retreats(edge))
    }

    pub fn number_block(&mut self, block: Block) {
        let graph @ Graph { body, flow, ssa, .. } = self.view.graph;
        if !self.is_reached(block) {
            return flow
                .successors(block)
                .for_each(|edge| self.view.numbering.dead_edges[edge] = true);
        }
        self.view.numbering.reached[block] = true;
        self.view.numbering.steps.push(Step::Enter(block));
        self.view.numbering.predicates.enter(flow.subtree(block));
        self.walker.enter(graph, block);
        if self.learns
            && let &[edge] = flow.predecessors(block)
        {
            self.learn_from(edge);
        }
        if body.param_count(block) > 0 {
            self.number_params(block);
        }
        if let Some(phi) = ssa.phi(block) {
            self.number_phi(block, phi);
        }
        for (inst, op) in body.ops(block) {
            self.number_inst(block, inst, op);
        }
    }

    /// Takes in that control came along `edge`.
    fn learn_from(&mut self, edge: Edge) {
        let Graph { body, flow, .. } = self.view.graph;
        let branch = &body[body.terminator(flow.source(edge))];
        match (branch.opcode, flow.index(edge)) {
            (Opcode::Brif, index) => {
                let condition = self.view.operand(body.operand(branch, 0));
                self.learn(condition, index == 0);
            }
            (Opcode::BrTable, index @ 1..) => {
                let selector = self.view.operand(body.operand(branch, 0));
                let case = self.view.numbering.table.constant(types::I32, index as u128 - 1);
                self.view.numbering.predicates.set(selector, Predicate::Is(case));
            }
            _ => {}
        }
    }

    /// Lists the numbers that the live edges pass to `block`.
    pub fn gather_arguments(&mut self, block: Block, with_back_edges: bool) {
        let Graph { func, body, flow, .. } = self.view.graph;
        self.view.numbering.arguments.clear();
        for &edge in flow.predecessors(block) {
            if self.view.numbering.dead_edges[edge] || (!with_back_edges && flow.retreats(edge)) {
                continue;
            }
            let arguments = flow.call(func, edge).args(&func.dfg.value_lists);
            for (argument, &param) in arguments.zip(func.dfg.block_params(block)) {
                let term = match argument.as_value() {
                    Some(value) => self.view.term(body.resolve(value)),
                    None => {
                        let table = &mut self.view.numbering.table;
                        table.intern(Expr::Passed(param), body.ty(param), flow.position(block))
                    }
                };
                self.view.numbering.arguments.push(term);
            }
        }
    }

    fn number_params(&mut self, block: Block) {
        let Graph { func, flow, .. } = self.view.graph;
        let params = func.dfg.block_params(block);
        if flow.idom(block).is_none() || flow.is_irreducible_entry(block) {
            for &param in params {
                self.view.numbering.values[param] = self.view.opaque(param, block).into();
            }
            return;
        }
        self.gather_arguments(block, false);
        let is_header = assuming_loop(flow, block).is_some();
        let mut varying = SmallVec::<[usize; 16]>::new();
        for (index, &param) in params.iter().enumerate() {
            let numbering = &*self.view.numbering;
            let first = numbering.arguments[index];
            let mut column = numbering.arguments[index..].iter().step_by(params.len());
            let is_same = column.all(|&term| term == first)
                && !matches!(numbering.table[first].expr, Expr::Passed(_));
            let term = match numbering.assumptions.params[param] {
                Param::Like(leader) => self.view.opaque(params[usize::from(leader)], block),
                Param::Invariant if is_same => first,
                Param::Invariant => {
                    varying.push(index);
                    self.view.opaque(param, block)
                }
            };
            self.view.numbering.values[param] = term.into();
        }
        if varying.len() > 1 && !is_header {
            let numbering = &mut *self.view.numbering;
            for (index, first) in
                first_congruent(&numbering.arguments, params.len(), &varying, |_| ())
            {
                numbering.values[params[index]] = numbering.values[params[first]];
            }
        }
    }

    /// A phi whose live inputs are all in one class joins it. It stays in the index even so,
    /// because the stores on those edges have gone out of scope.
    fn number_phi(&mut self, block: Block, phi: Access) {
        let graph @ Graph { flow, ssa, .. } = self.view.graph;
        let mut inputs =
            flow.predecessors(block).iter().filter(|&&edge| self.view.carries(edge, Mask::ALL));
        let class = |&edge: &Edge| {
            self.view.numbering.states[ssa.input(edge)].expand().filter(|_| !flow.retreats(edge))
        };
        match inputs.next().and_then(class) {
            Some(first) if inputs.all(|edge| class(edge) == Some(first)) => {
                self.join_class(phi, first)
            }
            _ => self.force_own_class(phi),
        }
        self.walker.record(graph, &mut self.view, phi);
    }

    /// Moves `state` from TOP into `class`, which it leads if it is the first.
    #[inline]
    pub fn join_class(&mut self, state: Access, class: Term) {
        let numbering = &mut *self.view.numbering;
        numbering.states[state] = class.into();
        if numbering.leaders[class].is_none() {
            numbering.leaders[class] = state.into();
        }
    }

    #[inline]
    pub fn force_own_class(&mut self, state: Access) {
        let Graph { flow, ssa, .. } = self.view.graph;
        let class = self.view.numbering.table.opaque_state(state, flow.position(ssa.block(state)));
        self.join_class(state, class);
    }
}
