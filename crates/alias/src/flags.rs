//! Reading and making memory flags. A flag that Cranelift adds later must be handled here.

use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, DataFlowGraph, Endianness, MemFlagsData, TrapCode,
};

/// The `user_id` of the region that `shield` gives every access. It says nothing about aliasing.
pub const SHIELD_REGION: u32 = 0xffff_fffe;

/// Declares the region of `shield`.
pub fn shield_region(dfg: &mut DataFlowGraph) -> AliasRegion {
    dfg.alias_regions
        .insert(AliasRegionData { user_id: SHIELD_REGION, description: "memssa".into() })
}

/// Whether a load may run wherever its address is available, and always gives the same value.
#[inline]
pub fn is_constant(flags: MemFlagsData) -> bool {
    flags.readonly() && can_speculate(flags)
}

/// Whether a load may run wherever its address is available.
#[inline]
pub fn can_speculate(flags: MemFlagsData) -> bool {
    flags.notrap() && flags.can_move()
}

/// `flags` without what holds only of the original access at its own position and width:
/// `aligned`, `readonly` and `can_move`.
pub fn portable(flags: MemFlagsData) -> MemFlagsData {
    let kept = MemFlagsData::new()
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region());
    flags.explicit_endianness().map_or(kept, |order| kept.with_endianness(order))
}

/// `flags` without `can_move`.
pub fn pinned(flags: MemFlagsData) -> MemFlagsData {
    let mut kept = portable(flags);
    if flags.aligned() {
        kept.set_aligned();
    }
    if flags.readonly() {
        kept.set_readonly();
    }
    kept
}

/// The flags of a new, untagged access in native byte order.
pub fn plain(may_fault: bool) -> MemFlagsData {
    MemFlagsData::new().with_trap_code(may_fault.then_some(TrapCode::HEAP_OUT_OF_BOUNDS))
}

/// The flags of a `bitcast` that acts like a store and a load in `order`.
pub fn bitcast(order: Endianness) -> MemFlagsData {
    MemFlagsData::new().with_endianness(order)
}
