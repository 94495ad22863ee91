//! Counts the machine instructions that move registers to and from the frame.

use crate::Compiled;
use anyhow::Result;
use cranelift_codegen::isa::TargetIsa;

impl Compiled {
    /// How many instructions use the frame outside its slots: spills and reloads, with the saving
    /// of registers and the passing of arguments there. Cranelift itself keeps no count.
    pub fn spills(&self, isa: &dyn TargetIsa) -> Result<u64> {
        let Some(layout) = self.code.buffer.frame_layout() else { return Ok(0) };
        // The slots lie side by side.
        let slots = self.func.sized_stack_slots.iter().map(|(slot, data)| {
            let start = u64::from(layout.stackslots[slot].offset);
            start..start + u64::from(data.size)
        });
        let slots = slots.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let listing = self.disassemble(isa)?;
        Ok(listing.lines().filter_map(frame_offset).filter(|at| !slots.contains(at)).count() as u64)
    }
}

/// How far above the stack pointer the instruction on this line reads or writes, if it does. One
/// that moves the pointer as well, or indexes from it, is put beyond every slot.
fn frame_offset(line: &str) -> Option<u64> {
    let number = |text: &str| match text {
        "" => Some(0),
        _ => u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok(),
    };
    if let Some((before, _)) = line.split_once("(%rsp)") {
        let is_address = line.trim_start().starts_with("lea");
        return number(before.rsplit([' ', '*']).next()?).filter(|_| !is_address);
    }
    let (offset, after) = line.split_once("[sp")?.1.split_once(']')?;
    let moves_pointer = after.starts_with(['!', ',']);
    let offset = number(offset.trim_start_matches([',', ' ', '#'])).filter(|_| !moves_pointer);
    // Every frame has its record, which is no spill.
    (!line.contains("x29, x30")).then_some(offset.unwrap_or(u64::MAX))
}
