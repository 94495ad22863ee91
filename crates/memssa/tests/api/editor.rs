//! Editing a function through its memory SSA.

use crate::analysis::{DIAMOND, analyze};
use crate::{block, inst, isa, parse, v};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind,
};
use cranelift_codegen::verify_function;
use memssa::analysis::Access::{Def, Entry, Phi, Use};
use memssa::analysis::{Clobber, Edge, Editor, MemorySsa};
use memssa::{Error, FunctionFacts, Optimizer};

/// Makes `edit` both directly and in a batch, with the clobbers cached beforehand. Each result must
/// verify, and pass `check`.
fn edited<T>(
    text: &str,
    edit: impl Fn(&mut Editor<'_>) -> Result<T, Error>,
    check: impl Fn(&mut MemorySsa<Function>, T),
) {
    for open in [MemorySsa::edit, MemorySsa::batch] {
        let mut ssa = analyze(text);
        let made = edit(&mut open(&mut ssa)).unwrap();
        verify_function(ssa.func(), &*isa()).unwrap();
        check(&mut ssa, made);
        ssa.verify().unwrap();
    }
}

fn store(editor: &mut Editor<'_>, before: Inst, offset: i32) -> Result<Inst, Error> {
    editor.insert(before, |build| build.store(MemFlagsData::new(), v(1), v(0), offset))
}

fn edge(from: u32, index: usize) -> Edge {
    Edge::new(block(from), index)
}

fn without_the_arms_store() -> String {
    DIAMOND.replace("store.i64 v1, v0+8", "nop")
}

#[test]
fn a_new_use_names_the_state_before_it() {
    let load =
        |e: &mut Editor<'_>| e.insert(inst(3), |b| b.load(I64, MemFlagsData::new(), v(0), 0));
    edited(DIAMOND, load, |ssa, value| {
        let load = ssa.func().dfg.value_def(value).unwrap_inst();
        assert_eq!((ssa.access(load), ssa.reaching(load)), (Some(Use(load)), Some(Def(inst(2)))));
        assert_eq!(ssa.clobber(load), Some(Clobber::Def(inst(0))));
    });
}

#[test]
fn a_new_def_gets_a_phi_and_voids_cached_clobbers() {
    edited(
        &without_the_arms_store(),
        |editor| store(editor, inst(4), 0),
        |ssa, store| {
            assert_eq!(ssa.users(Def(store)), [Phi(block(3))]);
            assert_eq!(ssa.reaching(inst(5)), Some(Phi(block(3))));
            assert_eq!(ssa.clobber(inst(5)), Some(Clobber::Phi(block(3))));
        },
    );
}

#[test]
fn removing_a_def_removes_the_phi_that_it_needed() {
    edited(
        DIAMOND,
        |editor| editor.remove(inst(2)),
        |ssa, ()| {
            assert_eq!((ssa.phi(block(3)), ssa.reaching(inst(6))), (None, Some(Def(inst(0)))));
            assert_eq!(ssa.clobber(inst(6)), Some(Clobber::Entry));
        },
    );
}

#[test]
fn accesses_move_up_and_down() {
    edited(
        DIAMOND,
        |editor| editor.move_before(inst(2), inst(6)),
        |ssa, ()| {
            assert_eq!(
                (ssa.phi(block(3)), ssa.clobber(inst(6))),
                (None, Some(Clobber::Def(inst(2))))
            );
        },
    );
    edited(
        DIAMOND,
        |editor| editor.move_before(inst(5), inst(0)),
        |ssa, ()| {
            assert_eq!(
                (ssa.reaching(inst(5)), ssa.clobber(inst(5))),
                (Some(Entry), Some(Clobber::Entry))
            );
        },
    );
}

#[test]
fn a_replaced_load_stands_for_its_value() {
    edited(
        DIAMOND,
        |editor| editor.replace(inst(5), &[v(1)]),
        |ssa, ()| {
            assert_eq!((ssa.access(inst(5)), ssa.func().dfg.resolve_aliases(v(2))), (None, v(1)));
        },
    );
}

#[test]
fn a_slot_that_escapes_is_clobbered_by_calls() {
    let text = "function %f(i64) -> i64 {
            ss0 = explicit_slot 8
            fn0 = %g()
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            call fn0()
            v2 = load.i64 v1
            return v2
        }";
    assert_eq!(analyze(text).clobber(inst(3)), Some(Clobber::Def(inst(1))));
    edited(
        text,
        |editor| store(editor, inst(1), 0),
        |ssa, _| {
            assert_eq!(ssa.clobber(inst(3)), Some(Clobber::Def(inst(2))));
        },
    );
}

#[test]
fn edges_are_split_and_gathered() {
    edited(
        DIAMOND,
        |editor| editor.split_edge(edge(1, 0)),
        |ssa, new| {
            assert_eq!(ssa.inputs(new).collect::<Vec<_>>(), [(edge(1, 0), Def(inst(2)))]);
        },
    );
    edited(
        DIAMOND,
        |editor| editor.gather_edges(&[edge(1, 0), edge(2, 0)]),
        |ssa, new| {
            assert_eq!((ssa.phi(block(3)), ssa.reaching(inst(5))), (None, Some(Phi(new))));
        },
    );
}

#[test]
fn edges_are_added_redirected_and_removed() {
    edited(
        DIAMOND,
        |editor| editor.add_edge(block(1), v(1), block(2), &[]),
        |ssa, ()| {
            assert_eq!(ssa.reaching(inst(4)), Some(Phi(block(2))));
        },
    );
    edited(
        DIAMOND,
        |editor| editor.redirect_edge(edge(2, 0), block(1), &[]),
        |ssa, ()| {
            assert_eq!(ssa.clobber(inst(6)), Some(Clobber::Def(inst(2))));
        },
    );
    edited(
        DIAMOND,
        |editor| editor.remove_edge(edge(0, 0)),
        |ssa, ()| {
            assert_eq!((ssa.access(inst(2)), ssa.clobber(inst(6))), (None, Some(Clobber::Entry)));
        },
    );
}

#[test]
fn an_edge_of_a_shared_jump_table_belongs_to_one_branch() {
    let mut func = parse(
        "function %f(i32) {
        block0(v0: i32):
            br_table v0, block2, [block1]
        block1:
            br_table v0, block2, [block1]
        block2:
            return
        }",
    );
    func.dfg.insts[inst(1)] = func.dfg.insts[inst(0)];
    MemorySsa::new(&mut func, &*isa()).unwrap().edit().remove_edge(edge(1, 1)).unwrap();
    let successors = |from| func.block_successors(block(from)).collect::<Vec<_>>();
    assert_eq!([successors(0), successors(1)], [[block(2), block(1)], [block(2), block(2)]]);
}

#[test]
fn blocks_are_split_merged_cloned_and_removed() {
    edited(
        DIAMOND,
        |editor| editor.split_block(inst(6)),
        |ssa, new| {
            assert_eq!(ssa.accesses(new).collect::<Vec<_>>(), [Use(inst(6)), Use(inst(7))]);
        },
    );
    let split_and_merge = |e: &mut Editor<'_>| e.split_block(inst(6)).and(e.merge_blocks(block(3)));
    edited(DIAMOND, split_and_merge, |ssa, ()| assert_eq!(ssa.accesses(block(3)).count(), 4));
    edited(
        DIAMOND,
        |editor| editor.clone_block(edge(2, 0)),
        |ssa, copy| {
            assert_eq!(ssa.accesses(copy).count(), 3);
            assert_eq!(ssa.clobber(inst(6)), Some(Clobber::Def(inst(2))));
        },
    );
    edited(
        DIAMOND,
        |editor| editor.remove_unreachable_blocks(),
        |ssa, ()| {
            assert_eq!(ssa.func().layout.blocks().count(), 4);
        },
    );
}

#[test]
fn any_other_change_is_followed() {
    let spill = |editor: &mut Editor<'_>| {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let slot = editor.change(|func| func.create_sized_stack_slot(data))?;
        let address = editor.insert(inst(5), |build| build.stack_addr(I64, slot, 0))?;
        editor.insert(inst(5), |build| build.store(MemFlagsData::trusted(), v(1), address, 0))
    };
    edited(DIAMOND, spill, |ssa, store| {
        assert_eq!(ssa.reaching(inst(5)), Some(Def(store)));
        assert_eq!(ssa.clobber(inst(5)), Some(Clobber::Def(inst(0))));
    });
}

type Misuse = (&'static str, fn(&mut Editor<'_>) -> Result<(), Error>);

#[rustfmt::skip]
const MISUSES: &[Misuse] = &[
    ("inst99 is not in a reachable block", |e| store(e, inst(99), 0).map(drop)),
    ("inst10 is not in a reachable block", |e| store(e, inst(10), 0).map(drop)),
    ("v2 is not available", |e| e.insert(inst(5), |b| b.ineg(v(2))).map(drop)),
    ("v99 is not available", |e| e.insert(inst(5), |b| b.iadd(v(0), v(99))).map(drop)),
    ("end its block early", |e| e.insert(inst(5), |b| b.return_(&[v(0)])).map(drop)),
    ("does not work on", |e| e.insert(inst(5), |b| b.fneg(v(0))).map(drop)),
    ("wrong type", |e| e.insert(inst(5), |b| b.uextend(I32, v(0))).map(drop)),
    ("lacks", |e| e.insert(inst(5), |b| b.stack_addr(I64, StackSlot::from_u32(0), 0)).map(drop)),
    ("readonly", |e| {
        let flags = MemFlagsData::new().with_readonly();
        e.insert(inst(5), |b| b.store(flags, v(0), v(0), 0)).map(drop)
    }),
    ("inst1 ends its block", |e| e.move_before(inst(1), inst(0))),
    ("inst99 is not in a reachable block", |e| e.move_before(inst(0), inst(99))),
    ("v2 is not available", |e| e.move_before(inst(8), inst(0))),
    ("inst8 uses a result of inst5", |e| e.move_before(inst(5), inst(9))),
    ("inst8 uses a result of inst5", |e| e.move_before(inst(5), inst(3))),
    ("do not match", |e| e.replace(inst(5), &[])),
    ("v2 is not available", |e| e.replace(inst(5), &[v(2)])),
    ("v3 is not available", |e| e.replace(inst(5), &[v(3)])),
    ("inst8 uses a result of inst5", |e| e.remove(inst(5))),
    ("inst9 ends its block", |e| e.remove(inst(9))),
    ("inst99 is not in a reachable block", |e| e.remove(inst(99))),
    ("block0 has no edge 2", |e| e.split_edge(edge(0, 2)).map(drop)),
    ("block99 has no edge 0", |e| e.split_edge(edge(99, 0)).map(drop)),
    ("no edges", |e| e.gather_edges(&[]).map(drop)),
    ("different blocks", |e| e.gather_edges(&[edge(0, 0), edge(0, 1)]).map(drop)),
    ("inst99 is not in a block", |e| e.split_block(inst(99)).map(drop)),
    ("block3 has another predecessor", |e| e.merge_blocks(block(1))),
    ("block0 does not end in a jump", |e| e.merge_blocks(block(0))),
    ("block3 has no edge 0", |e| e.clone_block(edge(3, 0)).map(drop)),
    ("block0 does not end in a jump", |e| e.add_edge(block(0), v(1), block(3), &[])),
    ("block99 is not in the function", |e| e.add_edge(block(1), v(1), block(99), &[])),
    ("v99 is not defined", |e| e.add_edge(block(1), v(99), block(2), &[])),
    ("non-dominating", |e| e.add_edge(block(1), v(2), block(2), &[])),
    ("entry block", |e| e.redirect_edge(edge(1, 0), block(0), &[v(0).into(), v(1).into()])),
    ("argument count", |e| e.redirect_edge(edge(1, 0), block(2), &[v(0).into()])),
    ("needs edge 0", |e| e.remove_edge(edge(1, 0))),
    ("terminator", |e| e.change(|func| func.layout.remove_inst(inst(9)))),
];

#[test]
fn misuse_is_an_error_and_changes_nothing() {
    for (expected, misuse) in MISUSES {
        let mut ssa = analyze(DIAMOND);
        let before = ssa.display().with_clobbers(true).to_string();
        let result = misuse(&mut ssa.edit());
        let names_it = matches!(&result, Err(Error::InvalidEdit(why)) if why.contains(expected));
        assert!(names_it, "expected `{expected}`, got {result:?}");
        assert_eq!(ssa.display().with_clobbers(true).to_string(), before, "{expected}");
        verify_function(ssa.func(), &*isa()).unwrap();
        ssa.verify().unwrap();
    }
}

#[test]
fn a_block_is_not_cloned_if_its_facts_would_not_cover_the_copy() {
    let facts = FunctionFacts::default().volatile_access(inst(5)).clone();
    let mut ssa = Optimizer::default().analyze(parse(DIAMOND), &*isa(), &facts).unwrap();
    assert!(matches!(ssa.edit().clone_block(edge(2, 0)), Err(Error::InvalidEdit(_))));
    assert_eq!(*ssa.func(), parse(DIAMOND));
}
