//! Keeps `can_move` true.
//!
//! Cranelift places a `can_move` load wherever its address is available. A pass that replaces the
//! address by an equal value from further up, past the test that made it valid, would let Cranelift
//! lift the load above that test. Rather than have every rewrite remember this, the pipeline notes
//! the *anchor* of each such load before the passes, and afterwards takes the flag off those whose
//! anchor has changed. Until then, a pass that acts on the flag must ask whether it still
//! [holds](Anchors::holds).

use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use memssa_alias::{constant, flags};

/// A longer chain of constant offsets and `can_move` loads counts as having no anchor.
const MAX_STEPS: usize = 8;

/// What holds an address in place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Anchor {
    /// Nothing: it is a constant, a slot or a symbol.
    Everywhere,
    /// A parameter, or the result of an instruction that Cranelift does not move.
    At(Value, Block),
}

#[derive(Default)]
pub struct Anchors(Vec<(Inst, Option<Anchor>)>);

impl Anchors {
    pub fn note(&mut self, func: &Function, loads: &[Inst]) {
        self.0.clear();
        self.0.extend(loads.iter().map(|&load| (load, anchor(func, load))));
        self.0.sort_unstable_by_key(|&(load, _)| load);
    }

    /// Whether `inst`, if it says `can_move`, is still known to be right.
    pub fn holds(&self, func: &Function, inst: Inst) -> bool {
        let noted = self.0.binary_search_by_key(&inst, |&(load, _)| load).ok();
        noted.is_none_or(|at| self.0[at].1.is_some() && self.0[at].1 == anchor(func, inst))
    }

    pub fn pin_changed(&mut self, func: &mut Function) {
        // All are judged before any is pinned, since a pinned load anchors those after it.
        self.0.retain(|&(load, before)| before.is_none() || before != anchor(func, load));
        for &(load, _) in &self.0 {
            let dfg = &mut func.stencil.dfg;
            if let InstructionData::Load { flags: set, .. } = &mut dfg.insts[load] {
                *set = dfg.mem_flags.insert_unchecked(flags::pinned(dfg.mem_flags[*set]));
            }
        }
    }
}

fn anchor(func: &Function, load: Inst) -> Option<Anchor> {
    let dfg = &func.dfg;
    let mut address = *dfg.inst_args(load).first()?;
    for _ in 0..MAX_STEPS {
        let value = dfg.resolve_aliases(address);
        let inst = match dfg.value_def(value) {
            ValueDef::Param(block, _) => return Some(Anchor::At(value, block)),
            def => def.inst()?,
        };
        address = match dfg.insts[inst] {
            InstructionData::Load { arg, flags: set, .. } if dfg.mem_flags[set].can_move() => arg,
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                constant(dfg, b).map(|_| a).or(constant(dfg, a).map(|_| b))?
            }
            ref data if data.opcode().can_load() || data.opcode().is_call() => {
                return Some(Anchor::At(value, func.layout.inst_block(inst)?));
            }
            _ => return dfg.inst_args(inst).is_empty().then_some(Anchor::Everywhere),
        };
    }
    None
}
