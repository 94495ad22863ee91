//! A module for each pass. None imports another: what two share is in `edit` or `cost`.

pub mod checks;
pub mod coalesce;
pub mod copies;
pub mod dce;
pub mod dse;
pub mod gvn;
pub mod inline;
pub mod layout;
pub mod licm;
pub mod place;
pub mod pre;
pub mod rotate;
pub mod shield;
pub mod slots;
pub mod spill;
pub mod thread;
pub mod widen;
