//! Replaces a memory libcall of constant size by loads and stores.
//!
//! All the loads come before any store, so the two ends may overlap. A libcall faults on bad
//! memory, and so must its replacement: the first and last chunk at each end may trap, unless they
//! are inside a slot. They go first, and a libcall this small spans at most two pages, so the
//! chunks between them cannot fault. As with the libcall, a fault may leave a partial result.

use crate::edit::emit::{Code, Emit};
use crate::edit::{coerce, libcalls};
use cranelift_codegen::ir::{Inst, Type, Value};
use memssa_ir::{BulkKind, Format, flags};
use memssa_ssa::Editor;
use smallvec::SmallVec;

/// Offsets and types that between them cover the bytes, in order. They may overlap.
pub type Chunks = SmallVec<[(u32, Type); 16]>;

/// The slots must have been scanned since `call` got its operands.
pub fn expand(editor: &mut Editor<'_>, call: Inst, chunks: &[(u32, Type)]) {
    let oracle = editor.oracle();
    let bulk = editor.body().bulk(call);
    let may_fault =
        [bulk.from, bulk.to].map(|at| !oracle.is_in_bounds(&oracle.place(at, 0, bulk.size)));
    let order = oracle.target().order;
    let last = chunks.len().saturating_sub(1);
    let sequence =
        || (0..chunks.len()).map(|at| [0, last].get(at).copied().unwrap_or(at.saturating_sub(1)));
    let flags = |end: usize, at: usize| flags::plain(may_fault[end] && (at == 0 || at == last));

    let mut values = SmallVec::<[Value; 16]>::new();
    for at in sequence() {
        let (offset, ty) = chunks[at];
        values.push(if bulk.kind == BulkKind::Fill {
            let byte = editor.body().ty(bulk.from);
            let known = editor.body().constant(bulk.from);
            let code = &mut Code { editor, before: call };
            match known {
                Some(byte) => code.constant(ty, u128::from(byte as u8) * (u128::MAX / 0xff)),
                None => coerce::repeat(code, bulk.from, byte, Format { ty, order }),
            }
        } else {
            editor.load(call, ty, flags(0, at), (bulk.from, offset as i32))
        });
    }
    for (at, value) in sequence().zip(values) {
        editor.store(call, flags(1, at), value, (bulk.to, chunks[at].0 as i32));
    }
    libcalls::remove(editor, call);
}
