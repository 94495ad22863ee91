//! The grammar of one fact: its prefix, its subject and its words.

use super::words::parse_word;
use crate::Comment;
use cranelift_codegen::ir::{
    AliasRegion, ExternalName, FuncRef, SigRef, StackSlot, UserExternalName,
};
use memssa::Name;
use memssa_ir::facts::NameRef;
use memssa_ir::text::Word;
use std::fmt;

/// One fact comment.
pub(super) struct Statement {
    pub subject: Subject,
    pub words: Vec<Word>,
}

/// What a fact is about.
pub(super) enum Subject {
    /// The instruction on the comment's line.
    Inst,
    Callee(FuncRef),
    Signature(SigRef),
    Region(AliasRegion),
    Slot(StackSlot),
    Function,
    /// A callee or a symbol of the whole file.
    Named(Name),
    Module,
}

impl Subject {
    fn parse(word: &str) -> Option<Self> {
        let numbered = |kind| word.strip_prefix(kind)?.parse().ok().filter(|&n| n != u32::MAX);
        let keyword = match word {
            "function" => Some(Self::Function),
            "module" => Some(Self::Module),
            _ => None,
        };
        keyword
            .or_else(|| Some(Self::Callee(FuncRef::from_u32(numbered("fn")?))))
            .or_else(|| Some(Self::Signature(SigRef::from_u32(numbered("sig")?))))
            .or_else(|| Some(Self::Region(AliasRegion::from_u32(numbered("region")?))))
            .or_else(|| Some(Self::Slot(StackSlot::from_u32(numbered("ss")?))))
            .or_else(|| Some(Self::Named(parse_name(word)?)))
    }

    /// The error for a word that cannot describe this subject.
    pub fn misfit(&self, word: &Word) -> String {
        format!("`{word}` describes {}, not {self}", word.describes())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inst => f.write_str("this instruction"),
            Self::Callee(callee) => callee.fmt(f),
            Self::Signature(signature) => signature.fmt(f),
            Self::Region(region) => region.fmt(f),
            Self::Slot(slot) => slot.fmt(f),
            Self::Function => f.write_str("`function`"),
            Self::Named(name) => NameRef::from(name).fmt(f),
            Self::Module => f.write_str("`module`"),
        }
    }
}

fn parse_name(word: &str) -> Option<Name> {
    if let Some(text) = word.strip_prefix('%') {
        return Some(match text.parse() {
            Ok(ExternalName::LibCall(call)) => call.into(),
            _ => text.into(),
        });
    }
    let (namespace, index) = word.strip_prefix('u')?.split_once(':')?;
    Some(UserExternalName::new(namespace.parse().ok()?, index.parse().ok()?).into())
}

/// The facts in a comment.
///
/// Cranelift's printer ends many instructions with a comment of its own, so after code a fact may
/// follow any semicolon. On a line of its own it must come first, so that commenting out an
/// instruction takes its fact along.
pub(super) fn statements(comment: &Comment) -> impl Iterator<Item = Result<Statement, String>> {
    let text = comment.text.trim_start_matches(';');
    let doubled = comment.text.len() - text.len() > 1;
    let parts = text.split(';').take(if comment.trails_code { usize::MAX } else { 1 });
    parts.map(str::trim).filter_map(move |part| match part.strip_prefix("memssa:") {
        Some(fact) if !doubled => Some(parse(fact)),
        _ if is_near_miss(part) => {
            Some(Err("this looks like a fact, but a fact starts with `; memssa:`".to_owned()))
        }
        _ => None,
    })
}

/// Whether a comment was meant for a fact, as opposed to prose that starts with our name.
fn is_near_miss(text: &str) -> bool {
    let Some((prefix, rest)) = text.split_once([':', ' ', '\t']) else { return false };
    let resembles = (4..=8).contains(&prefix.len())
        && strsim::damerau_levenshtein(&prefix.to_ascii_lowercase(), "memssa") <= 1;
    if !resembles {
        return false;
    }
    let first = rest.split([':', ' ', '\t', '(']).find(|word| !word.is_empty()).unwrap_or("");
    text[prefix.len()..].trim_start().starts_with(':')
        || Subject::parse(first).is_some_and(|s| !matches!(s, Subject::Function | Subject::Module))
        || parse(rest).is_ok()
}

fn parse(fact: &str) -> Result<Statement, String> {
    let fact = fact.trim();
    let (first, after) = fact.split_once(char::is_whitespace).unwrap_or((fact, ""));
    let (subject, mut rest) = Subject::parse(first).map_or((Subject::Inst, fact), |s| (s, after));
    let mut words = Vec::new();
    while !rest.trim().is_empty() {
        let (word, after) = parse_word(rest.trim())?;
        words.push(word);
        rest = after;
    }
    match words.is_empty() {
        true => Err("this fact says nothing; write `; memssa: SUBJECT WORD...`".to_owned()),
        false => Ok(Statement { subject, words }),
    }
}
