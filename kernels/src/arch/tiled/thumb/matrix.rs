//! The loops of convolutions and linear layers.

use core::arch::naked_asm;
use core::mem::offset_of;

use crate::arch::tiled::PIXELS;
use crate::arch::tiled::packed_arguments::{Product, ROUNDING};

const IS_V7M: u32 = cfg!(arm_v7m) as u32;

/// Stages `count` inputs, which is not 0, from `offset` past each source: 4.75 cycles an input.
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn pack(
    sources: &[*const i8; PIXELS],
    count: usize,
    staged: *mut i32,
    offset: usize,
) {
    naked_asm!(
        "push {{r4-r7, lr}}",
        "ldm r0!, {{r4-r7}}",
        "adds r3, r1",
        ".irp source, r4, r5, r6, r7",
        "adds \\source, r3",
        ".endr",
        // The index rises to 0, from the ends of the sources.
        "negs r1, r1",
        "2:",
        "ldrsb r0, [r4, r1]",
        "ldrsb r3, [r5, r1]",
        "lsls r3, #16",
        "subs r0, r3",
        "stm r2!, {{r0}}",
        "ldrsb r0, [r6, r1]",
        "ldrsb r3, [r7, r1]",
        "lsls r3, #16",
        "subs r0, r3",
        "stm r2!, {{r0}}",
        "adds r1, #1",
        "bne 2b",
        "pop {{r4-r7, pc}}",
    )
}

/// Adds the products in r4 and r5 to the sums.
macro_rules! accumulate {
    () => {
        "add r8, r4
        add r10, r5
        add r4, r12
        add r5, r12
        .if {is_v7m}
        add r9, r9, r4, asr #16
        add r11, r11, r5, asr #16
        .else
        asrs r4, #16
        asrs r5, #16
        add r9, r4
        add r11, r5
        .endif"
    };
}

/// One channel at a time. It takes four weights in a word wherever that is aligned,
/// and otherwise one. Words cost 3.06 cycles a MAC on M0+, and 2.75 on M3.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the staged inputs and the weights |
/// | r2, r3 | a word of weights, and one weight |
/// | r4 to r7 | two inputs of each pair of pixels |
/// | r8, r9 and r10, r11 | `total` and `high` of the first pair and of the second |
/// | r12, lr | the rounding, and the staged input before which a word may start |
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn products(product: &Product) {
    naked_asm!(
        enter!(),
        // A word of weights starts before the last three, and needs them to be neighbours.
        "ldr r1, [r0, #{staged_end}]",
        "subs r1, #3 * 8",
        "ldr r2, [r0, #{weight_step}]",
        "cmp r2, #1",
        "beq 1f",
        "movs r1, #0",
        "1:",
        "mov lr, r1",
        "movs r1, #{rounding} >> 8",
        "lsls r1, #8",
        "mov r12, r1",
        // The product's eight words go to the top of the stack.
        "ldm r0, {{r0-r7}}",
        "push {{r0-r7}}",
        // A channel.
        "2:",
        "ldr r0, [sp, #{staged}]",
        "movs r2, #0",
        "mov r8, r2",
        "mov r9, r2",
        "mov r10, r2",
        "mov r11, r2",
        "3:",
        "lsls r2, r1, #30",
        "bne 5f",
        "cmp r0, lr",
        "bhs 5f",
        "4:",
        "ldm r1!, {{r2}}",
        ".irp half, 0, 16",
        "ldm r0!, {{r4-r7}}",
        ".if {is_v7m}",
        "sbfx r3, r2, #\\half, #8",
        "muls r4, r3",
        "muls r5, r3",
        "sbfx r3, r2, #\\half + 8, #8",
        "mla r4, r6, r3, r4",
        "mla r5, r7, r3, r5",
        ".else",
        "sxtb r3, r2",
        "muls r4, r3",
        "muls r5, r3",
        ".if \\half == 0",
        "asrs r2, #8",
        "sxtb r3, r2",
        "asrs r2, #8",
        ".else",
        "asrs r3, r2, #8",
        ".endif",
        "muls r6, r3",
        "muls r7, r3",
        "adds r4, r6",
        "adds r5, r7",
        ".endif",
        accumulate!(),
        ".endr",
        "cmp r0, lr",
        "blo 4b",
        "ldr r2, [sp, #{staged_end}]",
        "cmp r0, r2",
        "beq 6f",
        // One weight.
        "5:",
        "ldrb r3, [r1]",
        "sxtb r3, r3",
        "ldr r2, [sp, #{weight_step}]",
        "adds r1, r2",
        "ldm r0!, {{r4, r5}}",
        "muls r4, r3",
        "muls r5, r3",
        accumulate!(),
        "ldr r2, [sp, #{staged_end}]",
        "cmp r0, r2",
        "bne 3b",
        // The lower pixel's sum is `total - (high << 16)`, and the upper one's is `-high`.
        "6:",
        "ldr r0, [sp, #{bias}]",
        "ldm r0!, {{r2}}",
        "str r0, [sp, #{bias}]",
        "mov r5, r9",
        "lsls r4, r5, #16",
        "subs r4, r2, r4",
        "add r4, r8",
        "subs r5, r2, r5",
        "mov r7, r11",
        "lsls r6, r7, #16",
        "subs r6, r2, r6",
        "add r6, r10",
        "subs r7, r2, r7",
        "ldr r0, [sp, #{sums}]",
        "stm r0!, {{r4-r7}}",
        "str r0, [sp, #{sums}]",
        "ldr r1, [sp, #{weights}]",
        "ldr r2, [sp, #{channel_step}]",
        "adds r1, r2",
        "str r1, [sp, #{weights}]",
        "ldr r2, [sp, #{sums_end}]",
        "cmp r0, r2",
        "bne 2b",
        "add sp, #{size}",
        leave!(),
        is_v7m = const IS_V7M,
        rounding = const ROUNDING,
        size = const size_of::<Product>(),
        staged = const offset_of!(Product, staged),
        weights = const offset_of!(Product, weights),
        bias = const offset_of!(Product, bias),
        sums = const offset_of!(Product, sums),
        sums_end = const offset_of!(Product, sums_end),
        staged_end = const offset_of!(Product, staged_end),
        channel_step = const offset_of!(Product, channel_step),
        weight_step = const offset_of!(Product, weight_step),
    )
}

// The first channel finds its weights in r1, where `ldm` puts the second word.
const _: () = assert!(offset_of!(Product, weights) == 4 && size_of::<Product>() == 32);

/// Adds to each sum the dot product of its row of `weights` and `input` plus `offset`.
///
/// # Safety
///
/// There is a row for each sum, and the input is not empty.
#[inline(always)]
pub(crate) unsafe fn add_dots(input: &[i8], offset: i32, weights: *const i8, sums: &mut [i32]) {
    let (length, mut end, mut dots) = (input.len(), weights, [0; 4]);
    for sums in sums.chunks_mut(4) {
        // Past the last row, that one stands in.
        let mut next = |row| {
            end = end.wrapping_add(if row < sums.len() { length } else { 0 });
            end
        };
        let ends = [input.as_ptr_range().end, next(0), next(1), next(2), next(3)];
        // SAFETY: `length` bytes lie before each end.
        unsafe { four_dots(&ends, &mut dots, offset, length) };
        sums.iter_mut().zip(&dots).for_each(|(sum, &dot)| *sum = sum.wrapping_add(dot));
    }
}

/// The dot products of an input plus `offset` and four rows, given by their `ends`, in 5.5 cycles a MAC.
///
/// | Registers | Hold |
/// |---|---|
/// | r0 to r4, r5 | the ends, and an index that rises to 0 |
/// | r6, r7, lr | an input, a weight, and with Armv7-M another |
/// | r8 to r11, r12 | the sums and the offset |
#[unsafe(naked)]
unsafe extern "C" fn four_dots(
    ends: &[*const i8; 5],
    dots: &mut [i32; 4],
    offset: i32,
    length: usize,
) {
    naked_asm!(
        enter!(),
        "push {{r0, r1}}",
        "mov r12, r2",
        "negs r5, r3",
        "ldm r0, {{r0-r4}}",
        "movs r6, #0",
        ".irp sum, r8, r9, r10, r11",
        "mov \\sum, r6",
        ".endr",
        "2:",
        "ldrsb r6, [r0, r5]",
        "ldrsb r7, [r1, r5]",
        ".if {is_v7m}",
        "ldrsb lr, [r2, r5]",
        "add r6, r12",
        "mla r8, r7, r6, r8",
        "mla r9, lr, r6, r9",
        "ldrsb r7, [r3, r5]",
        "ldrsb lr, [r4, r5]",
        "mla r10, r7, r6, r10",
        "mla r11, lr, r6, r11",
        ".else",
        "add r6, r12",
        "muls r7, r6",
        "add r8, r7",
        "ldrsb r7, [r2, r5]",
        "muls r7, r6",
        "add r9, r7",
        "ldrsb r7, [r3, r5]",
        "muls r7, r6",
        "add r10, r7",
        "ldrsb r7, [r4, r5]",
        "muls r7, r6",
        "add r11, r7",
        ".endif",
        "adds r5, #1",
        "bne 2b",
        "mov r0, r8",
        "mov r1, r9",
        "mov r2, r10",
        "mov r3, r11",
        "pop {{r4, r5}}",
        "stm r5!, {{r0-r3}}",
        leave!(),
        is_v7m = const IS_V7M,
    )
}
