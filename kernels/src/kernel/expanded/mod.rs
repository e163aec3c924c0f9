//! The convolutions whose weights are [expanded](Expansion), for the DSP extension.

mod layout;
#[cfg(not(arm_dsp))]
mod plain;
mod scratch;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod spaced;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod winograd;

use layout::ExpandedJob;
pub use layout::{Expansion, Line};
#[cfg(not(arm_dsp))]
use plain::convolve;
pub use scratch::{has_even_runs, least_scratch, staged_triples};

use crate::kind::Kind;
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

#[cfg(arm_dsp)]
#[allow(unsafe_code)]
#[inline(always)]
fn convolve(job: &mut ExpandedJob) -> Result<()> {
    let (expansion, range) = (job.weights().0, job.filter.output);
    let words = scratch::scratch_words(job.shape, expansion);
    Error::ScratchTooSmall.unless(job.buffers().1.len() >= words)?;
    // SAFETY: each loop gets its own expansion, and the scratch of its plan.
    unsafe {
        match expansion {
            Expansion::Winograd => winograd::convolve(job)?,
            Expansion::Spaced { segment } => spaced::convolve(job, segment),
            Expansion::Fitted => spaced::convolve_fitted(job),
        }
    }
    crate::arch::clamp(job.buffers().0, range);
    Ok(())
}

#[inline(always)]
fn convolution(step: &mut Step, constants: &mut StoredConstants, kind: Kind) -> Result<()> {
    Error::ShapeMismatch.unless(step.layer.detail == 1)?;
    let shape = &step.band()?;
    let filter = &constants.filter(0, true)?;
    let weights @ (expansion, _) = constants.expanded(kind, shape)?;
    let least = |isa| Ok(least_scratch(shape, expansion, isa));
    match step.operands(shape.checked_lengths()?, least)? {
        Some(it) => {
            let job = ExpandedJob::new((shape, filter), weights, it.input, it.output, it.scratch);
            convolve(&mut job?)
        }
        None => {
            Error::InvalidQuantization.unless(filter.is_regular)?;
            shape.group_channels().and(step.check_scales(filter))
        }
    }
}

#[inline(always)]
pub(super) fn winograd(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    convolution(step, constants, Kind::WinogradConvolution)
}

#[inline(always)]
pub(super) fn spaced(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    convolution(step, constants, Kind::SpacedConvolution)
}

#[inline(always)]
pub(super) fn fitted(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    convolution(step, constants, Kind::FittedConvolution)
}
