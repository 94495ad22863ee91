//! Checks text against a function's comments: by filecheck directives, or as precise output.

use super::session::Session;
use filecheck::{Checker, CheckerBuilder, NO_VARIABLES};
use memssa_clif::{ClifFile, ClifFunction, Comment, Error, Result, disk};
use similar::TextDiff;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

/// The precise output that each function should have had, by its position in the file.
pub(super) type Blessings = BTreeMap<usize, String>;

impl Session<'_> {
    /// Checks `actual` against the comments of function `index`.
    pub fn check_text(&mut self, index: usize, actual: &str, precise: bool) {
        let (file, function) = (self.file, &self.file.functions[index]);
        if !precise {
            let comments: Vec<_> = file.header.comments.iter().chain(&function.comments).collect();
            return self.note(check_directives(&comments, actual));
        }
        let lines = |lines: &mut dyn Iterator<Item = &str>| {
            lines.map(|line| line.trim_end().to_owned() + "\n").collect::<String>()
        };
        let actual = lines(&mut actual.lines());
        let expected = lines(
            &mut precise_comments(function)
                .map(|comment| comment.text.strip_prefix("; ").unwrap_or(&comment.text[1..])),
        );
        if actual != expected {
            let changes = diff(&expected, &actual);
            self.fail(
                function.error(format!("the output differs (--bless accepts it):\n{changes}")),
            );
            self.blessings.entry(index).or_insert(actual);
        }
    }
}

/// The comments after a function that are neither prose, which starts `;;`, nor another check.
fn precise_comments(function: &ClifFunction) -> impl Iterator<Item = &Comment> {
    function.comments.iter().filter(|comment| {
        let other = comment.is_about_execution() || comment.directive("expect").is_some();
        comment.line > function.last_line
            && !(comment.trails_code || comment.text.starts_with(";;") || other)
    })
}

pub(super) fn diff(expected: &str, actual: &str) -> String {
    TextDiff::from_lines(expected, actual).unified_diff().header("expected", "actual").to_string()
}

fn check_directives(comments: &[&Comment], text: &str) -> Result<()> {
    let (checker, directives) = checker(comments)?;
    let holds = |checker: &Checker| checker.check(text, NO_VARIABLES);
    if holds(&checker).unwrap_or(false) {
        return Ok(());
    }
    // The culprit ends the shortest list that fails. A `not` reaches only to the next match, so it
    // is tried together with that.
    let is_not = |comment: &Comment| comment.directive("not").is_some();
    let mut start = 0;
    for end in 1..=directives.len() {
        if end < directives.len() && is_not(directives[end - 1]) {
            continue;
        }
        let (checker, _) = self::checker(&directives[..end])?;
        if !holds(&checker).map_err(|error| Error::at(directives[end - 1].line, error))? {
            let explanation = checker.explain(text, NO_VARIABLES).unwrap_or_default().1;
            let missed = explanation.contains(&format!("Missed #{}:", end - 1));
            let culprit = directives[if missed { end - 1 } else { start }];
            return Err(Error::at(
                culprit.line,
                format!("`{}` fails:\n{explanation}", culprit.body()),
            ));
        }
        start = end;
    }
    Err(Error::new("the directives do not hold"))
}

/// A checker for the directives among `comments`, and those comments.
fn checker<'a>(comments: &[&'a Comment]) -> Result<(Checker, Vec<&'a Comment>)> {
    thread_local! {
        // Making one compiles a regular expression.
        static BUILDER: RefCell<CheckerBuilder> = RefCell::new(CheckerBuilder::new());
    }
    BUILDER.with_borrow_mut(|builder| {
        let directives = comments.iter().filter_map(|&comment| {
            let found = builder.directive(&comment.text).map_err(|e| Error::at(comment.line, e));
            found.map(|found| found.then_some(comment)).transpose()
        });
        let directives = directives.collect::<Result<Vec<_>>>();
        Ok((builder.finish(), directives?))
    })
}

/// Rewrites the precise output in the file at `path`, and leaves all else as it is.
pub(super) fn bless(path: &Path, file: &ClifFile, blessings: &Blessings) -> Result<()> {
    let old = std::fs::read_to_string(path)
        .map_err(|error| Error::new(format!("cannot bless it: {error}")))?;
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = old.lines().map(|line| format!("{line}{newline}")).collect();
    if lines.len() != disk::decode(old.as_bytes())?.lines().count() {
        return Err(Error::new("cannot bless it: a line ends in a bare carriage return"));
    }
    for (&index, output) in blessings {
        let function = &file.functions[index];
        let comment = |line| format!("; {line}").trim_end().to_owned() + newline;
        let output: String = output.lines().map(comment).collect();
        let stale: Vec<_> = precise_comments(function).map(|comment| comment.line - 1).collect();
        stale.iter().for_each(|&line| lines[line].clear());
        match stale.first() {
            Some(&first) => lines[first] = output,
            None => lines[function.last_line - 1] += &format!("{newline}{output}"),
        }
    }
    disk::save(path, lines.concat().as_bytes())
        .map_err(|e| Error::new(format!("cannot write it: {e}")))
}
