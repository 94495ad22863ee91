//! `memssa print`: shows the memory SSA.

use crate::flags::OptimizerFlags;
use crate::input::Input;
use crate::output;
use anyhow::{Result, bail};
use memssa_clif::{Format, View};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Show only this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Show what last wrote the memory that each access touches
    #[arg(long)]
    clobbers: bool,
    /// Show which values are equal
    #[arg(long)]
    numbers: bool,
    /// Write a Graphviz graph, with clobbers
    #[arg(long, conflicts_with = "html")]
    dot: bool,
    /// Write a page with the function after each pass, with clobbers
    #[arg(long)]
    html: bool,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let format = match (self.dot, self.html) {
            (true, _) => Format::Dot,
            (_, true) => Format::Html,
            _ => Format::Text,
        };
        let clobbers = self.clobbers || format != Format::Text;
        let view = View { format, function: self.function, clobbers, numbers: self.numbers };
        let mut options = self.optimizer.options();
        if self.optimizer.passes.is_none()
            && self.optimizer.level.is_none()
            && format != Format::Html
        {
            options = options.with_passes("none".parse()?);
        }
        self.input.check_spared_by(&self.output)?;
        let (mut names, mut drawn) = (Vec::new(), Vec::new());
        let is_clean = self.input.for_each(|module| {
            let first = drawn.len();
            module.file.draw(&*module.isa()?, &options, &view, &mut drawn)?;
            if let Some(text) = drawn.get_mut(first).filter(|_| format == Format::Text) {
                text.insert_str(0, &module.title());
            }
            names.push(module.file.name);
            Ok(())
        });
        names.dedup();
        let title = names.join(", ");
        match &view.function {
            _ if !drawn.is_empty() => {
                output::finish(&self.output, view.document(&title, &drawn), is_clean)
            }
            Some(name) if is_clean => bail!("{title}: it has no function {name}"),
            _ => Ok(ExitCode::FAILURE),
        }
    }
}
