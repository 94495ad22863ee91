//! What inlining would enable: how much of a callee goes, given what its arguments are.

use crate::edit::fold::holds;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value, ValueDef};
use cranelift_entity::SecondaryMap;
use memssa_ir::facts::{Decision, Gains, Inlinable};
use memssa_ir::{Effect, Flow, Form, is_word};
use memssa_ssa::Graph;
use smallvec::{SmallVec, smallvec};

/// The most branches that are evaluated for one call.
const MAX_DECISIONS: usize = 16;
/// The arguments that can have gains.
const MAX_ARGUMENTS: usize = 16;
/// What it is worth to know the callee of an indirect call.
const DIRECT_CALL: u32 = 12;

/// What a value has to do with the arguments.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Source {
    #[default]
    Other,
    Constant,
    /// It is this argument plus a constant.
    Offset(u8),
    /// It is computed from this argument and from constants.
    Computed(u8),
}

/// How much of `body` goes at `call`, and whether a constant is passed.
pub fn at(
    Graph { func, body: caller, .. }: Graph<'_>,
    call: Inst,
    body: &Inlinable,
) -> (u32, bool) {
    let (mut gain, mut constants) = (0, [None; MAX_ARGUMENTS]);
    for ((argument, gains), constant) in
        caller.arguments(func, call).zip(&body.gains).zip(&mut constants)
    {
        *constant = caller.constant(argument);
        let base =
            caller.producer(caller.split_offset(argument).map_or(argument, |(base, _)| base));
        gain += match (base.form, base.opcode) {
            (Form::Constant(_), _) => gains.constant,
            (Form::Slot(..), _) => gains.slot,
            (_, Opcode::FuncAddr) => gains.function,
            _ => 0,
        };
    }
    let mut dead = SmallVec::<[&Range<u32>; 8]>::new();
    for Decision { argument, test, position, arms } in &body.decisions {
        let Some(bits) = constants[usize::from(*argument)] else { continue };
        if dead.iter().any(|blocks| blocks.contains(position)) {
            continue;
        }
        let taken = match *test {
            Some((condition, ty, other)) => usize::from(!holds(condition, ty, bits, other)),
            None => (bits as usize).saturating_add(1).min(arms.len()) % arms.len(),
        };
        for (_, (blocks, size)) in arms.iter().enumerate().filter(|&(index, _)| index != taken) {
            gain += size;
            dead.push(blocks);
        }
    }
    (gain, constants.iter().any(Option::is_some))
}

/// The decision that ends `block`, if it tests an argument as it is.
fn decision(Graph { body, flow, .. }: Graph<'_>, block: Block, sizes: &[u32]) -> Option<Decision> {
    let branch = &body[body.terminator(block)];
    let tested = body.operand(branch, 0);
    let (mut subject, test) = match (branch.opcode, body.producer(tested)) {
        (Opcode::BrTable, _) => (tested, None),
        (_, compare) if let Form::Compare(condition) = compare.form => {
            let [x, y] = body.first_operands(compare);
            (x, Some((condition, body.ty(x), body.constant(y)?)))
        }
        _ => (tested, Some((IntCC::NotEqual, body.ty(tested), 0))),
    };
    let ty = body.ty(subject);
    if body.producer(subject).opcode == Opcode::Uextend {
        subject = body.operand(body.producer(subject), 0);
    }
    let ValueDef::Param(_, index @ ..MAX_ARGUMENTS) = body.def(subject) else { return None };
    (body.is_argument(subject) && is_word(ty)).then(|| {
        let arms = flow.successors(block).map(|edge| behind(flow, flow.target(edge), sizes));
        Decision {
            argument: index as u8,
            test,
            position: flow.position(block),
            arms: arms.collect(),
        }
    })
}

/// The positions and the size of what only one edge, to `block`, leads to.
fn behind(flow: &Flow, block: Block, sizes: &[u32]) -> (Range<u32>, u32) {
    let blocks = if flow.predecessors(block).len() == 1 { flow.subtree(block) } else { 0..0 };
    let size = sizes[blocks.end as usize] - sizes[blocks.start as usize];
    (blocks, size)
}

/// Sums a callee up. `sizes` has the size of all the blocks before each position.
pub fn find(graph: Graph<'_>, sizes: &[u32]) -> (SmallVec<[Gains; 4]>, Vec<Decision>) {
    let Graph { func, body, flow, .. } = graph;
    let arguments = func.dfg.block_params(flow.order()[0]);
    let mut gains: SmallVec<[Gains; 4]> =
        smallvec![Gains::default(); arguments.len().min(MAX_ARGUMENTS)];
    let mut sources = SecondaryMap::<Value, Source>::new();
    sources.resize(func.dfg.num_values());
    for (index, &argument) in arguments.iter().take(MAX_ARGUMENTS).enumerate() {
        sources[argument] = Source::Offset(index as u8);
    }
    let mut decisions = Vec::new();
    let mut escaped = 0u32;
    for &block in flow.order() {
        for (inst, op) in body.ops(block) {
            if let Form::Constant(_) = op.form {
                sources[op.result.unwrap()] = Source::Constant;
                continue;
            }
            let sum = body.as_offset(op);
            match (op.effect, sum.map(|(base, _)| sources[base])) {
                (_, Some(offset @ Source::Offset(_))) => sources[op.result.unwrap()] = offset,
                (Effect::Load | Effect::Store, _) => {
                    let access = body.transfer(inst);
                    if let Source::Offset(index) = sources[access.address] {
                        gains[usize::from(index)].slot += 1;
                    }
                    if let (Source::Offset(index), true) = (sources[access.value], access.writes) {
                        escaped |= 1 << index;
                    }
                }
                (Effect::Bulk, _) => {}
                (effect, _) => {
                    let source = combine(body.operands(func, inst).map(|value| sources[value]));
                    body.for_each_use(func, inst, |value| {
                        if let Source::Offset(index) = sources[value] {
                            escaped |= 1 << index;
                        }
                    });
                    if op.is_indirect()
                        && let Source::Offset(index) = sources[body.operand(op, 0)]
                    {
                        gains[usize::from(index)].function += DIRECT_CALL;
                    }
                    let is_pure = effect == Effect::Pure
                        && !matches!(op.form, Form::Slot(..) | Form::Symbol(_));
                    if let Some(result) = op.only_result().filter(|_| is_pure) {
                        sources[result] = source;
                    }
                    if let (Source::Computed(index), true) =
                        (source, is_pure || effect == Effect::Branch)
                    {
                        gains[usize::from(index)].constant += 1;
                        let is_branch = effect == Effect::Branch && decisions.len() < MAX_DECISIONS;
                        match is_branch.then(|| decision(graph, block, sizes)) {
                            Some(Some(decision)) => decisions.push(decision),
                            // All but one arm go, and the largest may be the one that stays.
                            Some(None) => {
                                let arms = flow
                                    .successors(block)
                                    .map(|edge| behind(flow, flow.target(edge), sizes).1);
                                let (all, largest) = arms
                                    .fold((0, 0), |(all, most), arm| (all + arm, arm.max(most)));
                                gains[usize::from(index)].constant += all - largest * 3 / 4;
                            }
                            None => {}
                        }
                    }
                }
            }
        }
    }
    for (index, gains) in gains.iter_mut().enumerate() {
        gains.slot = if escaped >> index & 1 == 0 { gains.slot } else { gains.slot / 4 };
    }
    (gains, decisions)
}

/// The source of a pure operation on operands with these sources.
fn combine(operands: impl Iterator<Item = Source>) -> Source {
    operands.fold(Source::Constant, |total, next| match (total, next) {
        (total, Source::Constant) => total,
        (Source::Constant, Source::Offset(index) | Source::Computed(index)) => {
            Source::Computed(index)
        }
        (Source::Computed(a), Source::Offset(b) | Source::Computed(b)) if a == b => total,
        _ => Source::Other,
    })
}
