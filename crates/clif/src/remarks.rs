//! Puts the optimiser's remarks in terms of the file that it was given.

use crate::{ClifFile, ClifFunction, Report};
use cranelift_codegen::ir::{Inst, SourceLoc};
use memssa::{Outcome, Remark};

impl ClifFile {
    /// A line for each remark in `reports`, which came from optimising a copy of this file.
    pub fn remarks(&self, reports: &[Report]) -> String {
        let mut lines = String::new();
        for (function, report) in self.functions.iter().zip(reports) {
            for remark in &report.remarks {
                let line = function.line_of(remark.inst).unwrap_or(function.line);
                lines += &format!("{}:{line}: {}\n", self.name, describe(function, remark));
            }
        }
        lines
    }
}

fn describe(function: &ClifFunction, remark: &Remark) -> String {
    let subject = quote(function, remark.inst, remark.srcloc);
    let cite = |(inst, srcloc)| {
        let line = function.line_of(inst).map(|line| format!(" on line {line}"));
        quote(function, inst, srcloc) + &line.unwrap_or_default()
    };
    match remark.outcome {
        Outcome::Removed { rewrite: "inline.call", .. } => format!("{subject} was inlined"),
        Outcome::Removed { rewrite, by: Some(by), .. } => {
            format!("{subject} was removed by {rewrite}: {}", cite(by))
        }
        Outcome::Removed { rewrite, .. } => format!("{subject} was removed by {rewrite}"),
        Outcome::Kept { reason, blocker: Some(blocker), .. } => {
            format!("{subject} stays: {reason}: {}", cite(blocker))
        }
        Outcome::Kept { reason, .. } => format!("{subject} stays: {reason}"),
        _ => format!("{subject}: {:?}", remark.outcome),
    }
}

fn quote(function: &ClifFunction, inst: Inst, srcloc: SourceLoc) -> String {
    let place = if srcloc.is_default() { String::new() } else { format!(" at {srcloc}") };
    if !function.func.dfg.inst_is_valid(inst) {
        return format!("an instruction that memssa added{place}");
    }
    let text = function.func.dfg.display_inst(inst).to_string();
    format!("`{}`{place}", text.split(';').next().unwrap_or_default().trim_end())
}
