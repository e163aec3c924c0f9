//! The matrix product behind convolution, with weights in the order of the file.
//!
//! Both kernels take a tile of pixels through every channel, eight channels at a time: their sums
//! go to scratch, from where the layer's [`VectorRequantizer`] takes them.
//!
//! Mostly, 48 weights of each of two channels stay in six registers while the pixels stream past,
//! and the sums live in memory. A pixel then takes six dot products and exactly six other
//! instructions: three loads, a load and a store of the two sums, and a step. That is the floor of
//! 0.125 cycles a MAC, with each weight read once a tile. Changing the weights takes 19 cycles, so
//! a few long windows go to [`streaming`] instead.

use core::mem::offset_of;

use super::requantize::VectorRequantizer;

/// The weights of a channel that are held at once.
const CHUNK: usize = 48;

/// A tile of pixels. No count is zero.
#[repr(C)]
pub(super) struct Tile<'a> {
    /// The first pixel's window. Each is read up to [`Kernel::overread`] bytes beyond its end.
    pub windows: *const i8,
    /// The length of a window.
    pub depth: usize,
    /// Eight words a pixel, after one spare pixel and before another.
    pub sums: *mut i32,
    /// From [`head`].
    pub head: usize,
    /// From one window to the next.
    pub stride: usize,
    /// One for each channel, and one more if they are odd.
    pub bias: *const i32,
    /// `[channels, depth]`.
    pub weights: *const i8,
    pub pixels: usize,
    /// The first pixel's first channel.
    pub output: *mut i8,
    pub requantizer: VectorRequantizer<'a>,
}

/// The length of a window's first chunk. The odd part comes first, where zero weights can mask what
/// is read beyond it, and joins a whole chunk if it is a single vector.
pub(super) fn head(depth: usize) -> usize {
    if depth <= 16 { depth } else { (depth - 17) % CHUNK + 17 }
}

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// To call it, all of its tile must be true.
    pub run: unsafe extern "C" fn(&Tile),
    /// The bytes after a window that are read and ignored: at most 16.
    pub overread: usize,
    /// The cycles that a pair of channels takes beside its dot products.
    pub overhead: usize,
}

impl Kernel {
    /// The quicker kernel for tiles of so many windows of this length.
    #[inline(always)]
    pub fn new(depth: usize, pixels: usize) -> Self {
        let head = head(depth);
        let (run, stalls): (unsafe extern "C" fn(&Tile), _) = match head {
            ..=16 => (one_vector, 2),
            17..=32 => (two_vectors, 1),
            33..=48 => (three_vectors, 0),
            _ => (four_vectors, 0),
        };
        let resident = 40 + 19 * ((depth - head) / CHUNK) + stalls * pixels;
        let streamed = 22 + 9 * pixels + pixels % 2 * (9 + depth / 4);
        if streamed < resident {
            return Self { run: streaming, overread: 16, overhead: streamed };
        }
        Self { run, overread: head.next_multiple_of(16).saturating_sub(depth), overhead: resident }
    }
}

/// A function that runs `$block` for each eight channels, and narrows the sums that it leaves.
///
/// `$block` finds the sums in r3, the stride in r5, its bias in r7, its weights in r9 and the number
/// of pixels in r11. It keeps r5 and r11, and moves r7 and r9 past its channels. The stack holds
/// the first channel, the windows, the depth, the sums, the head, the block's channels and the tile.
macro_rules! kernel {
    ($(#[$doc:meta])* $name:ident, $block:expr) => {
        $(#[$doc])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(tile: &Tile) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d15}}",
                "ldm r0, {{r1-r5, r7, r9, r11}}",
                "ldr r6, [r0, #{requantizer} + {channels}]",
                "mov r12, r0",
                "movs r0, #0",
                "push {{r0-r4, r6, r12}}",
                "8:",
                "cmp r6, #8",
                "it gt",
                "movgt r6, #8",
                $block,
                "ldr r4, [sp, #24]",
                "ldr r8, [sp, #12]",
                "ldr r1, [r4, #{output}]",
                "ldr r12, [r4, #{requantizer} + {kernel}]",
                "add r0, r8, #32",
                "mov r2, r11",
                "add r3, r4, #{requantizer}",
                "ldr r10, [sp]",
                "blx r12",
                "ldr r6, [r4, #{requantizer} + {channels}]",
                "add r0, r10, #8",
                "mov r3, r8",
                "subs r6, r0",
                "str r0, [sp]",
                "bgt 8b",
                "add sp, #28",
                "vpop {{d8-d15}}",
                "pop {{r4-r11, pc}}",
                output = const offset_of!(Tile, output),
                requantizer = const offset_of!(Tile, requantizer),
                channels = const VectorRequantizer::CHANNELS,
                kernel = const VectorRequantizer::KERNEL,
            )
        }
    };
}

/// Starts a pair of the r6 channels that are left: r1 is the first window, r2 the depth, and r10
/// the second channel's weights. The last of an odd number is computed twice.
macro_rules! pair {
    () => {
        lines!(
            "ldrd r1, r2, [sp, #4]",
            "subs r6, #2",
            "mov r10, r9",
            "it pl",
            "addpl r10, r2",
            "str r6, [sp, #20]",
        )
    };
}

macro_rules! dot {
    ($sum:literal, $pixel:literal, $weights:literal) => {
        concat!("vmlava.s8 ", $sum, ", ", $pixel, ", ", $weights)
    };
}

/// So many vectors of one pixel into the sums `$a` and `$b`. Meanwhile those of the pixel before
/// leave `$other`, and those of the next come from `$next`.
///
/// With four, the first vectors of the two channels take turns in q7: `$held` is the sum whose
/// weights are there, and those of `$swapped` come from `$from`.
macro_rules! pixel {
    (1, $a:literal, $b:literal, $other:literal, $next:literal, $turn:tt) => {
        lines!(
            "vldrb.u8 q6, [r1]",
            dot!($a, "q6", "q0"),
            concat!("strd ", $other, ", [r3], #32"),
            dot!($b, "q6", "q3"),
            concat!("ldrd ", $other, ", ", $next),
            "add r1, r5",
        )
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
    (3, $a:literal, $b:literal, $other:literal, $next:literal, $turn:tt) => {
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
            "add r1, r5",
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

/// Every pixel, two a pass; an odd count, flagged by "not equal", enters in the middle.
macro_rules! pixels {
    ($vectors:tt, $next:literal) => {
        lines!(
            "bne 4f",
            "3:",
            pixel!($vectors, "r0", "r2", "r4, r6", $next, ["r0", "r2", "r10"]),
            "4:",
            pixel!($vectors, "r4", "r6", "r0, r2", $next, ["r6", "r4", "r9"]),
            "le lr, 3b",
        )
    };
}

/// The lines of two lists in turn.
macro_rules! interleave {
    ([], [$($second:expr),*]) => { lines!($($second),*) };
    ([$first:expr $(, $more:expr)*], $second:tt) => { lines!($first, interleave!($second, [$($more),*])) };
}

/// A block whose first chunk has so many vectors. `$whole` loads those before the last, which lies
/// at `$offset` and goes to `$last` and `$other_last`. Scalar work fills the gaps between the loads.
///
/// Registers: q0-q2 and q3-q5 the weights, q6 and q7 the pixel; r0, r2 and r4, r6 the sums of
/// alternate pixels, so that no store waits for its product; r1 the pixel, r8 and r12 the next chunk
/// and the end of the first pixel.
macro_rules! resident {
    ($vectors:tt, $offset:literal, $last:literal, $other_last:literal, [$($whole:expr),*]) => {
        lines!(
            "ldr r4, [sp, #16]",
            concat!("subs r4, #", $offset),
            "vctp.8 r4",
            "1:",
            pair!(),
            "tst r11, #1",
            interleave!(
                [$($whole),*],
                ["add r12, r1, r2", "ldr r8, [sp, #16]", "sub lr, r11, r11, lsr #1", "ldrd r0, r2, [r7]"]
            ),
            "vpst",
            concat!("vldrbt.u8 ", $last, ", [r9, #", $offset, "]"),
            "vpst",
            concat!("vldrbt.u8 ", $other_last, ", [r10, #", $offset, "]"),
            "ldrd r4, r6, [r7], #8",
            pixels!($vectors, "[r7, #-8]"),
            "ldr r1, [sp, #4]",
            "add r9, r8",
            "add r10, r8",
            "add r8, r1",
            "cmp r8, r12",
            "strd r4, r6, [r3]",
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
            "cmp r8, r12",
            "strd r4, r6, [r3]",
            "bne 2b",
            "5:",
            "ldr r6, [sp, #20]",
            "sub r3, r3, r11, lsl #5",
            "adds r3, #8",
            "mov r9, r10",
            "cmp r6, #0",
            "bgt 1b",
        )
    };
}

kernel!(one_vector, resident!(1, 0, "q0", "q3", []));
kernel!(two_vectors, resident!(2, 16, "q1", "q4", ["vldrb.u8 q0, [r9]", "vldrb.u8 q3, [r10]"]));
kernel!(
    three_vectors,
    resident!(
        3,
        32,
        "q2",
        "q5",
        [
            "vldrb.u8 q0, [r9]",
            "vldrb.u8 q3, [r10]",
            "vldrb.u8 q1, [r9, #16]",
            "vldrb.u8 q4, [r10, #16]"
        ]
    )
);
kernel!(
    four_vectors,
    resident!(
        4,
        48,
        "q2",
        "q5",
        [
            "vldrb.u8 q0, [r9, #16]\n csel r4, r10, r9, ne\n vldrb.u8 q7, [r4]",
            "vldrb.u8 q3, [r10, #16]",
            "vldrb.u8 q1, [r9, #32]",
            "vldrb.u8 q4, [r10, #32]"
        ]
    )
);

kernel!(
    /// Keeps the sums of two pixels and two channels in registers, and loads both operands: also
    /// 0.125 cycles a MAC, and 18 for each four sums. The last of an odd number of pixels is
    /// computed twice.
    ///
    /// Registers: q0 and q1 the pixels, q2 and q3 the weights, r0, r2 and r4, r6 the sums; r1 and r8
    /// the windows, r11 the pixels left, r12 how far the loop moves its pointers.
    streaming,
    lines!(
        "1:",
        pair!(),
        "push {{r2, r3, r11}}",
        "add r12, r2, #15",
        "bic r12, #15",
        "2:",
        "subs r11, #2",
        "vldrb.u8 q0, [r1]",
        "add r8, r1, r5",
        "csel r8, r1, r8, mi",
        "ldr lr, [sp]",
        "ldrd r0, r2, [r7]",
        "ldrd r4, r6, [r7]",
        "dlstp.8 lr, lr",
        "3:",
        "vldrb.u8 q2, [r9], #16",
        dot!("r0", "q0", "q2"),
        "vldrb.u8 q1, [r8], #16",
        dot!("r4", "q1", "q2"),
        "vldrb.u8 q3, [r10], #16",
        dot!("r2", "q0", "q3"),
        "vldrb.u8 q0, [r1, #16]!",
        dot!("r6", "q1", "q3"),
        "letp lr, 3b",
        "sub r9, r12",
        "sub r10, r12",
        "sub r1, r8, r12",
        "add r1, r5",
        "strd r0, r2, [r3, #32]",
        "strd r4, r6, [r3, #64]!",
        "bgt 2b",
        "pop {{r2, r3, r11}}",
        "ldr r6, [sp, #20]",
        "adds r3, #8",
        "adds r7, #8",
        "add r9, r10, r2",
        "cmp r6, #0",
        "bgt 1b",
    )
);
