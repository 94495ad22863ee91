//! Gives edges their own copies of the blocks that they reach, and then mends SSA form.
//!
//! A value of a copied block now has several definitions. Each such value that is used in another
//! block becomes a [variable](super::variables), all in one scan at the end, so that the flow graph
//! is rebuilt once however many blocks were copied.

use crate::cost::growth;
use crate::edit::variables::{Mention, Variables};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use memssa_ir::{Effect, Map};
use memssa_ssa::{Editor, Graph};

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
    homes: SecondaryMap<Value, PackedOption<Block>>,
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
    let Graph { body, oracle, .. } = graph;
    let mut cost = 0;
    for (count, (_, op)) in body.ops(block).enumerate() {
        let is_allowed = match op.effect {
            // The copies of a value meet in a parameter.
            _ if oracle.target().needs_users(body, op) => false,
            _ if op.result.expand().is_some_and(|result| body.ty(result).is_dynamic_vector()) => {
                false
            }
            Effect::Pure | Effect::Branch => true,
            Effect::Trap | Effect::Load | Effect::Store => with_effects,
            _ => false,
        };
        cost += usize::from(op.has_operands());
        if !is_allowed || cost > limit || count > 3 * limit {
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
        if editor.budget().room() == 0 {
            return false;
        }
        let (body, layout) = (editor.body(), &editor.func().layout);
        *self.has_room.get_or_insert_with(|| {
            layout.blocks().all(|block| body.param_count(block) <= MAX_VALUES)
        })
    }

    /// Copies the block that successor `index` of `from` reaches, and pays for the copy.
    pub fn copy(&mut self, editor: &mut Editor<'_>, from: Block, index: usize) -> Block {
        let original =
            memssa_ir::branches(editor.func(), from)[index].block(&editor.func().dfg.value_lists);
        self.copies.clear();
        let block = editor.clone_block(from, index, &mut self.copies);
        let operations = editor.body().ops(block).filter(|(_, op)| op.has_operands()).count();
        editor.budget().grow(operations * growth::OPERATION, 0);
        let dfg = &editor.func().dfg;
        let results =
            editor.func().layout.block_insts(original).flat_map(|inst| dfg.inst_results(inst));
        for &value in dfg.block_params(original).iter().chain(results) {
            if core::mem::replace(&mut self.homes[value], original.into()).is_none() {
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

    /// The copy of `value`, which the block that was copied last defines.
    pub fn copy_of(&self, value: Value) -> Value {
        self.copies[&value]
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
        let Graph { func, body, flow, .. } = graph;
        self.sites.retain(|site| flow.is_reachable(site.block));
        for &block in flow.order() {
            for (inst, _) in body.ops(block) {
                body.for_each_use(func, inst, |original| {
                    if self.homes[original].expand().is_some_and(|home| home != block) {
                        self.sites.push(Site { original, block, what: What::Uses(inst) });
                    }
                });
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
            editor.require_frontiers();
            let ty = editor.func().dfg.value_type(sites[0].original);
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
                    let value = self.variables.value(
                        editor,
                        editor.func().dfg.value_type(original),
                        source,
                    );
                    replacements.extend((value != original).then_some((inst, original, value)));
                }
            }
        }
        replacements.sort_unstable();
        for replacements in replacements.chunk_by(|a, b| a.0 == b.0) {
            editor.map_uses(replacements[0].0, |value| {
                let found = replacements.binary_search_by_key(&value, |entry| entry.1);
                found.map_or(value, |at| replacements[at].2)
            });
        }
        self.variables.pass_arguments(editor);
    }
}
