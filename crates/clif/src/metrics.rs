//! Counts of what is left in a function, for `; expect:` lines and for `memssa compare`.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use cranelift_codegen::traversals::Dfs;
use memssa_ir::call_graph::components;
use memssa_ir::text::is_memory_libcall;

/// Which instructions to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Plain and extending loads, but not atomic ones.
    Loads,
    /// Plain and truncating stores, but not atomic ones.
    Stores,
    /// Calls to `Memcpy`, `Memmove`, `Memset` and `Memcmp`.
    Libcalls,
    /// One opcode.
    Opcode(Opcode),
}

/// Where to count them. Unreachable blocks never count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Everywhere.
    Function,
    /// The blocks that are on a cycle.
    Loops,
    /// The worst path that follows no back edge.
    Path,
}

/// How many instructions of this kind `func` has in `scope`.
pub fn count(func: &Function, kind: Kind, scope: Scope) -> u64 {
    let is_wanted = |&inst: &Inst| {
        let opcode = func.dfg.insts[inst].opcode();
        match kind {
            Kind::Loads => opcode.format() == InstructionFormat::Load,
            Kind::Stores => opcode.format() == InstructionFormat::Store,
            Kind::Libcalls => is_memory_libcall(func, inst),
            Kind::Opcode(only) => opcode == only,
        }
    };
    let in_block = |block| func.layout.block_insts(block).filter(is_wanted).count() as u64;
    let postorder: Vec<_> = Dfs::new().post_order_iter(func).collect();
    match scope {
        Scope::Function => postorder.into_iter().map(in_block).sum(),
        Scope::Loops => on_cycles(func, &postorder).into_iter().map(in_block).sum(),
        Scope::Path => {
            // The target of a back edge comes later in postorder, and so still counts for nothing.
            let cfg = ControlFlowGraph::with_function(func);
            let mut worst = SecondaryMap::<Block, u64>::new();
            for &block in &postorder {
                let onward = cfg.succ_iter(block).map(|next| worst[next]).max().unwrap_or(0);
                worst[block] = in_block(block) + onward;
            }
            postorder.last().map_or(0, |&entry| worst[entry])
        }
    }
}

fn on_cycles(func: &Function, reachable: &[Block]) -> Vec<Block> {
    let cfg = ControlFlowGraph::with_function(func);
    let mut successors = vec![Vec::new(); func.dfg.num_blocks()];
    for &block in reachable {
        successors[block.index()].extend(cfg.succ_iter(block).map(Block::index));
    }
    let is_cycle = |nodes: &Vec<usize>| nodes.len() > 1 || successors[nodes[0]].contains(&nodes[0]);
    components(&successors).into_iter().filter(is_cycle).flatten().map(Block::new).collect()
}

/// Whether the function returns something, and every value that it returns is a constant.
pub fn returns_constant(func: &Function) -> bool {
    use Opcode::*;
    let ends = Dfs::new()
        .pre_order_iter(func)
        .filter_map(|b| func.layout.last_inst(b))
        .collect::<Vec<_>>();
    let returns = ends.into_iter().filter(|&inst| func.dfg.insts[inst].opcode() == Return);
    let mut values = returns.flat_map(|inst| func.dfg.inst_args(inst)).peekable();
    values.peek().is_some()
        && values.all(|&value| {
            let opcode = func.dfg.value_def(value).inst().map(|inst| func.dfg.insts[inst].opcode());
            matches!(opcode, Some(Iconst | F16const | F32const | F64const | F128const | Vconst))
        })
}
