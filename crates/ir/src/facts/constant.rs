//! What is known of the bytes of a constant symbol.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::ops::Range;

/// Runs of known bytes, by where each starts.
#[derive(Clone, Debug, Default)]
pub struct Constant(BTreeMap<u64, Box<[u8]>>);

impl Constant {
    pub(super) fn add(&mut self, offset: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.0.insert(offset, bytes.into());
        }
    }

    /// Each run, with its offset.
    pub fn runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.0.iter().map(|(&start, run)| (start, &**run))
    }

    /// Whether some of these bytes are known.
    pub fn has_any(&self, bytes: Range<u64>) -> bool {
        let last = self.0.range(..bytes.end).next_back().filter(|_| !bytes.is_empty());
        last.is_some_and(|(start, run)| start.saturating_add(run.len() as u64) > bytes.start)
    }

    /// The `size` bytes from `offset` on, if one run has them all.
    pub fn bytes(&self, offset: u64, size: usize) -> Option<&[u8]> {
        let (start, run) = self.0.range(..=offset).next_back()?;
        run.get(usize::try_from(offset - start).ok()?..)?.get(..size)
    }
}
