//! From text to a [`ClifFile`].

use super::facts::{read_file_facts, read_function_facts};
use super::scan::{self, Section};
use super::{ClifFile, ClifFunction, Header, retired};
use crate::error::in_order;
use crate::{Error, Result, disk};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{ParseOptions, parse_test};
use memssa_ir::facts::NAMELESS_NAMESPACE;
use memssa_ir::text::NAMELESS;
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
    /// Reads the modules of the file at `path`, or of standard input for `-`. Each header starts one.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let name = if path == Path::new("-") { "<stdin>".into() } else { path.to_string_lossy() };
        let modules = disk::load(path).and_then(|text| parse_file(&name, &text));
        modules.map_err(|error| error.in_file(&name))
    }

    /// The same for a file that must hold one module.
    pub fn read(path: &Path) -> Result<Self> {
        only(Self::read_all(path)?)
    }

    /// Parses one module, which errors call `name`. The functions are not verified.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        only(parse_file(name, text).map_err(|error| error.in_file(name))?)
    }
}

fn only(mut modules: Vec<ClifFile>) -> Result<ClifFile> {
    match modules.get(1) {
        None => Ok(modules.remove(0)),
        Some(second) => {
            let cause = "a new header starts another module here; give it a file of its own";
            Err(Error::at(second.header.line, cause).in_file(&second.name))
        }
    }
}

/// Gives one module or more.
fn parse_file(name: &str, text: &str) -> Result<Vec<ClifFile>> {
    if text.trim().is_empty() {
        return Err(Error::new("the file is empty"));
    }
    let (mut sections, mut modules) = (scan::sections(text)?.into_iter().peekable(), Vec::new());
    while let Some(top) = sections.next() {
        let comments = top.comments.into_iter().map(|(_, comment)| comment).collect();
        let header = Header::parse(&text[top.bytes], top.line, comments)?;
        let own: Vec<_> =
            std::iter::from_fn(|| sections.next_if(|next| next.is_function)).collect();
        match (own.is_empty(), modules.is_empty()) {
            (true, true) => return Err(Error::new("the file has no function")),
            (true, false) => return Err(Error::at(top.line, "no function follows this header")),
            _ => modules.push(parse_module(name, text, header, own)?),
        }
    }
    Ok(modules)
}

fn parse_module(
    name: &str,
    text: &str,
    header: Header,
    sections: Vec<Section>,
) -> Result<ClifFile> {
    // As in Cranelift's reader, functions that will be run default to the host's convention.
    let convention = match header.tests().any(|(_, test)| test.command == "run") {
        true => CallConv::triple_default(&Triple::host()),
        false => CallConv::Fast,
    };
    let parse = |section| parse_function(text, section, convention);
    let functions = in_order(sections.into_par_iter().map(parse).collect())?;
    let facts = read_file_facts(&header.comments, &functions)?;
    Ok(ClifFile { name: name.to_owned(), header, facts, functions })
}

fn parse_function(text: &str, section: Section, convention: CallConv) -> Result<ClifFunction> {
    let line = section.line;
    let source = name_the_nameless(&text[section.bytes], &section.nameless);
    let options = ParseOptions { default_calling_convention: convention, ..Default::default() };
    let mut parsed = catch_panic(|| parse_test(&source, options))
        .map_err(|cause| Error::at(line, format!("Cranelift's reader cannot take it: {cause}")))?
        .map_err(|error| {
            let index = error.location.line_number.max(1) - 1;
            let old = source.lines().nth(index).and_then(retired::syntax);
            Error::at(line + index, old.unwrap_or(error.message))
        })?;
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
