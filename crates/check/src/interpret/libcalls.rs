//! `Memcpy`, `Memmove`, `Memset` and `Memcmp`. They are accesses and not events, since an optimiser
//! may turn them into loads and stores.

use super::access::{Mode, span};
use super::address::Window;
use super::hints::NO_HINT;
use super::invent::World;
use super::machine::{Machine, Step};
use super::memory::Scope;
use super::trace::{Stop, What};
use cranelift_codegen::ir::{Inst, LibCall, MemFlagsData, TrapCode, types};

impl Machine<'_> {
    /// Runs `routine` and gives its result, or `None` if it is not one of the four.
    pub fn libcall(&mut self, inst: Inst, routine: LibCall, args: &[u128]) -> Step<Option<u128>> {
        use LibCall::{Memcmp, Memcpy, Memmove, Memset};
        let (Memcpy | Memmove | Memset | Memcmp, &[first, second, size]) = (routine, args) else {
            return Ok(None);
        };
        let (first, second, size) = (first as u64, second as u64, size as u64);
        self.spend(size / 4)?;
        if routine == Memcpy && first != second && first.abs_diff(second) < size {
            return Err(Stop::Undefined("the two sides of a `Memcpy` overlap"));
        }
        let ends = if routine == Memset { [first; 2] } else { [first, second] };
        if ends.iter().any(|start| start.checked_add(size).is_none()) {
            return Err(
                self.after_a_fault(Stop::Undefined("a libcall wraps round the address space"))
            );
        }
        // Native code would not survive a fault in the C library, nor would a caller's promise.
        let may_fault = self.world == World::Open
            && !self.frames.iter().any(|f| f.must_return)
            && !self.never_traps();
        // A recording meets its fault here, and a replay wherever it touches that page.
        let trap = Some(TrapCode::HEAP_OUT_OF_BOUNDS).filter(|_| may_fault && self.past.is_some());
        let is_garbage = |address| {
            let cell = self.memory.peek(address);
            cell.is_garbage || (Window::of(address).is_slot() && !cell.is_written())
        };
        let tracks_garbage = routine != Memset && self.past.is_none() && self.world == World::Open;
        let garbage: Vec<u64> =
            (0..size).filter(|&offset| tracks_garbage && is_garbage(second + offset)).collect();
        if may_fault && self.past.is_none() && size > 0 {
            let sides = [(first, routine != Memcmp), (second, false)];
            self.meet_fault(&sides[..if routine == Memset { 1 } else { 2 }], size, &garbage)?;
        }
        if routine == Memcmp {
            [first, second].into_iter().try_for_each(|side| self.refuse_garbage(side, size))?;
        }
        let spoils_more = routine != Memcmp && self.would_spoil_more(first, size);
        let blame = |stop| match stop {
            Stop::Finished if spoils_more => Stop::Diverged(
                "a libcall faults, and may write bytes that the input's fault left alone".into(),
            ),
            stop => stop,
        };
        let bytes = match routine {
            Memset => vec![second as u8; size as usize],
            _ => self.read_bytes(second, size, trap).map_err(blame)?,
        };
        let result = if routine == Memcmp {
            self.read_bytes(first, size, trap)?.cmp(&bytes) as i8 as u128
        } else {
            self.admit_bytes(first, size, trap, Mode::Write).map_err(blame)?;
            self.write(first, &bytes)?;
            self.memory.has_garbage |= !garbage.is_empty();
            garbage
                .into_iter()
                .for_each(|offset| self.memory.cell(first + offset).is_garbage = true);
            first.into()
        };
        if self.is_volatile(inst) {
            self.refuse_garbage(first, size)?;
            let values = bytes.into_iter().map(u128::from).collect();
            self.notify(What::Volatile(first), values, &Scope::default())?;
        }
        Ok(Some(result))
    }

    /// Decides whether a libcall faults on one of its `sides`, each an address and whether it is
    /// written. If so, it may have touched any of their other bytes first.
    fn meet_fault(&mut self, sides: &[(u64, bool)], size: u64, garbage: &[u64]) -> Step {
        sides.iter().try_for_each(|&(address, _)| self.hold_to_object(address, size))?;
        let mut faults = false;
        for &(address, writes) in sides.iter().filter(|side| !Window::of(side.0).is_slot()) {
            // Real pages are so large that a range has no hole between its ends.
            for end in [0, size - 1] {
                // Garbage need not be copied, so its place need not be writable.
                let mode = if writes && !garbage.contains(&end) { Mode::Write } else { Mode::Read };
                faults = faults
                    || self.faults(address.wrapping_add(end), 1, MemFlagsData::new(), mode)?;
            }
        }
        if !faults {
            return Ok(());
        }
        for &(address, writes) in sides {
            for byte in span(address, size) {
                self.memory.page(byte).note_mapped(self.epoch);
                let cell = self.memory.cell(byte);
                (cell.read, cell.written) = (true, cell.written || writes);
            }
            if writes {
                self.spoilt = address..address.saturating_add(size);
            }
        }
        self.finish(What::Trap(TrapCode::HEAP_OUT_OF_BOUNDS), Vec::new())
    }

    /// Whether the recording ended in a libcall's fault, which did not spoil all of these bytes.
    fn would_spoil_more(&self, address: u64, size: u64) -> bool {
        let is_inside = self.spoilt.start <= address && address + size <= self.spoilt.end;
        self.past.is_some()
            && !self.spoilt.is_empty()
            && !Window::of(address).is_slot()
            && !is_inside
    }

    /// A libcall that faults may leave that to a later one, which the recording never reached. So a
    /// replay of such a run ends quietly where it would otherwise `stop` in an access that may trap,
    /// or that is outside its object.
    pub fn after_a_fault(&self, stop: Stop) -> Stop {
        if self.past.is_some() && !self.spoilt.is_empty() { Stop::Finished } else { stop }
    }

    /// Stops a `notrap` access that the recording never reached. If that ended in a libcall's fault,
    /// stores may yet take the fault over, so the replay stops only at its next event.
    pub fn unless_fault_follows(&mut self, stop: Stop) -> Step {
        if self.past.is_none() || self.spoilt.is_empty() {
            return Err(stop);
        }
        self.postponed.get_or_insert(stop);
        Ok(())
    }

    fn admit_bytes(&mut self, address: u64, size: u64, trap: Option<TrapCode>, mode: Mode) -> Step {
        match size {
            0 => Ok(()),
            _ => self.admit(address, size, MemFlagsData::new().with_trap_code(trap), mode),
        }
    }

    pub fn read_bytes(&mut self, address: u64, size: u64, trap: Option<TrapCode>) -> Step<Vec<u8>> {
        self.admit_bytes(address, size, trap, Mode::Read)?;
        // Whole words first, so that what is invented looks like the fields of a struct.
        for word in span(address, size / 8 * 8).step_by(8) {
            self.read(word, types::I64, &NO_HINT);
        }
        Ok(span(address, size).map(|address| self.settled(address).value).collect())
    }
}
