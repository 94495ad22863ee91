//! `pre`: replaces a load, or an operation on a parameter, by a new parameter.
//!
//! ```text
//! block1: store v1, v0; jump block3           block1: store v1, v0; jump block3(v1)
//! block2: jump block3                 ==>     block2: v3 = load v0; jump block3(v3)
//! block3: v2 = load v0                        block3(v2):
//! ```
//!
//! From each load, a [`search`] goes up every path for a load or store of the same bytes,
//! translating the address through parameters, round back edges too. A path with none gets a load
//! of its own. The plan is carried out only if the whole of it succeeds. [`operations`] does the
//! same for arithmetic that every edge has already done.
//!
//! **Soundness.** Nothing that may write the bytes lies between a source and the load. An address
//! that depends on a value which neither translates nor strictly dominates the join abandons the
//! plan, as does reaching one block with two addresses. A new load stands only where the original
//! was sure to run next, so no path gains a load, and no trap is added, lost or reordered.
//!
//! **Termination and cost.** A search visits each block once and has a fixed allowance, paid from
//! the budget. Only a load that shares its address with another access, or whose address depends on
//! a parameter, or that is in a loop, starts one.

mod operations;
mod search;

use crate::context::{Context, Counter};
use crate::edit::coerce;
use crate::edit::emit::{Code, Emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, InstBuilder, Opcode, Value};
use memssa_alias::{Atom, Location, Raw};
use memssa_ir::flags::Change;
use memssa_ir::{Edge, Effect, Format, Transfer, access_offset, flags};
use memssa_ssa::{Editor, Graph, Kind};
use search::{Search, Source};
use smallvec::SmallVec;

/// A function with no loop is worth searching if it has at most this many calls.
const MAX_CALLS: usize = 3;

#[derive(Default)]
pub struct Pre {
    search: Search,
    loads: Vec<Inst>,
    /// Instructions that belong on an edge which has no block yet. Splitting it would void the
    /// analyses, so until the end they wait before its branch, where no search takes them.
    waiting: Vec<((Block, usize), Inst)>,
    operations: operations::Operations,
}

impl Pre {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_flow();
        let Graph { body, flow, .. } = cx.editor.graph();
        let has_joins = flow.edge_count() >= flow.order().len();
        // Outside loops, a few calls cost far more than all that could be saved.
        if !has_joins || (flow.loops().len() == 0 && body.call_count() > MAX_CALLS) {
            return;
        }
        self.operations.run(cx);
        if !cx.editor.body().has(Effect::Load) {
            return;
        }
        cx.editor.require_ssa();
        let (graph, walker) = cx.editor.memory();
        self.search.start(graph, walker);
        let Graph { body, flow, ssa, .. } = graph;
        let accesses = flow.order()[1..].iter().flat_map(|&block| ssa.accesses(block));
        let uses =
            accesses.filter(|&access| ssa.kind(access) == Kind::Use).map(|access| ssa.inst(access));
        self.loads.clear();
        self.loads.extend(uses.filter(|&inst| body[inst].effect == Effect::Load));

        let scans = graph.oracle.escapes.scans();
        for at in 0..self.loads.len() {
            let (graph, walker) = cx.editor.memory();
            // A new address has let a slot escape, so the locations found above are out of date.
            if graph.oracle.escapes.scans() != scans {
                break;
            }
            let Some(source) = self.search.plan(graph, walker, self.loads[at]) else { continue };
            let counter = if self.search.insertions.is_empty() {
                Counter::JoinedLoad
            } else {
                Counter::MovedLoad
            };
            if cx.log.allow_at(counter, self.loads[at]) {
                self.apply(&mut cx.editor, self.loads[at], source);
            }
        }
        self.waiting.sort_by_key(|&(edge, _)| edge);
        for insts in self.waiting.chunk_by(|a, b| a.0 == b.0) {
            let block = cx.editor.split_edge(insts[0].0.0, insts[0].0.1);
            let jump = cx.editor.terminator(block);
            insts.iter().for_each(|&(_, inst)| cx.editor.move_before(inst, jump));
        }
        self.waiting.clear();
    }

    fn apply(&mut self, editor: &mut Editor<'_>, load: Inst, source: Source) {
        let transfer = editor.body().transfer(load);
        let format = transfer.format;
        let mut inserted = SmallVec::<[Value; 2]>::new();
        for at in 0..self.search.insertions.len() {
            let (edge, location) = self.search.insertions[at];
            inserted.push(self.insert(editor, load, &transfer, edge, &location));
        }
        let search = &mut self.search;
        for join in search.joins.iter_mut().filter(|join| join.same_as.is_none()) {
            let param = editor.add_param(join.block, format.ty);
            join.param = Some(param);
            search.made.insert((join.block, join.location, format), param);
        }
        let value_of =
            |editor: &mut Editor<'_>, source| value_of(editor, search, &inserted, format, source);
        for &(join, edge, source) in search.inputs.iter() {
            if search.joins[join].same_as.is_none() {
                let value = value_of(editor, source);
                editor.pass(edge, value);
            }
        }
        let (bytes, ty) = (value_of(editor, source), editor.func().dfg.value_type(transfer.value));
        let value =
            coerce::extend(&mut Code { editor, before: load }, bytes, transfer.extension, ty);
        editor.replace(load, &[value]);
    }

    /// Loads `location` on `edge`, as `original` would have.
    fn insert(
        &mut self,
        editor: &mut Editor<'_>,
        original: Inst,
        transfer: &Transfer,
        edge: Edge,
        location: &Location,
    ) -> Value {
        let edge = (editor.flow().source(edge), editor.flow().index(edge));
        let branch = editor.terminator(edge.0);
        let last_old = editor.func().layout.prev_inst(branch);
        let (address, offset) = address_of(editor, location, transfer.offset, branch);
        let value = editor.ins_like(branch, original).load(
            transfer.format.ty,
            flags::surviving(transfer.flags, Change::Moved),
            address,
            offset,
        );
        if editor.func().dfg.insts[branch].opcode() != Opcode::Jump {
            let layout = &editor.func().layout;
            let first_new =
                last_old.map_or(layout.first_inst(edge.0), |inst| layout.next_inst(inst));
            let new = core::iter::successors(first_new, |&inst| layout.next_inst(inst));
            self.waiting.extend(new.take_while(|&inst| inst != branch).map(|inst| (edge, inst)));
        }
        value
    }
}

/// The value that `source` stands for, now that the plan's loads and parameters are there.
fn value_of(
    editor: &mut Editor<'_>,
    search: &Search,
    inserted: &[Value],
    format: Format,
    source: Source,
) -> Value {
    match search.resolve(source) {
        Source::Access(inst, offset) => provide(editor, inst, offset, format),
        Source::Value(value) => value,
        Source::Inserted(index) => inserted[index],
        Source::Join(index) => {
            search.joins[index].param.expect("a join that remains has a parameter")
        }
        Source::Choice(index) => {
            let (condition, arms, block) = search.choices[index];
            let [yes, no] = arms.map(|arm| value_of(editor, search, inserted, format, arm));
            editor.ins(editor.terminator(block)).select(condition, yes, no)
        }
    }
}

/// The bytes, in `format`, that lie `offset` into what a load or store transfers.
fn provide(editor: &mut Editor<'_>, access: Inst, offset: u32, format: Format) -> Value {
    let transfer = editor.body().transfer(access);
    let ty = editor.func().dfg.value_type(transfer.value);
    let before = editor.func().layout.next_inst(access).expect("an access is no terminator");
    let code = &mut Code { editor, before };
    let bytes = coerce::truncate(code, transfer.value, ty, transfer.format);
    coerce::extract(code, bytes, transfer.format, offset, format)
}

/// Computes the address of `location` from its atoms. Cranelift merges what was already there.
/// A constant address keeps `old_offset`, since on Pulley only a null operand traps.
fn address_of(
    editor: &mut Editor<'_>,
    location: &Location,
    old_offset: i32,
    before: Inst,
) -> (Value, i32) {
    let pointer = editor.target().pointer;
    let summands: SmallVec<[_; 4]> = editor.walker().addresses.summands(location.base).collect();
    let (mut sum, mut offset) = (None, location.offset);
    let code = &mut Code { editor, before };
    let combine = |code: &mut Code<'_, '_>, opcode, value, bits: i64| {
        let ty = code.editor.func().dfg.value_type(value);
        let constant = code.constant(ty, bits as u128);
        code.op(opcode, ty, &[value, constant], 0)
    };
    for (summand, scale) in summands {
        let mut value = match summand {
            Atom::Term(term) => Raw::value(term),
            Atom::Extended { term, bias, signed, .. } => {
                let narrow = if bias == 0 {
                    Raw::value(term)
                } else {
                    combine(code, Opcode::Iadd, Raw::value(term), bias.into())
                };
                code.op(
                    if signed { Opcode::Sextend } else { Opcode::Uextend },
                    pointer,
                    &[narrow],
                    0,
                )
            }
            Atom::Slot(slot) => code.editor.ins(before).stack_addr(pointer, slot, 0),
            Atom::Symbol(symbol, own_offset) => {
                offset = offset.wrapping_sub(own_offset.wrapping_mul(scale));
                code.editor.ins(before).symbol_value(pointer, symbol)
            }
        };
        if scale != 1 {
            value = combine(code, Opcode::Imul, value, scale);
        }
        sum = Some(sum.map_or(value, |sum| code.op(Opcode::Iadd, pointer, &[sum, value], 0)));
    }
    match (sum, access_offset(offset)) {
        (Some(sum), Some(offset)) => (sum, offset),
        (Some(sum), None) => (combine(code, Opcode::Iadd, sum, offset), 0),
        (None, _) => {
            (code.constant(pointer, offset.wrapping_sub(old_offset.into()) as u128), old_offset)
        }
    }
}
