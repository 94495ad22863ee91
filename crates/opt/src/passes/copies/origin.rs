//! Where some bytes came from, if they are still the same there.

use cranelift_codegen::ir::{Inst, Opcode, Value};
use memssa_alias::{Class, Location, Place};
use memssa_ir::{BulkKind, Effect, Size};
use memssa_ssa::{Access, Clobber, Graph, RawView, Walker};

/// The most defs that one range is pieced together from.
const MAX_DEFS: usize = 16;

pub enum Origin {
    /// They are all this byte.
    Fill(Value),
    /// They are a copy of these.
    Copy(Place),
}

/// The origin of `read` as of `reader`. A frontend may have spelt the copy as loads and stores.
pub fn origin(graph: Graph<'_>, walker: &mut Walker, reader: Inst, read: &Place) -> Option<Origin> {
    let Graph { func, flow, oracle, ssa, .. } = graph;
    let view = &mut RawView(graph);
    let (state, size) =
        (ssa.reaching(ssa.access(reader)?), read.size.bytes().filter(|&size| size > 0)?);
    let whole = walker.locate(graph, view, read);
    let mut found: Option<(Place, Location)> = None;
    let mut done = 0;
    for _ in 0..MAX_DEFS {
        let part = |done: u32, end: u32| {
            let offset = oracle.target().wrap(whole.offset.wrapping_add(done.into()));
            Location { offset, size: Size::of((end - done).into()), ..whole }
        };
        // Find the def of the first byte, and see that it is the last to write any that it covers.
        let clobber @ Clobber::Def(def) =
            walker.clobber_of(graph, view, state, &part(done, done + 1))
        else {
            return None;
        };
        let (source, copier) = source_of(graph, def)?;
        let (_, &[written]) = walker.written_by(graph, view, def) else { return None };
        let skipped = u32::try_from(
            walker.addresses.alias(oracle, &written, &part(done, done + 1)).distance()?,
        )
        .ok()?;
        let end = size.min(done + written.size.bytes()? - skipped);
        if end != done + 1 && walker.clobber_of(graph, view, state, &part(done, end)) != clobber {
            return None;
        }

        let source = match source {
            Origin::Copy(source) => source,
            fill => return (done == 0 && end == size).then_some(fill),
        };
        let offset = source.offset.wrapping_add(skipped.into());
        let piece = walker.locate(
            graph,
            view,
            &Place { offset, size: Size::of((end - done).into()), ..source },
        );
        let latest = walker.clobber_of(graph, view, state, &piece).state();
        let has_changed = latest == copier || !ssa.dominates(func, flow, latest, copier);
        if has_changed && walker.addresses.constant(oracle, &piece).is_none() {
            return None;
        }

        let class = if source.class.is_traced() { source.class } else { Class::Untagged };
        let place =
            Place { offset: offset.wrapping_sub(done.into()), size: read.size, class, ..source };
        let location = walker.locate(graph, view, &place);
        if found.get_or_insert((place, location)).1 != location {
            return None;
        }
        done = end;
        if done == size {
            return found.map(|(place, _)| Origin::Copy(place));
        }
    }
    None
}

/// Where `def` got what it writes, and the access that read it.
fn source_of(graph: Graph<'_>, def: Access) -> Option<(Origin, Access)> {
    let Graph { body, oracle, ssa, .. } = graph;
    let inst = ssa.inst(def);
    if body[inst].effect == Effect::Bulk {
        let bulk = body.bulk(inst);
        let copied = Origin::Copy(oracle.place(bulk.from, 0, bulk.size));
        return Some((
            if bulk.kind == BulkKind::Fill { Origin::Fill(bulk.from) } else { copied },
            def,
        ));
    }
    let is = |inst, opcode, effect| body[inst].opcode == opcode && body[inst].effect == effect;
    let stored = is(inst, Opcode::Store, Effect::Store).then(|| body.transfer(inst))?;
    let load =
        body.def(stored.value).inst().filter(|&load| is(load, Opcode::Load, Effect::Load))?;
    let loaded = body.transfer(load);
    (loaded.format == stored.format)
        .then_some((Origin::Copy(oracle.place_of(&loaded)), ssa.access(load)?))
}
