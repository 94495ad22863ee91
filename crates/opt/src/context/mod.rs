//! What a pass is handed: the editor, the gate for its rewrites and a survey of the function.

mod level;
mod log;
mod stats;
mod survey;

pub use level::Level;
pub use log::{Log, Note};
use memssa_ssa::Editor;
pub(crate) use stats::Counter;
pub use stats::Stats;
pub use survey::Survey;

/// What a pass works on.
pub(crate) struct Context<'a> {
    pub editor: Editor<'a>,
    pub log: &'a mut Log,
    pub survey: &'a Survey,
    pub self_checks: bool,
    pub level: Level,
    /// The function may come to call itself, so its frame must not grow much.
    pub may_recurse: bool,
}
