//! Walks the frames of stopped code, to find its stack maps and to throw exceptions.
//!
//! On both architectures a function that makes calls keeps its caller's frame pointer, and then
//! its return address, where its own frame pointer points.

use super::Memory;
use super::registers::Registers;
use super::saved::Saved;
use crate::Compiled;
use crate::line::{Handler, offset};
use cranelift_codegen::ir::{Signature, TrapCode, Type};

/// The bits of a return address that are not a pointer-authentication code.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// A function in a program.
pub(super) struct Placed {
    /// Its offset in the code.
    pub start: u64,
    pub compiled: Compiled,
    pub signature: Signature,
    pub saved: Vec<Saved>,
}

/// All the functions of a program, in order of address.
pub(super) struct Code {
    pub base: u64,
    pub placed: Vec<Placed>,
}

/// A function that waits for a call to return.
struct Frame<'a> {
    function: &'a Placed,
    /// The offset in it to which the call returns.
    return_offset: u32,
    fp: u64,
}

impl Code {
    pub fn address(&self, index: usize) -> u64 {
        self.base + self.placed[index].start
    }

    /// The index of the function that holds `pc`, and the offset in it.
    pub fn locate(&self, pc: u64) -> Option<(usize, u32)> {
        let offset = pc.checked_sub(self.base)?;
        let index = self.placed.partition_point(|placed| placed.start <= offset).checked_sub(1)?;
        let offset = u32::try_from(offset - self.placed[index].start).ok()?;
        (offset < self.placed[index].compiled.code.buffer.total_size()).then_some((index, offset))
    }

    /// The code with which the instruction at `pc` may trap.
    pub fn trap_code(&self, pc: u64) -> Option<TrapCode> {
        let (index, offset) = self.locate(pc)?;
        let traps = self.placed[index].compiled.code.buffer.traps();
        traps.iter().find(|trap| trap.offset == offset).map(|trap| trap.code)
    }

    /// The frames above the one that `fp` points at, innermost first.
    fn callers<'a>(&'a self, memory: &'a Memory, mut fp: u64) -> impl Iterator<Item = Frame<'a>> {
        std::iter::from_fn(move || {
            let return_address = memory.word(fp.checked_add(8)?)? & ADDRESS_BITS;
            let (index, offset) = self.locate(return_address.checked_sub(1)?)?;
            fp = memory.word(fp).filter(|&outer| outer > fp)?;
            Some(Frame { function: &self.placed[index], return_offset: offset + 1, fp })
        })
    }

    /// The type and address of each stack map entry of each call that leads to the frame at `fp`.
    pub fn roots(&self, memory: &Memory, fp: u64) -> Vec<(Type, u64)> {
        let mut roots = Vec::new();
        for Frame { function, return_offset, fp } in self.callers(memory, fp) {
            let maps = function.compiled.code.buffer.user_stack_maps();
            for (_, frame_size, map) in maps.iter().filter(|(at, ..)| *at == return_offset) {
                let sp = fp - u64::from(*frame_size);
                roots.extend(map.entries().map(|(ty, offset)| (ty, sp + u64::from(offset))));
            }
        }
        roots
    }

    /// Unwinds from the frame of the function `stub` to the innermost handler for `tag`, and sets
    /// `registers` to enter it. Gives `None` if there is no handler.
    pub fn unwind(
        &self,
        memory: &Memory,
        registers: &mut Registers,
        stub: usize,
        tag: u32,
    ) -> Option<()> {
        let abi = registers.abi;
        let fp = registers[abi.fp];
        restore_saved(&self.placed[stub], memory, fp, registers)?;
        for frame in self.callers(memory, fp) {
            if let Some((handler, frame_size)) = frame.handler(tag) {
                registers[abi.pc] = self.base + frame.function.start + u64::from(handler);
                registers[abi.fp] = frame.fp;
                registers[abi.sp] = frame.fp - u64::from(frame_size);
                return Some(());
            }
            restore_saved(frame.function, memory, frame.fp, registers)?;
        }
        None
    }
}

impl Frame<'_> {
    /// The offset of the call's handler for `tag`, and the size of the frame.
    fn handler(&self, tag: u32) -> Option<(u32, u32)> {
        let mut sites = self.function.compiled.code.buffer.call_sites();
        let site = sites.find(|site| site.ret_addr == self.return_offset)?;
        let handler = site.exception_handlers.iter().find_map(|handler| match *handler {
            Handler::Tag(caught, place) => (caught.as_u32() == tag).then_some(offset(place)),
            Handler::Default(place) => Some(offset(place)),
            Handler::Context(_) => None,
        });
        handler.zip(site.frame_offset)
    }
}

/// Reloads the registers that `function` saved for its caller, as its epilogue would.
fn restore_saved(
    function: &Placed,
    memory: &Memory,
    fp: u64,
    registers: &mut Registers,
) -> Option<()> {
    for &(number, offset) in &function.saved {
        if let Some(register) = (registers.abi.register)(number.into()) {
            registers[register] = memory.word(fp.checked_add_signed(offset)?)?;
        }
    }
    Some(())
}
