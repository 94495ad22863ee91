//! Checks the shape of the graph:
//!
//! - the decoded body is what decoding the function again would give;
//! - the flow graph agrees with Cranelift's on edges and dominators;
//! - accesses match the instructions that touch memory one to one, in order, in both directions;
//! - each names the state just before it, which therefore dominates it;
//! - a phi has one input per edge, the last state of that predecessor, and a join with no phi
//!   gets the same state on every edge;
//! - a phi's mask covers every def that it merges.

use super::{Verdict, ensure};
use crate::{Access, Graph, Kind};
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Block;
use memssa_alias::{Direction, Mask};

/// Checks the one analysis that is always current.
pub fn check_body(Graph { func, body, .. }: Graph<'_>) -> Verdict {
    let stale = body.find_stale(func);
    stale.map_or(Ok(()), |block| Err(alloc::format!("the decoded copy of {block} is out of date")))
}

/// Checks everything but clobbers.
pub fn check_structure(graph: Graph<'_>) -> Verdict {
    let Graph { func, flow, ssa, .. } = graph;
    check_body(graph)?;
    let cfg = ControlFlowGraph::with_function(func);
    let dominators = DominatorTree::with_function(func, &cfg);
    let mut edges = 0;
    for block in func.layout.blocks() {
        let is_reachable = dominators.is_reachable(block);
        ensure!(flow.is_reachable(block) == is_reachable, "{block} has the wrong reachability");
        if !is_reachable {
            let is_bare = func.layout.block_insts(block).all(|inst| ssa.access(inst).is_none());
            ensure!(is_bare && ssa.last(block).is_none(), "unreachable {block} has accesses");
            continue;
        }
        ensure!(flow.idom(block) == dominators.idom(block), "{block} has the wrong dominator");
        let targets = flow.successors(block).map(|edge| flow.target(edge));
        ensure!(targets.eq(func.block_successors(block)), "{block} has the wrong edges");
        for edge in flow.successors(block) {
            ensure!(ssa.input(edge) == ssa.exit(block), "an edge from {block} has the wrong input");
        }
        edges += flow.successors(block).len() as isize - flow.predecessors(block).len() as isize;
        check_block(graph, block)?;
    }
    ensure!(edges == 0, "predecessors and successors do not match");
    flow.order().iter().try_for_each(|&block| check_join(graph, block))
}

fn check_block(graph: Graph<'_>, block: Block) -> Verdict {
    let Graph { func, oracle, ssa, .. } = graph;
    let listed: Vec<Access> = ssa.accesses(block).take(ssa.count()).collect();
    let backwards = core::iter::successors(ssa.last(block), |&access| ssa.previous(access));
    ensure!(
        backwards.take(ssa.count()).eq(listed.iter().rev().copied()),
        "the list of {block} is broken"
    );
    ensure!(
        listed.iter().all(|&access| ssa.block(access) == block),
        "{block} lists a stray access"
    );

    let mut listed = listed.into_iter().skip(usize::from(ssa.phi(block).is_some()));
    let mut state = ssa.entry(block);
    for inst in func.layout.block_insts(block) {
        let reads = oracle.mask(inst, Direction::Read);
        let writes = oracle.mask(inst, Direction::Write);
        let Some(access) = ssa.access(inst) else {
            ensure!(reads | writes == Mask::NONE, "{inst} touches memory but has no access");
            continue;
        };
        ensure!(listed.next() == Some(access), "the access of {inst} is out of order");
        let (kind, mask) =
            if writes == Mask::NONE { (Kind::Use, reads) } else { (Kind::Def, writes) };
        ensure!(
            ssa.kind(access) == kind && mask != Mask::NONE,
            "{inst} has the wrong kind of access"
        );
        ensure!(ssa.inst(access) == inst, "the access of {inst} names another instruction");
        ensure!(ssa.mask(access).covers(mask), "the mask of {inst} misses a class");
        ensure!(ssa.reaching(access) == state, "{inst} does not name the state before it");
        if kind == Kind::Def {
            state = access;
        }
    }
    ensure!(listed.next().is_none(), "{block} lists an access with no instruction");
    ensure!(ssa.exit(block) == state, "{block} ends in the wrong state");
    Ok(())
}

fn check_join(graph: Graph<'_>, block: Block) -> Verdict {
    let Graph { flow, ssa, .. } = graph;
    let above = flow.idom(block).map_or(Access::ENTRY, |idom| ssa.exit(idom));
    let phi = ssa.phi(block);
    ensure!(ssa.entry(block) == phi.unwrap_or(above), "{block} starts in the wrong state");
    let mut merged = Vec::new();
    for &edge in flow.predecessors(block) {
        ensure!(flow.target(edge) == block, "{block} lists an edge to another block");
        merged.push(ssa.input(edge));
    }
    let Some(phi) = phi else {
        ensure!(merged.iter().all(|&state| state == above), "{block} merges states but has no phi");
        return Ok(());
    };
    ensure!(ssa.reaching(phi) == above, "the phi of {block} has the wrong reaching state");
    let mut seen = BTreeSet::from([above, phi]);
    while let Some(state) = merged.pop() {
        if !seen.insert(state) {
            continue;
        }
        ensure!(state != Access::ENTRY, "an input of the phi of {block} bypasses its dominator");
        if ssa.kind(state) == Kind::Phi {
            merged.extend(flow.predecessors(ssa.block(state)).iter().map(|&edge| ssa.input(edge)));
        } else {
            ensure!(ssa.mask(phi).covers(ssa.mask(state)), "the phi of {block} misses a class");
            merged.push(ssa.reaching(state));
        }
    }
    Ok(())
}
