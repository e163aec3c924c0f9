//! The inner loops of the matrix product.

use core::array;

use super::unroll;
use crate::arch::im2col::{Columns, SUMS, Tile};
use crate::arch::rescale::{self, Rescale};
use crate::quantized::Requantization;

/// Whether the compiler turns a plain dot product into vector code, which beats blocking.
const VECTORIZES: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Stores `values` less `zero_point` as patch `pixel` of the first `columns`.
pub(crate) fn widen(
    values: &[[i8; 4]],
    columns: &mut Columns,
    pixel: usize,
    zero_point: i8,
) -> Option<()> {
    for (&[a, b, c, d], quads) in values.iter().zip(columns) {
        let wide = |value| i16::from(value) - i16::from(zero_point);
        *bytemuck::must_cast_mut(quads.get_mut(pixel)?) = [wide(a), wide(b), wide(c), wide(d)];
    }
    Some(())
}

#[inline(always)]
fn accumulate(sum: &mut i32, value: i32, weight: i8) {
    *sum = sum.wrapping_add(value * i32::from(weight));
}

/// Three pixels by two channels: five loads for six multiplications, in six sums, three pointers,
/// a count and three operands. That is about 2 instructions a MAC on Cortex-M3.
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
pub(crate) struct Product<'a>(&'a Tile<'a>);

impl<'a> Product<'a> {
    /// `None` where pixels are better computed one by one.
    pub(crate) fn new(tile: &'a Tile) -> Option<Self> {
        (!VECTORIZES).then_some(Self(tile))
    }

    /// Writes the first `count` pixels, `step` apart.
    pub(crate) fn run(
        &self,
        columns: &Columns,
        output: &mut [i8],
        step: usize,
        count: usize,
    ) -> Option<()> {
        let Self(tile @ &Tile { depth, channels, .. }) = *self;
        let mut sums = [[0; 3]; 2];
        for (channel, (&multiplier, &shift)) in tile.multipliers.iter().zip(tile.shifts).enumerate()
        {
            if channel % 2 == 0 {
                let next = (channel + 1).min(channels - 1);
                let row = |channel: usize| Some(tile.weights.get(channel * depth..)?.as_chunks().0);
                let rows = [row(channel)?, row(next)?];
                sums = match tile.bias {
                    Some(bias) => [[*bias.get(channel)?; 3], [*bias.get(next)?; 3]],
                    None => [[0; 3]; 2],
                };
                block(bytemuck::must_cast_slice(columns), rows, &mut sums);
            }
            let scale = Requantization { multiplier, shift };
            let sums = sums[channel % 2];
            let values = match Rescale::new(scale, tile.output.zero_point) {
                Some(rescale) => {
                    [rescale.apply(sums[0]), rescale.apply(sums[1]), rescale.apply(sums[2])]
                }
                None => {
                    array::from_fn(|pixel| rescale::requantize(sums[pixel], scale, tile.output))
                }
            };
            // A missing pixel lands on the first, which then overwrites it.
            *output.get_mut(channel + if count > 2 { 2 * step } else { 0 })? = values[2];
            *output.get_mut(channel + if count > 1 { step } else { 0 })? = values[1];
            *output.get_mut(channel)? = values[0];
        }
        Some(())
    }
}

/// `start` plus the products of `input` less `zero_point` with the first `rows` rows of `weights`, or with as
/// many as `sums` holds.
#[inline(never)]
pub(crate) fn dot(
    input: &[i8],
    zero_point: i8,
    weights: &[i8],
    rows: usize,
    start: i32,
    sums: &mut [i32; SUMS],
) -> Option<()> {
    let row = |index: usize| weights.get(index.min(rows - 1) * input.len()..)?.get(..input.len());
    for (sums, first) in sums.as_chunks_mut::<3>().0.iter_mut().zip((0..rows).step_by(3)) {
        let [mut a, mut b, mut c] = [start; 3];
        for (((&value, &u), &v), &w) in
            input.iter().zip(row(first)?).zip(row(first + 1)?).zip(row(first + 2)?)
        {
            let value = i32::from(i16::from(value) - i16::from(zero_point));
            accumulate(&mut a, value, u);
            accumulate(&mut b, value, v);
            accumulate(&mut c, value, w);
        }
        *sums = [a, b, c];
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quantized::OutputRange;

    /// Hosts never choose the blocked product, so it is called here by hand.
    #[test]
    fn blocks_agree_with_dot_products() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut quads =
            |count| (0..count).map(|_| array::from_fn(|_| random.i8(..))).collect::<Vec<_>>();
        let (weights, patches) = (quads(5 * 7), [quads(7), quads(7)]);
        let output = OutputRange::new(3, -128, 127).unwrap();
        let (multipliers, shifts) = (&[1 << 30; 5], &[-8, -9, 0, -8, -7]);
        let (weights, depth, channels) = (weights.as_flattened(), 28, 5);
        let tile = Tile { weights, depth, channels, bias: None, multipliers, shifts, output };
        let (mut columns, mut result, mut sums) = ([[[0; 2]; 3]; 7], [0; 10], [0; SUMS]);
        (0..2).for_each(|pixel| widen(&patches[pixel], &mut columns, pixel, -128).unwrap());
        Product(&tile).run(&columns, &mut result, 5, 2).unwrap();
        for (patch, result) in patches.iter().zip(result.chunks(5)) {
            dot(patch.as_flattened(), -128, weights, 5, 0, &mut sums).unwrap();
            for (channel, &shift) in shifts.iter().enumerate() {
                let scale = Requantization { multiplier: 1 << 30, shift };
                assert_eq!(result[channel], output.narrow(scale.apply(sums[channel])));
            }
        }
    }
}
