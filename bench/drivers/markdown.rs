//! Parses a long document in Markdown, and writes it as HTML.

use crate::corpus::{Random, hash};
use pulldown_cmark::{Options, Parser, html};
use std::fmt::Write;

fn document(random: &mut Random, sections: usize) -> String {
    let mut text = String::new();
    for section in 0..sections {
        let [title, word, link] = [(); 3].map(|()| random.word());
        let [first, second] = [(); 2].map(|()| random.words(12).join(" "));
        writeln!(text, "## {title}\n\n{first} *{word}* and **{title}**,\n{second}.").unwrap();
        writeln!(text, "See [{link}](#{section}), `{word}` & ~~{link}~~.\n").unwrap();
        match random.below(4) {
            0 => writeln!(text, "- {first}\n- {word}\n  1. {second}\n"),
            1 => writeln!(text, "> {first}\n> {second}\n"),
            2 => writeln!(text, "```{word}\n{first} < {section}\n```\n"),
            _ => writeln!(text, "| {word} | n |\n| --- | --: |\n| {link} | {section} |\n"),
        }
        .unwrap();
    }
    text
}

pub fn run() {
    let text = document(&mut Random::new(), 1200);
    for options in [Options::empty(), Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH] {
        let mut page = String::new();
        html::push_html(&mut page, Parser::new_ext(&text, options));
        println!("{} bytes, hash {:08x}", page.len(), hash(page.as_bytes()));
    }
}
