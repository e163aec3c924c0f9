//! What the kernel keeps on its stack, and the functions that fill that in.

use core::mem::MaybeUninit;
use core::ptr;

use super::rectangle::Rectangle;
use crate::kernel::depthwise::scratch::{LANES, entries_in_turn, entry_words};
use crate::layer::Requantization;
use crate::requantizer::requantize;

/// The longest right shift before which the zero point can be added.
const MOST_RIGHT_SHIFT: i32 = 23;

/// The longest left shift that leaves a weight in its halfword.
const MOST_LEFT_SHIFT: i32 = 8;

/// The bytes of code that a variant of the loop has beside its entries.
pub(super) const TURN_CODE: usize = 16;

/// Fours of outputs that the kernel takes without a break, along a line or one in each line. Distances
/// are in bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Strip {
    /// From where the strip before it has ended.
    input_skip: usize,
    output_skip: usize,
    /// From its first output to where it ends.
    length: usize,
    /// Where a first turn starts, in the variant of the loop for its padding.
    entry: usize,
    /// The strip that follows it, unless that is the last.
    next: *const Strip,
}

/// What the kernel keeps on its stack. Distances are in bytes.
#[repr(C, align(8))]
pub(super) struct Frame<'a> {
    /// The first strip's input, the next output, and the value of that at which the strip ends.
    pub input: *const i8,
    pub output: *mut i8,
    pub stop: *mut i8,
    /// From four outputs to the next in a strip.
    pub advance: usize,
    /// The input that padding holds.
    pub zero_point: i32,
    /// The four outputs lie 0, `step`, twice `step` and `last` after the first, and so do their windows.
    /// On a line of under four, some of them coincide.
    pub window_step: usize,
    pub window_last: usize,
    pub output_step: usize,
    pub output_last: usize,
    /// The table, as the first turn and the last index it. The second is one less if no negative tie has
    /// to round away from zero.
    pub first_turn: *const i32,
    pub last_turn: *const i32,
    /// That of the strip.
    pub entry: usize,
    /// With the zero point's share of the sum, and shifted left as the weights are.
    pub bias: i32,
    /// It is 0 if [`finish`] has to apply the scale.
    pub multiplier: i32,
    /// The zero point and a half, before the right shift.
    pub rounding: i32,
    pub right_shift: i32,
    /// The channel's strips that are not done, and the next of them unless that is the last.
    pub strips_left: usize,
    pub next_strip: *const Strip,
    /// The first, the second, those between, and the last.
    pub strips: [MaybeUninit<Strip>; 4],

    // Only Rust uses these.
    rectangle: &'a Rectangle<'a>,
    first_strip: Strip,
    strip_count: usize,
    /// The value of `last_turn` for a channel whose ties count.
    exact_last_turn: *const i32,
    next_channel: usize,
    scale: Requantization,
}

/// Fills the frame and the table's steps. The entries of the loop's plain variant lie from `code` to
/// `code_end`.
///
/// # Safety
///
/// The rectangle is as [`sweep`](super::sweep) demands.
pub(super) unsafe extern "C" fn start<'a, const TAPS: usize>(
    frame: &mut MaybeUninit<Frame<'a>>,
    rectangle: &'a Rectangle<'a>,
    code: usize,
    code_end: usize,
) {
    let Rectangle { parts, along, across, inner, outer, table, .. } = rectangle;
    let (words, turn, entries) = (entry_words(TAPS), entries_in_turn(TAPS), inner.count / TAPS);
    let (second, last) = (usize::from(along.count > 2), along.count.min(LANES) - 1);
    let step = if rectangle.goes_across() { across } else { &along.times(LANES) };

    // Each entry moves on by this itself, to reach its later inputs.
    let walked = along.window_step.wrapping_mul(if TAPS == 4 { 0 } else { TAPS / 2 * 3 });
    let (reach, mut end) = (inner.input_step.wrapping_mul(TAPS), *table);
    let mut to_line = outer.input_step.wrapping_sub(reach.wrapping_mul(entries));
    // SAFETY: the table has room for the entries, and there is at least one.
    unsafe {
        *end = 0;
        for line in (0..outer.count.max(1)).rev() {
            for _ in 0..entries.max(1) {
                end = end.add(words);
                *end.sub(1) = reach.wrapping_sub(walked) as i32;
            }
            if line == 0 {
                // The last entry leads to the next four windows.
                let lines = outer.input_step.wrapping_mul(outer.count);
                to_line = to_line.wrapping_add(step.window_step).wrapping_sub(lines);
            }
            *end.sub(1) = (*end.sub(1)).wrapping_add(to_line as i32);
        }
    }

    let skipped = turn - 1 - (outer.count * entries).saturating_sub(1) % turn;
    let entry = code + (code_end - code) / turn * skipped;
    let frame = frame.write(Frame {
        input: ptr::null(),
        output: ptr::null_mut(),
        stop: ptr::null_mut(),
        advance: step.output_step,
        zero_point: parts.filter.input_zero_point.into(),
        window_step: second * along.window_step,
        window_last: along.window_step.wrapping_mul(last),
        output_step: second * along.output_step,
        output_last: along.output_step * last,
        first_turn: table.wrapping_sub(words * skipped),
        last_turn: ptr::null(),
        entry,
        bias: 0,
        multiplier: 0,
        rounding: 0,
        right_shift: 0,
        strips_left: 0,
        next_strip: ptr::null(),
        strips: [MaybeUninit::uninit(); 4],
        rectangle,
        first_strip: Strip { input_skip: 0, output_skip: 0, length: 0, entry, next: ptr::null() },
        strip_count: 0,
        exact_last_turn: end.wrapping_sub(words * turn),
        next_channel: 0,
        scale: Requantization { multiplier: 0, shift: 0 },
    });
    frame.list_strips(code_end - code + TURN_CODE);
}

/// Moves on to the next channel, if there is one, and writes its weights into the table.
///
/// # Safety
///
/// The frame's rectangle is as [`sweep`](super::sweep) demands.
pub(super) unsafe extern "C" fn next<const TAPS: usize>(frame: &mut Frame) -> bool {
    let Some((channel, left_shift)) = frame.take_channel() else { return false };
    let &Rectangle { parts, inner, outer, weights, table, .. } = frame.rectangle;
    let (mut entry, mut line, mut sum) = (table, weights.wrapping_add(channel), 0i32);
    for _ in 0..outer.count {
        let (mut weight, end) = (line, entry.wrapping_add(inner.count / TAPS * entry_words(TAPS)));
        while entry != end {
            // Written out, since firmware is built to unroll nothing. A word's weights are in the order
            // in which `sxtb16` splits it.
            let mut put = |tap: usize| {
                if tap < TAPS {
                    let place = if TAPS == 4 { tap / 2 + tap % 2 * 2 } else { tap };
                    // SAFETY: the filter has this tap of the channel, and the table has its entry.
                    unsafe {
                        let shifted = i32::from(*weight) << (left_shift & 31);
                        *entry.cast::<i16>().add(place) = shifted as i16;
                        sum = sum.wrapping_add(shifted);
                    }
                    weight = weight.wrapping_add(inner.weight_step);
                }
            };
            let _ = (put(0), put(1), put(2), put(3), put(4));
            entry = entry.wrapping_add(entry_words(TAPS));
        }
        line = line.wrapping_add(outer.weight_step);
    }
    frame.bias = frame.bias.wrapping_sub(sum.wrapping_mul(parts.filter.input_zero_point.into()));
    true
}

impl Frame<'_> {
    /// Divides the rectangle into strips. A line has a first four, middle ones and a last four, which may
    /// overlap those. The variants of the loop for a padded start and end come before the plain one, each
    /// by so many more bytes of `code`.
    #[inline(never)]
    fn list_strips(&mut self, code: usize) {
        let rectangle @ Rectangle { along, across, entry_taps, is_padded, .. } = self.rectangle;
        let (fours, last) = (along.count.div_ceil(LANES), along.count.saturating_sub(LANES));
        let (middle, goes_across) = (fours.saturating_sub(2), rectangle.goes_across());
        // The middle fours stop short of the outputs that read padding.
        let second = LANES - usize::from(LANES * (middle + 1) + entry_taps / 2 > along.count);
        let after_middle = second + LANES * middle;
        let (strips, entry) = (self.strips.as_mut_ptr().cast::<Strip>(), self.entry);
        // It starts so many outputs after the one before it has, which has had so many fours.
        let strip = |[distance, before]: [usize; 2], own: usize, variant: usize, next: usize| {
            let (along, back, length) = match goes_across {
                true => (along.times(distance), across.times(across.count), across.count),
                false => (along.times(distance.wrapping_sub(LANES * before)), across.times(0), own),
            };
            Strip {
                input_skip: along.window_step.wrapping_sub(back.window_step),
                output_skip: along.output_step.wrapping_sub(back.output_step),
                length: self.advance.wrapping_mul(length),
                entry: entry - code * variant,
                next: strips.wrapping_add(next),
            }
        };
        let (start, end) = (usize::from(is_padded[0]), 2 * usize::from(is_padded[1]));
        let all = if goes_across {
            let before_last = if middle == 0 { 0 } else { after_middle - LANES };
            self.strip_count = fours;
            [
                strip([0, 0], 1, start, 1),
                strip([second, 1], 1, 0, 2),
                strip([LANES, 1], 1, 0, 2),
                strip([last.wrapping_sub(before_last), 1], 1, end, 3),
            ]
        } else {
            let (first, last) = (
                strip([last.wrapping_neg(), 1], 1, start, 1),
                strip([last - second, middle], 1, end, 0),
            );
            let first = Strip {
                input_skip: first.input_skip.wrapping_add(across.window_step),
                output_skip: first.output_skip.wrapping_add(across.output_step),
                ..first
            };
            self.strip_count = 3 * across.count;
            [first, strip([second, 1], middle, 0, 2), last, last]
        };
        (self.first_strip, self.strips) = (all[0], all.map(MaybeUninit::new));
    }

    /// Sets all of the next channel but its weights. Returns it, and the left shift of its sums.
    ///
    /// The high word of a product rounds as [`Requantization::apply`] does first, if the sum is doubled
    /// and has had its left shift. That is free in the weights, as long as no sum overflows by it.
    #[inline(always)]
    fn take_channel(&mut self) -> Option<(usize, i32)> {
        let Rectangle { parts, inner, outer, input, output, .. } = self.rectangle;
        let (filter, channel) = (parts.filter, self.next_channel);
        let (multiplier, shift) = (*filter.multipliers.get(channel)?, *filter.shifts.get(channel)?);
        let scale = Requantization { multiplier, shift };
        self.next_channel = channel + 1;
        self.input = input.wrapping_add(channel.checked_div(parts.group_outputs)?);
        self.output = output.wrapping_add(channel);
        self.stop = self.output.wrapping_add(self.first_strip.length);
        (self.entry, self.next_strip) = (self.first_strip.entry, self.first_strip.next);
        self.strips_left = self.strip_count;

        let bias = *filter.bias.map_or(Some(&0), |bias| bias.get(channel))?;
        let (mut left_shift, zero_point) = (1, i32::from(filter.output.zero_point));
        let mut has_ties = filter.output.min < filter.output.zero_point;
        (self.multiplier, self.right_shift) = (multiplier, shift.wrapping_neg());
        self.rounding = (2 * zero_point + 1).wrapping_shl(!shift as u32);
        if shift >= 0 {
            (left_shift, has_ties) = (shift.min(MOST_LEFT_SHIFT) + 1, false);
            (self.rounding, self.right_shift) = (zero_point, 0);
        }
        // In units of 2^15, which no product reaches.
        let most = (bias.unsigned_abs() >> 15) as usize + 1 + inner.count * outer.count;
        let is_covered = (-MOST_RIGHT_SHIFT..MOST_LEFT_SHIFT).contains(&shift) && multiplier > 0;
        if !is_covered || most >> (16 - left_shift) != 0 {
            (left_shift, has_ties, self.multiplier, self.scale) = (0, false, 0, scale);
        }
        self.bias = bias << left_shift;
        self.last_turn = self.exact_last_turn.wrapping_byte_sub(usize::from(!has_ties));
        Some((channel, left_shift))
    }
}

/// Requantizes the sums of a channel whose scale the kernel does not cover.
pub(super) extern "C" fn finish(sums: &mut [i32; LANES], frame: &Frame) {
    for sum in sums {
        *sum = requantize(*sum, frame.scale, frame.rectangle.parts.filter.output).into();
    }
}
