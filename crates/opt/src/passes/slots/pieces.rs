//! Cuts each slot into the pieces that become variables.
//!
//! Accesses that overlap form a group. A group that is mostly stored whole is one piece, and its
//! narrower accesses extract or insert. Any other is cut wherever a store starts or ends, so that
//! no store depends on the old value, and its wider loads assemble.
//!
//! A group stays in memory if its pieces and their arguments come to more than the accesses that
//! they replace, and the budget has no room for the difference.

use super::uses::{Role, Use, Uses};
use crate::context::{Context, Counter};
use crate::cost::growth;
use crate::edit::coerce;
use crate::edit::variables::{Mention, Variables};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::types;
use cranelift_entity::EntityRef;
use memssa_ir::{Format, Target};

/// What it takes to cut one more piece out of a value, or to put one in.
const PART: usize = 5 * growth::OPERATION / 2;

/// The bytes of one access that fall in one piece.
#[derive(Clone, Copy)]
pub struct Part {
    /// The index of the access among the uses.
    pub user: u32,
    /// Where the piece starts in the slot, and what it holds.
    pub start: u32,
    pub format: Format,
    /// The index of the piece's mention for the access's block.
    pub mention: u32,
}

#[derive(Default)]
pub struct Pieces {
    /// By use, then by start.
    pub parts: Vec<Part>,
    pub mentions: Vec<Mention>,
    /// Instructions numbered from here on came of splitting, so losing them saves nothing.
    old_insts: usize,
    cuts: Vec<u32>,
    /// The parts of the group in hand, by piece and then in block order.
    group: Vec<(u32, u32)>,
}

impl Pieces {
    /// Plans the variables, and says whether there are any.
    pub fn cut(
        &mut self,
        cx: &mut Context<'_>,
        uses: &Uses,
        old_insts: usize,
        variables: &mut Variables,
    ) -> bool {
        self.old_insts = old_insts;
        self.parts.clear();
        self.parts.reserve(uses.all.len());
        self.mentions.clear();
        self.mentions.reserve(uses.all.len());
        variables.clear();
        let mut rest = &uses.sorted[..];
        while let Some(&first) = rest.first() {
            let Use { slot, start, mut end, .. } = uses.all[first as usize];
            let mut is_pinned = false;
            let overlaps = |&&at: &&u32| {
                let next = &uses.all[at as usize];
                let belongs = at == first || (next.slot == slot && next.start < end);
                if belongs {
                    end = end.max(next.end);
                    is_pinned |= matches!(next.role, Role::Bulk | Role::Pinned);
                }
                belongs
            };
            let (group, later) = rest.split_at(rest.iter().take_while(overlaps).count());
            rest = later;
            if !is_pinned && cx.log.has_room(group.len()) {
                self.plan_group(cx, &uses.all, group, start..end, variables);
            }
        }
        self.parts.sort_unstable_by_key(|part| u64::from(part.user) << 32 | u64::from(part.start));
        !self.parts.is_empty()
    }

    fn plan_group(
        &mut self,
        cx: &mut Context<'_>,
        all: &[Use],
        group: &[u32],
        bytes: Range<u32>,
        variables: &mut Variables,
    ) {
        cx.editor.require_frontiers();
        let target = *cx.editor.target();
        self.choose_cuts(&target, group.iter().map(|&at| &all[at as usize]), bytes);
        self.group.clear();
        for &user in group {
            let Use { start, end, .. } = all[user as usize];
            let first = self.cuts.partition_point(|&cut| cut <= start) - 1;
            let pieces = (first..self.cuts.len()).take_while(|&piece| self.cuts[piece] < end);
            self.group.extend(pieces.map(|piece| (piece as u32, user)));
        }
        if !self.group.is_sorted() {
            self.group.sort_unstable();
        }

        let mut added = PART * (self.group.len() - group.len());
        let removed = growth::ACCESS
            * group.iter().filter(|&&at| all[at as usize].inst.index() < self.old_insts).count();
        let room = cx.editor.budget().room() + removed;
        let (parts, mark) = (self.parts.len(), variables.mark());
        for piece in self.group.chunk_by(|a, b| a.0 == b.0) {
            let (start, end) = (self.cuts[piece[0].0 as usize], self.cuts[piece[0].0 as usize + 1]);
            let users = piece.iter().map(|&(_, user)| (user, &all[user as usize]));
            let format = format_of(&target, users.clone().map(|(_, found)| found), start..end);
            let first = self.mentions.len();
            for (user, found) in users {
                let defines = matches!(found.role, Role::Store(_));
                let reads = !defines || found.start > start || found.end < end;
                match self.mentions[first..].last_mut() {
                    Some(last) if last.block == found.block => last.defines |= defines,
                    _ => self.mentions.push(Mention::new(found.block, reads, defines)),
                }
                self.parts.push(Part {
                    user,
                    start,
                    format,
                    mention: self.mentions.len() as u32 - 1,
                });
            }
            let mentions = &mut self.mentions[first..];
            let Some(arguments) = room
                .checked_sub(added)
                .and_then(|left| variables.plan(&mut cx.editor, format.ty, mentions, left))
            else {
                self.parts.truncate(parts);
                return variables.abandon(mark);
            };
            added += arguments;
        }
        cx.editor.budget().grow(added, removed);
        for found in group.iter().map(|&at| &all[at as usize]) {
            let counter = if let Role::Load(_) = found.role {
                Counter::PromotedLoad
            } else {
                Counter::PromotedStore
            };
            cx.log.allow_at(counter, found.inst);
        }
    }

    fn choose_cuts<'a>(
        &mut self,
        target: &Target,
        group: impl Iterator<Item = &'a Use> + Clone,
        bytes: Range<u32>,
    ) {
        let widest = coerce::widest(target);
        let is_piece_size = |bytes: u32| bytes.is_power_of_two() && bytes <= widest;
        self.cuts.clear();
        self.cuts.extend([bytes.start, bytes.end]);
        let is_whole = |found: &Use| (found.start..found.end) == bytes;
        let stores = group.clone().filter(|found| matches!(found.role, Role::Store(_)));
        let balance: i32 = stores.clone().map(|store| if is_whole(store) { 2 } else { -1 }).sum();
        if balance > 0 || group.clone().all(is_whole) {
            return;
        }
        self.cuts.extend(stores.flat_map(|store| [store.start, store.end]));
        self.cuts.sort_unstable();
        self.cuts.dedup();
        // A load must lie within one piece or be made of whole ones.
        let crosses = |cuts: &[u32], load: &Use| {
            cuts[cuts.partition_point(|&cut| cut <= load.start)] < load.end
        };
        let is_regular =
            |cuts: &[u32]| cuts.windows(2).all(|pair| is_piece_size(pair[1] - pair[0]));
        let is_aligned = |cuts: &[u32], load: &Use| {
            [load.start, load.end].iter().all(|end| cuts.binary_search(end).is_ok())
        };
        if is_regular(&self.cuts)
            && group
                .clone()
                .all(|found| !crosses(&self.cuts, found) || is_aligned(&self.cuts, found))
        {
            return;
        }
        self.cuts.extend(group.flat_map(|found| [found.start, found.end]));
        self.cuts.sort_unstable();
        self.cuts.dedup();
        for at in 1..self.cuts.len() {
            let (mut start, end) = (self.cuts[at - 1], self.cuts[at]);
            while !is_piece_size(end - start) {
                start += widest.min(1 << (end - start).ilog2());
                self.cuts.push(start);
            }
        }
        self.cuts.sort_unstable();
    }
}

/// The format of the first store that is exactly the piece, or else of such a load.
fn format_of<'a>(
    target: &Target,
    users: impl Iterator<Item = &'a Use>,
    bytes: Range<u32>,
) -> Format {
    let ty = if bytes.len() == 16 && target.vectors {
        types::I8X16
    } else {
        coerce::int_of(bytes.len() as u32)
    };
    let mut found = None;
    for user in users.filter(|user| (user.start..user.end) == bytes) {
        match user.role {
            Role::Store(format) => return format,
            Role::Load(format) => found = found.or(Some(format)),
            Role::Bulk | Role::Pinned => {}
        }
    }
    found.unwrap_or(Format { ty, order: target.order })
}
