//! Depthwise convolution of one pixel at a time, through all of its channels.
//!
//! Nothing is prepared, so this suits tiny images and the corners of large ones. Scratch holds the sums.

use core::mem::offset_of;

use super::requantize_pixel::PixelRequantizer;
use crate::plan::direct::LANES;

/// Evenly spaced outputs along one axis.
#[derive(Clone, Copy)]
pub(super) struct Outputs {
    pub count: usize,
    /// The bytes from one window to the next.
    pub input: usize,
    /// The bytes from one output to the next.
    pub output: usize,
}

/// The taps of a window that lie in the image, for some channels. It is in the order of the registers
/// that hold it, and distances are in bytes.
#[repr(C)]
pub(super) struct Taps {
    /// Both are the first channel of the first tap.
    pub input: *const i8,
    pub weights: *const i8,
    /// One for each lane of each block.
    pub bias: *const i32,
    pub scratch: *mut i32,
    /// The taps of a line, which may be none.
    pub count: usize,
    /// From one tap to the next.
    pub input_step: usize,
    pub weights_step: usize,
    /// From the tap after a line's last to the next line's first.
    pub input_gap: usize,
    pub weights_gap: usize,
    /// Whole blocks, or one picked block.
    pub channels: usize,
    /// At least one.
    pub lines: usize,
    /// Added to each input.
    pub offset: i32,
    /// In a picked block, how far each lane's input lies from the first's.
    pub picks: [u8; LANES],
}

/// Computes a region's rows and columns of outputs, of which `taps` and `output` are the first's.
///
/// # Safety
///
/// Each output is writable, and its taps are readable, for all channels and picks. The scratch has a
/// word for each lane of each block, and the requantizer is for those channels.
#[inline(always)]
pub(super) unsafe fn convolve(
    taps: &mut Taps,
    is_picked: bool,
    requantizer: &PixelRequantizer,
    [down, right]: [Outputs; 2],
    mut output: *mut i8,
) {
    let (sum, mut column) = (if is_picked { sum_picked } else { sum_whole }, 0);
    let mut left = down.count * right.count;
    loop {
        // SAFETY: the caller vouches for this pixel.
        unsafe {
            sum(taps);
            requantizer.narrow(taps.scratch, output);
        }
        (left, column) = (left - 1, column + 1);
        if left == 0 {
            return;
        }
        let (mut input_step, mut output_step) = (right.input, right.output);
        if column == right.count {
            input_step = down.input.wrapping_sub((column - 1).wrapping_mul(right.input));
            (output_step, column) = (down.output - (column - 1) * right.output, 0);
        }
        (taps.input, output) =
            (taps.input.wrapping_add(input_step), output.wrapping_add(output_step));
    }
}

/// Leaves the sums of each block in the order of its channels. `$picked` keeps or skips what only a
/// picked block needs, and `$whole` does the opposite.
///
/// A tap of a block takes 9 cycles, or 13 if picked. A line takes 7 more, and a block 9.
///
/// Registers: q0 and q1 the even and odd sums, q2 the input, q3 the weights, q4 products, q5 the
/// picks, q6 the offset; r0 and r1 the tap's input and weights, r10 and r11 the block's, r2-r9 the
/// other fields, r12 the lines left. The stack holds the lines.
macro_rules! sum {
    ($name:ident, $whole:ident, $picked:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(taps: &Taps) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d13}}",
                "add r1, r0, #{picks}",
                $picked!("vldrb.u16 q5, [r1]"),
                "ldm r0, {{r0-r11}}",
                "vdup.16 q6, r11",
                $picked!("vctp.16 r9"),
                "push {{r10}}",
                "mov r10, r0",
                "mov r11, r1",
                "1:",
                "vld20.32 {{q0, q1}}, [r2]",
                "mov r0, r10",
                "vld21.32 {{q0, q1}}, [r2]!",
                "mov r1, r11",
                "ldr r12, [sp]",
                "2:",
                "wls lr, r4, 4f",
                "3:",
                $whole!("vldrb.s16 q2, [r0]"),
                $picked!("vldrb.s16 q2, [r0, q5]"),
                "vadd.i16 q2, q2, q6",
                $whole!("vldrb.s16 q3, [r1]"),
                $picked!(lines!("vpst", "vldrbt.s16 q3, [r1]")),
                "vmullb.s16 q4, q2, q3",
                "add r0, r5",
                "vadd.i32 q0, q0, q4",
                "vmullt.s16 q4, q2, q3",
                "add r1, r6",
                "vadd.i32 q1, q1, q4",
                "le lr, 3b",
                "4:",
                "add r0, r7",
                "add r1, r8",
                "subs r12, #1",
                "bne 2b",
                "vst20.32 {{q0, q1}}, [r3]",
                "add r10, #8",
                "vst21.32 {{q0, q1}}, [r3]!",
                "add r11, #8",
                "subs r9, #8",
                "bgt 1b",
                "add sp, #4",
                "vpop {{d8-d13}}",
                "pop {{r4-r11, pc}}",
                picks = const offset_of!(Taps, picks),
            )
        }
    };
}

sum!(sum_whole, concat, skip);
sum!(sum_picked, skip, concat);
