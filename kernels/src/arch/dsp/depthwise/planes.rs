//! Any depthwise window, one channel at a time, for four neighbouring outputs at once.
//!
//! It reads single bytes, so any number of channels suits it, and each channel has its own kind of
//! scale. The image is divided into rectangles of outputs whose windows have the same taps in the image,
//! so that padding is never read. The four outputs lie along a *line* of the rectangle: a row or a column.
//!
//! Where the taps along a line are as far apart as the windows, the outputs share their inputs. An
//! entry of the table then holds three or five taps. In an image of one channel it may hold four, whose
//! inputs are a word. Otherwise it holds one:
//!
//! ```text
//! entry: | a halfword for each weight | a spare one, if they are odd | the way to the next entry's input |
//! ```
//!
//! The loop for shared inputs also has two variants that put the zero point in place of the padding at a
//! line's start or end. Such [whole lines](whole_axis) spare most rectangles, and each channel's set-up
//! for them.

use core::mem::{MaybeUninit, offset_of};
use core::ptr;

use super::same_taps;
use crate::arch::plan::depthwise::{Course, LANES, entries_in_turn, entry_words, whole_axis};
use crate::arch::requantizer::requantize;
use crate::layer::{Axis, Clip, ConvolutionParts, Requantization, Window};

/// The longest right shift before which the zero point can be added.
const MOST_RIGHT_SHIFT: i32 = 23;

/// The longest left shift that leaves a weight in its halfword.
const MOST_LEFT_SHIFT: i32 = 8;

/// The bytes of code that a variant of the loop has beside its entries.
const TURN_CODE: usize = 16;

/// A rectangle's outputs in one direction, and the bytes from one to the next.
#[derive(Clone, Copy)]
struct Outputs {
    count: usize,
    output_step: usize,
    window_step: usize,
}

impl Outputs {
    /// With steps that are so many times as long.
    #[inline(always)]
    fn times(&self, factor: usize) -> Self {
        let [output_step, window_step] =
            [self.output_step.wrapping_mul(factor), self.window_step.wrapping_mul(factor)];
        Self { output_step, window_step, ..*self }
    }
}

/// Likewise the taps of its windows that lie in the image.
#[derive(Clone, Copy)]
struct Taps {
    count: usize,
    input_step: usize,
    weight_step: usize,
}

/// Outputs whose windows have the same taps in the image. Its addresses are those of the first channel.
#[derive(Clone, Copy)]
struct Rectangle<'a> {
    parts: &'a ConvolutionParts<'a>,
    /// Whether it leaves out the channels whose scales are regular.
    skips_regular: bool,
    /// Along a line, and from line to line.
    along: Outputs,
    across: Outputs,
    /// In the direction in which an entry holds several, and in the other.
    inner: Taps,
    outer: Taps,
    /// The taps of an entry of the table.
    entry_taps: usize,
    /// Whether half an entry's taps lie in the padding at the start of a line, and at its end.
    is_padded: [bool; 2],
    /// The first output, its first tap in the image, and that tap's weight.
    output: *mut i8,
    input: *const i8,
    weights: *const i8,
    table: *mut i32,
}

impl Rectangle<'_> {
    /// Whether a strip has one four of each line, which makes fewer strips unless the lines are few.
    #[inline(always)]
    fn goes_across(&self) -> bool {
        self.along.count.div_ceil(LANES) <= 3 * self.across.count
    }
}

/// Fours of outputs that the kernel takes without a break, along a line or one in each line. Distances
/// are in bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Strip {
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
struct Frame<'a> {
    /// The first strip's input, the next output, and the value of that at which the strip ends.
    input: *const i8,
    output: *mut i8,
    stop: *mut i8,
    /// From four outputs to the next in a strip.
    advance: usize,
    /// The input that padding holds.
    zero_point: i32,
    /// The four outputs lie 0, `step`, twice `step` and `last` after the first, and so do their windows.
    /// On a line of under four, some of them coincide.
    window_step: usize,
    window_last: usize,
    output_step: usize,
    output_last: usize,
    /// The table, as the first turn and the last index it. The second is one less if no negative tie has
    /// to round away from zero.
    first_turn: *const i32,
    last_turn: *const i32,
    /// That of the strip.
    entry: usize,
    /// With the zero point's share of the sum, and shifted left as the weights are.
    bias: i32,
    /// It is 0 if [`finish`] has to apply the scale.
    multiplier: i32,
    /// The zero point and a half, before the right shift.
    rounding: i32,
    right_shift: i32,
    /// The channel's strips that are not done, and the next of them unless that is the last.
    strips_left: usize,
    next_strip: *const Strip,
    /// The first, the second, those between, and the last.
    strips: [MaybeUninit<Strip>; 4],

    // Only Rust uses these.
    rectangle: &'a Rectangle<'a>,
    first_strip: Strip,
    strip_count: usize,
    /// The value of `last_turn` for a channel whose ties count.
    exact_last_turn: *const i32,
    next_channel: usize,
    scale: Requantization,
}

/// Computes every channel, or those whose scales are not regular if it `skips_regular`.
///
/// # Safety
///
/// The parts and the output are those of a depthwise job.
#[inline(never)]
pub(super) unsafe fn convolve(
    parts: &ConvolutionParts,
    skips_regular: bool,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let &ConvolutionParts { shape, filter, input, .. } = parts;
    let Window { rows, columns } = &shape.window;
    let (inputs, outputs) = (shape.input_channels, shape.output_channels);
    let (line, mut y, mut x) = (inputs.wrapping_mul(columns.input), 0, 0);
    let whole = whole_axis(shape);
    let run = |axis: &Axis, is_rows: bool, at: usize| match whole == Some(is_rows) {
        true => {
            (Clip { skipped: 0, taps: axis.kernel, position: axis.position(0, 0) }, axis.output)
        }
        false => same_taps(axis, at),
    };
    let (mut top, mut height) = run(rows, true, 0);
    loop {
        let (left, width) = run(columns, false, x);
        let course = Course::of(shape, whole, [height, width], [top.taps, left.taps]);
        let mut outputs_down = Outputs {
            count: course.size[0],
            output_step: columns.output * outputs,
            window_step: line.wrapping_mul(rows.stride),
        };
        let mut outputs_beside = Outputs {
            count: course.size[1],
            output_step: outputs,
            window_step: inputs.wrapping_mul(columns.stride),
        };
        let mut down = Taps {
            count: top.taps,
            input_step: line.wrapping_mul(rows.dilation),
            weight_step: columns.kernel * outputs,
        };
        let mut beside = Taps {
            count: left.taps,
            input_step: inputs.wrapping_mul(columns.dilation),
            weight_step: outputs,
        };
        let corner =
            top.position.wrapping_mul(line).wrapping_add(left.position.wrapping_mul(inputs));
        let mut first = input.as_ptr().wrapping_add(corner);
        if top.taps == 0 || left.taps == 0 {
            // The table then has one weight of zero, which some byte of the filter meets.
            first = filter.weights.as_ptr();
            [down, beside] = [Taps { count: 0, input_step: 0, weight_step: 0 }; 2];
            (outputs_down.window_step, outputs_beside.window_step) = (0, 0);
        }
        let (along, across) = match course.is_vertical {
            true => (outputs_down, outputs_beside),
            false => (outputs_beside, outputs_down),
        };
        let axis = if course.is_vertical { rows } else { columns };
        let is_whole = whole.is_some() && course.entry_taps != 1;
        let (inner, outer) = if course.is_vertical && course.entry_taps != 4 {
            (down, beside)
        } else {
            (beside, down)
        };
        let entries = (down.count * beside.count).checked_div(course.entry_taps)?.max(1);
        let skipped = top.skipped * down.weight_step + left.skipped * outputs;
        let rectangle = &Rectangle {
            parts,
            skips_regular,
            along,
            across,
            inner,
            outer,
            entry_taps: course.entry_taps,
            is_padded: [is_whole && axis.padding != 0, is_whole && axis.padding_after() != 0],
            output: output.as_mut_ptr().wrapping_add((y * columns.output + x) * outputs),
            input: first,
            weights: filter.weights.as_ptr().wrapping_add(skipped),
            table: scratch
                .get_mut(..entries.checked_mul(entry_words(course.entry_taps))?)?
                .as_mut_ptr(),
        };
        // SAFETY: the rectangle lies in the output, and its taps in the image. The table has room for
        // the entries, and a course puts several taps in one only where `sweep` allows it.
        unsafe {
            match course.entry_taps {
                3 => sweep::<3>(rectangle),
                4 => sweep::<4>(rectangle),
                5 => sweep::<5>(rectangle),
                _ => sweep::<1>(rectangle),
            }
        }
        x += width;
        if x == columns.output {
            (y, x) = (y + height, 0);
            if y == rows.output {
                return Some(());
            }
            (top, height) = same_taps(rows, y);
        }
    }
}

/// Fills the frame and the table's steps. The entries of the loop's plain variant lie from `code` to
/// `code_end`.
///
/// # Safety
///
/// The rectangle is as [`sweep`] demands.
unsafe extern "C" fn start<'a, const TAPS: usize>(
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
/// The frame's rectangle is as [`sweep`] demands.
unsafe extern "C" fn next<const TAPS: usize>(frame: &mut Frame) -> bool {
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
        let Rectangle { parts, skips_regular, inner, outer, input, output, .. } = self.rectangle;
        let (filter, mut channel) = (parts.filter, self.next_channel);
        let scale @ Requantization { multiplier, shift } = loop {
            let multiplier = *filter.multipliers.get(channel)?;
            let scale = Requantization { multiplier, shift: *filter.shifts.get(channel)? };
            if !(*skips_regular && scale.is_regular()) {
                break scale;
            }
            channel += 1;
        };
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
extern "C" fn finish(sums: &mut [i32; LANES], frame: &Frame) {
    for sum in sums {
        *sum = requantize(*sum, frame.scale, frame.rectangle.parts.filter.output).into();
    }
}

/// Computes a rectangle, with entries of so many `TAPS`. For four outputs, an entry of 1, 3, 4 or 5
/// taps takes 12, 25, 26 or 38 cycles, and finishing them 45. Under a ReLU, an output that stands for less
/// than zero may be one step too high.
///
/// | Registers | In an entry | In finishing |
/// |---|---|---|
/// | r0, r1 | the first output's input, and the table | the same input, and a product |
/// | r2, lr | the steps to the other outputs' inputs | the same |
/// | r3 to r5 | inputs | the multiplier, the rounding and the shift |
/// | r6, r7, r12 | weights and the way on, or a fourth input | the output and its steps |
/// | r8 to r11 | the sums | the results |
///
/// # Safety
///
/// - The rectangle's outputs can be written and its taps read, for every channel. Its table has room for
///   the entries, and for at least one.
/// - `TAPS` is its `entry_taps`. If that is over 1, it divides the inner taps, and there are some.
/// - If it is 3 or 5, those are as far apart as the windows of a line, which has at least four. If it is
///   4, their inputs are neighbours.
/// - Only if it is 3 or 5 may a line be padded. It then has as many inner taps, of which those in the
///   padding need not be readable, and at least `4 + TAPS / 2` outputs.
#[unsafe(naked)]
unsafe extern "C" fn sweep<const TAPS: usize>(rectangle: &Rectangle) {
    naked_asm!(
        ".macro product sum, x, tap",
        ".if \\tap == 0",
        "smlabb \\sum, \\x, r6, \\sum",
        ".elseif \\tap == 1",
        "smlabt \\sum, \\x, r6, \\sum",
        ".elseif \\tap == 2",
        "smlabb \\sum, \\x, r7, \\sum",
        ".elseif \\tap == 3 && {taps} == 5",
        "smlabt \\sum, \\x, r7, \\sum",
        ".elseif \\tap == 4 && {taps} == 5",
        "smlabb \\sum, \\x, r12, \\sum",
        ".endif",
        ".endm",
        // Adds an entry's input number `at` to each sum whose window has it.
        ".macro share x, at",
        "product r8, \\x, \\at",
        "product r9, \\x, (\\at-1)",
        "product r10, \\x, (\\at-2)",
        "product r11, \\x, (\\at-3)",
        ".endm",
        ".macro word sum, x",
        "sxtb16 r12, \\x",
        "smlad \\sum, r12, r6, \\sum",
        "sxtb16 r12, \\x, ror #8",
        "smlad \\sum, r12, r7, \\sum",
        ".endm",
        // Loads an entry's input number `at`, unless the `variant` has padding there.
        ".macro input variant, at, x, address:vararg",
        ".if (\\variant == 1 && \\at < {taps} / 2) || (\\variant == 2 && \\at > 3 + {taps} / 2)",
        "ldr.w \\x, [sp, #{zero_point}]",
        ".else",
        "ldrsb.w \\x, \\address",
        ".endif",
        ".endm",
        ".macro three_inputs variant, at",
        "input \\variant, \\at, r3, [r0]",
        "input \\variant, (\\at+1), r4, [r0, r2]",
        "input \\variant, (\\at+2), r5, [r0, r2, lsl #1]",
        ".endm",
        // The entries of a turn. Each starts with flags that say whether it is the last.
        ".macro turn variant",
        "6:",
        "ldr.n r3, [sp, #{last_turn}]",
        "adds.w r1, r1, #{entry_bytes} * {turn}",
        "cmp.n r1, r3",
        ".if \\variant == 0",
        "7:",
        ".endif",
        ".set .Lentry, 0",
        ".rept {turn}",
        ".if {taps} == 4",
        "ldr r3, [r0]",
        "ldr r4, [r0, r2]",
        "ldr r5, [r0, r2, lsl #1]",
        "ldr.n r6, [r1, #.Lentry]",
        "ldr.n r7, [r1, #.Lentry + 4]",
        "word r8, r3",
        "word r9, r4",
        "ldr r3, [r0, lr]",
        "ldr.n r4, [r1, #.Lentry + 8]",
        "word r10, r5",
        "add r0, r4",
        "word r11, r3",
        ".elseif {taps} == 1",
        "three_inputs 0, 0",
        "ldrsb r6, [r0, lr]",
        "ldr.n r7, [r1, #.Lentry]",
        "ldr.w r12, [r1, #.Lentry + 4]",
        "add r0, r12",
        "smlabb r8, r3, r7, r8",
        "smlabb r9, r4, r7, r9",
        "smlabb r10, r5, r7, r10",
        "smlabb r11, r6, r7, r11",
        ".else",
        "three_inputs \\variant, 0",
        "ldr.n r6, [r1, #.Lentry]",
        "ldr.n r7, [r1, #.Lentry + 4]",
        "ldr.w r12, [r1, #.Lentry + 8]",
        "add r0, lr",
        "share r3, 0",
        "share r4, 1",
        "share r5, 2",
        "three_inputs \\variant, 3",
        ".if {taps} == 3",
        "add r0, r12",
        ".else",
        "add r0, lr",
        ".endif",
        "share r3, 3",
        "share r4, 4",
        "share r5, 5",
        ".if {taps} == 5",
        "input \\variant, 6, r3, [r0]",
        "input \\variant, 7, r4, [r0, r2]",
        "ldr.n r5, [r1, #.Lentry + 12]",
        "add r0, r5",
        "share r3, 6",
        "share r4, 7",
        ".endif",
        ".endif",
        ".set .Lentry, .Lentry + {entry_bytes}",
        ".endr",
        ".if \\variant == 0",
        "8:",
        ".endif",
        "bmi.w 6b",
        ".endm",
        ".macro load_turn",
        "ldr r1, [sp, #{first_turn}]",
        "ldr r3, [sp, #{last_turn}]",
        "ldr r5, [sp, #{entry}]",
        "ldr r8, [sp, #{bias}]",
        ".endm",
        // Starts the four outputs at r6.
        ".macro begin",
        "str r6, [sp, #{output}]",
        "mov r9, r8",
        "mov r10, r8",
        "mov r11, r8",
        "cmp r1, r3",
        "bx r5",
        ".endm",
        ".macro store",
        "strb r8, [r6]",
        "strb r9, [r6, r7]",
        "strb r10, [r6, r7, lsl #1]",
        "strb r11, [r6, r12]",
        "ldr r4, [sp, #{stop}]",
        "ldr r7, [sp, #{advance}]",
        "load_turn",
        "add r6, r7",
        "cmp r6, r4",
        "beq 9f",
        "begin",
        ".endm",
        enter!(),
        "mov r1, r0",
        "mov r0, sp",
        "adr r2, 7f + 1",
        "adr r3, 8f + 1",
        "bl {start}",
        // Starts a channel.
        "2:",
        "mov r0, sp",
        "bl {next}",
        "cbz r0, 3f",
        "ldr r0, [sp, #{input}]",
        "ldr r6, [sp, #{output}]",
        "ldr r2, [sp, #{window_step}]",
        "ldr lr, [sp, #{window_last}]",
        "load_turn",
        "begin",
        "3:",
        leave!(),
        ".p2align 2",
        ".if {taps} == 3 || {taps} == 5",
        ".irp variant, 2, 1",
        "turn \\variant",
        "b.w 5f",
        ".endr",
        ".endif",
        "turn 0",
        "5:",
        "ldr r3, [sp, #{multiplier}]",
        "ldr r4, [sp, #{rounding}]",
        "ldr r5, [sp, #{right_shift}]",
        "ldr r6, [sp, #{output}]",
        "ldr r7, [sp, #{output_step}]",
        "ldr r12, [sp, #{output_last}]",
        "bne 10f",
        // The multiplier is positive, so the sum's sign tells which way a tie rounds.
        ".irp sum, r8, r9, r10, r11",
        "smmlar r1, \\sum, r3, r4",
        "add r1, r1, \\sum, asr #31",
        "asrs r1, r5",
        "ssat \\sum, #8, r1",
        ".endr",
        "11:",
        "store",
        "10:",
        "cbz r3, 12f",
        ".irp sum, r8, r9, r10, r11",
        "smmlar r1, \\sum, r3, r4",
        "asrs r1, r5",
        "ssat \\sum, #8, r1",
        ".endr",
        "store",
        "12:",
        "push {{r0, r2, r6-r12, lr}}",
        "add r0, sp, #16",
        "add r1, sp, #40",
        "bl {finish}",
        "pop {{r0, r2, r6-r12, lr}}",
        "b 11b",
        // Starts the next strip.
        "9:",
        "ldr r4, [sp, #{strips_left}]",
        "subs r4, #1",
        "beq 2b",
        "str r4, [sp, #{strips_left}]",
        "cmp r4, #1",
        "ite ne",
        "ldrne r4, [sp, #{next_strip}]",
        "addeq r4, sp, #{last_strip}",
        "ldm r4, {{r4, r7, r9-r11}}",
        "add r0, r4",
        "add r6, r7",
        "add r9, r6",
        "mov r5, r10",
        "str r9, [sp, #{stop}]",
        "str r10, [sp, #{entry}]",
        "str r11, [sp, #{next_strip}]",
        "begin",
        ".irp name, product, share, word, input, three_inputs, turn, load_turn, begin, store",
        ".purgem \\name",
        ".endr",
        taps = const TAPS,
        turn = const entries_in_turn(TAPS),
        entry_bytes = const 4 * entry_words(TAPS),
        frame = const size_of::<Frame>(),
        start = sym start::<TAPS>,
        next = sym next::<TAPS>,
        finish = sym finish,
        input = const offset_of!(Frame, input),
        output = const offset_of!(Frame, output),
        stop = const offset_of!(Frame, stop),
        window_step = const offset_of!(Frame, window_step),
        window_last = const offset_of!(Frame, window_last),
        output_step = const offset_of!(Frame, output_step),
        output_last = const offset_of!(Frame, output_last),
        first_turn = const offset_of!(Frame, first_turn),
        last_turn = const offset_of!(Frame, last_turn),
        entry = const offset_of!(Frame, entry),
        bias = const offset_of!(Frame, bias),
        multiplier = const offset_of!(Frame, multiplier),
        rounding = const offset_of!(Frame, rounding),
        right_shift = const offset_of!(Frame, right_shift),
        strips_left = const offset_of!(Frame, strips_left),
        next_strip = const offset_of!(Frame, next_strip),
        last_strip = const offset_of!(Frame, strips) + 3 * size_of::<Strip>(),
        advance = const offset_of!(Frame, advance),
        zero_point = const offset_of!(Frame, zero_point),
    )
}
