//! Replaces the accesses to promoted pieces, in block order.

use super::pieces::{Part, Pieces};
use super::uses::{Use, Uses};
use crate::context::Context;
use crate::edit::coerce;
use crate::edit::emit::Code;
use crate::edit::variables::Variables;
use cranelift_codegen::ir::Value;
use memssa_ir::Format;
use memssa_ssa::Editor;
use smallvec::SmallVec;

/// Says whether any piece held the address of a slot.
pub fn run(cx: &mut Context<'_>, uses: &Uses, pieces: &Pieces, variables: &mut Variables) -> bool {
    let editor = &mut cx.editor;
    variables.create_params(editor);
    let mut held_addresses = false;
    for parts in pieces.parts.chunk_by(|a, b| a.user == b.user) {
        let Use { inst, start, end, .. } = uses.all[parts[0].user as usize];
        let transfer = editor.body().transfer(inst);
        let (format, ty) = (transfer.format, editor.body().ty(transfer.value));
        let is_inside = |part: &Part| part.format.ty.bytes() > end - start;

        if transfer.writes {
            held_addresses |= editor.oracle().escapes.behind(transfer.value).is_some();
            let value =
                coerce::truncate(&mut Code { editor, before: inst }, transfer.value, ty, format);
            for part in parts {
                let old = is_inside(part).then(|| read(editor, pieces, variables, part));
                let code = &mut Code { editor, before: inst };
                let new = match old {
                    Some(old) => coerce::insert(
                        code,
                        (old, part.format),
                        start - part.start,
                        (value, format),
                    ),
                    None => coerce::extract(code, value, format, part.start - start, part.format),
                };
                variables.define(pieces.mentions[part.mention as usize].version.unwrap(), new);
            }
            editor.remove(inst);
            continue;
        }

        let bytes = if let [part] = parts {
            let whole = read(editor, pieces, variables, part);
            coerce::extract(
                &mut Code { editor, before: inst },
                whole,
                part.format,
                start - part.start,
                format,
            )
        } else {
            let parts = parts.iter().map(|part| {
                (part.start - start, read(editor, pieces, variables, part), part.format)
            });
            let parts: SmallVec<[(u32, Value, Format); 8]> = parts.collect();
            coerce::assemble(&mut Code { editor, before: inst }, format, &parts)
        };
        let value =
            coerce::extend(&mut Code { editor, before: inst }, bytes, transfer.extension, ty);
        editor.replace(inst, &[value]);
    }
    variables.pass_arguments(editor);
    held_addresses
}

#[inline]
fn read(editor: &mut Editor<'_>, pieces: &Pieces, variables: &mut Variables, part: &Part) -> Value {
    let mention = &pieces.mentions[part.mention as usize];
    variables
        .current(mention.version)
        .unwrap_or_else(|| variables.value(editor, part.format.ty, mention.source))
}
