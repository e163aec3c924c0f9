//! The matrix product behind convolution.
//!
//! 48 weights of each of two channels stay in six registers while the pixels stream past, and the
//! sums live in memory. A pixel then takes six dot products and exactly six other instructions:
//! three loads, a load and a store of the two sums, and a step. That is the floor of 0.125 cycles
//! a MAC, with weights in the order of the file, each read once a tile.
//!
//! Registers: q0-q2 and q3-q5 the weights, q6 and q7 the pixel; r0, r2 and r4, r6 the sums of
//! alternate pixels, so that no store waits for its product; r1 the pixel and r5 its stride, r3 the
//! sums, r7 the bias, r8 and r12 the next chunk and the end of the first pixel, r9 and r10 the
//! weights, r11 the number of pixels.

/// The weights of a channel that are held at once.
pub(super) const CHUNK: usize = 48;

/// Up to eight channels over a tile of pixels. No count is zero.
#[repr(C)]
pub(super) struct Products {
    /// The first pixel's window. Each is read up to [`overread`] bytes beyond its end.
    pub input: *const i8,
    /// The length of a window.
    pub depth: usize,
    /// Eight words a pixel, after one spare pixel and before another.
    pub sums: *mut i32,
    /// The length of the first chunk, from [`head`].
    pub head: usize,
    /// From one window to the next.
    pub stride: usize,
    /// One for each channel, and one more if they are odd.
    pub bias: *const i32,
    /// `[channels, depth]`.
    pub weights: *const i8,
    pub pixels: usize,
    pub channels: usize,
}

/// The odd part of a window comes first, where zero weights can mask what is read beyond it.
pub(super) fn head(depth: usize) -> usize {
    (depth - 1) % CHUNK + 1
}

/// The bytes after a window that are read and ignored.
pub(super) fn overread(depth: usize) -> usize {
    if depth < CHUNK { depth.wrapping_neg() % 16 } else { 0 }
}

/// The kernel for a first chunk of `head` bytes. To call it, all of its `Products` must be true.
pub(super) fn kernel(head: usize) -> unsafe extern "C" fn(&Products) {
    match head {
        ..=16 => one_vector,
        17..=32 => two_vectors,
        _ => three_vectors,
    }
}

/// One pixel into the sums `$a` and `$b`. Meanwhile those of the pixel before leave `$other`, and
/// those of the next come from `$next`.
macro_rules! pixel {
    (1, $a:literal, $b:literal, $other:literal, $next:literal) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            concat!("vmlava.s8 ", $a, ", q6, q0"),
            concat!("strd ", $other, ", [r3], #32"),
            concat!("vmlava.s8 ", $b, ", q6, q3"),
            concat!("ldrd ", $other, ", ", $next),
            "add r1, r5",
        )
    };
    (2, $a:literal, $b:literal, $other:literal, $next:literal) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            concat!("vmlava.s8 ", $a, ", q6, q0"),
            concat!("strd ", $other, ", [r3], #32"),
            concat!("vmlava.s8 ", $b, ", q6, q3"),
            "vldrb.u8 q7, [r1, #16]",
            concat!("vmlava.s8 ", $a, ", q7, q1"),
            concat!("ldrd ", $other, ", ", $next),
            "add r1, r5",
            concat!("vmlava.s8 ", $b, ", q7, q4"),
        )
    };
    (3, $a:literal, $b:literal, $other:literal, $next:literal) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            concat!("vmlava.s8 ", $a, ", q6, q0"),
            "vldrb.u8 q7, [r1, #16]",
            concat!("vmlava.s8 ", $b, ", q6, q3"),
            concat!("strd ", $other, ", [r3], #32"),
            concat!("vmlava.s8 ", $a, ", q7, q1"),
            "vldrb.u8 q6, [r1, #32]",
            concat!("vmlava.s8 ", $b, ", q7, q4"),
            concat!("ldrd ", $other, ", ", $next),
            concat!("vmlava.s8 ", $a, ", q6, q2"),
            "add r1, r5",
            concat!("vmlava.s8 ", $b, ", q6, q5"),
        )
    };
}

/// Every pixel, two a pass; an odd count, flagged by "not equal", enters in the middle.
macro_rules! pixels {
    ($vectors:tt, $next:literal) => {
        lines!(
            "bne 4f",
            "3:",
            pixel!($vectors, "r0", "r2", "r4, r6", $next),
            "4:",
            pixel!($vectors, "r4", "r6", "r0, r2", $next),
            "le lr, 3b",
            "cmp r8, r12",
            "strd r4, r6, [r3]",
        )
    };
}

macro_rules! products {
    ($name:ident, $vectors:tt, $whole:expr, $last:literal, $other_last:literal) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(products: &Products) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d15}}",
                "ldm r0, {{r1-r5, r7, r9, r11, r12}}",
                "push {{r1, r2, r4, r12}}",
                "subs r4, #{whole}",
                "vctp.8 r4",
                // A pair of channels. The last of an odd number is computed twice.
                "1:",
                "ldm sp, {{r1, r2, r4, r6}}",
                "subs r6, #2",
                "mov r10, r9",
                "it pl",
                "addpl r10, r2",
                $whole,
                "vpst",
                concat!("vldrbt.u8 ", $last, ", [r9, #{whole}]"),
                "str r6, [sp, #12]",
                "vpst",
                concat!("vldrbt.u8 ", $other_last, ", [r10, #{whole}]"),
                "add r8, r1, r4",
                "add r12, r1, r2",
                "add r9, r4",
                "add r10, r4",
                "ldrd r0, r2, [r7]",
                "ldrd r4, r6, [r7], #8",
                "sub lr, r11, r11, lsr #1",
                "tst r11, #1",
                pixels!($vectors, "[r7, #-8]"),
                "beq 5f",
                // A whole chunk.
                "2:",
                "vldrb.u8 q0, [r9], #16",
                "sub r3, r3, r11, lsl #5",
                "vldrb.u8 q3, [r10], #16",
                "mov r1, r8",
                "vldrb.u8 q1, [r9], #16",
                "add r8, #48",
                "vldrb.u8 q4, [r10], #16",
                "sub lr, r11, r11, lsr #1",
                "vldrb.u8 q2, [r9], #16",
                "tst r11, #1",
                "vldrb.u8 q5, [r10], #16",
                "ldrd r0, r2, [r3, #32]",
                "ldrd r4, r6, [r3, #32]",
                pixels!(3, "[r3, #32]"),
                "bne 2b",
                "5:",
                "ldr r6, [sp, #12]",
                "sub r3, r3, r11, lsl #5",
                "adds r3, #8",
                "mov r9, r10",
                "cmp r6, #0",
                "bgt 1b",
                "add sp, #16",
                "vpop {{d8-d15}}",
                "pop {{r4-r11, pc}}",
                whole = const 16 * ($vectors - 1),
            )
        }
    };
}

products!(one_vector, 1, "", "q0", "q3");
products!(two_vectors, 2, lines!("vldrb.u8 q0, [r9]", "vldrb.u8 q3, [r10]"), "q1", "q4");
products!(
    three_vectors,
    3,
    lines!(
        "vldrb.u8 q0, [r9]",
        "vldrb.u8 q3, [r10]",
        "vldrb.u8 q1, [r9, #16]",
        "vldrb.u8 q4, [r10, #16]"
    ),
    "q2",
    "q5"
);

/// Sets each of `sums` to its `bias` plus `offset` times the sum of its row of `weights`: all that
/// the input's zero point adds to a product, once padding holds that zero point.
pub(super) fn fold_offset(weights: &[i8], bias: Option<&[i32]>, offset: i32, sums: &mut [i32]) {
    let (to, bytes) = (sums.as_mut_ptr(), size_of_val(sums));
    let depth = weights.len().checked_div(sums.len()).unwrap_or(0);
    // SAFETY: `bytes` is the size of `sums`, and `bias` has no less; the rows lie in `weights`.
    unsafe {
        match bias.filter(|bias| bias.len() >= sums.len()) {
            Some(bias) => super::copy::copy(bias.as_ptr().cast(), to.cast(), bytes),
            None => super::copy::fill(to.cast(), 0, bytes),
        }
        if offset != 0 && depth != 0 {
            add_row_sums(weights.as_ptr(), depth, to, sums.len(), offset);
        }
    }
}

/// 2 cycles a vector and 10 a row. Registers: q0, and eight scalars.
#[unsafe(naked)]
unsafe extern "C" fn add_row_sums(
    weights: *const i8,
    depth: usize,
    sums: *mut i32,
    rows: usize,
    offset: i32,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4, r5, r6, lr}}",
        "1:",
        "movs r4, #0",
        "mov r5, r0",
        "dlstp.8 lr, r1",
        "2:",
        "vldrb.u8 q0, [r5], #16",
        "vaddva.s8 r4, q0",
        "letp lr, 2b",
        "ldr r5, [r2]",
        "add r0, r1",
        "mla r5, r4, r12, r5",
        "subs r3, #1",
        "str r5, [r2], #4",
        "bne 1b",
        "pop {{r4, r5, r6, pc}}",
    )
}
