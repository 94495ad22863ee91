//! Whatever a back end compiles before memssa, it must compile after.

use crate::{Finding, Program};
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::verify_function;
use memssa::{Optimizer, Options};
use memssa_clif::BackEnd;
use memssa_native::catch_panic;
use std::sync::LazyLock;

/// The back end for input number `turn` of a fuzzer, which compiles one input in every `period`.
/// Its programs have 64-bit addresses.
pub(crate) fn in_turn(turn: u64, period: usize) -> Option<&'static BackEnd> {
    static ALL: LazyLock<Vec<BackEnd>> = LazyLock::new(BackEnd::all);
    let wide = || ALL.iter().filter(|back_end| back_end.isa().pointer_bits() == 64);
    wide().nth(turn as usize % (period * wide().count()))
}

impl Program {
    /// Prepares for `level` each function that `back_end` compiles as written, and compiles it again.
    /// Says how many there were. `shield` runs last, whatever the options say.
    pub fn check_back_end(
        &self,
        back_end: &BackEnd,
        options: &Options,
        level: OptLevel,
    ) -> Result<u64, Finding> {
        let isa = back_end.both_isas()[usize::from(level != OptLevel::None)];
        let mut optimizer = Optimizer::new(BackEnd::shielded(options));
        *optimizer.facts_mut() = self.facts.clone();
        let mut compiled = 0;
        for (before, facts) in self.functions.iter().zip(&self.function_facts) {
            let is_valid = catch_panic(|| verify_function(before, isa).is_ok()) == Ok(true);
            if !is_valid || back_end.compiles(before).is_err() {
                continue;
            }
            let mut after = before.clone();
            catch_panic(|| {
                optimizer.run_function(&mut after, isa, facts).map_err(|e| e.to_string())
            })
            .flatten()
            .map_err(|cause| format!("for {}, memssa fails: {cause}", back_end.name()))
            .and_then(|_| back_end.still_compiles(before, &after))
            .map_err(Finding::failure)?;
            compiled += 1;
        }
        Ok(compiled)
    }
}
