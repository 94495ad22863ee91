//! memssa's own commands.

use super::execution::VERSIONS;
use super::expect::Evidence;
use super::session::{Session, when};
use super::stock::still_compiles;
use crate::Executable;
use crate::execute::compare_on_arguments;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_reader::{TestCommand, TestOption};
use memssa::Options;
use memssa_check::{Checker, Engine, Program};
use memssa_clif::{
    BackEnd, ClifFile, Comment, Error, Printer, Report, Result, Target, View, parse_level,
    with_shield, write_function,
};
use std::fmt::Display;

/// The most inputs that `test check` tries on each function.
const CHECK_INPUTS: u64 = 400;

/// `options` as `command` changes them, and which of `flags` it has.
fn parse_options<const N: usize>(
    mut options: Options,
    command: &TestCommand<'_>,
    flags: [&str; N],
) -> Result<(Options, [bool; N])> {
    // A list of passes overrides the level's, wherever it stands.
    let is_level = |option: &&TestOption<'_>| matches!(option, TestOption::Value("level", _));
    let (levels, others): (Vec<_>, Vec<_>) = command.options.iter().partition(is_level);
    for option in levels.into_iter().chain(others) {
        let bad = |cause: &dyn Display| Error::new(format!("`{option}`: {cause}"));
        options = match *option {
            TestOption::Value("passes", list) => {
                options.with_passes(list.parse().map_err(|e| bad(&e))?)
            }
            TestOption::Value("level", n) => {
                options.with_level(parse_level(n).map_err(|e| bad(&e))?)
            }
            TestOption::Value("budget", n) => options.with_budget(n.parse().map_err(|e| bad(&e))?),
            TestOption::Value("rewrite-limit", n) => {
                options.with_rewrite_limit(Some(n.parse().map_err(|e| bad(&e))?))
            }
            TestOption::Flag("no-inference") => options.with_inference(false),
            TestOption::Flag("no-distinct-symbols") => options.with_distinct_symbols(false),
            TestOption::Flag(flag) if flags.contains(&flag) => options,
            _ => return Err(Error::new(format!("unknown option `{option}`"))),
        };
    }
    Ok((options, flags.map(|flag| command.options.contains(&TestOption::Flag(flag)))))
}

/// The file's targets, or both of ours if it names none. Any signature may be used.
fn targets(session: &Session<'_>) -> Result<Vec<Target>> {
    let header = &session.file.header;
    let mut targets = header.targets.clone();
    if targets.is_empty() {
        for name in ["x86_64", "aarch64"] {
            targets.push(header.target(Some(&name.parse()?))?);
        }
    }
    let permissive = |target: Target| {
        target
            .with_default("enable_multi_ret_implicit_sret")
            .with_default("enable_llvm_abi_extensions")
    };
    Ok(targets.into_iter().map(permissive).collect())
}

/// What the optimiser makes of a file for one `opt_level`.
struct Outputs {
    optimized: ClifFile,
    reports: Vec<Report>,
    /// The same with `shield` as the last pass.
    shielded: ClifFile,
}

impl Outputs {
    fn new(session: &Session<'_>, isa: &dyn TargetIsa, options: &Options) -> Result<Self> {
        let (optimized, reports) = session.optimized(isa, options)?;
        let shielded = match with_shield(options) {
            Some(options) => session.optimized(isa, &options)?.0,
            None => optimized.clone(),
        };
        Ok(Self { optimized, reports, shielded })
    }
}

/// `test opt`: checks the optimiser's output by its text, by its metrics and by executing it.
pub(super) fn opt(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let (options, [precise]) =
        parse_options(session.config.options.clone(), command, ["precise-output"])?;
    let names_place = command.options.iter().any(|option| {
        matches!(option, TestOption::Value("passes", list) if list.split(',').any(|name| name == "place"))
    });
    session.for_each(targets(session)?, |session, target| {
        session.result.ran = true;
        let plain = &*target.clone().with("opt_level=none").isa()?;
        let fast = &*target.clone().with("opt_level=speed").isa()?;
        let shown =
            target.with_default(if names_place { "opt_level=none" } else { "opt_level=speed" });
        let shows_plain = shown.isa()?.flags().opt_level() == OptLevel::None;
        let [for_plain, for_fast] = [plain, fast].map(|isa| Outputs::new(session, isa, &options));
        let (for_plain, for_fast) = (for_plain?, for_fast?);
        let shown = if shows_plain { &for_plain } else { &for_fast };
        for (index, function) in shown.optimized.functions.iter().enumerate() {
            session.check_text(index, &write_function(&function.func, &function.facts)?, precise);
        }
        for (index, before) in session.file.functions.iter().enumerate() {
            session.result.stats += &shown.reports[index].stats;
            check_expectations(session, index, shown, fast)?;
            session.note(still_compiles(before, &for_plain.optimized.functions[index], plain));
            session.note(still_compiles(before, &for_fast.shielded.functions[index], fast));
        }
        let versions = [
            (session.file, plain),
            (&for_plain.optimized, plain),
            (&for_fast.shielded, fast),
            (&for_plain.shielded, fast),
        ];
        execute(session, &versions)
    });
    Ok(())
}

/// `test memory-ssa`: verifies the analysis, and checks its text. No pass runs unless one is named.
pub(super) fn memory_ssa(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let untouched = session.config.options.clone().with_passes("none".parse().map_err(Error::new)?);
    let (options, [clobbers, numbers, precise]) =
        parse_options(untouched, command, ["clobbers", "numbers", "precise-output"])?;
    let view = &View { clobbers, numbers, ..View::default() };
    session.for_each(targets(session)?, |session, target| {
        session.result.ran = true;
        let isa = &*target.isa()?;
        let (file, _) = session.optimized(isa, &options)?;
        let printer = Printer { isa, options: &options, facts: &file.facts, view, verify: true };
        for (index, function) in file.functions.iter().enumerate() {
            session.check_text(index, &printer.text(function)?, precise);
        }
        Ok(())
    });
    Ok(())
}

/// `test check`: compares each function with its optimised form, in an interpreter that makes up
/// its own inputs.
pub(super) fn check(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let (options, []) = parse_options(session.config.options.clone(), command, [])?;
    session.for_each(targets(session)?, |session, target| {
        session.result.ran = true;
        session.file.verify(&*target.isa()?)?;
        let failed = |error: &dyn Display| Error::new(format!("{error:#}"));
        let program = Program::from(session.file);
        let mut checker =
            Checker::new(Engine::Interpreter, &target, options.clone()).map_err(|e| failed(&e))?;
        checker.check(&program, CHECK_INPUTS).map_err(|finding| failed(&finding))?;
        match checker.evidence.complete_runs {
            0 => Err(Error::new(format!(
                "no run reached its end\n{}",
                checker.evidence.report(&program)
            ))),
            _ => Ok(()),
        }
    });
    Ok(())
}

/// `test back-ends`: each function must compile for each target, as written and optimised. With no
/// `target` line, that is every back end.
pub(super) fn back_ends(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let (options, []) = parse_options(session.config.options.clone(), command, [])?;
    let options = BackEnd::shielded(&options);
    let file = session.file;
    let back_ends = match &file.header.targets[..] {
        [] => BackEnd::all().into_iter().filter(|b| b.isa().pointer_bits() == 64).collect(),
        named => named.iter().map(BackEnd::new).collect::<Result<Vec<_>>>()?,
    };
    session.result.ran = true;
    for (back_end, isa) in back_ends.iter().flat_map(|b| b.both_isas().map(|isa| (b, isa))) {
        file.verify(isa)?;
        let (optimized, _) = session.optimized(isa, &options)?;
        for (before, after) in file.functions.iter().zip(&optimized.functions) {
            let verdict = (back_end.compiles(&before.func))
                .and_then(|()| back_end.still_compiles(&before.func, &after.func));
            session.note(verdict.map_err(|cause| Error::at(before.line, cause)));
        }
    }
    Ok(())
}

/// The `; NAME:` lines of function `index`. In a file with one function they may stand above it.
fn lines_for<'a>(file: &'a ClifFile, index: usize, name: &str) -> Result<Vec<(usize, &'a str)>> {
    let line = |comment: &'a Comment| Some((comment.line, comment.directive(name)?));
    let mut lines: Vec<_> = file.header.comments.iter().filter_map(line).collect();
    if let Some(&(line, _)) = lines.first().filter(|_| file.functions.len() > 1) {
        let cause = format!("with several functions, put `; {name}:` inside or after its own");
        return Err(Error::at(line, cause));
    }
    lines.extend(file.functions[index].comments.iter().filter_map(line));
    Ok(lines)
}

fn check_expectations(
    session: &mut Session<'_>,
    index: usize,
    Outputs { optimized, reports, shielded }: &Outputs,
    isa: &dyn TargetIsa,
) -> Result<()> {
    let expectations = lines_for(session.file, index, "expect")?;
    if expectations.is_empty() {
        return Ok(());
    }
    let evidence = Evidence {
        stats: &reports[index].stats,
        optimized: &optimized.functions[index].func,
        finished: &shielded.functions[index].after_mid_end(isa)?,
        stock: &session.file.functions[index].after_mid_end(isa)?,
    };
    let is_executed = !lines_for(session.file, index, "args")?.is_empty();
    for (line, expectation) in expectations {
        let verdict = match expectation {
            "same-behaviour" if !is_executed => Err("it needs an `; args:` line".to_owned()),
            _ => evidence.check(expectation),
        };
        session.note(verdict.map_err(|cause| Error::at(line, format!("`{expectation}`: {cause}"))));
    }
    Ok(())
}

/// Runs the `; args:` and `; run:` lines on every version.
fn execute(session: &mut Session<'_>, versions: &[(&ClifFile, &dyn TargetIsa)]) -> Result<()> {
    let (file, isa) = versions[0];
    let comments = file.functions.iter().flat_map(|function| &function.comments);
    let wanted = comments.chain(&file.header.comments).any(Comment::is_about_execution);
    if !wanted || !session.can_execute(isa)? {
        return Ok(());
    }
    // Cranelift cannot lower all that memssa optimises: big-endian accesses, for one.
    if let Some(function) = file.functions.iter().find(|f| f.compile(isa).is_err()) {
        let (name, architecture) = (&function.func.name, isa.triple().architecture);
        session.skip(format!(
            "nothing was executed on {architecture}, where Cranelift cannot compile {name}"
        ));
        return Ok(());
    }
    let mut executable = Executable::with_versions(versions, session.config.timeout)
        .map_err(|(version, error)| when(VERSIONS[version])(error))?;
    session.run_natively(&mut executable, versions.len(), isa);
    for (index, function) in file.functions.iter().enumerate() {
        for (line, words) in lines_for(file, index, "args")? {
            let verdict =
                compare_on_arguments(&mut executable, index, &function.func.signature, words);
            session.note(verdict.map_err(|(version, cause)| {
                Error::at(line, format!("{} {}: {cause}", function.func.name, VERSIONS[version]))
            }));
        }
    }
    Ok(())
}
