//! Runs aarch64 code under qemu-user, which shares the program's memory with this process.

use super::agent::{self, TICK, TICK_SIGNAL};
use super::registers::Registers;
use super::{Cpu, Memory, Stop};
use anyhow::{Context, Result, anyhow};
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

pub(super) const QEMU: &str = "qemu-aarch64";

pub(super) fn is_installed() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| {
        Command::new(QEMU).arg("--version").output().is_ok_and(|output| output.status.success())
    });
    *FOUND
}

/// A qemu process, stopped in the [agent]'s signal handler.
pub(super) struct Emulator {
    process: Child,
    socket: UnixStream,
    /// The address of the `ucontext_t` to which the handler will return.
    context: u64,
    ticks_left: u128,
}

impl Emulator {
    /// Starts qemu on `memory`, which lives in `file` and already holds its code.
    pub fn start(memory: &Memory, file: File) -> Result<Self> {
        let mut executable = tempfile::NamedTempFile::new()?;
        executable.write_all(&agent::executable(memory))?;
        executable.as_file().set_permissions(Permissions::from_mode(0o700))?;
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(QEMU)
            // Every feature, but not the architected cipher for pointers, which is slow to emulate.
            .args(["-cpu", "max,pauth-impdef=on"])
            .arg(executable.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(file)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {QEMU}"))?;
        let mut emulator = Self { process, socket, context: 0, ticks_left: 0 };
        emulator.receive().map_err(|error| emulator.died(&error))?;
        Ok(emulator)
    }

    /// Waits for the next signal, and gives its number.
    fn receive(&mut self) -> io::Result<u64> {
        let mut message = [[0; 8]; 2];
        self.socket.read_exact(message.as_flattened_mut())?;
        self.context = u64::from_le_bytes(message[1]);
        Ok(u64::from_le_bytes(message[0]) & u64::from(u32::MAX))
    }

    fn run_to_signal(&mut self) -> io::Result<Stop> {
        loop {
            self.socket.write_all(&[1])?;
            match self.receive()? {
                TICK_SIGNAL if self.ticks_left == 0 => return Ok(Stop::TimedOut),
                TICK_SIGNAL => self.ticks_left -= 1,
                signal => return Ok(Stop::Signal(signal as i32)),
            }
        }
    }

    fn exchange(&self, memory: &mut Memory, registers: &mut Registers) -> Result<()> {
        let length = 8 * registers.abi.context_words() as u64;
        let bytes = memory.bytes_mut(self.context, length).context("qemu lost its signal stack")?;
        let (chunks, _) = bytes.as_chunks_mut();
        let mut words: Vec<_> = chunks.iter().copied().map(u64::from_le_bytes).collect();
        registers.exchange(&mut words);
        chunks.iter_mut().zip(words).for_each(|(chunk, word)| *chunk = word.to_le_bytes());
        Ok(())
    }

    fn died(&mut self, error: &io::Error) -> anyhow::Error {
        let _ = self.process.kill();
        let said = self.process.stderr.take().and_then(|pipe| io::read_to_string(pipe).ok());
        anyhow!("{QEMU} stopped ({error}): {}", said.unwrap_or_default().trim())
    }
}

impl Cpu for Emulator {
    fn begin(&mut self, _: &Memory, timeout: Duration) -> Result<()> {
        self.ticks_left = timeout.as_micros().div_ceil(TICK.as_micros());
        Ok(())
    }

    fn resume(&mut self, memory: &mut Memory, registers: &mut Registers) -> Result<Stop> {
        self.exchange(memory, registers)?;
        let stop = self.run_to_signal().map_err(|error| self.died(&error))?;
        self.exchange(memory, registers)?;
        Ok(stop)
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
