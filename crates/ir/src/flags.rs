//! Reading and making memory flags.

use crate::line::with_claims;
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

/// What a rewrite does to an access, as far as the claims in its flags go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It touches the same bytes on the same runs, at another place or with its address computed
    /// in another way.
    Moved,
    /// It touches, on the same runs, bytes that it and others like it touched in other widths.
    Regrouped,
    /// It may run where the original did not, or touch other bytes.
    Speculated,
}

/// What is left of `flags` after a change. A claim belongs to the place where it was made, so one
/// that is not named here goes. The trap code stays: the pass has shown that it adds no fault.
pub fn surviving(flags: MemFlagsData, change: Change) -> MemFlagsData {
    let mut kept = MemFlagsData::new().with_trap_code(flags.trap_code());
    if let Some(order) = flags.explicit_endianness() {
        kept.set_endianness(order);
    }
    if matches!(change, Change::Moved | Change::Regrouped) {
        kept = kept.with_alias_region(flags.alias_region());
    }
    let is_same_access = change == Change::Moved;
    with_claims(kept, is_same_access && flags.aligned(), is_same_access && flags.readonly())
}

/// What is left of the flags of a load that goes where its `can_move` lets it. That says nothing of
/// its region on other paths.
pub fn relocated(flags: MemFlagsData) -> MemFlagsData {
    flags.with_alias_region(None)
}

/// What is left of the flags of an inlined access, which is now in `region`. `readonly` and
/// `can_move` speak of one call, and not of the caller's whole run.
pub fn inlined(flags: MemFlagsData, region: Option<AliasRegion>) -> MemFlagsData {
    with_claims(surviving(flags, Change::Speculated), flags.aligned(), false)
        .with_alias_region(region)
}

/// The flags of a new, untagged access in native byte order.
pub fn plain(may_fault: bool) -> MemFlagsData {
    MemFlagsData::new().with_trap_code(may_fault.then_some(TrapCode::HEAP_OUT_OF_BOUNDS))
}

/// The flags of a `bitcast` that acts like a store and a load in `order`.
pub fn bitcast(order: Endianness) -> MemFlagsData {
    MemFlagsData::new().with_endianness(order)
}
