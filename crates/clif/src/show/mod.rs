//! Shows the memory SSA of a file: as text, as Graphviz, or as a page of HTML.

mod dot;
mod html;
mod listing;

use crate::error::in_order;
use crate::optimize::{optimizer_with, restate_volatile_regions, take_new_facts};
use crate::{ClifFile, ClifFunction, Error, Result};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use listing::Listing;
use memssa::{Facts, Options};
use memssa_ir::text::without_aliases;
use memssa_native::catch_panic;
use rayon::prelude::*;

/// How to draw the memory SSA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// CLIF, with the graph in comments.
    #[default]
    Text,
    /// A Graphviz graph of the blocks, with an arrow from each access to its clobber.
    Dot,
    /// A page with the function before the first pass and after each.
    Html,
}

/// What to show.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// How to draw it.
    pub format: Format,
    /// Only the functions with this name.
    pub function: Option<String>,
    /// Whether to give each access's clobber.
    pub clobbers: bool,
    /// Whether to give value numbers.
    pub numbers: bool,
}

/// Analyses and prints functions of one file.
pub struct Printer<'a> {
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// The options to analyse with.
    pub options: &'a Options,
    /// The file's facts.
    pub facts: &'a Facts,
    /// What to show.
    pub view: &'a View,
    /// Whether to check the analysis against the naive walker first.
    pub verify: bool,
}

impl View {
    /// Whether it shows `function`.
    pub fn shows(&self, function: &ClifFunction) -> bool {
        self.function.as_ref().is_none_or(|name| function.is_called(name))
    }

    /// Makes one document of what was [drawn](ClifFile::draw).
    pub fn document(&self, title: &str, functions: &[String]) -> String {
        match self.format {
            Format::Text => functions.join("\n"),
            Format::Dot => dot::graph(functions),
            Format::Html => html::page(title, functions),
        }
    }
}

impl ClifFile {
    /// Adds to `drawn` the functions as the passes in `options` leave them.
    pub fn draw(
        &self,
        isa: &dyn TargetIsa,
        options: &Options,
        view: &View,
        drawn: &mut Vec<String>,
    ) -> Result<()> {
        let wanted: Vec<_> =
            (0..self.functions.len()).filter(|&at| view.shows(&self.functions[at])).collect();
        let mut optimized = self.clone();
        optimized.optimize(isa, options)?;
        let printer = Printer { isa, options, facts: &optimized.facts, view, verify: false };
        let first = drawn.len();
        let draw = |(position, index): (usize, usize)| {
            let (before, after) = (&self.functions[index], &optimized.functions[index]);
            Ok(match view.format {
                Format::Text => printer.text(after)?,
                Format::Dot => dot::function(first + position, &printer.listing(after)?),
                Format::Html => html::function(first + position, &printer.stages(before)?),
            })
        };
        let parts = in_order(wanted.into_par_iter().enumerate().map(draw).collect());
        drawn.extend(parts.map_err(|error| error.in_file(&self.name))?);
        Ok(())
    }
}

impl Printer<'_> {
    /// `function`, with its memory SSA in comments.
    pub fn text(&self, function: &ClifFunction) -> Result<String> {
        let func: &Function = &without_aliases(&function.func);
        let print = || {
            let optimizer = optimizer_with(self.options, self.facts.clone());
            let mut ssa = optimizer.analyze(func, self.isa, &function.facts)?;
            if self.verify {
                ssa.verify()?;
            }
            let display = ssa.display().with_clobbers(self.view.clobbers);
            Ok(display.with_numbers(self.view.numbers).to_string())
        };
        catch_panic(print)
            .map_err(|cause| function.error(format!("bug in memssa: {cause}")))?
            .map_err(|error: memssa::Error| function.error(error))
    }

    fn listing(&self, function: &ClifFunction) -> Result<Listing> {
        Ok(Listing::new(&function.func, &self.text(function)?))
    }

    /// The function as written and after each pass, each with its title.
    fn stages(&self, before: &ClifFunction) -> Result<Vec<(String, Listing)>> {
        let passes: Vec<_> = self.options.passes().names().collect();
        let mut stages = vec![("as written".to_owned(), self.listing(before)?)];
        for (last, pass) in passes.iter().enumerate() {
            // Passes share analyses and a budget, so each stage starts again from the input.
            let so_far = passes[..=last].join(",").parse().map_err(Error::new)?;
            let mut optimizer =
                optimizer_with(&self.options.clone().with_passes(so_far), self.facts.clone());
            let mut stage = before.clone();
            restate_volatile_regions(&mut stage);
            (optimizer.run_function(&mut stage.func, self.isa, &stage.facts))
                .map_err(|error| before.error(error))?;
            take_new_facts(&mut stage.facts, &optimizer);
            stages.push((format!("after {pass}"), self.listing(&stage)?));
        }
        Ok(stages)
    }
}

/// Makes `text` safe in HTML, and in the HTML-like labels of Graphviz.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(character)),
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}
