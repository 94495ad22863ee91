//! Where a function keeps its caller's registers. Cranelift tells that only as DWARF.

use anyhow::{Context, Result, bail};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::gimli::write::{self, Address, EndianVec, FrameTable};
use cranelift_codegen::gimli::{
    CfaRule, DebugFrame, LittleEndian, RegisterRule, UnwindContext, UnwindSection,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};

/// A register's number in DWARF, and the offset from the frame pointer of its saved value.
pub(super) type Saved = (u16, i64);

pub(super) fn saved_registers(code: &CompiledCode, isa: &dyn TargetIsa) -> Result<Vec<Saved>> {
    let bytes = frame_table(code, isa)?;
    let mut table = DebugFrame::new(&bytes, LittleEndian);
    table.set_address_size(8);
    // No epilogue is described, so what holds at the last byte holds at every call.
    let (last, mut context) = (u64::from(code.buffer.total_size()) - 1, UnwindContext::new());
    let bases = Default::default();
    let row =
        table.unwind_info_for_address(&bases, &mut context, last, DebugFrame::cie_from_offset)?;
    let &CfaRule::RegisterAndOffset { offset: top, .. } = row.cfa() else {
        bail!("a frame has no fixed top")
    };
    let saved = row.registers().filter_map(|(register, rule)| match rule {
        RegisterRule::Offset(offset) => Some((register.0, top + offset)),
        _ => None,
    });
    Ok(saved.collect())
}

/// A `.debug_frame` section that has the function at address 0.
fn frame_table(code: &CompiledCode, isa: &dyn TargetIsa) -> Result<Vec<u8>> {
    let info = code.create_unwind_info_of_kind(isa, UnwindInfoKind::SystemV)?;
    let Some(UnwindInfo::SystemV(info)) = info else { bail!("a function has no unwind table") };
    let mut table = FrameTable::default();
    let common = table.add_cie(isa.create_systemv_cie().context("the target has no DWARF")?);
    table.add_fde(common, info.to_fde(Address::Constant(0)));
    let mut section = write::DebugFrame(EndianVec::new(LittleEndian));
    table.write_debug_frame(&mut section)?;
    Ok(section.0.into_vec())
}
