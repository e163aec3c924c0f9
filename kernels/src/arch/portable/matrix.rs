//! The inner loops of the matrix product.

use super::unroll;
use crate::arguments::im2col::{Columns, Runs, Tile};
use crate::layer::Requantization;
use crate::requantizer::Requantizer;

/// Whether the compiler turns a plain dot product into vector code, which beats blocking.
const VECTORIZES: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Stores the elements of so many `patches`, plus their offset, in neighbouring lanes of the columns.
///
/// # Safety
///
/// The runs are readable. `to` is a lane of the first of the [`Columns`], which have a quad for every four
/// elements of a patch, and there are so many lanes from that one on.
pub(crate) unsafe fn widen(from: *const i8, to: *mut [i32; 2], patches: usize, runs: &Runs) {
    for patch in 0..patches {
        let (mut run, mut at) = (from.wrapping_add(patch * runs.step), 0);
        for _ in 0..runs.count {
            for index in 0..runs.length {
                // SAFETY: the caller vouches for both.
                unsafe {
                    let quad = to.add(patch + at / 4 * 3).cast::<i16>();
                    *quad.add(at % 4) = (i32::from(*run.add(index)) + runs.offset) as i16;
                }
                at += 1;
            }
            run = run.wrapping_add(runs.length).wrapping_add(runs.gap);
        }
    }
}

#[inline(always)]
pub(super) fn accumulate(sum: &mut i32, value: i32, weight: i8) {
    *sum = sum.wrapping_add(value * i32::from(weight));
}

/// Three pixels by two channels: five loads for six multiplications, in six sums, three pointers,
/// a count and three operands.
#[inline(never)]
fn block(columns: &[[[i16; 4]; 3]], rows: [&[[i8; 4]]; 2], sums: &mut [[i32; 3]; 2]) {
    let [mut a, mut b] = *sums;
    for ((quads, first), second) in columns.iter().zip(rows[0]).zip(rows[1]) {
        unroll::<4>(
            #[inline(always)]
            |k| {
                unroll::<3>(
                    #[inline(always)]
                    |pixel| {
                        accumulate(&mut a[pixel], quads[pixel][k].into(), first[k]);
                        accumulate(&mut b[pixel], quads[pixel][k].into(), second[k]);
                    },
                );
            },
        );
    }
    *sums = [a, b];
}

/// The product of three patches and a tile.
pub(crate) struct Product<'a> {
    tile: &'a Tile<'a>,
    step: usize,
}

impl<'a> Product<'a> {
    /// For output pixels that are `step` apart. `None` where they are better computed one by one.
    pub(crate) fn new(tile: &'a Tile, step: usize) -> Option<Self> {
        (!VECTORIZES && Requantizer::covers_all(tile.multipliers, tile.shifts))
            .then_some(Self { tile, step })
    }

    /// Computes three pixels.
    ///
    /// # Safety
    ///
    /// The columns are as long as the tile's rows, and `output` has the tile's channels of three pixels.
    #[inline(never)]
    pub(crate) unsafe fn run(&self, columns: &Columns, output: *mut i8) {
        let Self { tile: tile @ &Tile { depth, channels, .. }, step } = *self;
        let (columns, zero_point) = (bytemuck::must_cast_slice(columns), tile.output.zero_point);
        let mut first = 0;
        while first < channels {
            // An odd last channel stands in for its partner.
            let pair = [first, (first + 1).min(channels - 1)];
            // SAFETY: a tile has an element or a row for each channel, and all three pixels lie in
            // `output`.
            unsafe {
                let row =
                    |channel: usize| tile.weights.get_unchecked(channel * depth..).as_chunks().0;
                let bias =
                    |channel: usize| tile.bias.map_or(0, |bias| *bias.get_unchecked(channel));
                let mut sums = [[bias(pair[0]); 3], [bias(pair[1]); 3]];
                block(columns, [row(pair[0]), row(pair[1])], &mut sums);
                unroll::<2>(
                    #[inline(always)]
                    |lane| {
                        let (channel, sums) = (pair[lane], sums[lane]);
                        let multiplier = *tile.multipliers.get_unchecked(channel);
                        let scale = Requantization {
                            multiplier,
                            shift: *tile.shifts.get_unchecked(channel),
                        };
                        let (requantizer, output) =
                            (Requantizer::of_any(scale, zero_point), output.add(channel));
                        *output.add(2 * step) = requantizer.apply(sums[2]);
                        *output.add(step) = requantizer.apply(sums[1]);
                        *output = requantizer.apply(sums[0]);
                    },
                );
            }
            first += 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use core::array;

    use super::super::multiply_one;
    use super::*;

    use crate::layer::OutputRange;

    /// Hosts never choose the blocked product, so it is called here by hand.
    #[test]
    fn blocks_agree_with_dot_products() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut quads =
            |count| (0..count).map(|_| array::from_fn(|_| random.i8(..))).collect::<Vec<[i8; 4]>>();
        let (weights, patches) = (quads(5 * 7), quads(3 * 7));
        let output = OutputRange::new(3, -128, 127).unwrap();
        let (multipliers, shifts) = (&[1 << 30; 5], &[-8, -9, -2, -8, -7]);
        let (weights, depth, channels) = (weights.as_flattened(), 28, 5);
        let tile = Tile {
            weights,
            depth,
            channels,
            bias: None,
            multipliers,
            shifts,
            zero_point: -128,
            output,
        };
        let (mut columns, mut result, mut alone) = ([[[0; 2]; 3]; 7], [0; 15], [0; 5]);
        let runs = Runs { offset: 128, count: 2, length: 14, gap: 0, step: 28 };
        let patches: &[i8] = patches.as_flattened();
        // SAFETY: there are three patches of seven quads, and five outputs for each.
        unsafe {
            widen(patches.as_ptr(), columns.as_mut_ptr().cast(), 3, &runs);
            Product { tile: &tile, step: 5 }.run(&columns, result.as_mut_ptr());
            for (patch, result) in patches.chunks(28).zip(result.chunks(5)) {
                multiply_one(&tile, patch.as_ptr(), 0, alone.as_mut_ptr());
                assert_eq!(result, alone);
                for ((&found, row), &shift) in result.iter().zip(weights.chunks(28)).zip(shifts) {
                    let products =
                        patch.iter().zip(row).map(|(&x, &w)| (i32::from(x) + 128) * i32::from(w));
                    let scale = Requantization { multiplier: 1 << 30, shift };
                    assert_eq!(found, output.narrow(scale.apply(products.sum())));
                }
            }
        }
    }
}
