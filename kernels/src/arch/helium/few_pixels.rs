//! Dense convolution of up to four pixels, each as a linear layer over its window in the image.
//!
//! With so few pixels, holding weights in registers saves nothing, and neither does folding the
//! input's zero point beforehand. Nothing is staged, padding is skipped, and the stack holds the sums.

use core::mem::{MaybeUninit, offset_of};

use super::linear::{OWN_SUMS, add_products};
use super::requantize_pixel::PixelRequantizer;
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};

/// Rows of weights to multiply by one run of inputs, in the order of the registers that hold them.
/// No count is zero.
#[repr(C)]
struct Rows {
    input: *const i8,
    /// From one row to the next.
    pitch: usize,
    /// What each row's sum starts from. It may be `sums`.
    start: *const i32,
    sums: *mut i32,
    /// Of the input, and of each row.
    length: usize,
    weights: *const i8,
    /// Added to each input.
    offset: i32,
    /// Half the number of rows.
    pairs: usize,
}

/// For a job that [`takes_pixels`](crate::plan::direct::takes_pixels).
#[inline(never)]
pub(crate) fn convolve(job: &mut ConvolutionJob) {
    let ConvolutionParts { shape, filter, input, group_inputs: inputs, group_outputs: outputs } =
        **job;
    let Window { rows, columns } = &shape.window;
    let (line, mut output) = (columns.kernel * inputs, job.buffers().0.as_mut_ptr());
    let depth = rows.kernel * line;
    let mut own = MaybeUninit::<[i32; OWN_SUMS]>::uninit();
    let sums = own.as_mut_ptr().cast::<i32>();
    for y in 0..rows.output {
        let down = rows.clip(y, rows.kernel);
        for x in 0..columns.output {
            let right = columns.clip(x, columns.kernel);
            let corner = down.position.wrapping_mul(columns.input).wrapping_add(right.position);
            let window = input.as_ptr().wrapping_add(corner.wrapping_mul(inputs));
            let skipped = down.skipped * line + right.skipped * inputs;
            let mut first = 0;
            while first < outputs {
                let count = OWN_SUMS.min(outputs - first);
                // SAFETY: a job's slices have the lengths of its shape. The columns have no dilation,
                // so the taps of a row that lie in the image are one run of the input and of each
                // channel's weights. With a folded bias, that run is the whole window. The stack has
                // room for `count` sums.
                unsafe {
                    let mut start = match filter.bias {
                        Some(bias) => bias.as_ptr().add(first),
                        None => {
                            sums.write_bytes(0, count);
                            sums.cast_const()
                        }
                    };
                    let mut weights = filter.weights.as_ptr().wrapping_add(first * depth + skipped);
                    let mut input = window;
                    for _ in 0..if right.taps > 0 { down.taps } else { 0 } {
                        if filter.is_folded {
                            add_products(input, depth, weights, count, start, sums);
                        } else {
                            let (length, offset) = (right.taps * inputs, filter.input_offset());
                            let (pitch, pairs) = (depth, count / 2);
                            let rows =
                                Rows { input, pitch, start, sums, length, weights, offset, pairs };
                            add_rows(rows, count);
                        }
                        input =
                            input.wrapping_add(rows.dilation.wrapping_mul(columns.input * inputs));
                        (start, weights) = (sums, weights.wrapping_add(line));
                    }
                    PixelRequantizer::new(filter, first, count).narrow(start, output);
                    output = output.add(count);
                }
                first += count;
            }
        }
    }
}

/// Takes `count` rows: the pairs, and then a last odd row as a pair with itself.
///
/// # Safety
///
/// The input exists, and so do the weights, the start and the sum of each of those rows.
#[inline(always)]
unsafe fn add_rows(rows: Rows, count: usize) {
    // SAFETY: the caller vouches for the rows, and `pair` has both sums of the last.
    unsafe {
        if rows.pairs > 0 {
            add_pairs(&rows);
        }
        if count % 2 == 1 {
            let mut pair = [*rows.start.add(count - 1); 2];
            let (sums, weights) = (pair.as_mut_ptr(), rows.weights.add((count - 1) * rows.pitch));
            add_pairs(&Rows { pitch: 0, start: sums, sums, weights, pairs: 1, ..rows });
            *rows.sums.add(count - 1) = pair[0];
        }
    }
}

/// The weights at `$offset` of both rows: their sums by `$add`, and their products with the inputs in
/// `$x`. `$load` fills a gap.
macro_rules! dot {
    ($add:literal, $x:literal, $offset:literal $(, $load:literal)?) => {
        lines!(
            concat!("vldrb.u8 q7, [r1, #", $offset, "]"),
            concat!($add, " r8, q7"),
            $($load,)?
            concat!("vmlava.s8 r4, q7, ", $x),
            concat!("vldrb.u8 q7, [r12, #", $offset, "]"),
            concat!($add, " r10, q7"),
            concat!("vmlava.s8 r6, q7, ", $x),
        )
    };
}

/// Adds the offset's share to both sums, and stores them.
macro_rules! finish {
    () => {
        lines!("mla r4, r8, r11, r4", "mla r6, r10, r11, r6", "strd r4, r6, [r5], #8")
    };
}

/// Adds `(input + offset) * weights` to the sums of each pair of rows. The offset multiplies the sum
/// of a row's weights, so a vector of weights takes three instructions.
///
/// A pair takes 56 cycles for each 128 inputs, of which 96 stay in registers. For the rest it takes
/// 7 a vector and 15 more.
///
/// Registers: q0-q5 the inputs that stay, q6 the others in turn, q7 the weights; r0 the inputs, r7 how
/// many are left, r9 the first row's weights for them, r1 and r12 the rows, r2 the pitch, r4 and r6 the
/// sums, r3 and r5 where they come from and go, r8 and r10 the sums of the weights, r11 the offset. The
/// stack holds `rows`, and for the rest the inputs and the end of the sums.
#[unsafe(naked)]
unsafe extern "C" fn add_pairs(rows: &Rows) {
    assembly!(
        "push {{r0, r4-r11, lr}}",
        "ldm r0, {{r0, r2, r3, r5, r7, r9, r11, lr}}",
        "cmp r7, #128",
        "blo 3f",
        "vpush {{d8-d15}}",
        "1:",
        "vldrb.u8 q0, [r0]",
        "mov r1, r9",
        "vldrb.u8 q1, [r0, #16]",
        "add r9, #128",
        "vldrb.u8 q2, [r0, #32]",
        "subs r7, #128",
        "vldrb.u8 q3, [r0, #48]",
        "cmp r7, #128",
        "vldrb.u8 q4, [r0, #64]",
        "vldrb.u8 q5, [r0, #80]",
        "2:",
        "add r12, r1, r2",
        "ldrd r4, r6, [r3], #8",
        dot!("vaddv.s8", "q6", 96, "vldrb.u8 q6, [r0, #96]"),
        dot!("vaddva.s8", "q6", 112, "vldrb.u8 q6, [r0, #112]"),
        dot!("vaddva.s8", "q0", 0),
        dot!("vaddva.s8", "q1", 16),
        dot!("vaddva.s8", "q2", 32),
        dot!("vaddva.s8", "q3", 48),
        dot!("vaddva.s8", "q4", 64),
        dot!("vaddva.s8", "q5", 80),
        "add r1, r12, r2",
        finish!(),
        "le lr, 2b",
        "ldr r1, [sp, #64]",
        "add r0, #128",
        "ldr r3, [r1, #{sums}]",
        "ldr lr, [r1, #{pairs}]",
        "mov r5, r3",
        "bhs 1b",
        "vpop {{d8-d15}}",
        "cbz r7, 6f",
        "3:",
        "add r1, r5, lr, lsl #3",
        "push {{r0, r1}}",
        "4:",
        "ldr r0, [sp]",
        "mov r1, r9",
        "add r12, r9, r2",
        "add r9, r12, r2",
        "ldrd r4, r6, [r3], #8",
        "mov r8, #0",
        "mov r10, #0",
        "dlstp.8 lr, r7",
        "5:",
        "vldrb.u8 q1, [r1], #16",
        "vaddva.s8 r8, q1",
        "vldrb.u8 q0, [r0], #16",
        "vmlava.s8 r4, q1, q0",
        "vldrb.u8 q1, [r12], #16",
        "vaddva.s8 r10, q1",
        "vmlava.s8 r6, q1, q0",
        "letp lr, 5b",
        "ldr r0, [sp, #4]",
        finish!(),
        "cmp r5, r0",
        "bne 4b",
        "add sp, #8",
        "6:",
        "pop {{r0, r4-r11, pc}}",
        sums = const offset_of!(Rows, sums),
        pairs = const offset_of!(Rows, pairs),
    )
}
