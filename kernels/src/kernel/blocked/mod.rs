//! The convolution whose constants lie [in blocks](BlockedFilter) of four channels, for the DSP extension.
//! It is a kernel for each [form of scales](BlockScaling).

#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod dsp;
mod layout;
mod pairs;
#[cfg(not(arm_dsp))]
mod plain;
mod rectified;
mod scaling;
mod scratch;

#[cfg(arm_dsp)]
use dsp::convolve;
pub use layout::{BlockHead, BlockedFilter};
use layout::{BlockedJob, BlockedShape};
pub use pairs::PairLayout;
#[cfg(not(arm_dsp))]
use plain::convolve;
pub use rectified::RectifiedScale;
pub use scaling::BlockScaling;
pub use scratch::least_scratch;

use crate::Result;
use crate::layer::Measured;
use crate::step::{Step, StoredConstants};

#[inline(always)]
fn run(scaling: BlockScaling, step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band()?;
    let sizes = Measured::new(shape)?;
    let blocked = &BlockedShape::new(sizes)?;
    let filter = &constants.clone().blocks_of(blocked)?;
    let least = |isa| Ok(least_scratch(shape, isa));
    let Some(it) = step.operands(sizes.lengths(), least)? else { return Ok(()) };
    convolve(&mut BlockedJob::new(blocked, filter, it.input, it.output, it.scratch)?, scaling)
}

#[inline(always)]
pub(super) fn regular(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    run(BlockScaling::Regular, step, constants)
}

#[inline(always)]
pub(super) fn rectified(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    run(BlockScaling::Rectified, step, constants)
}

#[inline(always)]
pub(super) fn shifted(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    run(BlockScaling::Shifted, step, constants)
}
