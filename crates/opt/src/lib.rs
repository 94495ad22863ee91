//! Internal to memssa.
