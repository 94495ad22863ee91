//! The naive walker: follows every path from a query back to its answer, one instruction at a
//! time and with no budget, and fails if anything on the way may write the location.
//!
//! It keeps every true translation of the address, and a def is harmless if any of them misses it.
//! Where the real walker reasons about retreating edges, this one notes when it passes the
//! definition of a value, above which the same name means an earlier value.

use super::{Verdict, ensure};
use crate::{Access, Clobber, Graph, Kind, RawView, Walker};
use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Inst, Value};
use memssa_alias::{Address, Addresses, Alias, Direction, Location, Mask, Place, Raw, Term};
use memssa_ir::{Edge, Map};

/// Beyond this many pairs of block and translations, a query is left unchecked.
const MAX_STATES: usize = 20_000;

/// One way to write the address, with the leaves whose definitions the path has passed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Translation {
    location: Location,
    passed: BTreeSet<Term>,
}

/// Asks for the clobber of every access in every way, and checks each answer.
pub fn check_clobbers(graph: Graph<'_>, walker: &mut Walker) -> Verdict {
    let view = &mut RawView(graph);
    for access in accesses(graph).filter(|&access| graph.ssa.kind(access) != Kind::Phi) {
        check_answer(graph, access, walker.clobber(graph, view, access), false)?;
        if graph.ssa.kind(access) == Kind::Def {
            check_answer(graph, access, walker.clobber_skipping_self(graph, view, access), true)?;
        }
    }
    check_uses(graph, walker)
}

/// Runs the use optimiser afresh, and checks its answers.
pub fn check_uses(graph: Graph<'_>, walker: &mut Walker) -> Verdict {
    walker.forget();
    walker.optimise_uses(graph);
    accesses(graph).filter(|&access| graph.ssa.kind(access) == Kind::Use).try_for_each(|access| {
        check_answer(graph, access, walker.clobber(graph, &mut RawView(graph), access), false)
    })
}

fn accesses(graph: Graph<'_>) -> impl Iterator<Item = Access> {
    graph.flow.order().iter().flat_map(|&block| graph.ssa.accesses(block))
}

/// Checks that `answer` dominates `access`, and that nothing between them writes what it touches.
pub fn check_answer(graph: Graph<'_>, access: Access, answer: Clobber, skip_self: bool) -> Verdict {
    let (ssa, query) = (graph.ssa, graph.ssa.inst(access));
    let mut naive =
        Naive { graph, addresses: Addresses::default(), query, answer: answer.state(), skip_self };
    naive.addresses.clear();
    let fits = match answer {
        Clobber::Def(state) => ssa.kind(state) == Kind::Def,
        Clobber::Phi(state, _) => ssa.kind(state) == Kind::Phi,
        _ => matches!(ssa.kind(answer.state()), Kind::Entry | Kind::Def | Kind::Phi),
    };
    ensure!(fits, "the clobber of {query} is the wrong kind of state");

    let direction = if ssa.kind(access) == Kind::Use { Direction::Read } else { Direction::Write };
    let (wide, mut locations) = naive.footprint(query, direction);
    locations.extend((wide != Mask::NONE).then_some(Location::ANY_SHARED));
    locations.into_iter().try_for_each(|location| naive.walk(location))
}

struct Naive<'a> {
    graph: Graph<'a>,
    addresses: Addresses,
    query: Inst,
    answer: Access,
    skip_self: bool,
}

impl Naive<'_> {
    fn walk(&mut self, location: Location) -> Verdict {
        let Graph { func, flow, ssa, .. } = self.graph;
        let query = self.query;
        let start = vec![Translation { location, passed: BTreeSet::new() }];
        let block = func.layout.inst_block(query).expect("an access is in a block");
        let mut pending = vec![(block, func.layout.prev_inst(query), start)];
        let mut seen = Map::<(Block, Vec<Translation>), ()>::default();
        'paths: while let Some((block, mut next, mut translations)) = pending.pop() {
            while let Some(inst) = next {
                if ssa.access(inst) == Some(self.answer) {
                    continue 'paths;
                }
                let is_skipped = self.skip_self && inst == query;
                ensure!(
                    is_skipped || self.is_harmless(inst, &translations),
                    "{inst} may write what {query} touches, after its supposed clobber"
                );
                self.pass(&mut translations, func.dfg.inst_results(inst));
                next = func.layout.prev_inst(inst);
            }
            if ssa.phi(block) == Some(self.answer) {
                continue;
            }
            let edges = flow.predecessors(block);
            ensure!(
                !edges.is_empty() || self.answer == Access::ENTRY,
                "the clobber of {query} does not dominate it"
            );
            for &edge in edges {
                let mut carried = translations.clone();
                self.pass(&mut carried, func.dfg.block_params(block));
                for translation in translations.iter().filter(|_| !flow.is_cycle_entry(block)) {
                    let translated = self.translate(edge, translation);
                    carried.extend(translated.filter(|translated| !carried.contains(translated)));
                }
                let from = flow.source(edge);
                if seen.len() < MAX_STATES && seen.insert((from, carried.clone()), ()).is_none() {
                    pending.push((from, func.layout.last_inst(from), carried));
                }
            }
        }
        Ok(())
    }

    fn pass(&self, translations: &mut [Translation], defined: &[Value]) {
        for Translation { location, passed } in translations {
            let leaves = self.addresses.leaves(location.base);
            passed.extend(leaves.filter(|&leaf| defined.contains(&Raw::value(leaf))));
        }
    }

    fn translate(&mut self, edge: Edge, translation: &Translation) -> Option<Translation> {
        let Graph { func, body, flow, oracle, .. } = self.graph;
        let Translation { location, passed } = translation;
        let params = func.dfg.block_params(flow.target(edge));
        let mut replacements = Vec::new();
        for leaf in self.addresses.leaves(location.base).filter(|leaf| !passed.contains(leaf)) {
            if let Some(index) = params.iter().position(|&param| param == Raw::value(leaf)) {
                replacements
                    .push((leaf, Raw(body).term(flow.argument(func, edge, index).as_value()?)));
            }
        }
        for &(_, new) in &replacements {
            let base = self.addresses.of(oracle, &Raw(body), new).base;
            if passed.contains(&new)
                || self.addresses.leaves(base).any(|leaf| passed.contains(&leaf))
            {
                return None;
            }
        }
        replacements.first()?;
        let sum = self.addresses.substitute(oracle, &Raw(body), location.base, &replacements)?;
        let address = Address { offset: sum.offset.wrapping_add(location.offset), ..sum };
        let location = self.addresses.locate(oracle, address, location.size, location.class);
        Some(Translation { location, passed: passed.clone() })
    }

    fn is_harmless(&mut self, inst: Inst, translations: &[Translation]) -> bool {
        let (wide, written) = self.footprint(inst, Direction::Write);
        let misses = |written: &Location, Translation { location, passed }: &Translation| {
            let is_ambiguous =
                self.addresses.leaves(written.base).any(|leaf| passed.contains(&leaf));
            let location = if is_ambiguous { location.widened() } else { *location };
            self.addresses.alias(self.graph.oracle, written, &location) == Alias::No
        };
        !wide.meets(translations[0].location.mask())
            && written
                .iter()
                .all(|written| translations.iter().any(|translation| misses(written, translation)))
    }

    fn footprint(&mut self, inst: Inst, direction: Direction) -> (Mask, Vec<Location>) {
        let Graph { body, oracle, .. } = self.graph;
        let mut locations = Vec::new();
        let wide = oracle.footprint(inst, direction, |place| {
            let Place { address, offset, size, class } = place;
            let sum = self.addresses.of(oracle, &Raw(body), Raw(body).term(address));
            let address = Address { offset: sum.offset.wrapping_add(offset), ..sum };
            locations.push(self.addresses.locate(oracle, address, size, class));
        });
        (wide, locations)
    }
}
