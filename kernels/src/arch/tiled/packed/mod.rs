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

#[cfg(target_arch = "riscv32")]
mod rv32;
mod sliding;
mod taps;
#[cfg(target_arch = "arm")]
mod thumb;

use core::mem::MaybeUninit;

#[cfg(target_arch = "riscv32")]
use rv32 as native;
#[cfg(target_arch = "arm")]
use thumb as native;

use super::depthwise::by_channel;
use super::rows::saturate;
use super::{Channels, Outputs, PIXELS};
pub(super) use crate::arch::add::add;
use crate::arch::plan::tiled::slides;
use crate::arch::requantizer::Requantizer;
pub(super) use crate::arch::requantizer::clamp;
use crate::layer::{ConvolutionJob, Filter, Requantization};
pub(super) use native::add_dots;

/// It takes a low half from -32,512 to 32,768 into 16 bits without a sign, so that it borrows nothing.
const ROUNDING: i32 = 32_512;

/// The channels whose sums are taken before they are requantized.
const BATCH: usize = 16;

/// Some channels of a staged tile, whose sums `native::products` writes, with their bias.
#[repr(C)]
struct Product {
    staged: *const i32,
    weights: *const i8,
    bias: *const i32,
    sums: *mut [i32; PIXELS],
    /// After `sums`.
    sums_end: *mut [i32; PIXELS],
    /// After `staged`.
    staged_end: *const i32,
    channel_step: usize,
    weight_step: usize,
}

/// An output's zero point, as the loops take it.
#[repr(C)]
struct ZeroPoint {
    /// It and a half, in halves.
    rounding: i32,
    /// Every sum below this gives -128. After a ReLU, that is half of them.
    floor: i32,
}

impl ZeroPoint {
    #[inline(always)]
    fn new(zero_point: i8) -> Self {
        let floor = if zero_point == i8::MIN { 0 } else { i32::MIN };
        Self { rounding: 2 * i32::from(zero_point) + 1, floor }
    }
}

/// The sums of some channels, which `native::requantize` turns into outputs: wrong ones where a scale is
/// not regular. There is at least one channel, each with a scale, a sum, and an output for each sum.
#[repr(C)]
struct Sums {
    sums: *const i32,
    end: *const i32,
    /// A channel's sums, and what lies between them and the next channel's.
    used_bytes: usize,
    unused_bytes: usize,
    multipliers: *const i32,
    shifts: *const i32,
    /// That of the first sum. Each channel's follow those of the one before by a byte.
    output: *mut i8,
    /// From one output of a channel to its next.
    output_step: usize,
    zero_point: ZeroPoint,
}

#[inline(always)]
pub(super) fn start() {}

#[inline(always)]
pub(super) fn takes(_: &Filter) -> bool {
    true
}

/// Whether every scale is regular.
#[inline(always)]
pub(super) fn are_quick(multipliers: &[i32], shifts: &[i32]) -> bool {
    Requantizer::covers_all(multipliers, shifts)
}

/// Stages `count` inputs from `offset` past each source, as the elements from `at` on.
///
/// # Safety
///
/// `count` is not 0, the inputs are readable, and the tile has room for those elements.
#[inline(always)]
pub(super) unsafe fn stage(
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

/// Requantizes `outputs.count` of each channel's `room` sums. `scales` has the multipliers and the shifts.
///
/// # Safety
///
/// Both have an element for each channel, of which there is at least one. The sums are readable, and
/// the outputs are writable and not empty.
#[inline(always)]
unsafe fn finish(
    (sums, room): (*const i32, usize),
    [multipliers, shifts]: [&[i32]; 2],
    are_regular: bool,
    zero_point: i8,
    outputs: &Outputs,
) {
    // SAFETY: it has this function's contract.
    unsafe {
        native::requantize(&mut Sums {
            sums,
            end: sums.add(room * shifts.len()),
            used_bytes: 4 * outputs.count,
            unused_bytes: 4 * (room - outputs.count),
            multipliers: multipliers.as_ptr(),
            shifts: shifts.as_ptr(),
            output: outputs.first,
            output_step: outputs.step,
            zero_point: ZeroPoint::new(zero_point),
        });
        if !are_regular {
            mend((sums, room), [multipliers, shifts], zero_point, outputs);
        }
    }
}

/// The part of [`finish`] for the channels whose scale is not regular, with its contract.
#[inline(never)]
unsafe fn mend(
    (sums, room): (*const i32, usize),
    [multipliers, shifts]: [&[i32]; 2],
    zero_point: i8,
    outputs: &Outputs,
) {
    for (channel, (&multiplier, &shift)) in multipliers.iter().zip(shifts).enumerate() {
        if !(Requantization { multiplier, shift }).is_regular() {
            // SAFETY: the channel has so many sums and outputs.
            (0..outputs.count).for_each(|at| unsafe {
                let output =
                    saturate(*sums.add(channel * room + at), multiplier, shift, zero_point);
                *outputs.first.add(channel + at * outputs.step) = output;
            });
        }
    }
}

/// # Safety
///
/// `channels` and `outputs` are as their types describe, and a tile of that depth is staged.
#[inline(always)]
pub(super) unsafe fn multiply(channels: &Channels, staged: *const i32, outputs: &Outputs) {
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
pub(super) unsafe fn finish_row(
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

#[inline(never)]
pub(super) fn depthwise(job: &mut ConvolutionJob) {
    let Filter { multipliers, shifts, is_regular, .. } = *job.filter;
    let is_irregular =
        |(&multiplier, &shift): (&i32, &i32)| !Requantization { multiplier, shift }.is_regular();
    let irregular = if is_regular {
        0
    } else {
        multipliers.iter().zip(shifts).filter(|&it| is_irregular(it)).count()
    };
    // After the sliding loop, such a channel is computed again, which takes four times as long.
    if !slides(job.shape) || irregular > shifts.len() / 3 {
        return if shifts.len() < 4 { by_channel(job, 0..4) } else { taps::convolve(job) };
    }
    // SAFETY: the shape slides.
    unsafe { sliding::convolve(job) };
    if irregular > 0 {
        for (channel, scale) in multipliers.iter().zip(shifts).enumerate() {
            if is_irregular(scale) {
                by_channel(job, channel..channel + 1);
            }
        }
    }
}
