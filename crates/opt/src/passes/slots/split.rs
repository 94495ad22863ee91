//! Splits copies and fills along the fields that are used at either end.
//!
//! A *copy* is a small libcall of constant size, an integer load whose only use is to be stored,
//! or the store of an integer constant. It does not care how its bytes are grouped. Every other
//! access does, and marks the bytes of its slot. Marks then flow both ways along the copies for a
//! bounded number of sweeps, so a field that is read from the last of a chain of temporaries is a
//! field in all of them. The marks only guide the choice: any split moves the same bytes.
//!
//! Splitting a libcall is free if it fills a temporary, whose stores are sure to go. The budget
//! pays for any other.

use super::marks::{CUT, FLOAT, INSIDE, PINNED, chunks_of};
use super::uses::{Role, Use, Uses};
use crate::context::{Context, Counter, Note};
use crate::cost::growth;
use crate::edit::emit::{Code, Emit};
use crate::edit::{chunks, coerce};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Opcode, StackSlot, Type, Value, types};
use cranelift_entity::SecondaryMap;
use memssa_alias::Place;
use memssa_ir::flags::Change;
use memssa_ir::{BulkKind, Effect, Format, Transfer, flags};
use memssa_ssa::{Budget, Graph};
use smallvec::SmallVec;

/// A larger libcall stays: its bytes would not fit in registers.
const MAX_COPY: u32 = 128;
/// A larger slot is not marked, and counts as ordinary memory.
const MAX_SLOT: u32 = 4096;
const MAX_SWEEPS: usize = 8;
/// What one chunk of a libcall adds: a store, and a load unless the value is in a register.
const CHUNK: usize = 3 * growth::ACCESS / 2;

#[derive(Clone, Copy)]
enum Kind {
    Libcall,
    Word { load: Inst },
    Constant(u64),
}

#[derive(Clone, Copy)]
struct Copy {
    /// The libcall or the store.
    inst: Inst,
    kind: Kind,
    size: u32,
    /// Where the marks of its source and its destination start, for each that is a private slot.
    ends: [Option<u32>; 2],
}

/// How the result of a load is used.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Fate {
    #[default]
    Unused,
    StoredBy(Inst),
    Other,
}

#[derive(Default)]
pub struct Splitter {
    fates: SecondaryMap<Value, Fate>,
    /// Where each slot's marks start, and a mark for each of its bytes and one more.
    starts: SecondaryMap<StackSlot, Option<u32>>,
    marks: Vec<u8>,
    /// Beside each mark, how many instructions write its byte.
    writes: Vec<u8>,
    copies: Vec<Copy>,
}

impl Splitter {
    /// Says whether it changed anything.
    pub fn run(&mut self, cx: &mut Context<'_>, uses: &Uses) -> bool {
        if !has_mixed_shapes(uses) {
            return false;
        }
        let graph = cx.editor.graph();
        self.find_fates(graph);
        self.starts.clear();
        self.marks.clear();
        self.writes.clear();
        self.copies.clear();
        uses.all.iter().for_each(|found| self.classify(graph, found));
        let widest = if graph.oracle.target().vectors { 16 } else { 8 };
        self.spread(widest);
        self.pay(cx.editor.budget(), widest);

        let mut changed = false;
        for copy in &self.copies {
            let is_free = |&start: &u32| self.is_free(start, copy);
            let Some(start) = copy.ends.iter().flatten().copied().find(is_free) else { continue };
            let chunks = chunks_of(self.window(start, copy), widest);
            changed |= match copy.kind {
                Kind::Libcall => {
                    cx.log.allow(Counter::SplitLibcall) && {
                        chunks::expand(&mut cx.editor, copy.inst, &chunks);
                        true
                    }
                }
                _ if chunks.len() == 1 => false,
                _ => {
                    cx.log.allow_at(Counter::SplitWord, copy.inst) && {
                        let is_promoted = copy.ends.map(|end| end.as_ref().is_some_and(is_free));
                        split_word(cx, copy, &chunks, is_promoted);
                        true
                    }
                }
            };
        }
        changed
    }

    /// Pins both ends of each libcall that there is no room to split. The last goes first, since a
    /// copy that stays keeps the temporary that it reads in memory.
    fn pay(&mut self, budget: &Budget, widest: u32) {
        for copy in self.copies.iter().rev().filter(|copy| matches!(copy.kind, Kind::Libcall)) {
            let [from, to] = copy.ends.map(|end| end.filter(|&start| self.is_free(start, copy)));
            let Some(start) = from.or(to) else { continue };
            let fills_temporary = to.is_some_and(|to| {
                self.writes[to as usize..][..copy.size as usize].iter().all(|&writes| writes < 2)
            });
            let added = || chunks_of(self.window(start, copy), widest).len() * CHUNK;
            if !fills_temporary && !budget.try_grow(added(), growth::LIBCALL) {
                for start in copy.ends.into_iter().flatten() {
                    let marks = &mut self.marks[start as usize..][..copy.size as usize];
                    marks.iter_mut().for_each(|mark| *mark |= PINNED);
                }
            }
        }
    }

    fn is_free(&self, start: u32, copy: &Copy) -> bool {
        self.window(start, copy).iter().all(|mark| mark & PINNED == 0)
    }

    /// Notes one more write of the bytes whose marks start at `start`.
    fn count_write(&mut self, start: usize, size: u32) {
        let writes = &mut self.writes[start..][..size as usize];
        writes.iter_mut().for_each(|writes| *writes = writes.saturating_add(1));
    }

    fn find_fates(&mut self, graph: Graph<'_>) {
        let Graph { func, body, flow, .. } = graph;
        self.fates.clear();
        self.fates.resize(func.dfg.num_values());
        for &block in flow.order() {
            for (inst, op) in body.ops(block) {
                if op.opcode == Opcode::Store {
                    let [value, address] = body.first_operands(op);
                    let fate = &mut self.fates[value];
                    *fate = if *fate == Fate::Unused { Fate::StoredBy(inst) } else { Fate::Other };
                    self.fates[address] = Fate::Other;
                } else {
                    body.for_each_use(func, inst, |value| self.fates[value] = Fate::Other);
                }
            }
        }
    }

    /// The load and the store of the copy that `value` passes through, if it is one.
    fn word_copy(&self, graph: Graph<'_>, value: Value) -> Option<[(Inst, Transfer); 2]> {
        let Graph { body, oracle, .. } = graph;
        let Fate::StoredBy(store) = self.fates[value] else {
            return None;
        };
        let load = body.def(value).inst()?;
        let is_plain = body[load].opcode == Opcode::Load
            && (body[load].effect, body[store].effect) == (Effect::Load, Effect::Store);
        let pair =
            is_plain.then(|| [(load, body.transfer(load)), (store, body.transfer(store))])?;
        let ty = body.ty(value);
        let is_bytes = ty.is_int() || (ty == types::I8X16 && oracle.target().vectors);
        (is_bytes && pair.iter().all(|(_, half)| half.format.order == oracle.target().order))
            .then_some(pair)
    }

    /// Lists `found` as a copy, or marks its bytes.
    fn classify(&mut self, graph: Graph<'_>, found: &Use) {
        let Graph { func, body, oracle, .. } = graph;
        let &Use { inst, slot, start, end, role, .. } = found;
        let (Some(base), size) = (self.start(graph, slot), end - start) else { return };
        let at = (base + start) as usize;
        let format = match role {
            Role::Load(format) | Role::Store(format) => format,
            Role::Bulk if size <= MAX_COPY => {
                if self.copies.last().is_none_or(|last| last.inst != inst) {
                    let bulk = body.bulk(inst);
                    let mut ends = [bulk.from, bulk.to]
                        .map(|to| self.end(graph, &oracle.place(to, 0, bulk.size)));
                    ends[0] = ends[0].filter(|_| bulk.kind != BulkKind::Fill);
                    if let Some(to) = ends[1] {
                        self.count_write(to as usize, size);
                    }
                    self.add(Copy { inst, kind: Kind::Libcall, size, ends });
                }
                return;
            }
            Role::Bulk | Role::Pinned => {
                return self.marks[at..][..size as usize]
                    .iter_mut()
                    .for_each(|mark| *mark |= PINNED);
            }
        };
        let transfer = body.transfer(inst);
        if transfer.writes {
            self.count_write(at, size);
        }
        if let Some([(load, read), (store, written)]) = self.word_copy(graph, transfer.value) {
            let other = if inst == store { read } else { written };
            let ends = match self.end(graph, &oracle.place_of(&other)) {
                from if inst == store => [from, Some(at as u32)],
                None => [Some(at as u32), None],
                // The store lists it.
                Some(_) => return,
            };
            self.add(Copy { inst: store, kind: Kind::Word { load }, size, ends });
        } else if let Some(bits) =
            body.constant(transfer.value).filter(|_| format.order == oracle.target().order)
        {
            self.add(Copy {
                inst,
                kind: Kind::Constant(bits),
                size,
                ends: [None, Some(at as u32)],
            });
        } else {
            let lane = format.ty.lane_type();
            let kind = if lane.is_float() && !format.ty.is_vector() { FLOAT } else { 0 };
            self.marks[at] |= kind;
            self.marks[at + 1..][..size as usize - 1]
                .iter_mut()
                .for_each(|mark| *mark |= INSIDE | kind);
            // A narrow integer is as cheap to cut out of a word as to load, and padding then
            // travels with the word.
            let (start, end) = match role {
                Role::Load(_) if kind == 0 => {
                    (start & !7, end.next_multiple_of(8).min(func.sized_stack_slots[slot].size))
                }
                _ => (start, end),
            };
            self.marks[(base + start) as usize] |= CUT;
            self.marks[(base + end) as usize] |= CUT;
        }
    }

    fn add(&mut self, copy: Copy) {
        for &start in copy.ends.iter().flatten() {
            self.marks[start as usize] |= CUT;
            self.marks[(start + copy.size) as usize] |= CUT;
        }
        self.copies.push(copy);
    }

    fn start(&mut self, graph: Graph<'_>, slot: StackSlot) -> Option<u32> {
        let size =
            Some(graph.func.sized_stack_slots[slot].size).filter(|&size| size <= MAX_SLOT)?;
        Some(*self.starts[slot].get_or_insert_with(|| {
            self.marks.resize(self.marks.len() + size as usize + 1, 0);
            self.writes.resize(self.marks.len(), 0);
            self.marks.len() as u32 - size - 1
        }))
    }

    fn end(&mut self, graph: Graph<'_>, place: &Place) -> Option<u32> {
        let found = graph.oracle.extent(place).filter(|found| found.is_exact)?;
        Some(self.start(graph, found.slot)? + found.start)
    }

    fn window(&self, start: u32, copy: &Copy) -> &[u8] {
        &self.marks[start as usize..][..copy.size as usize]
    }

    /// Lets the marks flow. Once they have, the chunks that libcalls choose become cuts too, so
    /// that all the copies of one slot agree.
    fn spread(&mut self, widest: u32) {
        for sweep in 0..MAX_SWEEPS {
            let mut changed = sweep < 2;
            for at in 0..self.copies.len() {
                let copy =
                    self.copies[if sweep % 2 == 0 { at } else { self.copies.len() - 1 - at }];
                if let [Some(from), Some(to)] = copy.ends {
                    // The first byte's other marks are about what lies before the copy.
                    for (byte, flowing) in
                        (0..copy.size).zip([FLOAT].into_iter().chain(core::iter::repeat(!PINNED)))
                    {
                        let [a, b] = [from, to].map(|start| (start + byte) as usize);
                        let missing = (self.marks[a] ^ self.marks[b]) & flowing;
                        self.marks[a] |= missing;
                        self.marks[b] |= missing;
                        changed |= missing != 0;
                    }
                }
                if sweep >= 2 && copy.size > 1 {
                    for &start in copy.ends.iter().flatten() {
                        for (offset, _) in chunks_of(self.window(start, &copy), widest) {
                            let mark = &mut self.marks[(start + offset) as usize];
                            changed |= *mark & CUT == 0;
                            *mark |= CUT;
                        }
                    }
                }
            }
            if !changed {
                return;
            }
        }
    }
}

/// Whether any slot is copied by a libcall, or has accesses that overlap without being the same.
fn has_mixed_shapes(uses: &Uses) -> bool {
    let mut sorted = uses
        .sorted
        .iter()
        .map(|&at| &uses.all[at as usize])
        .filter(|found| found.role != Role::Pinned);
    let mut last: Option<&Use> = None;
    sorted.any(|found| {
        let differs = |last: &Use| {
            last.slot == found.slot
                && found.start < last.end
                && (found.start, found.end) != (last.start, last.end)
        };
        (found.role == Role::Bulk && found.end - found.start <= MAX_COPY)
            || last.replace(found).is_some_and(differs)
    })
}

/// Splits a store, and the load that feeds it. An end that stays in memory is split only if it
/// cannot trap, and for a load only if that spares moving floats out of an integer register.
fn split_word(cx: &mut Context<'_>, copy: &Copy, chunks: &[(u32, Type)], is_promoted: [bool; 2]) {
    let editor = &mut cx.editor;
    let store = copy.inst;
    let written = editor.body().transfer(store);
    let whole = written.format;
    let can_split = |half: &Transfer| half.flags.notrap();
    let narrow_flags = |half: &Transfer| flags::surviving(half.flags, Change::Regrouped);

    let mut parts = SmallVec::<[(u32, Value, Format); 8]>::new();
    let mut replaced_load = None;
    for &(offset, ty) in chunks {
        let format = Format { ty, ..whole };
        let value = match copy.kind {
            Kind::Word { load } => {
                let read = editor.body().transfer(load);
                let has_floats =
                    whole.ty.is_vector() || chunks.iter().any(|chunk| chunk.1.is_float());
                if is_promoted[0] || (has_floats && can_split(&read)) {
                    replaced_load = Some(load);
                    let address = Code { editor, before: load }.part_of(&read, offset);
                    editor.load(load, ty, narrow_flags(&read), address)
                } else {
                    coerce::extract(
                        &mut Code { editor, before: store },
                        read.value,
                        whole,
                        offset,
                        format,
                    )
                }
            }
            Kind::Constant(bits) => {
                let shift = coerce::shift_of(whole, offset, format);
                Code { editor, before: store }.constant(ty, (bits >> shift).into())
            }
            Kind::Libcall => unreachable!("a libcall is no word"),
        };
        parts.push((offset, value, format));
    }
    if is_promoted[1] || can_split(&written) {
        for &(offset, value, _) in &parts {
            let address = Code { editor, before: store }.part_of(&written, offset);
            editor.store(store, narrow_flags(&written), value, address);
        }
        editor.remove(store);
    } else {
        let value = coerce::assemble(&mut Code { editor, before: store }, whole, &parts);
        editor.set_operand(store, 0, value);
    }
    if let Some(load) = replaced_load {
        cx.log.note(load, Note::Rewritten(Counter::SplitWord));
        editor.remove(load);
    }
}
