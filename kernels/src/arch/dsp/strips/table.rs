//! The constants of one channel, in the order that the kernel reads them.
//!
//! A table is the bias; then, for each word of the window, the two weights that meet it for the
//! left output and the two for the right; then the multiplier, the rounding and the right shift.
//! Weights and bias are doubled, so that the high word of a product needs no shift. A multiplier of
//! 0 marks a scale outside that form, and the channel's number then stands in for the rounding.

use super::Geometry;
use super::kernel::Body;
use crate::arch::plan::strips::LANES;
use crate::layer::Filter;

/// The bias, multiplier, rounding and shift of `channel`.
#[inline(always)]
fn constants(filter: &Filter, channel: usize) -> Option<[i32; 4]> {
    let bias = *filter.bias.map_or(Some(&0), |bias| bias.get(channel))?;
    let (multiplier, shift) =
        (*filter.multipliers.get(channel)?, filter.shifts.get(channel)?.wrapping_neg());
    // The products add less than 2^23 to the bias, and the rounding is at most 2^30.
    if multiplier > 0 && (1..=23).contains(&shift) && (-1 << 29..1 << 29).contains(&bias) {
        let rounding = (2 * i32::from(filter.output.zero_point) + 1) << (shift - 1);
        return Some([2 * bias, multiplier, rounding, shift]);
    }
    Some([0, 0, channel as i32, 0])
}

/// As [`fill`], but only the words that the loops for a 3x3 window read: in each row of `ROW` words,
/// the first two taps, and at word `SECOND` the last two or, with a stride of 2, the last alone.
#[inline(never)]
fn fill_3x3<const ROW: usize, const SECOND: usize, const WORDS: usize>(
    tables: &mut [i32],
    geometry: &Geometry,
    filter: &Filter,
    mut channel: usize,
    step: usize,
) -> Option<()> {
    let (down, right) = (geometry.along.weight_step, geometry.across.weight_step);
    for table in tables.as_chunks_mut::<WORDS>().0 {
        [table[0], table[WORDS - 3], table[WORDS - 2], table[WORDS - 1]] =
            constants(filter, channel)?;
        let mut weights = filter.weights.as_ptr().wrapping_add(channel);
        let mut row = {
            #[inline(always)]
            |start: usize| {
                // SAFETY: `constants` found this channel, which has a weight for every tap.
                let [a, b, c] = unsafe { [*weights, *weights.add(right), *weights.add(2 * right)] };
                let [a, b, c] = [2 * i32::from(a), 2 * i32::from(b), 2 * i32::from(c)];
                table[start] = a & 0xffff | b << 16;
                table[start + SECOND] = if ROW == 4 { b & 0xffff | c << 16 } else { c & 0xffff };
                weights = weights.wrapping_add(down);
            }
        };
        // Builds for size unroll nothing themselves.
        _ = (row(1), row(1 + ROW), row(1 + 2 * ROW));
        channel += step;
    }
    Some(())
}

/// Fills `tables` for the channels from `first`, `step` apart. Weights that meet no tap stay as they
/// are, so `tables` starts out as zeros.
#[inline(always)]
pub(super) fn fill(
    tables: &mut [i32],
    geometry: &Geometry,
    filter: &Filter,
    first: usize,
    step: usize,
) -> Option<()> {
    match geometry.body {
        Body::General => fill_any(tables, geometry, filter, first, step),
        Body::Stride1 => fill_3x3::<4, 3, 16>(tables, geometry, filter, first, step),
        Body::Stride2 => fill_3x3::<6, 2, 22>(tables, geometry, filter, first, step),
    }
}

#[inline(never)]
fn fill_any(
    tables: &mut [i32],
    geometry: &Geometry,
    filter: &Filter,
    first: usize,
    step: usize,
) -> Option<()> {
    let Geometry { along, across, table_words, .. } = *geometry;
    let (mut rest, mut count) = (&mut *tables, 0);
    while let Some((table, others)) = rest.split_at_mut_checked(table_words) {
        let [bias, .., multiplier, rounding, shift] = table else { return None };
        [*bias, *multiplier, *rounding, *shift] = constants(filter, first + count * step)?;
        (rest, count) = (others, count + 1);
    }

    let halves = tables.as_mut_ptr().cast::<i16>();
    let weights = filter.weights.as_ptr().wrapping_add(first);
    // After the bias, elements `2n` and `2n + 1` of the window meet halves `4n` and `4n + 1`.
    let half = |element: usize| 2 + element + (element & !1);
    for i in 0..along.axis.kernel {
        for j in 0..across.axis.kernel {
            let element = i * geometry.row_elements + j;
            let mut weight = weights.wrapping_add(i * along.weight_step + j * across.weight_step);
            let mut left = halves.wrapping_add(half(element));
            let mut right = halves.wrapping_add(half(element + geometry.right_offset) + 2);
            let mut lane = {
                #[inline(always)]
                || {
                    // SAFETY: `constants` found each of these channels, which has a weight for every
                    // tap. A table's window covers the taps of both outputs.
                    unsafe {
                        let doubled = 2 * i16::from(*weight);
                        (*left, *right) = (doubled, doubled);
                    }
                    weight = weight.wrapping_add(step);
                    (left, right) =
                        (left.wrapping_add(2 * table_words), right.wrapping_add(2 * table_words));
                }
            };
            if count == LANES {
                // Builds for size unroll nothing themselves.
                _ = (lane(), lane(), lane(), lane());
            } else {
                (0..count).for_each(|_| lane());
            }
        }
    }
    Some(())
}
