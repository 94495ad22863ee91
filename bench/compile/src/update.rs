//! Times the updater against rebuilding, through the public analysis.
//!
//! The function is a chain of diamonds. A store in an arm that had none changes one input of one
//! phi, so its effect is local.

use crate::shapes::Shape;
use crate::{isa, measured, milliseconds};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, MemFlagsData};
use memssa::analysis::{Editor, MemorySsa};
use std::time::Duration;

const REBUILDS: usize = 5;
const SINGLE_EDITS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The size of the function, in instructions
    #[arg(long, default_value_t = 100_000)]
    size: usize,
    /// The number of stores in the batch
    #[arg(long, default_value_t = 10_000)]
    batch: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (isa, func) = (isa("none")?, Shape::DIAMONDS.functions(self.size)?.remove(0));
        let places = empty_arms(&func);
        ensure!(!places.is_empty(), "the function is too small");
        let spread = |count| (0..count).map(|nth| places[nth * places.len() / count]).collect();
        let (singles, batch): (Vec<_>, Vec<_>) = (spread(SINGLE_EDITS), spread(self.batch));

        let mut rebuild = Duration::MAX;
        for _ in 0..REBUILDS {
            rebuild = rebuild.min(measured(|| Ok(MemorySsa::new(&func, &*isa)?))?);
        }
        let mut ssa = MemorySsa::new(func.clone(), &*isa)?;
        let single = measured(|| singles.iter().try_for_each(|&at| store(&mut ssa.edit(), at)))?
            / SINGLE_EDITS as u32;
        let mut ssa = MemorySsa::new(func, &*isa)?;
        let batched = measured(|| {
            let mut editor = ssa.batch();
            batch.iter().try_for_each(|&at| store(&mut editor, at))
        })?;

        let (speedup, rebuilds) =
            (rebuild.div_duration_f64(single), batched.div_duration_f64(rebuild));
        println!("rebuild    {:>10.4} ms  best of {REBUILDS}", milliseconds(rebuild));
        println!("one store  {:>10.4} ms  {speedup:.0} times faster", milliseconds(single));
        println!("batch      {:>10.4} ms  {rebuilds:.2} rebuilds", milliseconds(batched));
        Ok(())
    }
}

/// The jump of each block that has nothing else.
fn empty_arms(func: &Function) -> Vec<Inst> {
    let layout = &func.layout;
    let only = |block| layout.first_inst(block).filter(|&inst| layout.next_inst(inst).is_none());
    layout.blocks().filter_map(only).collect()
}

fn store(editor: &mut Editor<'_>, before: Inst) -> Result<()> {
    let func = editor.func();
    let pointer = func.dfg.block_params(func.layout.entry_block().context("no entry block")?)[0];
    editor.insert(before, |build| build.store(MemFlagsData::new(), pointer, pointer, 0))?;
    Ok(())
}
