//! Scratch for the kernels that sort, which count it in `u32` words.

use rushlight_kernels::Error;
use rushlight_kernels::tensor::cast_elements_mut;

use super::{Call, Result};

pub(super) fn bytes_for(words: usize) -> Result<usize> {
    Ok(words.checked_mul(size_of::<u32>()).ok_or(Error::SizeOverflow)?)
}

pub(super) fn words<'a>(call: &mut Call<'a>) -> Result<&'a mut [u32]> {
    Ok(cast_elements_mut(call.scratch())?)
}
