//! `gvn`: optimistic global value numbering of values and memory states, driven by clobber queries.
//!
//! ```text
//! store v1, v0                     store v1, v0
//! store v2, v0+8           ==>     store v2, v0+8
//! v3 = load.i32 v0                 v3 -> v1
//! ```
//!
//! **Numbers.** A number is an interned expression over other numbers ([`table`]), so equal numbers
//! mean equal values wherever both are defined. A memory state's number is its congruence class.
//! A load's number is what its clobber stored, or else its location under its clobber's class
//! ([`memory`]). The walker sees addresses as numbers and only live edges ([`view`]), so each
//! discovery sharpens the queries after it. Representatives are chosen only at the end
//! ([`eliminate`]), by dominance.
//!
//! **Optimism.** Blocks are numbered in order ([`blocks`]). Values and states start in TOP, and a
//! block is dead until an edge to it is live. At a loop header we [`assume`] the best: the back
//! edges are dead, the parameters keep their entry values, and memory is unchanged. A trial pass
//! over the outermost loop weakens whatever it contradicts and is undone, so all that depended on
//! the old classes is numbered again.
//!
//! **Soundness.** A trial that weakens nothing has proved its assumptions by induction on the
//! iterations. Only then does the final pass use them.
//!
//! **Termination and cost.** Assumptions only weaken, and after [`assume::MAX_TRIALS`] trials a
//! loop assumes nothing. So code outside loops is visited once, and code inside at most six times,
//! however deep the nest. A visit is constant work and at most a few budgeted queries.

mod assume;
mod blocks;
mod conditions;
mod eliminate;
mod insts;
mod memory;
mod predicates;
mod rules;
mod simplify;
mod table;
#[cfg(test)]
mod tests;
mod verify;
mod view;

use crate::context::{Context, Counter, Survey};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, FuncRef, Inst, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_alias::Term;
use memssa_ir::Edge;
use memssa_ssa::print::Notes;
use memssa_ssa::{Access, Graph, Kind, Walker};
use view::NumberedView;

/// Something for elimination to look at. The steps are in order, and cover only reached blocks.
#[derive(Clone, Copy)]
enum Step {
    Enter(Block),
    /// A call, across which few registers keep their values.
    Call,
    /// An `iconst`.
    Constant {
        inst: Inst,
        result: Value,
        number: Term,
    },
    /// Another instruction with one result, which may go if that is available.
    Operation {
        inst: Inst,
        result: Value,
        number: Term,
        may_trap: bool,
        /// A rule has made its number, which is then the better way to compute it.
        is_simpler: bool,
    },
    /// A load, and its bytes before any extension.
    Load(Inst, PackedOption<Term>),
    /// Any other instruction with results, and whether it may go if they are available.
    Results(Inst, Option<Counter>),
    /// A store or a conditional trap that does nothing.
    Idle(Inst, Counter),
}

/// The result of numbering, so far.
#[derive(Default)]
struct Numbering {
    table: table::Table,
    predicates: predicates::Predicates,
    assumptions: assume::Assumptions,
    /// The number of each value. None is TOP: this pass has not reached it.
    values: SecondaryMap<Value, PackedOption<Term>>,
    /// The class of each memory state, likewise.
    states: SecondaryMap<Access, PackedOption<Term>>,
    /// The first state in each memory class.
    leaders: SecondaryMap<Term, PackedOption<Access>>,
    /// The stores that change nothing.
    idle: SecondaryMap<Access, bool>,
    reached: SecondaryMap<Block, bool>,
    dead_edges: SecondaryMap<Edge, bool>,
    steps: Vec<Step>,
    /// One reference to each callee that has been numbered.
    callees: Vec<FuncRef>,
    /// The numbers passed to the block being merged, a row per live edge.
    arguments: Vec<Term>,
}

/// A pass in progress.
struct Numberer<'a> {
    view: NumberedView<'a>,
    walker: &'a mut Walker,
    /// Whether branches teach anything. What they teach must not reach a Spectre guard.
    learns: bool,
}

#[derive(Default)]
pub struct Gvn {
    numbering: Numbering,
    eliminator: eliminate::Eliminator,
}

impl Gvn {
    pub fn run(&mut self, cx: &mut Context<'_>) {
        cx.editor.require_ssa();
        let (graph, walker) = cx.editor.split();
        let mut numberer = self.numbering.start(graph, walker, !cx.survey.has_spectre_guards);
        numberer.number_function();
        if cx.self_checks {
            cx.log.failure = numberer.check().err();
        }
        self.eliminator.run(cx, &self.numbering);
        cx.editor.split().1.clear();
    }
}

impl Numbering {
    fn start<'a>(
        &'a mut self,
        graph: Graph<'a>,
        walker: &'a mut Walker,
        learns: bool,
    ) -> Numberer<'a> {
        walker.clear();
        self.table.target = *graph.oracle.target();
        self.table.clear(graph.func.dfg.num_values(), graph.ssa.count());
        self.assumptions.clear();
        self.callees.clear();
        Numberer { view: NumberedView { graph, numbering: self }, walker, learns }
    }
}

/// Numbers a function, and notes the value numbers and memory classes for the printer.
pub fn annotate(graph: Graph<'_>, walker: &mut Walker, notes: &mut Notes) {
    let mut survey = Survey::default();
    survey.take(graph.oracle);
    let learns = !survey.has_spectre_guards;
    let mut numbering = Numbering::default();
    numbering.start(graph, walker, learns).number_function();
    walker.clear();
    let dfg = &graph.func.dfg;
    // Numbers are shown in the order of the text, so that they do not depend on the trials.
    let mut names = SecondaryMap::<Term, usize>::new();
    let mut count = 0;
    for block in graph.func.layout.blocks() {
        let results = graph.func.layout.block_insts(block).flat_map(|inst| dfg.inst_results(inst));
        for &value in dfg.block_params(block).iter().chain(results) {
            notes.numbers[value] = Some(match numbering.values[value].expand() {
                None => "TOP".into(),
                Some(number) => match numbering.table.int(number) {
                    Some(bits) => format!("constant {bits}"),
                    None => {
                        if names[number] == 0 {
                            count += 1;
                            names[number] = count;
                        }
                        format!("#{}", names[number])
                    }
                },
            });
        }
        for state in graph.ssa.accesses(block).filter(|&access| graph.ssa.kind(access) != Kind::Use)
        {
            let leader = numbering.states[state]
                .expand()
                .and_then(|class| numbering.leaders[class].expand());
            notes.leaders[state] = leader.filter(|&leader| leader != state);
        }
    }
}
