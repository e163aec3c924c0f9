//! Convolution with [expanded weights](crate::layer::Expansion), in plain Rust and without scratch.
//!
//! The DSP extension replaces it. Other cores run it as it is here, with the same results but slowly.

use super::layout::{ExpandedJob, Expansion, Line};
use crate::Result;
use crate::layer::{ConvolutionParts, Requantization, Window};

/// The output channels whose sums are collected at once.
const CHUNK: usize = 32;

/// The input pixel under one tap of an output pixel's window. In the padding it is empty.
fn tap<'a>(job: &ConvolutionParts<'a>, [y, x]: [usize; 2], [i, j]: [usize; 2]) -> &'a [i8] {
    let Window { rows, columns } = &job.shape.window;
    let (row, column) = (rows.position(y, i), columns.position(x, j));
    if row >= rows.input || column >= columns.input {
        return &[];
    }
    job.input.get((row * columns.input + column) * job.group_inputs..).unwrap_or_default()
}

fn input(job: &ConvolutionParts, tap: &[i8], channel: usize) -> i32 {
    tap.get(channel).map_or(job.filter.input_zero_point, |&value| value).into()
}

/// The sums of the output channels from `first` on.
///
/// Each pixel is taken as the first output of a tile of its own. That needs only the products 0, 1 and 2
/// along each axis, which read just the inputs under its window.
fn winograd_sums(
    job: &ConvolutionParts,
    words: &[i32],
    pixel: [usize; 2],
    first: usize,
) -> [i32; CHUNK] {
    let (halfwords, mut sums): (&[i16], _) = (bytemuck::must_cast_slice(words), [0i32; CHUNK]);
    let next_pair = Expansion::winograd_halfword(job.shape, [2, 0], 0);
    let taps = [0, 1, 2].map(|i| [0, 1, 2].map(|j| tap(job, pixel, [i, j])));
    let transform = |[a, b, c]: [i32; 3]| [a - c, c - b, b + c];
    for channel in 0..job.group_inputs {
        let rows = taps.map(|row| transform(row.map(|tap| input(job, tap, channel))));
        for j in 0..3 {
            for (i, value) in transform(rows.map(|row| row[j])).into_iter().enumerate() {
                let mut at = Expansion::winograd_halfword(job.shape, [first, channel], 4 * i + j);
                let mut rest = &mut sums[..];
                while let [even, odd, later @ ..] = rest
                    && let Some(&[c, _, d, ..]) = halfwords.get(at..)
                {
                    *even = even.wrapping_add(value * i32::from(c));
                    *odd = odd.wrapping_add(value * i32::from(d));
                    (rest, at) = (later, at + next_pair);
                }
            }
        }
    }
    sums.map(|sum| sum >> 2)
}

/// The sums of the slots from `first` on.
fn spaced_sums(
    job: &ConvolutionParts,
    (expansion, words): (Expansion, &[i32]),
    pixel: [usize; 2],
    first: usize,
) -> [i32; CHUNK] {
    let (Window { rows, columns }, mut sums) = (&job.shape.window, [0i32; CHUNK]);
    let (slots, mut element) = ((job.group_outputs.next_multiple_of(4) - first).min(CHUNK), 0);
    for tap in (0..rows.kernel).flat_map(|i| (0..columns.kernel).map(move |j| [i, j])) {
        let tap = self::tap(job, pixel, tap);
        for channel in 0..job.group_inputs {
            let (value, mut rest) = (input(job, tap, channel), &mut sums[..slots]);
            let mut at = expansion.spaced_word(job.shape, first, element);
            let next_block = expansion.spaced_word(job.shape, first + 4, element) - at;
            while let [a, b, c, d, later @ ..] = rest
                && let Some(&[low, high, ..]) = words.get(at..)
            {
                let (low, high) = (Expansion::split(low), Expansion::split(high));
                (*a, *b) = (a.wrapping_add(value * low[0]), b.wrapping_add(value * low[1]));
                (*c, *d) = (c.wrapping_add(value * high[0]), d.wrapping_add(value * high[1]));
                (rest, at) = (later, at + next_block);
            }
            element += 1;
        }
    }
    sums
}

pub(super) fn convolve(job: &mut ExpandedJob) -> Result<()> {
    let (parts @ ConvolutionParts { shape, filter, .. }, weights @ (expansion, words)) =
        (**job, job.weights());
    let (width, mut sums) = (shape.window.columns.output.max(1), [0; CHUNK]);
    for (pixel, results) in job.buffers().0.chunks_mut(shape.output_channels.max(1)).enumerate() {
        let (pixel, mut end) = ([pixel / width, pixel % width], 0);
        for (channel, result) in results.iter_mut().enumerate() {
            let slot = expansion.slot(shape, channel);
            if slot >= end {
                sums = match expansion {
                    Expansion::Winograd => winograd_sums(&parts, words, pixel, end),
                    _ => spaced_sums(&parts, weights, pixel, end),
                };
                end += CHUNK;
            }
            let sum = sums[slot % CHUNK];
            *result = if expansion == Expansion::Fitted {
                let line = words.get(Expansion::line_word(shape, slot)..);
                let line = line.and_then(<[i32]>::first_chunk::<3>).map_or([0; 3], |&it| it);
                let value = bytemuck::must_cast::<_, Line>(line).apply(sum);
                value.max(filter.output.min.into()).min(filter.output.max.into()) as i8
            } else {
                let of = |values: &[i32]| values.get(channel).map_or(0, |&value| value);
                let (multiplier, shift) = (of(filter.multipliers), of(filter.shifts));
                let sum = sum.wrapping_add(filter.bias.map_or(0, of));
                filter.output.narrow(Requantization { multiplier, shift }.apply(sum))
            };
        }
    }
    Ok(())
}
