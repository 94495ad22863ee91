//! `memssa opt`: CLIF in, optimised CLIF out.

use crate::flags::OptimizerFlags;
use crate::input::Input;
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
        self.input.check_fits(&self.output)?;
        let options = self.optimizer.options().with_remarks(self.remarks);
        let (mut text, mut stats) = (String::new(), Vec::new());
        let is_clean = self.input.for_each(|module| {
            let (isa, mut file) = (module.isa()?, module.file.clone());
            let reports = file.optimize(&*isa, &options)?;
            let written = file.write_optimized(&module.file, &*isa, &options, output::warn)?;
            let separator = if text.is_empty() { String::new() } else { file.separator() };
            text.extend([separator, written]);
            output::note(module.file.remarks(&reports));
            stats.extend(reports.into_iter().map(|report| report.stats));
            Ok(())
        });
        if self.stats {
            output::counters(stats.iter());
        }
        output::finish(&self.output, text, is_clean)
    }
}
