//! Draws functions as one page that needs no other file, with a column for each pass.

use super::escape;
use super::listing::{Line, Listing};
use std::collections::HashSet;

pub(super) fn page(title: &str, functions: &[String]) -> String {
    format!(
        include_str!("page.html"),
        title = escape(title),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        functions = functions.concat(),
    )
}

pub(super) fn function(index: usize, stages: &[(String, Listing)]) -> String {
    let name = escape(&stages[0].1.name);
    let mut out = format!("<article id=\"f{index}\" data-name=\"{name}\" hidden>\n");
    for (position, (title, listing)) in stages.iter().enumerate() {
        let previous = position.checked_sub(1).map(|previous| &stages[previous].1);
        if previous == Some(listing) {
            out += &format!("<section class=\"idle\"><h2>{title}: no change</h2></section>\n");
            continue;
        }
        let next =
            stages[position..].iter().map(|(_, later)| later).find(|&later| later != listing);
        let [before, after] = [previous, next].map(|other| other.map(code_of));
        let lacks = |other: &Option<HashSet<&str>>, line: &Line| {
            other.as_ref().is_some_and(|code| !code.contains(&*line.code))
        };
        out += &format!("<section><h2>{title}</h2><div class=\"code\">\n");
        for line in listing.lines() {
            out += &row(line, lacks(&before, line), lacks(&after, line));
        }
        out += "</div></section>\n";
    }
    out + "</article>\n"
}

fn code_of(listing: &Listing) -> HashSet<&str> {
    listing.lines().map(|line| &*line.code).collect()
}

fn row(line: &Line, is_new: bool, goes: bool) -> String {
    let attribute = |name, value: &Option<String>| {
        value.as_ref().map_or(String::new(), |value| format!(" data-{name}=\"{}\"", escape(value)))
    };
    let tag = if line.clobber.is_some() { "button" } else { "p" };
    let note = match line.note.as_str() {
        "" => String::new(),
        note if line.code.trim().is_empty() => format!("<i>; {}</i>", escape(note)),
        note => format!("  <i>; {}</i>", escape(note)),
    };
    format!(
        "<{tag}{}{}{}{}>{}{note}</{tag}>\n",
        attribute("defines", &line.defines),
        attribute("clobber", &line.clobber),
        if is_new { " data-new" } else { "" },
        if goes { " data-goes" } else { "" },
        escape(&line.code),
    )
}
