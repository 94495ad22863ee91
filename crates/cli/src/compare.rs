//! `memssa compare`: stock Cranelift beside memssa followed by Cranelift.

use crate::flags::{Input, OptimizerFlags};
use crate::output;
use anyhow::Result;
use memssa_clif::{Comparison, Compiler, Measures};
use serde_json::{Value, json};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Write JSON in place of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    optimizer: OptimizerFlags,
}

/// Each measure's heading in the table and key in JSON.
const COLUMNS: [(&str, &str); 5] = [
    ("loads", "loads"),
    ("stores", "stores"),
    ("frame bytes", "frame_bytes"),
    ("code bytes", "code_bytes"),
    ("compile µs", "compile_microseconds"),
];

fn values(side: &Measures) -> [u64; COLUMNS.len()] {
    [side.loads, side.stores, side.frame_bytes, side.code_bytes, side.time.as_micros() as u64]
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (file, target) = self.input.read_with_target()?;
        let compiler = Compiler::new(target, self.optimizer.options())?;
        let functions = file.compare(&compiler)?;
        let total = Comparison::total(&functions);
        output::print(match self.json {
            true => json(&compiler.isa.triple().to_string(), &functions, &total),
            false => table(&functions, &total),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn json(target: &str, functions: &[Comparison], total: &Comparison) -> String {
    let side = |side| COLUMNS.iter().map(|&(_, key)| key).zip(values(side)).collect::<Value>();
    let functions: Vec<_> = (functions.iter())
        .map(|f| json!({"name": f.name, "stock": side(&f.stock), "memssa": side(&f.memssa)}))
        .collect();
    let total = json!({"stock": side(&total.stock), "memssa": side(&total.memssa)});
    format!("{:#}\n", json!({"target": target, "functions": functions, "total": total}))
}

fn table(functions: &[Comparison], total: &Comparison) -> String {
    let pairs = |row: &Comparison| values(&row.stock).into_iter().zip(values(&row.memssa));
    // No number is wider than its total.
    let widths: Vec<_> = pairs(total).map(|(a, b)| a.max(b).to_string().len().max(6)).collect();
    let name_width = functions.iter().map(|f| f.name.len()).max().unwrap_or(0).clamp(8, 40);
    let line = |name: &str, cells: Vec<(String, String)>| {
        let cells = cells.iter().zip(&widths).map(|((a, b), &w)| format!("   {a:>w$} {b:>w$}"));
        format!("{name:name_width$}{}\n", cells.collect::<String>())
    };

    let headings =
        COLUMNS.iter().zip(&widths).map(|((name, _), w)| format!("{name:>0$}", 2 * w + 4));
    let mut text = format!("{:name_width$}{}\n", "", headings.collect::<String>());
    text += &line("function", vec![("stock".into(), "memssa".into()); COLUMNS.len()]);
    for row in functions.iter().chain([total]) {
        text += &line(&row.name, pairs(row).map(|(a, b)| (a.to_string(), b.to_string())).collect());
    }
    let change = |(stock, ours): (u64, u64)| match stock {
        0 => "-".to_owned(),
        _ => format!("{:+.0}%", 100.0 * (ours as f64 / stock as f64 - 1.0)),
    };
    text + &line("change", pairs(total).map(|pair| (String::new(), change(pair))).collect())
}
