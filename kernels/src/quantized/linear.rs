//! The fully connected layer.

use super::convolution::words;
use crate::driver::{Loops, Native};
use crate::layer::{Linear, LinearJob};
use crate::plan::scratch;
use crate::{Isa, Result};

impl Linear<'_> {
    /// The bytes of scratch that [`linear`] needs on `isa` for up to `rows` rows.
    pub fn scratch_bytes(rows: usize, outputs: usize, isa: Isa) -> usize {
        scratch::linear(rows, outputs, isa)
    }
}

/// Applies `layer` to each row of `input`. `scratch` is aligned to 4.
#[cfg_attr(arm_helium, inline(always))]
pub fn linear(layer: &Linear, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
    layer.requantization.check()?;
    let scratch = words(scratch, scratch.len() & !3)?;
    let Some(mut job) = LinearJob::new(layer, input, output, scratch)? else { return Ok(()) };
    Native::linear(&mut job)
}
