//! Turns a branch that only chooses a value into a `select`.
//!
//! ```text
//! brif v1, block1(v2), block1(v3)     ==>     jump block1(select v1, v2, v3)
//! ```
//!
//! Either way may pass through a block of cheap pure instructions, which then always run.

use crate::context::{Context, Counter};
use crate::cost::pressure::is_remade;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC};
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, InstructionData, Opcode, Value};
use memssa_ir::{BackEnd, Edge, Form, Op, is_word};
use memssa_ssa::{Editor, Graph};
use smallvec::SmallVec;

/// The most instructions in an arm, with its constants and its jump.
const MAX_ARM: usize = 4;
/// The most that both arms may compute, constants included.
const MAX_EXTRA: usize = 2;

/// Two ways from `head` that meet at once, and differ in one argument.
pub struct Diamond {
    head: Block,
    /// For each successor, the edge that reaches the join: from an arm, or from `head` itself.
    ends: [Edge; 2],
    /// Which parameter of the join is chosen.
    param: usize,
}

impl Diamond {
    pub fn find(graph: Graph<'_>, head: Block) -> Option<Self> {
        let Graph { func, body, flow, .. } = graph;
        let Form::Brif(targets) = body[body.terminator(head)].form else { return None };
        // Only floats can pay on x86-64.
        if body.target().back_end == BackEnd::X64
            && body.producer(condition(graph, head)).opcode != Opcode::Fcmp
        {
            return None;
        }
        let mut ends = flow.successors(head).map(|edge| past_arm(graph, edge).unwrap_or(edge));
        let ends = [ends.next()?, ends.next()?];
        let join = flow.target(ends[0]);
        if join != flow.target(ends[1]) || targets.iter().any(|&to| func.layout.is_cold(to)) {
            return None;
        }
        let passed = |param| ends.map(|edge| argument(graph, edge, param));
        let mut differing =
            (0..body.param_count(join)).filter(|&at| passed(at)[0] != passed(at)[1]);
        let (Some(param), None) = (differing.next(), differing.next()) else { return None };

        let arms = ends.iter().map(|&edge| flow.source(edge)).filter(|&arm| arm != head);
        let operations = arms.flat_map(|arm| body.ops(arm)).filter(|(_, op)| op.has_operands());
        let (tested, values) = (condition(graph, head), passed(param));
        let ty = body.ty(values[0]);
        let constants = values.iter().filter(|&&value| is_remade(body.producer(value)));
        let pays = match body.target().back_end {
            // A conditional move saves nothing here, and a `select` of floats is a branch.
            BackEnd::X64 => as_less_than(graph, tested, values).is_some(),
            BackEnd::Aarch64 => operations.count() + constants.count() <= MAX_EXTRA,
            _ => false,
        };
        let lowers = is_word(body.ty(tested)) && (is_word(ty) || matches!(ty, F32 | F64));
        (pays && lowers).then_some(Self { head, ends, param })
    }

    /// Reads the flow graph as it was when this was found, which other diamonds leave true of it.
    pub fn flatten(&self, cx: &mut Context<'_>) {
        if !cx.log.allow(Counter::Flattened) {
            return;
        }
        let (editor, &Self { head, ends, param }) = (&mut cx.editor, self);
        let (graph, branch) = (editor.graph(), editor.terminator(head));
        let (join, tested) = (graph.flow.target(ends[0]), condition(graph, head));
        let values = ends.map(|edge| argument(graph, edge, param));
        let call = graph.flow.call(graph.func, ends[0]);
        let mut arguments: SmallVec<[BlockArg; 8]> =
            call.args(&graph.func.dfg.value_lists).collect();
        for arm in ends.map(|edge| graph.flow.source(edge)).into_iter().filter(|&arm| arm != head) {
            while editor.body().first(arm) != editor.terminator(arm) {
                editor.move_before(editor.body().first(arm), branch);
            }
        }
        arguments[param] = choose(editor, head, tested, values).into();
        editor.redirect_edge(head, 0, join, &arguments);
        editor.keep_only_edge(head, 0);
    }
}

/// The edge out of the block that `edge` reaches, if that is an arm.
fn past_arm(Graph { body, flow, .. }: Graph<'_>, edge: Edge) -> Option<Edge> {
    let arm = flow.target(edge);
    let is_fit = |op: &Op| op.opcode == Opcode::Jump || is_remade(op) || is_cheap(op);
    let is_arm = body[body.terminator(arm)].opcode == Opcode::Jump
        && flow.predecessors(arm).len() == 1
        && body.param_count(arm) == 0
        && body.ops(arm).enumerate().all(|(count, (_, op))| count < MAX_ARM && is_fit(op));
    flow.successors(arm).next().filter(|_| is_arm)
}

fn is_cheap(op: &Op) -> bool {
    use Opcode::*;
    matches!(op.opcode, Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr)
        || matches!(op.opcode, Uextend | Sextend | Ireduce)
}

fn condition(Graph { body, .. }: Graph<'_>, head: Block) -> Value {
    body.operand(&body[body.terminator(head)], 0)
}

fn argument(Graph { func, body, flow, .. }: Graph<'_>, edge: Edge, param: usize) -> Value {
    body.resolve(flow.argument(func, edge, param).as_value().expect("a branch passes values"))
}

/// The same choice as "if `a < b` then `x` else `y`", if it is between the two floats that it compares.
/// Only in that form does x86-64 make it without a branch.
fn as_less_than(
    Graph { func, body, .. }: Graph<'_>,
    tested: Value,
    [x, y]: [Value; 2],
) -> Option<([Value; 2], [Value; 2])> {
    let InstructionData::FloatCompare { cond, args, .. } =
        func.dfg.insts[body.def(tested).inst()?]
    else {
        return None;
    };
    let [a, b] = args.map(|value| body.resolve(value));
    let forms = [(cond, [x, y]), (cond.complement(), [y, x])];
    let form = forms.into_iter().find_map(|(cond, chosen)| match cond {
        FloatCC::LessThan => Some(([a, b], chosen)),
        FloatCC::GreaterThan => Some(([b, a], chosen)),
        _ => None,
    });
    form.filter(|_| [x, y] == [a, b] || [x, y] == [b, a])
}

fn choose(editor: &mut Editor<'_>, head: Block, tested: Value, values: [Value; 2]) -> Value {
    let branch = editor.terminator(head);
    let (tested, [x, y]) = match as_less_than(editor.graph(), tested, values) {
        Some(([a, b], chosen)) => (editor.ins(branch).fcmp(FloatCC::LessThan, a, b), chosen),
        None => (tested, values),
    };
    editor.ins(branch).select(tested, x, y)
}
