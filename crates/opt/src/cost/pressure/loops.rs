//! How many registers a loop has to spare, beyond its parameters and the outside values that it uses.

use super::{PerClass, class, held_for, saved_by};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Type, Value};
use cranelift_entity::SecondaryMap;
use memssa_ir::Loop;
use memssa_ssa::{Budget, Graph};

/// The registers that the temporaries of a loop's body need.
const TEMPORARIES: i32 = 3;

#[derive(Default)]
pub struct LoopPressure {
    /// For each loop that has been measured, its spare integer and float registers.
    spare: SecondaryMap<Loop, Option<PerClass>>,
    counted: SecondaryMap<Value, bool>,
    touched: Vec<Value>,
}

impl LoopPressure {
    pub fn clear(&mut self) {
        self.spare.clear();
    }

    /// Whether `this` has a register to spare for a value of type `ty`.
    pub fn has_room(&mut self, graph: Graph<'_>, budget: &Budget, this: Loop, ty: Type) -> bool {
        if self.spare[this].is_none() {
            self.spare[this] = Some(self.measure(graph, budget, this).unwrap_or([0; 2]));
        }
        self.spare[this].is_some_and(|spare| spare[class(ty)] > 0)
    }

    /// Takes such a register for a value that will live all through the loop, if there is one.
    pub fn claim(&mut self, graph: Graph<'_>, budget: &Budget, this: Loop, ty: Type) -> bool {
        let has_room = self.has_room(graph, budget, this, ty);
        self.spare[this].iter_mut().for_each(|spare| spare[class(ty)] -= i32::from(has_room));
        has_room
    }

    fn measure(&mut self, graph: Graph<'_>, budget: &Budget, this: Loop) -> Option<PerClass> {
        let Graph { func, body, flow, oracle, .. } = graph;
        let (dfg, target) = (&func.dfg, oracle.target());
        self.touched.drain(..).for_each(|value| self.counted[value] = false);
        let mut registers = target.registers().map(|count| count.cast_signed() - TEMPORARIES);
        let mut live = [0; 2];
        dfg.block_param_types(flow.header(this)).for_each(|ty| live[class(ty)] += 1);
        for block in flow.blocks(this).filter(|&block| !func.layout.is_cold(block)) {
            if live[0] >= registers[0] && live[1] >= registers[1] {
                return None;
            }
            for (inst, op) in body.ops(block) {
                if !budget.try_spend(1) {
                    return None;
                }
                if op.opcode.is_call() {
                    let saved = saved_by(target, func, inst);
                    registers = [registers[0].min(saved[0]), registers[1].min(saved[1])];
                }
                for value in body.operands(func, inst).filter_map(|value| held_for(body, value)) {
                    if body.home(value).is_some_and(|home| !flow.contains(this, home))
                        && !core::mem::replace(&mut self.counted[value], true)
                    {
                        self.touched.push(value);
                        live[class(body.ty(value))] += 1;
                    }
                }
            }
        }
        Some([registers[0] - live[0], registers[1] - live[1]])
    }
}
