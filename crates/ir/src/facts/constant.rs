//! What is known of the bytes of a constant symbol.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;

/// Runs of known bytes, by where each starts.
#[derive(Clone, Debug, Default)]
pub struct Constant(BTreeMap<u64, Box<[u8]>>);

impl Constant {
    pub(super) fn add(&mut self, offset: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.0.insert(offset, bytes.into());
        }
    }

    /// The `size` bytes from `offset` on, if one run has them all.
    pub fn bytes(&self, offset: u64, size: usize) -> Option<&[u8]> {
        let (start, run) = self.0.range(..=offset).next_back()?;
        run.get(usize::try_from(offset - start).ok()?..)?.get(..size)
    }
}
