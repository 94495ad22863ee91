//! From text to tokens.

/// A word, a number or a piece of punctuation. The last token of a source is empty.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

const PAIRS: [&str; 5] = ["->", "==", "!=", "<=", ">="];

pub fn tokens(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    for (text, line) in source.lines().zip(1..) {
        let mut rest = text.split_once("//").map_or(text, |(code, _)| code).trim();
        while !rest.is_empty() {
            let (text, after) = rest.split_at(token_length(rest));
            tokens.push(Token { text, line });
            rest = after.trim_start();
        }
    }
    tokens.push(Token { text: "", line: tokens.last().map_or(1, |last| last.line) });
    tokens
}

fn token_length(text: &str) -> usize {
    let word =
        |text: &str| text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    match word(text) {
        0 if PAIRS.iter().any(|pair| text.starts_with(pair)) => 2,
        0 => text.chars().next().map_or(0, char::len_utf8),
        whole => match text[whole..].strip_prefix('.') {
            Some(fraction) if is_number(text) && is_number(fraction) => whole + 1 + word(fraction),
            _ => whole,
        },
    }
}
