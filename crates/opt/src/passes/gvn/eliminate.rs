//! Acting on the numbers: one walk down the dominator tree, keeping a value for each number.
//!
//! Congruent does not mean available, so dominance is checked every time. The walk never returns
//! to a subtree, so a value that has stopped dominating is simply overwritten.
//!
//! An instruction that may trap goes only if its number is available, and then no trap is lost: a
//! division's number comes only from the same division or one that cannot trap, and a load's only from accesses to its
//! bytes, on every path, with no barrier since. Nothing that may trap is ever built.
//!
//! A redundant load stays if the [cost model](crate::cost::pressure) expects its value to be spilled.

use super::table::{Expr, Table};
use super::{Numbering, Step};
use crate::context::{Context, Counter, Note};
use crate::cost::growth;
use crate::cost::pressure::CallPressure;
use crate::edit::coerce;
use crate::edit::emit::{Code, Emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, InstBuilder, Opcode, Value};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Base, Term};
use memssa_ir::{Effect, Extension, Format, Map, Op, is_word, recycle};
use smallvec::SmallVec;

/// What rebuilding a load's value may cost; enough to assemble it from four stores.
const MAX_COST: u32 = 14;
/// The same for a load that is only the first half of a copy, which is cheap as it is.
const MAX_COST_IN_COPY: u32 = 2;
/// How many new operations deep the simpler form of one may be.
const MAX_DEPTH: u32 = 3;
const MAX_DEPTH_OF_DIVISION: u32 = 11;
/// How far after a load to look for a store of it.
const COPY_DISTANCE: usize = 12;

/// The value that stands for a number.
#[derive(Clone, Copy)]
struct Available {
    value: Value,
    /// The end of the subtree in which it can be used.
    end: u32,
    /// How many calls come before it.
    calls: u32,
}

/// A load that stayed, from which a narrower one can be cut.
#[derive(Clone, Copy)]
struct Cover {
    value: Value,
    block: Block,
    offset: i64,
    format: Format,
}

#[derive(Default)]
pub struct Eliminator {
    available: SecondaryMap<Term, Option<Available>>,
    /// By base, eight bytes and memory class.
    covers: Map<(Base, i64, Term), Cover>,
    replaced_params: Vec<(Value, Value)>,
    folded: Vec<(Block, usize)>,
    pressure: CallPressure,
    /// How many calls have been passed.
    calls: u32,
    /// The current block's position, and the end of its subtree.
    position: u32,
    end: u32,
}

impl Eliminator {
    pub(super) fn run(&mut self, cx: &mut Context<'_>, numbering: &Numbering) {
        self.available.clear();
        self.available.resize(numbering.table.len());
        recycle(&mut self.covers);
        self.pressure.clear();
        self.calls = 0;
        for &step in &numbering.steps {
            match step {
                Step::Enter(block) => self.enter(cx, numbering, block),
                // One that is merged without a mid-end to follow would only have to be made again.
                Step::Constant { inst, result, number } => match self.get(number) {
                    Some(value)
                        if numbering.table.target.has_mid_end
                            && cx.log.allow(Counter::RedundantValue) =>
                    {
                        cx.editor.replace(inst, &[value])
                    }
                    _ => self.offer(number, result),
                },
                Step::Operation { inst, result, number, may_trap, is_simpler } => {
                    let table = &numbering.table;
                    match self.rewrite_for(cx, table, inst, number, may_trap, is_simpler) {
                        Some(counter) if cx.log.allow(counter) => {
                            let value = self.build(cx, table, number, inst);
                            cx.editor.replace(inst, &[value]);
                        }
                        _ => self.offer(number, result),
                    }
                }
                Step::Call => self.calls += 1,
                Step::Load(load, content) => self.load(cx, numbering, load, content.expand()),
                Step::Results(inst, counter) => self.results(cx, numbering, inst, counter),
                Step::Idle(inst, counter) => {
                    if cx.log.allow_at(counter, inst) {
                        cx.editor.remove(inst);
                    }
                }
            }
        }
        if !self.folded.is_empty() {
            self.folded.drain(..).for_each(|(block, index)| cx.editor.keep_only_edge(block, index));
            cx.editor.remove_unreachable_blocks();
        }
    }

    fn enter(&mut self, cx: &mut Context<'_>, numbering: &Numbering, block: Block) {
        let flow = cx.editor.flow();
        (self.position, self.end) = (flow.position(block), flow.subtree(block).end);
        if flow.successors(block).any(|edge| numbering.dead_edges[edge])
            && let Some(taken) = flow.successors(block).position(|edge| !numbering.dead_edges[edge])
            && cx.log.allow(Counter::FoldedBranch)
        {
            self.folded.push((block, taken));
        }
        self.params(cx, numbering, block);
    }

    fn params(&mut self, cx: &mut Context<'_>, numbering: &Numbering, block: Block) {
        for index in 0..cx.editor.body().param_count(block) {
            let param = cx.editor.func().dfg.block_params(block)[index];
            let term = numbering.values[param].expect("the block was reached");
            let is_known = self.get(term).is_some() || numbering.table.bits(term).is_some();
            if is_known && cx.log.allow(Counter::RedundantParam) {
                let first = cx.editor.body().first(block);
                let value = self.build(cx, &numbering.table, term, first);

                self.replaced_params.push((param, value));
            } else {
                self.offer(term, param);
            }
        }
        if !self.replaced_params.is_empty() {
            let mut replaced = self.replaced_params.iter().peekable();
            cx.editor
                .remove_params(block, |param| replaced.next_if(|pair| pair.0 == param).is_some());
            self.replaced_params
                .drain(..)
                .for_each(|(param, value)| cx.editor.redirect(param, value));
        }
    }

    /// The rewrite by which `inst` can give way to its number, if there is one.
    #[inline]
    fn rewrite_for(
        &self,
        cx: &Context<'_>,
        table: &Table,
        inst: Inst,
        number: Term,
        may_trap: bool,
        is_simpler: bool,
    ) -> Option<Counter> {
        if self.get(number).is_some() {
            Some(if may_trap { Counter::RedundantTrap } else { Counter::RedundantValue })
        } else if table.bits(number).is_some() {
            // A constant is already as simple as it gets, and an `i128` is two of them joined.
            let op = &cx.editor.body()[inst];
            (op.has_operands() && op.opcode != Opcode::Iconcat).then_some(Counter::FoldedConstant)
        } else {
            let limit = if may_trap { MAX_DEPTH_OF_DIVISION } else { MAX_DEPTH };
            let is_wanted = is_simpler && !table.target.has_mid_end;
            (is_wanted && self.can_compute(table, number, limit)).then_some(Counter::Simplified)
        }
    }

    /// Whether `term` can be computed here by integer operations, at most `depth` of them deep.
    fn can_compute(&self, table: &Table, term: Term, depth: u32) -> bool {
        use Opcode::*;
        if self.get(term).is_some() || table.int(term).is_some() {
            return true;
        }
        let Expr::Op(opcode, _, operands) = table[term].expr else { return false };
        let is_plain = match opcode {
            Uextend | Sextend | Ireduce | Icmp | Ineg | Bnot | Band | Bor | Bxor => true,
            Iadd | Isub | Imul | Umulhi | Smulhi | Ishl | Ushr | Sshr => true,
            Rotl => table.target.lowers(opcode, table[term].ty),
            _ => false,
        };
        let has = |&x: &Term| is_word(table[x].ty) && self.can_compute(table, x, depth - 1);
        is_plain && depth > 0 && is_word(table[term].ty) && operands.get().iter().all(has)
    }

    fn results(
        &mut self,
        cx: &mut Context<'_>,
        numbering: &Numbering,
        inst: Inst,
        counter: Option<Counter>,
    ) {
        let number = |result: Value| numbering.values[result].expect("the block was reached");
        let results = cx.editor.func().dfg.inst_results(inst);
        if let Some(counter) = counter
            && let Some(values) = results
                .iter()
                .map(|&result| self.get(number(result)))
                .collect::<Option<SmallVec<[Value; 4]>>>()
            && cx.log.allow(counter)
        {
            return cx.editor.replace(inst, &values);
        }
        for &result in results {
            if self.get(number(result)).is_none() {
                self.offer(number(result), result);
            }
        }
    }

    fn load(
        &mut self,
        cx: &mut Context<'_>,
        numbering: &Numbering,
        load: Inst,
        content: Option<Term>,
    ) {
        let (table, result) = (&numbering.table, cx.editor.body()[load].result.unwrap());
        let term = numbering.values[result].expect("the block was reached");
        let counter = match table[content.unwrap_or(term)].expr {
            _ if self.get(term).is_none() && table.bits(term).is_none() => Counter::CoercedLoad,
            Expr::Load(..) | Expr::Op(Opcode::Load, ..) => Counter::RedundantLoad,
            _ => Counter::ForwardedLoad,
        };
        if self.would_spill(cx, term, load) {
            // The load keeps its number, so all that follows from the equality is still found.
            cx.log.note(load, Note::Unprofitable);
            return self.offer(term, result);
        }
        let cost = self.cost(table, term, MAX_COST);
        if cost.is_some_and(|cost| is_worth_building(cx, load, cost)) {
            if cx.log.allow_at(counter, load) {
                let value = self.build(cx, table, term, load);
                return cx.editor.replace(load, &[value]);
            }
        } else if let Some(value) =
            content.and_then(|content| self.cut_from_cover(cx, table, load, content))
        {
            cx.editor.replace(load, &[value]);
            return self.offer(term, value);
        }
        self.offer(term, result);
    }

    /// Whether keeping an earlier load's value until `load` costs more than `load` does. A value
    /// that was stored is always kept, since the store may then die.
    fn would_spill(&mut self, cx: &Context<'_>, term: Term, load: Inst) -> bool {
        self.available[term].is_some_and(|Available { value, end, calls }| {
            self.position < end
                && calls < self.calls
                && cx.editor.body().producer(value).effect == Effect::Load
                && !self.pressure.claim(cx.editor.graph(), value, load)
        })
    }

    /// Takes the value of `load` from a wider load of the same memory, or makes it one itself.
    fn cut_from_cover(
        &mut self,
        cx: &mut Context<'_>,
        table: &Table,
        load: Inst,
        content: Term,
    ) -> Option<Value> {
        let Expr::Load(base, offset, order, class) = table[content].expr else { return None };
        let (graph, class) = (cx.editor.graph(), class.expand()?);
        let transfer = graph.body.transfer(load);
        // The content may have come from elsewhere, through a store in another byte order.
        let format = Format { order, ..transfer.format };
        let ty = graph.body.ty(transfer.value);
        let block = graph.flow.order()[self.position as usize];
        if !coerce::is_coercible(graph.oracle.target(), format) {
            return None;
        }

        let cover = self.covers.get(&(base, offset >> 3, class)).copied();
        let cover = cover.filter(|cover| graph.flow.dominates(cover.block, block));
        if let Some(cover) = cover
            && let Ok(distance) = i32::try_from(offset.wrapping_sub(cover.offset))
            && coerce::can_extract(graph.oracle.target(), cover.format, distance, format)
        {
            let whole = graph.body.ty(cover.value);
            if !cx.log.allow_at(Counter::CoercedLoad, load) {
                return None;
            }
            let code = &mut Code { editor: &mut cx.editor, before: load };
            let bytes = coerce::truncate(code, cover.value, whole, cover.format);
            let bytes = coerce::extract(code, bytes, cover.format, distance as u32, format);
            return Some(coerce::extend(code, bytes, transfer.extension, ty));
        }
        let is_wider = cover.is_none_or(|cover| cover.format.ty.bytes() <= format.ty.bytes());
        if is_wider && (format.ty.bytes() > 1 || transfer.extension != Extension::None) {
            let cover = Cover { value: transfer.value, block, offset, format };
            for bucket in offset >> 3..=offset.saturating_add(i64::from(format.ty.bytes()) - 1) >> 3
            {
                self.covers.insert((base, bucket, class), cover);
            }
        }
        None
    }

    #[inline]
    fn get(&self, term: Term) -> Option<Value> {
        self.available[term].filter(|found| self.position < found.end).map(|found| found.value)
    }

    #[inline]
    fn offer(&mut self, term: Term, value: Value) {
        self.available[term] = Some(Available { value, end: self.end, calls: self.calls });
    }

    /// What it costs to build `term` here, if it can be built for at most `limit`.
    fn cost(&self, table: &Table, term: Term, limit: u32) -> Option<u32> {
        use Opcode::*;
        let (own, operands) = match &table[term].expr {
            _ if self.get(term).is_some() => return Some(0),
            Expr::Constant(..) => return Some(0),
            Expr::Slot(..) | Expr::Symbol(_) => return Some(1).filter(|&cost| cost <= limit),
            Expr::Op(Extractlane | Insertlane, _, operands)
            | Expr::Op(Uextend | Sextend | Ireduce | Bitcast | Bswap | Splat, 0, operands)
            | Expr::Op(Ushr | Ishl | Bor | Iconcat, _, operands) => (1, operands),
            Expr::Op(Select, _, operands) if table.target.lowers(Select, table[term].ty) => {
                (1, operands)
            }
            // Arithmetic is repeated only where a value does not dominate, and then just once.
            Expr::Op(Iadd | Isub | Imul | Band | Bxor, _, operands) => (MAX_COST / 2 + 1, operands),
            _ => return None,
        };
        let mut left = limit.checked_sub(own)?;
        for &operand in operands.get() {
            left -= self.cost(table, operand, left)?;
        }
        Some(limit - left)
    }

    fn build(&mut self, cx: &mut Context<'_>, table: &Table, term: Term, before: Inst) -> Value {
        let ty = table[term].ty;
        let value = match (self.get(term), table[term].expr) {
            (Some(value), _) => return value,
            (_, Expr::Slot(slot, offset)) => cx.editor.ins(before).stack_addr(ty, slot, offset),
            (_, Expr::Symbol(symbol)) => cx.editor.ins(before).symbol_value(ty, symbol),
            _ if let Some((condition, x, y)) = table.comparison(term) => {
                let [x, y] = [x, y].map(|operand| self.build(cx, table, operand, before));
                cx.editor.ins(before).icmp(condition, x, y)
            }
            (_, Expr::Op(opcode, lane, operands)) => {
                let mut values = SmallVec::<[Value; 3]>::new();
                for &operand in operands.get() {
                    values.push(self.build(cx, table, operand, before));
                }
                Code { editor: &mut cx.editor, before }.op(opcode, ty, &values, lane as u8)
            }
            _ => {
                let bits = table.bits(term).expect("only what has a cost is built");
                Code { editor: &mut cx.editor, before }.constant(ty, bits)
            }
        };
        self.offer(term, value);
        value
    }
}

/// Whether to replace `load` by `cost` operations, which are then paid for.
fn is_worth_building(cx: &mut Context<'_>, load: Inst, cost: u32) -> bool {
    let added = cost as usize * growth::OPERATION;
    cost <= MAX_COST_IN_COPY
        || (!is_copied(cx, load) && cx.editor.budget().try_grow(added, growth::ACCESS))
}

/// Whether the value of `load` is stored again at once.
fn is_copied(cx: &Context<'_>, load: Inst) -> bool {
    let body = cx.editor.body();
    let stores_it =
        |op: &Op| op.effect == Effect::Store && body[load].result == body.operand(op, 0).into();
    let later = core::iter::successors(Some(load), |&inst| body.next(inst));
    later.take(COPY_DISTANCE).any(|inst| stores_it(&body[inst]))
}
