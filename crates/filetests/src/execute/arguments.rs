//! Generates the arguments that an `; args:` line describes.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;
use memssa_native::Program;
use std::ops::Range;

// The areas of the heap, as offsets. Each pointer into one has 256 usable bytes.
/// All that a test uses.
pub(super) const USED: Range<u64> = 0..3328;
/// What callees may rewrite: the start of the heap, and the areas for `ptr` and `other`.
pub(super) const WRITABLE: Range<u64> = 0..2304;
const POINTERS: u64 = 1024;
const OTHER: u64 = 2048;
const READ_ONLY: u64 = 2560;
const TABLE: Range<u64> = 3072..3328;

const WORDS: &str =
    "any, bool, count, count1, ptr, aligned, edge, global, other, readonly, table, heap, wrap";

/// SplitMix64. Stored tests depend on its sequence, so it must not change with a dependency.
pub(super) struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next().to_le_bytes()[..chunk.len()]);
        }
    }

    fn below(&mut self, end: u64) -> u64 {
        self.next() % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// An offset in the heap that often equals or overlaps the next.
    fn pointer(&mut self) -> u64 {
        POINTERS + self.pick(&[0, 0, 0, 0, 1, 2, 4, 4, 8, 8, 12, 16, 64, 256])
    }

    /// Any bits, with those that trip optimisers common.
    fn bits(&mut self, ty: Type) -> u128 {
        let sign = 1 << (ty.lane_bits().clamp(1, 128) - 1);
        let quiet_nan = if ty.lane_bits() == 32 { 0x7fc0_0000 } else { 0x7ff8 << 48 };
        match self.below(2) {
            0 => self.pick(&[0, 0, 1, 2, u128::MAX, sign, sign, quiet_nan]),
            _ => u128::from(self.next()) << 64 | u128::from(self.next()),
        }
    }
}

/// Makes one argument, and sets up any memory that it needs.
pub(super) fn generate(
    word: &str,
    ty: Type,
    random: &mut Random,
    program: &mut Program,
) -> Result<DataValue, String> {
    if !(1..=16).contains(&ty.bytes()) {
        return Err(format!("cannot make an argument of type {ty}"));
    }
    let value = |bits: u128| DataValue::read_from_slice_le(&bits.to_le_bytes(), ty);
    let heap = program.memory().heap().start;
    let bits = match word {
        "any" => return Ok(value(random.bits(ty))),
        "bool" => random.below(2),
        "count" => random.below(9),
        "count1" => 1 + random.below(8),
        "wrap" => random.below(33).wrapping_sub(16),
        "heap" => heap,
        "other" => heap + OTHER,
        "readonly" => heap + READ_ONLY,
        "aligned" => heap + random.pointer() / 16 * 16,
        "edge" if random.below(3) == 0 => heap - 2048,
        "global" if random.below(2) == 0 && program.symbols().contains_key("%sym_a") => {
            program.symbols()["%sym_a"] + random.pick(&[0, 0, 4, 8])
        }
        "ptr" | "edge" | "global" => heap + random.pointer(),
        "table" => {
            for entry in TABLE.step_by(8) {
                program.memory().write(heap + entry, &(heap + random.pointer()).to_le_bytes());
            }
            heap + TABLE.start
        }
        _ => {
            let number = word.parse::<i128>().map(|number| value(number as u128));
            return number.map_err(|_| format!("`{word}` is not an integer or one of: {WORDS}"));
        }
    };
    Ok(value(bits.into()))
}
