//! From text to a [`ClifFile`].

use super::facts::{FileFacts, read_function_facts};
use super::scan::{self, NAMELESS, Section};
use super::{ClifFile, ClifFunction, Header};
use crate::error::in_order;
use crate::{Error, Result, disk};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{ParseOptions, parse_test};
use memssa_ir::facts::NAMELESS_NAMESPACE;
use memssa_native::catch_panic;
use rayon::prelude::*;
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use target_lexicon::Triple;

/// Whether the text of `func` had a `userextname` in place of a name.
pub(crate) fn has_nameless_symbol(func: &Function) -> bool {
    func.params.user_named_funcs().values().any(|name| name.namespace == NAMELESS_NAMESPACE)
}

impl ClifFile {
    /// Reads the file at `path`, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let name = if path == Path::new("-") { "<stdin>".into() } else { path.to_string_lossy() };
        Self::parse(&name, &disk::load(path).map_err(|error| error.in_file(&name))?)
    }

    /// Parses `text`, which errors call `name`. The functions are not verified.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        parse_file(name, text).map_err(|error| error.in_file(name))
    }
}

fn parse_file(name: &str, text: &str) -> Result<ClifFile> {
    if text.trim().is_empty() {
        return Err(Error::new("the file is empty"));
    }
    let (top, sections) = scan::sections(text)?;
    let comments = top.comments.into_iter().map(|(_, comment)| comment).collect();
    let header = Header::parse(&text[top.bytes], comments)?;
    if sections.is_empty() {
        return Err(Error::new("the file has no function"));
    }
    // As in Cranelift's reader, functions that will be run default to the host's convention.
    let convention = match header.tests().any(|(_, test)| test.command == "run") {
        true => CallConv::triple_default(&Triple::host()),
        false => CallConv::Fast,
    };
    let parse = |section| parse_function(text, section, convention);
    let functions = in_order(sections.into_par_iter().map(parse).collect())?;
    let file_facts = FileFacts::read(&header.comments, &functions)?;
    Ok(ClifFile { name: name.to_owned(), header, facts: file_facts.facts(), functions, file_facts })
}

fn parse_function(text: &str, section: Section, convention: CallConv) -> Result<ClifFunction> {
    let line = section.line;
    let source = name_the_nameless(&text[section.bytes], &section.nameless);
    let options = ParseOptions { default_calling_convention: convention, ..Default::default() };
    let mut parsed = catch_panic(|| parse_test(&source, options))
        .map_err(|cause| Error::at(line, format!("Cranelift's reader cannot take it: {cause}")))?
        .map_err(|error| Error::at(line + error.location.line_number.max(1) - 1, error.message))?;
    let (func, details) = parsed.functions.swap_remove(0);

    // The reader knows which entity a comment follows, but skips some comments.
    let mut claimed = details.comments.iter().peekable();
    let comments = section.comments.into_iter().map(|(offset, mut comment)| {
        let renamed = section.nameless.partition_point(|&name| name < offset);
        let start = source[offset + renamed * RENAMING_ADDS..].as_ptr();
        if let Some(known) = claimed.next_if(|known| known.text.as_ptr() == start) {
            comment.entity = known.entity;
        }
        comment
    });
    let mut function = ClifFunction {
        func,
        facts: Default::default(),
        comments: comments.collect(),
        line,
        last_line: section.last_line.unwrap_or(line),
        map: Arc::new(details.map),
    };
    function.facts = read_function_facts(&function)?;
    Ok(function)
}

const RENAMING_ADDS: usize = "u4294967295:".len() - NAMELESS.len();

/// Gives each `userextnameN` a name of its own. The reader would take it for whichever function
/// happens to be the Nth that the text declares.
fn name_the_nameless<'a>(source: &'a str, offsets: &[usize]) -> Cow<'a, str> {
    if offsets.is_empty() {
        return source.into();
    }
    let (mut renamed, mut copied) = (String::new(), 0);
    for &offset in offsets {
        renamed += &source[copied..offset];
        renamed += &format!("u{NAMELESS_NAMESPACE}:");
        copied = offset + NAMELESS.len();
    }
    (renamed + &source[copied..]).into()
}
