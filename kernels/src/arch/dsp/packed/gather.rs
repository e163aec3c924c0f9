//! Widens three patches to 16 bits, and lays their words out in turn.

use crate::quantized::{Part, Runs};

/// A run goes in pieces of so many units, which are words or bytes.
const WORDS: usize = 8;
const BYTES: usize = 16;

/// The kernel's arguments, in the order of its registers. Distances are in bytes.
#[repr(C)]
pub(super) struct Gather {
    /// The first run of each patch.
    pub sources: [*const i8; 3],
    target: *mut i32,
    /// From one run of each patch to the one below it.
    pub steps: [usize; 3],
    /// The units that a run's last piece lacks.
    skipped: usize,
    /// Where a run's last piece starts.
    last: usize,
    rows: usize,
    /// What a run takes of the target.
    run_bytes: usize,
    kernel: unsafe extern "C" fn(&Self),
}

impl Gather {
    #[inline(always)]
    pub(super) fn new(part: &Part) -> Self {
        let Runs { length, whole_words, .. } = part.runs;
        let (units, piece, width) =
            if whole_words { (length / 4, WORDS, 4) } else { (length, BYTES, 1) };
        Self {
            sources: [core::ptr::null(); 3],
            target: core::ptr::null_mut(),
            steps: [0; 3],
            skipped: units.wrapping_neg() & (piece - 1),
            last: ((units - 1) & !(piece - 1)) * width,
            rows: part.window.rows.kernel,
            run_bytes: 12 * length.div_ceil(2),
            kernel: if whole_words { widen::<4, WORDS> } else { widen::<1, BYTES> },
        }
    }

    /// Fills `target` from patches with `across` runs in a row, which lie `beside` apart.
    ///
    /// # Safety
    ///
    /// The sources and steps lead to the part's runs, and `target` has three words for each step.
    #[inline(always)]
    pub(super) unsafe fn patches(&mut self, target: *mut i32, across: usize, beside: &[usize; 3]) {
        self.target = target;
        // SAFETY: these are the runs of one tap, and the target has room for those of all.
        unsafe { (self.kernel)(self) };
        for _ in 1..across {
            let [a, b, c] = self.sources;
            self.sources =
                [a.wrapping_add(beside[0]), b.wrapping_add(beside[1]), c.wrapping_add(beside[2])];
            self.target = self.target.wrapping_byte_add(self.rows * self.run_bytes);
            // SAFETY: as above.
            unsafe { (self.kernel)(self) };
        }
    }
}

/// An element takes 1.3 cycles in units of a word, and 2 in bytes; three runs take 14 more. A run
/// goes from its end, so the first turn can enter the loop at any unit. The last half of an odd
/// run's last word stays as it is, since its weight is zero.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2 and r3 | the piece of each source, and of the target |
/// | r4, r5, r6 | from the start of a run to the last piece of the next |
/// | r7, r8, r9 | the entry, the bytes of the run before this piece, and the rows left |
/// | r10, r11, r12, lr | elements |
///
/// The stack holds `last` (0), and the step of the target (4).
#[unsafe(naked)]
unsafe extern "C" fn widen<const WIDTH: usize, const UNITS: usize>(gather: &Gather) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r10}}",
        "adr r11, 3f + 1",
        "mov r12, #{unit_code}",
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
        "sub.w r0, r0, #{piece}",
        "sub.w r1, r1, #{piece}",
        "sub.w r2, r2, #{piece}",
        "sub.w r3, r3, #6 * {piece}",
        "3:",
        ".set .Lat, {piece}",
        ".rept {units}",
        ".set .Lat, .Lat - {width}",
        ".if {width} == 4",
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
        ".else",
        ".set .Lto, 12 * (.Lat / 2) + 2 * (.Lat % 2)",
        "ldrsb.w r10, [r0, #.Lat]",
        "ldrsb.w r11, [r1, #.Lat]",
        "ldrsb.w r12, [r2, #.Lat]",
        "strh.w r10, [r3, #.Lto]",
        "strh.w r11, [r3, #.Lto + 4]",
        "strh.w r12, [r3, #.Lto + 8]",
        ".endif",
        ".endr",
        "subs r8, #{piece}",
        "bcs 2b",
        "ldr r8, [sp]",
        "ldr r10, [sp, #4]",
        "add r0, r4",
        "add r1, r5",
        "add r2, r6",
        "add r3, r10",
        "subs r9, #1",
        "it ne",
        "bxne r7",
        "add sp, #8",
        "pop {{r4-r11, pc}}",
        width = const WIDTH,
        units = const UNITS,
        piece = const WIDTH * UNITS,
        unit_code = const if WIDTH == 4 { 60 } else { 24 },
    )
}
