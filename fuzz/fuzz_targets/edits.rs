//! Makes random edits through the updater, and compares each result with a fresh build.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Edits, bytes));
