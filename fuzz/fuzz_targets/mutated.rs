//! Mutates and splices real code, and compares it with its optimised form.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Mutated, bytes));
