//! Stages triples of patches as the operands `p + q * 2^21` and `q + r * 2^21`, element by element.

use crate::arch::dsp::assembly::{check_code_size, naked_asm};

/// The elements in one turn of the loop.
const UNROLL: usize = 16;

/// How a patch lies in memory. Distances are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub count: usize,
    pub length: usize,
    /// From one run to the next, in the image.
    pub step: usize,
}

/// The kernel's arguments, in the order of its registers. Distances are in bytes.
#[repr(C)]
pub(super) struct Stager {
    /// The first run of each patch, as its first turn indexes it.
    sources: [*const i8; 3],
    /// Likewise.
    target: *mut i32,
    /// The target at the start of the last turn of all.
    last_turn: *mut i32,
    /// From the last turn of a patch to the first turn of the patch three pixels on.
    next_triple: usize,
    turns: usize,
    runs: usize,
    /// The elements that the first turn of a run skips.
    skipped: usize,
    /// From the last turn of a run of each patch to the first turn of its next run.
    next_runs: [usize; 3],
}

impl Stager {
    /// For patches that are `runs`, and `pixel_step` bytes apart along a row of the image.
    #[inline(always)]
    pub(super) fn new(runs: Runs, pixel_step: usize) -> Self {
        let turns = runs.length.div_ceil(UNROLL);
        let travelled = (runs.count - 1).wrapping_mul(runs.step).wrapping_add((turns - 1) * UNROLL);
        Self {
            sources: [core::ptr::null(); 3],
            target: core::ptr::null_mut(),
            last_turn: core::ptr::null_mut(),
            next_triple: pixel_step.wrapping_mul(3).wrapping_sub(travelled),
            turns,
            runs: runs.count,
            skipped: runs.length.wrapping_neg() % UNROLL,
            next_runs: [0; 3],
        }
    }

    /// Gives one of the three lanes a patch, whose runs are `step` bytes apart.
    #[inline(always)]
    pub(super) fn set(&mut self, lane: usize, patch: *const i8, step: usize) {
        if lane < 3 {
            self.sources[lane] = patch.wrapping_sub(self.skipped);
            self.next_runs[lane] = step.wrapping_sub((self.turns - 1) * UNROLL);
        }
    }

    /// Stages triples until `words` words at `target` are full.
    ///
    /// # Safety
    ///
    /// - `target` has those words, which are two for each element of one or more patches.
    /// - Each lane has a readable patch. For more triples than one they lie in a row of the image, as
    ///   do those that follow them.
    #[inline(always)]
    pub(super) unsafe fn run(&mut self, target: *mut i32, words: usize) {
        self.target = target.wrapping_sub(2 * self.skipped);
        self.last_turn = target.wrapping_add(words).wrapping_sub(2 * UNROLL);
        // SAFETY: the caller vouches for all that the kernel touches.
        unsafe { stage(self) }
    }
}

/// An element of three patches takes 7 cycles, a further turn 8, and a run 14.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2 and r3 | the turn of each patch, and of the target |
/// | r4, r5, r6 | elements |
/// | r7, r8, r9 | the turns left, the runs left, and the entry of a run's first turn |
/// | r10, r11, r12 and lr | what takes r0, r1, r2 and r3 to the next run |
///
/// The stack holds `last_turn` (0), `next_triple` (4), `turns` (8) and `runs` (12).
#[unsafe(naked)]
unsafe extern "C" fn stage(stager: &Stager) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r5, r7-r12}}",
        "push {{r4, r5, r7, r8}}",
        "rsb lr, r9, #{unroll}",
        "lsl lr, lr, #3",
        "adr r4, 3f + 1",
        // The bytes of code that an element takes. `movs` has room for 255, so the check is modulo 256.
        "movs r5, #:lower0_7:(6f - 3f)",
        "mla r9, r9, r5, r4",
        "bx r9",
        ".p2align 2",
        "2:",
        "adds r0, #{unroll}",
        "adds r1, #{unroll}",
        "adds r2, #{unroll}",
        "adds r3, #8 * {unroll}",
        "3:",
        ".set .Lelement, 0",
        ".rept {unroll}",
        // In this order, a Cortex-M7 waits for no load.
        "ldrsb.w r6, [r2, #.Lelement]",
        "ldrsb.w r5, [r1, #.Lelement]",
        "ldrsb.w r4, [r0, #.Lelement]",
        "add.w r6, r5, r6, lsl #21",
        "str.n r6, [r3, #8 * .Lelement + 4]",
        "add.w r4, r4, r5, lsl #21",
        "str.n r4, [r3, #8 * .Lelement]",
        ".if .Lelement == 0",
        "6:",
        ".endif",
        ".set .Lelement, .Lelement + 1",
        check_code_size!("3b", "(6b - 3b) % 256 * .Lelement"),
        ".endr",
        "subs r7, #1",
        "bne 2b",
        "subs r8, #1",
        "bne 4f",
        "ldm sp, {{r4, r5, r7, r8}}",
        "cmp r3, r4",
        "beq 5f",
        "add r0, r5",
        "add r1, r5",
        "add r2, r5",
        "add r3, lr",
        "bx r9",
        "4:",
        "ldr r7, [sp, #8]",
        "add r0, r10",
        "add r1, r11",
        "add r2, r12",
        "add r3, lr",
        "bx r9",
        "5:",
        "add sp, #16",
        "pop {{r4-r11, pc}}",
        unroll = const UNROLL,
    )
}
