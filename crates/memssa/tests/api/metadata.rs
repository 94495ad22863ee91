//! What a function carries besides its code survives optimisation.

use crate::{block, count, inst, insts, isa, loads, optimize, parse, v};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{
    DebugTag, Function, InstructionData, Opcode, RelSourceLoc, SourceLoc, StackSlot, ValueLabel,
    ValueLabelAssignments, ValueLabelStart,
};
use memssa::analysis::{Edge, MemorySsa};

fn label_survives_compilation(mut func: Function, labelled: u32) -> bool {
    let label = ValueLabel::from_u32(42);
    let start = ValueLabelStart { from: RelSourceLoc::new(0), label };
    func.dfg.collect_debug_info();
    let labels = func.dfg.values_labels.as_mut().unwrap();
    labels.insert(v(labelled), ValueLabelAssignments::Starts(vec![start]));
    optimize(&mut func);
    assert_eq!(loads(&func), 0);
    let mut ctx = Context::for_function(func);
    let code = ctx.compile(&*isa(), &mut Default::default()).unwrap();
    code.value_labels_ranges.contains_key(&label)
}

#[test]
fn the_label_of_a_removed_load_passes_to_its_value() {
    let text = "function %f(i64, i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i64, v1: i64):
            @0001 v2 = stack_addr.i64 ss0
            @0002 v3 = imul v1, v1
            @0003 store v3, PLACE
            @0004 v4 = load.i64 PLACE
            @0005 store v4, v0+8
            @0006 return v4
        }";
    for place in ["v0", "v2"] {
        assert!(label_survives_compilation(parse(&text.replace("PLACE", place)), 4), "{place}");
    }
}

#[test]
fn the_copy_of_a_block_keeps_its_labels() {
    let mut func = parse(
        "function %f(i64) -> i64 {
        block0(v0: i64):
            jump block1(v0)
        block1(v1: i64):
            v2 = imul v1, v1
            return v2
        }",
    );
    func.dfg.collect_debug_info();
    for number in [1, 2] {
        let start =
            ValueLabelStart { from: RelSourceLoc::new(0), label: ValueLabel::from_u32(number) };
        let labels = func.dfg.values_labels.as_mut().unwrap();
        labels.insert(v(number), ValueLabelAssignments::Starts(vec![start]));
    }
    let mut ssa = MemorySsa::new(&mut func, &*isa()).unwrap();
    let copy = ssa.edit().clone_block(Edge::new(block(0), 0)).unwrap();
    let product = func.dfg.first_result(func.layout.first_inst(copy).unwrap());
    for (value, number) in [(func.dfg.block_params(copy)[0], 1), (product, 2)] {
        let ValueLabelAssignments::Starts(starts) =
            &func.dfg.values_labels.as_ref().unwrap()[&value]
        else {
            panic!("{value} has no label of its own")
        };
        assert_eq!(starts[0].label, ValueLabel::from_u32(number));
    }
}

#[test]
fn whatever_can_trap_keeps_its_source_location() {
    let mut func = parse(
        "function %f(i64, i64) -> i64 {
        block0(v0: i64, v1: i64):
            @0001 jump block1(v1)
        block1(v2: i64):
            @0002 v3 = udiv v1, v2
            @0003 brif v3, block2, block3
        block2:
            @0004 v4 = load.i64 user4 v0
            @0005 v5 = load.i64 user5 v0+8
            @0006 v6 = iadd v4, v5
            @0007 store user7 v6, v0+8
            @0008 jump block1(v6)
        block3:
            @0009 return v3
        }",
    );
    assert!(optimize(&mut func).loads_removed() > 0);
    for inst in insts(&func) {
        let data = func.dfg.insts[inst];
        let code = data.memflags_data(&func.dfg).and_then(|flags| flags.trap_code());
        let expected = match (data.opcode(), code) {
            (Opcode::Udiv, _) => 2,
            (_, Some(code)) => code.as_raw().get().into(),
            _ => continue,
        };
        assert_eq!(func.srcloc(inst), SourceLoc::new(expected), "{inst} in {func}");
    }
}

/// Stores to a slot, makes `call`, and loads it back.
fn around(call: &str) -> Function {
    parse(&format!(
        "function %f(i64) -> i64 {{
            ss0 = explicit_slot 8
            fn0 = %g()
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store notrap v0, v1
            {call}
            v2 = load.i64 notrap v1
            return v2
        }}"
    ))
}

fn accesses(func: &Function) -> usize {
    count(func, |opcode| opcode.can_load() || opcode.can_store())
}

#[test]
fn a_stack_map_keeps_its_slot() {
    let (mut plain, mut mapped) =
        (around("call fn0()"), around("call fn0(), stack_map=[i64 @ ss0+0]"));
    optimize(&mut plain);
    optimize(&mut mapped);
    assert_eq!((accesses(&plain), accesses(&mapped)), (0, 2));
    let mut ctx = Context::for_function(mapped);
    let code = ctx.compile(&*isa(), &mut Default::default()).unwrap();
    let [(.., map)] = code.buffer.user_stack_maps() else { panic!("there is one safepoint") };
    assert_eq!(map.entries().count(), 1);
}

#[test]
fn a_debug_tag_keeps_its_slot() {
    let slot = StackSlot::from_u32(0);
    for tagged in ["<ss0, 5> call fn0()", "<ss0, 5> sequence_point"] {
        let mut func = around(tagged);
        optimize(&mut func);
        assert_eq!(func.debug_tags.get(inst(2)), [DebugTag::StackSlot(slot), DebugTag::User(5)]);
        assert!(func.layout.inst_block(inst(2)).is_some());
        assert_eq!((accesses(&func), func.sized_stack_slots[slot].size), (2, 8));
    }
}

#[test]
fn branches_that_share_a_jump_table_pass_their_own_values() {
    let mut func = parse(
        "function %f(i32, i64, i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i32, v1: i64, v2: i64):
            v3 = stack_addr.i64 ss0
            brif v1, block1, block2
        block1:
            store.i64 notrap v1, v3
            br_table v0, block3, [block4, block5, block4, block5, block4, block5, block4]
        block2:
            store.i64 notrap v2, v3
            br_table v0, block3, [block4, block5, block4, block5, block4, block5, block4]
        block3:
            v4 = load.i64 notrap v3
            return v4
        block4:
            return v1
        block5:
            return v2
        }",
    );
    func.dfg.insts[inst(5)] = func.dfg.insts[inst(3)];
    assert!(matches!(func.dfg.insts[inst(5)], InstructionData::BranchTable { .. }));
    optimize(&mut func);
    assert_eq!(loads(&func), 0);
    for (branch, value) in [(inst(3), v(1)), (inst(5), v(2))] {
        let passed = func.dfg.inst_values(branch).map(|value| func.dfg.resolve_aliases(value));
        assert_eq!(passed.collect::<Vec<_>>(), [v(0), value], "{func}");
    }
}

#[test]
fn edges_that_share_a_list_of_arguments_are_edited_apart() {
    let text = "function %f(i32, i64, i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i32, v1: i64, v2: i64):
            v3 = stack_addr.i64 ss0
            store.i64 notrap v1, v3
            br_table v0, block1, [block2(v2, v1), block2(v2, v1)]
        block1:
            store.i64 notrap v2, v3
            jump block2(v2, v2)
        block2(v4: i64, v5: i64):
            v6 = load.i64 notrap v3
            v7 = udiv v5, v6
            v8 = udiv v7, v4
            return v8
        }";
    let (mut apart, mut shared) = (parse(text), parse(text));
    let table = shared.dfg.jump_tables.values_mut().next().unwrap().as_mut_slice();
    table[1] = table[0];
    optimize(&mut apart);
    optimize(&mut shared);
    assert_eq!(loads(&shared), 0);
    assert_eq!(shared.to_string(), apart.to_string());
}

#[test]
fn calls_that_share_their_arguments_are_edited_apart() {
    let text = "function %f(i64, i32, i64) {
            fn0 = %Memset(i64, i32, i64) system_v
            fn1 = %look()
        block0(v0: i64, v1: i32, v2: i64):
            v3 = iconst.i64 400
            call fn0(v0, v1, v3)
            store notrap v2, v0
            call fn1()
            call fn0(v0, v1, v3)
            return
        }";
    let (mut apart, mut shared) = (parse(text), parse(text));
    shared.dfg.insts[inst(4)] = shared.dfg.insts[inst(1)];
    optimize(&mut apart);
    optimize(&mut shared);
    assert_ne!(shared.dfg.inst_args(inst(1)), shared.dfg.inst_args(inst(4)), "one is trimmed");
    assert_eq!(shared.to_string(), apart.to_string());
}

#[test]
fn a_discarded_branch_keeps_its_list() {
    let mut func = parse(
        "function %f(i64, i64) {
        block0(v0: i64, v1: i64):
            jump block1(v0, v0, v0, v1)
        block1(v2: i64, v3: i64, v4: i64, v5: i64):
            store v5, v2
            v6 = load.i64 v5
            brif v6, block1(v2, v3, v4, v6), block2
        block2:
            return
        }",
    );
    let jump = func.dfg.insts[inst(0)];
    let discarded = func.dfg.make_inst(jump);
    optimize(&mut func);
    assert!(func.dfg.num_block_params(block(1)) < 4, "{func}");
    assert_eq!(func.dfg.display_inst(discarded).to_string(), "jump block1(v0, v0, v0, v1)");
}
