//! Three widened patches times paired weights.

use core::mem::offset_of;

use crate::layer::{Exception, Filter};

/// The words in one turn of the loop.
const UNROLL: usize = 32;

/// The bytes of code that a word takes.
const WORD_CODE: usize = 11 * 4;

/// The kernel's constants, which it copies to its stack. Distances are in bytes. Channels are
/// indexed from their end, with negative numbers.
#[repr(C)]
struct Frame {
    /// The patches, as the first turn indexes them.
    first_turn: *const i32,
    /// From the start of a pair's last turn to that of the next pair's first.
    advance: usize,
    /// The code that the first turn skips. The kernel adds the loop's address.
    entry: usize,
    /// The patches at the start of the last turn.
    last_turn: *const i32,
    patches: *const i32,
    bias_end: *const i32,
    multipliers_end: *const i32,
    shifts_end: *const i32,
    /// Twice the zero point, plus one.
    rounding: i32,
    /// The next exception.
    exception: *const Exception,
    /// The channel after the last.
    end: usize,
}

/// The product of three patches and some pairs of channels that follow each other.
#[repr(C)]
pub(super) struct Product {
    frame: Frame,
    /// The first pair, less one turn.
    weights: *const i32,
    minus_channels: isize,
    kernel: unsafe extern "C" fn(&Self, *mut i8, *mut i8, *mut i8),
}

impl Product {
    /// For the `channels` channels before `end`, which are `pairs` of `words` words each. The first
    /// of `exceptions` is the first that can belong to them.
    #[inline(always)]
    pub(super) fn new(
        filter: &Filter,
        [end, channels]: [usize; 2],
        (pairs, words): (*const i32, usize),
        exceptions: &[Exception],
        patches: *const i32,
    ) -> Self {
        // The first word starts the sums, and the loop takes the others.
        let skipped = (words - 1).div_ceil(UNROLL).max(1) * UNROLL - (words - 1);
        let at_end = |values: &[i32]| values.as_ptr().wrapping_add(end);
        let is_rectified = filter.output.min >= filter.output.zero_point;
        let frame = Frame {
            first_turn: patches.wrapping_add(3).wrapping_sub(3 * skipped),
            advance: 4 * (UNROLL + 1 - skipped),
            entry: WORD_CODE * skipped,
            last_turn: patches.wrapping_add(3 * words).wrapping_sub(3 * UNROLL),
            patches,
            bias_end: at_end(filter.bias.unwrap_or_default()),
            multipliers_end: at_end(filter.multipliers),
            shifts_end: at_end(filter.shifts),
            rounding: 2 * i32::from(filter.output.zero_point) + 1,
            exception: exceptions.as_ptr(),
            end,
        };
        Self {
            frame,
            weights: pairs.wrapping_sub(UNROLL),
            minus_channels: -(channels as isize),
            kernel: if is_rectified { multiply::<false> } else { multiply::<true> },
        }
    }

    /// Writes its channels of three pixels. Under a ReLU, an output that stands for less than zero
    /// may be one step too high.
    ///
    /// # Safety
    ///
    /// - Its channels are an even number, not zero, and the filter has a bias and a scale for each.
    /// - The pairs have all their words, and the patches three words for each word of a pair.
    /// - Every exception names a halfword of a pair, and the last names no channel.
    /// - Each pointer is to channel 0 of a pixel that has these channels.
    #[inline(always)]
    pub(super) unsafe fn run(&self, &[a, b, c]: &[*mut i8; 3]) {
        let end = self.frame.end;
        // SAFETY: the caller vouches for all that the kernel touches.
        unsafe { (self.kernel)(self, a.add(end), b.add(end), c.add(end)) }
    }
}

/// Three pixels by two channels. A word takes 12 cycles for 12 MACs, and a pair 78 more, or 84 if
/// negative ties are `SIGNED` to round away from zero. An exception takes 30.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the patches and the weights |
/// | r2, r3 and r4, r5, r6 | a word of weights and its low bytes, and a word of each patch |
/// | r7 | the channel's index |
/// | r8, r9, r10 and r11, r12, lr | the sums of the low bytes, and of the whole halfwords |
///
/// The stack holds the frame, then the index of the next exception's channel, and the outputs' ends.
#[unsafe(naked)]
unsafe extern "C" fn multiply<const SIGNED: bool>(
    product: &Product,
    first_end: *mut i8,
    second_end: *mut i8,
    third_end: *mut i8,
) {
    naked_asm!(
        // `Requantizer::apply` on three sums, with the multiplier in r2, the shift in r5 and the
        // rounding in r4.
        ".macro requantize temporary, sums:vararg",
        "lsls r2, r2, #1",
        "mvns r5, r5",
        ".irp sum, \\sums",
        "smmlar \\temporary, \\sum, r2, \\sum",
        ".if {signed}",
        "add \\temporary, \\temporary, \\sum, asr #31",
        ".endif",
        "asrs \\temporary, r5",
        "add \\temporary, r4",
        "ssat \\sum, #8, \\temporary, asr #1",
        ".endr",
        ".endm",
        // All six sums start from the first channel's bias, which so drops out of their difference.
        ".macro next_pair",
        "ldr r0, [sp, #{patches}]",
        "ldr r3, [sp, #{bias_end}]",
        "ldr r2, [r1, #4 * {unroll}]",
        "ldr r4, [r0]",
        "ldr r5, [r0, #4]",
        "ldr r6, [r0, #8]",
        "ldr lr, [r3, r7, lsl #2]",
        "ldr r0, [sp, #{advance}]",
        "sxtb16 r3, r2",
        "smlad r8, r4, r3, lr",
        "smlad r9, r5, r3, lr",
        "smlad r10, r6, r3, lr",
        "smlad r11, r4, r2, lr",
        "smlad r12, r5, r2, lr",
        "smlad lr, r6, r2, lr",
        "add r1, r0",
        "ldr r3, [sp, #{entry}]",
        "ldr r0, [sp, #{first_turn}]",
        "bx r3",
        ".endm",
        "push {{r0-r11, lr}}",
        "ldm r0, {{r1-r11}}",
        "adr r12, 3f + 1",
        "add r3, r12",
        "push {{r1-r11}}",
        "ldr r2, [r10]",
        "ldr r1, [r0, #{weights}]",
        "ldr r7, [r0, #{minus_channels}]",
        "sub r2, r11",
        "str r2, [sp, #{next}]",
        "next_pair",
        ".p2align 2",
        "2:",
        "add.w r0, r0, #12 * {unroll}",
        "add.w r1, r1, #4 * {unroll}",
        // Every instruction has 4 bytes, so that the loop can be entered at any word.
        "3:",
        ".set .Lword, 0",
        ".rept {unroll}",
        "ldr.w r2, [r1, #4 * .Lword]",
        "ldr.w r4, [r0, #12 * .Lword]",
        "ldr.w r5, [r0, #12 * .Lword + 4]",
        "ldr.w r6, [r0, #12 * .Lword + 8]",
        "sxtb16 r3, r2",
        "smlad r11, r4, r2, r11",
        "smlad r12, r5, r2, r12",
        "smlad lr, r6, r2, lr",
        "smlad r8, r4, r3, r8",
        "smlad r9, r5, r3, r9",
        "smlad r10, r6, r3, r10",
        ".set .Lword, .Lword + 1",
        ".endr",
        "ldr r2, [sp, #{last_turn}]",
        "ldr r5, [sp, #{next}]",
        "cmp r0, r2",
        "bne 2b",
        "adds r7, #1",
        "cmp r5, r7",
        "beq 6f",
        "4:",
        "ldr r3, [sp, #{bias_end}]",
        "ldr r0, [sp, #{multipliers_end}]",
        "ldr r6, [sp, #{shifts_end}]",
        "ldr r4, [sp, #{rounding}]",
        "ldr r3, [r3, r7, lsl #2]",
        "ldr r2, [r0, r7, lsl #2]",
        "ldr r5, [r6, r7, lsl #2]",
        "sub r11, r8",
        "sub r12, r9",
        "sub lr, r10",
        ".irp sum, r11,r12,lr",
        "add \\sum, r3, \\sum, asr #8",
        ".endr",
        "requantize r3, r11, r12, lr",
        "subs r3, r7, #1",
        "ldr r2, [r0, r3, lsl #2]",
        "ldr r5, [r6, r3, lsl #2]",
        "requantize r0, r8, r9, r10",
        "ldr r4, [sp, #{next} + 4]",
        "ldr r5, [sp, #{next} + 8]",
        "ldr r6, [sp, #{next} + 12]",
        "strb r8, [r4, r3]",
        "strb r9, [r5, r3]",
        "strb r10, [r6, r3]",
        "strb r11, [r4, r7]",
        "strb r12, [r5, r7]",
        "strb lr, [r6, r7]",
        "adds r7, #1",
        "beq 5f",
        "next_pair",
        "5:",
        "add sp, #{next} + 16",
        "pop {{r4-r11, pc}}",
        // An exception: halfword h of the first patch lies 6h - 4 * (h % 2) bytes in.
        "6:",
        "ldr r0, [sp, #{exception}]",
        "ldr r3, [sp, #{patches}]",
        "ldr r4, [sp, #{end}]",
        "ldr r2, [r0, #4]",
        "ldr r5, [r0, #8]",
        "adds r0, #8",
        "subs r5, r5, r4",
        "add r3, r3, r2, lsl #1",
        "lsrs r2, r2, #1",
        "add r3, r3, r2, lsl #3",
        "str r0, [sp, #{exception}]",
        "str r5, [sp, #{next}]",
        "ldrsh r2, [r3]",
        "ldrsh r4, [r3, #4]",
        "ldrsh r6, [r3, #8]",
        "sub r11, r11, r2, lsl #8",
        "sub r12, r12, r4, lsl #8",
        "sub lr, lr, r6, lsl #8",
        "cmp r5, r7",
        "bne 4b",
        "b 6b",
        ".purgem requantize",
        ".purgem next_pair",
        signed = const SIGNED as u8,
        unroll = const UNROLL,
        first_turn = const offset_of!(Frame, first_turn),
        advance = const offset_of!(Frame, advance),
        entry = const offset_of!(Frame, entry),
        last_turn = const offset_of!(Frame, last_turn),
        patches = const offset_of!(Frame, patches),
        bias_end = const offset_of!(Frame, bias_end),
        multipliers_end = const offset_of!(Frame, multipliers_end),
        shifts_end = const offset_of!(Frame, shifts_end),
        rounding = const offset_of!(Frame, rounding),
        exception = const offset_of!(Frame, exception),
        end = const offset_of!(Frame, end),
        next = const size_of::<Frame>(),
        weights = const offset_of!(Product, weights),
        minus_channels = const offset_of!(Product, minus_channels),
    )
}

// The kernel loads the frame into r1 to r11, and finds these three fields there.
const _: () = assert!(size_of::<Frame>() == 44 && offset_of!(Frame, entry) == 8);
const _: () = assert!(offset_of!(Frame, exception) == 36 && offset_of!(Frame, end) == 40);
