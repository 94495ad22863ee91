//! Gives edges their own copies of the blocks that they reach, and then mends SSA form.
//!
//! A value of a copied block now has several definitions. Each such value that is used in another
//! block becomes a [variable](crate::variables), all in one scan at the end, so that the flow graph
//! is rebuilt once however many blocks were copied.

use crate::variables::{Mention, Variables};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_entity::SecondaryMap;
use memssa_alias::{Effect, Map, Raw, Shape, Terms};
use memssa_core::{Editor, Graph};
use smallvec::SmallVec;

/// Mending cannot be allowed to fail, so a block must have room for a parameter for each value.
const MAX_VALUES: usize = 30_000;

/// A definition of a copied value, or an instruction in another block that uses it.
#[derive(Clone, Copy)]
struct Site {
    original: Value,
    block: Block,
    what: What,
}

#[derive(Clone, Copy)]
enum What {
    Defines(Value),
    Uses(Inst),
}

#[derive(Default)]
pub struct Duplicator {
    /// The copies of the last block's values.
    copies: Map<Value, Value>,
    /// For each value that has been copied, its block.
    homes: SecondaryMap<Value, Option<Block>>,
    values: usize,
    has_room: Option<bool>,
    sites: Vec<Site>,
    mentions: Vec<Mention>,
    /// For each site, the index of its mention.
    planned: Vec<(Site, usize)>,
    variables: Variables,
}

/// How many instructions copying `block` adds, not counting constants, if it may be copied and
/// they are at most `limit`. Facts name calls and volatile accesses, so those are never copied.
pub fn cost(graph: Graph<'_>, block: Block, limit: usize, with_effects: bool) -> Option<usize> {
    let Graph { func, oracle, .. } = graph;
    let mut cost = 0;
    for (count, inst) in func.layout.block_insts(block).enumerate() {
        let effect = oracle.effects.of(func, inst);
        let is_allowed = match effect {
            Effect::Pure | Effect::Branch => true,
            Effect::Trap | Effect::Load | Effect::Store => with_effects,
            _ => false,
        };
        cost += usize::from(!func.dfg.inst_args(inst).is_empty());
        if !is_allowed || cost > limit || count > 3 * limit {
            return None;
        }
        // A copy's `can_move` is not checked against its anchor, so that must be an argument.
        let is_argument =
            |&value: &Value| Raw(func).shape(Raw(func).term(value)) == Shape::Argument;
        if effect == Effect::Load
            && oracle.effects.transfer(func, inst).flags.can_move()
            && !func.dfg.inst_args(inst).iter().all(is_argument)
        {
            return None;
        }
    }
    Some(cost)
}

impl Duplicator {
    /// Says whether a few more small blocks may be copied, mending early if that makes room.
    pub fn make_room(&mut self, editor: &mut Editor<'_>) -> bool {
        if self.values > MAX_VALUES {
            self.mend(editor);
        }
        let (dfg, layout) = (&editor.func.dfg, &editor.func.layout);
        *self.has_room.get_or_insert_with(|| {
            // The second return from `setjmp` is an edge that we cannot see, let alone mend.
            !editor.analysis.oracle.effects.returns_twice()
                && layout.blocks().all(|block| dfg.num_block_params(block) <= MAX_VALUES)
        })
    }

    /// Copies the block that successor `index` of `from` reaches.
    pub fn copy(&mut self, editor: &mut Editor<'_>, from: Block, index: usize) -> Block {
        let original =
            memssa_core::branches(editor.func, from)[index].block(&editor.func.dfg.value_lists);
        self.copies.clear();
        let block = editor.clone_block(from, index, &mut self.copies);
        let dfg = &editor.func.dfg;
        let results =
            editor.func.layout.block_insts(original).flat_map(|inst| dfg.inst_results(inst));
        for &value in dfg.block_params(original).iter().chain(results) {
            if self.homes[value].replace(original).is_none() {
                self.values += 1;
                self.sites.push(Site {
                    original: value,
                    block: original,
                    what: What::Defines(value),
                });
            }
            self.sites.push(Site {
                original: value,
                block,
                what: What::Defines(self.copies[&value]),
            });
        }
        block
    }

    /// Points each use of a copied value at the definition that reaches it, and deletes the blocks
    /// that no longer can be reached.
    pub fn mend(&mut self, editor: &mut Editor<'_>) {
        editor.remove_unreachable_blocks();
        if self.values > 0 {
            self.find_uses(editor.graph());
            self.plan(editor);
            self.rewrite(editor);
        }
        self.homes.clear();
        self.sites.clear();
        (self.values, self.has_room) = (0, None);
    }

    fn find_uses(&mut self, graph: Graph<'_>) {
        let Graph { func, flow, .. } = graph;
        self.sites.retain(|site| flow.is_reachable(site.block));
        for &block in flow.order() {
            for inst in func.layout.block_insts(block) {
                let mut visit = |value| {
                    let original = func.dfg.resolve_aliases(value);
                    if self.homes[original].is_some_and(|home| home != block) {
                        self.sites.push(Site { original, block, what: What::Uses(inst) });
                    }
                };
                if func.dfg.insts[inst].opcode().is_branch() {
                    func.dfg.inst_values(inst).for_each(visit);
                } else {
                    func.dfg.inst_args(inst).iter().for_each(|&value| visit(value));
                }
            }
        }
        self.sites.sort_unstable_by_key(|site| (site.original, flow.position(site.block)));
    }

    fn plan(&mut self, editor: &mut Editor<'_>) {
        self.variables.clear();
        self.mentions.clear();
        self.planned.clear();
        for sites in self.sites.chunk_by(|a, b| a.original == b.original) {
            if sites.iter().all(|site| matches!(site.what, What::Defines(_))) {
                continue;
            }
            let first = self.mentions.len();
            for sites in sites.chunk_by(|a, b| a.block == b.block) {
                let defines = matches!(sites[0].what, What::Defines(_));
                self.planned.extend(sites.iter().map(|&site| (site, self.mentions.len())));
                self.mentions.push(Mention::new(sites[0].block, !defines, defines));
            }
            editor.analysis.require_frontiers(editor.func);
            let ty = editor.func.dfg.value_type(sites[0].original);
            self.variables.plan_always_defined(editor, ty, &mut self.mentions[first..]);
        }
    }

    fn rewrite(&mut self, editor: &mut Editor<'_>) {
        self.variables.create_params(editor);
        let mut replacements = Vec::new();
        for &(Site { original, what, .. }, mention) in &self.planned {
            let Mention { source, version, .. } = self.mentions[mention];
            match what {
                What::Defines(value) => self.variables.define(version.unwrap(), value),
                What::Uses(inst) => {
                    let value =
                        self.variables.value(editor, editor.func.dfg.value_type(original), source);
                    replacements.extend((value != original).then_some((inst, original, value)));
                }
            }
        }
        replacements.sort_unstable();
        for replacements in replacements.chunk_by(|a, b| a.0 == b.0) {
            let (dfg, inst) = (&mut editor.func.dfg, replacements[0].0);
            let replace = |value| {
                let found =
                    replacements.binary_search_by_key(&dfg.resolve_aliases(value), |entry| entry.1);
                found.map_or(value, |at| replacements[at].2)
            };
            let operands: SmallVec<[Value; 8]> = dfg.inst_values(inst).map(replace).collect();
            dfg.overwrite_inst_values(inst, operands.into_iter());
        }
        self.variables.pass_arguments(editor);
    }
}
