//! Feeds arbitrary and damaged text to the readers of files and facts.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Text, bytes));
