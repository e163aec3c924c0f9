//! The arithmetic of cores that have only 32-bit registers: two pixels in each multiplication.
//!
//! A staged word is `a - 65536 * b`, where `a` and `b` are one input of two pixels. A tile has two
//! such words for each input. Times a weight, a word holds both products, and two such results can
//! be added before either half overflows:
//!
//! ```text
//! t     = word[k] * weight[k] + word[k + 1] * weight[k + 1]
//! total += t                         wraps, and is the sum of a less 65536 times the sum of b
//! high  += (t + ROUNDING) >> 16      is exactly the negative of the sum of b
//! ```
//!
//! The upper pixel is negated because two products can reach 32,768, but not its negative.
//!
//! Xtensa shares all else here, but stages and multiplies in a way of its own.

mod requantize;
mod sliding;
mod taps;

use core::mem::MaybeUninit;

use super::depthwise::by_channel;
use super::packed_arguments::{BATCH, Product};
#[cfg(target_arch = "riscv32")]
use super::rv32 as native;
#[cfg(target_arch = "arm")]
use super::thumb as native;
#[cfg(mac16)]
use super::xtensa as native;
use super::{Channels, Outputs, PIXELS};
pub(crate) use crate::arch::portable::add::add;
pub(crate) use crate::arch::portable::clamp::clamp;
use crate::layer::{ConvolutionJob, Filter, Requantization};
use crate::requantizer::Requantizer;
pub(crate) use native::add_dots;
#[cfg(mac16)]
pub(crate) use native::stage;
use requantize::finish;

#[inline(always)]
pub(crate) fn start() {}

#[inline(always)]
pub(crate) fn takes(_: &Filter) -> bool {
    true
}

/// Whether every scale is regular.
#[inline(always)]
pub(crate) fn are_quick(multipliers: &[i32], shifts: &[i32]) -> bool {
    Requantizer::covers_all(multipliers, shifts)
}

/// Stages `count` inputs from `offset` past each source, as the elements from `at` on.
///
/// # Safety
///
/// `count` is not 0, the inputs are readable, and the tile has room for those elements.
#[cfg(not(mac16))]
#[inline(always)]
pub(crate) unsafe fn stage(
    sources: &[*const i8; PIXELS],
    offset: usize,
    count: usize,
    staged: *mut i32,
    at: usize,
    _depth: usize,
) {
    // SAFETY: it has this function's contract.
    unsafe { native::pack(sources, count, staged.add(2 * at), offset) }
}

/// # Safety
///
/// `channels` and `outputs` are as their types describe, and a tile of that depth is staged.
#[inline(always)]
pub(crate) unsafe fn multiply(channels: &Channels, staged: *const i32, outputs: &Outputs) {
    let &Channels { depth, channel_step, weight_step, are_quick, zero_point, .. } = channels;
    let mut sums = MaybeUninit::<[[i32; PIXELS]; BATCH]>::uninit();
    let (sums, mut first) = (sums.as_mut_ptr().cast(), 0);
    while first < channels.bias.len() {
        let batch = first..channels.bias.len().min(first + BATCH);
        // SAFETY: these channels exist, and `products` writes the sums that `finish` reads.
        unsafe {
            native::products(&Product {
                staged,
                weights: channels.weights.as_ptr().add(first * channel_step),
                bias: channels.bias.as_ptr().add(first),
                sums,
                sums_end: sums.add(batch.end - first),
                staged_end: staged.add(2 * depth),
                channel_step,
                weight_step,
            });
            let outputs = &Outputs { first: outputs.first.add(first), ..*outputs };
            let scales = [
                channels.multipliers.get_unchecked(batch.clone()),
                channels.shifts.get_unchecked(batch),
            ];
            finish((sums.cast(), PIXELS), scales, are_quick, zero_point, outputs);
        }
        first += BATCH;
    }
}

/// Requantizes `sums`, with the multipliers and the shifts in `scales`.
///
/// # Safety
///
/// There is a sum, an output for each, and a scale for each or one for all.
#[inline(always)]
pub(crate) unsafe fn finish_row(
    sums: &[i32],
    scales: [&[i32]; 2],
    are_regular: bool,
    zero_point: i8,
    output: *mut i8,
) {
    let count = if scales[1].len() == 1 { sums.len() } else { 1 };
    let outputs = &Outputs { first: output, step: 1, count };
    // SAFETY: all the sums are those of one channel, or each is a channel's.
    unsafe { finish((sums.as_ptr(), count), scales, are_regular, zero_point, outputs) }
}

#[inline(always)]
pub(crate) fn depthwise(job: &mut ConvolutionJob) {
    if job.filter.shifts.len() < 4 { by_channel(job, 0..4) } else { taps::convolve(job) }
}

/// A channel whose scale is not regular is computed again, which takes four times as long.
///
/// # Safety
///
/// The shape [slides](crate::plan::tiled::slides).
#[inline(never)]
pub(crate) unsafe fn slide(job: &mut ConvolutionJob) {
    let Filter { multipliers, shifts, is_regular, .. } = *job.filter;
    let is_irregular =
        |(&multiplier, &shift): (&i32, &i32)| !Requantization { multiplier, shift }.is_regular();
    // SAFETY: it has this function's contract.
    unsafe { sliding::convolve(job) };
    if !is_regular {
        for (channel, scale) in multipliers.iter().zip(shifts).enumerate() {
            if is_irregular(scale) {
                by_channel(job, channel..channel + 1);
            }
        }
    }
}
