//! Checks the memory SSA of a generated program, and every clobber answer.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Analysis, bytes));
