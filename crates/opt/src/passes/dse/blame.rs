//! Finds what overwrites a dead store, for its remark.

use crate::context::{Context, Note};
use cranelift_codegen::ir::Inst;
use memssa_alias::{Alias, Direction};
use memssa_ir::Effect;
use memssa_ssa::{Graph, RawView, Walker};

const MAX_INSTS: usize = 1000;

/// Notes the first write to the bytes of `store` on one path from it. Any path has one, unless
/// the bytes die with the frame.
pub fn note_overwriter(cx: &mut Context<'_>, store: Inst) {
    cx.editor.require_escapes();
    let graph @ Graph { func, body, flow, oracle, .. } = cx.editor.graph();
    let (mut walker, view) = (Walker::default(), &mut RawView(graph));
    walker.clear();
    let stored = walker.locate(graph, view, &oracle.place_of(&body.transfer(store)));
    let after = |&inst: &Inst| {
        func.layout.next_inst(inst).or_else(|| {
            let edge = flow.successors(body.block(inst)?).next()?;
            func.layout.first_inst(flow.target(edge))
        })
    };
    let overwrites = |&inst: &Inst| {
        let mut overlaps = false;
        oracle.footprint(inst, Direction::Write, |place| {
            let written = walker.locate(graph, view, &place);
            let alias = walker.addresses.alias(oracle, &stored, &written);
            overlaps |= matches!(alias, Alias::Must | Alias::Overlap(_));
        });
        overlaps && matches!(body[inst].effect, Effect::Store | Effect::Bulk)
    };
    if let Some(by) = core::iter::successors(after(&store), after).take(MAX_INSTS).find(overwrites)
    {
        cx.log.note(store, Note::Overwritten(by));
    }
}
