//! The `; expect:` lines, which bound what is left of a function.

use cranelift_codegen::ir::Function;
use memssa::Stats;
use memssa_clif::metrics::{Kind, Scope, count, returns_constant};

const USAGE: &str = "expected `returns-constant`, `same-behaviour`, or `METRIC <= N` (or `>=`, `==`) \
    with `loads`, `stores`, `insts(OPCODE)`, one of those after `loop-` or `path-`, or `counter(NAME)`";

/// What an expectation is checked against.
pub(super) struct Evidence<'a> {
    pub stats: &'a Stats,
    /// After memssa.
    pub optimized: &'a Function,
    /// After memssa and then Cranelift's mid-end.
    pub finished: &'a Function,
    /// After Cranelift's mid-end alone.
    pub stock: &'a Function,
}

impl Evidence<'_> {
    /// Checks what follows `expect:`.
    pub fn check(&self, expectation: &str) -> Result<(), String> {
        let (metric, relation, bound) = match *expectation.split_whitespace().collect::<Vec<_>>() {
            ["same-behaviour"] => return Ok(()),
            ["returns-constant"] if returns_constant(self.finished) => return Ok(()),
            ["returns-constant"] => return Err(format!("it does not, in\n{}", self.finished)),
            [metric, relation @ ("<=" | ">=" | "=="), bound] => {
                (metric, relation, bound.parse::<u64>().map_err(|_| USAGE)?)
            }
            _ => return Err(USAGE.to_owned()),
        };
        let (found, func) = match argument(metric, "counter") {
            Some(name) => (self.counter(name)?, self.optimized),
            None => {
                let (kind, scope) = parse_metric(metric)?;
                // We cannot be asked to keep what Cranelift would remove without us.
                let lost = relation == ">=" && count(self.stock, kind, scope) < bound;
                let func = if lost { self.optimized } else { self.finished };
                (count(func, kind, scope), func)
            }
        };
        let holds = match relation {
            "<=" => found <= bound,
            ">=" => found >= bound,
            _ => found == bound,
        };
        if holds { Ok(()) } else { Err(format!("it is {found}, in\n{func}")) }
    }

    fn counter(&self, name: &str) -> Result<u64, String> {
        let found = self.stats.counters().find(|&(known, _)| known == name);
        found.map(|(_, count)| count).ok_or_else(|| {
            let known: Vec<_> = self.stats.counters().map(|(known, _)| known).collect();
            format!("no counter `{name}`; there are: {}", known.join(", "))
        })
    }
}

fn argument<'a>(metric: &'a str, name: &str) -> Option<&'a str> {
    metric.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

fn parse_metric(metric: &str) -> Result<(Kind, Scope), String> {
    let (scope, kind) = match metric.split_once('-') {
        Some(("loop", kind)) => (Scope::Loops, kind),
        Some(("path", kind)) => (Scope::Path, kind),
        _ => (Scope::Function, metric),
    };
    let kind = match (kind, argument(kind, "insts")) {
        ("loads", _) => Kind::Loads,
        ("stores", _) => Kind::Stores,
        (_, Some(name)) => Kind::Opcode(name.parse().map_err(|_| format!("no opcode `{name}`"))?),
        _ => return Err(USAGE.to_owned()),
    };
    Ok((kind, scope))
}
