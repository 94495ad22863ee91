//! The search from one load, up every path, for the value that it will read.

use crate::cost::growth;
use crate::cost::growth::Passed;
use crate::cost::pressure::LoopPressure;
use crate::edit::coerce;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Alias, Base, Location, Mask, Raw, Term};
use memssa_ir::{Edge, Effect, Extension, Format, Loop, Map, flags, recycle};
use memssa_ssa::{Above, Access, Graph, Kind, RawView, View, Walker};
use smallvec::SmallVec;

const STEPS_PER_LOAD: u32 = 200;
/// What a search may take when the budget is spent: enough to cross a join or two.
const FREE_STEPS: u32 = 24;
/// This also bounds the recursion.
const MAX_JOINS: usize = 16;
/// A block with this many parameters has no registers to spare.
const MAX_PARAMS: usize = 24;

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A load or a store, and how far into its bytes.
    Access(Inst, u32),
    Value(Value),
    /// An index into the plan's joins.
    Join(usize),
    /// An index into its insertions.
    Inserted(usize),
    /// An index into its choices.
    Choice(usize),
}

pub struct Join {
    pub block: Block,
    pub location: Location,
    /// Set if no new parameter is needed: every edge brings the same, or the block has one for it.
    pub same_as: Option<Source>,
    pub param: Option<Value>,
}

/// How far a plan had got.
#[derive(Clone, Copy, Default)]
struct Mark {
    joins: usize,
    inputs: usize,
    insertions: usize,
    found: usize,
}

/// What is being searched for.
#[derive(Clone, Copy)]
struct Wanted {
    load: Inst,
    block: Block,
    format: Format,
    may_trap: bool,
}

#[derive(Default)]
pub struct Search {
    pub joins: Vec<Join>,
    /// What each edge brings to each join.
    pub inputs: Vec<(usize, Edge, Source)>,
    pub insertions: Vec<(Edge, Location)>,
    /// A condition, what is brought if it holds and if not, and the block at whose end that is known.
    pub choices: Vec<(Value, [Source; 2], Block)>,
    /// The parameters made for earlier loads.
    pub made: Map<(Block, Location, Format), Value>,
    /// The location of each plain load and store that the function had at the start.
    locations: SecondaryMap<Inst, Option<Location>>,
    /// For each base, the words at which one of those starts, and at which several do. Words that
    /// are 64 apart share a bit.
    starts: SecondaryMap<Base, (u64, u64)>,
    pressure: LoopPressure,
    /// How many paths have ended in something other than a new load.
    found: usize,
    steps: u32,
}

impl Search {
    pub fn start(&mut self, graph: Graph<'_>, walker: &mut Walker) {
        let Graph { body, flow, oracle, ssa, .. } = graph;
        recycle(&mut self.made);
        self.starts.clear();
        self.pressure.clear();
        self.locations.clear();
        self.locations.resize(graph.func.dfg.num_insts());
        for access in flow.order().iter().flat_map(|&block| ssa.accesses(block)) {
            if ssa.kind(access) != Kind::Phi
                && matches!(body[ssa.inst(access)].effect, Effect::Load | Effect::Store)
            {
                let place = oracle.place_of(&body.transfer(ssa.inst(access)));
                let location = walker.locate(graph, &mut RawView(graph), &place);
                self.locations[ssa.inst(access)] = Some(location);
                let (once, again) = &mut self.starts[location.base];
                *again |= *once & word(&location);
                *once |= word(&location);
            }
        }
    }

    pub fn resolve(&self, mut source: Source) -> Source {
        while let Source::Join(index) = source
            && let Some(same) = self.joins[index].same_as
        {
            source = same;
        }
        source
    }

    /// Plans how to do without `load`.
    pub fn plan(&mut self, graph: Graph<'_>, walker: &mut Walker, load: Inst) -> Option<Source> {
        let Graph { body, flow, oracle, ssa, .. } = graph;
        let access = ssa.access(load)?;
        let (location, block) = (self.locations[load]?, ssa.block(access));
        let view = RawView(graph);
        let is_translatable = |leaf| view.position(leaf) > 0 && view.parameter(leaf).is_some();
        let is_promising = self.starts[location.base].1 & word(&location) != 0
            || flow.headed_by(block).is_some()
            || walker.addresses.leaves(location.base).any(is_translatable);
        let transfer = is_promising.then(|| body.transfer(load))?;
        let is_plain = transfer.extension == Extension::None || !transfer.format.ty.is_vector();
        if !is_plain
            || !coerce::is_coercible(oracle.target(), transfer.format)
            || flags::is_constant(transfer.flags)
        {
            return None;
        }

        let wanted =
            Wanted { load, block, format: transfer.format, may_trap: oracle.may_trap(&transfer) };
        self.truncate(Mark::default());
        self.choices.clear();
        let allowance = graph.budget.draw_at_least(FREE_STEPS, STEPS_PER_LOAD);
        self.steps = allowance;
        let source =
            self.upwards(graph, walker, &wanted, (block, ssa.previous(access)), location, true);
        graph.budget.spend(allowance - self.steps);

        // Without a join, GVN has already judged this load.
        let source = source.filter(|_| {
            self.found > 0 && (!self.joins.is_empty() || matches!(source, Some(Source::Value(_))))
        })?;
        let added = self.growth(graph);
        if added > graph.budget.room() + growth::ACCESS {
            return None;
        }
        let lasting = (0..self.joins.len()).filter(|&join| !self.is_brief(graph, join, block));
        let loops: SmallVec<[Loop; 4]> =
            lasting.filter_map(|join| flow.headed_by(self.joins[join].block)).collect();
        let claim = |this| self.pressure.claim(graph, graph.budget, this, wanted.format.ty);
        if !loops.into_iter().all(claim) {
            return None;
        }
        graph.budget.grow(added, growth::ACCESS);
        Some(source)
    }

    /// The bytes of the plan's loads and arguments.
    fn growth(&self, graph: Graph<'_>) -> usize {
        let mut bytes = growth::ACCESS * self.insertions.len();
        let mut seen = SmallVec::<[Source; 8]>::new();
        for &(join, edge, source) in &self.inputs {
            let passed = match self.resolve(source) {
                _ if self.joins[join].same_as.is_some() => continue,
                source if source == Source::Join(join) => Passed::Itself,
                source if seen.contains(&source) => Passed::Again,
                source => {
                    seen.push(source);
                    Passed::Once
                }
            };
            let is_chosen = matches!(self.resolve(source), Source::Choice(_));
            bytes +=
                growth::argument(graph, edge, passed) + usize::from(is_chosen) * growth::OPERATION;
        }
        bytes
    }

    /// Whether the parameter of `join` lives only from the end of each latch to a load in `block`,
    /// and so takes no register from the rest of the loop.
    fn is_brief(&self, Graph { body, flow, .. }: Graph<'_>, join: usize, block: Block) -> bool {
        let mut back_edges =
            self.inputs.iter().filter(|input| input.0 == join && flow.retreats(input.1));
        self.joins[join].block == block
            && back_edges.all(|&(_, edge, source)| {
                matches!(source, Source::Access(inst, _) if body.block(inst) == Some(flow.source(edge)))
            })
    }

    fn mark(&self) -> Mark {
        let Self { joins, inputs, insertions, found, .. } = self;
        Mark {
            joins: joins.len(),
            inputs: inputs.len(),
            insertions: insertions.len(),
            found: *found,
        }
    }

    fn truncate(&mut self, mark: Mark) {
        self.joins.truncate(mark.joins);
        self.inputs.truncate(mark.inputs);
        self.insertions.truncate(mark.insertions);
        self.found = mark.found;
    }

    /// Searches from `next`, an access of `bottom`, upwards. `is_sure` says that no branch lies
    /// between there and the load.
    fn upwards(
        &mut self,
        graph: Graph<'_>,
        walker: &mut Walker,
        wanted: &Wanted,
        (bottom, next): (Block, Option<Access>),
        mut location: Location,
        mut is_sure: bool,
    ) -> Option<Source> {
        let flow = graph.flow;
        let mut latest = walker.position(&RawView(graph), &location);
        for met in graph.above(bottom, next) {
            self.steps = self.steps.checked_sub(1)?;
            let block = match met {
                Above::Top(block) => block,
                Above::Access(access) => {
                    match self.examine(graph, walker, wanted, access, &location)? {
                        None => continue,
                        found => {
                            self.found += 1;
                            return found;
                        }
                    }
                }
            };
            let view = RawView(graph);
            let is_defined_here = |leaf| {
                view.position(leaf) >= flow.position(block)
                    && view.parameter(leaf).is_none_or(|param| param.0 != block)
            };
            let is_local = latest >= flow.position(block);
            if is_local && walker.addresses.leaves(location.base).any(is_defined_here) {
                return None;
            }
            match *flow.predecessors(block) {
                [] => return None,
                [edge] => {
                    if is_local {
                        location = walker.translate(graph, &mut RawView(graph), edge, &location)?;
                        latest = walker.position(&view, &location);
                    }
                    is_sure &= flow.successors(flow.source(edge)).len() == 1;
                }
                _ => {
                    let is_sure = is_sure && is_quiet(graph, wanted, bottom, block);
                    return self.join(graph, walker, wanted, block, location, is_sure);
                }
            }
        }
        None
    }

    /// Gives the source if `access` has the bytes, and `None` if the search cannot go past it.
    #[inline]
    fn examine(
        &self,
        graph: Graph<'_>,
        walker: &mut Walker,
        wanted: &Wanted,
        access: Access,
        location: &Location,
    ) -> Option<Option<Source>> {
        let Graph { body, oracle, ssa, .. } = graph;
        let (inst, is_def) = (ssa.inst(access), ssa.kind(access) == Kind::Def);
        let Some(other) = &self.locations[inst] else {
            // Keeping a value across a call costs more than loading it.
            let is_call = body[inst].opcode.is_call();
            let blocks = is_call
                || (is_def && walker.may_write(graph, &mut RawView(graph), access, location));
            return (!blocks).then_some(None);
        };
        if !is_def && other.base != location.base {
            return Some(None);
        }
        let alias = walker.addresses.alias(oracle, other, location);
        if let Some(offset) = alias.distance() {
            let transfer = body.transfer(inst);
            let is_plain = transfer.extension == Extension::None || !transfer.format.ty.is_vector();
            if is_plain
                && inst != wanted.load
                && coerce::can_extract(oracle.target(), transfer.format, offset, wanted.format)
            {
                return Some(Some(Source::Access(inst, offset as u32)));
            }
        }
        (!is_def || alias == Alias::No).then_some(None)
    }

    fn join(
        &mut self,
        graph: Graph<'_>,
        walker: &mut Walker,
        wanted: &Wanted,
        block: Block,
        location: Location,
        is_sure: bool,
    ) -> Option<Source> {
        let Graph { body, flow, ssa, .. } = graph;
        if let Some(index) = self.joins.iter().position(|join| join.block == block) {
            // Coming round a cycle to the same address closes it.
            self.found += usize::from(flow.is_cycle_entry(block));
            return (self.joins[index].location == location).then_some(Source::Join(index));
        } else if let Some(&param) = self.made.get(&(block, location, wanted.format)) {
            self.found += 1;
            return Some(Source::Value(param));
        } else if self.joins.len() == MAX_JOINS || body.param_count(block) >= MAX_PARAMS {
            return None;
        }
        let (index, first_input) = (self.joins.len(), self.inputs.len());
        self.joins.push(Join { block, location, same_as: None, param: None });
        for &edge in flow.predecessors(block) {
            let translated = walker.translate(graph, &mut RawView(graph), edge, &location)?;
            let (from, mark) = (flow.source(edge), self.mark());
            let goes_on = is_sure && flow.successors(from).len() == 1 && from != wanted.block;
            let source = self
                .upwards(graph, walker, wanted, (from, ssa.last(from)), translated, goes_on)
                .or_else(|| {
                    self.truncate(mark);
                    self.choose(graph, walker, wanted, from, &translated)
                });
            // If all that the path leads to is new loads, one load here is better.
            let only_inserts = self.found == mark.found && self.insertions.len() > mark.insertions;
            let source = match source {
                Some(source) if !only_inserts => source,
                _ => {
                    self.truncate(mark);
                    // Respelt as a flat sum, a length would pass for a pointer.
                    let can_respell = !walker.addresses.has_difference(translated.base);
                    if !is_sure || !can_respell || !self.may_insert(graph, wanted, edge) {
                        return None;
                    }
                    self.insertions.push((edge, translated));
                    Source::Inserted(self.insertions.len() - 1)
                }
            };
            self.inputs.push((index, edge, source));
        }
        let inputs = self.inputs[first_input..].iter().filter(|input| input.0 == index);
        let mut others = inputs
            .map(|input| self.resolve(input.2))
            .filter(|&source| source != Source::Join(index));
        let same_as = others.next().filter(|&first| others.all(|source| source == first));
        self.joins[index].same_as =
            same_as.or_else(|| self.twin(graph, wanted.format, index, first_input));
        Some(Source::Join(index))
    }

    /// A parameter that is already passed, on every edge, what `join`'s would be.
    fn twin(
        &self,
        Graph { func, body, flow, .. }: Graph<'_>,
        format: Format,
        join: usize,
        first_input: usize,
    ) -> Option<Source> {
        let brought = |source, param| match self.resolve(source) {
            Source::Access(inst, 0) => {
                Some(body.transfer(inst)).filter(|it| it.format == format).map(|it| it.value)
            }
            Source::Value(value) => Some(value),
            source => (source == Source::Join(join)).then_some(param),
        };
        let is_twin = |&(at, &param): &(usize, &Value)| {
            let mut inputs = self.inputs[first_input..].iter().filter(|input| input.0 == join);
            body.ty(param) == format.ty
                && inputs.all(|&(_, edge, source)| {
                    let passed = flow.argument(func, edge, at).as_value();
                    let both = passed.zip(brought(source, param));
                    both.is_some_and(|(a, b)| body.resolve(a) == body.resolve(b))
                })
        };
        let params = func.dfg.block_params(self.joins[join].block);
        params.iter().enumerate().find(is_twin).map(|(_, &param)| Source::Value(param))
    }

    /// If the address depends on a `select`, searches from the end of `from` for both of its arms.
    fn choose(
        &mut self,
        graph: Graph<'_>,
        walker: &mut Walker,
        wanted: &Wanted,
        from: Block,
        location: &Location,
    ) -> Option<Source> {
        let (Graph { body, ssa, .. }, raw) = (graph, Raw(graph.body));
        let is_select = |&leaf: &Term| body.producer(Raw::value(leaf)).opcode == Opcode::Select;
        let leaf = walker
            .addresses
            .leaves(location.base)
            .find(is_select)
            .filter(|_| body.target().lowers(Opcode::Select, wanted.format.ty))?;
        let [condition, yes, no] = body.first_operands(body.producer(Raw::value(leaf)));
        let mut source_if = |arm| {
            let chosen =
                walker.substitute(graph, &RawView(graph), location, &[(leaf, raw.term(arm))])?;
            self.upwards(graph, walker, wanted, (from, ssa.last(from)), chosen, false)
        };
        let sources = [source_if(yes)?, source_if(no)?];
        // A choice is made again wherever it is used, so choices of choices would multiply.
        if sources.iter().any(|&source| matches!(self.resolve(source), Source::Choice(_))) {
            return None;
        }
        self.choices.push((condition, sources, from));
        Some(Source::Choice(self.choices.len() - 1))
    }

    /// One new load is allowed, so that the code does not grow, and one more before the loop.
    fn may_insert(&self, graph: Graph<'_>, wanted: &Wanted, edge: Edge) -> bool {
        let flow = graph.flow;
        let enters_loop = |edge| flow.headed_by(flow.target(edge)).is_some();
        !flow.retreats(edge)
            && !flow.is_irreducible_entry(flow.target(edge))
            && flow.depth(flow.target(edge)) <= flow.depth(wanted.block)
            && self.insertions.iter().all(|&(other, _)| enters_loop(other) != enters_loop(edge))
    }
}

#[inline]
fn word(location: &Location) -> u64 {
    1 << (location.offset >> 3 & 63)
}

/// Whether nothing from the top of `top` to the end of `bottom`, or to the load, keeps the load
/// from running, or could be noticed before its trap.
fn is_quiet(graph: Graph<'_>, wanted: &Wanted, bottom: Block, top: Block) -> bool {
    let Graph { body, flow, ssa, .. } = graph;
    let blocks =
        core::iter::successors(Some(bottom), |&block| flow.idom(block).filter(|_| block != top));
    let mut insts = blocks.flat_map(|block| {
        body.ops(block).map(|(inst, _)| inst).take_while(|&inst| inst != wanted.load)
    });
    let writes = |inst| {
        ssa.access(inst)
            .is_some_and(|def| ssa.kind(def) == Kind::Def && ssa.mask(def).meets(Mask::VISIBLE))
    };
    let mut count = 0;
    insts.all(|inst| {
        count += 1;
        count < STEPS_PER_LOAD
            && !graph.oracle.may_stop_or_remap(inst)
            && !(wanted.may_trap && writes(inst))
    })
}
