//! Removes a store of what was loaded from the same bytes, once the stores between the two have gone.

use crate::context::{Context, Counter};
use cranelift_codegen::ir::{Inst, Opcode};
use memssa_ir::{Body, Effect, Transfer};
use memssa_ssa::{Graph, RawView};

/// The load whose bytes `store` puts back.
#[inline]
pub fn source(body: &Body, store: &Transfer) -> Option<Inst> {
    let load = body
        .def(store.value)
        .inst()
        .filter(|&load| (body[load].opcode, body[load].effect) == (Opcode::Load, Effect::Load))?;
    let read = body.transfer(load);
    ((read.address, read.offset, read.format) == (store.address, store.offset, store.format))
        .then_some(load)
}

pub fn remove(cx: &mut Context<'_>, store: Inst) {
    if cx.editor.body().block(store).is_none() {
        return;
    }
    let (graph @ Graph { func, body, flow, oracle, ssa, .. }, walker) = cx.editor.memory();
    let transfer = body.transfer(store);
    let (Some(def), Some(read)) =
        (ssa.access(store), source(body, &transfer).and_then(|load| ssa.access(load)))
    else {
        return;
    };
    let location = walker.locate(graph, &mut RawView(graph), &oracle.place_of(&transfer));
    let latest =
        walker.clobber_of(graph, &mut RawView(graph), ssa.reaching(def), &location).state();
    if ssa.dominates(func, flow, latest, read)
        && !oracle.may_trap(&transfer)
        && cx.log.allow_at(Counter::RestoringStore, store)
    {
        cx.editor.remove(store);
    }
}
