//! Keeps a location that a loop writes in a parameter, outer loops first.
//!
//! The loads always go. The stores sink to the exits only if nothing in the loop can see them:
//! either the location is in a private slot, or nothing in the loop may stop, a store comes before
//! every exit, and the loop provably ends.

use super::hoist::Recipe;
use super::summary::Summaries;
use super::{finite, hoist, preheader};
use crate::context::{Context, Counter};
use crate::cost::growth;
use crate::edit::coerce;
use crate::edit::emit::Code;
use crate::edit::variables::{Mention, Variables};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, InstBuilder, MemFlagsData, Value};
use memssa_alias::{Alias, Class, Direction, Location};
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Loop, Transfer, flags};
use memssa_ssa::{Graph, Kind, RawView, Walker};
use smallvec::SmallVec;

/// More exits than this would each get a store.
const MAX_EXITS: usize = 4;

/// A store to make on an exit, once the flow graph may change.
struct Sunk {
    edge: (Block, usize),
    value: Value,
    address: Value,
    offset: i32,
    flags: MemFlagsData,
    original: Inst,
}

struct Plan {
    /// A store to the location, and how to compute its address before the loop.
    model: (Inst, Transfer),
    recipe: Recipe,
    before: Block,
    /// The access whose trap the load before the loop takes over, or which gives it its flags.
    first: Inst,
    /// Whether the new accesses run only where the loop was sure to touch these bytes.
    change: Change,
    /// Set if the stores sink.
    exits: Option<SmallVec<[(Block, usize); MAX_EXITS]>>,
}

#[derive(Default)]
pub struct Promoter {
    /// The loop's loads and stores of the location, in order.
    accesses: Vec<(Inst, Block, bool)>,
    mentions: Vec<Mention>,
    variables: Variables,
    sunk: Vec<Sunk>,
}

impl Promoter {
    pub fn run(&mut self, cx: &mut Context<'_>, summaries: &mut Summaries) {
        for this in cx.editor.flow().loops().rev() {
            for at in 0..summaries.loops[this].written.locations.len() {
                let (graph, walker) = cx.editor.memory();
                if let Some(plan) = self.plan(graph, walker, summaries, this, at) {
                    self.apply(cx, &plan);
                }
            }
        }
        // Each store has the edge to itself or shares it with others that it cannot alias.
        for Sunk { edge: (from, index), value, address, offset, flags, original } in
            self.sunk.drain(..)
        {
            let block = cx.editor.split_edge(from, index);
            let jump = cx.editor.terminator(block);
            cx.editor.ins_like(jump, original).store(flags, value, address, offset);
        }
    }

    fn plan(
        &mut self,
        graph: Graph<'_>,
        walker: &mut Walker,
        summaries: &mut Summaries,
        this: Loop,
        at: usize,
    ) -> Option<Plan> {
        let Graph { body, oracle, .. } = graph;
        let written = &summaries.loops[this].written;
        let (location, store) = written.locations[at];
        let is_there = body[store].effect == Effect::Store;
        if !is_there || written.wide.meets(location.mask()) {
            return None;
        }
        let model = body.transfer(store);
        if !coerce::is_coercible(oracle.target(), model.format) {
            return None;
        }
        let (before, recipe) =
            (preheader(graph, this)?, hoist::recipe(graph, this, model.address)?);
        let mut others = written.locations.iter().filter(|other| other.0 != location);
        if !others.all(|other| walker.addresses.alias(oracle, &other.0, &location) == Alias::No) {
            return None;
        }
        if !summaries.pressure.has_room(graph, graph.budget, this, model.format.ty) {
            return None;
        }
        let is_seen = self.collect(graph, walker, this, &location)?;
        let first = self.accesses.first()?.0;
        let exits = (!is_seen).then(|| self.exits(graph, this, &location)).flatten();
        let has_loads = self.accesses.iter().any(|access| !access.2);
        if !has_loads && exits.is_none() {
            return None;
        }

        // A store that is sure to run shows that the bytes can be read, if it cannot trap.
        let leader = body.transfer(first);
        let may_trap = oracle.may_trap(&leader);
        // Certainty is counted from the nearest header, so an inner loop's says nothing here.
        let is_certain = !(leader.writes && may_trap)
            && graph.flow.innermost(self.accesses[0].1) == Some(this)
            && summaries.is_certain(graph, first, may_trap);
        let is_safe = is_certain || hoist::is_accessible(graph, walker, &model, &location, before);
        if !is_safe || !summaries.pressure.claim(graph, graph.budget, this, model.format.ty) {
            return None;
        }
        // The accesses to a private slot are matched whatever regions they name.
        let is_alike = !matches!(location.class, Class::Private(_));
        let change = if is_certain && is_alike { Change::Regrouped } else { Change::Speculated };
        Some(Plan { model: (store, model), recipe, before, first, change, exits })
    }

    /// Lists the accesses to `location`, and says whether anything else in the loop may see it.
    /// Gives `None` if anything else writes it.
    fn collect(
        &mut self,
        graph: Graph<'_>,
        walker: &mut Walker,
        this: Loop,
        location: &Location,
    ) -> Option<bool> {
        let Graph { body, flow, oracle, ssa, .. } = graph;
        self.accesses.clear();
        let mut is_seen = false;
        for block in flow.blocks(this) {
            if !graph.budget.try_spend(1) {
                return None;
            }
            for access in ssa.accesses(block).filter(|&access| ssa.kind(access) != Kind::Phi) {
                if !graph.budget.try_spend(1) {
                    return None;
                }
                let inst = ssa.inst(access);
                let effect = body[inst].effect;
                if let Effect::Load | Effect::Store = effect {
                    if !ssa.mask(access).meets(location.mask()) {
                        continue;
                    }
                    let transfer = body.transfer(inst);
                    let other =
                        walker.locate(graph, &mut RawView(graph), &oracle.place_of(&transfer));
                    if other == *location && coerce::is_coercible(oracle.target(), transfer.format)
                    {
                        self.accesses.push((inst, block, transfer.writes));
                        continue;
                    }
                }
                if ssa.kind(access) == Kind::Def
                    && walker.may_write(graph, &mut RawView(graph), access, location)
                {
                    return None;
                }
                let wide = oracle.footprint(inst, Direction::Read, |place| {
                    let other = walker.locate(graph, &mut RawView(graph), &place);
                    is_seen |= walker.addresses.alias(oracle, &other, location) != Alias::No;
                });
                is_seen |= wide.meets(location.mask());
            }
        }
        Some(is_seen)
    }

    /// The loop's exits, if the stores may sink to them.
    fn exits(
        &self,
        graph: Graph<'_>,
        this: Loop,
        location: &Location,
    ) -> Option<SmallVec<[(Block, usize); MAX_EXITS]>> {
        let Graph { body, flow, oracle, .. } = graph;
        let stores = || self.accesses.iter().filter(|access| access.2);
        if !stores().all(|store| !oracle.may_trap(&body.transfer(store.0))) {
            return None;
        }
        let edges = flow.blocks(this).flat_map(|block| flow.successors(block));
        let exits = edges.filter(|&edge| !flow.contains(this, flow.target(edge)));
        let exits: SmallVec<_> =
            exits.take(MAX_EXITS + 1).map(|edge| (flow.source(edge), flow.index(edge))).collect();
        let is_unseen = matches!(location.class, Class::Private(_)) || {
            let mut insts = flow.blocks(this).flat_map(|block| body.ops(block));
            exits.iter().all(|&(exit, _)| stores().any(|store| flow.dominates(store.1, exit)))
                && finite::provably_ends(graph, this)
                && !insts.any(|(inst, _)| graph.oracle.may_stop_or_remap(inst))
        };
        (is_unseen && exits.len() <= MAX_EXITS).then_some(exits)
    }

    fn apply(&mut self, cx: &mut Context<'_>, plan: &Plan) {
        let (editor, (original, model)) = (&mut cx.editor, plan.model);
        let flow = editor.flow();
        self.mentions.clear();
        self.mentions.push(Mention::new(plan.before, false, true));
        for accesses in self.accesses.chunk_by(|a, b| a.1 == b.1) {
            self.mentions.push(Mention::new(
                accesses[0].1,
                !accesses[0].2,
                accesses.iter().any(|access| access.2),
            ));
        }
        let find = |mentions: &[Mention], block| {
            mentions.binary_search_by_key(&flow.position(block), |at| flow.position(at.block))
        };
        for &(exit, _) in plan.exits.iter().flatten() {
            if let Err(at) = find(&self.mentions, exit) {
                self.mentions.insert(at, Mention::new(exit, true, false));
            }
        }
        self.variables.clear();
        if !cx.log.has_room(self.accesses.len()) {
            return;
        }
        let removed = growth::ACCESS * self.accesses.iter().filter(|access| !access.2).count();
        let room = editor.budget().room() + removed;
        let Some(added) = self.variables.plan(editor, model.format.ty, &mut self.mentions, room)
        else {
            return;
        };
        editor.budget().grow(added, removed);

        let jump = editor.terminator(plan.before);
        hoist::move_recipe(editor, &plan.recipe, jump);
        let trap = editor.body().transfer(plan.first).flags.trap_code();
        let flags = flags::surviving(model.flags, plan.change);
        let initial = editor.ins_like(jump, plan.first).load(
            model.format.ty,
            flags.with_trap_code(trap),
            model.address,
            model.offset,
        );
        self.variables.create_params(editor);
        self.variables.define(self.mentions[0].version.unwrap(), initial);

        let mut accesses = self.accesses.iter().peekable();
        for mention in &self.mentions[1..] {
            let mut current = mention
                .reads
                .then(|| self.variables.value(editor, model.format.ty, mention.source));
            while let Some(&(inst, _, writes)) =
                accesses.next_if(|access| access.1 == mention.block)
            {
                let transfer = editor.body().transfer(inst);
                let ty = editor.func().dfg.value_type(transfer.value);
                let code = &mut Code { editor, before: inst };
                if let (false, Some(current)) = (writes, current) {
                    let bytes = coerce::extract(code, current, model.format, 0, transfer.format);
                    let value = coerce::extend(code, bytes, transfer.extension, ty);
                    cx.log.allow_at(Counter::CarriedLoad, inst);
                    editor.replace(inst, &[value]);
                    continue;
                }
                let bytes = coerce::truncate(code, transfer.value, ty, transfer.format);
                let value = coerce::extract(code, bytes, transfer.format, 0, model.format);
                self.variables.define(mention.version.unwrap(), value);
                current = Some(value);
                if plan.exits.is_some() {
                    cx.log.allow_at(Counter::SunkStore, inst);
                    editor.remove(inst);
                }
            }
            for &edge in plan.exits.iter().flatten().filter(|exit| exit.0 == mention.block) {
                let (value, Transfer { address, offset, .. }) =
                    (current.expect("an exit reads or defines"), model);
                self.sunk.push(Sunk { edge, value, address, offset, flags, original });
            }
        }
        self.variables.pass_arguments(editor);
    }
}
