//! One row of bytes times weights as the file stores them.

use core::slice;

use super::matrix::accumulate;
use crate::arguments::im2col::Tile;
use crate::layer::Requantization;
use crate::requantizer::{self, Requantizer};

/// The sums that [`dot`] works out at once: a multiple of its three rows.
const SUMS: usize = 33;

/// `start` plus the products of `input` less `zero_point` with the first `rows` rows of `weights`,
/// or with as many as `sums` holds.
#[inline(never)]
fn dot(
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

#[inline(never)]
fn finish(requantizer: Requantizer, sums: &[i32; SUMS], bias: &[i32], output: &mut [i8]) {
    for ((output, &sum), &bias) in output.iter_mut().zip(sums).zip(bias) {
        *output = requantizer.apply(sum.wrapping_add(bias));
    }
}

/// Computes one output for each channel from `input`, with `shared` added to every sum.
///
/// # Safety
///
/// `input` is as long as the tile's rows, and `output` has a byte for each.
#[inline(never)]
pub(crate) unsafe fn multiply_one(tile: &Tile, input: *const i8, shared: i32, output: *mut i8) {
    // SAFETY: the caller vouches for both lengths.
    let (input, output) = unsafe {
        (slice::from_raw_parts(input, tile.depth), slice::from_raw_parts_mut(output, tile.channels))
    };
    // A tile has every row and every element that this looks for.
    let _ = multiply(tile, input, shared, output);
}

fn multiply(tile: &Tile, input: &[i8], shared: i32, output: &mut [i8]) -> Option<()> {
    let (mut sums, mut first) = ([0; SUMS], 0);
    let common = match (tile.multipliers, tile.shifts) {
        (&[multiplier], &[shift]) => Some(Requantization { multiplier, shift }),
        _ => None,
    };
    while first < tile.channels {
        let (weights, count) = (tile.weights.get(first * tile.depth..)?, tile.channels - first);
        dot(input, tile.zero_point, weights, count, shared, &mut sums)?;
        let bias = tile.bias.map_or(Some(&[0; SUMS][..]), |bias| bias.get(first..))?;
        let output = output.get_mut(first..tile.channels)?;
        if let Some(requantizer) =
            common.and_then(|it| Requantizer::new(it, tile.output.zero_point))
        {
            finish(requantizer, &sums, bias, output);
        } else {
            for (at, output) in output.iter_mut().take(SUMS).enumerate() {
                let channel = if common.is_some() { 0 } else { first + at };
                let (&multiplier, &shift) =
                    (tile.multipliers.get(channel)?, tile.shifts.get(channel)?);
                let sum = sums.get(at)?.wrapping_add(*bias.get(at)?);
                *output =
                    requantizer::requantize(sum, Requantization { multiplier, shift }, tile.output);
            }
        }
        first += SUMS;
    }
    Some(())
}

#[inline(never)]
pub(crate) fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
    let mut weights = weights;
    let (blocks, rest) = sums.as_chunks_mut::<SUMS>();
    for block in blocks {
        dot(input, 0, weights, SUMS, 0, block)?;
        weights = weights.get(SUMS.checked_mul(input.len())?..)?;
    }
    if !rest.is_empty() {
        let mut block = [0; SUMS];
        dot(input, 0, weights, rest.len(), 0, &mut block)?;
        rest.iter_mut().zip(&block).for_each(|(to, &from)| *to = from);
    }
    Some(())
}
