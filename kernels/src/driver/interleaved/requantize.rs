//! Takes 32-bit sums to outputs: with the instruction set's loop, and with one in plain Rust for the
//! channels whose scales that does not take.

use super::{native, store};
use crate::arguments::interleaved::{BLOCK, Requantize, Sums};
use crate::layer::{FilterHeader, Requantization};
use crate::requantizer::multiply_high;

/// The loops for a layer whose sums fit 32 bits. [`native::clamp`] has to follow them.
#[derive(Clone, Copy)]
pub(super) struct Requantizers {
    tuned: Option<Requantize>,
    plain: Option<unsafe fn(&Sums, bool)>,
}

impl Requantizers {
    #[inline(always)]
    pub fn of<const INT4: bool>(header: &FilterHeader) -> Self {
        let tuned = native::requantizer::<INT4>(header);
        let plain: Option<unsafe fn(&Sums, bool)> = match header.has(FilterHeader::ROUNDS_TWICE) {
            _ if tuned.is_some() && header.has(FilterHeader::REGULAR) => None,
            false if !INT4 => Some(any_scale::<false, false>),
            _ => Some(any_scale::<INT4, true>),
        };
        Self { tuned, plain }
    }

    /// # Safety
    ///
    /// The fields are as [`Sums`] says.
    #[inline(always)]
    pub unsafe fn run(self, sums: &Sums) {
        // SAFETY: they have this function's contract.
        unsafe {
            self.tuned.inspect(|tuned| tuned(sums));
            self.plain.inspect(|plain| plain(sums, self.tuned.is_some()));
        }
    }
}

/// # Safety
///
/// The fields are as [`Sums`] says.
unsafe fn any_scale<const INT4: bool, const TWICE: bool>(it: &Sums, skips_regular: bool) {
    for channel in 0..it.channels {
        // SAFETY: both have a word for every channel, and the caller vouches for the rest.
        unsafe {
            let (multiplier, shift) = (*it.multipliers.add(channel), *it.shifts.add(channel));
            let scale = Requantization { multiplier, shift };
            if scale.is_regular() {
                if !skips_regular {
                    finish::<INT4>(it, channel, |total| small::<TWICE>(scale, total));
                }
            } else if multiplier >= 1 << 30 && shift < 30 {
                finish::<INT4>(it, channel, |total| large::<TWICE>(scale, total));
            } else {
                finish::<INT4>(it, channel, |total| unusual::<TWICE>(scale, total));
            }
        }
    }
}

/// A factor below 1/4.
#[inline(always)]
fn small<const TWICE: bool>(
    Requantization { multiplier, shift }: Requantization,
    total: i32,
) -> i32 {
    let halves = match TWICE {
        true => multiply_high(total, multiplier << 1, total).wrapping_add(total >> 31),
        false => ((i64::from(total) * i64::from(multiplier)) >> 31) as i32,
    };
    (halves.wrapping_shr(!shift as u32) + 1) >> 1
}

/// A factor from 1/4 on, which is common with int4 weights. A total that the left shift would take out
/// of 32 bits gives more than any output can hold.
#[inline(always)]
fn large<const TWICE: bool>(
    Requantization { multiplier, shift }: Requantization,
    total: i32,
) -> i32 {
    let halves = i32::from(TWICE && shift < 0);
    let (left, most) = (shift + 1 + halves, i32::MAX >> (shift + 1 + halves));
    let high = multiply_high(total.max(-most).min(most) << left, multiplier, 0);
    (high + (halves & !(high >> 31))) >> halves
}

#[inline(never)]
fn unusual<const TWICE: bool>(scale: Requantization, total: i32) -> i32 {
    let steps = if TWICE { scale.apply(total) } else { scale.apply_once(total.into()) };
    steps.clamp(-1 << 30, 1 << 30)
}

/// Writes each pixel's output of a channel. `scale` gives at most 2^30 in magnitude.
///
/// # Safety
///
/// The fields are as [`Sums`] says, and the channel is one of theirs.
#[inline(always)]
unsafe fn finish<const INT4: bool>(it: &Sums, channel: usize, scale: impl Fn(i32) -> i32) {
    let (zero_point, [min, max]) = (it.zero_point, it.limits);
    let pixels = if it.outputs[1] == it.outputs[0] { 1 } else { 3 };
    // SAFETY: the bias, each pixel's block of sums and its aligned output have this channel.
    unsafe {
        let bias = *it.bias.add(channel);
        for (pixel, output) in it.outputs.iter().enumerate().take(pixels) {
            let sum =
                *it.sums.add(pixel * BLOCK + channel) >> if INT4 { native::INT4_SHIFT } else { 0 };
            let value = (scale(sum.wrapping_add(bias)) + zero_point).max(min).min(max);
            store::<INT4>(*output, channel, value);
        }
    }
}
