//! Verification of all that a file says.
//!
//! [`structure`] needs only the file; [`calls`] checks a method against an operator table. Both
//! draw on a [`Fuel`] proportional to the file's size, so tables that are shared many times over
//! cannot make them slow.

mod calls;
mod sharing;
mod structure;
mod views;

pub use calls::calls;
pub use sharing::shares_state;
pub use structure::{external_data, structure};
pub use views::views;

use crate::ops::Result;
use crate::{ErrorKind, FULL, Program};

/// How many more items verification may visit.
pub struct Fuel(usize);

impl Fuel {
    /// An exported file spends at least four bytes on each item, so it never runs out.
    pub fn new(program: &Program<'_>) -> Self {
        Self::for_bytes(program.byte_len())
    }

    pub fn for_bytes(len: usize) -> Self {
        Self(len.saturating_mul(4).saturating_add(1 << 16))
    }

    #[inline(never)]
    pub fn spend(&mut self, items: usize) -> Result<()> {
        self.0 = self.0.checked_sub(items.saturating_add(1)).ok_or(ErrorKind::TooComplex)?;
        Ok(())
    }
}

/// Whether all that verification has met so far may stand in a plain program.
#[derive(Clone, Copy)]
pub struct Plain(pub bool);

impl Plain {
    /// Notes a program that is not plain unless `condition` holds, or refuses it if it cannot run.
    #[inline(always)]
    pub fn only_if(&mut self, condition: bool) -> Result<()> {
        self.0 &= condition || !FULL;
        ErrorKind::NotPlain.unless(condition || FULL)
    }
}
