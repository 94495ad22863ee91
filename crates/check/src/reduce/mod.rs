//! Shrinks a failing program to a filetest, and names the rewrite at fault.
//!
//! It tries each simplification in turn, and keeps those after which the program still verifies and
//! still fails in the same way. One that makes the input undefined cannot pass for a failure, because
//! the interpreter stops comparing there.

mod edits;

use crate::rng::mix;
use crate::{Checker, Engine, Finding, Kind, Program};
use cranelift_codegen::ir::Function;
use cranelift_codegen::verify_function;
use memssa::{Level, Options, Stats};
use memssa_clif::ClifFile;
use memssa_native::catch_panic;

/// How many inputs may show that a candidate still fails.
const INPUTS: u64 = 24;

/// A failing program that no single step makes smaller.
pub struct Reduced {
    /// What is left of the program.
    pub program: Program,
    /// What is wrong with it.
    pub finding: Finding,
    /// The options, with as few passes as still fail.
    pub options: Options,
    /// The lowest rewrite limit that fails, and the counters that its last rewrite raises.
    pub culprit: Option<(u64, Vec<&'static str>)>,
    engine: Engine,
    entry: usize,
}

impl Checker {
    /// Shrinks `program`, in which this checker has just made `finding`.
    pub fn reduce(&mut self, program: &Program, finding: Finding) -> Reduced {
        let (options, evidence) =
            (self.optimizer.options().clone(), std::mem::take(&mut self.evidence));
        let mut state = Reduced {
            program: program.clone(),
            entry: finding.run.map_or(0, |(entry, _)| entry),
            finding,
            options: options.clone(),
            culprit: None,
            engine: self.engine(),
        };
        state.program.functions.iter_mut().for_each(|func| func.dfg.resolve_all_aliases());
        // A limit would make the failure depend on every rewrite before it.
        state.try_options(self, options.clone().with_rewrite_limit(None));
        state.try_options(self, state.options.clone().with_budget(100));
        while state.drop_functions(self) | state.drop_passes(self) | state.simplify(self) {}
        state.culprit = state.bisect(self);
        self.optimizer.set_options(options);
        self.evidence = evidence;
        state
    }
}

impl Reduced {
    /// The finding in `program`, if it is like the one in hand.
    fn fails(
        &self,
        checker: &mut Checker,
        program: &Program,
        entry: usize,
        options: &Options,
    ) -> Option<Finding> {
        checker.optimizer.set_options(options.clone());
        let known = self.finding.run.map(|(_, seed)| seed);
        let others = (0..INPUTS).map(|input| mix(entry as u64, input)).filter(|_| known.is_some());
        let finding = checker.check_entry(program, entry, known.into_iter().chain(others)).err()?;
        let gist = |finding: &Finding| -> String {
            let is_failure = finding.kind == Kind::Failure;
            finding.message.chars().filter(|c| is_failure && c.is_alphabetic()).take(32).collect()
        };
        (finding.kind == self.finding.kind && gist(&finding) == gist(&self.finding))
            .then_some(finding)
    }

    fn try_program(&mut self, checker: &mut Checker, program: Program, entry: usize) -> bool {
        let Some(finding) = self.fails(checker, &program, entry, &self.options) else {
            return false;
        };
        (self.program, self.entry, self.finding) = (program, entry, finding);
        true
    }

    fn try_options(&mut self, checker: &mut Checker, options: Options) -> bool {
        let Some(finding) = self.fails(checker, &self.program, self.entry, &options) else {
            return false;
        };
        (self.options, self.finding) = (options, finding);
        true
    }

    /// Keeps one function alone, or one with its callees.
    fn drop_functions(&mut self, checker: &mut Checker) -> bool {
        let reach = self.program.reach();
        let mut roots: Vec<usize> = match self.finding.kind {
            Kind::Difference => reach[self.entry].iter().copied().collect(),
            Kind::Failure => (0..reach.len()).collect(),
        };
        roots.sort_by_key(|&root| reach[root].len());
        let alone = roots.iter().map(|&root| (root, vec![root]));
        let with_callees = roots.iter().map(|&root| (root, reach[root].iter().copied().collect()));
        alone.chain(with_callees).filter(|(_, kept)| kept.len() < reach.len()).any(
            |(root, kept)| {
                let entry = kept.partition_point(|&index| index < root);
                self.try_program(checker, self.program.subset(kept), entry)
            },
        )
    }

    fn drop_passes(&mut self, checker: &mut Checker) -> bool {
        let names: Vec<_> = self.options.passes().names().collect();
        // Without `shield`, stock Cranelift would add failures of its own.
        let droppable = names.len()
            - usize::from(self.engine == Engine::Native && names.last() == Some(&"shield"));
        (0..droppable).rev().any(|dropped| {
            let rest = [&names[..dropped], &names[dropped + 1..]].concat().join(",");
            let passes = if rest.is_empty() { "none" } else { &rest }.parse();
            passes.is_ok_and(|passes| {
                self.try_options(checker, self.options.clone().with_passes(passes))
            })
        })
    }

    fn simplify(&mut self, checker: &mut Checker) -> bool {
        let mut progress = false;
        for index in (0..self.program.functions.len()).rev() {
            for edit in edits::candidates(&self.program.functions[index]) {
                let mut func = self.program.functions[index].clone();
                if edit.apply(&mut func).is_some() {
                    let mut swept = func.clone();
                    edits::sweep(&mut swept);
                    progress |= self.try_function(checker, index, swept)
                        || (self.finding.kind == Kind::Failure
                            && self.try_function(checker, index, func));
                }
            }
        }
        progress
    }

    fn try_function(&mut self, checker: &mut Checker, index: usize, func: Function) -> bool {
        let is_lighter = edits::weight(&func) < edits::weight(&self.program.functions[index]);
        if !is_lighter || catch_panic(|| verify_function(&func, &*checker.isa).is_ok()) != Ok(true)
        {
            return false;
        }
        let mut program = self.program.clone();
        program.functions[index] = func;
        self.try_program(checker, program, self.entry)
    }

    fn bisect(&self, checker: &mut Checker) -> Option<(u64, Vec<&'static str>)> {
        let mut attempt = |limit| {
            checker.evidence.stats = Stats::default();
            let options = self.options.clone().with_rewrite_limit(Some(limit));
            let fails = self.fails(checker, &self.program, self.entry, &options).is_some();
            (fails, checker.evidence.stats.clone())
        };
        let mut high = (0..24).map(|power| (1 << power) - 1).find(|&limit| attempt(limit).0)?;
        let mut low = u64::checked_sub(high, 1)? / 2;
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if attempt(middle).0 { &mut high } else { &mut low }) = middle;
        }
        let (before, after) = (attempt(low).1, attempt(high).1);
        let raised =
            before.counters().zip(after.counters()).filter(|(a, b)| a.1 < b.1 && a.0.contains('.'));
        Some((high, raised.map(|((name, _), _)| name).collect()))
    }

    /// The program as a filetest, with the settings and targets of `file`.
    pub fn filetest_like(&self, file: &ClifFile) -> memssa_clif::Result<String> {
        let header = file.header.to_string();
        let lines = header.split_inclusive('\n').filter(|line| !line.starts_with("test "));
        self.filetest(&lines.collect::<String>())
    }

    /// The program as a filetest. `preamble` holds any `set` and `target` lines.
    pub fn filetest(&self, preamble: &str) -> memssa_clif::Result<String> {
        let mut text: String = self
            .finding
            .message
            .lines()
            .map(|line| format!("; {}\n", line.replace("; ", ", ")))
            .collect();
        if let Some((limit, rewrites)) = &self.culprit {
            text += &format!(
                "; The first rewrite limit that fails is {limit}: {}.\n",
                rewrites.join(", ")
            );
        }
        text += &format!("test check {}\n{preamble}\n", spell(&self.options));
        let functions = self.program.write()?;
        let tidy: String =
            functions.split_inclusive("\n}\n").map(without_unused_declarations).collect();
        let parses = ClifFile::parse("", &format!("{text}{tidy}")).is_ok();
        Ok(text + if parses { &tidy } else { &functions })
    }
}

/// The words for `options` on a `test` line.
fn spell(options: &Options) -> String {
    // Options can be set and compared, but most cannot be read.
    let same = |other: Options| other == *options;
    let budget = (0..=10_000).find(|&budget| same(options.clone().with_budget(budget)));
    let limit = (0..=10_000).find(|&limit| same(options.clone().with_rewrite_limit(Some(limit))));
    let level = [Level::O2, Level::O3].iter().position(|&level| level == options.level());
    let words = [
        level.map(|above| format!("level={}", above + 2)),
        Some(format!("passes={}", options.passes())),
        budget.filter(|&budget| budget != 100).map(|budget| format!("budget={budget}")),
        limit.map(|limit| format!("rewrite-limit={limit}")),
        (!options.inference()).then(|| "no-inference".to_string()),
        same(options.clone().with_distinct_symbols(false))
            .then(|| "no-distinct-symbols".to_string()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Drops from one function's text the slots, symbols, callees and regions that no instruction uses.
fn without_unused_declarations(function: &str) -> String {
    let words = |line: &str| -> Vec<String> {
        line.split(|c: char| !c.is_alphanumeric())
            .filter(|w| !w.is_empty())
            .map(String::from)
            .collect()
    };
    let is_entity = |word: &String| {
        let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
        ["ss", "gv", "sig", "fn", "region"].contains(&kind)
    };
    // The entity that a line declares, or states a fact about.
    let subject =
        |line: &str| words(line).into_iter().find(|word| word != "memssa").filter(is_entity);
    let mut lines: Vec<&str> = function.split_inclusive('\n').collect();
    loop {
        let mentions = |line: &&str| {
            let subject = subject(line);
            words(line).into_iter().filter(move |word| Some(word) != subject.as_ref())
        };
        let used: std::collections::BTreeSet<String> = lines.iter().flat_map(mentions).collect();
        let count = lines.len();
        lines.retain(|line| subject(line).is_none_or(|entity| used.contains(&entity)));
        if lines.len() == count {
            return lines.concat();
        }
    }
}
