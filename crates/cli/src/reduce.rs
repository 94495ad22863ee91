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
        let (file, program, mut checker) = self.check.prepare()?;
        let Err(finding) = checker.check(&program, self.check.inputs) else {
            bail!("{}: nothing to reduce, since `memssa check` finds no difference", file.name);
        };
        output::write(&self.output, checker.reduce(&program, finding).filetest_like(&file)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
