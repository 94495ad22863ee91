//! Gives the chosen webs their cells, their stores and their loads.

use super::lives::Lives;
use super::webs::{Source, Webs, argument};
use crate::cost::absorption::takes_memory;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::ir::{
    Block, Inst, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value, ValueDef,
};
use cranelift_entity::SecondaryMap;
use memssa_ir::{Edge, Effect, Form, Map, recycle};
use memssa_ssa::{Editor, Graph};

/// A store on an edge, of what it passes to a parameter.
struct EdgeStore {
    edge: Edge,
    param: Value,
    /// It may run before the branch, whichever way that goes.
    is_early: bool,
}

#[derive(Default)]
pub struct Rewriter {
    /// The offset of each spilled value's cell.
    cells: SecondaryMap<Value, Option<i32>>,
    /// Each load to make: of which value, and before which instruction.
    loads: Vec<(Value, Inst)>,
    loaded: Vec<Value>,
    /// Each user, the value that it uses, and which load takes that value's place.
    users: Vec<(Inst, Value, usize)>,
    stores: Vec<EdgeStore>,
    /// For each user that may fold a load, the copy of the frame's address that it has for itself.
    addresses: Map<Inst, Value>,
    /// The latest web that is live where each block starts, plus one.
    entered_by: SecondaryMap<Block, usize>,
}

impl Rewriter {
    /// Unless it `may_share` cells, each web keeps its own, as it would have kept a saved register.
    pub fn run(
        &mut self,
        editor: &mut Editor<'_>,
        lives: &Lives,
        webs: &Webs,
        chosen: &mut [usize],
        may_share: bool,
    ) {
        let graph = editor.graph();
        let (size, align_shift) = self.assign_cells(graph, lives, webs, chosen, may_share);
        self.entered_by.clear();
        chosen.iter().for_each(|&web| self.plan(graph, lives, webs, web));

        let slot =
            editor.create_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, align_shift));
        let (first, pointer) =
            (editor.body().first(editor.flow().order()[0]), editor.target().pointer);
        let frame = editor.ins(first).stack_addr(pointer, slot, 0);
        self.load(editor, frame);
        for &value in chosen.iter().flat_map(|&web| webs.members(web)) {
            let body = editor.body();
            let before = match body.def(value) {
                _ if lives.is_stored_on_edges(editor.graph(), value) => continue,
                ValueDef::Result(inst, _) => body.next(inst),
                _ if body.is_argument(value) => {
                    body.def(frame).inst().and_then(|inst| body.next(inst))
                }
                _ => body.home(value).map(|block| body.first(block)),
            };
            // An update in place needs one address for its load and its store.
            let own = body.def(value).inst().and_then(|inst| self.addresses.get(&inst).copied());
            self.store(
                editor,
                own.unwrap_or(frame),
                value,
                value,
                before.expect("a terminator has no results"),
            );
        }
        self.store_on_edges(editor, lives, frame);
    }

    /// Webs share a cell if one's life is over, in block order, before the other's begins. Gives the
    /// size of all the cells, and their alignment.
    fn assign_cells(
        &mut self,
        graph: Graph<'_>,
        lives: &Lives,
        webs: &Webs,
        chosen: &mut [usize],
        may_share: bool,
    ) -> (u32, u8) {
        let Graph { body, flow, .. } = graph;
        let extent = |web: usize| {
            let members = webs.members(web).iter();
            let lived = members.clone().flat_map(|&value| lives.segments(value)).map(|s| s.block);
            let stored = members
                .flat_map(|&value| lives.incoming(graph, value))
                .map(|&edge| flow.source(edge));
            let positions = lived.chain(stored).map(|block| flow.position(block));
            positions.fold((u32::MAX, 0), |(first, last), at| (first.min(at), last.max(at)))
        };
        let mut extents: Vec<_> = chosen.iter().map(|&web| (extent(web), web)).collect();
        extents.sort_unstable();
        self.cells.clear();
        // For words and for vectors, the cells in the order in which they come free.
        let mut taken = [(); 2].map(|()| BinaryHeap::new());
        let (mut size, mut align_shift) = (0u32, 3);
        for ((first, last), web) in extents {
            let is_vector = body.ty(webs.members(web)[0]).bytes() > 8;
            let (taken, bytes) = (&mut taken[usize::from(is_vector)], 8 << u32::from(is_vector));
            let offset = match taken.peek() {
                Some(&Reverse((until, offset))) if may_share && until < first => {
                    taken.pop();
                    offset
                }
                _ => {
                    size = size.next_multiple_of(bytes) + bytes;
                    align_shift = align_shift.max(bytes.ilog2() as u8);
                    size - bytes
                }
            };
            taken.push(Reverse((last, offset)));
            webs.members(web).iter().for_each(|&value| self.cells[value] = Some(offset as i32));
        }
        (size, align_shift)
    }

    fn plan(&mut self, graph: Graph<'_>, lives: &Lives, webs: &Webs, web: usize) {
        let Graph { body, flow, .. } = graph;
        let members = webs.members(web);
        for segment in members.iter().flat_map(|&value| lives.segments(value)) {
            if segment.from == lives.top(segment.block) {
                self.entered_by[segment.block] = web + 1;
            }
        }
        for &value in members {
            let first = self.loads.len();
            webs.for_each_source(graph, lives, value, |used, source| match source {
                Source::Definition => {}
                Source::Earlier(load) => self.users.push((used.inst, value, first + load)),
                Source::Load(at) => {
                    let is_here = at.time == used.at.time;
                    self.users.push((used.inst, value, self.loads.len()));
                    self.loads.push((
                        value,
                        if is_here { used.inst } else { body.terminator(at.block.unwrap()) },
                    ));
                }
            });
            for &edge in lives.incoming(graph, value) {
                let is_early = match body[body.terminator(flow.source(edge))].form {
                    Form::Brif(targets) => {
                        flow.retreats(edge)
                            && self.entered_by[targets[1 - flow.index(edge)]] != web + 1
                    }
                    form => matches!(form, Form::Jump(_)),
                };
                if !webs.are_together(value, argument(graph, edge, value)) {
                    self.stores.push(EdgeStore { edge, param: value, is_early });
                }
            }
        }
    }

    fn load(&mut self, editor: &mut Editor<'_>, frame: Value) {
        self.loaded.clear();
        recycle(&mut self.addresses);
        let original = editor.body().def(frame).unwrap_inst();
        for (value, before) in self.loads.drain(..) {
            let (ty, cell) = (editor.body().ty(value), self.cells[value].expect("it is spilled"));
            let user = &editor.body()[before];
            // A folded load needs its address in a register, which must not be held from the entry.
            let may_fold = takes_memory(editor.body(), user)
                && user.effect != Effect::Branch
                && ty.bits() >= 32;
            let address = match may_fold {
                true => *self
                    .addresses
                    .entry(before)
                    .or_insert_with(|| editor.repeat_before(original, before)),
                false => frame,
            };
            self.loaded.push(editor.load(before, ty, MemFlagsData::trusted(), (address, cell)));
        }
        self.users.sort_unstable();
        for uses in self.users.chunk_by(|a, b| a.0 == b.0) {
            editor.map_uses(uses[0].0, |value| {
                let found = uses.binary_search_by_key(&value, |used| used.1);
                found.map_or(value, |at| self.loaded[uses[at].2])
            });
        }
        self.users.clear();
    }

    /// Stores `value` in the cell of `owner`.
    fn store(
        &self,
        editor: &mut Editor<'_>,
        frame: Value,
        owner: Value,
        value: Value,
        before: Inst,
    ) {
        let cell = self.cells[owner].expect("it is spilled");
        editor.store(before, MemFlagsData::trusted(), value, (frame, cell));
    }

    /// Every load is in place by now, so each edge reads all that it passes before it writes any.
    fn store_on_edges(&mut self, editor: &mut Editor<'_>, lives: &Lives, frame: Value) {
        let graph = editor.graph();
        let place = |edge| (graph.flow.source(edge), graph.flow.index(edge));
        let stores = self.stores.drain(..).map(|EdgeStore { edge, param, is_early }| {
            (place(edge), is_early, param, argument(graph, edge, param))
        });
        let mut stores: Vec<_> = stores.collect();
        stores.sort_unstable();
        for position in 1..editor.flow().order().len() {
            let block = editor.flow().order()[position];
            let params = editor.func().dfg.block_params(block);
            let first = params.iter().find(|&&param| self.cells[param].is_some());
            if first.is_some_and(|&param| lives.is_stored_on_edges(editor.graph(), param)) {
                editor.remove_params(block, |param| self.cells[param].is_some());
            }
        }
        for stores in stores.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let ((from, index), is_early, ..) = stores[0];
            let block = if is_early { from } else { editor.split_edge(from, index) };
            let before = editor.terminator(block);
            stores
                .iter()
                .for_each(|&(.., param, value)| self.store(editor, frame, param, value, before));
        }
    }
}
