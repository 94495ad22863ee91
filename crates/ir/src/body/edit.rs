//! Repeats in the tables what has just been done to the function, and checks that it was.

use super::{Body, Form, Op};
use crate::Effect;
use cranelift_codegen::ir::{Block, Function, Inst, MemFlagsData, Value};

impl Body {
    /// Takes in `inst`, which is new and has been put in the layout.
    pub fn insert(&mut self, func: &Function, inst: Inst) {
        let effect = self.decode_one(func, inst).effect;
        self.counts[effect as usize] += 1;
        self.link(func, inst);
    }

    /// Takes in that `inst` has other operands of the same types.
    #[inline]
    pub fn refresh_operands(&mut self, func: &Function, inst: Inst) {
        let op = &mut self.ops[inst];
        op.set(func.dfg.inst_args(inst), op.form);
    }

    /// Takes in that `inst` has other operands, flags, results or destinations. Its effect stays.
    pub fn refresh(&mut self, func: &Function, inst: Inst) {
        let effect = self[inst].effect;
        self.decode_one(func, inst).effect = effect;
    }

    #[inline(never)]
    fn decode_one(&mut self, func: &Function, inst: Inst) -> &mut Op {
        self.decode(func, inst)
    }

    /// Takes in that `inst` is now another instruction with the same results.
    pub fn overwritten(&mut self, func: &Function, inst: Inst) {
        self.counts[self[inst].effect as usize] -= 1;
        let effect = self.decode_one(func, inst).effect;
        self.counts[effect as usize] += 1;
    }

    /// Takes in that `inst`, if it is a load or a store, has other flags in the same byte order.
    #[inline]
    pub fn set_flags(&mut self, inst: Inst, new: MemFlagsData) {
        if let Form::Transfer { flags, .. } = &mut self.ops[inst].form {
            *flags = new;
        }
    }

    /// Takes in that `inst` has been moved. Its new neighbours must be where the layout has them.
    #[inline]
    pub fn moved(&mut self, func: &Function, inst: Inst) {
        self.unlink(inst);
        self.link(func, inst);
    }

    /// Lists `inst` where the layout has it.
    #[inline]
    fn link(&mut self, func: &Function, inst: Inst) {
        let next = func.layout.next_inst(inst);
        let (block, previous) = match next {
            Some(next) => (self.block(next), self.previous(next)),
            None => (func.layout.inst_block(inst), func.layout.prev_inst(inst)),
        };
        let block = block.expect("it is in the layout");
        let op = &mut self.ops[inst];
        (op.block, op.previous, op.next) = (block.into(), previous.into(), next.into());
        self.join(block, previous, Some(inst));
        self.join(block, Some(inst), next);
    }

    /// Takes `inst` off the list of its block.
    #[inline]
    fn unlink(&mut self, inst: Inst) {
        let Op { block, previous, next, .. } = self[inst];
        self.join(block.expect("it is in a block"), previous.expand(), next.expand());
    }

    /// Forgets `inst`.
    #[inline]
    pub fn remove(&mut self, inst: Inst) {
        self.unlink(inst);
        self.counts[core::mem::take(&mut self.ops[inst]).effect as usize] -= 1;
    }

    /// Makes `old`, which is no alias yet, and all that stand for it, stand for `new`.
    #[inline]
    pub fn redirect(&mut self, old: Value, new: Value) {
        let definition = self.values[new];
        let mut last = old;
        self.values[old] = definition;
        while let Some(alias) = self.next_alias[last].expand() {
            self.values[alias] = definition;
            last = alias;
        }
        self.next_alias[last] =
            core::mem::replace(&mut self.next_alias[definition.stands_for], old.into());
    }

    #[inline]
    fn join(&mut self, block: Block, first: Option<Inst>, second: Option<Inst>) {
        let outline = &mut self.blocks[block];
        *first.map_or(&mut outline.first, |first| &mut self.ops[first].next) = second.into();
        *second.map_or(&mut outline.last, |second| &mut self.ops[second].previous) = first.into();
    }

    /// A block that the tables do not describe as `func` has it, if there is one.
    pub fn find_stale(&self, func: &Function) -> Option<Block> {
        let (dfg, effects) = (&func.dfg, &self.effects);
        let mut fresh = Self { effects: effects.clone(), ..Self::default() };
        fresh.decode_all(func);
        let knows = |value: Value| {
            self.resolve(value) == dfg.resolve_aliases(value)
                && (self.def(value), self.ty(value))
                    == (dfg.value_def(value), dfg.value_type(value))
                && self.home(value) == fresh.home(value)
                && self.producer(value).result == fresh.producer(value).result
        };
        let describes = |inst: Inst| {
            let (ours, theirs) = (self[inst], fresh[inst]);
            // In a shielded function, an edit nearby can change what looks volatile.
            let is_either =
                effects.is_shielded() && [ours.effect, theirs.effect].contains(&Effect::Volatile);
            let effect = if is_either { ours.effect } else { theirs.effect };
            ours == Op { effect, ..theirs }
                && dfg.inst_values(inst).chain(dfg.inst_results(inst).iter().copied()).all(knows)
        };
        let mut counts = self.counts.map(|_| 0);
        for (_, op) in func.layout.blocks().flat_map(|block| self.ops(block)) {
            counts[op.effect as usize] += 1;
        }
        func.layout.blocks().find(|&block| {
            let (outline, layout) = (self.blocks[block], &func.layout);
            (outline.first.expand(), outline.last.expand())
                != (layout.first_inst(block), layout.last_inst(block))
                || counts != self.counts
                || self.param_count(block) != dfg.num_block_params(block)
                || !dfg.block_params(block).iter().copied().all(knows)
                || !layout.block_insts(block).all(describes)
        })
    }
}
