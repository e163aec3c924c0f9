//! One row of input at a time: the linear layer, and the pixels that a convolution has left over.

use core::mem::MaybeUninit;
use core::slice;

use super::BLOCK;
use crate::arch::tiled::micro;
use crate::layer::{Linear, LinearJob};

/// A matrix with a row of weights for each output.
pub(super) struct Rows<'a> {
    pub weights: &'a [i8],
    pub bias: Option<&'a [i32]>,
    /// One for each output, or one for all. So are the shifts.
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    /// Whether every scale is known to be regular.
    pub are_regular: bool,
    /// What is added to each input.
    pub offset: i32,
    pub zero_point: i8,
}

/// Adds to each of `sums` the dot product of one row of `weights` and `input` plus `offset`, which
/// is the negative of an int8. `None` if a row is missing.
#[inline(never)]
pub(crate) fn add_dots(input: &[i8], offset: i32, weights: &[i8], sums: &mut [i32]) -> Option<()> {
    let weights = weights.get(..input.len().checked_mul(sums.len())?)?;
    if !weights.is_empty() {
        // SAFETY: there is a row for each sum, and neither the input nor the sums are empty.
        unsafe { micro::add_dots(input, offset, weights.as_ptr(), sums) };
    }
    Some(())
}

/// Room for the sums of a block of channels.
pub(super) type Block = [MaybeUninit<i32>; BLOCK];

/// The sums of the channels from `first` on, which start as their bias: `count`, or as many as fit.
#[inline(never)]
pub(crate) fn start_sums<'b>(
    block: &'b mut Block,
    count: usize,
    bias: Option<&[i32]>,
    first: usize,
) -> &'b mut [i32] {
    let (sums, count) = (block.as_mut_ptr().cast::<i32>(), count.min(BLOCK));
    // SAFETY: the block has room for so many, and they are written before they are borrowed.
    unsafe {
        match bias.and_then(|bias| bias.get(first..)?.get(..count)) {
            Some(bias) => {
                // Being volatile keeps this from becoming a call of `memcpy`, which takes twice as long.
                let (fours, rest) = bias.as_chunks::<4>();
                let mut slot = sums;
                for &[a, b, c, d] in fours {
                    slot.write_volatile(a);
                    slot.add(1).write_volatile(b);
                    slot.add(2).write_volatile(c);
                    slot.add(3).write_volatile(d);
                    slot = slot.add(4);
                }
                (0..).zip(rest).for_each(|(at, &bias)| slot.add(at).write_volatile(bias));
            }
            None => sums.write_bytes(0, count),
        }
        slice::from_raw_parts_mut(sums, count)
    }
}

impl Rows<'_> {
    /// Computes all of `output` from `input`, with `shared` added to every sum.
    #[inline(never)]
    pub fn multiply(&self, input: &[i8], shared: i32, output: &mut [i8]) -> Option<()> {
        let (mut block, mut first) = ([MaybeUninit::uninit(); _], 0);
        while let Some(output @ [_, ..]) = output.get_mut(first..) {
            let sums = start_sums(&mut block, output.len(), self.bias, first);
            if shared != 0 {
                sums.iter_mut().for_each(|sum| *sum = sum.wrapping_add(shared));
            }
            add_dots(input, self.offset, self.weights.get(first * input.len()..)?, sums)?;
            let scales = if self.shifts.len() == 1 { 0..1 } else { first..first + sums.len() };
            let scales = [self.multipliers.get(scales.clone())?, self.shifts.get(scales)?];
            // SAFETY: there is an output for each sum, and a scale for each or one for all.
            unsafe {
                micro::finish_row(
                    sums,
                    scales,
                    self.are_regular,
                    self.zero_point,
                    output.as_mut_ptr(),
                )
            };
            first += BLOCK;
        }
        Some(())
    }
}

pub(crate) fn linear(job: &mut LinearJob) -> Option<()> {
    let (layer @ &Linear { inputs, outputs, input_offset, weight_offset, .. }, _, mut input) =
        job.parts();
    let rows = Rows {
        weights: layer.weights,
        bias: layer.bias,
        multipliers: slice::from_ref(&layer.requantization.multiplier),
        shifts: slice::from_ref(&layer.requantization.shift),
        are_regular: layer.requantization.is_regular(),
        offset: input_offset,
        zero_point: layer.output.zero_point,
    };
    micro::start();
    let mut output = job.buffers().0;
    while let Some(results) = output.split_off_mut(..outputs) {
        let row = input.split_off(..inputs)?;
        let mut shared = 0i32;
        // The weights' zero point adds the same to every sum.
        if weight_offset != 0 {
            let terms = row.iter().map(|&value| i32::from(value) + input_offset);
            shared = terms.fold(0, i32::wrapping_add).wrapping_mul(weight_offset);
        }
        rows.multiply(row, shared, results)?;
        micro::clamp(results, layer.output);
    }
    Some(())
}
