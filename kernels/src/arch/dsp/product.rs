//! Three widened patches times weights as the file stores them.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::ops::Range;
use core::ptr;

use super::assembly::{check_code_size, naked_asm};
use super::requantize::requantize;
use crate::arguments::im2col::{Columns, Tile};
use crate::requantizer::Requantizer;

/// The quads in one turn of the loop.
const UNROLL: usize = 8;

/// The first quads of a turn load their patches by 16-bit instructions, which reach only so far.
const NEAR_QUADS: usize = 5;

/// The bytes of code that one of those takes, and that each later one takes.
const QUAD_CODE: [usize; 2] = if cfg!(arm_dual_issue) { [80, 92] } else { [82, 94] };

/// The product of three patches and a tile: the kernel's constants, which it copies to its stack. Arrays
/// are indexed from their last elements.
#[repr(C)]
pub(crate) struct Product<'a> {
    /// Minus four times the channels after the block's first.
    index: isize,
    weights: *const i8,
    multipliers: *const i32,
    shifts: *const i32,
    /// As `rounding` if every scale is regular, and otherwise 0.
    regular_rounding: i32,
    /// Twice the zero point, plus one.
    rounding: i32,
    /// Null if there is none.
    bias: *const i32,
    /// The bytes of a row of weights, and those of them that the first turn skips.
    row: usize,
    skipped: usize,
    /// The bytes from an output pixel to the next.
    step: usize,
    /// The bytes of code that the first turn skips. On the stack, it is where that turn starts.
    entry: usize,
    tile: PhantomData<&'a Tile<'a>>,
}

/// The kernel's stack, below the saved registers.
#[repr(C)]
struct Frame<'a> {
    product: Product<'a>,
    /// The first pixel's last output.
    output: *mut i8,
    /// Where the columns would start if the first turn skipped nothing, and where they end.
    columns: *const i32,
    columns_end: *const i32,
}

impl<'a> Product<'a> {
    /// For output pixels that are `step` apart. It takes any tile.
    #[inline(always)]
    pub(crate) fn new(tile: &'a Tile, step: usize) -> Option<Self> {
        let last = tile.channels - 1;
        let rounding = 2 * i32::from(tile.output.zero_point) + 1;
        let is_regular = Requantizer::covers_all(tile.multipliers, tile.shifts);
        let (skipped, [near, far]) = ((tile.depth / 4).wrapping_neg() % UNROLL, QUAD_CODE);
        Some(Self {
            index: -4 * last as isize,
            weights: tile.weights.as_ptr(),
            multipliers: tile.multipliers.as_ptr().wrapping_add(last),
            shifts: tile.shifts.as_ptr().wrapping_add(last),
            regular_rounding: if is_regular { rounding } else { 0 },
            rounding,
            bias: tile.bias.map_or(ptr::null(), |bias| bias.as_ptr().wrapping_add(last)),
            row: tile.depth,
            skipped: 4 * skipped,
            step,
            entry: skipped * near + skipped.saturating_sub(NEAR_QUADS) * (far - near),
            tile: PhantomData,
        })
    }

    /// Computes three pixels.
    ///
    /// # Safety
    ///
    /// The columns are as long as the tile's rows, and `output` has the tile's channels of three pixels.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, columns: &Columns, output: *mut i8) {
        let Range { start, end } = columns.as_ptr_range();
        let start = start.wrapping_byte_sub(6 * self.skipped);
        let (start, end) = (start.cast(), end.cast());
        // SAFETY: the tile has at least one quad, and an element or a row for each channel. The caller
        // vouches for the rest.
        unsafe {
            match self.index {
                0 => self.run_single(output, start, end),
                index => multiply(self, output.offset(-index >> 2), start, end),
            }
        }
    }

    /// Computes a tile's only channel as both of a block's.
    ///
    /// # Safety
    ///
    /// As for [`multiply`], but for the number of channels.
    #[inline(never)]
    unsafe fn run_single(&self, output: *mut i8, columns: *const i32, columns_end: *const i32) {
        // SAFETY: each array has the one channel, and each copy has both.
        unsafe {
            let (multipliers, shifts) = ([*self.multipliers; 2], [*self.shifts; 2]);
            let (bias, mut pairs) = ([self.bias.as_ref().map_or(0, |&it| it); 2], [0; 6]);
            let twice = Self {
                index: -4,
                multipliers: multipliers.as_ptr().add(1),
                shifts: shifts.as_ptr().add(1),
                bias: bias.as_ptr().add(1),
                row: 0,
                step: 2,
                ..*self
            };
            multiply(&twice, pairs.as_mut_ptr().add(1), columns, columns_end);
            (*output, *output.add(self.step), *output.add(2 * self.step)) =
                (pairs[0], pairs[2], pairs[4]);
        }
    }
}

/// [`Requantizer::apply`] on three sums, with their multiplier in r5, their shift in r6 and the rounding in r4.
macro_rules! rescale {
    ($($sum:literal),*) => {
        concat!(
            "lsls r5, r5, #1\n",
            "mvns r6, r6\n",
            $(
                "smmlar r7, ", $sum, ", r5, ", $sum, "\n",
                "add r7, r7, ", $sum, ", asr #31\n",
                "asrs r7, r6\n",
                "add r7, r4\n",
                "ssat ", $sum, ", #8, r7, asr #1\n",
            )*
        )
    };
}

/// Four elements of each patch and of each row. Loading the second row's word again frees a register, so
/// that the loads are two runs.
#[cfg(not(arm_dual_issue))]
macro_rules! quad {
    () => {
        "ldr.n r4, [r2, #4 * \\quad]
        ldr.n r3, [r1, #4 * \\quad]
        ldr\\width r5, [r0, #24 * \\quad]
        ldr\\width r6, [r0, #24 * \\quad + 8]
        ldr\\width r7, [r0, #24 * \\quad + 16]
        sxtb16 r4, r4
        smlad r11, r5, r4, r11
        smlad r12, r6, r4, r12
        smlad lr, r7, r4, lr
        sxtb16 r4, r3
        smlad r8, r5, r4, r8
        smlad r9, r6, r4, r9
        smlad r10, r7, r4, r10
        ldr.n r4, [r2, #4 * \\quad]
        ldr\\width r5, [r0, #24 * \\quad + 4]
        ldr\\width r6, [r0, #24 * \\quad + 12]
        ldr\\width r7, [r0, #24 * \\quad + 20]
        sxtb16 r3, r3, ror #8
        sxtb16 r4, r4, ror #8
        smlad r8, r5, r3, r8
        smlad r9, r6, r3, r9
        smlad r10, r7, r3, r10
        smlad r11, r5, r4, r11
        smlad r12, r6, r4, r12
        smlad lr, r7, r4, lr"
    };
}

/// The same for a core that pairs a load with a multiplication.
#[cfg(arm_dual_issue)]
macro_rules! quad {
    () => {
        "ldr.n r3, [r1, #4 * \\quad]
        ldr.n r4, [r2, #4 * \\quad]
        ldr\\width r7, [r0, #24 * \\quad]
        sxtb16 r5, r3
        sxtb16 r6, r4
        smlad r8, r7, r5, r8
        smlad r11, r7, r6, r11
        ldr\\width r7, [r0, #24 * \\quad + 8]
        smlad r9, r7, r5, r9
        smlad r12, r7, r6, r12
        ldr\\width r7, [r0, #24 * \\quad + 16]
        smlad r10, r7, r5, r10
        smlad lr, r7, r6, lr
        ldr\\width r5, [r0, #24 * \\quad + 4]
        ldr\\width r6, [r0, #24 * \\quad + 12]
        ldr\\width r7, [r0, #24 * \\quad + 20]
        sxtb16 r3, r3, ror #8
        sxtb16 r4, r4, ror #8
        smlad r8, r5, r3, r8
        smlad r11, r5, r4, r11
        smlad r9, r6, r3, r9
        smlad r12, r6, r4, r12
        smlad r10, r7, r3, r10
        smlad lr, r7, r4, lr"
    };
}

/// Three pixels by two channels. Four elements take 27 cycles for 24 MACs, and the loop adds 9 in
/// 32: 1.17 cycles a MAC. An output then takes 13, with its share of the block's set-up.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2 | the columns and two rows of weights |
/// | r3 to r7 | weights and patch elements |
/// | r8, r9, r10 and r11, r12, lr | the sums of the first channel and of the second |
///
/// # Safety
///
/// The product has at least two channels. The other arguments are the fields of [`Frame`] with their names.
#[unsafe(naked)]
unsafe extern "C" fn multiply(
    product: &Product,
    output: *mut i8,
    columns: *const i32,
    columns_end: *const i32,
) {
    naked_asm!(
        ".macro multiply_quad quad, width",
        quad!(),
        ".endm",
        "push {{r1-r11, lr}}",
        "ldm r0, {{r0, r2-r11}}",
        "adr r1, 6f + 1",
        "add r11, r1",
        "push {{r0, r2-r11}}",
        "mov r3, r7",
        "mov r4, r8",
        "mov r5, r9",
        "mov r6, r11",
        "b 8f",
        // The loop can be entered at any quad.
        ".p2align 2",
        "6:",
        ".irp quad, 0,1,2,3,4",
        "multiply_quad \\quad, .n",
        check_code_size!("6b", "{near_code} * (\\quad + 1)"),
        ".endr",
        ".irp quad, 5,6,7",
        "multiply_quad \\quad, .w",
        check_code_size!("6b", "{near_code} * {near} + {far_code} * (\\quad + 1 - {near})"),
        ".endr",
        "ldr r7, [sp, #{columns_end}]",
        "adds r0, #24 * {unroll}",
        "adds r1, #4 * {unroll}",
        "adds r2, #4 * {unroll}",
        "cmp r0, r7",
        "bne 6b",
        "ldr r0, [sp, #{index}]",
        "ldr r1, [sp, #{multipliers}]",
        "ldr r3, [sp, #{shifts}]",
        "ldr r4, [sp, #{regular_rounding}]",
        "ldr r5, [r1, r0]",
        "ldr r6, [r3, r0]",
        "cmp r4, #0",
        "beq 12f",
        "adds r0, #4",
        rescale!("r8", "r9", "r10"),
        "ldr r5, [r1, r0]",
        "ldr r6, [r3, r0]",
        "ldr r1, [sp, #{output}]",
        "ldr r3, [sp, #{step}]",
        "add r1, r1, r0, asr #2",
        rescale!("r11", "r12", "lr"),
        "7:",
        "adds r0, #4",
        "strb lr, [r1, r3, lsl #1]",
        "strb r12, [r1, r3]",
        "strb r11, [r1], #-1",
        "strb r10, [r1, r3, lsl #1]",
        "strb r9, [r1, r3]",
        "strb r8, [r1]",
        "str r0, [sp, #{index}]",
        "ldr r3, [sp, #{bias}]",
        "ldr r4, [sp, #{row}]",
        "ldr r5, [sp, #{skipped}]",
        "ldr r6, [sp, #{entry}]",
        "bpl 10f",
        // Starts a block, with the index in r0, the first row in r2, and those four in r3 to r6.
        "8:",
        "subs r1, r2, r5",
        "adds r2, r1, r4",
        "cbz r3, 11f",
        "add r3, r0",
        "ldr r8, [r3]",
        "ldr r11, [r3, #4]",
        "9:",
        "ldr r0, [sp, #{columns}]",
        "mov r9, r8",
        "mov r10, r8",
        "mov r12, r11",
        "mov lr, r11",
        "bx r6",
        // An odd last channel shares a block with the one before it, which is computed again.
        "10:",
        "sub r2, r4",
        "mvn r0, #3",
        "str r0, [sp, #{index}]",
        "beq 8b",
        "add sp, #{frame}",
        "pop {{r4-r11, pc}}",
        "11:",
        "mov r8, r3",
        "mov r11, r3",
        "b 9b",
        // Requantizes by scales that are not regular, with the sums on the stack.
        "12:",
        "adds r5, r1, r0",
        "adds r6, r3, r0",
        "adds r4, r0, #4",
        "ldr r3, [sp, #{rounding}]",
        "push {{r2, r8-r12, lr}}",
        "add r7, sp, #4",
        "add r9, sp, #28",
        "13:",
        "ldr r10, [r5], #4",
        "ldr r11, [r6], #4",
        "add r8, r7, #12",
        "14:",
        "ldr r0, [r7]",
        "mov r1, r10",
        "mov r2, r11",
        "bl {requantize}",
        "stm r7!, {{r0}}",
        "cmp r7, r8",
        "bne 14b",
        "cmp r7, r9",
        "bne 13b",
        "pop {{r2, r8-r12, lr}}",
        "mov r0, r4",
        "ldr r1, [sp, #{output}]",
        "ldr r3, [sp, #{step}]",
        "add r1, r1, r0, asr #2",
        "b 7b",
        ".purgem multiply_quad",
        requantize = sym requantize,
        unroll = const UNROLL,
        near = const NEAR_QUADS,
        near_code = const QUAD_CODE[0],
        far_code = const QUAD_CODE[1],
        frame = const size_of::<Frame>(),
        index = const offset_of!(Frame, product.index),
        multipliers = const offset_of!(Frame, product.multipliers),
        shifts = const offset_of!(Frame, product.shifts),
        regular_rounding = const offset_of!(Frame, product.regular_rounding),
        rounding = const offset_of!(Frame, product.rounding),
        bias = const offset_of!(Frame, product.bias),
        row = const offset_of!(Frame, product.row),
        skipped = const offset_of!(Frame, product.skipped),
        step = const offset_of!(Frame, product.step),
        entry = const offset_of!(Frame, product.entry),
        output = const offset_of!(Frame, output),
        columns = const offset_of!(Frame, columns),
        columns_end = const offset_of!(Frame, columns_end),
    )
}

// The kernel copies a product through eleven registers, and relies on the order of its fields.
const _: () = assert!(size_of::<Product>() == 44 && offset_of!(Product, entry) == 40);
