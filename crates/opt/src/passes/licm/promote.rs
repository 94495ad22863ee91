//! Keeps a location that a loop writes in a parameter, outer loops first.
//!
//! The loads always go. The stores sink to the exits only if nothing in the loop can see them:
//! either the location is in a private slot, or nothing in the loop may stop and it provably ends.
//! An exit that can be reached with no store made stores only if the value has changed.

use super::preheader;
use super::safety::{is_accessible, is_anticipated};
use super::summary::Summaries;
use crate::context::{Context, Counter};
use crate::cost::growth;
use crate::edit::coerce;
use crate::edit::emit::Code;
use crate::edit::recipe::{Recipe, move_recipe, recipe};
use crate::edit::variables::{Mention, Variables};
use crate::proof::finite;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, InstBuilder, MemFlagsData, Value};
use memssa_alias::{Alias, Class, Direction, Location};
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Loop, Transfer, branches, flags, is_word};
use memssa_ssa::{Editor, Graph, Kind, RawView, Walker};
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
    /// If the loop may not have stored, the value from before it.
    unless: Option<Value>,
}

#[derive(Clone, Copy)]
struct Exit {
    edge: (Block, usize),
    is_conditional: bool,
}

impl Sunk {
    fn make(self, editor: &mut Editor<'_>) {
        let Self { edge: (from, index), value, address, offset, flags, original, unless } = self;
        let mut block = editor.split_edge(from, index);
        if let Some(old) = unless {
            let (test, call) = (editor.terminator(block), branches(editor.func(), block)[0]);
            let pool = &editor.func().dfg.value_lists;
            let (to, arguments) = (call.block(pool), call.args(pool).collect::<SmallVec<[_; 8]>>());
            let is_same = editor.ins(test).icmp(IntCC::Equal, old, value);
            let storing = editor.split_edge(block, 0);
            editor.add_edge(block, is_same, to, &arguments);
            block = storing;
        }
        editor.ins_like(editor.terminator(block), original).store(flags, value, address, offset);
    }
}

struct Plan {
    /// A store to the location, and how to compute its address before the loop.
    model: (Inst, Transfer),
    recipe: Recipe,
    before: Block,
    /// The access whose trap the load before the loop takes over, or which gives it its flags.
    first: Inst,
    /// The access whose address that load takes.
    source: Transfer,
    /// Whether the new accesses run only where the loop was sure to touch these bytes.
    change: Change,
    /// Set if the stores sink.
    exits: Option<SmallVec<[Exit; MAX_EXITS]>>,
}

#[derive(Default)]
pub struct Promoter {
    /// The loop's loads and stores of the location, in order.
    accesses: Vec<(Inst, Block, bool)>,
    mentions: Vec<Mention>,
    variables: Variables,
    sunk: Vec<Sunk>,
    /// The locations of the loop in hand that have a register already.
    carried: Vec<usize>,
}

impl Promoter {
    pub fn run(&mut self, cx: &mut Context<'_>, summaries: &mut Summaries) {
        for this in cx.editor.flow().loops().rev() {
            self.carried.clear();
            // A counter that has left memory may show that the loop ends, so that stores can sink.
            for _ in 0..2 {
                let mut has_left_stores = false;
                for at in 0..summaries.loops[this].written.locations.len() {
                    let (graph, walker) = cx.editor.memory();
                    if let Some(plan) = self.plan(graph, walker, summaries, this, at) {
                        has_left_stores |= plan.exits.is_none();
                        self.apply(cx, &plan);
                    }
                }
                if !has_left_stores {
                    break;
                }
            }
        }
        // Each store has the edge to itself or shares it with others that it cannot alias.
        self.sunk.drain(..).for_each(|sunk| sunk.make(&mut cx.editor));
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
        let (before, mut recipe) = (preheader(graph, this)?, recipe(graph, this, model.address)?);
        let mut others = written.locations.iter().filter(|other| other.0 != location);
        if !others.all(|other| walker.addresses.alias(oracle, &other.0, &location) == Alias::No) {
            return None;
        }
        let is_carried = self.carried.contains(&at);
        if !is_carried && !summaries.pressure.has_room(graph, graph.budget, this, model.format.ty) {
            return None;
        }
        let is_seen = self.collect(graph, walker, this, &location)?;
        let first = self.accesses.first()?.0;
        let exits = (!is_seen).then(|| self.exits(graph, walker, this, &location)).flatten();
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
        // On Pulley only a null operand traps, so a trap stays with the address that it had.
        let source = if may_trap { leader } else { model };
        let mut more = self::recipe(graph, this, source.address)?;
        more.retain(|inst| !recipe.contains(inst));
        recipe.extend(more);
        let is_safe = is_certain
            || is_accessible(graph, walker, &model, &location, before)
            || is_anticipated(graph, walker, (this, graph.flow.header(this)), &location, false);
        if !is_safe
            || !(is_carried || summaries.pressure.claim(graph, graph.budget, this, model.format.ty))
        {
            return None;
        }
        self.carried.push(at);
        // The accesses to a private slot are matched whatever regions they name.
        let is_alike = !location.class.is_traced();
        let change = if is_certain && is_alike { Change::Regrouped } else { Change::Speculated };
        Some(Plan { model: (store, model), recipe, before, first, source, change, exits })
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
        walker: &mut Walker,
        this: Loop,
        location: &Location,
    ) -> Option<SmallVec<[Exit; MAX_EXITS]>> {
        let Graph { body, flow, oracle, .. } = graph;
        let stores = || self.accesses.iter().filter(|access| access.2);
        let is_private = matches!(location.class, Class::Private(_));
        let mut insts = flow.blocks(this).flat_map(|block| body.ops(block));
        let is_unseen = stores().all(|store| !oracle.may_trap(&body.transfer(store.0)))
            && (is_private
                || (finite::provably_ends(graph, this)
                    && !insts.any(|(inst, _)| oracle.may_stop_or_remap(inst))));
        if !is_unseen {
            return None;
        }
        let mut exits = SmallVec::new();
        let edges = flow.blocks(this).flat_map(|block| flow.successors(block));
        for edge in edges.filter(|&edge| !flow.contains(this, flow.target(edge))) {
            let from = flow.source(edge);
            let is_conditional = !is_private
                && !stores().any(|store| flow.dominates(store.1, from))
                && (flow.retreats(edge)
                    || !is_anticipated(graph, walker, (this, flow.target(edge)), location, true));
            let can_compare = || stores().all(|store| is_word(body.transfer(store.0).format.ty));
            if exits.len() == MAX_EXITS || (is_conditional && !can_compare()) {
                return None;
            }
            exits.push(Exit { edge: (from, flow.index(edge)), is_conditional });
        }
        Some(exits)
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
        for &Exit { edge: (exit, _), .. } in plan.exits.iter().flatten() {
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
        move_recipe(editor, &plan.recipe, jump);
        let trap = editor.body().transfer(plan.first).flags.trap_code();
        let flags = flags::surviving(model.flags, plan.change);
        let initial = editor.ins_like(jump, plan.first).load(
            model.format.ty,
            flags.with_trap_code(trap),
            plan.source.address,
            plan.source.offset,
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
            for &Exit { edge, is_conditional } in
                plan.exits.iter().flatten().filter(|exit| exit.edge.0 == mention.block)
            {
                let (value, Transfer { address, offset, .. }) =
                    (current.expect("an exit reads or defines"), model);
                self.sunk.push(Sunk {
                    edge,
                    value,
                    address,
                    offset,
                    flags: flags.with_notrap(),
                    original,
                    unless: is_conditional.then_some(initial),
                });
            }
        }
        self.variables.pass_arguments(editor);
    }
}
