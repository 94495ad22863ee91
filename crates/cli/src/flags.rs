//! The arguments that several subcommands share.

use anyhow::Result;
use memssa::{Level, Options, Passes};
use memssa_clif::Setting;
use std::time::Duration;

/// Cranelift's settings.
#[derive(clap::Args)]
pub struct Settings {
    /// Give Cranelift a setting, such as `opt_level=speed`, in place of the file's; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<Setting>,
}

/// The optimiser's options.
#[derive(clap::Args)]
#[command(next_help_heading = "Optimiser")]
pub struct OptimizerFlags {
    /// The level: -O2 inlines where the code gets no larger, and -O3 wherever it pays [default: 1]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = memssa_clif::parse_level, overrides_with = "level")]
    pub level: Option<Level>,
    #[arg(long, value_name = "LIST", help = passes_help())]
    pub passes: Option<Passes>,
    /// Stop after N rewrites in each function, to find a wrong one by bisection
    #[arg(long, value_name = "N")]
    rewrite_limit: Option<u64>,
    /// Scale the effort spent on searches
    #[arg(long, value_name = "PERCENT", default_value_t = 100)]
    budget: u32,
    /// Verify the function and the analyses after every pass
    #[arg(long)]
    self_checks: bool,
    /// Learn nothing from the bodies of callees
    #[arg(long)]
    no_inference: bool,
    /// Allow for colocated symbols that overlap
    #[arg(long)]
    no_distinct_symbols: bool,
}

impl OptimizerFlags {
    /// The options that the flags ask for.
    pub fn options(&self) -> Options {
        let usual = Options::default().with_level(self.level.unwrap_or_default());
        let passes = self.passes.as_ref().unwrap_or(usual.passes()).clone();
        usual
            .with_passes(passes)
            .with_rewrite_limit(self.rewrite_limit)
            .with_budget(self.budget)
            .with_self_checks(self.self_checks)
            .with_inference(!self.no_inference)
            .with_distinct_symbols(!self.no_distinct_symbols)
    }
}

fn passes_help() -> String {
    let available = Passes::available().collect::<Vec<_>>().join(", ");
    format!("The passes to run, separated by commas, or `none`: {available}")
}

/// The limit on executing code.
#[derive(clap::Args)]
pub struct Timeout {
    /// The time that one call may take
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
