//! Neighbouring channels of a depthwise convolution, from a patch of the weights' layout.

use super::unroll;
use crate::layer::{Filter, Requantization};
use crate::requantizer::Requantizer;

/// The channels that share the walk over the taps: as many as there are registers for.
pub(crate) const GROUP_CHANNELS: usize = if cfg!(target_os = "none") { 4 } else { 8 };

/// A filter with one output for each input channel.
pub(crate) struct ChannelGroup<'a>(&'a Filter<'a>);

impl<'a> ChannelGroup<'a> {
    pub(crate) fn new(filter: &'a Filter<'a>) -> Self {
        Self(filter)
    }

    /// Computes one pixel. A channel whose scale [`Requantizer`] does not cover gets anything.
    ///
    /// # Safety
    ///
    /// `output` has the filter's channels, at least [`GROUP_CHANNELS`], and `patch` is as long as the weights.
    #[inline(never)]
    pub(crate) unsafe fn convolve(&self, patch: &[i8], output: &mut [i8]) {
        let (&Self(filter), channels) = (self, output.len());
        let (offset, mut done) = (filter.input_offset(), 0);
        while done < channels {
            // The last channels overlap the ones before them.
            let first = done.min(channels - GROUP_CHANNELS);
            // SAFETY: each slice that this gets has `GROUP_CHANNELS` elements from `first` on.
            let lanes = |values: &[i32]| unsafe {
                &*values.as_ptr().add(first).cast::<[i32; GROUP_CHANNELS]>()
            };
            let (mut sums, mut at) =
                (filter.bias.map_or([0; GROUP_CHANNELS], |bias| *lanes(bias)), first);
            while at < patch.len() {
                // SAFETY: every tap has these channels, in the patch and in the weights.
                let tap =
                    |taps: &[i8]| unsafe { &*taps.as_ptr().add(at).cast::<[i8; GROUP_CHANNELS]>() };
                let (values, weights) = (tap(patch), tap(filter.weights));
                unroll::<GROUP_CHANNELS>(
                    #[inline(always)]
                    |lane| {
                        let value = i32::from(values[lane]) + offset;
                        sums[lane] = sums[lane].wrapping_add(value * i32::from(weights[lane]));
                    },
                );
                at += channels;
            }
            let (multipliers, shifts) = (lanes(filter.multipliers), lanes(filter.shifts));
            unroll::<GROUP_CHANNELS>(
                #[inline(always)]
                |lane| {
                    let scale =
                        Requantization { multiplier: multipliers[lane], shift: shifts[lane] };
                    let value =
                        Requantizer::of_any(scale, filter.output.zero_point).apply(sums[lane]);
                    // SAFETY: the output has these channels too.
                    unsafe { *output.get_unchecked_mut(first + lane) = value };
                },
            );
            done += GROUP_CHANNELS;
        }
    }
}
