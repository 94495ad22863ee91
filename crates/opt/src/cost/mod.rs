//! Estimates of what a rewrite costs. No rewrite is sound because of them.

pub mod absorption;
pub mod frequency;
pub mod growth;
pub mod pressure;
