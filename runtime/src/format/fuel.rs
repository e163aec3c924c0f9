//! Bounds the work of verification by the file's size, so that tables which are shared many times
//! over cannot make it slow.

use crate::ErrorKind;
use crate::error::KindResult as Result;

/// How many more items verification may visit.
pub struct Fuel(usize);

impl Fuel {
    /// For a file of `len` bytes. An exported one spends at least four on each item, so it never runs
    /// out.
    #[inline(never)]
    pub fn for_bytes(len: usize) -> Self {
        const SPARE: usize = 1 << 14;
        Self(4 * len.min(usize::MAX / 4 - SPARE) + 4 * SPARE)
    }

    #[inline(never)]
    pub fn spend(&mut self, items: usize) -> Result<()> {
        self.0 = self.0.checked_sub(items.saturating_add(1)).ok_or(ErrorKind::TooComplex)?;
        Ok(())
    }
}
