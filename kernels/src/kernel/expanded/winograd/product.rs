//! Four transformed tiles times Winograd's weights, and the transform back to outputs.

use core::mem::offset_of;

use crate::arch::dsp::assembly::{check_code_size, naked_asm};
use crate::kernel::expanded::scratch::STEP_WORDS;
use crate::layer::Filter;

/// The steps in one turn of the loop. A step is two input channels.
const UNROLL: usize = 8;

/// The bytes of code that a step takes: two short loads and twelve long instructions.
const STEP_CODE: usize = 2 * 2 + 12 * 4;

/// The four output pixels of a tile, row by row. Where two are the same, the earlier one stays.
pub(super) type Pixels = [*mut i8; 4];

/// The kernel's constants, which it copies to its stack. Distances are in bytes.
#[repr(C)]
pub(super) struct Product {
    /// The code that the first turn skips. The kernel adds the loop's address.
    entry: usize,
    /// The next pair of channels, as its first turn indexes it.
    weights: *const i32,
    /// The first of the 16 values, as the first turn indexes it.
    first_turn: *const i32,
    /// The same at the start of the last turn.
    last_turn: *mut i32,
    /// From the start of one product's last turn to that of the next one's first: in the inputs, and
    /// in the weights.
    advances: [usize; 2],
    bias: *const i32,
    multipliers: *const i32,
    shifts: *const i32,
    /// Twice the zero point, plus one.
    rounding: i32,
    channels: usize,
}

impl Product {
    /// For so many `steps` of `transformed` inputs, which are followed by room for two more.
    #[inline(always)]
    pub(super) fn new(
        filter: &Filter,
        weights: &[i32],
        transformed: *mut i32,
        steps: usize,
    ) -> Self {
        let skipped = steps.wrapping_neg() % UNROLL;
        Self {
            entry: STEP_CODE * skipped,
            weights: weights.as_ptr().wrapping_sub(2 * skipped),
            first_turn: transformed.wrapping_sub(STEP_WORDS * skipped),
            last_turn: transformed
                .wrapping_add(STEP_WORDS * steps)
                .wrapping_sub(STEP_WORDS * UNROLL),
            advances: [
                16usize.wrapping_sub(4 * STEP_WORDS * (steps + skipped - UNROLL)),
                8 * (UNROLL - skipped),
            ],
            bias: filter.bias.unwrap_or_default().as_ptr(),
            multipliers: filter.multipliers.as_ptr(),
            shifts: filter.shifts.as_ptr(),
            rounding: 2 * i32::from(filter.output.zero_point) + 1,
            channels: filter.shifts.len(),
        }
    }

    /// Writes the pixels of one to four `tiles`, saturated to int8.
    ///
    /// # Safety
    ///
    /// - There are steps and channels. Each channel has a bias and a scale, and each pair all its weights.
    /// - The transformed inputs can be read, and the two steps after them written.
    /// - There are one to four tiles, and each pointer is to a pixel that has these channels.
    #[inline(always)]
    pub(super) unsafe fn run(&self, tiles: &[Pixels]) {
        let tiles = tiles.as_ptr_range();
        // SAFETY: the caller vouches for all that the kernel touches.
        unsafe { multiply(self, tiles.start, tiles.end) }
    }
}

/// Four tiles by two channels. A step takes 16 cycles for 16 products, a further turn 8, and each of
/// the 16 products 22 more. The transform back takes 83 for a tile of one channel, requantized.
///
/// The sums run on from one product to the next, and are stored after each. Differences of those running
/// sums give the outputs in fewer additions than the products themselves would.
///
/// | Registers | Hold in the product | Hold in the transform |
/// |---|---|---|
/// | r0, r1 | the inputs and the weights | a tile's running sums, and its pixels |
/// | r2, r3, r4 | two channels' weights, and one tile's inputs | the channel, its multiplier and its shift |
/// | r5 | another tile's inputs | sums |
/// | r6 to r9, r10 to lr | the sums of each channel | sums |
///
/// After the constants, the stack holds the channel, the tiles' start and end, and the channel's bias.
#[unsafe(naked)]
unsafe extern "C" fn multiply(product: &Product, tiles: *const Pixels, end: *const Pixels) {
    naked_asm!(
        ".macro load_sums first, sums:vararg",
        ".set .Lat, 16 * \\first",
        ".irp sum, \\sums",
        "ldr \\sum, [r0, #.Lat]",
        ".set .Lat, .Lat + 16",
        ".endr",
        ".endm",
        "push {{r0-r11, lr}}",
        "ldm r0, {{r0-r10}}",
        "adr r11, 3f + 1",
        "add r0, r11",
        "push {{r0-r10}}",
        "movs r2, #0",
        // A pair of channels.
        "4:",
        "str r2, [sp, #{size}]",
        "ldr r0, [sp, #{first_turn}]",
        "ldr r1, [sp, #{weights}]",
        "ldr r5, [sp, #{entry}]",
        "movs r6, #0",
        ".irp sum, r7, r8, r9, r10, r11, r12, lr",
        "mov \\sum, r6",
        ".endr",
        "bx r5",
        ".p2align 2",
        "2:",
        "add.w r0, r0, #256 * {unroll}",
        "add.w r1, r1, #8 * {unroll}",
        "3:",
        ".set .Lstep, 0",
        ".rept {unroll}",
        "ldr.w r4, [r0, #256 * .Lstep]",
        "ldr.n r2, [r1, #8 * .Lstep]",
        "ldr.n r3, [r1, #8 * .Lstep + 4]",
        "ldr.w r5, [r0, #256 * .Lstep + 4]",
        "smlad r6, r4, r2, r6",
        "smlad r10, r4, r3, r10",
        // A Cortex-M7 has a load beside a multiplication for free. Other cores want their loads together.
        ".if {is_interleaved}",
        "ldr.w r4, [r0, #256 * .Lstep + 8]",
        ".endif",
        "smlad r7, r5, r2, r7",
        "smlad r11, r5, r3, r11",
        ".if {is_interleaved} == 0",
        "ldr.w r4, [r0, #256 * .Lstep + 8]",
        ".endif",
        "ldr.w r5, [r0, #256 * .Lstep + 12]",
        "smlad r8, r4, r2, r8",
        "smlad r12, r4, r3, r12",
        "smlad r9, r5, r2, r9",
        "smlad lr, r5, r3, lr",
        ".set .Lstep, .Lstep + 1",
        check_code_size!("3b", "{step_code} * .Lstep"),
        ".endr",
        "ldr r2, [sp, #{last_turn}]",
        "subs r2, r0, r2",
        "bmi 2b",
        ".set .Lat, 256 * {unroll}",
        ".irp sum, r6, r7, r8, r9",
        "str \\sum, [r0, #.Lat]",
        ".set .Lat, .Lat + 4",
        ".endr",
        ".irp sum, r10, r11, r12, lr",
        "str \\sum, [r0, #.Lat + 240]",
        ".set .Lat, .Lat + 4",
        ".endr",
        "ldr r3, [sp, #{advances}]",
        "ldr r4, [sp, #{advances} + 4]",
        "ldr r5, [sp, #{entry}]",
        "add r0, r3",
        "add r1, r4",
        "cmp r2, #15 * 16",
        "beq 5f",
        "bx r5",
        "5:",
        "str r1, [sp, #{weights}]",
        "ldr r2, [sp, #{size}]",
        // A channel.
        "6:",
        "ldr r3, [sp, #{multipliers}]",
        "ldr r4, [sp, #{shifts}]",
        "ldr r5, [sp, #{bias}]",
        "ldr r0, [sp, #{last_turn}]",
        "ldr r1, [sp, #{size} + 4]",
        "ldr r3, [r3, r2, lsl #2]",
        "ldr r4, [r4, r2, lsl #2]",
        "ldr r5, [r5, r2, lsl #2]",
        "and r6, r2, #1",
        "adds r6, #{unroll}",
        "add r0, r0, r6, lsl #8",
        "lsls r3, r3, #1",
        "mvns r4, r4",
        "str r5, [sp, #{size} + 12]",
        // A tile. With the running sums s0 to s3 of a row, and s before them, the row gives `s2 - s`
        // and `s0 + s3 - 2 * s1`. The four outputs end up in r7, r5, r11 and r9.
        "7:",
        "load_sums 0, r5, r6, r7, r8, r9, r10, r11, r12",
        "add r5, r8",
        "sub r5, r5, r6, lsl #1",
        "sub r11, r11, r8",
        "add r9, r12",
        "sub r9, r9, r10, lsl #1",
        "add r7, r11",
        "add r5, r9",
        "load_sums 8, r6, r8, r10, lr",
        "sub r10, r10, r12",
        "add r6, lr",
        "sub r6, r6, r8, lsl #1",
        "add r7, r10",
        "add r5, r6",
        "sub r11, r10, r11",
        "sub r9, r6, r9",
        "sub r11, r11, lr",
        "load_sums 12, r6, r8, r10, r12",
        "ldr lr, [sp, #{size} + 12]",
        "add r11, r10",
        "add r9, r6",
        "add r9, r12",
        "sub r9, r9, r8, lsl #1",
        "ldr r8, [sp, #{rounding}]",
        // `Requantizer::apply`, on a quarter of each.
        ".irp sum, r7, r5, r11, r9",
        "add \\sum, lr, \\sum, asr #2",
        "smmlar r6, \\sum, r3, \\sum",
        "add r6, r6, \\sum, asr #31",
        "asrs r6, r4",
        "add r6, r8",
        "ssat \\sum, #8, r6, asr #1",
        ".endr",
        "ldm r1!, {{r6, r8, r10, r12}}",
        "strb r9, [r12, r2]",
        "strb r11, [r10, r2]",
        "strb r5, [r8, r2]",
        "strb r7, [r6, r2]",
        "ldr r6, [sp, #{size} + 8]",
        "adds r0, #4",
        "cmp r1, r6",
        "bne 7b",
        "ldr r3, [sp, #{channels}]",
        "adds r2, #1",
        "cmp r2, r3",
        "beq 8f",
        "lsls r3, r2, #31",
        "bne 6b",
        "b 4b",
        "8:",
        "add sp, #{size} + 16",
        "pop {{r4-r11, pc}}",
        ".purgem load_sums",
        is_interleaved = const cfg!(arm_dual_issue) as u8,
        unroll = const UNROLL,
        step_code = const STEP_CODE,
        size = const size_of::<Product>(),
        entry = const offset_of!(Product, entry),
        weights = const offset_of!(Product, weights),
        first_turn = const offset_of!(Product, first_turn),
        last_turn = const offset_of!(Product, last_turn),
        advances = const offset_of!(Product, advances),
        bias = const offset_of!(Product, bias),
        multipliers = const offset_of!(Product, multipliers),
        shifts = const offset_of!(Product, shifts),
        rounding = const offset_of!(Product, rounding),
        channels = const offset_of!(Product, channels),
    )
}

// The kernel loads its constants into r0 to r10, finds the entry there, and has a step's size built in.
const _: () = assert!(size_of::<Product>() == 44 && offset_of!(Product, entry) == 0);
const _: () = assert!(4 * STEP_WORDS == 256);
