//! Softmax and its logarithm, with the exponentials in a table and an output of any scale.

use core::cell::Cell;

use super::softmax::for_each_row;
use super::{OutputRange, Requantization};
use crate::arch::clamp;
use crate::index::Runs;
use crate::tensor::View;
use crate::{Error, Result};

/// The weight of a row's largest input.
const ONE: u64 = 1 << 30;

/// What a row gives if a mask hides all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenRows {
    /// Zeros, where floats would give NaN: the mask stands for minus infinity.
    Zero = 0,
    /// Equal probabilities: the mask stands for one value in place of each input.
    Uniform = 1,
    /// What it would without the mask, which stands for one value added to each input.
    Unmasked = 2,
}

/// A softmax over the last dimension.
#[derive(Clone, Copy, Debug)]
pub struct TabledSoftmax<'a> {
    /// `2^30 * e^-x`, for inputs from 0 to 255 steps below the largest of their row.
    pub weights: &'a [i32; 256],
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// Calls `visit` with each element, four a turn.
#[inline(always)]
fn for_each<A: Copy>(row: &[A], mut visit: impl FnMut(A)) {
    let (fours, rest) = row.as_chunks();
    for &[a, b, c, d] in fours {
        visit(a);
        visit(b);
        visit(c);
        visit(d);
    }
    for &value in rest {
        visit(value);
    }
}

#[inline(never)]
fn largest(row: &[i8]) -> i8 {
    let mut most = -128;
    for_each(
        row,
        #[inline(always)]
        |value| most = i32::from(value).max(most),
    );
    most as i8
}

fn copy(row: &[i8], result: &mut [i8]) {
    if row.len() == result.len() {
        result.copy_from_slice(row);
    }
}

/// Puts the inputs that `mask` shows at the start of `packed`, and returns how many they are.
#[inline(never)]
fn pack_shown(row: &[i8], mask: &[i8], packed: &mut [i8]) -> usize {
    let (len, mut count) = (row.len().min(mask.len()), 0);
    for at in 0..len {
        if mask[at] == 0 && count < packed.len() {
            packed[count] = row[at];
            count += 1;
        }
    }
    count
}

/// Moves the first `count` results back to their places, and puts `zero` in the hidden ones.
#[inline(never)]
fn unpack_shown(mask: &[i8], (mut count, zero): (usize, i8), row: &mut [i8]) {
    let mut at = row.len().min(mask.len());
    // Once as many results as places remain, they are where they belong.
    while at > count {
        at -= 1;
        row[at] = if mask[at] == 0 {
            count = count.wrapping_sub(1);
            row.get(count).copied().unwrap_or(zero)
        } else {
            zero
        };
    }
}

/// Turns a weight into output steps, for one sum of weights.
#[derive(Clone, Copy)]
struct Share {
    factor: u32,
    /// One less than the right shift.
    shift: u32,
    zero_point: i32,
}

impl Share {
    /// The sum is cut to 16 bits, which a 32-bit division takes and 8-bit outputs do not notice.
    #[inline(always)]
    fn new(sum: u64, scale: Requantization, zero_point: i8) -> Self {
        let dropped = 48 - sum.max(ONE).leading_zeros();
        let divisor = ((sum >> dropped) as u32).max(1 << 15);
        let shift = (dropped as i32 + 13 - scale.shift).min(31) as u32;
        Self {
            factor: (scale.multiplier as u32 / divisor) << 15,
            shift,
            zero_point: zero_point.into(),
        }
    }

    #[inline(always)]
    fn of(self, weight: u32) -> i8 {
        let halves =
            (((u64::from(weight) * u64::from(self.factor)) >> 32) as u32).wrapping_shr(self.shift);
        (((halves as i32 + 1) >> 1) + self.zero_point).clamp(-128, 127) as i8
    }
}

impl TabledSoftmax<'_> {
    #[inline(always)]
    fn weight(&self, most: i8, value: i8) -> u32 {
        self.weights[usize::from(most.wrapping_sub(value) as u8)] as u32
    }

    #[inline(never)]
    fn sum(&self, most: i8, row: &[i8]) -> u64 {
        let mut sum = 0;
        for_each(
            row,
            #[inline(always)]
            |value| sum += u64::from(self.weight(most, value)),
        );
        sum
    }

    /// Replaces each input by its share.
    #[inline(never)]
    fn share_out(&self, most: i8, share: Share, row: &mut [i8]) {
        let slots = Cell::from_mut(row).as_slice_of_cells();
        let (fours, rest) = slots.as_chunks();
        for [a, b, c, d] in fours {
            a.set(share.of(self.weight(most, a.get())));
            b.set(share.of(self.weight(most, b.get())));
            c.set(share.of(self.weight(most, c.get())));
            d.set(share.of(self.weight(most, d.get())));
        }
        for slot in rest {
            slot.set(share.of(self.weight(most, slot.get())));
        }
    }

    /// Replaces a row's inputs by their probabilities.
    #[inline(always)]
    fn in_place(&self, scale: Requantization, row: &mut [i8]) {
        let most = largest(row);
        self.share_out(most, Share::new(self.sum(most, row), scale, self.output.zero_point), row);
    }

    /// Whether a `scale` of probabilities has a multiplier that is not negative, and a shift of at most 24.
    #[inline(always)]
    pub fn takes(scale: Requantization) -> bool {
        scale.multiplier >= 0 && (-31..=24).contains(&scale.shift)
    }

    /// The probabilities of each row of `length` inputs, times a `scale` that it [takes](Self::takes).
    pub(crate) fn of_rows(
        &self,
        scale: Requantization,
        length: usize,
        input: &[i8],
        output: &mut [i8],
    ) -> Result<()> {
        for_each_row(length, input, output, |row, result| {
            copy(row, result);
            self.in_place(scale, result);
            Ok(())
        })?;
        clamp(output, self.output);
        Ok(())
    }

    /// The same for the last dimension of a tensor.
    ///
    /// `input` is row-major. An input has no weight where `mask` is not zero. The mask has the input's
    /// last dimension, with no gaps, and is broadcast along the others.
    pub fn probabilities(
        &self,
        scale: Requantization,
        input: &View<i8>,
        mask: Option<(&View<i8>, HiddenRows)>,
        output: &mut [i8],
    ) -> Result<()> {
        Error::InvalidQuantization.unless(Self::takes(scale))?;
        Error::UnsupportedLayout.unless(input.layout().is_contiguous())?;
        let last = input.shape().rank().wrapping_sub(1);
        let (length, data) =
            (input.shape().size(last)?, input.data().get(input.layout().offset()..));
        let data = data.and_then(|it| it.get(..output.len())).unwrap_or_default();
        match mask {
            Some((mask, hidden_rows)) if length > 0 => {
                let layout = mask.layout().broadcast_to(input.shape())?;
                Error::UnsupportedLayout.unless(length == 1 || layout.axis(last)?.1 == 1)?;
                let firsts = layout.select(last, 0)?;
                let mut starts = Runs::offsets(&firsts);
                for_each_row(length, data, output, |row, result| {
                    let start = starts.next().ok_or(Error::IndexOutOfRange)?;
                    let mask =
                        mask.data().get(start..start + length).ok_or(Error::IndexOutOfRange)?;
                    let (shown, zero) = (pack_shown(row, mask, result), self.output.zero_point);
                    match hidden_rows {
                        HiddenRows::Uniform if shown == 0 => result.fill(0),
                        HiddenRows::Unmasked if shown == 0 => copy(row, result),
                        _ => {
                            self.in_place(scale, result.get_mut(..shown).unwrap_or_default());
                            unpack_shown(mask, (shown, zero), result);
                            return Ok(());
                        }
                    }
                    self.in_place(scale, result);
                    Ok(())
                })?;
            }
            _ => return self.of_rows(scale, length, data, output),
        }
        clamp(output, self.output);
        Ok(())
    }

    /// The logarithms of the probabilities of each row of `length` inputs. `step` is one step of the
    /// input and `octave` is `ln 2`, both in 65,536ths of a step of the output.
    pub fn logarithms(
        &self,
        [step, octave]: [i32; 2],
        length: usize,
        input: &[i8],
        output: &mut [i8],
    ) -> Result<()> {
        for_each_row(length, input, output, |row, result| {
            let most = largest(row);
            let base =
                (1 << 15) - ((i64::from(octaves(self.sum(most, row))) * i64::from(octave)) >> 16);
            for (slot, &value) in result.iter_mut().zip(row) {
                let steps =
                    (base - i64::from(i32::from(most) - i32::from(value)) * i64::from(step)) >> 16;
                *slot = self.output.narrow(steps as i32);
            }
            Ok(())
        })
    }
}

/// `log2(sum / 2^30)` in 65,536ths. Squaring a number doubles its logarithm, which shows the next bit.
fn octaves(sum: u64) -> u32 {
    let sum = sum.max(ONE);
    let (mut logarithm, mut mantissa) =
        (33 - sum.leading_zeros(), ((sum << sum.leading_zeros()) >> 32) as u32);
    for _ in 0..16 {
        let square = ((u64::from(mantissa) * u64::from(mantissa)) >> 32) as u32;
        (logarithm, mantissa) = (2 * logarithm + (square >> 31), square << (1 - (square >> 31)));
    }
    logarithm
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(step: f64) -> [i32; 256] {
        core::array::from_fn(|at| ((-step * at as f64).exp() * ONE as f64).round() as i32)
    }

    #[test]
    fn both_functions_round_the_real_ones() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let (step, length) = (0.002 * 300f64.powf(random.f64()), 1 << random.u32(..10) | 1);
            let (weights, zero_point) = (&weights(step), random.i8(..));
            let layer =
                TabledSoftmax { weights, output: OutputRange { zero_point, min: -120, max: 125 } };
            let input: Vec<i8> = (0..2 * length).map(|_| random.i8(..)).collect();
            let mask: Vec<i8> = (0..length).map(|at| (at > 0 && random.bool()).into()).collect();
            let scale =
                Requantization { multiplier: random.i32(1 << 30..), shift: random.i32(6..14) };
            let factor = f64::from(scale.multiplier) * 2f64.powi(scale.shift - 31);
            let (view, hidden) =
                (View::new(&input, &[2, length]).unwrap(), View::new(&mask, &[length]).unwrap());

            let [mut plain, mut masked, mut logarithms] = [(); 3].map(|()| vec![0; input.len()]);
            layer.probabilities(scale, &view, None, &mut plain).unwrap();
            layer
                .probabilities(scale, &view, Some((&hidden, HiddenRows::Zero)), &mut masked)
                .unwrap();
            let fixed =
                [step, core::f64::consts::LN_2].map(|real| (real * 20.0 * 65536.0).round() as i32);
            layer.logarithms(fixed, length, &input, &mut logarithms).unwrap();
            for (at, &value) in input.iter().enumerate() {
                let probability = |is_shown: &dyn Fn(usize) -> bool| {
                    let others = input[at / length * length..][..length].iter().enumerate();
                    let ratio = |(_, &other): (_, &i8)| {
                        (step * (f64::from(other) - f64::from(value))).exp()
                    };
                    f64::from(is_shown(at % length))
                        / others.filter(|it| is_shown(it.0)).map(ratio).sum::<f64>()
                };
                let all = probability(&|_| true);
                let exact =
                    [all * factor, probability(&|at| mask[at] == 0) * factor, all.ln() * 20.0];
                for (exact, found) in exact.into_iter().zip([plain[at], masked[at], logarithms[at]])
                {
                    let exact = (exact + f64::from(zero_point)).clamp(-120.0, 125.0);
                    assert!((exact - f64::from(found)).abs() < 0.53, "{found} for {exact}");
                }
            }
        }
    }

    #[test]
    fn a_row_that_is_all_hidden_follows_its_rule() {
        let weights = &weights(3f64.ln());
        let layer = TabledSoftmax { weights, output: OutputRange::new(-100, -128, 127).unwrap() };
        let (input, mask) = (View::new(&[4, 5], &[2]).unwrap(), View::new(&[1, 1], &[2]).unwrap());
        let scale = Requantization { multiplier: 1 << 30, shift: 8 };
        for (rule, expected) in [
            (HiddenRows::Zero, [-100, -100]),
            (HiddenRows::Uniform, [-36, -36]),
            (HiddenRows::Unmasked, [-68, -4]),
        ] {
            let mut output = [0; 2];
            layer.probabilities(scale, &input, Some((&mask, rule)), &mut output).unwrap();
            assert_eq!(output, expected);
        }
    }

    #[test]
    fn no_table_or_scale_overflows() {
        let random = &mut fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let extreme =
                |random: &mut fastrand::Rng| [i32::MIN, -1, 0, i32::MAX][random.usize(..4)];
            let weights = &core::array::from_fn(|_| extreme(random));
            let layer =
                TabledSoftmax { weights, output: OutputRange::new(127, -128, 127).unwrap() };
            let scale = Requantization { multiplier: extreme(random), shift: random.i32(-33..33) };
            let input = [(); 6].map(|()| random.i8(..));
            let outcome =
                layer.probabilities(scale, &View::new(&input, &[2, 3]).unwrap(), None, &mut [0; 6]);
            assert_eq!(outcome.is_ok(), scale.multiplier >= 0 && (-31..=24).contains(&scale.shift));
            layer.logarithms([extreme(random), extreme(random)], 3, &input, &mut [0; 6]).unwrap();
        }
    }
}
