//! Convolution with [blocked constants](super::layout::BlockedFilter): 1 cycle a MAC.
//!
//! The patches of two output pixels are widened to 16 bits, and every block of channels then streams
//! past them. `kernel` does that, and asks its `frame` for the pixels that come next.
//!
//! The loop over blocks fits a cache of 1 KB. That over pixels spans 1.3 KB, or 2.4 KB with the code for
//! padding, so a flash with wait states is read again for each pair of pixels.

mod frame;
mod kernel;

use super::layout::BlockedJob;
use super::scaling::BlockScaling;
use crate::arch::clamp;
use crate::{Error, Result};
use frame::Progress;

#[inline(always)]
pub(super) fn convolve(job: &mut BlockedJob, scaling: BlockScaling) -> Result<()> {
    // The job has proved every other length.
    Error::ScratchTooSmall.unless(kernel::convolve(job, scaling) == Progress::Done)?;
    let range = job.filter.output;
    clamp(job.buffers().0, range);
    Ok(())
}
