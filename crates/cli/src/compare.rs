//! `memssa compare`: stock Cranelift beside memssa followed by Cranelift.

use crate::flags::OptimizerFlags;
use crate::input::Input;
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
const COLUMNS: [(&str, &str); 7] = [
    ("loads", "loads"),
    ("stores", "stores"),
    ("frame bytes", "frame_bytes"),
    ("code bytes", "code_bytes"),
    ("compile µs", "compile_microseconds"),
    ("spills", "spills"),
    ("libcalls", "libcalls"),
];

fn values(side: &Measures) -> [u64; COLUMNS.len()] {
    let &Measures { loads, stores, libcalls, spills, frame_bytes, code_bytes, time } = side;
    [loads, stores, frame_bytes, code_bytes, time.as_micros() as u64, spills, libcalls]
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut functions, mut target, mut all_compile) = (Vec::new(), None, true);
        let is_clean = self.input.for_each(|module| {
            let compiler = Compiler::new(module.target, self.optimizer.options())?;
            target.get_or_insert_with(|| compiler.isa.triple().to_string());
            for row in module.file.compare(&compiler)? {
                all_compile &= row.is_ok();
                functions.extend(row.map_err(|error| output::error(&error.into())));
            }
            Ok(())
        });
        if let Some(target) = target {
            let total = Comparison::total(&functions);
            output::print(match self.json {
                true => json(&target, &functions, &total),
                false => table(&functions, &total),
            })?;
        }
        Ok(output::status(is_clean && all_compile))
    }
}

fn json(target: &str, functions: &[Comparison], total: &Comparison) -> String {
    let side = |side| COLUMNS.iter().map(|&(_, key)| key).zip(values(side)).collect::<Value>();
    let functions: Vec<_> = (functions.iter())
        .map(|f| json!({"file": f.file, "name": f.name, "stock": side(&f.stock), "memssa": side(&f.memssa)}))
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
    let figures = |row: &Comparison| {
        line(&row.name, pairs(row).map(|(a, b)| (a.to_string(), b.to_string())).collect())
    };
    for rows in functions.chunk_by(|a, b| a.file == b.file) {
        if rows.len() < functions.len() {
            text += &format!("{}:\n", rows[0].file.escape_debug());
        }
        text.extend(rows.iter().map(figures));
    }
    text += &figures(total);
    let change = |(stock, ours): (u64, u64)| match stock {
        0 => "-".to_owned(),
        _ => format!("{:+.0}%", 100.0 * (ours as f64 / stock as f64 - 1.0)),
    };
    text + &line("change", pairs(total).map(|pair| (String::new(), change(pair))).collect())
}
