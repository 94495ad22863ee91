//! What each instruction does to memory. Nothing outside this crate reads an opcode as an effect.
//!
//! Instructions are classified by opcode, never by format: `bitcast` shares `atomic_load`'s.

mod callees;

use crate::facts::Behaviour;
use crate::flags::SHIELD_REGION;
use crate::line::{by_opcode, narrow_format};
use crate::{Effect, Environment, Extension, Format, Size, Target, facts};
use callees::Callees;
pub use callees::{CalleeId, bulk_kind};
use cranelift_codegen::ir::{
    AliasRegion, Function, Inst, InstructionData, MemFlagsData, Opcode, Type, Value, types,
};
use cranelift_entity::EntitySet;

/// A load or a store, taken apart.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The address operand.
    pub address: Value,
    /// The constant added to it.
    pub offset: i32,
    /// The value loaded or stored. It is wider than the format if the access extends or truncates.
    pub value: Value,
    /// Whether this is a store.
    pub writes: bool,
    /// What is in memory.
    pub format: Format,
    /// How a load makes its value from that.
    pub extension: Extension,
    /// The flags as written.
    pub flags: MemFlagsData,
}

/// Which memory libcall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BulkKind {
    /// `Memcpy`.
    Copy,
    /// `Memmove`.
    Move,
    /// `Memset`.
    Fill,
    /// `Memcmp`.
    Compare,
}

/// A memory libcall, taken apart.
#[derive(Clone, Copy, Debug)]
pub struct Bulk {
    /// Which one.
    pub kind: BulkKind,
    /// The destination, which is also the result, or the first address to compare.
    pub to: Value,
    /// The source, the byte to fill with, or the second address to compare.
    pub from: Value,
    /// The number of bytes.
    pub size: Size,
}

/// Classifies the instructions of one function.
#[derive(Clone, Default)]
pub struct Effects {
    target: Target,
    callees: Callees,
    any_volatile: bool,
    volatile_accesses: EntitySet<Inst>,
    volatile_regions: EntitySet<AliasRegion>,
    shield: Option<AliasRegion>,
    /// The accesses that were found fenced. An edit may since have come between one and its points.
    pub(crate) fenced: EntitySet<Inst>,
}

impl Effects {
    /// Starts on `func`. The answers stay right as its instructions are edited.
    pub fn compute(&mut self, func: &Function, env: &Environment<'_>) {
        let (module, own) =
            (facts::module_tables(env.module), facts::function_tables(env.function));
        self.target = env.target;
        self.callees.compute(func, &env.target, module, own);
        if module.collects || own.collects {
            self.assume_collector();
        }

        self.volatile_accesses.clear();
        self.volatile_accesses.extend(own.volatile_accesses.iter().copied());
        self.volatile_regions.clear();
        self.volatile_regions.extend(own.volatile_regions.iter().copied());
        if !module.volatile_regions.is_empty() {
            let regions = func.dfg.alias_regions.iter();
            let volatile =
                regions.filter(|(_, data)| module.volatile_regions.contains(&data.user_id));
            self.volatile_regions.extend(volatile.map(|(region, _)| region));
        }
        self.any_volatile = !self.volatile_accesses.is_empty() || !self.volatile_regions.is_empty();
        self.shield = func.dfg.alias_regions.get(SHIELD_REGION);
    }

    /// The machine.
    #[inline]
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether any call of the function may return twice.
    pub fn returns_twice(&self) -> bool {
        self.callees.any_returns_twice()
    }

    /// Whether the function has been through `shield`.
    pub(crate) fn is_shielded(&self) -> bool {
        self.shield.is_some()
    }

    /// Takes in that any call may run a collector, as one may if the function has stack maps.
    pub(crate) fn assume_collector(&mut self) {
        self.callees.assume_collector();
    }

    /// Classifies `inst`, whose opcode is given.
    #[inline(always)]
    pub(crate) fn classify(&self, func: &Function, inst: Inst, opcode: Opcode) -> Effect {
        match self.classify_alone(func, inst, opcode) {
            Effect::Load | Effect::Store if self.is_shielded() && self.is_fenced(func, inst) => {
                Effect::Volatile
            }
            effect => effect,
        }
    }

    /// The same, without regard to the sequence points round it.
    #[inline(always)]
    fn classify_alone(&self, func: &Function, inst: Inst, opcode: Opcode) -> Effect {
        match by_opcode(opcode) {
            Effect::Load | Effect::Store if self.any_volatile && self.is_volatile(func, inst) => {
                Effect::Volatile
            }
            Effect::Call => self.of_call(func, inst),
            effect => effect,
        }
    }

    #[inline(never)]
    fn of_call(&self, func: &Function, call: Inst) -> Effect {
        if self.any_volatile && self.volatile_accesses.contains(call) {
            return Effect::Barrier;
        }
        match func.dfg.insts[call] {
            InstructionData::Call { opcode: Opcode::Call, func_ref, .. }
                if self.callees.bulk(func_ref).is_some()
                    && !is_annotated(func, call)
                    && !self.behaviour(self.callee(func, call)).returns_twice =>
            {
                Effect::Bulk
            }
            _ => Effect::Call,
        }
    }

    #[inline(never)]
    fn is_volatile(&self, func: &Function, inst: Inst) -> bool {
        let region = func.dfg.insts[inst].alias_region(&func.dfg);
        self.volatile_accesses.contains(inst)
            || region.is_some_and(|region| self.volatile_regions.contains(region))
    }

    /// `shield` takes a volatile access out of its region, but leaves it between two points.
    #[inline(never)]
    fn is_fenced(&self, func: &Function, inst: Inst) -> bool {
        let neighbours = [func.layout.prev_inst(inst), func.layout.next_inst(inst)];
        let opcodes = neighbours.map(|at| at.map(|at| func.dfg.insts[at].opcode()));
        self.fenced.contains(inst)
            || (opcodes == [Some(Opcode::SequencePoint); 2]
                && func.dfg.insts[inst].alias_region(&func.dfg) == self.shield)
    }

    /// The region that `flags` confine an access to.
    #[inline]
    pub fn region(&self, flags: MemFlagsData) -> Option<AliasRegion> {
        flags.alias_region().filter(|&region| Some(region) != self.shield)
    }

    /// What is in memory for a load or store of a value of type `ty`, and how a load widens it.
    #[inline]
    pub(crate) fn format(
        &self,
        opcode: Opcode,
        ty: Type,
        flags: MemFlagsData,
    ) -> (Format, Extension) {
        use Opcode::*;
        let (ty, extension) = match opcode {
            Load | Store => (ty, Extension::None),
            _ => narrow_format(opcode),
        };
        let order = match ty {
            types::I8 => self.target.order,
            _ => flags.endianness(self.target.order),
        };
        (Format { ty, order }, extension)
    }

    /// Which libcall an [`Effect::Bulk`] is.
    pub(crate) fn bulk_kind(&self, call: &InstructionData) -> BulkKind {
        let InstructionData::Call { func_ref, .. } = *call else {
            unreachable!("a libcall is a call")
        };
        self.callees.bulk(func_ref).expect("it is a memory libcall")
    }

    /// Where to find what `call` may do.
    #[inline]
    pub(crate) fn callee(&self, func: &Function, call: Inst) -> CalleeId {
        self.callees.find(func, call)
    }

    /// What such a call may do.
    #[inline]
    pub(crate) fn behaviour(&self, callee: CalleeId) -> &Behaviour {
        self.callees.behaviour(callee)
    }
}

/// Whether the runtime has been told something about this call, which must therefore stay.
pub fn is_annotated(func: &Function, call: Inst) -> bool {
    func.dfg.user_stack_map_entries(call).is_some() || func.debug_tags.has(call)
}
