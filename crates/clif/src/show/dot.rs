//! Draws functions for Graphviz: a box for each block, and an arrow from each access to its clobber.

use super::escape;
use super::listing::{Line, Listing};
use std::collections::HashMap;

pub(super) fn graph(functions: &[String]) -> String {
    let style =
        "  graph [fontname=monospace];\n  node [shape=plain, fontname=monospace, fontsize=10];\n";
    format!("digraph memssa {{\n{style}{}}}\n", functions.concat())
}

pub(super) fn function(index: usize, listing: &Listing) -> String {
    let node = |name: &dyn std::fmt::Display| format!("f{index}_{name}");
    let mut boxes = vec![(node(&"preamble"), &listing.preamble)];
    boxes.extend(listing.blocks.iter().map(|listed| (node(&listed.block), &listed.lines)));
    let rows = || {
        boxes.iter().flat_map(|(name, lines)| {
            lines.iter().enumerate().map(move |(row, line)| (format!("{name}:row{row}:e"), line))
        })
    };

    let mut out =
        format!("  subgraph cluster_{index} {{\n    label=<{}>;\n", escape(&listing.name));
    for (name, lines) in &boxes {
        out += &format!("    {name} [label=<{}>];\n", table(lines));
    }
    if let [(preamble, _), (entry, _), ..] = &boxes[..] {
        out += &format!("    {preamble} -> {entry};\n");
    }
    for listed in &listing.blocks {
        for successor in &listed.successors {
            out += &format!("    {} -> {};\n", node(&listed.block), node(successor));
        }
    }
    let states: HashMap<_, _> =
        rows().filter_map(|(port, line)| Some((line.defines.as_ref()?, port))).collect();
    for (port, line) in rows() {
        if let Some(clobber) = line.clobber.as_ref().and_then(|state| states.get(state)) {
            out += &format!(
                "    {port} -> {clobber} [style=dashed, color=crimson, constraint=false];\n"
            );
        }
    }
    out + "  }\n"
}

fn table(lines: &[Line]) -> String {
    // Graphviz expands `\N` and the like even here, and rejects an empty `font`.
    let text = |text: &str| escape(text).replace('\\', r"\\") + " ";
    let row = |(row, line): (usize, &Line)| {
        format!(
            "\n      <tr><td align=\"left\">{}</td>\
             <td align=\"left\" port=\"row{row}\"><font color=\"steelblue\">{}</font></td></tr>",
            text(&line.code),
            text(&line.note),
        )
    };
    let rows: String = lines.iter().enumerate().map(row).collect();
    format!("<table cellborder=\"0\" cellspacing=\"0\">{rows}</table>")
}
