//! Runs a generated program natively: unoptimised, and after memssa and Cranelift.

#![no_main]

use memssa_check::targets::{Aim, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(Aim::Native, bytes));
