//! The promises that an access makes in its flags. A recording notes them, and a replay may make
//! no others. Each lasts until the function that made it returns.

use super::access::{Mode, span};
use super::address::Window;
use super::machine::{Machine, Step};
use super::memory::Promise;
use super::trace::Stop;
use cranelift_codegen::ir::MemFlagsData;

/// The `user_id` of the region that `shield` makes, which stands for no region.
const SHIELD_REGION: u32 = 0xffff_fffe;

/// A region's bit in [`Cell::regions`](super::memory::Cell::regions).
fn bit(region: u32) -> u32 {
    1 << (region % u32::BITS)
}

impl Machine<'_> {
    fn region(&self, flags: MemFlagsData) -> Option<u32> {
        let id = self.frame().func.dfg.alias_regions[flags.alias_region()?].user_id;
        Some(id).filter(|&id| id != SHIELD_REGION)
    }

    /// The depth of the call whose numbering of regions is in force.
    fn numbering(&self) -> u8 {
        if self.subject.shares_regions { 0 } else { self.frames.len() as u8 - 1 }
    }

    /// The region in which the current function has put the byte at `address`.
    pub fn region_at(&self, address: u64) -> Option<u32> {
        let (numbering, id) = self.memory.peek(address).promise.region?;
        Some(id).filter(|_| numbering == self.numbering())
    }

    /// Checks an access against the promises in force, and adds its own.
    pub fn hold_to_flags(&mut self, address: u64, size: u64, flags: MemFlagsData) -> Step {
        let (numbering, began) = (self.numbering(), self.frame().began);
        let region = self.region(flags).map(|id| (numbering, id));
        if region.is_none() && !flags.readonly() {
            return Ok(());
        }
        for address in span(address, size) {
            let cell = self.memory.cell(address);
            let old = cell.promise;
            if old.region.zip(region).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1) {
                return Err(Stop::Undefined("two alias regions share a byte"));
            } else if flags.readonly() && flags.can_move() && cell.changed_at > began {
                return Err(Stop::Undefined("a `readonly can_move` load reads changed memory"));
            }
            let new =
                Promise { frozen: old.frozen || flags.readonly(), region: region.or(old.region) };
            cell.promise = new;
            cell.was_frozen |= new.frozen;
            cell.regions |= region.map_or(0, |(_, id)| bit(id));
            if new != old {
                self.frame_mut().overridden.push((address, old));
            }
        }
        Ok(())
    }

    /// Takes back the promises of the current call, which is about to end.
    pub fn release_promises(&mut self) {
        for (address, old) in std::mem::take(&mut self.frame_mut().overridden).into_iter().rev() {
            let promise = &mut self.memory.cell(address).promise;
            promise.frozen = old.frozen;
            if !self.subject.shares_regions {
                promise.region = old.region;
            }
        }
    }

    /// Checks that a replay touches, and promises, no more than its recording did.
    pub fn hold_to_past(&self, address: u64, size: u64, flags: MemFlagsData, mode: Mode) -> Step {
        let Some(past) = self.past.filter(|past| past.stop == Stop::Finished) else {
            return Ok(());
        };
        if Window::of(address).is_slot() {
            return Ok(());
        }
        let region = self.region(flags);
        for address in span(address, size) {
            let cell = past.memory.peek(address);
            if mode == Mode::Write && !cell.written {
                return Err(Stop::Undefined("a byte is written that may be read-only or shared"));
            } else if !cell.read && !cell.written {
                let stop = Stop::Undefined("a byte is read that may be unmapped");
                return Err(if flags.notrap() { stop } else { self.after_a_fault(stop) });
            } else if !past.memory.was_mapped(address, self.epoch) && !self.is_sheltered(address) {
                return Err(Stop::Undefined("an access has crossed a call that may map it"));
            } else if flags.readonly() && !cell.was_frozen {
                return Err(Stop::Undefined("a load is `readonly` with no such promise"));
            } else if region.is_some_and(|id| cell.regions & bit(id) == 0) {
                return Err(Stop::Undefined("an access names a region with no such promise"));
            }
        }
        Ok(())
    }
}
