//! Three widened patches times packed weights.

use crate::quantized::Part;

/// The words in one turn of the loop, for blocks of two channels and for one of one.
const fn unroll(lanes: usize) -> usize {
    if lanes == 2 { 32 } else { 8 }
}

/// A kernel's constants, in the order of its registers. Distances are in bytes.
#[repr(C)]
struct Frame {
    /// The first block, less what lies between the start of a last turn and the block after it.
    weights: *const i32,
    /// The patches, less what the first turn skips.
    patches: *const i32,
    /// From the start of a last turn to that of the next block's first.
    advance: usize,
    /// The code that the first turn skips.
    entry: usize,
    /// The patches at the start of the last turn.
    last: *const i32,
    /// Outputs are indexed from their ends.
    minus_channels: isize,
}

impl Frame {
    #[inline(always)]
    fn new<const LANES: usize>(
        blocks: *const i32,
        patches: *const i32,
        steps: usize,
        channels: usize,
    ) -> Self {
        let (turn, skipped) = (unroll(LANES), steps.wrapping_neg() % unroll(LANES));
        Self {
            weights: blocks.wrapping_sub(LANES * (turn + 3)),
            patches: patches.wrapping_sub(3 * skipped),
            advance: 4 * LANES * (turn + 4 - skipped),
            entry: skipped * 4 * (3 + 4 * LANES),
            last: patches.wrapping_add(3 * steps).wrapping_sub(3 * turn),
            minus_channels: -(channels as isize),
        }
    }
}

type Kernel = unsafe extern "C" fn(&Frame, *mut i8, *mut i8, *mut i8);

/// The product of three patches and all of a part's channels.
pub(super) struct Product {
    pairs: Frame,
    odd: Frame,
    kernel: Kernel,
    channels: usize,
}

impl Product {
    #[inline(always)]
    pub(super) fn new(part: &Part, patches: *const i32, rectified: bool) -> Self {
        let (blocks, steps, even) = (part.blocks.as_ptr(), part.steps(), part.outputs & !1);
        Self {
            pairs: Frame::new::<2>(blocks, patches, steps, even),
            odd: Frame::new::<1>(blocks.wrapping_add(even * (steps + 4)), patches, steps, 1),
            kernel: if rectified { multiply::<2, false> } else { multiply::<2, true> },
            channels: part.outputs,
        }
    }

    /// # Safety
    ///
    /// The part's blocks and the patches are still there, and each output has the part's channels.
    #[inline(always)]
    pub(super) unsafe fn run(&self, &[a, b, c]: &[*mut i8; 3]) {
        let (all, even) = (self.channels, self.channels & !1);
        // SAFETY: each frame has at least one block, and its outputs end at these addresses.
        unsafe {
            if even != 0 {
                (self.kernel)(&self.pairs, a.add(even), b.add(even), c.add(even));
            }
            if even != all {
                multiply::<1, true>(&self.odd, a.add(all), b.add(all), c.add(all));
            }
        }
    }
}

/// Three pixels by `LANES` channels. With two, a word takes 12 cycles for 12 MACs, and a block 56
/// more, or 63 if negative ties are `SIGNED` to round away from zero.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the patches and the weights |
/// | r2, r3 and r4, r5, r6 | a word of each channel, and of each patch |
/// | r7 | the outputs' index |
/// | r8, r9, r10 and r11, r12, lr | the sums of the first channel and of the second |
///
/// The stack holds `patches` (0), `advance` (4), the entry (8), `last` (12) and the ends (16 to 24).
#[unsafe(naked)]
unsafe extern "C" fn multiply<const LANES: usize, const SIGNED: bool>(
    frame: &Frame,
    first_end: *mut i8,
    second_end: *mut i8,
    third_end: *mut i8,
) {
    naked_asm!(
        ".macro rescale at, sums:vararg",
        "ldr r2, [r1, #\\at]",
        "ldr r3, [r1, #\\at + 4]",
        "ldr r4, [r1, #\\at + 8]",
        ".irp sum, \\sums",
        ".if {signed}",
        "add r0, r3, \\sum, asr #31",
        "smmlar r0, \\sum, r2, r0",
        ".else",
        "smmlar r0, \\sum, r2, r3",
        ".endif",
        "asrs r0, r4",
        "ssat \\sum, #8, r0",
        ".endr",
        ".endm",
        ".macro next_block",
        "ldr r8, [r1, #{turn} + 12 * {lanes}]",
        ".if {lanes} == 2",
        "ldr r11, [r1, #{turn} + 28]",
        ".endif",
        "ldr r2, [sp, #4]",
        "ldr r3, [sp, #8]",
        "ldr r0, [sp]",
        "add r1, r2",
        "mov r9, r8",
        "mov r10, r8",
        ".if {lanes} == 2",
        "mov r12, r11",
        "mov lr, r11",
        ".endif",
        "bx r3",
        ".endm",
        "push {{r1-r11, lr}}",
        "ldm r0, {{r1-r5, r7}}",
        "adr r6, 3f + 1",
        "add r4, r6",
        "push {{r2-r5}}",
        "next_block",
        ".p2align 2",
        "2:",
        "add.w r0, r0, #12 * {unroll}",
        "add.w r1, r1, #{turn}",
        // Every instruction has 4 bytes, so that the loop can be entered at any word.
        "3:",
        ".set .Lstep, 0",
        ".rept {unroll}",
        "ldr.w r2, [r1, #4 * {lanes} * .Lstep]",
        ".if {lanes} == 2",
        "ldr.w r3, [r1, #8 * .Lstep + 4]",
        ".endif",
        "ldr.w r4, [r0, #12 * .Lstep]",
        "ldr.w r5, [r0, #12 * .Lstep + 4]",
        "ldr.w r6, [r0, #12 * .Lstep + 8]",
        "smlad r8, r4, r2, r8",
        "smlad r9, r5, r2, r9",
        "smlad r10, r6, r2, r10",
        ".if {lanes} == 2",
        "smlad r11, r4, r3, r11",
        "smlad r12, r5, r3, r12",
        "smlad lr, r6, r3, lr",
        ".endif",
        ".set .Lstep, .Lstep + 1",
        ".endr",
        "ldr r2, [sp, #12]",
        "cmp r0, r2",
        "bne 2b",
        "rescale {turn}, r8, r9, r10",
        ".if {lanes} == 2",
        "rescale {turn}+12, r11, r12, lr",
        ".endif",
        "ldr r2, [sp, #16]",
        "ldr r3, [sp, #20]",
        "ldr r4, [sp, #24]",
        "strb r8, [r2, r7]",
        "strb r9, [r3, r7]",
        "strb r10, [r4, r7]",
        ".if {lanes} == 2",
        "adds r7, #1",
        "strb r11, [r2, r7]",
        "strb r12, [r3, r7]",
        "strb lr, [r4, r7]",
        "adds r7, #1",
        "beq 4f",
        "next_block",
        ".endif",
        "4:",
        "add sp, #28",
        "pop {{r4-r11, pc}}",
        ".purgem rescale",
        ".purgem next_block",
        lanes = const LANES,
        signed = const SIGNED as u8,
        unroll = const unroll(LANES),
        turn = const 4 * LANES * unroll(LANES),
    )
}
