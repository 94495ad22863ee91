//! Decides whether an optimised function can be inlined anywhere, and sums it up for the policy.

use super::{gains, policy};
use crate::context::Level;
use alloc::vec::Vec;
use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValueData, Inst, Opcode};
use memssa_ir::facts::{
    Inlinable, Inlining, NAMELESS_NAMESPACE, NameRef, Refusal, function_tables, module_tables,
};
use memssa_ir::flags::SHIELD_REGION;
use memssa_ir::{
    Effect, Environment, Op, exposes_frame, has_stack_limit, hides_a_clobber, reads_context,
};
use memssa_ssa::Graph;
use smallvec::{SmallVec, smallvec};

/// The most instructions in a body that is kept, and in one that a fact asks for.
const MAX_INSTS: [usize; 2] = [400, 10_000];
/// A body up to this size is kept even if it cannot pay, since a later call may force it.
const MAX_SIZE_FOR_FORCING: u32 = 200;
/// How many times that many values and slots it may ever have had, since each copy has a table of them.
const MAX_SHRINKAGE: usize = 16;
/// The largest struct argument that is copied by loads and stores.
const MAX_STRUCT: u32 = 256;
/// What is known of a function whose body may be kept.
#[derive(Clone, Copy)]
pub struct Keeping {
    /// It is the one that was just optimised.
    pub was_just_optimised: bool,
    /// Some fact will ask for it to be inlined.
    pub is_forced: bool,
    /// It may come to call itself.
    pub may_recurse: bool,
    /// The level at which its callers will be optimised.
    pub level: Level,
}

/// The checks that need no analysis.
pub fn screen(func: &Function, env: &Environment<'_>, is_forced: bool) -> Result<(), Refusal> {
    let (facts, dfg) = (function_tables(env.function), &func.dfg);
    let limit = MAX_INSTS[usize::from(is_forced)];
    let mut insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let entities = dfg.num_values() + dfg.num_blocks() + func.sized_stack_slots.len();
    let is_too_large =
        entities > limit * MAX_SHRINKAGE || (dfg.num_insts() > limit && insts.nth(limit).is_some());
    let is_large_struct = |purpose| matches!(purpose, ArgumentPurpose::StructArgument(size) if size > MAX_STRUCT || size % 8 != 0);
    let symbols = func.global_values.values().filter_map(|value| match value {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    let mut names = symbols.chain(dfg.ext_funcs.values().map(|callee| &callee.name));
    let is_lost =
        |name| matches!(NameRef::of(func, name), None | Some(NameRef::User(NAMELESS_NAMESPACE, _)));
    Err(match () {
        _ if facts.inlining == Inlining::Never => "a fact forbids it",
        _ if is_too_large => "its callee was too large to keep",
        _ if func.layout.entry_block().is_none() => "its callee has no body",
        _ if has_stack_limit(func) => "its callee checks a stack limit",
        _ if dfg.alias_regions.contains(SHIELD_REGION) => "its callee had been through `shield`",
        _ if hides_a_clobber(func) => "its callee would keep its caller from being optimised",
        _ if !dfg.dynamic_types.is_empty() => "its callee has dynamic vectors",
        _ if func.sized_stack_slots.values().any(|slot| slot.key.is_some()) => {
            "the runtime finds a slot of its callee by a key"
        }
        _ if func.signature.params.iter().any(|param| is_large_struct(param.purpose)) => {
            "its callee takes a large struct"
        }
        _ if names.any(is_lost) => "a symbol of its callee has no name",
        _ if facts.names_regions() && !module_tables(env.module).has_module_wide_regions => {
            "the facts of its callee name regions of its own"
        }
        _ => return Ok(()),
    })
}

/// Sums up a function that has been [screened](screen). The flow graph and escapes must be current.
pub fn summarise(
    graph: Graph<'_>,
    env: &Environment<'_>,
    how: Keeping,
) -> Result<Inlinable, Refusal> {
    let Graph { func, body, flow, oracle, .. } = graph;
    if body.effects().returns_twice() {
        return Err("a call in its callee may return twice");
    } else if oracle.escapes.relies_on_layout() {
        return Err("its callee relies on the layout of its frame");
    }
    let (mut calls, mut volatile, mut insts) = (Vec::new(), Vec::new(), 0);
    // The size of all the blocks before each position.
    let mut sizes: SmallVec<[u32; 32]> = smallvec![0];
    for &block in flow.order() {
        let mut size = sizes[sizes.len() - 1];
        for (inst, op) in body.ops(block) {
            if exposes_frame(op.opcode)
                || reads_context(op.opcode)
                || op.opcode == Opcode::StackSwitch
            {
                return Err("its callee looks at its frame or its thread");
            } else if body.target().needs_access(op) || body.target().needs_store(body, op) {
                return Err("its callee would keep its caller from being optimised");
            }
            match op.effect {
                Effect::Call => calls.push(inst),
                Effect::Volatile => volatile.push(inst),
                Effect::Barrier if op.opcode.is_call() => {
                    [&mut calls, &mut volatile].into_iter().for_each(|list| list.push(inst))
                }
                _ => {}
            }
            size += size_of(graph, inst, op);
            insts += 1;
        }
        sizes.push(size);
    }
    calls.sort_unstable();
    volatile.sort_unstable();
    let copies = func.signature.params.iter().map(|param| match param.purpose {
        ArgumentPurpose::StructArgument(size) => size,
        _ => 0,
    });
    let copied: u32 = copies.sum();
    let (size, (gains, decisions)) =
        (sizes[sizes.len() - 1] + copied / 4, gains::find(graph, &sizes));
    let most = gains.iter().map(|gains| gains.constant.max(gains.slot).max(gains.function));
    let arms = decisions.iter().flat_map(|decision| &decision.arms);
    let least_growth =
        policy::growth(&func.signature, size, most.chain(arms.map(|arm| arm.1)).sum());
    if size > MAX_SIZE_FOR_FORCING && !how.is_forced && !policy::could_pay(how.level, least_growth)
    {
        return Err("its callee was too large to keep");
    }
    let all = &func.sized_stack_slots;
    let mut slots: Vec<_> = all.keys().filter(|&slot| all[slot].size > 0).collect();
    slots.sort_by_key(|&slot| u32::MAX - all[slot].size);
    let mut facts = env.function.clone();
    if body.has_stack_maps() {
        facts.calls_can_collect();
    }
    let tables = function_tables(env.function);
    // Two callees may put their slots in different regions, which must then be apart.
    let may_tag_slots = module_tables(env.module).has_module_wide_regions
        && !(func.dfg.alias_regions.iter().next().is_none() && calls.is_empty());
    Ok(Inlinable {
        func: func.clone(),
        facts,
        order: flow.order().into(),
        calls,
        volatile,
        shares_slots: !may_tag_slots
            && !tables.all_slots_exposed
            && tables.exposed_slots.is_empty(),
        bulk: insts + slots.len() as u32,
        slots,
        private_slots: all.keys().filter(|&slot| oracle.escapes.is_private(slot)).collect(),
        size,
        frame: all.values().fold(copied, |bytes, slot| bytes.saturating_add(slot.size)),
        gains,
        decisions,
        least_growth,
        wish: tables.inlining,
        has_loop: flow.has_cycles(),
        may_recurse: how.may_recurse,
    })
}

/// About how many machine instructions `op` comes to.
fn size_of(Graph { func, body, flow, .. }: Graph<'_>, inst: Inst, op: &Op) -> u32 {
    let edges = || flow.successors(body.block(inst).expect("it is in a block")).len();
    (match op.opcode {
        Opcode::Ireduce | Opcode::Bitcast | Opcode::Return => 0,
        Opcode::BrTable => 6 + edges() / 2,
        Opcode::Jump => usize::from(body.may_pass_values(op)),
        opcode if opcode.is_call() => 1 + body.operands(func, inst).len(),
        _ => usize::from(op.has_operands() || op.effect != Effect::Pure),
    }) as u32
}
