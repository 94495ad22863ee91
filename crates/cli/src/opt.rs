//! `memssa opt`: CLIF in, optimised CLIF out.

use crate::flags::{Input, OptimizerFlags};
use crate::output;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Print the optimiser's counters on standard error
    #[arg(long)]
    stats: bool,
    /// Say on standard error what became of each load and store, and of each call that could be inlined
    #[arg(long)]
    remarks: bool,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut file, isa) = self.input.read()?;
        let original = self.remarks.then(|| file.clone());
        let reports = file.optimize(&*isa, &self.optimizer.options().with_remarks(self.remarks))?;
        output::write(&self.output, file.write()?)?;
        if let Some(original) = original {
            output::note(original.remarks(&reports));
        }
        if self.stats {
            output::counters(reports.iter().map(|report| &report.stats));
        }
        Ok(ExitCode::SUCCESS)
    }
}
