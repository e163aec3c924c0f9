//! Staged triples of patches times spaced weights.

use core::mem::offset_of;

use crate::arch::dsp::assembly::{check_code_size, naked_asm};

/// The elements in one turn of the loop.
const UNROLL: usize = 16;

/// The bytes of code that an element takes: four short loads and four long multiplications.
const ELEMENT_CODE: usize = 4 * 2 + 4 * 4;

/// Whether loads stand between the multiplications, where a Cortex-M7 has them for free. The loop then
/// multiplies each element while it loads the next, and indexes the triple from one word earlier.
const IS_INTERLEAVED: bool = cfg!(arm_dual_issue);

/// The bytes that a block of four channels has after its weights: its lines, if it has any.
const fn line_bytes(has_lines: bool) -> usize {
    if has_lines { 48 } else { 0 }
}

/// The kernel's arguments, which it copies to its stack. Distances are in bytes. The first five change
/// from one triple to the next.
#[repr(C)]
pub(super) struct Product<const HAS_LINES: bool> {
    /// The first element of the triple.
    patches: *const i32,
    /// The triple, as the first turn indexes it.
    first_turn: *const i32,
    /// The triple at the start of the last turn.
    last_turn: *const i32,
    /// Where the next block's results go.
    output: *mut i8,
    /// Where the last block's do.
    last_block: *mut i8,
    /// What `last_block` is for the last triple.
    end: *mut i8,
    /// The first block, as the end of a block before it would index it.
    weights: *const i32,
    /// What a triple takes of the staged words.
    triple_bytes: usize,
    /// The output channels.
    channels: usize,
    /// From the start of a block's last turn to that of the next block's first.
    advance: usize,
    /// The code that the first turn skips. The kernel adds the loop's address.
    entry: usize,
    /// From the first pixel's outputs to the second's and the third's.
    offsets: [usize; 2],
}

impl<const HAS_LINES: bool> Product<HAS_LINES> {
    /// For `length` elements of the staged `patches`, and the blocks of `weights` that meet them.
    #[inline(always)]
    pub(super) fn new(patches: *const i32, weights: *const i32, length: usize) -> Self {
        // The first element starts the sums, and the loop takes the others.
        let skipped = (length - 1).div_ceil(UNROLL).max(1) * UNROLL - (length - 1);
        let behind = 8 * UNROLL + line_bytes(HAS_LINES);
        let indexed = patches.wrapping_sub(IS_INTERLEAVED.into());
        Self {
            patches,
            first_turn: indexed.wrapping_add(2).wrapping_sub(2 * skipped),
            last_turn: indexed.wrapping_add(2 * length).wrapping_sub(2 * UNROLL),
            output: core::ptr::null_mut(),
            last_block: core::ptr::null_mut(),
            end: core::ptr::null_mut(),
            weights: weights.wrapping_byte_sub(behind),
            triple_bytes: 8 * length,
            channels: 0,
            advance: behind + 8 - 8 * skipped,
            entry: ELEMENT_CODE * skipped,
            offsets: [0; 2],
        }
    }
}

impl Product<true> {
    /// Writes the pixels of so many `triples`, saturated to int8. Each triple's second and third pixel
    /// lie at `offsets`. Where two are the same, the earlier pixel stays.
    ///
    /// # Safety
    ///
    /// - There are at least four channels, and the weights have all their blocks, with lines.
    /// - The triples are staged, and there is at least one.
    /// - Each has the room of three pixels at `output`. The last needs only what `offsets` reach.
    #[inline(always)]
    pub(super) unsafe fn write(
        &mut self,
        (output, channels): (*mut i8, usize),
        offsets: [usize; 2],
        triples: usize,
    ) {
        self.last_block = output.wrapping_add(channels - 4);
        self.end = self.last_block.wrapping_add(3 * channels * (triples - 1));
        (self.output, self.channels, self.offsets) = (output, channels, offsets);
        // SAFETY: the caller vouches for all that the kernel touches.
        unsafe { multiply(self) }
    }
}

impl Product<false> {
    /// Adds the products of one triple to `sums`, which has those of three pixels for each channel.
    ///
    /// # Safety
    ///
    /// The triple is staged. `sums` is not empty, and the weights have a block for each of its items.
    #[inline(always)]
    pub(super) unsafe fn add_to(mut self, sums: &mut [[[i32; 3]; 4]]) {
        self.output = sums.as_mut_ptr().cast();
        self.last_block = sums.as_mut_ptr().wrapping_add(sums.len() - 1).cast();
        self.end = self.last_block;
        // SAFETY: the caller vouches for all that the kernel touches.
        unsafe { multiply(&self) }
    }
}

/// Three pixels by four channels. An element takes 10 cycles for 12 MACs, a further turn 8, and a block
/// 114 more with lines, or 85 without. Interleaved on a Cortex-M7, an element takes 4.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the triple and the weights |
/// | r2, r3 and r4, r5 | an element's two operands, and its weights for two pairs of channels |
/// | r6 to r9 | the two sums of the first pair |
/// | r10 to lr | those of the second |
#[unsafe(naked)]
unsafe extern "C" fn multiply<const HAS_LINES: bool>(product: &Product<HAS_LINES>) {
    naked_asm!(
        // After the loop, long instructions stay on word boundaries, so that none waits to be fetched.
        // Leaves each sum in the top 21 bits of a register, with zeros below. The first channel's are
        // in `pc_`, r4 and `rc`, and the second's in r5, `qd` and `rd`.
        ".macro take_apart pc_, qd, rc, rd",
        "lsl r4, \\rc, #10",
        // The carry is the low lane's sign, which it has borrowed from the middle one.
        "lsrs.w r5, \\pc_, #22",
        "adc r5, r5, \\qd, lsl #10",
        "rsb r5, r4, r5, lsl #11",
        "lsl \\pc_, \\pc_, #10",
        // Without `q c`, the middle lane is too small to move the top one, once that is rounded.
        "sub \\qd, \\qd, r4, asr #21",
        "add \\qd, \\qd, #0x400",
        "bfc \\qd, #0, #11",
        "lsrs \\rc, \\rc, #22",
        "adc \\rc, \\rc, \\rd, lsl #10",
        "rsb \\rc, \\qd, \\rc, lsl #11",
        "sub \\rd, \\rd, \\qd, asr #21",
        "add \\rd, \\rd, #0x400",
        "bfc \\rd, #0, #11",
        ".endm",
        ".macro load_line channel, slope, intercept, shift",
        "ldr \\slope, [r1, #8 * {unroll} + 12 * \\channel]",
        "ldr \\intercept, [r1, #8 * {unroll} + 12 * \\channel + 4]",
        "ldr \\shift, [r1, #8 * {unroll} + 12 * \\channel + 8]",
        ".endm",
        // `Line::apply`, saturated.
        ".macro apply_line slope, intercept, shift, sums:vararg",
        ".irp sum, \\sums",
        "smmla \\sum, \\sum, \\slope, \\intercept",
        ".endr",
        ".irp sum, \\sums",
        "asrs.w \\sum, \\sum, \\shift",
        ".endr",
        ".irp sum, \\sums",
        "ssat \\sum, #8, \\sum",
        ".endr",
        ".endm",
        ".macro store channel, p, q, r",
        "strb.w \\r, [r3, #\\channel]",
        "strb.w \\q, [r2, #\\channel]",
        "strb.w \\p, [r0, #\\channel]",
        ".endm",
        ".macro add_two at, first, second",
        "ldr r2, [r0, #\\at]",
        "ldr r3, [r0, #\\at + 4]",
        "add r2, r2, \\first, asr #11",
        "add r3, r3, \\second, asr #11",
        "str r2, [r0, #\\at]",
        "str r3, [r0, #\\at + 4]",
        ".endm",
        ".macro multiply_element operation",
        "\\operation r6, r7, r2, r4",
        "\\operation r8, r9, r3, r4",
        "\\operation r10, r11, r2, r5",
        "\\operation r12, lr, r3, r5",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r12}}",
        "adr lr, 3f + 1",
        "add r10, lr",
        "push {{r0-r12}}",
        "mov r1, r6",
        "b 4f",
        ".p2align 2",
        "2:",
        "adds r0, #8 * {unroll}",
        "adds r1, #8 * {unroll}",
        "3:",
        ".set .Lelement, 0",
        ".rept {unroll}",
        ".if {is_interleaved}",
        "ldr.n r3, [r0, #8 * .Lelement]",
        "smlal r6, r7, r2, r4",
        "smlal r10, r11, r2, r5",
        "ldr.n r2, [r0, #8 * .Lelement + 4]",
        "smlal r8, r9, r3, r4",
        "ldr.n r4, [r1, #8 * .Lelement]",
        "smlal r12, lr, r3, r5",
        "ldr.n r5, [r1, #8 * .Lelement + 4]",
        ".else",
        // Loads pipeline only within one memory.
        "ldr.n r4, [r1, #8 * .Lelement]",
        "ldr.n r5, [r1, #8 * .Lelement + 4]",
        "ldr.n r2, [r0, #8 * .Lelement]",
        "ldr.n r3, [r0, #8 * .Lelement + 4]",
        "multiply_element smlal",
        ".endif",
        ".set .Lelement, .Lelement + 1",
        check_code_size!("3b", "{element_code} * .Lelement"),
        ".endr",
        "ldr r3, [sp, #{last_turn}]",
        "cmp r0, r3",
        "bne 2b",
        ".if {is_interleaved}",
        "ldr r3, [r0, #8 * {unroll}]",
        "multiply_element smlal",
        ".endif",
        "take_apart r6, r7, r8, r9",
        ".if {has_lines}",
        "load_line 0, r0, r2, r3",
        "apply_line r0, r2, r3, r6, r4, r8",
        "load_line 1, r0, r2, r3",
        "apply_line r0, r2, r3, r5, r7, r9",
        "ldr.w r0, [sp, #{output}]",
        "ldr r2, [sp, #{offsets}]",
        "ldr r3, [sp, #{offsets} + 4]",
        "add r3, r0",
        "add r2, r0",
        "store 0, r6, r4, r8",
        "store 1, r5, r7, r9",
        "load_line 2, r6, r7, r8",
        "ldr r9, [sp, #{last_block}]",
        "take_apart r10, r11, r12, lr",
        "apply_line r6, r7, r8, r10, r4, r12",
        "store 2, r10, r4, r12",
        "load_line 3, r6, r7, r8",
        "apply_line r6, r7, r8, r5, r11, lr",
        "store 3, r5, r11, lr",
        ".else",
        "ldr r0, [sp, #{output}]",
        "add_two 0, r6, r4",
        "add_two 8, r8, r5",
        "add_two 16, r7, r9",
        "ldr r9, [sp, #{last_block}]",
        "take_apart r10, r11, r12, lr",
        "add_two 24, r10, r4",
        "add_two 32, r12, r5",
        "add_two 40, r11, lr",
        ".endif",
        "adds r0, #{block_bytes}",
        "subs r2, r0, r9",
        "bhi 5f",
        "6:",
        "str r0, [sp, #{output}]",
        "4:",
        "ldr r4, [r1, #8 * {unroll} + {line_bytes}]",
        "ldr r5, [r1, #8 * {unroll} + {line_bytes} + 4]",
        "ldr r0, [sp, #{patches}]",
        "ldr r6, [sp, #{advance}]",
        "ldr r2, [r0]",
        "ldr r3, [r0, #4]",
        "ldr r0, [sp, #{first_turn}]",
        "add r1, r6",
        ".if {is_interleaved}",
        ".irp sum, r6, r7, r8, r9, r10, r11, r12, lr",
        "mov \\sum, #0",
        ".endr",
        ".else",
        "multiply_element smull",
        ".endif",
        "ldr pc, [sp, #{entry}]",
        // Either the last block is done, or it overlaps the one before.
        "5:",
        "mov r0, r9",
        "cmp r2, #{block_bytes}",
        "bne 6b",
        "ldr r2, [sp, #{end}]",
        "ldr r3, [sp, #{patches}]",
        "ldr r4, [sp, #{first_turn}]",
        "ldr r5, [sp, #{last_turn}]",
        "ldr r6, [sp, #{triple_bytes}]",
        "ldr r7, [sp, #{channels}]",
        "ldr r1, [sp, #{weights}]",
        "cmp r2, r9",
        "beq 7f",
        "add r3, r6",
        "add r4, r6",
        "add r5, r6",
        "add r0, r9, r7, lsl #1",
        "add r7, r0",
        "adds r0, #4",
        "str r3, [sp, #{patches}]",
        "str r4, [sp, #{first_turn}]",
        "str r5, [sp, #{last_turn}]",
        "str r7, [sp, #{last_block}]",
        "b 6b",
        "7:",
        "add sp, #{size}",
        "pop {{r4-r11, pc}}",
        ".irp name, take_apart, load_line, apply_line, store, add_two, multiply_element",
        ".purgem \\name",
        ".endr",
        is_interleaved = const IS_INTERLEAVED as u8,
        has_lines = const HAS_LINES as u8,
        line_bytes = const line_bytes(HAS_LINES),
        block_bytes = const if HAS_LINES { 4 } else { 48 },
        unroll = const UNROLL,
        element_code = const ELEMENT_CODE,
        size = const size_of::<Product<HAS_LINES>>(),
        patches = const offset_of!(Product<HAS_LINES>, patches),
        first_turn = const offset_of!(Product<HAS_LINES>, first_turn),
        last_turn = const offset_of!(Product<HAS_LINES>, last_turn),
        output = const offset_of!(Product<HAS_LINES>, output),
        last_block = const offset_of!(Product<HAS_LINES>, last_block),
        end = const offset_of!(Product<HAS_LINES>, end),
        weights = const offset_of!(Product<HAS_LINES>, weights),
        triple_bytes = const offset_of!(Product<HAS_LINES>, triple_bytes),
        channels = const offset_of!(Product<HAS_LINES>, channels),
        advance = const offset_of!(Product<HAS_LINES>, advance),
        entry = const offset_of!(Product<HAS_LINES>, entry),
        offsets = const offset_of!(Product<HAS_LINES>, offsets),
    )
}

// The kernel loads its arguments into r0 to r12, and finds these two there.
const _: () = assert!(size_of::<Product<true>>() == 52);
const _: () = assert!(offset_of!(Product<true>, weights) == 24);
const _: () = assert!(offset_of!(Product<true>, entry) == 40);
