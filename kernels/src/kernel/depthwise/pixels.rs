//! Any depthwise window, one pixel at a time, with the weights and the scales read where they lie.
//!
//! The other loops rearrange each channel's constants, which only pays if several pixels use them. Here
//! the scratch has just the places of one pixel's taps that lie in the image.

use core::mem::offset_of;

use crate::arch::dsp::assembly::{both_halves, naked_asm};
use crate::kernel::depthwise::scratch::LANES;
use crate::layer::{ConvolutionParts, OutputRange, Requantization, Window};
use crate::requantizer::requantize;

/// The kernel's arguments. Addresses are those of the first channel.
#[repr(C)]
struct Pixel {
    // The kernel loads these four at once.
    input: *const i8,
    weights: *const i8,
    /// For each tap, the bytes to its input and to its weight.
    taps: *const [i32; 2],
    bias: *const i32,

    taps_end: *const [i32; 2],
    multipliers: *const i32,
    shifts: *const i32,
    output: *mut i8,
    /// The input's offset, in both halves.
    offset: u32,
    /// Twice the zero point, plus one; or 0 if [`finish`] has to apply the scales.
    rounding: i32,
    /// The first of the four channels, and of the last four, which may overlap those before them.
    channel: usize,
    last_channel: usize,
    range: OutputRange,
}

/// It takes every scale as regular if it `is_regular`.
///
/// # Safety
///
/// The parts and the output are those of a depthwise job with as many outputs as inputs, at least four.
#[inline(never)]
pub(super) unsafe fn convolve(
    parts: &ConvolutionParts,
    is_regular: bool,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let &ConvolutionParts { shape, filter, input, .. } = parts;
    let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
    let table = scratch.as_chunks_mut::<2>().0;
    let pixel = &mut Pixel {
        input: input.as_ptr(),
        weights: filter.weights.as_ptr(),
        taps: table.as_ptr(),
        bias: filter.bias?.as_ptr(),
        taps_end: table.as_ptr(),
        multipliers: filter.multipliers.as_ptr(),
        shifts: filter.shifts.as_ptr(),
        output: output.as_mut_ptr(),
        offset: both_halves(-i32::from(filter.input_zero_point)),
        rounding: if is_regular { 2 * i32::from(filter.output.zero_point) + 1 } else { 0 },
        channel: 0,
        last_channel: channels - LANES,
        range: filter.output,
    };
    for y in 0..rows.output {
        let down = rows.clip(y, rows.kernel);
        for x in 0..columns.output {
            let (across, mut count) = (columns.clip(x, columns.kernel), 0);
            for row in 0..down.taps {
                let mut input = (down.position + row * rows.dilation) * columns.input;
                let mut weight = (down.skipped + row) * columns.kernel + across.skipped;
                input = input.wrapping_add(across.position);
                for _ in 0..across.taps {
                    *table.get_mut(count)? =
                        [(input * channels) as i32, (weight * channels) as i32];
                    (input, weight, count) = (input + columns.dilation, weight + 1, count + 1);
                }
            }
            (pixel.taps, pixel.taps_end) = (table.as_ptr(), table.as_ptr().wrapping_add(count));
            // SAFETY: the taps lie in the image and in the filter, and the pixel in the output. Each has
            // every channel, and so have the bias and the scales.
            unsafe { sweep(pixel) };
            pixel.output = pixel.output.wrapping_add(channels);
        }
    }
    Some(())
}

/// Requantizes four sums with any scales, and stores them.
///
/// # Safety
///
/// The pixel's scales and output have its four channels.
unsafe extern "C" fn finish(sums: &[i32; LANES], pixel: &Pixel) {
    for (channel, &sum) in (pixel.channel..).zip(sums) {
        // SAFETY: this is one of them.
        unsafe {
            let (multiplier, shift) = (*pixel.multipliers.add(channel), *pixel.shifts.add(channel));
            let scale = Requantization { multiplier, shift };
            *pixel.output.add(channel) = requantize(sum, scale, pixel.range);
        }
    }
}

/// Computes all channels of a pixel. For four of them, a tap takes 18 cycles, and the rest 78.
///
/// | Registers | In the taps | In finishing |
/// |---|---|---|
/// | r0, r1, r2 | the channels' inputs and weights, and the tap | their multipliers, shifts and outputs |
/// | r3 to r6 | elements and weights | a scale, the rounding and the channel |
/// | r7, r12, lr | the end of the taps, the pixel and the input's offset | the same |
/// | r8 to r11 | the sums | the same |
#[unsafe(naked)]
unsafe extern "C" fn sweep(pixel: &mut Pixel) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "mov r12, r0",
        "ldr lr, [r12, #{offset}]",
        "ldr r7, [r12, #{taps_end}]",
        "movs r6, #0",
        "2:",
        "ldm r12, {{r0-r3}}",
        "str r6, [r12, #{channel}]",
        "add r3, r3, r6, lsl #2",
        "add r0, r6",
        "add r1, r6",
        "ldm r3, {{r8-r11}}",
        "cmp r2, r7",
        "beq 4f",
        "3:",
        "ldr r3, [r2]",
        "ldr r4, [r2, #4]",
        "ldr r3, [r0, r3]",
        "ldr r4, [r1, r4]",
        "adds r2, #8",
        "cmp r2, r7",
        "sxtab16 r5, lr, r3",
        "sxtb16 r6, r4",
        "sxtab16 r3, lr, r3, ror #8",
        "sxtb16 r4, r4, ror #8",
        "smlabb r8, r5, r6, r8",
        "smlatt r10, r5, r6, r10",
        "smlabb r9, r3, r4, r9",
        "smlatt r11, r3, r4, r11",
        "bne 3b",
        "4:",
        "ldr r5, [r12, #{rounding}]",
        "ldr r6, [r12, #{channel}]",
        "ldr r0, [r12, #{multipliers}]",
        "ldr r1, [r12, #{shifts}]",
        "ldr r2, [r12, #{output}]",
        "cmp r5, #0",
        "beq 7f",
        "add r0, r0, r6, lsl #2",
        "add r1, r1, r6, lsl #2",
        "add r2, r6",
        // `Requantizer::apply`.
        ".set .Llane, 0",
        ".irp sum, r8, r9, r10, r11",
        "ldr r3, [r0, #4 * .Llane]",
        "ldr r4, [r1, #4 * .Llane]",
        "lsls r3, r3, #1",
        "mvns r4, r4",
        "smmlar r3, \\sum, r3, \\sum",
        "add r3, r3, \\sum, asr #31",
        "asrs r3, r4",
        "add r3, r5",
        "ssat r3, #8, r3, asr #1",
        "strb r3, [r2, #.Llane]",
        ".set .Llane, .Llane + 1",
        ".endr",
        "5:",
        "ldr r3, [r12, #{last_channel}]",
        "adds r6, #4",
        "cmp r6, r3",
        "bls 2b",
        "subs r6, #4",
        "cmp r6, r3",
        "mov r6, r3",
        "bne 2b",
        "pop {{r4-r11, pc}}",
        "7:",
        "push {{r0, r8-r12, lr}}",
        "add r0, sp, #4",
        "mov r1, r12",
        "bl {finish}",
        "pop {{r0, r8-r12, lr}}",
        "b 5b",
        finish = sym finish,
        taps_end = const offset_of!(Pixel, taps_end),
        multipliers = const offset_of!(Pixel, multipliers),
        shifts = const offset_of!(Pixel, shifts),
        output = const offset_of!(Pixel, output),
        offset = const offset_of!(Pixel, offset),
        rounding = const offset_of!(Pixel, rounding),
        channel = const offset_of!(Pixel, channel),
        last_channel = const offset_of!(Pixel, last_channel),
    )
}
