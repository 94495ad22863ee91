//! Rewrites the choices between several addresses, and the accesses through them.

use super::{MAX_ROUNDS, MAX_TARGETS, Params, Target, Targets, chooses, fixed, union};
use crate::context::{Context, Counter};
use crate::cost::growth;
use crate::edit::coerce;
use crate::edit::emit::Code;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, Inst, InstBuilder, Opcode, StackSlot, Value};
use cranelift_entity::EntitySet;
use memssa_ir::flags::Change;
use memssa_ir::{Effect, Extension, Map, Op, branches, flags};
use memssa_ssa::{Editor, Graph};
use smallvec::{SmallVec, smallvec};

/// The choices of a function, and all that is done with them.
#[derive(Default)]
pub struct Web {
    choices: Vec<(Value, Targets)>,
    /// For each value that is a choice plus a constant, the choice's index and that constant.
    pointers: Map<Value, (usize, i32)>,
    accesses: Vec<(Inst, usize, i32)>,
    /// Where a fixed address becomes a choice: an operand of a `select`, or an edge and its argument.
    operands: Vec<(Inst, usize, Target)>,
    arguments: Vec<(Block, usize, usize, Target)>,
    /// The slots that would stay in memory.
    kept: EntitySet<StackSlot>,
}

impl Web {
    pub fn find(cx: &mut Context<'_>, params: &Params) -> Option<Self> {
        let is_choice = |Graph { body, oracle, .. }: Graph<'_>| {
            params.values().flatten().any(|targets| targets.len() > 1)
                || oracle.escapes.leaks().iter().any(|leak| body[leak.1].opcode == Opcode::Select)
        };
        if !is_choice(cx.editor.graph()) || !cx.editor.budget().try_spend(cx.survey.insts) {
            return None;
        }
        // Only a new scan has every leak.
        cx.editor.batch();
        cx.editor.require_escapes();
        let graph @ Graph { func, body, flow, oracle, .. } = cx.editor.graph();
        let mut web = Self::default();
        web.kept.extend(
            oracle.escapes.leaks().iter().filter(|leak| !chooses(&body[leak.1])).map(|leak| leak.0),
        );
        web.kept
            .extend(func.sized_stack_slots.keys().filter(|&slot| oracle.escapes.is_exposed(slot)));
        for &user in oracle.escapes.users() {
            let addresses = body.operands(func, user).filter_map(|value| oracle.derived(value));
            web.kept.extend(
                addresses
                    .filter(|address| {
                        address.offset().is_none() || body[user].effect == Effect::Call
                    })
                    .map(|address| address.slot),
            );
        }
        for &param in flow.order().iter().flat_map(|&block| func.dfg.block_params(block)) {
            params
                .get(&param)
                .into_iter()
                .flatten()
                .for_each(|targets| web.add(param, targets.clone()));
        }
        for (inst, op) in flow.order().iter().flat_map(|&block| body.ops(block)) {
            web.scan(graph, inst, op);
        }
        // A choice is rewritten for all of its slots or for none.
        for _ in 0..MAX_ROUNDS {
            let is_split = |targets: &&Targets| {
                targets.iter().any(|target| web.kept.contains(target.0))
                    && !targets.iter().all(|target| web.kept.contains(target.0))
            };
            let split: Vec<Target> = web
                .choices
                .iter()
                .map(|choice| &choice.1)
                .filter(is_split)
                .flatten()
                .copied()
                .collect();
            if split.is_empty() {
                return Some(web);
            }
            web.kept.extend(split.into_iter().map(|target| target.0));
        }
        None
    }

    fn add(&mut self, value: Value, targets: Targets) {
        self.pointers.insert(value, (self.choices.len(), 0));
        self.choices.push((value, targets));
    }

    /// The targets of `value`, if it is a fixed address or a choice as it stands.
    fn bare(&self, graph: Graph<'_>, value: Value) -> Option<Targets> {
        match self.pointers.get(&value) {
            Some(&(choice, _)) => {
                (self.choices[choice].0 == value).then(|| self.choices[choice].1.clone())
            }
            None => Some(smallvec![fixed(graph, value)?]),
        }
    }

    /// Notes a use of `value` that needs it to be an address.
    fn keep(&mut self, graph: Graph<'_>, value: Value) {
        match self.pointers.get(&value) {
            Some(&(choice, _)) => {
                self.kept.extend(self.choices[choice].1.iter().map(|target| target.0))
            }
            None => self.kept.extend(graph.oracle.escapes.behind(value)),
        }
    }

    fn scan(&mut self, graph: Graph<'_>, inst: Inst, op: &Op) {
        let Graph { func, body, flow, .. } = graph;
        let pointer = |value| self.pointers.get(&value).copied();
        if op.effect == Effect::Branch {
            body.operands(func, inst).for_each(|condition| self.keep(graph, condition));
            for edge in flow.successors(body.block(inst).expect("it is in a block")) {
                let arguments = flow
                    .call(func, edge)
                    .args(&func.dfg.value_lists)
                    .zip(func.dfg.block_params(flow.target(edge)));
                for (at, (argument, &param)) in arguments.enumerate() {
                    let value =
                        body.resolve(argument.as_value().expect("a branch passes only values"));
                    if self.pointers.contains_key(&param) && self.bare(graph, value).is_some() {
                        self.arguments.extend(
                            fixed(graph, value)
                                .map(|target| (flow.source(edge), flow.index(edge), at, target)),
                        );
                    } else {
                        [value, param].into_iter().for_each(|value| self.keep(graph, value));
                    }
                }
            }
        } else if op.opcode == Opcode::Select {
            let [condition, yes, no] = body.first_operands(op);
            self.keep(graph, condition);
            match self
                .bare(graph, yes)
                .zip(self.bare(graph, no))
                .and_then(|(yes, no)| union(yes, no))
            {
                Some(targets) => {
                    self.add(op.result.unwrap(), targets);
                    self.operands.extend(
                        [(1, yes), (2, no)]
                            .into_iter()
                            .filter_map(|(index, arm)| Some((inst, index, fixed(graph, arm)?))),
                    );
                }
                None => [yes, no].into_iter().for_each(|arm| self.keep(graph, arm)),
            }
        } else if let Some((base, more)) = op.only_result().and_then(|sum| body.split_offset(sum))
            && let Some((choice, offset)) = pointer(base)
            && let Some(offset) = i32::try_from(more).ok().and_then(|more| more.checked_add(offset))
        {
            self.pointers.insert(op.result.unwrap(), (choice, offset));
        } else if matches!(op.effect, Effect::Load | Effect::Store)
            && let Some((choice, offset)) = pointer(body.transfer(inst).address)
            && let Some(offset) = offset.checked_add(body.transfer(inst).offset)
            && self.choices[choice].1.iter().all(|&target| fits(graph, inst, target, offset))
        {
            self.accesses.push((inst, choice, offset));
            if op.effect == Effect::Store {
                self.keep(graph, body.operand(op, 0));
            }
        } else {
            body.for_each_use(func, inst, |value| {
                if self.pointers.contains_key(&value) {
                    self.keep(graph, value);
                }
            });
        }
    }

    /// Says whether it changed anything.
    pub fn rewrite(mut self, cx: &mut Context<'_>) -> bool {
        let is_free = |&(slot, _): &Target| !self.kept.contains(slot);
        self.accesses.retain(|&(_, choice, _)| self.choices[choice].1.iter().all(is_free));
        self.operands.retain(|operand| is_free(&operand.2));
        self.arguments.retain(|argument| is_free(&argument.3));
        let selects: usize =
            self.accesses.iter().map(|&(_, choice, _)| self.choices[choice].1.len()).sum();
        if self.accesses.is_empty()
            || !cx
                .editor
                .budget()
                .try_grow(2 * selects * growth::OPERATION, self.accesses.len() * growth::ACCESS)
            || !cx.log.allow(Counter::ChosenAddress)
        {
            return false;
        }
        let mut all: Vec<Target> =
            self.choices.iter().flat_map(|choice| &choice.1).copied().collect();
        all.sort_unstable();
        all.dedup();
        let (pointer, editor) = (cx.editor.target().pointer, &mut cx.editor);
        let number = |editor: &mut Editor<'_>, target, before| {
            editor.ins(before).iconst(pointer, all.partition_point(|&other| other < target) as i64)
        };
        editor.batch();
        for (access, choice, offset) in self.accesses {
            let (chosen, targets) = &self.choices[choice];
            let tests = targets.iter().map(|&target| {
                let number = number(editor, target, access);
                (
                    editor.ins(access).icmp(IntCC::Equal, *chosen, number),
                    editor.ins(access).stack_addr(pointer, target.0, target.1 + offset),
                )
            });
            let tests: SmallVec<[_; MAX_TARGETS]> = tests.collect();
            access_all(editor, access, &tests);
        }
        for (select, index, target) in self.operands {
            let number = number(editor, target, select);
            editor.set_operand(select, index, number);
        }
        self.arguments.sort_unstable();
        for edge in self.arguments.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (from, index, ..) = edge[0];
            let (call, pool) =
                (branches(editor.func(), from)[index], &editor.func().dfg.value_lists);
            let (to, mut arguments) =
                (call.block(pool), call.args(pool).collect::<SmallVec<[BlockArg; 8]>>());
            for &(.., at, target) in edge {
                arguments[at] = number(editor, target, editor.terminator(from)).into();
            }
            editor.redirect_edge(from, index, to, &arguments);
        }
        true
    }
}

/// Whether `access` can be made `offset` bytes after `target`, whether or not that is chosen.
fn fits(
    Graph { func, body, .. }: Graph<'_>,
    access: Inst,
    (slot, start): Target,
    offset: i32,
) -> bool {
    let (transfer, target) = (body.transfer(access), body.target());
    let (ty, first) = (transfer.format.ty, i64::from(start) + i64::from(offset));
    (transfer.extension == Extension::None || !ty.is_vector())
        && coerce::is_coercible(target, transfer.format)
        && target.lowers(Opcode::Select, ty)
        && first >= 0
        && first + i64::from(ty.bytes())
            <= i64::from(func.sized_stack_slots[slot].size.min(i32::MAX as u32))
}

/// Replaces `access` by one at each address, of which that with a true test counts.
fn access_all(editor: &mut Editor<'_>, access: Inst, tests: &[(Value, Value)]) {
    let transfer = editor.body().transfer(access);
    let (format, ty) = (transfer.format, editor.body().ty(transfer.value));
    let flags = flags::surviving(transfer.flags, Change::Speculated).with_notrap();
    let stored = transfer.writes.then(|| {
        coerce::truncate(&mut Code { editor, before: access }, transfer.value, ty, format)
    });
    let mut found = None;
    for &(is_chosen, address) in tests {
        let old = editor.ins(access).load(format.ty, flags, address, 0);
        match stored {
            Some(stored) => {
                let new = editor.ins(access).select(is_chosen, stored, old);
                editor.ins(access).store(flags, new, address, 0);
            }
            None => {
                found = Some(
                    found.map_or(old, |other| editor.ins(access).select(is_chosen, old, other)),
                )
            }
        }
    }
    match found {
        Some(bytes) => {
            let value =
                coerce::extend(&mut Code { editor, before: access }, bytes, transfer.extension, ty);
            editor.replace(access, &[value]);
        }
        None => editor.remove(access),
    }
}
