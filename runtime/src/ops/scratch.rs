//! What operators share in sizing and taking their scratch.

use rushlight_kernels::tensor::cast_elements_mut;
use rushlight_kernels::{Error, Isa};

use super::{Call, Result};

/// [`Isa::planned`], or an error where firmware is asked about another core.
#[inline(always)]
pub(super) fn planned_isa(isa: Isa) -> Result<Isa> {
    Error::InvalidArgument.unless(isa == isa.planned())?;
    Ok(isa.planned())
}

/// The kernels that sort count their scratch in `u32` words.
pub(super) fn bytes_for(words: usize) -> Result<usize> {
    Ok(words.checked_mul(size_of::<u32>()).ok_or(Error::SizeOverflow)?)
}

/// Takes the scratch as such words.
pub(super) fn words<'a>(call: &mut Call<'a>) -> Result<&'a mut [u32]> {
    Ok(cast_elements_mut(call.scratch())?)
}
