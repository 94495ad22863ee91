//! Interprets a generated program before and after any list of passes.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Interpreted, bytes));
