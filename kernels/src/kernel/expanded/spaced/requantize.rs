//! Requantizes the sums that a triple has collected over all segments.

use crate::arch::dsp::assembly::naked_asm;
use crate::layer::Filter;

/// The kernel's arguments, in the order of its registers.
#[repr(C)]
struct Triple {
    sums: *mut [i32; 3],
    bias: *const i32,
    multipliers: *const i32,
    shifts: *const i32,
    output: *mut i8,
    /// From the first pixel's outputs to the second's and the third's.
    offsets: [usize; 2],
    /// Twice the zero point, plus one.
    rounding: i32,
    /// The end of the first pixel's outputs.
    end: *mut i8,
}

/// Writes three pixels, saturated to int8, and sets each channel's `sums` back to its bias. Where two
/// pixels are the same, the earlier one stays.
///
/// # Safety
///
/// - The filter has channels, each with a bias, a scale and three sums.
/// - The first pixel has room for them at `output`, and the others at `offsets` from it.
#[inline(always)]
pub(super) unsafe fn write(
    sums: *mut [i32; 3],
    filter: &Filter,
    output: *mut i8,
    offsets: [usize; 2],
) {
    let triple = Triple {
        sums,
        bias: filter.bias.unwrap_or_default().as_ptr(),
        multipliers: filter.multipliers.as_ptr(),
        shifts: filter.shifts.as_ptr(),
        output,
        offsets,
        rounding: 2 * i32::from(filter.output.zero_point) + 1,
        end: output.wrapping_add(filter.shifts.len()),
    };
    // SAFETY: the caller vouches for all that the kernel touches.
    unsafe { requantize(&triple) }
}

/// A channel takes 36 cycles.
///
/// | Registers | Hold |
/// |---|---|
/// | r0 to r7 | the arguments but the last, which is on the stack |
/// | r8, r9, r10 | the channel's sums |
/// | r11, r12, lr | its bias and then a temporary, its multiplier and its shift |
#[unsafe(naked)]
unsafe extern "C" fn requantize(triple: &Triple) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r8}}",
        "push {{r8}}",
        "2:",
        "ldr r11, [r1], #4",
        "ldr r12, [r2], #4",
        "ldr lr, [r3], #4",
        "ldr r8, [r0]",
        "ldr r9, [r0, #4]",
        "ldr r10, [r0, #8]",
        "str r11, [r0, #8]",
        "str r11, [r0, #4]",
        "str r11, [r0], #12",
        // `Requantizer::apply`.
        "lsl r12, r12, #1",
        "mvn lr, lr",
        ".irp sum, r8, r9, r10",
        "smmlar r11, \\sum, r12, \\sum",
        "add r11, r11, \\sum, asr #31",
        "asr r11, r11, lr",
        "add r11, r7",
        "ssat \\sum, #8, r11, asr #1",
        ".endr",
        "strb r10, [r4, r6]",
        "strb r9, [r4, r5]",
        "strb r8, [r4], #1",
        "ldr r11, [sp]",
        "cmp r4, r11",
        "bne 2b",
        "pop {{r3-r11, pc}}",
    )
}
