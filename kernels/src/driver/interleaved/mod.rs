//! Layers with int16 activations or int4 weights, which are [interleaved](crate::layer::pair_words).
//!
//! Three pixels go at a time. For a block of channels, one loop leaves their 32-bit sums on the stack,
//! and another requantizes those. Where the optimizer could not prove that 32 bits hold a sum, the
//! first loop takes the window in pieces that cannot overflow, and plain Rust adds those up in 64 bits.

mod convolution;
mod depthwise;
mod requantize;
mod staging;
#[cfg(any(arm_dsp, arm_helium))]
mod taps;

pub(crate) use convolution::convolve;
pub(crate) use depthwise::convolve as convolve_depthwise;

#[cfg(arm_dsp)]
use crate::arch::dsp::interleaved as native;
#[cfg(arm_helium)]
use crate::arch::helium::interleaved as native;
#[cfg(not(any(arm_dsp, arm_helium)))]
use crate::arch::portable::interleaved as native;
use crate::arguments::interleaved::BLOCK;
pub(crate) use crate::plan::interleaved::scratch_words;

/// No loop's sum of so many products overflows. It is a whole number of words in either layout.
const SAFE_DEPTH: usize = 496;

/// Room for a block of sums for each of three pixels.
type SumBlocks = core::mem::MaybeUninit<[[i32; BLOCK]; 3]>;

/// Writes a channel of a pixel: of int8 with `INT4` weights, and else of int16.
///
/// # Safety
///
/// The pixel has this channel, and is aligned.
#[inline(always)]
unsafe fn store<const INT4: bool>(pixel: *mut i8, channel: usize, value: i32) {
    // SAFETY: the caller vouches for it.
    unsafe {
        match INT4 {
            true => *pixel.add(channel) = value as i8,
            false => *pixel.cast::<i16>().add(channel) = value as i16,
        }
    }
}

/// A depthwise layer of int16.
type Job<'a> = crate::layer::InterleavedJob<'a, false, true>;
