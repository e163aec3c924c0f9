//! The kernels that keep the weights of two channels in registers while the pixels stream past.

/// So many vectors of one pixel into the sums `$a` and `$b`. Meanwhile those of the pixel before
/// leave `$other`, and those of the next come from `$next`.
///
/// With four, the first vectors of the two channels take turns in q7: `$held` is the sum whose
/// weights are there, and those of `$swapped` come from `$from`.
macro_rules! pixel {
    (3, $a:literal, $b:literal, $other:literal, $next:literal, $turn:tt) => {
        pixel!($a, $b, $other, $next, "add r1, r5")
    };
    (2, $a:literal, $b:literal, $other:literal, $next:literal, $turn:tt) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            dot!($a, "q6", "q0"),
            concat!("strd ", $other, ", [r3], #32"),
            dot!($b, "q6", "q3"),
            "vldrb.u8 q7, [r1, #16]",
            dot!($a, "q7", "q1"),
            concat!("ldrd ", $other, ", ", $next),
            "add r1, r5",
            dot!($b, "q7", "q4"),
        )
    };
    ($a:literal, $b:literal, $other:literal, $next:literal, $step:literal) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            dot!($a, "q6", "q0"),
            "vldrb.u8 q7, [r1, #16]",
            dot!($b, "q6", "q3"),
            concat!("strd ", $other, ", [r3], #32"),
            dot!($a, "q7", "q1"),
            "vldrb.u8 q6, [r1, #32]",
            dot!($b, "q7", "q4"),
            concat!("ldrd ", $other, ", ", $next),
            dot!($a, "q6", "q2"),
            $step,
            dot!($b, "q6", "q5"),
        )
    };
    (
        4, $a:literal, $b:literal, $other:literal, $next:literal,
        [$held:literal, $swapped:literal, $from:literal]
    ) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            dot!($held, "q6", "q7"),
            concat!("vldrb.u8 q7, [", $from, "]"),
            dot!($swapped, "q6", "q7"),
            "vldrb.u8 q6, [r1, #16]",
            dot!($a, "q6", "q0"),
            concat!("strd ", $other, ", [r3], #32"),
            dot!($b, "q6", "q3"),
            "vldrb.u8 q6, [r1, #32]",
            dot!($a, "q6", "q1"),
            concat!("ldrd ", $other, ", ", $next),
            dot!($b, "q6", "q4"),
            "vldrb.u8 q6, [r1, #48]",
            dot!($a, "q6", "q2"),
            "add r1, r5",
            dot!($b, "q6", "q5"),
        )
    };
}

pub(super) use pixel;

/// Every pixel, two a pass. An odd count, flagged by a clear carry, enters in the middle.
macro_rules! pixels {
    ($vectors:tt, $next:literal) => {
        lines!(
            "bcc 4f",
            "3:",
            pixel!($vectors, "r0", "r2", "r4, r6", $next, ["r0", "r2", "r10"]),
            "4:",
            pixel!($vectors, "r4", "r6", "r0, r2", $next, ["r6", "r4", "r9"]),
            "le lr, 3b",
            "strd r4, r6, [r3], #32",
        )
    };
}

/// Loads a first chunk of so many vectors. The last is predicated, and scalar work fills the gaps.
macro_rules! weights {
    (2) => {
        lines!(
            "ldrd r0, r2, [r7]",
            "ldrd r1, r3, [sp]",
            "sub r3, r3, r12, lsl #2",
            "vldrb.u8 q0, [r9]",
            "ldrd r4, r6, [r7], #8",
            "vldrb.u8 q3, [r10]",
            weights!("q1", "q4", 16)
        )
    };
    (3) => {
        lines!(weights!(0, 16), weights!("q2", "q5", 32))
    };
    (4) => {
        lines!(
            "csel r4, r10, r9, cc",
            "vldrb.u8 q7, [r4]",
            weights!(16, 32),
            weights!("q2", "q5", 48)
        )
    };
    ($first:literal, $second:literal) => {
        lines!(
            "ldrd r0, r2, [r7]",
            concat!("vldrb.u8 q0, [r9, #", $first, "]"),
            "ldrd r1, r3, [sp]",
            concat!("vldrb.u8 q3, [r10, #", $first, "]"),
            "sub r3, r3, r12, lsl #2",
            concat!("vldrb.u8 q1, [r9, #", $second, "]"),
            "ldrd r4, r6, [r7], #8",
            concat!("vldrb.u8 q4, [r10, #", $second, "]"),
        )
    };
    ($last:literal, $other_last:literal, $offset:literal) => {
        lines!(
            "vpst",
            concat!("vldrbt.u8 ", $last, ", [r9, #", $offset, "]"),
            "vpst",
            concat!("vldrbt.u8 ", $other_last, ", [r10, #", $offset, "]"),
        )
    };
}

/// A kernel whose first chunk has so many vectors. `$chunks` keeps or skips the whole chunks after it,
/// and `$alone` does the opposite. A pair of channels takes 21 cycles to start, or 31 with chunks.
///
/// Registers: q0-q2 and q3-q5 the weights, q6 and q7 the pixel; r0, r2 and r4, r6 the sums of
/// alternate pixels, so that no store waits for its product; r9 and r10 the weights, r11 the pixels
/// and one, r12 the channels after this pair. r8 leads to the second channel, and is 0 for the last
/// of an odd number, which is so computed twice.
///
/// The stack holds the windows and the last pair's sums. With chunks there follow the head, the step
/// back to the next chunk of the first window, the length of the chunks, the depth, and r12.
macro_rules! resident {
    ($name:ident, $vectors:tt, $chunks:ident, $alone:ident) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            assembly!(
                concat!("sub r0, r4, #16 * (", $vectors, " - 1)"),
                "vctp.8 r0",
                "subs r12, #2",
                "add r3, r3, r12, lsl #2",
                $alone!("push {{r1, r3, lr}}"),
                $chunks!(lines!(
                    "mul r2, r11, r5",
                    "sub r6, r2, #48",
                    "sub r10, r8, r4",
                    "push {{r8, r12, lr}}",
                    "push {{r1, r3, r4, r6, r10}}",
                )),
                "add r11, #1",
                "it mi",
                "movmi r8, #0",
                "1:",
                "add r10, r9, r8",
                "lsrs lr, r11, #1",
                weights!($vectors),
                pixels!($vectors, "[r7, #-8]"),
                $alone!("add r9, r10, r8"),
                $chunks!(lines!(
                    "str r12, [sp, #24]",
                    "ldr r0, [sp, #8]",
                    "ldrd r8, r12, [sp, #12]",
                    "add r9, r0",
                    "add r10, r0",
                    "add r12, r9",
                    "subs r0, #48",
                    "add r1, r0",
                    "2:",
                    "vldrb.u8 q0, [r9], #16",
                    "sub r3, r3, r11, lsl #5",
                    "vldrb.u8 q3, [r10], #16",
                    "sub r1, r8",
                    "vldrb.u8 q1, [r9], #16",
                    "lsrs lr, r11, #1",
                    "vldrb.u8 q4, [r10], #16",
                    "ldrd r0, r2, [r3, #32]",
                    "vldrb.u8 q2, [r9], #16",
                    "ldrd r4, r6, [r3, #32]",
                    "vldrb.u8 q5, [r10], #16",
                    pixels!(3, "[r3, #32]"),
                    "cmp r9, r12",
                    "bne 2b",
                    "mov r9, r10",
                    "ldrd r8, r12, [sp, #20]",
                )),
                "subs r12, #2",
                "bge 1b",
                "cmn r12, #1",
                "mov r8, #0",
                "beq 1b",
                $chunks!("add sp, #20"),
                "pop {{r1, r3, pc}}",
            )
        }
    };
}

resident!(two_vectors, 2, skip, concat);
resident!(three_vectors, 3, skip, concat);
resident!(four_vectors, 4, skip, concat);
resident!(two_and_chunks, 2, concat, skip);
resident!(three_and_chunks, 3, concat, skip);
resident!(four_and_chunks, 4, concat, skip);

/// Every pixel of a table, two a pass.
macro_rules! listed_pixels {
    ($next:literal) => {
        lines!(
            "3:",
            pixel!("r0", "r2", "r4, r6", $next, "ldr r1, [r5], #4"),
            pixel!("r4", "r6", "r0, r2", $next, "ldr r1, [r5], #4"),
            "le lr, 3b",
        )
    };
}

/// A chunk after the first. The flags end as "equal" if it is the last.
macro_rules! listed_chunk {
    () => {
        lines!(
            "vldrb.u8 q0, [r9, #16]!",
            "strd r4, r6, [r3]",
            "vldrb.u8 q3, [r10, #16]!",
            "sub r3, r3, r11, lsl #6",
            "vldrb.u8 q1, [r9, #16]!",
            "ldrd r0, r2, [r3, #32]",
            "vldrb.u8 q4, [r10, #16]!",
            "cmp r5, r8",
            "vldrb.u8 q2, [r9, #16]!",
            "dls lr, r11",
            "vldrb.u8 q5, [r10, #16]!",
            listed_pixels!("[r3, #32]"),
        )
    };
}

/// For windows of two or more whole chunks that lie anywhere. The tile's `windows` are a table with
/// the address of each pixel's first chunk, then of each one's second, and so on, and a spare word. Its
/// `stride` leads from the table's start to the last chunk's second entry. An odd number of pixels has
/// entries and sums for one more.
///
/// A chunk takes 14 cycles to start, and a pair of channels 4 more. Registers: as in `resident`, with
/// r5 the table, r8 where it has the last chunk and r11 the passes. The stack holds the last pair's
/// sums, the table and the step to the second channel.
#[unsafe(naked)]
pub(in crate::arch::helium) unsafe extern "C" fn listed() {
    assembly!(
        "subs r12, #2",
        "add r3, r3, r12, lsl #2",
        "it mi",
        "movmi r8, #0",
        "mov r4, r1",
        "push {{r3, r4, r8, lr}}",
        "add r8, r1, r5",
        "sub r11, r11, r11, lsr #1",
        "1:",
        "ldm sp, {{r3, r5, r10}}",
        "vldrb.u8 q0, [r9]",
        "add r10, r9",
        "vldrb.u8 q1, [r9, #16]",
        "sub r3, r3, r12, lsl #2",
        "vldrb.u8 q2, [r9, #32]!",
        "ldr r1, [r5], #4",
        "vldrb.u8 q3, [r10]",
        "ldrd r0, r2, [r7], #8",
        "vldrb.u8 q4, [r10, #16]",
        "dls lr, r11",
        "vldrb.u8 q5, [r10, #32]!",
        listed_pixels!("[r7, #-8]"),
        "2:",
        listed_chunk!(),
        "beq 5f",
        listed_chunk!(),
        "bne 2b",
        "5:",
        "strd r4, r6, [r3]",
        "add r9, r10, #16",
        "subs r12, #2",
        "bge 1b",
        "adds r0, r12, #1",
        "str r0, [sp, #8]",
        "beq 1b",
        "pop {{r3, r4, r8, pc}}",
    )
}
