//! A printed function, cut into blocks and lines so that the pictures can link them.

use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};

/// The name of the state of memory on entry.
pub(super) const ENTRY: &str = "entry";

#[derive(PartialEq, Eq)]
pub(super) struct Listing {
    pub name: String,
    /// The signature and the declarations. The first line defines [`ENTRY`].
    pub preamble: Vec<Line>,
    pub blocks: Vec<ListedBlock>,
}

#[derive(PartialEq, Eq)]
pub(super) struct ListedBlock {
    pub block: Block,
    pub successors: Vec<Block>,
    /// Its header, and then its instructions.
    pub lines: Vec<Line>,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Line {
    pub code: String,
    /// What the analysis says about it.
    pub note: String,
    /// The state of memory that it defines.
    pub defines: Option<String>,
    /// The state at which the search for its clobber ended.
    pub clobber: Option<String>,
}

impl Listing {
    /// Cuts up `text`, which is how `func` was printed.
    pub fn new(func: &Function, text: &str) -> Self {
        let cfg = ControlFlowGraph::with_function(func);
        let mut lines: Vec<_> = text.lines().collect();
        lines.pop_if(|last| *last == "}");
        // Work backwards, because a region's description in the preamble can look like anything.
        let mut blocks = Vec::new();
        for block in std::iter::successors(func.layout.last_block(), |&b| func.layout.prev_block(b))
        {
            let header = lines.iter().rposition(|line| line.trim_start().starts_with("block"));
            let own = lines.split_off(header.unwrap_or(lines.len()));
            let is_alias = |line: &str| line.split_whitespace().nth(1) == Some("->");
            let own =
                own.into_iter().filter(|line| !line.is_empty() && !is_alias(line)).enumerate();
            let lines = own.map(|(index, line)| Line::new(line, index > 0)).collect();
            blocks.push(ListedBlock { block, successors: cfg.succ_iter(block).collect(), lines });
        }
        blocks.reverse();
        let plain = |(index, line): (usize, &str)| Line {
            code: line.trim_end_matches(" {").to_owned(),
            defines: (index == 0).then(|| ENTRY.to_owned()),
            ..Line::default()
        };
        let preamble = lines.into_iter().filter(|line| !line.is_empty()).enumerate().map(plain);
        Self { name: func.name.to_string(), preamble: preamble.collect(), blocks }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.preamble.iter().chain(self.blocks.iter().flat_map(|block| &block.lines))
    }
}

impl Line {
    fn new(text: &str, indented: bool) -> Self {
        let (code, comments) = text.split_once(';').unwrap_or((text, ""));
        let note = comments.rsplit(';').next().unwrap_or_default().trim();
        let state_after = |marker| Some(note.split_once(marker)?.1.split(',').next()?.to_owned());
        let defines = [" = def(", " = phi("].iter().find_map(|marker| note.split_once(marker));
        let code = code.split_whitespace().collect::<Vec<_>>().join(" ");
        Self {
            code: if indented { format!("    {code}") } else { code },
            note: note.to_owned(),
            defines: defines.map(|(state, _)| state.to_owned()),
            clobber: state_after("clobber ").or_else(|| state_after("gave up at ")),
        }
    }
}
