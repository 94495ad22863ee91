//! What the accesses to a slot say about each of its bytes, and the chunks that follow from that.

use crate::edit::chunks::Chunks;
use crate::edit::coerce;
use cranelift_codegen::ir::types;

/// A field starts or ends before this byte.
pub const CUT: u8 = 1;
/// Some field includes both this byte and the one before.
pub const INSIDE: u8 = 2;
/// This byte is in a float.
pub const FLOAT: u8 = 4;
/// This byte stays in memory. Unlike the others, this mark does not flow.
pub const PINNED: u8 = 8;

/// Covers the marked bytes with chunks that cross no cut.
pub fn chunks_of(marks: &[u8], widest: u32) -> Chunks {
    let mut chunks = Chunks::new();
    let mut start = 0;
    while start < marks.len() {
        let run =
            1 + marks[start + 1..].iter().take_while(|&&mark| mark & (CUT | INSIDE) != CUT).count();
        // After an odd field, padding is taken in steps that lead back to a word boundary.
        let size = if run % 8 != 0 && (start + run) % 8 == 0 {
            1 << run.trailing_zeros()
        } else {
            1 << run.ilog2()
        };
        let size = widest.min(size);
        let ty = match (size, marks[start..][..size as usize].iter().all(|mark| mark & FLOAT != 0))
        {
            (16, _) => types::I8X16,
            (8, true) => types::F64,
            (4, true) => types::F32,
            _ => coerce::int_of(size),
        };
        chunks.push((start as u32, ty));
        start += size as usize;
    }
    chunks
}
