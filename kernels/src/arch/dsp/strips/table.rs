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

/// A table's bias, multiplier, rounding and shift, if the stored ones have that form.
#[inline(always)]
fn constants([bias, multiplier, shift]: [i32; 3], zero_point: i8) -> Option<[i32; 4]> {
    let shift = shift.wrapping_neg();
    // The products add less than 2^23 to the bias, and the rounding is at most 2^30.
    if multiplier <= 0 || !(1..=23).contains(&shift) || !(-1 << 29..1 << 29).contains(&bias) {
        return None;
    }
    Some([2 * bias, multiplier, (2 * i32::from(zero_point) + 1) << (shift - 1), shift])
}

/// As [`fill`] for four neighbouring channels and a 3x3 window, whose rows have `ROW` words.
/// `None` if one of them has unusual constants.
#[inline(never)]
fn fill_3x3<const ROW: usize, const WORDS: usize>(
    tables: &mut [i32],
    geometry: &Geometry,
    filter: &Filter,
    first: usize,
) -> Option<()> {
    let tables: &mut [[i32; WORDS]; LANES] = tables.as_chunks_mut().0.first_chunk_mut()?;
    let four = |values| <[i32]>::first_chunk::<LANES>(<[i32]>::get(values, first..)?);
    let (multipliers, shifts) = (four(filter.multipliers)?, four(filter.shifts)?);
    let bias = filter.bias.map_or(Some(&[0; LANES]), four)?;
    let mut lane = {
        #[inline(always)]
        |at: usize| {
            let (table, stored) = (&mut tables[at], [bias[at], multipliers[at], shifts[at]]);
            [table[0], table[WORDS - 3], table[WORDS - 2], table[WORDS - 1]] =
                constants(stored, filter.output.zero_point)?;
            Some(())
        }
    };
    // Builds for size unroll nothing themselves.
    _ = (lane(0)?, lane(1)?, lane(2)?, lane(3)?);
    let (down, right) = (geometry.along.weight_step, geometry.across.weight_step);
    // SAFETY: these four channels have scales, and so a weight for every tap.
    unsafe { pair_taps::<ROW, WORDS>(tables, filter.weights.as_ptr().add(first), down, right) };
    Some(())
}

/// Writes the two words of each row that the loops for a 3x3 window read: the first two taps, and
/// then the last two or, with a stride of 2, the last alone. It takes 120 cycles.
///
/// Registers: r4-r6 a row's taps for four channels, r7-r9 the same doubled, for two of them.
///
/// # Safety
///
/// A word can be read at `weights` for each of three taps `down` and `right`.
#[unsafe(naked)]
unsafe extern "C" fn pair_taps<const ROW: usize, const WORDS: usize>(
    tables: &mut [[i32; WORDS]; LANES],
    weights: *const i8,
    down: usize,
    right: usize,
) {
    naked_asm!(
        "push {{r4-r9, lr}}",
        ".irp row, 0,1,2",
        "ldr r4, [r1]",
        "ldr r5, [r1, r3]",
        "ldr r6, [r1, r3, lsl #1]",
        "add r1, r2",
        ".irp lane, 0,1",
        "sxtb16 r7, r4, ror #8 * \\lane",
        "sxtb16 r8, r5, ror #8 * \\lane",
        "sxtb16 r9, r6, ror #8 * \\lane",
        "sadd16 r7, r7, r7",
        "sadd16 r8, r8, r8",
        "sadd16 r9, r9, r9",
        "pkhbt r12, r7, r8, lsl #16",
        "pkhtb lr, r8, r7, asr #16",
        "str r12, [r0, #4 * (\\lane * {words} + \\row * {row} + 1)]",
        "str lr, [r0, #4 * ((\\lane + 2) * {words} + \\row * {row} + 1)]",
        ".if {row} == 4",
        "pkhbt r12, r8, r9, lsl #16",
        "pkhtb lr, r9, r8, asr #16",
        ".else",
        "uxth r12, r9",
        "lsr lr, r9, #16",
        ".endif",
        "str r12, [r0, #4 * (\\lane * {words} + \\row * {row} + {second})]",
        "str lr, [r0, #4 * ((\\lane + 2) * {words} + \\row * {row} + {second})]",
        ".endr",
        ".endr",
        "pop {{r4-r9, pc}}",
        row = const ROW,
        words = const WORDS,
        second = const if ROW == 4 { 4 } else { 3 },
    )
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
    let is_whole = step == 1 && tables.len() == LANES * geometry.table_words;
    let quick = match geometry.body {
        Body::Stride1 if is_whole => fill_3x3::<4, 16>(tables, geometry, filter, first),
        Body::Stride2 if is_whole => fill_3x3::<6, 22>(tables, geometry, filter, first),
        _ => None,
    };
    quick.or_else(|| fill_any(tables, geometry, filter, first, step))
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
        let channel = first + count * step;
        let own = *filter.bias.map_or(Some(&0), |bias| bias.get(channel))?;
        let stored = [own, *filter.multipliers.get(channel)?, *filter.shifts.get(channel)?];
        [*bias, *multiplier, *rounding, *shift] =
            constants(stored, filter.output.zero_point).unwrap_or([0, 0, channel as i32, 0]);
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
                    // SAFETY: each of these channels has a scale, and so a weight for every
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
