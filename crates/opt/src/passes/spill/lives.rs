//! Where each value lives and is used, and where more values live than there are registers.
//!
//! Time is counted in instructions, in block order. A value that lives from `a` to `b` needs its
//! register after instruction `a` and until instruction `b` reads it.

use crate::cost::absorption::is_absorbed;
use crate::cost::frequency::Frequencies;
use crate::cost::pressure::{PerClass, class, is_remade, saved_by};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_ir::{Body, Edge, Effect, Flow, Loop};
use memssa_ssa::Graph;

/// A point in a block.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub block: PackedOption<Block>,
    pub time: u32,
    /// No call, and no loop's header, lies between two points of one region.
    pub region: u32,
    /// How many instructions dominate it.
    pub depth: u32,
}

/// A use of a parameter, or on an edge, or outside the block or the region of the definition.
#[derive(Clone, Copy)]
pub struct Use {
    pub inst: Inst,
    pub at: Point,
    /// The edge, if it is an argument, and the parameter that takes it.
    pub passed: Option<(Edge, Value)>,
    next: u32,
}

/// The part of a value's life that is in one block.
#[derive(Clone, Copy)]
pub struct Segment {
    pub block: Block,
    pub from: u32,
    pub to: u32,
    /// The block neither defines the value nor uses it.
    is_idle: bool,
    /// The first call that it lives across, and the first after that.
    calls: [u32; 2],
}

#[derive(Clone, Default)]
struct Life {
    defined: Point,
    is_param: bool,
    is_passed: bool,
    /// The time of its last use that is not listed.
    last_near_use: u32,
    /// One more than the index of its first use, and of its last.
    uses: [u32; 2],
    segments: Range<u32>,
}

#[derive(Clone, Default)]
struct Span {
    /// The time at which its parameters are defined, and its last instruction.
    top: u32,
    bottom: Point,
    calls: Range<u32>,
    /// Each edge into it has a place for a store.
    takes_stores: bool,
    /// How many values too many live at its most crowded point.
    excess: PerClass,
    /// The latest value that was found to live in it, and that value's segment there.
    visitor: PackedOption<Value>,
    segment: u32,
}

#[derive(Default)]
pub struct Lives {
    values: SecondaryMap<Value, Life>,
    blocks: SecondaryMap<Block, Span>,
    /// The values with listed uses.
    pub far: Vec<Value>,
    uses: Vec<Use>,
    segments: Vec<Segment>,
    /// The time of each call, and how many values too many live across it.
    calls: Vec<(u32, PerClass)>,
    /// How many more values are live just after each time than just before.
    changes: Vec<PerClass>,
    /// How many calls have been made by each time.
    calls_by: Vec<u32>,
    /// How many more values live across each call than across the one before.
    crossings: Vec<PerClass>,
    /// For each class, whether a loop has too many values anywhere that is not cold.
    is_crowded: SecondaryMap<Loop, [bool; 2]>,
    pending: Vec<Block>,
    /// Without any, nothing is measured, and all that matters is what lives across a call.
    has_cycles: bool,
}

impl Lives {
    /// Says whether there was budget to find out.
    pub fn compute(&mut self, graph: Graph<'_>) -> bool {
        self.has_cycles = graph.flow.has_cycles();
        self.list_uses(graph);
        self.is_crowded.clear();
        self.segments.clear();
        self.crossings.clear();
        self.crossings.resize(self.calls.len() + 1, [0; 2]);
        self.calls_by.clear();
        for (count, &(time, _)) in (0..).zip(&self.calls) {
            self.calls_by.resize(time as usize, count);
        }
        self.calls_by.resize(self.changes.len(), self.calls.len() as u32);
        let mut allowance = graph.budget.spare();
        for at in 0..self.far.len() {
            if !self.has_cycles && !self.may_be_spared(self.far[at]) {
                continue;
            }
            let before = self.segments.len();
            self.find_segments(graph, self.far[at]);
            let calls: usize = self.segments[before..].iter().map(|s| s.calls().len()).sum();
            let Some(left) = allowance.checked_sub(self.segments.len() - before + calls / 4) else {
                graph.budget.give_up();
                return false;
            };
            allowance = left;
        }
        graph.budget.spend(self.segments.len() as u32);
        true
    }

    /// Whether a call comes between the definition of `value` and its last use, or it may share a
    /// cell with another.
    #[inline]
    fn may_be_spared(&self, value: Value) -> bool {
        let Life { defined, is_param, is_passed, uses: [_, last], .. } = self.values[value];
        let last = self.uses[last as usize - 1].at;
        let is_joined = is_param && defined.time > 1;
        is_joined
            || is_passed
            || self.calls_by[defined.time as usize] < self.calls_by[last.time as usize - 1]
    }

    fn list_uses(&mut self, Graph { func, body, flow, .. }: Graph<'_>) {
        self.values.clear();
        self.values.resize(func.dfg.num_values());
        self.blocks.clear();
        self.blocks.resize(flow.block_count());
        self.far.clear();
        self.uses.clear();
        self.calls.clear();
        self.changes.clear();
        self.changes.resize(func.dfg.num_insts() + 2 * flow.order().len() + 1, [0; 2]);
        let mut time = 0;
        for &block in flow.order() {
            let above = flow.idom(block).map_or(Point::default(), |idom| self.blocks[idom].bottom);
            let is_continued = |&edge: &Edge| {
                let from = flow.source(edge);
                !flow.retreats(edge)
                    && self.blocks[from].bottom.region == above.region
                    && !body[body.terminator(from)].opcode.is_call()
            };
            time += 1;
            let region =
                if flow.predecessors(block).iter().all(is_continued) { above.region } else { time };
            let mut at = Point { block: block.into(), time, region, depth: above.depth };
            let (top, first_call) = (time, self.calls.len() as u32);
            for &param in func.dfg.block_params(block) {
                self.define(param, at);
                self.values[param].is_param = true;
            }
            for (inst, op) in body.ops(block) {
                time += 1;
                (at.time, at.depth) = (time, at.depth + 1);
                for (index, value) in body.operands(func, inst).enumerate() {
                    let producer = body.producer(value);
                    let takes_register = !is_remade(producer)
                        || (self.has_cycles && !is_absorbed(body, op, index, producer));
                    if takes_register {
                        self.note_use(body, value, Use { inst, at, passed: None, next: 0 });
                    }
                }
                if matches!(op.effect, Effect::Call | Effect::Bulk) && !op.opcode.is_return() {
                    let saved = self.has_cycles.then(|| saved_by(body.target(), func, inst));
                    self.calls.push((time, saved.unwrap_or_default()));
                    at.region = if op.opcode.is_branch() { at.region } else { time };
                }
                if op.has_more_results {
                    func.dfg.inst_results(inst).iter().for_each(|&value| self.define(value, at));
                } else if let Some(value) = op.result.expand() {
                    self.define(value, at);
                }
            }
            let inst = body.terminator(block);
            if body[inst].opcode.is_call() {
                // These are not on edges alone: a handler has a context.
                body.for_each_passed(func, inst, &mut |value| {
                    self.note_use(body, value, Use { inst, at, passed: None, next: 0 });
                });
            } else if body.may_pass_values(&body[inst]) {
                for edge in flow.successors(block) {
                    let arguments = flow.call(func, edge).args(&func.dfg.value_lists);
                    for (argument, &param) in
                        arguments.zip(func.dfg.block_params(flow.target(edge)))
                    {
                        let value =
                            body.resolve(argument.as_value().expect("a branch passes values"));
                        self.note_use(
                            body,
                            value,
                            Use { inst, at, passed: Some((edge, param)), next: 0 },
                        );
                    }
                }
            }
            time += 1;
            let is_branch =
                |&edge: &Edge| body[body.terminator(flow.source(edge))].effect == Effect::Branch;
            let takes_stores =
                body.param_count(block) > 0 && flow.predecessors(block).iter().all(is_branch);
            let calls = first_call..self.calls.len() as u32;
            self.blocks[block] = Span { top, bottom: at, calls, takes_stores, ..Span::default() };
        }
        self.changes.truncate(time as usize + 1);
    }

    #[inline]
    fn define(&mut self, value: Value, at: Point) {
        let life = &mut self.values[value];
        (life.defined, life.last_near_use) = (at, at.time);
    }

    #[inline]
    fn note_use(&mut self, body: &Body, value: Value, new: Use) {
        let life = &mut self.values[value];
        let is_near = (life.defined.block, life.defined.region) == (new.at.block, new.at.region);
        if is_near && new.passed.is_none() && !life.is_param {
            if self.has_cycles {
                let class = class(body.ty(value));
                self.changes[life.last_near_use as usize][class] += 1;
                self.changes[new.at.time as usize][class] -= 1;
            }
            life.last_near_use = new.at.time;
            return;
        }
        life.is_passed |= new.passed.is_some();
        self.uses.push(new);
        let link = self.uses.len() as u32;
        match core::mem::replace(&mut life.uses[1], link) {
            0 => {
                life.uses[0] = link;
                self.far.push(value);
            }
            last => self.uses[last as usize - 1].next = link,
        }
    }

    /// Walks back from each use to the definition.
    fn find_segments(&mut self, Graph { body, flow, .. }: Graph<'_>, value: Value) {
        let Life { defined, last_near_use, uses: [mut link, _], .. } = self.values[value];
        let (start, home) = (self.segments.len() as u32, defined.block.unwrap());
        (self.blocks[home].visitor, self.blocks[home].segment) = (value.into(), start);
        self.segments.push(Segment::new(home, defined.time, last_near_use, false));
        while let Some(&Use { at, next, .. }) = self.uses.get(link.wrapping_sub(1) as usize) {
            link = next;
            self.reach(value, at.block.unwrap(), at.time).is_idle = false;
            while let Some(block) = self.pending.pop() {
                for &edge in flow.predecessors(block) {
                    let from = flow.source(edge);
                    self.reach(value, from, self.blocks[from].bottom.time + 1);
                }
            }
        }
        self.values[value].segments = start..self.segments.len() as u32;
        let class = class(body.ty(value));
        for Segment { block, from, to, calls, .. } in &mut self.segments[start as usize..] {
            let first = self.calls_by[*from as usize];
            *calls = [first, self.calls_by[*to as usize - 1].max(first)];
            if self.has_cycles {
                let from = if *block == home { last_near_use } else { *from };
                self.changes[from as usize][class] += 1;
                self.changes[*to as usize][class] -= 1;
                self.crossings[calls[0] as usize][class] += 1;
                self.crossings[calls[1] as usize][class] -= 1;
            }
        }
    }

    /// Makes `value` live in `block` until `time`.
    #[inline]
    fn reach(&mut self, value: Value, block: Block, time: u32) -> &mut Segment {
        let span = &mut self.blocks[block];
        if core::mem::replace(&mut span.visitor, value.into()) != value.into() {
            span.segment = self.segments.len() as u32;
            self.segments.push(Segment::new(block, span.top, time, true));
            self.pending.push(block);
        }
        let segment = &mut self.segments[span.segment as usize];
        segment.to = segment.to.max(time);
        segment
    }

    /// Finds each excess, and says whether there is any.
    pub fn measure(&mut self, Graph { func, body, flow, .. }: Graph<'_>) -> bool {
        let registers = body.target().registers().map(u32::cast_signed);
        let (mut live, mut any) = ([0; 2], false);
        for &block in flow.order() {
            let span = &mut self.blocks[block];
            let mut most = [0; 2];
            for change in &self.changes[span.top as usize..=span.bottom.time as usize + 1] {
                live = [live[0] + change[0], live[1] + change[1]];
                most = [most[0].max(live[0]), most[1].max(live[1])];
            }
            span.excess = [most[0] - registers[0], most[1] - registers[1]];
        }
        for ((_, saved), change) in self.calls.iter_mut().zip(&self.crossings) {
            live = [live[0] + change[0], live[1] + change[1]];
            *saved = [live[0] - saved[0], live[1] - saved[1]];
        }
        for &block in flow.order().iter().filter(|&&block| !func.layout.is_cold(block)) {
            let span = &self.blocks[block];
            let calls = &self.calls[span.calls.start as usize..span.calls.end as usize];
            let is_crowded = [0, 1]
                .map(|class| span.excess[class] > 0 || calls.iter().any(|call| call.1[class] > 0));
            any |= is_crowded != [false; 2];
            if let Some(inner) = flow.innermost(block) {
                self.crowd(inner, is_crowded);
            }
        }
        for inner in flow.loops() {
            if let Some(outer) = flow.outer(inner) {
                self.crowd(outer, self.is_crowded[inner]);
            }
        }
        any
    }

    fn crowd(&mut self, this: Loop, more: [bool; 2]) {
        self.is_crowded[this] = [0, 1].map(|class| self.is_crowded[this][class] || more[class]);
    }

    /// Takes in that `value` is to be spilled.
    pub fn release(&mut self, graph: Graph<'_>, value: Value) {
        let (class, Range { start, end }) =
            (class(graph.body.ty(value)), self.values[value].segments.clone());
        for segment in &self.segments[start as usize..end as usize] {
            self.blocks[segment.block].excess[class] -= i32::from(segment.is_idle);
            self.calls[segment.calls()].iter_mut().for_each(|call| call.1[class] -= 1);
        }
    }

    /// How often `value` is in the way, at a point with too many values.
    pub fn relief(&self, graph: Graph<'_>, frequencies: &Frequencies, value: Value) -> f32 {
        let class = class(graph.body.ty(value));
        let segments = self.segments(value).iter();
        segments
            .map(|segment| frequencies[segment.block] * self.crowds(segment, class) as f32)
            .sum()
    }

    /// Whether `value` lives across a call.
    pub fn crosses_call(&self, value: Value) -> bool {
        self.segments(value).iter().any(|segment| !segment.calls().is_empty())
    }

    /// Whether `value` is ever in the way.
    pub fn is_in_the_way(&self, graph: Graph<'_>, value: Value) -> bool {
        let class = class(graph.body.ty(value));
        self.segments(value).iter().any(|segment| self.crowds(segment, class) > 0)
    }

    /// At how many points of `segment` there are too many values, and one fewer would help.
    #[inline]
    fn crowds(&self, segment: &Segment, class: usize) -> usize {
        let calls = self.calls[segment.calls()].iter().filter(|call| call.1[class] > 0);
        calls.count().max((segment.is_idle && self.blocks[segment.block].excess[class] > 0).into())
    }

    pub fn segments(&self, value: Value) -> &[Segment] {
        let range = &self.values[value].segments;
        &self.segments[range.start as usize..range.end as usize]
    }

    /// The listed uses of `value`, in order.
    pub fn uses(&self, value: Value) -> impl Iterator<Item = &Use> {
        let at = |link: u32| self.uses.get(link.wrapping_sub(1) as usize);
        core::iter::successors(at(self.values[value].uses[0]), move |used| at(used.next))
    }

    /// The edges on which `value` would be stored, if it is a parameter that can give way to them.
    #[inline]
    pub fn incoming<'a>(&self, graph: Graph<'a>, value: Value) -> &'a [Edge] {
        let life = &self.values[value];
        match life.defined.block.expand() {
            Some(block) if life.is_param && self.blocks[block].takes_stores => {
                graph.flow.predecessors(block)
            }
            _ => &[],
        }
    }

    /// Whether there are any.
    #[inline]
    pub fn is_stored_on_edges(&self, graph: Graph<'_>, value: Value) -> bool {
        !self.incoming(graph, value).is_empty()
    }

    pub fn defined(&self, value: Value) -> Point {
        self.values[value].defined
    }

    /// The time at which `block` is entered.
    pub fn top(&self, block: Block) -> u32 {
        self.blocks[block].top
    }

    /// The last instruction of `block`.
    pub fn bottom(&self, block: Block) -> Point {
        self.blocks[block].bottom
    }

    /// The loops round `block`, from the inside, for as long as they have registers of this class for all.
    #[inline]
    pub fn roomy_loops(
        &self,
        flow: &Flow,
        block: Block,
        class: usize,
    ) -> impl Iterator<Item = Loop> {
        let loops = core::iter::successors(flow.innermost(block), |&l| flow.outer(l));
        loops.take(4).take_while(move |&this| !self.is_crowded[this][class])
    }
}

impl Segment {
    fn new(block: Block, from: u32, to: u32, is_idle: bool) -> Self {
        Self { block, from, to, is_idle, calls: [0; 2] }
    }

    #[inline]
    fn calls(&self) -> Range<usize> {
        self.calls[0] as usize..self.calls[1] as usize
    }
}
