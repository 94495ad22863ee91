//! Lists every use of every private slot, as a range of its bytes.

use crate::edit::coerce;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, StackSlot};
use memssa_alias::{Direction, Extent, Place};
use memssa_ir::{BulkKind, Effect, Extension, Format};
use memssa_ssa::Graph;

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
        let Graph { body, oracle, .. } = graph;
        self.all.clear();
        self.all.reserve(oracle.escapes.users().len());
        self.sorted.clear();
        for &inst in oracle.escapes.users() {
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
                        oracle.footprint(inst, direction, |at| {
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
        if let Some(Extent { slot, start, end, is_exact }) = graph.oracle.extent(&place) {
            let role = if is_exact { role } else { Role::Pinned };
            self.all.push(Use { inst, block, slot, start, end, role });
        }
    }
}
