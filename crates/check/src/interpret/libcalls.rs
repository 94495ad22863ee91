//! `Memcpy`, `Memmove`, `Memset` and `Memcmp`. They are accesses and not events, since an optimiser
//! may turn them into loads and stores.

use super::access::{Mode, span};
use super::hints::NO_HINT;
use super::machine::{Machine, Step};
use super::memory::Scope;
use super::trace::{Stop, What};
use cranelift_codegen::ir::{Inst, LibCall, MemFlagsData, types};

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
        let bytes = match routine {
            Memset => vec![second as u8; size as usize],
            _ => self.read_bytes(second, size)?,
        };
        let result = if routine == Memcmp {
            self.read_bytes(first, size)?.cmp(&bytes) as i8 as u128
        } else {
            self.admit_bytes(first, size, Mode::Write)?;
            self.write(first, &bytes)?;
            first.into()
        };
        if self.is_volatile(inst) {
            let values = bytes.into_iter().map(u128::from).collect();
            self.notify(What::Volatile(first), values, &Scope::default())?;
        }
        Ok(Some(result))
    }

    fn admit_bytes(&mut self, address: u64, size: u64, mode: Mode) -> Step {
        match size {
            0 => Ok(()),
            _ => self.admit(address, size, MemFlagsData::new().with_notrap(), mode),
        }
    }

    pub fn read_bytes(&mut self, address: u64, size: u64) -> Step<Vec<u8>> {
        self.admit_bytes(address, size, Mode::Read)?;
        // Whole words first, so that what is invented looks like the fields of a struct.
        for word in span(address, size / 8 * 8).step_by(8) {
            self.read(word, types::I64, &NO_HINT);
        }
        Ok(span(address, size).map(|address| self.settled(address).value).collect())
    }
}
