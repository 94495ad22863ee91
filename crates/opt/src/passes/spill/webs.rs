//! Groups values that flow into each other through parameters, and that are never live together.

use super::lives::{Lives, Point, Use};
use crate::cost::frequency::{Frequencies, chance};
use crate::cost::pressure::{class, is_remade};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{ArgumentPurpose, Block, Opcode, Value, types};
use cranelift_entity::SecondaryMap;
use memssa_ir::Edge;
use memssa_ssa::Graph;
use smallvec::SmallVec;

/// How many instructions a loaded value may wait in its register for another use.
const REACH: u32 = 16;

#[derive(Default)]
pub struct Webs {
    members: Vec<Value>,
    ranges: Vec<Range<usize>>,
    /// For each value, one more than the index of its web.
    web_of: SecondaryMap<Value, u32>,
    /// For each block, the latest web to live in it, likewise, and between which times at most.
    occupied: SecondaryMap<Block, (u32, u32, u32)>,
}

/// Where a use gets its value.
pub enum Source {
    Definition,
    /// From the load with this index among the value's.
    Earlier(usize),
    /// From a new load just before this point.
    Load(Point),
}

impl Webs {
    /// Unless the function `is_crowded`, only those with a value that lives across a call.
    pub fn gather(&mut self, graph: Graph<'_>, lives: &Lives, is_crowded: bool) {
        let body = graph.body;
        self.members.clear();
        self.ranges.clear();
        self.web_of.clear();
        self.occupied.clear();
        for &seed in &lives.far {
            let start = self.members.len();
            let is_wanted = is_crowded || lives.crosses_call(seed);
            if !is_wanted || self.web_of[seed] != 0 || !can_spill(graph, seed) {
                continue;
            }
            self.admit(lives, seed);
            // Where there are registers, it is better that a value stays in one.
            let may_share = |value| {
                lives
                    .roomy_loops(graph.flow, body.home(value).unwrap(), class(body.ty(value)))
                    .next()
                    .is_none()
            };
            let mut next = start;
            while let Some(&member) = self.members.get(next).filter(|&&member| may_share(member)) {
                next += 1;
                let incoming =
                    lives.incoming(graph, member).iter().map(|&edge| argument(graph, edge, member));
                let outgoing = lives.uses(member).filter_map(|used| Some(used.passed?.1));
                for other in
                    incoming.chain(outgoing.filter(|&param| lives.is_stored_on_edges(graph, param)))
                {
                    if self.web_of[other] == 0
                        && can_spill(graph, other)
                        && may_share(other)
                        && self.fits(lives, other)
                    {
                        self.admit(lives, other);
                    }
                }
            }
            self.ranges.push(start..self.members.len());
        }
    }

    fn fits(&self, lives: &Lives, value: Value) -> bool {
        let segments = lives.segments(value);
        !segments.is_empty()
            && segments.iter().all(|segment| {
                let (web, from, to) = self.occupied[segment.block];
                web != self.ranges.len() as u32 + 1 || to <= segment.from || segment.to <= from
            })
    }

    fn admit(&mut self, lives: &Lives, value: Value) {
        let web = self.ranges.len() as u32 + 1;
        self.members.push(value);
        self.web_of[value] = web;
        for segment in lives.segments(value) {
            let old = Some(self.occupied[segment.block]).filter(|old| old.0 == web);
            let (_, from, to) = old.unwrap_or((web, segment.from, segment.to));
            self.occupied[segment.block] = (web, from.min(segment.from), to.max(segment.to));
        }
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    pub fn members(&self, web: usize) -> &[Value] {
        &self.members[self.ranges[web].clone()]
    }

    /// Whether the two share a cell, if they are spilled.
    pub fn are_together(&self, a: Value, b: Value) -> bool {
        self.web_of[a] == self.web_of[b]
    }

    /// How many loads and stores would run if `web` were spilled. With no load, that frees nothing.
    pub fn cost(
        &self,
        graph: Graph<'_>,
        lives: &Lives,
        frequencies: &Frequencies,
        web: usize,
    ) -> f32 {
        let (mut total, mut is_loaded) = (0.0, false);
        for &value in self.members(web) {
            if !lives.is_stored_on_edges(graph, value) {
                total += frequencies[lives.defined(value).block.unwrap()];
            }
            for &edge in lives.incoming(graph, value) {
                if !self.are_together(value, argument(graph, edge, value)) {
                    total += frequencies[graph.flow.source(edge)] * chance(graph, edge);
                }
            }
            self.for_each_source(graph, lives, value, |used, source| {
                if let Source::Load(at) = source {
                    // An argument or a result would often be moved into its register in any case.
                    let opcode = graph.body[used.inst].opcode;
                    let share = if opcode.is_call() || opcode.is_return() { 0.5 } else { 1.0 };
                    total += share * frequencies[at.block.unwrap()];
                    is_loaded = true;
                }
            });
        }
        if is_loaded { total } else { f32::INFINITY }
    }

    /// Says where each use of `value` would get it, if it were spilled.
    pub fn for_each_source(
        &self,
        graph: Graph<'_>,
        lives: &Lives,
        value: Value,
        mut visit: impl FnMut(&Use, Source),
    ) {
        let Graph { body, flow, .. } = graph;
        let defined = lives.defined(value);
        // The points at which it has been in a register, above the current one, and which load it was.
        let mut held = SmallVec::<[(Point, Option<usize>); 8]>::new();
        let mut loads = 0;
        if !lives.is_stored_on_edges(graph, value) {
            held.push((defined, None));
        }
        let is_idle = |used: &Use| {
            used.passed.is_some_and(|(_, param)| {
                self.are_together(value, param) && lives.is_stored_on_edges(graph, param)
            })
        };
        for used in lives.uses(value).filter(|used| !is_idle(used)) {
            let block = used.at.block.unwrap();
            let loops = lives.roomy_loops(flow, block, class(body.ty(value)));
            let outermost = loops.take_while(|&l| !flow.contains(l, defined.block.unwrap())).last();
            let at = outermost
                .and_then(|l| flow.idom(flow.header(l)))
                .map_or(used.at, |idom| lives.bottom(idom));
            while held
                .last()
                .is_some_and(|(point, _)| !flow.dominates(point.block.unwrap(), at.block.unwrap()))
            {
                held.pop();
            }
            let near = held
                .last()
                .filter(|(point, _)| point.region == at.region && at.depth <= point.depth + REACH);
            let (source, load) = match near {
                Some(&(_, None)) => (Source::Definition, None),
                Some(&(_, Some(load))) => (Source::Earlier(load), Some(load)),
                None => {
                    loads += 1;
                    (Source::Load(at), Some(loads - 1))
                }
            };
            held.push((at, load));
            visit(used, source);
        }
    }
}

fn can_spill(Graph { func, body, .. }: Graph<'_>, value: Value) -> bool {
    // The back end returns this one itself, and so keeps it in any case.
    let is_result = body.is_argument(value)
        && func.signature.params[body.def(value).num()].purpose == ArgumentPurpose::StructReturn;
    let (ty, producer, target) = (body.ty(value), body.producer(value), body.target());
    // Each test makes a comparison again. Some operations on a `splat` lower only as scalars.
    let takes_register = !is_remade(producer)
        && !matches!(producer.opcode, Opcode::Icmp | Opcode::Fcmp | Opcode::Splat);
    takes_register
        && !is_result
        && ty != types::I128
        && target.lowers(Opcode::Load, ty)
        && !target.needs_users(body, producer)
}

/// What `edge` passes to `param`.
pub fn argument(Graph { func, body, flow, .. }: Graph<'_>, edge: Edge, param: Value) -> Value {
    let argument = flow.argument(func, edge, body.def(param).num()).as_value();
    body.resolve(argument.expect("a branch passes values"))
}
