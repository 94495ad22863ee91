//! The edits target: after any run of edits, the memory SSA verifies and equals a fresh build.
//!
//! The edits ignore the function's meaning, and many are illegal. Those must change nothing.

use super::analysis::{insts, state};
use crate::Map;
use arbitrary::{Result as Choice, Unstructured};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, MemFlagsData, Opcode, RelSourceLoc, Type, Value,
    ValueLabel, ValueLabelAssignments, ValueLabelStart, types,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa::analysis::{Access, Alias, Clobber, Edge, Editor, MemorySsa};
use memssa::{Error, FunctionFacts, Optimizer};
use std::borrow::Borrow;

/// Edits `func` at random, and checks after each editor is dropped.
pub fn check(
    optimizer: &mut Optimizer,
    func: &mut Function,
    facts: &FunctionFacts,
    isa: &dyn TargetIsa,
    input: &mut Unstructured<'_>,
) -> Result<(), String> {
    label_values(func);
    // The editor remembers that there is a collector, though its last stack map may go.
    let mut remembered = facts.clone();
    let mut all = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    if all.any(|inst| func.dfg.user_stack_map_entries(inst).is_some()) {
        remembered.calls_can_collect();
    }
    let mut ssa = optimizer.analyze(func, isa, facts).map_err(|error| error.to_string())?;
    let mut history = Vec::new();
    for _ in 0..10 {
        let batched = input.ratio(1, 8).unwrap_or(false);
        let mut editor = if batched { ssa.batch() } else { ssa.edit() };
        for _ in 0..input.choose(&[1, 1, 2, 5]).map_or(1, |&count| count) {
            let before = outline(editor.func());
            let Ok((name, outcome)) = edit(&mut editor, input) else { continue };
            match outcome {
                Ok(()) => history.push(name),
                Err(_) if outline(editor.func()) == before => {}
                Err(error) => {
                    return Err(format!("{name} changes the function, yet fails: {error}"));
                }
            }
        }
        drop(editor);
        let func = ssa.func().clone();
        let verdict =
            verify_function(&func, isa).map_err(|errors| errors.to_string()).and_then(|()| {
                ssa.verify().map_err(|error| error.to_string())?;
                let mut fresh = optimizer
                    .analyze(&func, isa, &remembered)
                    .map_err(|error| error.to_string())?;
                compare(&mut ssa, &mut fresh)
            });
        verdict.map_err(|cause| format!("{}: {cause}, after {}", func.name, history.join(", ")))?;
    }
    Ok(())
}

/// Gives each value a debugger's label of its own.
fn label_values(func: &mut Function) {
    let labels = func.dfg.values().map(|value| {
        let label = ValueLabel::from_u32(value.as_u32());
        let start = ValueLabelStart { from: RelSourceLoc::new(0), label };
        (value, ValueLabelAssignments::Starts(vec![start]))
    });
    func.dfg.values_labels = Some(labels.collect());
}

/// The labels of each value that `block` defines.
fn labels_in(func: &Function, block: Block) -> Vec<Option<ValueLabelAssignments>> {
    let results = func.layout.block_insts(block).flat_map(|inst| func.dfg.inst_results(inst));
    let values = func.dfg.block_params(block).iter().chain(results);
    values.map(|value| func.dfg.values_labels.as_ref()?.get(value).cloned()).collect()
}

/// The instructions, with their operands and successors: quicker to compare than text.
fn outline(func: &Function) -> Vec<u32> {
    let mut outline = Vec::new();
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            outline.push(inst.as_u32());
            outline.extend(func.dfg.inst_values(inst).map(Value::as_u32));
        }
        outline.extend(func.block_successors(block).map(Block::as_u32));
    }
    outline
}

/// Makes one edit, and describes it.
fn edit(
    editor: &mut Editor<'_>,
    input: &mut Unstructured<'_>,
) -> Choice<(String, Result<(), Error>)> {
    let func = editor.func();
    let blocks: Vec<Block> = func.layout.blocks().collect();
    let all: Vec<Inst> = blocks.iter().flat_map(|&block| func.layout.block_insts(block)).collect();
    let touches_memory = |&inst: &Inst| {
        let opcode = func.dfg.insts[inst].opcode();
        opcode.can_load() || opcode.can_store() || opcode.is_call() || opcode == Opcode::Fence
    };
    let accesses: Vec<Inst> = all.iter().copied().filter(touches_memory).collect();
    let (place, block) = (*input.choose(&all)?, *input.choose(&blocks)?);
    let access = *input.choose(if accesses.is_empty() { &all } else { &accesses })?;
    let successors: Vec<Block> = func.block_successors(block).collect();
    let edge = Edge::new(block, input.int_in_range(0..=successors.len().saturating_sub(1))?);
    let to = *input.choose(&blocks)?;
    let types: Vec<Type> = func.dfg.block_param_types(to).collect();
    let last = func.layout.last_inst(block).unwrap_or(place);
    let arguments: Vec<BlockArg> =
        values(func, last, &types, input)?.into_iter().map(Into::into).collect();

    Ok(match input.int_in_range(0..=23)? {
        0..=6 => {
            let [address, data] = values(func, place, &[types::I64; 2], input)?[..] else {
                return Err(arbitrary::Error::EmptyChoose);
            };
            let flags = func.dfg.insts[access].memflags_data(&func.dfg);
            let flags = MemFlagsData::new().with_alias_region(flags.and_then(|f| f.alias_region()));
            let (offset, kind) = (*input.choose(&[0, 4, 8])?, input.int_in_range(0..=5)?);
            let outcome = editor.insert(place, |new| match kind {
                0 => drop(new.load(types::I32, flags, address, offset)),
                1 => drop(new.fence()),
                2 => drop(new.iadd(address, data)),
                _ => drop(new.store(flags, data, address, offset)),
            });
            (format!("insert kind {kind} of {address}+{offset}, {data} before {place}"), outcome)
        }
        7..=10 => (format!("remove {access}"), editor.remove(access)),
        11..=13 => (format!("move {access} before {place}"), editor.move_before(access, place)),
        14 if !accesses.is_empty() => {
            let results = func.dfg.inst_results(access).iter();
            let types: Vec<_> = results.map(|&value| func.dfg.value_type(value)).collect();
            let values = values(func, access, &types, input)?;
            // A constant could put an access plainly outside its slot, which a fresh build notices.
            let is_constant = |&value: &Value| {
                let inst = func.dfg.value_def(value).inst();
                inst.is_some_and(|inst| func.dfg.insts[inst].opcode() == Opcode::Iconst)
            };
            if values.iter().any(is_constant) {
                return Err(arbitrary::Error::IncorrectFormat);
            }
            (format!("replace {access} by {values:?}"), editor.replace(access, &values))
        }
        15 => (format!("split {edge:?}"), editor.split_edge(edge).map(drop)),
        16 => {
            let edges_of = |&from: &Block| {
                let edges =
                    func.block_successors(from).enumerate().filter(move |edge| edge.1 == to);
                edges.map(move |(index, _)| Edge::new(from, index))
            };
            let mut edges: Vec<_> = blocks.iter().flat_map(edges_of).collect();
            edges.retain(|_| input.ratio(2, 3).unwrap_or(true));
            (format!("gather {edges:?}"), editor.gather_edges(&edges).map(drop))
        }
        17 => (format!("split at {place}"), editor.split_block(place).map(drop)),
        18 => (format!("merge {block}"), editor.merge_blocks(block)),
        19 => {
            let labels = successors.get(edge.index).map(|&block| labels_in(func, block));
            let outcome = editor.clone_block(edge).map(|copy| {
                assert_eq!(Some(labels_in(editor.func(), copy)), labels, "a copy loses its labels");
            });
            (format!("clone {edge:?}"), outcome)
        }
        20 => {
            let condition = values(func, last, &[types::I32], input)?[0];
            (format!("add {block} to {to}"), editor.add_edge(block, condition, to, &arguments))
        }
        21 => (format!("redirect {edge:?} to {to}"), editor.redirect_edge(edge, to, &arguments)),
        22 => (format!("remove {edge:?}"), editor.remove_edge(edge)),
        _ => ("remove unreachable blocks".to_string(), editor.remove_unreachable_blocks()),
    })
}

/// Values of these types, most of which are available at `inst`.
fn values(
    func: &Function,
    inst: Inst,
    types: &[Type],
    input: &mut Unstructured<'_>,
) -> Choice<Vec<Value>> {
    let blocks = [func.layout.entry_block(), func.layout.inst_block(inst)];
    let defined = |block| {
        let earlier = func.layout.block_insts(block).take_while(move |&earlier| earlier != inst);
        func.dfg.block_params(block).iter().chain(earlier.flat_map(|i| func.dfg.inst_results(i)))
    };
    let mut pool: Vec<Value> = blocks.into_iter().flatten().flat_map(defined).copied().collect();
    pool.push(Value::from_u32(input.choose_index(func.dfg.num_values())? as u32));
    let mut choose = |&ty: &Type| {
        let fitting: Vec<_> =
            pool.iter().copied().filter(|&v| func.dfg.value_type(v) == ty).collect();
        input.choose(&fitting).copied()
    };
    types.iter().map(&mut choose).collect()
}

/// For each phi that merges only one state, however indirectly, that state.
fn trivial_phis<F: Borrow<Function>>(ssa: &MemorySsa<F>) -> Map<Access, Access> {
    let phis: Vec<_> = ssa.blocks().filter_map(|block| Some((block, ssa.phi(block)?))).collect();
    let mut meaning = Map::default();
    // Each phi starts with no meaning, and settles in reverse postorder.
    for _ in 0..phis.len() + 2 {
        for &(block, phi) in &phis {
            let resolve = |(_, input)| match input {
                Access::Phi(_) => meaning.get(&input).copied(),
                _ => Some(input),
            };
            let inputs: Vec<_> =
                ssa.inputs(block).filter_map(resolve).filter(|&i| i != phi).collect();
            if let Some(&first) = inputs.first() {
                meaning.insert(phi, if inputs.iter().all(|&i| i == first) { first } else { phi });
            }
        }
    }
    meaning
}

fn compare(
    edited: &mut MemorySsa<&mut Function>,
    fresh: &mut MemorySsa<&Function>,
) -> Result<(), String> {
    let meanings = [trivial_phis(edited), trivial_phis(fresh)];
    let mut previous = None;
    for inst in insts(fresh) {
        let states = [edited.reaching(inst), fresh.reaching(inst)];
        let [ours, theirs] =
            [0, 1].map(|i| states[i].map(|s| meanings[i].get(&s).copied().unwrap_or(s)));
        if (edited.access(inst), ours) != (fresh.access(inst), theirs) {
            return Err(format!(
                "{inst} is reached by {ours:?}, but by {theirs:?} in a fresh build"
            ));
        }
        // What the updater remembers of escapes may cost precision, but must never add any.
        if let (Some(clobber), Some(Clobber::Def(def))) =
            (edited.clobber(inst), fresh.clobber(inst))
            && !edited.dominates(Access::Def(def), state(clobber))
        {
            return Err(format!("{inst} has the clobber {clobber:?}, but {def} in a fresh build"));
        }
        if let Some(here) = fresh.location(inst)
            && let Some((other, there)) = previous.replace((inst, here))
            && edited.alias(&here, &there) == Alias::No
            && fresh.alias(&here, &there) != Alias::No
        {
            return Err(format!("{inst} misses {other}, but not in a fresh build"));
        }
    }
    Ok(())
}
