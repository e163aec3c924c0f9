//! Layers with int16 activations or int4 weights, which keep the weights of two channels side by side.
//!
//! ```text
//! group:         | pair 0 | pair 1 | ...     channels 0 and 1, 2 and 3; an odd last one pairs with zeros
//! pair of int8:  | c0 d0 c1 d1 | c2 d2 ...   a byte for each weight of the channels c and d
//! pair of int4:  | 0  1  2  3  | 4  5  ...   a byte for each input: d in its high half, c in its low
//! ```
//!
//! A pair is filled with zeros to whole words. One load so brings both channels' weights, and one
//! instruction picks either's, on the DSP extension and on Helium alike.

use core::ops::Deref;

use bytemuck::{Pod, Zeroable};

use super::{Convolution, ConvolutionParts, Requantization};
use crate::{Error, Result};

/// The words of a pair of channels that have `depth` weights each.
#[inline(always)]
pub fn pair_words(depth: usize, is_int4: bool) -> usize {
    depth.div_ceil(if is_int4 { 4 } else { 2 })
}

/// The first of such a layer's constants.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FilterHeader {
    /// The constants below.
    pub flags: i32,
    /// What padding holds. The bias has its share of the sum.
    pub input_zero_point: i32,
    /// The output that stands for zero.
    pub output_zero_point: i32,
    /// The least output, and the greatest.
    pub limits: [i32; 2],
}

impl FilterHeader {
    /// A flag: the products of any input sum to less than 2^19 in magnitude with int4 weights, and
    /// with the bias to less than 2^31 with int8 weights.
    pub const SHORT_SUMS: i32 = 1;
    /// A flag: every scale is [regular](Requantization::is_regular).
    pub const REGULAR: i32 = 2;
    /// A flag: scales [round twice](Requantization::apply), and not [once](Requantization::apply_once).
    pub const ROUNDS_TWICE: i32 = 4;
    /// A flag: each bias has a second word, its high one.
    pub const LONG_BIAS: i32 = 8;

    /// Whether it has all of `flags`.
    #[inline(always)]
    pub fn has(&self, flags: i32) -> bool {
        self.flags & flags == flags
    }
}

/// The constants of a layer. Wrong flags give wrong numbers, and nothing worse.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct InterleavedFilter<'a> {
    pub header: &'a FilterHeader,
    /// The low word of each.
    pub bias: &'a [i32],
    /// Empty if the low words say all.
    pub high_bias: &'a [i32],
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    pub pairs: &'a [i32],
}

impl InterleavedFilter<'_> {
    /// The output of a channel whose products sum to `sum`, for any scale and any bias. With `INT4`
    /// weights the total wraps in 32 bits, as it does in the same layer with a byte for each weight.
    #[inline(never)]
    pub fn output<const INT4: bool>(&self, channel: usize, sum: i64) -> i32 {
        let of = |values: &[i32]| values.get(channel).map_or(0, |&value| value);
        let bias = match self.high_bias.get(channel) {
            Some(&high) => i64::from(high) << 32 | i64::from(of(self.bias) as u32),
            None => of(self.bias).into(),
        };
        let scale = Requantization { multiplier: of(self.multipliers), shift: of(self.shifts) };
        let (total, header) = (sum.saturating_add(bias), self.header);
        let steps = match header.has(FilterHeader::ROUNDS_TWICE) {
            true => scale.apply(if INT4 { total as i32 } else { saturated(total) }),
            false => scale.apply_once(total),
        };
        steps.saturating_add(header.output_zero_point).max(header.limits[0]).min(header.limits[1])
    }
}

#[inline(always)]
fn saturated(value: i64) -> i32 {
    i32::try_from(value).unwrap_or(if value < 0 { i32::MIN } else { i32::MAX })
}

impl Requantization {
    /// Scales `value` and rounds once, with ties upward. A result that does not fit saturates.
    #[inline(never)]
    pub fn apply_once(self, value: i64) -> i32 {
        // The product has up to 95 bits. Its low word matters only if fewer than 33 are shifted out.
        let (bits, multiplier) =
            ((31 - self.shift.clamp(-31, 31)) as u32, i64::from(self.multiplier));
        let low = i64::from(value as u32) * multiplier;
        let high = (value >> 32) * multiplier + (low >> 32);
        saturated(match bits.checked_sub(33) {
            Some(rest) => ((high >> rest) + 1) >> 1,
            None => {
                let low = (i64::from(low as u32) + (1 << bits >> 1)) >> bits;
                high.saturating_mul(1 << (32 - bits)).saturating_add(low)
            }
        })
    }
}

/// What a job lets a loop read.
pub(crate) type InterleavedParts<'a> = ConvolutionParts<'a, InterleavedFilter<'a>>;

/// A convolution of one image: of int8 with `INT4` weights, or else of int16 with int8 weights. The
/// pairs of a `DEPTHWISE` one cross its groups, which have one channel each.
///
/// Holding one proves that the groups divide both channel counts, neither of which is zero; that the
/// pairs, the low bias, the scales, the input and the output have exactly the lengths that the shape
/// implies; and that the images are aligned for their elements. It proves nothing of the scratch.
pub(crate) struct InterleavedJob<'a, const INT4: bool, const DEPTHWISE: bool> {
    parts: InterleavedParts<'a>,
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a, const INT4: bool, const DEPTHWISE: bool> InterleavedJob<'a, INT4, DEPTHWISE> {
    /// The bytes of an element of either image.
    pub const WIDTH: usize = if INT4 { 1 } else { 2 };

    /// The words of all pairs, unless the channels and the groups do not fit together.
    #[inline(always)]
    pub fn weight_words(shape: &Convolution) -> Result<usize> {
        let [inputs, outputs] = shape.group_channels()?;
        Error::ShapeMismatch.unless(!DEPTHWISE || [inputs, outputs] == [1; 2])?;
        let pairs =
            if DEPTHWISE { shape.groups.div_ceil(2) } else { outputs.div_ceil(2) * shape.groups };
        Ok(pair_words(shape.depth(), INT4).saturating_mul(pairs))
    }

    #[inline(always)]
    pub fn new(
        shape: &'a Convolution,
        filter: &'a InterleavedFilter<'a>,
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let [group_inputs, group_outputs] = shape.group_channels()?;
        let ([inputs, outputs], channels) = (shape.lengths(), shape.output_channels);
        Error::ShapeMismatch.unless(
            filter.pairs.len() == Self::weight_words(shape)?
                && filter.bias.len() == channels
                && filter.multipliers.len() == channels
                && filter.shifts.len() == channels
                && input.len() == inputs.saturating_mul(Self::WIDTH),
        )?;
        Error::OutputShape.unless(output.len() == outputs.saturating_mul(Self::WIDTH))?;
        let addresses = input.as_ptr().addr() | output.as_ptr().addr();
        Error::Misaligned.unless(addresses.is_multiple_of(Self::WIDTH))?;
        let parts = InterleavedParts { shape, filter, group_inputs, group_outputs, input };
        Ok(Self { parts, output, scratch })
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}

impl<'a, const INT4: bool, const DEPTHWISE: bool> Deref for InterleavedJob<'a, INT4, DEPTHWISE> {
    type Target = InterleavedParts<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_once_agrees_with_wide_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = random.i64(..) >> random.u32(..64);
            let (multiplier, shift) = (random.i32(..) >> random.u32(..32), random.i32(-31..=31));
            let product = i128::from(value) * i128::from(multiplier);
            let expected = (product + (1 << (31 - shift) >> 1)) >> (31 - shift);
            let found = Requantization { multiplier, shift }.apply_once(value);
            assert_eq!(i128::from(found), expected.clamp(i32::MIN.into(), i32::MAX.into()));
        }
    }

    #[test]
    fn rounding_once_takes_ties_upward_and_saturates() {
        for (value, shift, expected) in [
            (1, -1, 0),
            (2, -1, 1),
            (-2, -1, 0),
            (-3, -1, -1),
            (5 << 31, -31, 3),
            (-5 << 31, -31, -2),
            (1 << 40, -1, i32::MAX),
            (-3, 31, i32::MIN),
        ] {
            let scale = Requantization { multiplier: 1 << 30, shift };
            assert_eq!(scale.apply_once(value), expected, "{value} by 2^{}", shift - 1);
        }
    }
}
