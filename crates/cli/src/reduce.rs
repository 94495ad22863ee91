//! `memssa reduce`: shrinks a file that fails `memssa check` to a filetest.

use crate::{check, output};
use anyhow::{Result, bail};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to write the filetest
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    check: check::Args,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.check.input.check_spared_by(&self.output)?;
        let (mut names, mut reduced) = (Vec::new(), None);
        let is_clean = self.check.input.for_each(|module| {
            let (program, mut checker) = self.check.prepare(&module)?;
            if reduced.is_none()
                && let Err(finding) = checker.check(&program, self.check.inputs)
            {
                reduced = Some(checker.reduce(&program, finding).filetest_like(&module.file)?);
            }
            names.push(module.file.name);
            Ok(())
        });
        names.dedup();
        match reduced {
            Some(text) => output::finish(&self.output, text, is_clean),
            None if is_clean => {
                bail!(
                    "{}: nothing to reduce, since `memssa check` finds no difference",
                    names.join(", ")
                )
            }
            None => Ok(ExitCode::FAILURE),
        }
    }
}
