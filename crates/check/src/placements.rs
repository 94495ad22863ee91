//! Finds the earliest place where each address with a claim could be computed.

use crate::Map;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlagsData, Value, ValueDef};

/// An address that takes more values than this to compute is tested only where it stands.
const MAX_VALUES: usize = 64;

/// Who may move the code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// A later pass, for which any block parameter holds its users in place.
    Memssa,
    /// Cranelift, which first removes each parameter that only ever gets one value.
    Cranelift,
}

/// A step towards testing a claim.
#[derive(Clone, Copy)]
pub enum Action {
    Compute(Inst),
    /// Gives a parameter the only value that it can have.
    Copy(Value, Value),
    Load(Inst),
    CheckBounds(Value),
}

/// What to try just before each instruction of a function.
#[derive(Default)]
pub struct Placements(Map<Inst, Vec<Action>>);

impl Placements {
    /// What to try before `inst`.
    pub fn before(&self, inst: Inst) -> &[Action] {
        self.0.get(&inst).map_or(&[], Vec::as_slice)
    }

    /// Places the `can_move` loads of `func`, and the `bounded` addresses.
    pub fn new(func: &Function, sight: Sight, bounded: impl IntoIterator<Item = Value>) -> Self {
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let loads = insts.filter(|&inst| movable_flags(func, inst).is_some());
        let mut goals: Vec<_> =
            loads.map(|load| (func.dfg.inst_args(load)[0], Action::Load(load))).collect();
        goals.extend(bounded.into_iter().map(|value| (value, Action::CheckBounds(value))));
        let mut placements = Self::default();
        if goals.is_empty() {
            return placements;
        }
        let planner = Planner::new(func, sight);
        for (address, goal) in goals {
            if matches!(goal, Action::Load(load) if !planner.is_reachable(load)) {
                continue;
            }
            let mut recipe = Recipe::default();
            if let Some(place) = planner.plan(address, &mut recipe) {
                recipe.actions.push(goal);
                placements.0.entry(place).or_default().append(&mut recipe.actions);
            }
        }
        placements
    }
}

/// The flags of `inst`, if it is a load that may run wherever its address is available.
pub fn movable_flags(func: &Function, inst: Inst) -> Option<MemFlagsData> {
    let InstructionData::Load { flags, .. } = func.dfg.insts[inst] else { return None };
    Some(func.dfg.mem_flags[flags]).filter(|flags| flags.can_move() && flags.notrap())
}

/// Whether `inst` gives the same results wherever its operands are available.
fn floats(func: &Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    let acts = opcode.can_store() || opcode.can_trap() || opcode.other_side_effects();
    match opcode.can_load() {
        true => movable_flags(func, inst).is_some_and(|flags| flags.readonly()),
        false => !acts && !opcode.is_call(),
    }
}

/// How to compute one address.
#[derive(Default)]
struct Recipe {
    actions: Vec<Action>,
    /// Each value met so far, with the first instruction before which it could be had.
    places: Map<Value, Inst>,
    visits: usize,
}

struct Planner<'a> {
    func: &'a Function,
    tree: DominatorTree,
    /// What the edges pass for each parameter; `None` for what a `try_call` defines.
    incoming: Map<Value, Vec<Option<Value>>>,
}

impl<'a> Planner<'a> {
    fn new(func: &'a Function, sight: Sight) -> Self {
        let tree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
        let (dfg, mut incoming) = (&func.dfg, Map::<_, Vec<_>>::default());
        let blocks = tree.cfg_postorder().iter().filter(|_| sight == Sight::Cranelift);
        for branch in blocks.filter_map(|&block| func.layout.last_inst(block)) {
            let data = &dfg.insts[branch];
            for edge in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                let params = dfg.block_params(edge.block(&dfg.value_lists));
                for (&param, arg) in params.iter().zip(edge.args(&dfg.value_lists)) {
                    let value = arg.as_value().map(|value| dfg.resolve_aliases(value));
                    incoming.entry(param).or_default().push(value);
                }
            }
        }
        Self { func, tree, incoming }
    }

    fn is_reachable(&self, inst: Inst) -> bool {
        self.func.layout.inst_block(inst).is_some_and(|block| self.tree.is_reachable(block))
    }

    /// Adds `value` to the recipe, and gives the first instruction before which it could be had.
    fn plan(&self, value: Value, recipe: &mut Recipe) -> Option<Inst> {
        let (func, value) = (self.func, self.func.dfg.resolve_aliases(value));
        if let Some(&place) = recipe.places.get(&value) {
            return Some(place);
        } else if recipe.visits == MAX_VALUES {
            return None;
        }
        recipe.visits += 1;
        let place = match (func.dfg.value_def(value), self.only_value(value)) {
            (_, Some(source)) => {
                let place = self.plan(source, recipe)?;
                recipe.actions.push(Action::Copy(value, source));
                place
            }
            (ValueDef::Param(block, _), _) => func.layout.first_inst(block)?,
            (ValueDef::Result(inst, _), _) if floats(func, inst) => {
                let mut latest = func.layout.first_inst(func.layout.entry_block()?)?;
                for &operand in func.dfg.inst_args(inst) {
                    let place = self.plan(operand, recipe)?;
                    if self.tree.dominates(latest, place, &func.layout) {
                        latest = place;
                    }
                }
                recipe.actions.push(Action::Compute(inst));
                latest
            }
            (def, _) => func.layout.next_inst(def.inst()?)?,
        };
        recipe.places.insert(value, place);
        Some(place)
    }

    /// The one value that reaches `param`, directly or through other parameters, if it has one.
    fn only_value(&self, param: Value) -> Option<Value> {
        let (mut met, mut next, mut only) = (vec![param], 0, None);
        while let Some(value) = met.get(next) {
            next += 1;
            for &argument in self.incoming.get(value)? {
                let argument = argument?;
                if !self.incoming.contains_key(&argument) {
                    if *only.get_or_insert(argument) != argument {
                        return None;
                    }
                } else if !met.contains(&argument) {
                    met.push(argument);
                }
            }
        }
        only
    }
}
