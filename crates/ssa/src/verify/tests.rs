//! Each kind of corrupted graph must be rejected, and so must each kind of wrong clobber.

use super::{check_answer, check_clobbers, check_structure};
use crate::graph::AccessData;
use crate::{Access, Analysis, Budget, Clobber, Kind, MemorySsa};
use cranelift_codegen::ir::{Block, Function, Inst};
use memssa_alias::Mask;
use memssa_ir::{Environment, Target};

const DIAMOND: &str = "function %f(i64) -> i64 {
    block0(v0: i64):
        store v0, v0            ; inst0
        brif v0, block1, block2
    block1:
        store.i64 v0, v0+8      ; inst2
        jump block3
    block2:
        nop                     ; inst4
        jump block3
    block3:
        v1 = load.i64 v0        ; inst6
        v2 = load.i64 v0+8      ; inst7
        return v2
    block4:
        store.i64 v0, v0        ; inst9, unreachable
        jump block3
    }";

fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

/// Analyses `func`, and checks that the verifier accepts the truth.
fn analyse(func: &Function) -> Analysis {
    let (module, function) = (&Default::default(), &Default::default());
    let env = Environment { target: Target::default(), module, function, distinct_symbols: true };
    let mut analysis = Analysis::default();
    analysis.start(func, &env);
    analysis.require_ssa(func, &env);
    analysis.set_budget(Budget::new(func.dfg.num_insts(), 100));
    let (graph, walker) = analysis.split(func);
    assert_eq!(check_structure(graph).and_then(|()| check_clobbers(graph, walker)), Ok(()));
    analysis
}

fn block(number: u32) -> Block {
    Block::from_u32(number)
}

fn access(ssa: &MemorySsa, inst: u32) -> Access {
    ssa.access(Inst::from_u32(inst)).unwrap()
}

fn data(ssa: &mut MemorySsa, inst: u32) -> &mut AccessData {
    let access = access(ssa, inst);
    &mut ssa.accesses[access]
}

fn phi(ssa: &mut MemorySsa) -> &mut AccessData {
    let phi = ssa.phi(block(3)).unwrap();
    &mut ssa.accesses[phi]
}

fn invent(ssa: &mut MemorySsa, home: u32, inst: Option<u32>) {
    let last = ssa.last(block(home));
    ssa.create(Kind::Use, block(home), inst.map(Inst::from_u32), Mask::SHARED, last);
}

#[track_caller]
fn assert_rejects(verdict: super::Verdict, expected: &str) {
    let is_right = verdict.as_ref().is_err_and(|complaint| complaint.contains(expected));
    assert!(is_right, "expected `{expected}`, got {verdict:?}");
}

#[test]
fn a_corrupted_graph_is_rejected() {
    type Corruption = (&'static str, fn(&mut MemorySsa));
    let corruptions: &[Corruption] = &[
        ("unreachable block4 has accesses", |ssa| invent(ssa, 4, Some(9))),
        ("inst4 has the wrong kind", |ssa| invent(ssa, 2, Some(4))),
        ("block2 lists an access with no instruction", |ssa| invent(ssa, 2, None)),
        ("inst7 touches memory but has no access", |ssa| ssa.unlink(access(ssa, 7))),
        ("the list of block3 is broken", |ssa| data(ssa, 7).previous = None.into()),
        ("the list of block3 is broken", |ssa| data(ssa, 7).next = access(ssa, 6).into()),
        ("block3 lists a stray access", |ssa| data(ssa, 6).block = block(1)),
        ("inst6 is out of order", |ssa| ssa.by_inst[Inst::from_u32(6)] = access(ssa, 7).into()),
        ("inst6 has the wrong kind", |ssa| data(ssa, 6).kind = Kind::Def),
        ("inst2 has the wrong kind", |ssa| data(ssa, 2).kind = Kind::Use),
        ("inst6 names another instruction", |ssa| data(ssa, 6).inst = Inst::from_u32(7)),
        ("the mask of inst2 misses a class", |ssa| data(ssa, 2).mask = Mask::PRIVATE),
        ("inst2 does not name the state", |ssa| data(ssa, 2).reaching.set(Access::ENTRY)),
        ("inst7 does not name the state", |ssa| {
            data(ssa, 7).reaching = access(ssa, 2).into();
        }),
        ("block3 ends in the wrong state", |ssa| ssa.blocks[block(3)].exit = Access::ENTRY),
        ("has the wrong input", |ssa| ssa.inputs.values_mut().for_each(|it| *it = Access::ENTRY)),
        ("block3 starts in the wrong state", |ssa| {
            let wrong = access(ssa, 0);
            (ssa.blocks[block(3)].entry, ssa.blocks[block(3)].exit) = (wrong, wrong);
            [6, 7].into_iter().for_each(|load| data(ssa, load).reaching.set(wrong));
        }),
        ("block3 merges states but has no phi", |ssa| ssa.unlink(ssa.phi(block(3)).unwrap())),
        ("the wrong reaching state", |ssa| phi(ssa).reaching.set(Access::ENTRY)),
        ("the phi of block3 misses a class", |ssa| phi(ssa).mask = Mask::PRIVATE),
    ];
    let func = parse(DIAMOND);
    for (expected, corrupt) in corruptions {
        let mut analysis = analyse(&func);
        corrupt(&mut analysis.ssa);
        assert_rejects(check_structure(analysis.graph(&func)), expected);
    }
}

#[test]
fn a_graph_that_the_function_has_left_behind_is_rejected() {
    for (old, new, expected) in [
        ("block1, block2", "block2, block1", "block0 has the wrong edges"),
        ("nop", "store.i64 v0, v0", "inst4 touches memory but has no access"),
        ("store.i64 v0, v0+8", "nop", "inst2 has the wrong kind"),
    ] {
        let (mut analysis, changed) = (analyse(&parse(DIAMOND)), parse(&DIAMOND.replace(old, new)));
        assert_rejects(check_structure(analysis.graph(&changed)), "decoded copy");
        let (module, function) = (&Default::default(), &Default::default());
        let env =
            Environment { target: Target::default(), module, function, distinct_symbols: true };
        analysis.body.reread(&changed, &env);
        assert_rejects(check_structure(analysis.graph(&changed)), expected);
    }
}

#[test]
fn a_wrong_clobber_is_rejected() {
    let func = parse(DIAMOND);
    let analysis = analyse(&func);
    let [first, second, load, reload] = [0, 2, 6, 7].map(|inst| access(&analysis.ssa, inst));
    let phi = analysis.ssa.phi(block(3)).unwrap();
    let check = |query, answer| check_answer(analysis.graph(&func), query, answer, false);
    for true_answer in [Clobber::Def(first), Clobber::Phi(phi, None), Clobber::GaveUp(phi)] {
        assert_eq!(check(load, true_answer), Ok(()));
    }
    assert_rejects(check(load, Clobber::Entry), "inst0 may write what inst6 touches");
    assert_rejects(check(reload, Clobber::Def(first)), "inst2 may write what inst7 touches");
    assert_rejects(check(reload, Clobber::GaveUp(first)), "inst2 may write what inst7 touches");
    assert_rejects(check(reload, Clobber::Def(second)), "does not dominate");
    assert_rejects(check(load, Clobber::Def(phi)), "the wrong kind of state");
    assert_rejects(check(reload, Clobber::GaveUp(load)), "the wrong kind of state");
}

#[test]
fn a_clobber_that_ignores_an_earlier_iteration_is_rejected() {
    let func = parse(
        "function %f(i64) {
        block0(v0: i64):
            v1 = iconst.i64 8
            jump block1(v0)
        block1(v2: i64):
            v3 = load.i64 v2        ; inst2
            store v3, v2+8          ; inst3, which the next iteration reads
            v4 = iadd v2, v1
            brif v3, block1(v4), block2
        block2:
            return
        }",
    );
    let analysis = analyse(&func);
    let verdict =
        check_answer(analysis.graph(&func), access(&analysis.ssa, 2), Clobber::Entry, false);
    assert_rejects(verdict, "inst3 may write what inst2 touches");
}
