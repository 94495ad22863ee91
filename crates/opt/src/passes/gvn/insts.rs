//! Numbering one instruction: operations, tests and calls. Loads and stores are in [`memory`](super::memory).

use super::table::Expr;
use super::{Numberer, Step};
use crate::context::Counter;
use crate::edit::emit::Emit;
use cranelift_codegen::ir::{Block, FuncRef, Inst, InstructionData, Opcode, Value, types};
use memssa_alias::Term;
use memssa_ir::{BulkKind, Effect, Form, Op, flags};
use memssa_ssa::{Access, Graph, Kind};

/// How many callees are compared by name, for frontends that declare one afresh for each call.
const MAX_CALLEES: usize = 32;

impl Numberer<'_> {
    /// Nothing is ever learnt about a constant.
    #[inline]
    fn number_constant(&mut self, inst: Inst, result: Value, bits: u64) {
        let numbering = &mut *self.view.numbering;
        let number = numbering.table.word(self.view.graph.body.ty(result), bits);
        numbering.values[result] = number.into();
        numbering.steps.push(Step::Constant { inst, result, number });
    }

    #[inline(always)]
    pub fn number_inst(&mut self, block: Block, inst: Inst, op: &Op) {
        let (first, step) = match (op.effect, op.result.expand()) {
            (_, Some(result)) if let Form::Constant(bits) = op.form => {
                return self.number_constant(inst, result, bits);
            }
            (Effect::Pure | Effect::Trap, Some(result)) => {
                self.view.numbering.table.has_simplified = false;
                let number = self.number_operation(inst, result);
                if !op.has_more_results {
                    let (number, may_trap) =
                        (self.assign(block, result, number), op.effect == Effect::Trap);
                    return self.view.numbering.steps.push(Step::Operation {
                        inst,
                        result,
                        number,
                        may_trap,
                        is_simpler: self.view.numbering.table.has_simplified,
                    });
                }
                (number, Step::Results(inst, Some(Counter::RedundantValue)))
            }
            (Effect::Load, Some(result)) => {
                let is_constant =
                    matches!(op.form, Form::Transfer { flags, .. } if flags::is_constant(flags));
                let constant = is_constant.then(|| self.number_operation(inst, result)).flatten();
                let (number, content) = if constant.is_none() {
                    self.number_load(inst).unzip()
                } else {
                    (constant, None)
                };
                (number, Step::Load(inst, content.into()))
            }
            (Effect::Store, _) => return self.number_store(inst),
            (Effect::Branch | Effect::Trap, _) if op.has_operands() => {
                return self.number_test(block, inst);
            }
            (Effect::Pure | Effect::Branch | Effect::Trap | Effect::Return, _) => return,
            (effect, _) => {
                let graph @ Graph { ssa, .. } = self.view.graph;
                let number = self.number_call(inst, effect);
                self.view.numbering.steps.extend(op.opcode.is_call().then_some(Step::Call));
                let def = ssa.access(inst).filter(|&access| ssa.kind(access) == Kind::Def);
                if let Some(def) = def {
                    self.force_own_class(def);
                    self.walker.record(graph, &mut self.view, def);
                }
                // A copy or a fill returns its destination, but has more to do than that.
                let may_go = number.is_some() && def.is_none();
                (number, Step::Results(inst, may_go.then_some(Counter::RedundantCall)))
            }
        };
        if let Some(result) = op.result.expand() {
            self.view.numbering.steps.push(step);
            self.assign(block, result, first);
        }
        if op.has_more_results {
            self.number_later_results(block, inst, first);
        }
    }

    /// Gives `value`, which is defined in `block`, its number, or else a class of its own.
    #[inline(always)]
    fn assign(&mut self, block: Block, value: Value, number: Option<Term>) -> Term {
        let number = match number {
            Some(number) => self.view.numbering.predicates.apply(number),
            None => self.view.opaque(value, block),
        };
        self.view.numbering.values[value] = number.into();
        number
    }

    fn number_later_results(&mut self, block: Block, inst: Inst, first: Option<Term>) {
        let Graph { func, body, .. } = self.view.graph;
        for (index, &result) in func.dfg.inst_results(inst).iter().enumerate().skip(1) {
            let table = &mut self.view.numbering.table;
            let term = match first {
                Some(first) => table.intern(
                    Expr::Result(first, index as u16),
                    body.ty(result),
                    table[first].position,
                ),
                None => self.view.opaque(result, block),
            };
            self.view.numbering.values[result] = term.into();
        }
    }

    #[inline(never)]
    fn number_operation(&mut self, inst: Inst, result: Value) -> Option<Term> {
        let term = self.view.evaluate(inst, result, |view, value| view.operand(value))?;
        let super::Numbering { table, predicates, .. } = &*self.view.numbering;
        Some(match table.parts(term) {
            Some((Opcode::Icmp, _)) if table[term].ty == types::I8 => {
                let truth = predicates.truth(table, term).or_else(|| self.implied(term));
                truth.map_or(term, |holds| {
                    self.view.numbering.table.constant(types::I8, holds.into())
                })
            }
            Some((Opcode::Select, [condition, yes, no])) => predicates
                .truth(table, condition)
                .map_or(term, |holds| if holds { yes } else { no }),
            _ => term,
        })
    }

    /// Finds the dead edges of a branch, or whether a conditional trap can fire.
    fn number_test(&mut self, block: Block, inst: Inst) {
        let Graph { body, flow, .. } = self.view.graph;
        let condition = body.operand(&body[inst], 0);
        let tested = self.view.operand(condition);
        let super::Numbering { table, predicates, .. } = &*self.view.numbering;
        // A comparison just before its test has been looked into already.
        let is_fresh = body.def(condition).inst() == body.previous(inst)
            && body.producer(condition).opcode == Opcode::Icmp;
        let truth = || {
            predicates.truth(table, tested).or_else(|| (!is_fresh).then(|| self.implied(tested))?)
        };
        let edges = flow.successors(block);
        let taken = match body[inst].opcode {
            Opcode::Brif => truth().map(|holds| usize::from(!holds)),
            Opcode::BrTable => table
                .int(tested)
                .map(|case| (case as usize).saturating_add(1).min(edges.len()) % edges.len()),
            opcode => {
                let passes_if = opcode == Opcode::Trapz;
                match truth() {
                    Some(holds) if holds == passes_if => {
                        self.view.numbering.steps.push(Step::Idle(inst, Counter::RedundantTrap))
                    }
                    None if self.learns => self.learn(tested, passes_if),
                    _ => {}
                }
                None
            }
        };
        if let Some(taken) = taken {
            let dead_edges = &mut self.view.numbering.dead_edges;
            edges.enumerate().for_each(|(index, edge)| dead_edges[edge] = index != taken);
        }
    }

    /// The number of a call's first result, if it depends only on the arguments and on memory.
    fn number_call(&mut self, call: Inst, effect: Effect) -> Option<Term> {
        let graph @ Graph { func, body, oracle, ssa, .. } = self.view.graph;
        let ty = body.ty(body[call].result.expand()?);
        match effect {
            Effect::Bulk if body.bulk(call).kind == BulkKind::Compare => {}
            Effect::Bulk => return Some(self.view.operand(body.bulk(call).to)),
            Effect::Call if oracle.is_repeatable(call) => {}
            _ => return None,
        }
        let state = match ssa.access(call) {
            Some(access) => self.walker.nearest_to(graph, &mut self.view, access).state(),
            None => Access::ENTRY,
        };
        let mut list = self.view.numbering.states[state].expand()?;
        for &argument in func.dfg.inst_args(call) {
            let argument = self.view.operand(argument);
            list = self.view.numbering.table.pair(list, argument);
        }
        let callee = match func.dfg.insts[call] {
            InstructionData::Call { func_ref, .. } => self.first_reference(func_ref).as_u32(),
            _ => func.dfg.call_signature(call)?.as_u32(),
        };
        Some(self.view.numbering.table.operation(
            func.dfg.insts[call].opcode(),
            ty,
            &[list],
            callee,
        ))
    }

    fn first_reference(&mut self, callee: FuncRef) -> FuncRef {
        let (dfg, seen) = (&self.view.graph.func.dfg, &mut self.view.numbering.callees);
        let identity = |callee: FuncRef| {
            (&dfg.ext_funcs[callee].name, &dfg.signatures[dfg.ext_funcs[callee].signature])
        };
        seen.iter().copied().find(|&other| identity(other) == identity(callee)).unwrap_or_else(
            || {
                if seen.len() < MAX_CALLEES {
                    seen.push(callee);
                }
                callee
            },
        )
    }
}
