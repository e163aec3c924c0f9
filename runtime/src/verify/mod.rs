//! Verification of all that a file says.
//!
//! [`structure`] needs only the file; [`calls`] checks a method against an operator table. Both
//! draw on a [`Fuel`] proportional to the file's size, so tables that are shared many times over
//! cannot make them slow.

mod calls;
mod structure;

pub use calls::calls;
pub use structure::{external_data, structure};

use crate::ops::Result;
use crate::{ErrorKind, Program};

/// How many more items verification may visit.
pub struct Fuel(usize);

impl Fuel {
    /// An exported file spends at least four bytes on each item, so it never runs out.
    pub fn new(program: &Program<'_>) -> Self {
        Self(program.byte_len().saturating_mul(4).saturating_add(1 << 16))
    }

    pub fn spend(&mut self, items: usize) -> Result<()> {
        self.0 = self.0.checked_sub(items.saturating_add(1)).ok_or(ErrorKind::TooComplex)?;
        Ok(())
    }
}
