//! Turns variables into SSA values and block parameters.
//!
//! A variable is described by the blocks that *mention* it. Parameters are considered at the
//! iterated dominance frontier of the blocks that define it, and made only where a read needs one.
//! The cost depends on the mentions and on that frontier, not on the size of the function, and is
//! paid from the budget. The arguments of those parameters must fit in the room that the pass
//! offers. Nothing changes until a variable's whole plan has succeeded.
//!
//! A pass plans each variable, calls [`Variables::create_params`], rewrites the mentions in block
//! order, and ends with [`Variables::pass_arguments`].

use crate::cost::growth;
use crate::cost::growth::Passed;
use crate::edit::emit::{Code, Emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Type, Value};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use memssa_ir::{Edge, Flow};
use memssa_ssa::Editor;

/// Cranelift numbers a block's parameters in 16 bits, and later passes need room too.
const MAX_PARAMS: usize = 30_000;
/// The steps for each mention that are linear work, and need no budget.
const FREE_STEPS: usize = 16;

/// What one variable's plan may take.
#[derive(Clone, Copy)]
struct Limits {
    steps: usize,
    /// Of any one block.
    params: usize,
    bytes: usize,
}

/// A definition of a variable: a parameter, or its value at the end of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(u32);
entity_impl!(Version, "version");

/// What one block does with a variable.
#[derive(Clone, Copy)]
pub struct Mention {
    pub block: Block,
    /// It needs the value that the variable has at the top of the block.
    pub reads: bool,
    pub defines: bool,
    /// Filled in by planning: where that value comes from, unless nothing defines it.
    pub source: PackedOption<Version>,
    /// Filled in by planning: the version that it defines.
    pub version: PackedOption<Version>,
}

impl Mention {
    pub fn new(block: Block, reads: bool, defines: bool) -> Self {
        Self { block, reads, defines, source: None.into(), version: None.into() }
    }
}

/// A block's parameter or definition, while a variable is being planned.
#[derive(Clone, Copy)]
struct Candidate {
    /// Twice the block's position, plus one for a definition.
    key: u32,
    block: Block,
    /// The index of the nearest candidate that dominates it.
    parent: u32,
    version: PackedOption<Version>,
    /// Some edge passes it already.
    is_passed: bool,
}

impl Candidate {
    fn param(flow: &Flow, block: Block) -> Self {
        Self {
            key: 2 * flow.position(block),
            block,
            parent: 0,
            version: None.into(),
            is_passed: false,
        }
    }
}

#[derive(Default)]
pub struct Variables {
    values: PrimaryMap<Version, PackedOption<Value>>,
    params: Vec<(Block, Type, Version)>,
    /// For each parameter in turn, what each edge passes.
    arguments: Vec<(Edge, Type, PackedOption<Version>)>,
    zeros: Vec<(Type, Value)>,
    added: SecondaryMap<Block, u32>,
    candidates: Vec<Candidate>,
    /// The last variable for which each block was a candidate for a parameter.
    considered: SecondaryMap<Block, u32>,
    planned: u32,
    pending: Vec<Block>,
    steps: usize,
    /// What the arguments of the last plan come to.
    bytes: usize,
}

impl Variables {
    pub fn clear(&mut self) {
        self.values.clear();
        self.params.clear();
        self.arguments.clear();
        self.zeros.clear();
        self.added.clear();
        self.considered.clear();
        self.planned = 0;
    }

    /// Plans a variable whose mentions are in block order, one to a block. The frontiers must be
    /// current. Gives the size of its arguments, unless that is over `room` or the steps run out.
    pub fn plan(
        &mut self,
        editor: &mut Editor<'_>,
        ty: Type,
        mentions: &mut [Mention],
        room: usize,
    ) -> Option<usize> {
        self.number(mentions);
        let flow = editor.flow();
        let Some(first_read) = mentions.iter().position(|mention| mention.reads) else {
            return Some(0);
        };
        // Nothing flows past a definition that dominates every read, so the rest does not matter.
        let (earlier, later) = mentions.split_at_mut(first_read);
        let last_read = later.iter().rfind(|mention| mention.reads).unwrap_or(&later[0]).block;
        let top = earlier.iter().rfind(|mention| flow.dominates(mention.block, last_read));
        if let Some(top) = top
            && later.iter().all(|mention| !mention.defines)
            && earlier.last().is_some_and(|last| last.block == top.block)
        {
            later.iter_mut().for_each(|mention| mention.source = top.version);
            return Some(0);
        }
        let scope = top.map_or(flow.order()[0], |top| top.block);

        let (mark, free) = (self.mark(), FREE_STEPS * mentions.len());
        self.steps = 0;
        let steps = editor.budget().spare() + free;
        let is_possible = editor.frontiers().is_complete()
            && self.place(editor, scope, mentions, steps)
            && self.connect(
                editor,
                ty,
                mentions,
                Limits { steps, params: MAX_PARAMS, bytes: room },
            );
        let budget = editor.budget();
        budget.spend(self.steps.saturating_sub(free) as u32);
        if !is_possible {
            budget.give_up();
            self.abandon(mark);
        }
        is_possible.then_some(self.bytes)
    }

    /// Plans, whatever it costs, a variable that is defined on every path to every read. Later
    /// rewrites have that much less room.
    pub fn plan_always_defined(
        &mut self,
        editor: &mut Editor<'_>,
        ty: Type,
        mentions: &mut [Mention],
    ) {
        self.number(mentions);
        let (flow, last) = (editor.flow(), mentions[mentions.len() - 1].block);
        let mut dominators =
            core::iter::successors(Some(mentions[0].block), |&block| flow.idom(block));
        let scope =
            dominators.find(|&block| flow.dominates(block, last)).expect("the entry dominates all");
        self.place(editor, scope, mentions, usize::MAX);
        self.connect(
            editor,
            ty,
            mentions,
            Limits { steps: usize::MAX, params: usize::MAX, bytes: usize::MAX },
        );
        editor.budget().grow(self.bytes, 0);
    }

    fn number(&mut self, mentions: &mut [Mention]) {
        for mention in mentions.iter_mut().filter(|mention| mention.defines) {
            mention.version = self.values.push(None.into()).into();
        }
    }

    /// The plans so far.
    pub fn mark(&self) -> (usize, usize) {
        (self.params.len(), self.arguments.len())
    }

    /// Drops the plans made since `mark`.
    pub fn abandon(&mut self, (params, arguments): (usize, usize)) {
        self.params.drain(params..).for_each(|(block, ..)| self.added[block] -= 1);
        self.arguments.truncate(arguments);
    }

    /// Lists the definitions and the possible parameters, each knowing the nearest above it.
    fn place(
        &mut self,
        editor: &Editor<'_>,
        scope: Block,
        mentions: &[Mention],
        allowance: usize,
    ) -> bool {
        let flow = editor.flow();
        self.planned += 1;
        self.candidates.clear();
        self.pending.clear();
        for &Mention { block, version, .. } in mentions.iter().filter(|mention| mention.defines) {
            self.candidates.push(Candidate {
                key: 2 * flow.position(block) + 1,
                block,
                parent: 0,
                version,
                is_passed: false,
            });
            self.pending.push(block);
        }
        if !editor.frontiers().is_complete() {
            self.pending.clear();
            let blocks =
                flow.subtree(scope).skip(1).map(|position| flow.order()[position as usize]);
            let joins = blocks.filter(|&block| flow.predecessors(block).len() > 1);
            self.candidates.extend(joins.map(|join| Candidate::param(flow, join)));
        }
        while let Some(block) = self.pending.pop() {
            for join in editor.frontiers().of(block) {
                self.steps += 1;
                if join != scope
                    && flow.dominates(scope, join)
                    && self.considered[join] != self.planned
                {
                    self.considered[join] = self.planned;
                    self.candidates.push(Candidate::param(flow, join));
                    self.pending.push(join);
                }
                if self.steps > allowance {
                    return false;
                }
            }
        }
        self.candidates.sort_unstable_by_key(|candidate| candidate.key);
        for at in 0..self.candidates.len() {
            let above = self.climb(flow, at, self.candidates[at].block);
            self.candidates[at].parent = above.map_or(u32::MAX, |above| above as u32);
        }
        true
    }

    /// Finds the source of each read, making the parameters that it needs and those that they need.
    fn connect(
        &mut self,
        editor: &Editor<'_>,
        ty: Type,
        mentions: &mut [Mention],
        limits: Limits,
    ) -> bool {
        let flow = editor.flow();
        let mut next = self.params.len();
        for mention in mentions.iter_mut().filter(|mention| mention.reads) {
            let source = self.find(flow, ty, mention.block, 0);
            mention.source = source.and_then(|at| self.candidates[at].version.expand()).into();
        }
        self.bytes = 0;
        while let Some(&(block, _, param)) = self.params.get(next) {
            let params = editor.body().param_count(block) + self.added[block] as usize;
            if params > limits.params {
                return false;
            }
            for &edge in flow.predecessors(block) {
                let (source, passed) = self.pass(flow, ty, edge, param);
                self.bytes += growth::argument(editor.graph(), edge, passed);
                if self.bytes > limits.bytes || self.steps > limits.steps {
                    return false;
                }
                self.arguments.push((edge, ty, source));
            }
            next += 1;
        }
        true
    }

    /// What `edge` passes to `param`.
    fn pass(
        &mut self,
        flow: &Flow,
        ty: Type,
        edge: Edge,
        param: Version,
    ) -> (PackedOption<Version>, Passed) {
        let Some(at) = self.find(flow, ty, flow.source(edge), 1) else {
            self.steps += 1;
            return (None.into(), Passed::Again);
        };
        let Candidate { version, is_passed, .. } = &mut self.candidates[at];
        let passed = if *version == param.into() {
            Passed::Itself
        } else if core::mem::replace(is_passed, true) {
            Passed::Again
        } else {
            Passed::Once
        };
        (*version, passed)
    }

    /// The candidate that reaches the top (0) or the end (1) of `block`. It then has a version.
    fn find(&mut self, flow: &Flow, ty: Type, block: Block, end: u32) -> Option<usize> {
        let key = 2 * flow.position(block) + end;
        let before = self.candidates.partition_point(|candidate| candidate.key <= key);
        let at = self.climb(flow, before, block)?;
        let candidate = &mut self.candidates[at];
        if candidate.version.is_none() {
            let version = self.values.push(None.into());
            candidate.version = version.into();
            self.params.push((candidate.block, ty, version));
            self.added[candidate.block] += 1;
        }
        Some(at)
    }

    /// The last of the first `count` candidates that dominates `block`.
    #[inline]
    fn climb(&mut self, flow: &Flow, count: usize, block: Block) -> Option<usize> {
        let mut at = count.checked_sub(1)?;
        loop {
            self.steps += 1;
            let candidate = self.candidates.get(at)?;
            if flow.dominates(candidate.block, block) {
                return Some(at);
            }
            at = candidate.parent as usize;
        }
    }

    pub fn create_params(&mut self, editor: &mut Editor<'_>) {
        for &(block, ty, version) in &self.params {
            self.values[version] = editor.add_param(block, ty).into();
        }
    }

    /// Says what a mention has left in its variable, so far.
    #[inline]
    pub fn define(&mut self, version: Version, value: Value) {
        self.values[version] = value.into();
    }

    /// The value of `version`, if its mention has been reached.
    #[inline]
    pub fn current(&self, version: PackedOption<Version>) -> Option<Value> {
        self.values[version.expand()?].expand()
    }

    /// The value that comes from `source`. A variable that nothing has defined is zero.
    #[inline]
    pub fn value(
        &mut self,
        editor: &mut Editor<'_>,
        ty: Type,
        source: PackedOption<Version>,
    ) -> Value {
        match source.expand() {
            Some(version) => {
                self.values[version].expect("definitions are rewritten before their uses")
            }
            None => self.zero(editor, ty),
        }
    }

    fn zero(&mut self, editor: &mut Editor<'_>, ty: Type) -> Value {
        if let Some(&(_, zero)) = self.zeros.iter().find(|zero| zero.0 == ty) {
            return zero;
        }
        let entry = editor.flow().order()[0];
        let before = editor.body().first(entry);
        let zero = Code { editor, before }.constant(ty, 0);
        self.zeros.push((ty, zero));
        zero
    }

    pub fn pass_arguments(&mut self, editor: &mut Editor<'_>) {
        for at in 0..self.arguments.len() {
            let (edge, ty, source) = self.arguments[at];
            let value = self.value(editor, ty, source);
            editor.pass(edge, value);
        }
    }
}
