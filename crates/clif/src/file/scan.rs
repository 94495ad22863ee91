//! One quick pass over a file, ahead of Cranelift's reader.
//!
//! It cuts the text into headers and functions, which can be parsed in parallel; finds every comment,
//! where the reader drops some; and refuses what the reader would misreport or choke on.

use super::Comment;
use crate::{Error, Result};
use cranelift_codegen::ir::entities::AnyEntity;
use memssa_ir::text::{MAX_BLOCKS, NAMELESS};
use std::ops::Range;

/// The reader allocates for every number below the highest that it meets, so each kind of entity
/// has a limit. That for blocks is the reader's own.
const LIMITS: [(&str, u64); 10] = [
    ("v", 10_000_000),
    ("block", MAX_BLOCKS as u64),
    ("ss", 250_000),
    ("dss", 250_000),
    ("dt", 250_000),
    ("gv", 250_000),
    ("sig", 250_000),
    ("fn", 250_000),
    ("const", 250_000),
    ("region", 250_000),
];
/// The limit on the highest numbers of all kinds and all functions, added up.
const MAX_TOTAL: u64 = 30_000_000;

/// A header, or a function with the comments after it.
#[derive(Default)]
pub(super) struct Section {
    pub is_function: bool,
    pub bytes: Range<usize>,
    pub line: usize,
    /// The line of the closing brace.
    pub last_line: Option<usize>,
    /// Each comment, with its offset in the section if that is a function.
    pub comments: Vec<(usize, Comment)>,
    /// The offset in the section of each [`NAMELESS`] symbol.
    pub nameless: Vec<usize>,
    highest: [u64; LIMITS.len()],
}

/// Cuts `text` into sections, of which the first is a header.
pub(super) fn sections(text: &str) -> Result<Vec<Section>> {
    let mut scanner = Scanner {
        text,
        at: 0,
        line: 1,
        code_line: 0,
        total: 0,
        current: Section { line: 1, ..Section::default() },
        done: Vec::new(),
    };
    while let Some(next) = text[scanner.at..].chars().next() {
        scanner.step(next)?;
    }
    if scanner.is_in_function() {
        let cause = "the file ends before this function's closing brace; is it truncated?";
        return Err(Error::at(scanner.current.line, cause));
    }
    scanner.cut(text.len(), scanner.line);
    Ok(scanner.done)
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    line: usize,
    /// The last line that held anything but blanks and comments.
    code_line: usize,
    total: u64,
    current: Section,
    done: Vec<Section>,
}

impl<'a> Scanner<'a> {
    fn step(&mut self, next: char) -> Result<()> {
        match next {
            _ if next.is_whitespace() => {
                self.line += usize::from(next == '\n');
                self.at += next.len_utf8();
                return Ok(());
            }
            ';' => {
                self.comment();
                return Ok(());
            }
            '"' => self.string()?,
            '%' | '@' | '#' | '_' | '0'..='9' => drop(self.word()),
            'a'..='z' | 'A'..='Z' => self.keyword_or_entity()?,
            '}' => {
                self.current.last_line.get_or_insert(self.line);
                self.at += 1;
            }
            '(' | ')' | '{' | '[' | ']' | '<' | '>' | ',' | '.' | ':' | '=' | '!' | '+' | '-'
            | '*' => self.at += 1,
            _ => {
                let cause = format!("unexpected character {next:?} (U+{:04X})", u32::from(next));
                return Err(Error::at(self.line, cause));
            }
        }
        self.code_line = self.line;
        Ok(())
    }

    fn comment(&mut self) {
        let rest = &self.text[self.at..];
        let text = &rest[..rest.find('\n').unwrap_or(rest.len())];
        let comment = Comment {
            line: self.line,
            text: text.trim_end().to_owned(),
            trails_code: self.code_line == self.line,
            entity: AnyEntity::Function,
        };
        self.current.comments.push((self.at - self.current.bytes.start, comment));
        self.at += text.len();
    }

    fn string(&mut self) -> Result<()> {
        let (inside, _) = self.text[self.at + 1..]
            .split_once('"')
            .ok_or_else(|| Error::at(self.line, "this string has no closing quote"))?;
        self.line += inside.matches('\n').count();
        self.at += inside.len() + 2;
        Ok(())
    }

    /// Takes one ASCII character and the letters, digits and underscores after it.
    fn word(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let tail = rest.bytes().skip(1).take_while(|&b| b.is_ascii_alphanumeric() || b == b'_');
        let word = &rest[..1 + tail.count()];
        self.at += word.len();
        word
    }

    fn keyword_or_entity(&mut self) -> Result<()> {
        let start = self.at;
        let word = self.word();
        match word {
            "function" if self.is_in_function() => {
                return Err(Error::at(self.current.line, "this function has no closing brace"));
            }
            "function" => {
                self.cut(start, self.line);
                self.current.is_function = true;
            }
            "test" | "set" | "target" if self.current.is_function && !self.is_in_function() => {
                self.start_header(start)
            }
            _ => {}
        }
        let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if kind.len() == word.len() {
            return Ok(());
        }
        if kind == NAMELESS {
            self.current.nameless.push(start - self.current.bytes.start);
        }
        let Some(index) = LIMITS.iter().position(|&(name, _)| name == kind) else { return Ok(()) };
        let (number, limit) = (word[kind.len()..].parse().unwrap_or(u64::MAX), LIMITS[index].1);
        if number >= limit {
            let cause = format!("{word} is past the limit: `{kind}` numbers must be below {limit}");
            return Err(Error::at(self.line, cause));
        }
        let highest = &mut self.current.highest[index];
        self.total += number.saturating_sub(*highest);
        *highest = number.max(*highest);
        if self.total > MAX_TOTAL {
            let cause = format!(
                "the functions' highest entity numbers add up to more than the limit of {MAX_TOTAL}"
            );
            return Err(Error::at(self.line, cause));
        }
        Ok(())
    }

    fn is_in_function(&self) -> bool {
        self.current.is_function && self.current.last_line.is_none()
    }

    /// Starts another module at `start`, or at the first fact since the last function.
    fn start_header(&mut self, start: usize) {
        let Section { bytes, comments, last_line, .. } = &mut self.current;
        let is_fact = |(_, comment): &(usize, Comment)| {
            Some(comment.line) > *last_line && comment.directive("memssa").is_some()
        };
        let first = comments.iter().position(is_fact).unwrap_or(comments.len());
        let (moved, base) = (comments.split_off(first), bytes.start);
        match moved.first() {
            Some((offset, comment)) => self.cut(base + offset, comment.line),
            None => self.cut(start, self.line),
        }
        self.current.comments = moved;
    }

    /// Ends the current section at this offset and line, and starts the next.
    fn cut(&mut self, at: usize, line: usize) {
        self.current.bytes.end = at;
        let next = Section { bytes: at..at, line, ..Section::default() };
        self.done.push(std::mem::replace(&mut self.current, next));
    }
}
