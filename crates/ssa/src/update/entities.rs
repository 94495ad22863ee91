//! Changing what a function declares: its slots, its constants and its sets of flags.

use super::Editor;
use cranelift_codegen::ir::{
    AliasRegion, Constant, ConstantData, ConstantPool, DataFlowGraph, Inst, InstructionData,
    MemFlags, MemFlagsData, StackSlot, StackSlotData,
};
use cranelift_entity::EntityRef;
use memssa_ir::{Map, flags};

const FEW_FLAGS: usize = 8;

impl Editor<'_> {
    /// Declares a slot.
    pub fn create_slot(&mut self, data: StackSlotData) -> StackSlot {
        self.func.create_sized_stack_slot(data)
    }

    /// Gives a slot that nothing uses no size. Cranelift has no way to delete one.
    pub fn shrink_slot(&mut self, slot: StackSlot) {
        let data = &mut self.func.sized_stack_slots[slot];
        (data.size, data.align_shift) = (0, 0);
    }

    /// Aligns `slot` to at least two to the power of `shift`.
    pub fn align_slot(&mut self, slot: StackSlot, shift: u8) {
        let data = &mut self.func.sized_stack_slots[slot];
        data.align_shift = data.align_shift.max(shift);
    }

    /// The handle of a vector's or an `f128`'s bytes.
    pub fn intern_constant(&mut self, bytes: ConstantData) -> Constant {
        self.func.dfg.constants.insert(bytes)
    }

    /// Numbers the constants from zero. Text may leave gaps, and the pool then panics once so many
    /// are added, by us or by Cranelift's mid-end, that its length is a number in use.
    pub fn renumber_constants(&mut self) {
        let dfg = &mut self.func.dfg;
        let last = dfg.constants.iter().last();
        if last.is_none_or(|(handle, _)| handle.index() < dfg.constants.len()) {
            return;
        }
        let old = core::mem::replace(&mut dfg.constants, ConstantPool::new());
        let new: Map<_, _> =
            old.iter().map(|(&old, bytes)| (old, dfg.constants.insert(bytes.clone()))).collect();
        for inst in (0..dfg.num_insts()).map(Inst::new) {
            if let InstructionData::UnaryConst { constant_handle, .. } = &mut dfg.insts[inst] {
                *constant_handle = new.get(constant_handle).copied().unwrap_or(*constant_handle);
            }
        }
    }

    /// The handle of a set of flags, unless Cranelift has no room for another.
    pub fn intern_flags(&mut self, flags: MemFlagsData) -> Option<MemFlags> {
        // Most functions have a few sets, and comparing those is quicker than Cranelift's hashing.
        let sets = &mut self.func.dfg.mem_flags;
        let mut first = (0..FEW_FLAGS).map(MemFlags::new).take_while(|&set| sets.is_valid(set));
        first.find(|&set| sets[set] == flags).or_else(|| sets.insert(flags).ok())
    }

    /// Gives a load or store other flags, in the same byte order. There must be room for them.
    pub fn set_flags(&mut self, access: Inst, flags: MemFlagsData) {
        let handle = self.intern_flags(flags).expect("there is room for them");
        self.set_interned_flags(access, handle);
    }

    /// The same for any access, and flags that have a handle.
    #[inline]
    pub fn set_interned_flags(&mut self, access: Inst, new: MemFlags) {
        let dfg = &mut self.func.dfg;
        match &mut dfg.insts[access] {
            InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. } => {
                *flags = new
            }
            atomic => *atomic.memflags_mut().expect("an access has flags") = new,
        }
        self.analysis.body.set_flags(access, dfg.mem_flags[new]);
    }

    /// Declares the region that `shield` gives every access.
    pub fn declare_shield_region(&mut self) -> AliasRegion {
        flags::shield_region(&mut self.func.dfg)
    }

    /// Where to make an instruction that will then be [inserted](Self::insert_like), or never used.
    pub fn make_with<T>(&mut self, make: impl FnOnce(&mut DataFlowGraph) -> T) -> T {
        make(&mut self.func.dfg)
    }
}
