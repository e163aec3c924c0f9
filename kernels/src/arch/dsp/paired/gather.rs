//! Widens three patches to 16 bits, and lays their words out in turn.

use crate::layer::PairLayout;

/// A run is read in pieces of so many words.
const PIECE: usize = 8;

/// The kernel's arguments, in the order of its registers. Distances are in bytes.
#[repr(C)]
pub(super) struct Gather {
    /// The first run of each patch.
    pub sources: [*const i8; 3],
    target: *mut i32,
    /// From one run of each patch to the next that the kernel takes.
    pub steps: [usize; 3],
    /// The words that a run's last piece lacks.
    skipped: usize,
    /// Where a run's last piece starts.
    last: usize,
    /// The runs that the kernel takes at once.
    runs: usize,
    /// What a run takes of the target.
    run_bytes: usize,
    /// How many times the kernel is called, and how far each patch moves on in between.
    rounds: usize,
    pub round_steps: [usize; 3],
}

impl Gather {
    /// The kernel takes all rows of a window at once if each is one run, and else the runs of a row.
    #[inline(always)]
    pub(super) fn new(layout: &PairLayout) -> Self {
        let words = layout.length.div_ceil(4);
        let (runs, rounds) =
            if layout.across == 1 { (layout.down, 1) } else { (layout.across, layout.down) };
        Self {
            sources: [core::ptr::null(); 3],
            target: core::ptr::null_mut(),
            steps: [0; 3],
            skipped: words.wrapping_neg() % PIECE,
            last: 4 * ((words - 1) & !(PIECE - 1)),
            runs,
            run_bytes: 12 * layout.run_words(),
            rounds,
            round_steps: [0; 3],
        }
    }

    /// Fills `target` from the three patches.
    ///
    /// # Safety
    ///
    /// The sources and steps lead to runs that can each be read up to a whole number of words.
    /// `target` has three words for each word of a pair, and three more.
    #[inline(always)]
    pub(super) unsafe fn patches(&mut self, target: *mut i32) {
        self.target = target;
        // SAFETY: these are the runs of one round, and the target has room for those of all.
        unsafe { widen(self) };
        for _ in 1..self.rounds {
            let ([a, b, c], steps) = (self.sources, &self.round_steps);
            self.sources =
                [a.wrapping_add(steps[0]), b.wrapping_add(steps[1]), c.wrapping_add(steps[2])];
            self.target = self.target.wrapping_byte_add(self.runs * self.run_bytes);
            // SAFETY: as above.
            unsafe { widen(self) };
        }
    }
}

/// An element takes 1.3 cycles, and three runs take 14 more. A run goes from its end, so the first
/// turn can enter the loop at any word. What is read beyond a run meets weights of zero, or lands on
/// the first word of the next run, which then overwrites it.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2 and r3 | the piece of each source, and of the target |
/// | r4, r5, r6 | from the start of a run to the last piece of the next |
/// | r7, r8, r9 | the entry, the bytes of the run before this piece, and the runs left |
/// | r10, r11, r12, lr | elements |
///
/// The stack holds `last` (0), and the step of the target (4).
#[unsafe(naked)]
unsafe extern "C" fn widen(gather: &Gather) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r10}}",
        "adr r11, 3f + 1",
        // A word is 15 instructions of 4 bytes.
        "mov r12, #60",
        "mla r7, r7, r12, r11",
        "add r11, r8, r8, lsl #1",
        "add r3, r3, r11, lsl #1",
        "add r10, r10, r11, lsl #1",
        "push {{r8, r10}}",
        ".irp register, r0,r1,r2,r4,r5,r6",
        "add \\register, r8",
        ".endr",
        "bx r7",
        ".p2align 2",
        "2:",
        "sub.w r0, r0, #4 * {piece}",
        "sub.w r1, r1, #4 * {piece}",
        "sub.w r2, r2, #4 * {piece}",
        "sub.w r3, r3, #24 * {piece}",
        "3:",
        ".set .Lat, 4 * {piece}",
        ".rept {piece}",
        ".set .Lat, .Lat - 4",
        "ldr.w r10, [r0, #.Lat]",
        "ldr.w r11, [r1, #.Lat]",
        "ldr.w r12, [r2, #.Lat]",
        ".set .Lto, 6 * .Lat",
        ".irp word, r10,r11,r12",
        "sxtb16 lr, \\word",
        "sxtb16 \\word, \\word, ror #8",
        "str.w lr, [r3, #.Lto]",
        "str.w \\word, [r3, #.Lto + 12]",
        ".set .Lto, .Lto + 4",
        ".endr",
        ".endr",
        "subs r8, #4 * {piece}",
        "bcs 2b",
        "subs r9, #1",
        "beq 4f",
        "ldr r8, [sp]",
        "ldr r10, [sp, #4]",
        "add r0, r4",
        "add r1, r5",
        "add r2, r6",
        "add r3, r10",
        "bx r7",
        "4:",
        "add sp, #8",
        "pop {{r4-r11, pc}}",
        piece = const PIECE,
    )
}
