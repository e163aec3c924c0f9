//! Depthwise convolutions. All have the same constants, with a bias that is not folded.
//!
//! | Kernel | Is tuned for | Takes |
//! |---|---|---|
//! | `general` | Every core | Any layer, in little code |
//! | `sliding` | The DSP extension | 3x3 windows. Its loop over rows fits a cache of 1 KB. |
//! | `by_pixels` | The DSP extension | One output for each of four or more channels. It suits a few pixels. |
//! | `by_planes` | The DSP extension | Any layer. It suits few channels, and long lines of three or five taps. |
//! | `tiled` | Cortex-M0, Cortex-M3, RV32 | 3x3 windows |
//! | `gathered` | Helium | Windows of up to 3x3 |
//! | `overlapping` | Helium | The same without a dilation, and a step may write over its input |

mod overlapping;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod pixels;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod planes;
mod scratch;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod sliding;

pub use scratch::{
    Traversal, plane_words, sliding_stride, sliding_words, tile_columns, whole_axis,
};

use self::overlapping::{OverlappingJob, by_rows, overwrite, row_scratch};
use crate::driver::{Loops, Native};
use crate::layer::{Convolution, ConvolutionJob};
use crate::plan::{gathered::least_bytes, tiled::slides};
use crate::step::{LayerRecord, Step, StoredConstants};
use crate::{Error, Isa, Result};

/// Runs or checks a step. `own_scratch` gives the bytes that the kernel needs on the `tuned` core, or
/// `None` if it does not take a shape. Other cores run the general loop.
#[inline(always)]
fn run(
    (step, constants): (&mut Step, &StoredConstants),
    tuned: Option<Isa>,
    own_scratch: impl FnOnce(&Convolution) -> Option<usize>,
    run: impl FnOnce(&mut ConvolutionJob) -> Result<()>,
) -> Result<()> {
    Error::ShapeMismatch.unless(step.layer.detail as u32 == step.layer.input_channels)?;
    let shape = &step.band()?;
    let least = |isa| {
        let own = own_scratch(shape).ok_or(Error::ShapeMismatch)?;
        Ok(if Some(isa) == tuned { own } else { crate::plan::scratch::least_depthwise(shape, isa) })
    };
    step.convolve((shape, constants), false, least, run)
}

/// Chooses the `$own` loop if this build has it, and else the general one.
macro_rules! tuned {
    ($cfg:meta, $own:expr) => {
        cfg_select! {
            $cfg => { $own }
            _ => { Native::depthwise_direct }
        }
    };
}

/// Wraps a loop of the DSP extension. Those only saturate to int8, and fail only for lack of scratch.
#[cfg(arm_dsp)]
#[inline(always)]
fn clamped(
    convolve: impl FnOnce(&crate::layer::ConvolutionParts, &mut [i8], &mut [i32]) -> Option<()>,
) -> impl FnOnce(&mut ConvolutionJob) -> Result<()> {
    #[inline(always)]
    |job| {
        let (parts, (output, scratch)) = (**job, job.buffers());
        convolve(&parts, output, scratch).ok_or(Error::ScratchTooSmall)?;
        crate::arch::clamp(output, parts.filter.output);
        Ok(())
    }
}

#[inline(always)]
pub(super) fn general(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    run((step, constants), None, |_| Some(0), Native::depthwise_direct)
}

/// The loop takes every scale as regular. With `IRREGULAR`, the channels that have another are computed again.
#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn sliding<const STRIDE: usize, const IRREGULAR: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    Error::InvalidQuantization.unless(IRREGULAR || step.layer.flags & LayerRecord::REGULAR != 0)?;
    let takes = |shape: &Convolution| sliding_stride(shape) == Some(STRIDE);
    let least = |shape: &Convolution| takes(shape).then(|| 4 * sliding_words(shape, STRIDE));
    let convolve = tuned!(
        arm_dsp,
        // SAFETY: these are the buffers of a job, and the window has that stride.
        clamped(|parts, output, scratch| unsafe {
            takes(parts.shape).then_some(())?;
            sliding::convolve::<STRIDE>(parts, output, scratch)?;
            if IRREGULAR && !parts.filter.is_regular {
                sliding::correct(parts, output)
            } else {
                Some(())
            }
        })
    );
    run((step, constants), Some(Isa::Dsp), least, convolve)
}

#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn by_pixels(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let channels = step.layer.input_channels;
    Error::ShapeMismatch.unless(channels >= 4 && channels == step.layer.output_channels)?;
    let convolve = tuned!(
        arm_dsp,
        // SAFETY: these are the buffers of a job with such channels.
        clamped(|parts, output, scratch| unsafe {
            pixels::convolve(parts, parts.filter.is_regular, output, scratch)
        })
    );
    run((step, constants), Some(Isa::Dsp), |shape| plane_words(shape, 1).checked_mul(4), convolve)
}

#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn by_planes<const SHARED: usize>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let convolve = tuned!(
        arm_dsp,
        // SAFETY: these are the buffers of a depthwise job.
        clamped(|parts, output, scratch| unsafe {
            planes::convolve::<SHARED>(parts, output, scratch)
        })
    );
    run(
        (step, constants),
        Some(Isa::Dsp),
        |shape| plane_words(shape, SHARED).checked_mul(4),
        convolve,
    )
}

#[inline(always)]
pub(super) fn tiled(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let convolve = tuned!(all(tiled, not(rv32_vector)), crate::driver::loops::tiled::slide);
    // Its scratch is the general loop's: none.
    run((step, constants), None, |shape| slides(shape).then_some(0), convolve)
}

#[inline(always)]
pub(super) fn gathered(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let convolve = tuned!(arm_helium, crate::arch::helium::depthwise_3x3::convolve);
    run((step, constants), Some(Isa::Helium), |shape| least_bytes(shape, false), convolve)
}

#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn overlapping(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let least = |shape: &Convolution, isa| {
        let own = least_bytes(shape, true).ok_or(Error::ShapeMismatch)?;
        Ok(if isa == Isa::Helium { own } else { row_scratch(shape, isa) })
    };
    let convolve = |job: &mut OverlappingJob| {
        cfg_select! {
            // SAFETY: the job proves it.
            arm_helium => { unsafe { crate::arch::helium::depthwise_3x3::overwrite(job.layer(), job.buffers()) } }
            _ => { by_rows(job) }
        }
    };
    if overwrite(step, constants, least, convolve)? { Ok(()) } else { gathered(step, constants) }
}

/// As [`overwrite`], for any window and on the general loop.
pub(super) fn overwrite_by_rows(step: &mut Step, constants: &StoredConstants) -> Result<bool> {
    overwrite(step, constants, |shape, isa| Ok(row_scratch(shape, isa)), by_rows)
}
