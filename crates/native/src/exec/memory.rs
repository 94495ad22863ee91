//! The address space of a program: a window of 8 GiB, in which a few segments are mapped.
//!
//! The gaps are not reserved, since a limit on the address space would count them. They stay empty
//! because the windows lie far from where the kernel places mappings of its own accord.

use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;

/// The size of each data symbol.
pub const SYMBOL_BYTES: u64 = 4096;
/// The size of the heap, and of the largest page on either architecture.
pub const HEAP_BYTES: u64 = 1 << 16;

const MIB: u64 = 1 << 20;
// Offsets from the start of the window. The gap below the stack catches large frames, the
// symbols are within reach of the code's relative addresses, and the gap above the heap catches
// any 32-bit index.
const STACK: Range<u64> = 256 * MIB..264 * MIB;
const SIGNAL_STACK: Range<u64> = 265 * MIB..266 * MIB;
const CODE: Range<u64> = 267 * MIB..395 * MIB;
const SYMBOLS: Range<u64> = 396 * MIB..1020 * MIB;
const HEAP: Range<u64> = 1024 * MIB..1024 * MIB + HEAP_BYTES;
const FAR_HEAP: Range<u64> = 5120 * MIB - HEAP_BYTES..5120 * MIB + HEAP_BYTES;
const WINDOW_BYTES: u64 = 8192 * MIB;
/// Where the windows are.
const WINDOWS: Range<u64> = 1 << 37..1 << 46;

/// Where an emulated program finds its memory.
const EMULATED_BASE: u64 = 1 << 36;

/// A mapped range of offsets.
pub(super) struct Segment {
    pub offsets: Range<u64>,
    /// The `PROT_` bits with which the program sees it.
    pub protection: i32,
}

/// A program's memory. Addresses are those that its code uses; they are also valid pointers if
/// the code runs in this process.
pub struct Memory {
    mapping: *mut u8,
    pub(super) base: u64,
    /// The code, and then the segments of data.
    pub(super) segments: [Segment; 6],
}

impl Memory {
    /// Maps zeroed memory, in `shared` if an emulator will map it too.
    pub(super) fn new(code_bytes: u64, symbols: u64, shared: Option<&File>) -> Result<Self> {
        let part = |whole: Range<u64>, bytes: u64| {
            let end = whole.start + bytes.max(1).next_multiple_of(HEAP_BYTES);
            ensure!(end <= whole.end, "the program is too large to run");
            Ok(whole.start..end)
        };
        let data = |offsets| Segment { offsets, protection: libc::PROT_READ | libc::PROT_WRITE };
        let segments = [
            Segment {
                offsets: part(CODE, code_bytes)?,
                protection: libc::PROT_READ | libc::PROT_EXEC,
            },
            data(part(SYMBOLS, symbols * SYMBOL_BYTES)?),
            data(STACK),
            data(SIGNAL_STACK),
            data(HEAP),
            data(FAR_HEAP),
        ];
        if let Some(file) = shared {
            file.set_len(FAR_HEAP.end)?;
        }
        for window in WINDOWS.step_by(WINDOW_BYTES as usize) {
            let mapping = ptr::with_exposed_provenance_mut(window as usize);
            if map_all(mapping, &segments, shared).context("cannot map a program's memory")? {
                let base = shared.map_or(window, |_| EMULATED_BASE);
                return Ok(Self { mapping, base, segments });
            }
        }
        bail!("there is no room for a program's memory")
    }

    /// Copies the code in, once, and makes it read-only.
    pub(super) fn install(&mut self, code: &[u8]) -> Result<()> {
        let segment = &self.segments[0];
        assert!(code.len() as u64 <= segment.offsets.end - CODE.start);
        // SAFETY: the segment is large enough, and writable until the lines below.
        unsafe { self.mapping.add(CODE.start as usize).copy_from(code.as_ptr(), code.len()) };
        let runs_here = self.base == self.mapping.addr() as u64;
        self.protect(segment, if runs_here { segment.protection } else { libc::PROT_READ })
    }

    fn protect(&self, segment: &Segment, protection: i32) -> Result<()> {
        // SAFETY: every segment is a mapping of our own.
        match unsafe { libc::mprotect(segment.start(self.mapping), segment.bytes(), protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).context("cannot map a program's memory"),
        }
    }

    fn addresses(&self, offsets: Range<u64>) -> Range<u64> {
        self.base + offsets.start..self.base + offsets.end
    }

    pub(super) fn code(&self) -> u64 {
        self.base + CODE.start
    }

    pub(super) fn symbol(&self, index: u64) -> u64 {
        self.base + SYMBOLS.start + index * SYMBOL_BYTES
    }

    pub(super) fn signal_stack(&self) -> Range<u64> {
        self.addresses(SIGNAL_STACK)
    }

    /// The stack on which the code runs.
    pub fn stack(&self) -> Range<u64> {
        self.addresses(STACK)
    }

    /// Memory for pointer arguments. Nothing is mapped just below it, nor above it up to
    /// [`Memory::far_heap`].
    pub fn heap(&self) -> Range<u64> {
        self.addresses(HEAP)
    }

    /// The memory on either side of the address 4 GiB above the start of the heap.
    pub fn far_heap(&self) -> Range<u64> {
        self.addresses(FAR_HEAP)
    }

    /// Where we see `length` bytes at `address`, if they are all in one segment of data.
    fn find(&self, address: u64, length: u64) -> Option<*mut u8> {
        let start = address.checked_sub(self.base)?;
        let end = start.checked_add(length)?;
        let inside =
            |Segment { offsets, .. }: &Segment| offsets.start <= start && end <= offsets.end;
        self.segments[1..].iter().any(inside).then(|| self.mapping.wrapping_add(start as usize))
    }

    /// The bytes at `address`, if they are mapped.
    pub fn bytes(&self, address: u64, length: u64) -> Option<&[u8]> {
        let start = self.find(address, length)?;
        // SAFETY: the bytes are mapped, and the code runs only while `self` is borrowed mutably.
        Some(unsafe { std::slice::from_raw_parts(start, length as usize) })
    }

    /// The bytes at `address`, if they are mapped.
    pub fn bytes_mut(&mut self, address: u64, length: u64) -> Option<&mut [u8]> {
        let start = self.find(address, length)?;
        // SAFETY: as in `bytes`, and every segment of data is writable.
        Some(unsafe { std::slice::from_raw_parts_mut(start, length as usize) })
    }

    /// The 64-bit word at `address`, if it is mapped.
    pub fn word(&self, address: u64) -> Option<u64> {
        self.bytes(address, 8)?.try_into().ok().map(u64::from_le_bytes)
    }

    /// Copies `bytes` to `address`, if it is mapped.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        self.bytes_mut(address, bytes.len() as u64).map(|place| place.copy_from_slice(bytes))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // The first goes last, since it keeps others out of the window.
        self.segments.iter().rev().for_each(|segment| segment.unmap(segment.start(self.mapping)));
    }
}

/// Maps each of `segments` at its place in `window`, or none of them if a place is taken.
fn map_all(window: *mut u8, segments: &[Segment], shared: Option<&File>) -> io::Result<bool> {
    for (index, segment) in segments.iter().enumerate() {
        let outcome = segment.map(window, shared);
        if !matches!(outcome, Ok(true)) {
            segments[..index].iter().rev().for_each(|done| done.unmap(done.start(window)));
            return outcome;
        }
    }
    Ok(true)
}

impl Segment {
    fn start(&self, window: *mut u8) -> *mut libc::c_void {
        window.wrapping_add(self.offsets.start as usize).cast()
    }

    fn bytes(&self) -> usize {
        (self.offsets.end - self.offsets.start) as usize
    }

    fn map(&self, window: *mut u8, shared: Option<&File>) -> io::Result<bool> {
        let (flags, descriptor, offset) = match shared {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd(), self.offsets.start as libc::off_t),
            None => (libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0),
        };
        let (wanted, protection) = (self.start(window), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the address is only a hint, so the mapping replaces no other.
        let got =
            unsafe { libc::mmap(wanted, self.bytes(), protection, flags, descriptor, offset) };
        if got == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        } else if got != wanted {
            self.unmap(got);
        }
        Ok(got == wanted)
    }

    fn unmap(&self, start: *mut libc::c_void) {
        // SAFETY: it was mapped there, and no slice of it outlives its `Memory`.
        unsafe { libc::munmap(start, self.bytes()) };
    }
}
