//! One row of bytes times weights as the file stores them.

use core::mem::offset_of;
use core::ptr;

use super::assembly::{both_halves, check_code_size, naked_asm};
use super::requantize::requantize;
use crate::arguments::im2col::Tile;
use crate::layer::Requantization;

/// The bytes of code that each quad but the last takes. It is a power of two, so that a shift finds a quad.
const QUAD_CODE: usize = 64;

/// The kernel's arguments and variables. Each pointer but `input` moves on from row to row.
#[repr(C)]
struct Frame {
    input: *const i8,
    weights: *const i8,
    /// The bytes of the input, and of a row.
    length: usize,
    /// The rows that are left.
    rows: usize,
    /// Bytes, or words if `rounding` is 0.
    output: *mut u8,
    /// Null if there is none.
    bias: *const i32,
    /// What is added to every sum, if there is no shared `scale`.
    start: i32,
    /// The input's offset, in both halves.
    offset: u32,
    /// Twice the zero point, plus one. If it is 0, the sums are stored as they are.
    rounding: i32,
    /// Twice the multiplier, and one less than the right shift, of a regular scale that all rows share.
    /// Without one, the first is 0.
    scale: [i32; 2],
    multipliers: *const i32,
    shifts: *const i32,
    /// The bytes from a row's multiplier or shift to the next row's.
    scale_step: usize,
}

/// What the kernel works out for itself. It lies below the saved registers, and the [`Frame`] above.
#[repr(C)]
struct Turns {
    /// The elements after the last whole word.
    tail: usize,
    /// Where the last turn starts in the input, with what it skips.
    last_turn: *const i8,
    /// Where each block enters the loop.
    entry: usize,
}

/// Computes one output for each channel from `input`, with `shared` added to every sum.
///
/// # Safety
///
/// `input` is as long as the tile's rows, and `output` has a byte for each.
#[inline(never)]
pub(crate) unsafe fn multiply_one(tile: &Tile, input: *const i8, shared: i32, output: *mut i8) {
    let (scale, scale_step) = match (tile.multipliers, tile.shifts) {
        (&[multiplier], &[shift])
            if shared == 0 && Requantization { multiplier, shift }.is_regular() =>
        {
            ([multiplier << 1, !shift], 0)
        }
        (all, _) => ([0; 2], if all.len() == 1 { 0 } else { size_of::<i32>() }),
    };
    // SAFETY: a tile has at least one channel, a row as long as `input` and a bias for each, and one scale
    // for each or for all. `output` has a byte for each.
    unsafe {
        multiply(Frame {
            input,
            weights: tile.weights.as_ptr(),
            length: tile.depth,
            rows: tile.channels,
            output: output.cast(),
            bias: tile.bias.map_or(ptr::null(), <[i32]>::as_ptr),
            start: shared,
            offset: both_halves(-i32::from(tile.zero_point)),
            rounding: 2 * i32::from(tile.output.zero_point) + 1,
            scale,
            multipliers: tile.multipliers.as_ptr(),
            shifts: tile.shifts.as_ptr(),
            scale_step,
        });
    }
}

#[inline(never)]
pub(crate) fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
    if input.len().checked_mul(sums.len())? > weights.len() {
        return None;
    }
    if !sums.is_empty() {
        // SAFETY: `weights` has a row as long as `input` for each sum, and no scale is read.
        unsafe {
            multiply(Frame {
                input: input.as_ptr(),
                weights: weights.as_ptr(),
                length: input.len(),
                rows: sums.len(),
                output: sums.as_mut_ptr().cast(),
                bias: ptr::null(),
                start: 0,
                offset: 0,
                rounding: 0,
                scale: [0; 2],
                multipliers: ptr::null(),
                shifts: ptr::null(),
                scale_step: 0,
            });
        }
    }
    Some(())
}

/// Three rows at a time. Four elements take 19 cycles for 12 MACs, and the loop adds 8 in 32: 1.7 cycles
/// a MAC. An output then takes 18. Each weight is used once, so rows of a length that is no multiple of
/// 4 are cheaper to load unaligned than to copy.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2, r3 | the input and three rows of weights |
/// | r4 to r8, r12 | three words of weights, the input's halves and a temporary |
/// | r9, r10, r11 | the sums |
/// | lr | the input's offset |
#[unsafe(naked)]
unsafe extern "C" fn multiply(frame: Frame) {
    naked_asm!(
        // The frame's first four words arrive in registers, and the rest on the stack.
        "push {{r0-r3}}",
        "push {{r4-r11, lr}}",
        ".set .Lframe, 36 + {turns}",
        "bics r4, r2, #3",
        "add r5, r0, r4",
        "sub r5, #32",
        "rsb r4, r4, #0",
        "and r4, r4, #28",
        "adr r6, 5f + 1",
        "ite ne",
        "addne r6, r6, r4, lsl #{quad_code_bits} - 2",
        "adreq r6, 6f + 1",
        "and r2, #3",
        "push {{r2, r5, r6}}",
        "subs r0, r0, r4",
        "subs r1, r1, r4",
        "strd r0, r1, [sp, #.Lframe + {input}]",
        "mov r6, r3",
        "ldr lr, [sp, #.Lframe + {offset}]",
        "b 2f",
        // The loop can be entered at any quad.
        ".p2align 2",
        "5:",
        ".irp quad, 0,1,2,3,4,5,6,7",
        check_code_size!("5b", "\\quad << {quad_code_bits}"),
        "ldr.n r7, [r0, #4 * \\quad]",
        "ldr.n r4, [r1, #4 * \\quad]",
        "ldr.n r5, [r2, #4 * \\quad]",
        "ldr.n r6, [r3, #4 * \\quad]",
        ".if \\quad == 7",
        "ldr r8, [sp, #{last_turn}]",
        "cmp r0, r8",
        ".endif",
        "sxtab16 r12, lr, r7",
        "sxtab16 r7, lr, r7, ror #8",
        "sxtb16 r8, r4",
        "smlad r9, r8, r12, r9",
        "sxtb16 r8, r4, ror #8",
        "smlad r9, r8, r7, r9",
        "sxtb16 r8, r5",
        "smlad r10, r8, r12, r10",
        "sxtb16 r8, r5, ror #8",
        "smlad r10, r8, r7, r10",
        "sxtb16 r8, r6",
        "smlad r11, r8, r12, r11",
        "sxtb16 r8, r6, ror #8",
        "smlad r11, r8, r7, r11",
        ".endr",
        ".irp pointer, r0,r1,r2,r3",
        "add \\pointer, #32",
        ".endr",
        "bne 5b",
        "6:",
        "ldr r7, [sp, #{tail}]",
        "7:",
        "ldr r4, [sp, #.Lframe + {scale}]",
        "ldr r8, [sp, #.Lframe + {scale} + 4]",
        "ldr r12, [sp, #.Lframe + {rounding}]",
        "ldr r5, [sp, #.Lframe + {output}]",
        "ldr r6, [sp, #.Lframe + {rows}]",
        // It goes straight on if there is no tail, and a scale, whose top bit is then set.
        "cmp r7, r4, lsr #31",
        "bhs 10f",
        // `Requantizer::apply`.
        ".irp sum, r9,r10,r11",
        "smmlar r0, \\sum, r4, \\sum",
        "add r0, r0, \\sum, asr #31",
        "asr r0, r8",
        "add r0, r12",
        "ssat \\sum, #8, r0, asr #1",
        ".endr",
        "strb r9, [r5]",
        "cmp r6, #0",
        "ble 14f",
        "strb r10, [r5, #1]",
        "strb r11, [r5, #2]",
        "adds r5, #3",
        "8:",
        "str r5, [sp, #.Lframe + {output}]",
        // Starts a block of the r6 rows that are left.
        "2:",
        "ldr r0, [sp, #.Lframe + {input}]",
        "ldr r1, [sp, #.Lframe + {weights}]",
        "ldr r4, [sp, #.Lframe + {length}]",
        "ldr r7, [sp, #.Lframe + {bias}]",
        "ldr r12, [sp, #{entry}]",
        "adds r2, r1, r4",
        "adds r3, r2, r4",
        "add r4, r3",
        "str r4, [sp, #.Lframe + {weights}]",
        "subs r6, #3",
        "str r6, [sp, #.Lframe + {rows}]",
        "bmi 3f",
        "cbz r7, 4f",
        "ldm r7!, {{r9-r11}}",
        "str r7, [sp, #.Lframe + {bias}]",
        "bx r12",
        // Past the last row, the first stands in.
        "3:",
        "mov r3, r1",
        "adds r6, #1",
        "it mi",
        "movmi r2, r1",
        "cbz r7, 4f",
        "ldr r9, [r7]",
        "it pl",
        "ldrpl r10, [r7, #4]",
        "bx r12",
        "4:",
        "mov r9, r7",
        "mov r10, r7",
        "mov r11, r7",
        "bx r12",
        // The last block.
        "14:",
        "adds r6, #1",
        "it pl",
        "strbpl r10, [r5, #1]",
        "it gt",
        "strbgt r11, [r5, #2]",
        "9:",
        "add sp, #{turns}",
        "pop {{r4-r11, lr}}",
        "add sp, #16",
        "bx lr",
        // The r7 elements after the last whole word.
        "10:",
        "cbz r7, 11f",
        "15:",
        "subs r7, #1",
        "ldrsb r4, [r0, r7]",
        "ldrsb r5, [r1, r7]",
        "ldrsb r6, [r2, r7]",
        "ldrsb r8, [r3, r7]",
        "add r4, lr",
        "smlabb r9, r4, r5, r9",
        "smlabb r10, r4, r6, r10",
        "smlabb r11, r4, r8, r11",
        "bne 15b",
        "b 7b",
        // Requantizes row by row.
        "11:",
        "movs r3, r12",
        "beq 13f",
        "ldr r4, [sp, #.Lframe + {multipliers}]",
        "ldr r7, [sp, #.Lframe + {shifts}]",
        "ldr r8, [sp, #.Lframe + {scale_step}]",
        "mov r12, #3",
        "12:",
        "ldr r1, [r4]",
        "ldr r2, [r7]",
        "ldr r0, [sp, #.Lframe + {start}]",
        "add r0, r9",
        "bl {requantize}",
        "strb r0, [r5], #1",
        "mov r9, r10",
        "mov r10, r11",
        "add r4, r8",
        "add r7, r8",
        "subs r12, #1",
        "it ne",
        "cmnne r12, r6",
        "bne 12b",
        "strd r4, r7, [sp, #.Lframe + {multipliers}]",
        "ldr lr, [sp, #.Lframe + {offset}]",
        "b 16f",
        // The sums are wanted as they are.
        "13:",
        "adds r0, r6, #1",
        "str r9, [r5]",
        "it pl",
        "strpl r10, [r5, #4]",
        "it gt",
        "strgt r11, [r5, #8]",
        "adds r5, #12",
        "16:",
        "cmp r6, #0",
        "bgt 8b",
        "b 9b",
        requantize = sym requantize,
        quad_code_bits = const QUAD_CODE.ilog2(),
        turns = const size_of::<Turns>(),
        tail = const offset_of!(Turns, tail),
        last_turn = const offset_of!(Turns, last_turn),
        entry = const offset_of!(Turns, entry),
        input = const offset_of!(Frame, input),
        weights = const offset_of!(Frame, weights),
        length = const offset_of!(Frame, length),
        rows = const offset_of!(Frame, rows),
        output = const offset_of!(Frame, output),
        bias = const offset_of!(Frame, bias),
        start = const offset_of!(Frame, start),
        offset = const offset_of!(Frame, offset),
        rounding = const offset_of!(Frame, rounding),
        scale = const offset_of!(Frame, scale),
        multipliers = const offset_of!(Frame, multipliers),
        shifts = const offset_of!(Frame, shifts),
        scale_step = const offset_of!(Frame, scale_step),
    )
}

// The kernel stores these in pairs.
const _: () = assert!(offset_of!(Frame, weights) == offset_of!(Frame, input) + 4);
const _: () = assert!(offset_of!(Frame, shifts) == offset_of!(Frame, multipliers) + 4);
