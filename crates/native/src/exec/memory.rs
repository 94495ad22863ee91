//! The address space of a program: one reservation, of which a few segments are mapped.

use anyhow::{Context, Result, ensure};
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
// Offsets from the start of the reservation. The gap below the stack catches large frames, the
// symbols are within reach of the code's relative addresses, and the gap above the heap catches
// any 32-bit index.
const STACK: Range<u64> = 256 * MIB..264 * MIB;
const SIGNAL_STACK: Range<u64> = 265 * MIB..266 * MIB;
const CODE: Range<u64> = 267 * MIB..395 * MIB;
const SYMBOLS: Range<u64> = 396 * MIB..1020 * MIB;
const HEAP: Range<u64> = 1024 * MIB..1024 * MIB + HEAP_BYTES;
const FAR_HEAP: Range<u64> = 5120 * MIB - HEAP_BYTES..5120 * MIB + HEAP_BYTES;
const RESERVED: u64 = 5121 * MIB;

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
        let (flags, descriptor) = match shared {
            Some(file) => file.set_len(RESERVED).map(|()| (libc::MAP_SHARED, file.as_raw_fd()))?,
            None => (libc::MAP_PRIVATE | libc::MAP_ANON, -1),
        };
        // SAFETY: a mapping at an address of the kernel's choice disturbs nothing.
        let mapping = unsafe {
            libc::mmap(ptr::null_mut(), RESERVED as usize, libc::PROT_NONE, flags, descriptor, 0)
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error()).context("cannot reserve a program's memory");
        }
        let base = shared.map_or(mapping.expose_provenance() as u64, |_| EMULATED_BASE);
        let memory = Self { mapping: mapping.cast(), base, segments };
        for segment in &memory.segments {
            memory.protect(segment, libc::PROT_READ | libc::PROT_WRITE)?;
        }
        Ok(memory)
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

    fn protect(&self, Segment { offsets, .. }: &Segment, protection: i32) -> Result<()> {
        let start = self.mapping.wrapping_add(offsets.start as usize).cast();
        // SAFETY: every segment lies inside our own reservation.
        match unsafe { libc::mprotect(start, (offsets.end - offsets.start) as usize, protection) } {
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
        // SAFETY: the reservation is ours, and no slice of it outlives `self`.
        unsafe { libc::munmap(self.mapping.cast(), RESERVED as usize) };
    }
}
