//! Each kind of corrupted graph must be rejected.
