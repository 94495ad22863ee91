//! What a pass is handed: the editor, the gate for its rewrites and a survey of the function.

mod log;
mod stats;
mod survey;

pub use log::{Log, Note};
pub(crate) use stats::Counter;
pub use stats::Stats;
pub use survey::Survey;

use memssa_ssa::Editor;

/// What a pass works on.
pub(crate) struct Context<'a> {
    pub editor: Editor<'a>,
    pub log: &'a mut Log,
    pub survey: &'a Survey,
    pub self_checks: bool,
}
