//! Parses a catalogue in XML, and walks its tree in several ways.

use crate::corpus::{Random, hash};
use roxmltree::Document;
use std::fmt::Write;

fn catalogue(random: &mut Random, items: usize) -> String {
    let mut text = String::from("<?xml version='1.0'?>\n<catalogue xmlns:p='urn:price'>\n");
    for id in 0..items {
        let (name, price) = (random.word(), random.below(10_000));
        writeln!(text, "<item id='{id}' name='{name}' p:cents='{price}'>").unwrap();
        for _ in 0..1 + random.below(4) {
            let (words, last) = (random.words(5).join(" "), random.word());
            writeln!(text, "  <note>{words} &amp; <b>{last}</b></note><!-- {last} -->").unwrap();
        }
        text.push_str("</item>\n");
    }
    text + "</catalogue>"
}

pub fn run() {
    let text = catalogue(&mut Random::new(), 600);
    for round in 0..4 {
        let document = Document::parse(&text).unwrap();
        let items = || document.descendants().filter(|node| node.has_tag_name("item"));
        let prices = items().filter_map(|item| item.attribute(("urn:price", "cents")));
        let total: usize = prices.map(|cents| cents.parse::<usize>().unwrap()).sum();
        let words: String = items()
            .skip(round)
            .flat_map(|item| item.descendants().filter_map(|node| node.text()))
            .collect();
        println!("{} items, {total} cents, hash {:08x}", items().count(), hash(words.as_bytes()));
    }
    println!("{}", Document::parse("<a><b></a>").unwrap_err());
}
