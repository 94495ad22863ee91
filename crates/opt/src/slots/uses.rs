//! Lists every use of every private slot, as a range of its bytes.

use crate::coerce;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, StackSlot};
use memssa_alias::{BulkKind, Direction, Effect, Extension, Format, Place, Size};
use memssa_core::Graph;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Load(Format),
    Store(Format),
    /// One end of a copy, or a fill, of constant size.
    Bulk,
    /// Anything that needs the bytes to be in memory.
    Pinned,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub inst: Inst,
    pub block: Block,
    pub slot: StackSlot,
    pub start: u32,
    pub end: u32,
    pub role: Role,
}

#[derive(Default)]
pub struct Uses {
    /// In block order.
    pub all: Vec<Use>,
    /// Indexes into `all`, by slot, then by start, then in block order.
    pub sorted: Vec<u32>,
    keys: Vec<u128>,
}

impl Uses {
    /// Says whether any use could be promoted.
    pub fn collect(&mut self, graph: Graph<'_>) -> bool {
        let Graph { func, body, oracle, .. } = graph;
        self.all.clear();
        self.all.reserve(oracle.slots.users().len());
        self.sorted.clear();
        for &inst in oracle.slots.users() {
            // The list is kept up as instructions come, but not as they go.
            let Some(block) = body.block(inst) else { continue };
            match body[inst].effect {
                Effect::Load | Effect::Store => {
                    let transfer = body.transfer(inst);
                    let widens_lanes =
                        transfer.extension != Extension::None && transfer.format.ty.is_vector();
                    let role = match transfer.writes {
                        _ if widens_lanes
                            || !coerce::is_coercible(oracle.target(), transfer.format) =>
                        {
                            Role::Pinned
                        }
                        true => Role::Store(transfer.format),
                        false => Role::Load(transfer.format),
                    };
                    self.add(graph, inst, block, oracle.place_of(&transfer), role);
                }
                effect => {
                    let is_copy =
                        effect == Effect::Bulk && body.bulk(inst).kind != BulkKind::Compare;
                    let role = if is_copy { Role::Bulk } else { Role::Pinned };
                    for direction in [Direction::Read, Direction::Write] {
                        oracle.footprint(func, inst, direction, |at| {
                            self.add(graph, inst, block, at, role)
                        });
                    }
                }
            }
        }
        if self.all.iter().all(|found| found.role == Role::Pinned) {
            return false;
        }
        self.keys.clear();
        let key = |(at, found): (usize, &Use)| {
            u128::from(found.slot.as_u32()) << 64 | u128::from(found.start) << 32 | at as u128
        };
        self.keys.extend(self.all.iter().enumerate().map(key));
        self.keys.sort_unstable();
        self.sorted.extend(self.keys.iter().map(|&key| key as u32));
        true
    }

    #[inline]
    fn add(&mut self, graph: Graph<'_>, inst: Inst, block: Block, place: Place, role: Role) {
        if let Some(Extent { slot, start, end, is_exact }) = extent(graph, &place) {
            let role = if is_exact { role } else { Role::Pinned };
            self.all.push(Use { inst, block, slot, start, end, role });
        }
    }
}

/// The bytes of a private slot that an access may touch.
#[derive(Clone, Copy)]
pub struct Extent {
    pub slot: StackSlot,
    pub start: u32,
    pub end: u32,
    /// It touches exactly those.
    pub is_exact: bool,
}

/// The extent of `place`, if it is in a private slot.
#[inline]
pub fn extent(graph: Graph<'_>, place: &Place) -> Option<Extent> {
    let memssa_alias::Class::Private(slot) = place.class else { return None };
    let size = i64::from(graph.func.sized_stack_slots[slot].size);
    let offsets = graph.oracle.derived(place.address)?.plus(place.offset, place.offset).offsets;
    let Some((least, greatest)) = offsets.filter(|_| place.size != Size::ANYWHERE) else {
        return Some(Extent { slot, start: 0, end: size as u32, is_exact: false });
    };
    let end = place.size.bytes().map_or(i64::MAX, |bytes| i64::from(greatest) + i64::from(bytes));
    let is_exact = least == greatest && least >= 0 && end <= size;
    Some(Extent {
        slot,
        start: i64::from(least).clamp(0, size) as u32,
        end: end.clamp(0, size) as u32,
        is_exact,
    })
}
