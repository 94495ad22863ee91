//! The aarch64 Linux executable that qemu runs. Writing it here spares users a cross compiler.
//!
//! It maps the program's memory from descriptor 1, starts a ticking timer and raises a signal.
//! From then on it lives in its signal handler, which sends the signal's number and the address of
//! the `ucontext_t` to descriptor 0, waits for a byte, and returns to whatever registers that
//! context now holds. It exits when descriptor 0 closes.

use super::Memory;
use std::time::Duration;

/// The processor time between two [`TICK_SIGNAL`]s.
pub(super) const TICK: Duration = Duration::from_millis(20);
/// `SIGPROF`.
pub(super) const TICK_SIGNAL: u64 = 27;
/// `SIGILL`, `SIGTRAP`, `SIGBUS`, `SIGFPE`, `SIGSEGV` and the tick.
const SIGNALS: [u64; 6] = [4, 5, 7, 8, 11, TICK_SIGNAL];

const LOAD_ADDRESS: u64 = 0x40_0000;
const HEADER_BYTES: usize = 64 + 56;

// Linux's numbers on aarch64.
const READ: u64 = 63;
const WRITE: u64 = 64;
const EXIT_GROUP: u64 = 94;
const SETITIMER: u64 = 103;
const SIGALTSTACK: u64 = 132;
const RT_SIGACTION: u64 = 134;
const MMAP: u64 = 222;
const MAP_SHARED_FIXED: u64 = 0x11;
const SA_SIGINFO_ONSTACK: u64 = 0x0800_0004;
const ITIMER_PROF: u64 = 2;

/// Gives the bytes of the executable for a program with this memory.
pub(super) fn executable(memory: &Memory) -> Vec<u8> {
    let mut image = Image(vec![0; HEADER_BYTES]);
    let message = image.data(&[0, 0]);
    let handler = image.here();
    image.handler(message);

    let signal_stack = memory.signal_stack();
    let stack = image.data(&[signal_stack.start, 0, signal_stack.end - signal_stack.start]);
    let action = image.data(&[handler, SA_SIGINFO_ONSTACK, 0, u64::MAX]);
    let timer = image.data(&[0, TICK.as_micros() as u64, 0, TICK.as_micros() as u64]);

    let entry = image.here();
    for segment in &memory.segments {
        let (start, length) = (segment.offsets.start, segment.offsets.end - segment.offsets.start);
        let protection = segment.protection as u64;
        image.syscall(MMAP, &[memory.base + start, length, protection, MAP_SHARED_FIXED, 1, start]);
    }
    image.syscall(SIGALTSTACK, &[stack, 0]);
    for signal in SIGNALS {
        image.syscall(RT_SIGACTION, &[signal, action, 0, 8]);
    }
    image.syscall(SETITIMER, &[ITIMER_PROF, timer, 0]);
    image.inst(0); // udf #0
    image.finish(entry)
}

struct Image(Vec<u8>);

impl Image {
    fn here(&self) -> u64 {
        LOAD_ADDRESS + self.0.len() as u64
    }

    fn data(&mut self, words: &[u64]) -> u64 {
        self.0.resize(self.0.len().next_multiple_of(8), 0);
        let address = self.here();
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        address
    }

    fn inst(&mut self, bits: u32) {
        self.0.extend(bits.to_le_bytes());
    }

    fn set(&mut self, register: u32, value: u64) {
        for part in 0..4 {
            let opcode = if part == 0 { 0xd280_0000 } else { 0xf280_0000 }; // movz, movk
            self.inst(
                opcode | part << 21 | u32::from((value >> (16 * part)) as u16) << 5 | register,
            );
        }
    }

    fn syscall(&mut self, number: u64, arguments: &[u64]) {
        (0..).zip(arguments).for_each(|(register, &value)| self.set(register, value));
        self.set(8, number);
        self.inst(0xd400_0001); // svc #0
    }

    fn handler(&mut self, message: u64) {
        self.set(3, message);
        self.inst(0xa900_0860); // stp x0, x2, [x3]
        self.syscall(WRITE, &[0, message, 16]);
        self.syscall(READ, &[0, message, 1]);
        self.inst(0xf100_041f); // cmp x0, #1
        self.inst(0x5400_0041); // b.ne past the return
        self.inst(0xd65f_03c0); // ret
        self.syscall(EXIT_GROUP, &[0]);
    }

    /// Fills in an ELF header and one segment, which is the whole file.
    fn finish(mut self, entry: u64) -> Vec<u8> {
        let size = self.0.len() as u64;
        let header: [u64; HEADER_BYTES / 8] = [
            u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"),
            0,
            2 | 183 << 16 | 1 << 32, // an executable for aarch64, version 1
            entry,
            64, // where the segment's header is
            0,
            64 << 32 | 56 << 48, // the sizes of the two headers
            1,                   // one segment
            1 | 7 << 32,         // loaded; readable, writable and executable
            0,
            LOAD_ADDRESS,
            LOAD_ADDRESS,
            size,
            size,
            1 << 16,
        ];
        self.0.splice(..HEADER_BYTES, header.iter().flat_map(|word| word.to_le_bytes()));
        self.0
    }
}
