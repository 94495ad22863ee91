//! What several passes need to show about a function, beyond what memory SSA tells them.

pub mod finite;
pub mod liveness;
pub mod order;
