//! What `optimize` writes to keep a buffer of rows. It needs no strides, so it is small and quick.

use rushlight_kernels::Error;

use crate::ops::family::family;
use crate::ops::{Call, Overlap, Result};
use crate::value::copy_prefix;

family! {
    "rushlight::move_bytes.v1"(Tensor, Int, Out) => move_bytes, with_overlap(Overlap::Enclosed);
}

/// `input, offset, out`: copies the input's bytes to `offset` in the output, which may enclose
/// them. The output's other bytes hold anything.
fn move_bytes(call: &mut Call<'_>) -> Result<()> {
    let (len, to) = (call.info(0)?.byte_len(), call.int_as::<usize>(1)?);
    let out = call.output(0)?.into_bytes();
    let last = out.len().checked_sub(len).filter(|&last| to <= last);
    let last = last.ok_or(Error::OutputTooSmall)?;
    match call.offset_in_output(0)? {
        Some(from) if from <= last => out.copy_within(from..from + len, to),
        _ => copy_prefix(out.get_mut(to..).unwrap_or_default(), call.raw(0)?.bytes()),
    }
    Ok(())
}
