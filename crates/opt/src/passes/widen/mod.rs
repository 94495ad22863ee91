//! `widen`: moves memory in fewer, wider steps.
//!
//! ```text
//! v1 = load.i64 v0;  v2 = load.i64 v0+8      ==>     v1 = load.i8x16 v0
//! store v1, v3;      store v2, v3+8                  store v1, v3
//! ```
//!
//! A small copy or fill of constant size becomes loads and stores. Then neighbouring stores become
//! one, if they store constants, a value and its zero padding, [`parts`] of one value, or loads that
//! are neighbours too. Neighbouring [`loads`] that are put together into a word become one as well.
//! It comes late, because the other passes see more in the narrow form.
//!
//! **Soundness.** Only accesses that cannot trap are merged. Nothing but pure instructions and
//! stores to other offsets of the same address lies between two merged stores, and nothing that
//! writes or stops lies between two merged loads.
//!
//! **Termination and cost.** A run of stores has a bounded length, and each merge shortens it.

mod loads;
mod parts;

use crate::context::{Context, Counter, Note};
use crate::edit::chunks::Chunks;
use crate::edit::emit::{Code, Emit};
use crate::edit::{chunks, coerce, emit};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Endianness, Function, Inst, Opcode, Type, Value, types};
use cranelift_entity::SecondaryMap;
use memssa_ir::flags::Change;
use memssa_ir::{BulkKind, Effect, Target, Transfer, flags};
use memssa_ssa::{Editor, Graph};

/// Past this many loads and stores, the C library's wider ones win.
const MAX_CHUNKS: u32 = 5;
const MAX_RUN: usize = 16;

#[derive(Default)]
pub struct Widener {
    libcalls: Vec<(Inst, Chunks)>,
    /// Stores, each with the number of its run.
    stores: Vec<(u32, i32, Inst)>,
    /// For each load, a number that it shares with those that see the same memory in its block.
    stretches: SecondaryMap<Inst, u32>,
    uses: SecondaryMap<Value, u8>,
    /// The `bor`s of shifted values, which may put a word together.
    unions: Vec<Inst>,
}

impl Widener {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        let body = cx.editor.body();
        let has_pair = body.count(Effect::Store).max(body.count(Effect::Load)) >= 2;
        if body.target().order != Endianness::Little || !(has_pair || body.has(Effect::Bulk)) {
            return;
        }
        cx.editor.require_flow();
        self.scan(cx.editor.graph());
        if !self.libcalls.is_empty() {
            cx.editor.require_escapes();
        }
        for (call, chunks) in self.libcalls.drain(..) {
            if cx.log.allow(Counter::InlinedLibcall) {
                chunks::expand(&mut cx.editor, call, &chunks);
            }
        }

        self.uses.clear();
        let mut stores = core::mem::take(&mut self.stores);
        for run in stores.chunk_by_mut(|a, b| a.0 == b.0).filter(|run| run.len() > 1) {
            run.sort_unstable_by_key(|store| store.1);
            // A stack of stores, the top two of which are merged while they can be.
            let mut top = 0;
            for next in 1..run.len() {
                top += 1;
                run[top] = run[next];
                while let Some(merged) =
                    top.checked_sub(1).and_then(|below| self.merge(cx, run[below].2, run[top].2))
                {
                    top -= 1;
                    run[top].2 = merged;
                }
            }
        }
        self.stores = stores;
        loads::run(cx, &mut self.unions);
    }

    fn scan(&mut self, graph: Graph<'_>) {
        let Graph { func, body, flow, oracle, .. } = graph;
        self.stores.clear();
        self.stretches.clear();
        self.stretches.resize(func.dfg.num_insts());
        let (mut stretch, mut run) = (0, 0);
        for &block in flow.order() {
            let mut open: Option<(Value, usize)> = None;
            for (inst, op) in body.ops(block) {
                match op.effect {
                    Effect::Pure => {
                        self.unions.extend(loads::may_join(body, op).then_some(inst));
                        continue;
                    }
                    Effect::Load if body.transfer(inst).flags.notrap() => {
                        self.stretches[inst] = stretch + 1;
                        open = None;
                        continue;
                    }
                    Effect::Store => {
                        let store = body.transfer(inst);
                        let address = store.address;
                        let overlaps = |&(_, offset, other): &(u32, i32, Inst)| {
                            let distance = i64::from(store.offset) - i64::from(offset);
                            let size = body.transfer(other).format.ty.bytes();
                            distance < size.into() && -distance < store.format.ty.bytes().into()
                        };
                        let is_plain = store.flags.notrap()
                            && store.format.order == Endianness::Little
                            && !store.format.ty.is_dynamic_vector();
                        open = open.filter(|&(same, first)| {
                            is_plain
                                && same == address
                                && self.stores.len() - first < MAX_RUN
                                && !self.stores[first..].iter().any(overlaps)
                        });
                        if is_plain {
                            run += u32::from(open.is_none());
                            open.get_or_insert((address, self.stores.len()));
                            self.stores.push((run, store.offset, inst));
                        }
                    }
                    effect => {
                        open = None;
                        if effect == Effect::Bulk {
                            let bulk = body.bulk(inst);
                            let chunks = bulk
                                .size
                                .bytes()
                                .and_then(|size| cover(oracle.target(), bulk.kind, size));
                            self.libcalls.extend(chunks.map(|chunks| (inst, chunks)));
                        }
                    }
                }
                stretch += 1;
            }
        }
    }

    /// Makes one store of two, the first of which is at the lower offset.
    fn merge(&mut self, cx: &mut Context<'_>, first: Inst, second: Inst) -> Option<Inst> {
        let Graph { func, body, oracle, .. } = cx.editor.graph();
        let [low, high] = [first, second].map(|store| body.transfer(store));
        let ty = joined_type(oracle.target(), &low, &high)?;
        let [low_bits, high_bits] = [low, high].map(|store| {
            body.constant(store.value)
                .map(|bits| u128::from(bits) & emit::low_bits(store.format.ty.bits()))
        });
        let later = later_of(func, first, second);

        let mut counter = Counter::MergedStore;
        let value = match (low_bits, high_bits) {
            // Any vector but zero would have to be loaded.
            (_, Some(_)) if ty.is_vector() && [low_bits, high_bits] != [Some(0); 2] => return None,
            (Some(low_bits), Some(high_bits)) => {
                let bits = low_bits | high_bits << low.format.ty.bits();
                if !cx.log.allow_at(Counter::MergedStore, first) {
                    return None;
                }
                Code { editor: &mut cx.editor, before: later }.constant(ty, bits)
            }
            (None, Some(0)) if low.format.ty.is_int() => {
                let whole = body.ty(low.value);
                if !cx.log.allow_at(Counter::MergedStore, first) {
                    return None;
                }
                let code = &mut Code { editor: &mut cx.editor, before: later };
                let narrow = coerce::truncate(code, low.value, whole, low.format);
                code.op(Opcode::Uextend, ty, &[narrow], 0)
            }
            _ if let Some(part) = parts::join(body, &low, &high) => {
                counter = Counter::MergedParts;
                let value = (cx.log.allow_at(counter, first))
                    .then(|| part.emit(&mut Code { editor: &mut cx.editor, before: later }, ty))?;
                // It may be a load's own result, which no store has used so far.
                if !self.uses.is_empty() {
                    self.uses[value] = self.uses[value].saturating_add(1);
                }
                value
            }
            _ => {
                let loads = self.neighbouring_loads(cx.editor.graph(), [&low, &high])?;
                if !cx.log.allow_at(Counter::MergedCopy, first) {
                    return None;
                }
                counter = Counter::MergedCopy;
                loads.into_iter().for_each(|load| cx.log.note(load, Note::Rewritten(counter)));
                self.merge_loads(&mut cx.editor, loads, ty)
            }
        };
        cx.log.note(second, Note::Rewritten(counter));
        let flags = flags::surviving(low.flags, Change::Regrouped);
        let merged = cx.editor.store(later, flags, value, (low.address, low.offset));
        [first, second].into_iter().for_each(|store| cx.editor.remove(store));
        Some(merged)
    }

    /// The loads that feed two stores and nothing else, if they could be one.
    fn neighbouring_loads(
        &mut self,
        graph: Graph<'_>,
        stores: [&Transfer; 2],
    ) -> Option<[Inst; 2]> {
        let Graph { body, oracle, .. } = graph;
        let loads = stores
            .map(|store| body.def(store.value).inst().filter(|&load| self.stretches[load] > 0));
        let loads = [loads[0]?, loads[1]?];
        let [low, high] = loads.map(|load| body.transfer(load));
        joined_type(oracle.target(), &low, &high)?;
        let is_copy = [low.format, high.format] == stores.map(|store| store.format)
            && loads.iter().all(|&load| body[load].opcode == Opcode::Load)
            && self.stretches[loads[0]] == self.stretches[loads[1]]
            && low.address == high.address;
        if !is_copy {
            return None;
        }
        if self.uses.is_empty() {
            count_uses(graph, &mut self.uses);
        }
        (self.uses[low.value] <= 1 && self.uses[high.value] <= 1).then_some(loads)
    }

    fn merge_loads(&mut self, editor: &mut Editor<'_>, loads: [Inst; 2], ty: Type) -> Value {
        let low = editor.body().transfer(loads[0]);
        let later = later_of(editor.func(), loads[0], loads[1]);
        let flags = flags::surviving(low.flags, Change::Regrouped);
        let value = editor.load(later, ty, flags, (low.address, low.offset));
        self.stretches[editor.func().dfg.value_def(value).unwrap_inst()] = self.stretches[later];
        loads.into_iter().for_each(|load| editor.remove(load));
        value
    }
}

/// Counts the uses of each value, up to many.
fn count_uses(Graph { func, body, flow, .. }: Graph<'_>, uses: &mut SecondaryMap<Value, u8>) {
    uses.clear();
    uses.resize(func.dfg.num_values());
    for (inst, _) in flow.order().iter().flat_map(|&block| body.ops(block)) {
        body.for_each_use(func, inst, |value| uses[value] = uses[value].saturating_add(1));
    }
}

fn later_of(func: &Function, a: Inst, b: Inst) -> Inst {
    if func.layout.pp_cmp(a, b).is_lt() { b } else { a }
}

/// The type of an access that is exactly `low` and then `high`.
fn joined_type(target: &Target, low: &Transfer, high: &Transfer) -> Option<Type> {
    let (size, total) = (low.format.ty.bytes(), low.format.ty.bytes() + high.format.ty.bytes());
    let is_adjacent = i64::from(high.offset) - i64::from(low.offset) == size.into();
    // A single byte has no order, but its flags may name one, and the whole would inherit it.
    let is_little = low.flags.endianness(target.order) == Endianness::Little;
    if !is_adjacent || !is_little || low.flags.alias_region() != high.flags.alias_region() {
        return None;
    }
    match total {
        2 | 4 | 8 => Some(coerce::int_of(total)),
        16 if target.vectors => Some(types::I8X16),
        _ => None,
    }
}

/// Equal chunks for a libcall, the last of which may overlap the one before.
fn cover(target: &Target, kind: BulkKind, size: u32) -> Option<Chunks> {
    let widest = if target.vectors && (kind != BulkKind::Fill || size >= 32) { 16 } else { 8 };
    let width = widest.min(1 << size.max(1).ilog2());
    let count = Some(size.div_ceil(width))
        .filter(|&count| count <= MAX_CHUNKS && kind != BulkKind::Compare)?;
    let chunk = |index: u32| match size - index * width {
        left @ (1 | 2 | 4 | 8) if left <= width => (index * width, coerce::int_of(left)),
        _ => (
            (index * width).min(size - width),
            if width == 16 { types::I8X16 } else { coerce::int_of(width) },
        ),
    };
    Some((0..count).map(chunk).collect())
}
