//! The 3x3 depthwise kernel: eight channels of two pixels a pass, requantized in the same loop.
//!
//! Helium has no lane-wise multiply-accumulate of integers, so a tap costs two widening multiplies
//! and two additions. The taps snake between the two pixels so that each step loads one operand,
//! and an addition always trails its multiply by an instruction. A pass is 121 cycles at stride 1
//! with a ReLU, 0.84 cycles a MAC with the requantization; stride 2 adds 3 and clamping 10.
//!
//! Registers: q0, q1 and q2, q3 the even and odd sums of the two pixels, q4 the input, q5 the
//! weights, q6 and q7 products; r1-r3 the three lines, r4 the constants, r5 and r6 the outputs and
//! r7 their stride, r8-r10 the limits, r11 the factor 1.

use super::requantize::Limits;
use super::slab::Vector;

/// A tile of outputs. Strides are in bytes, and no count is zero.
#[repr(C)]
pub(super) struct Tile {
    /// The bias, multipliers and shifts, each as even and odd channels, then the nine weights.
    pub constants: *const Vector,
    /// From one output of a line to the next.
    pub pixel_stride: usize,
    pub limits: Limits,
    /// The channels that are stored.
    pub lanes: usize,
    /// The staged input. Two vectors before it are read and ignored.
    pub slab: *const Vector,
    /// From one line of the slab to the next.
    pub pitch: usize,
    pub output: *mut i8,
    pub pixels: usize,
    /// From the slab's first line for one line of outputs to that for the next.
    pub slab_stride: usize,
    /// From one line of outputs to the next.
    pub line_stride: usize,
    pub lines: usize,
}

/// The kernel for a stride of 1 or 2 along a line. To call it, all of its `Tile` must be true.
pub(super) fn kernel(stride: usize, rectifies: bool) -> unsafe extern "C" fn(&mut Tile) {
    match (stride, rectifies) {
        (1, true) => rectify_by_1,
        (1, false) => clamp_by_1,
        (_, true) => rectify_by_2,
        (_, false) => clamp_by_2,
    }
}

/// Loads the input of column `$column` of a line.
macro_rules! x {
    ($line:literal, $column:literal) => {
        concat!("vldrw.u32 q4, [", $line, ", #16 * ", $column, "]")
    };
}

/// Loads the weights of a row and a column.
macro_rules! w {
    ($row:literal, $column:literal) => {
        concat!("vldrw.u32 q5, [r4, #96 + 16 * (3 * ", $row, " + ", $column, ")]")
    };
}

/// One tap into the sum `$even`, while the odd products of the step before go to `$odd`.
macro_rules! step {
    ($even:literal, $odd:literal, $load:expr $(, $other_load:expr)?) => {
        lines!(
            "vmullb.s16 q6, q4, q5",
            concat!("vadd.i32 ", $odd, ", ", $odd, ", q7"),
            "vmullt.s16 q7, q4, q5",
            $load,
            concat!("vadd.i32 ", $even, ", ", $even, ", q6"),
            $($other_load)?
        )
    };
}

/// The second to fifth steps of a line, at each stride. They leave the operands of the sixth, and
/// one load moves the line on to the next pair of pixels.
macro_rules! middle {
    (1, $line:literal, $row:literal) => {
        lines!(
            step!("q2", "q1", w!($row, 1)),
            step!("q0", "q3", concat!(x!($line, 2), "!")),
            step!("q2", "q1", w!($row, 2)),
            step!("q0", "q3", x!($line, 1)),
        )
    };
    (2, $line:literal, $row:literal) => {
        lines!(
            step!("q2", "q1", w!($row, 2)),
            step!("q0", "q3", concat!(x!($line, 4), "!")),
            step!("q2", "q1", x!($line, -3), w!($row, 1)),
            step!("q0", "q3", x!($line, -1)),
        )
    };
}

/// What follows the last multiplies, with the next pass's first loads between its steps.
macro_rules! narrow {
    (rectify) => {
        lines!(
            "vqrdmulh.s32 q0, q0, q4",
            "vadd.i32 q3, q3, q7",
            "vldrw.u32 q5, [r4, #48]",
            "vqrdmulh.s32 q2, q2, q4",
            "vldrw.u32 q6, [r4, #64]",
            "vrshl.s32 q0, q0, q6",
            "vqrdmulh.s32 q1, q1, q5",
            "vrshl.s32 q2, q2, q6",
            "vldrw.u32 q7, [r4, #80]",
            "vrshl.s32 q1, q1, q7",
            "vqrdmulh.s32 q3, q3, q5",
            "vqmovnb.s32 q6, q0",
            "vldrw.u32 q0, [r4]",
            "vqmovnt.s32 q6, q1",
            "vldrw.u32 q1, [r4, #16]",
            "vqadd.s16 q6, q6, r8",
            x!("r1", 0),
            "vqmovnb.s16 q6, q6",
            "vstrb.16 q6, [r5]",
            "vrshl.s32 q3, q3, q7",
            "add r5, r6, r7",
            "vqmovnb.s32 q7, q2",
            "vldrw.u32 q2, [r4]",
            "vqmovnt.s32 q7, q3",
            "vldrw.u32 q3, [r4, #16]",
            "vqadd.s16 q7, q7, r8",
            w!(0, 0),
            "vqmovnb.s16 q7, q7",
            "vstrb.16 q7, [r6]",
        )
    };
    (clamp) => {
        lines!(
            "vqrdmulh.s32 q0, q0, q4",
            "vadd.i32 q3, q3, q7",
            "vqrdmulh.s32 q2, q2, q4",
            "vldrw.u32 q5, [r4, #48]",
            "vqdmlah.s32 q0, q0, r11",
            "vldrw.u32 q6, [r4, #64]",
            "vqrdmulh.s32 q1, q1, q5",
            "vrshl.s32 q0, q0, q6",
            "vqdmlah.s32 q1, q1, r11",
            "vldrw.u32 q7, [r4, #80]",
            "vrshl.s32 q1, q1, q7",
            "vqdmlah.s32 q2, q2, r11",
            "vrshl.s32 q2, q2, q6",
            "vqrdmulh.s32 q3, q3, q5",
            "vqmovnb.s32 q6, q0",
            "vqdmlah.s32 q3, q3, r11",
            "vqmovnt.s32 q6, q1",
            "vldrw.u32 q0, [r4]",
            "vqadd.s16 q6, q6, r8",
            "vldrw.u32 q1, [r4, #16]",
            "vqmovunb.s16 q6, q6",
            x!("r1", 0),
            "vqadd.u8 q6, q6, r9",
            "vadd.i8 q6, q6, r10",
            "vpst",
            "vstrbt.16 q6, [r5]",
            "vrshl.s32 q3, q3, q7",
            "add r5, r6, r7",
            "vqmovnb.s32 q7, q2",
            "vldrw.u32 q2, [r4]",
            "vqmovnt.s32 q7, q3",
            "vldrw.u32 q3, [r4, #16]",
            "vqadd.s16 q7, q7, r8",
            w!(0, 0),
            "vqmovunb.s16 q7, q7",
            "vqadd.u8 q7, q7, r9",
            "vadd.i8 q7, q7, r10",
            "vpst",
            "vstrbt.16 q7, [r6]",
        )
    };
}

macro_rules! kernel {
    ($name:ident, $stride:tt, $narrow:tt, $limits:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(tile: &mut Tile) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d15}}",
                "ldm r0!, {{r4, r7-r11}}",
                $limits,
                "vldrw.u32 q0, [r4]",
                "vldrw.u32 q1, [r4, #16]",
                "vldrw.u32 q2, [r4]",
                "vldrw.u32 q3, [r4, #16]",
                w!(0, 0),
                // A line of outputs. An odd one begins a pixel early, and stores that pixel where
                // the next then overwrites it.
                "1:",
                "ldm r0, {{r1, r3, r5, lr}}",
                "add r6, r5, r7",
                "lsrs lr, lr, #1",
                "ittt cs",
                "subcs r1, #16 * {stride}",
                "movcs r6, r5",
                "addcs lr, #1",
                x!("r1", 0),
                "add r2, r1, r3",
                "add r3, r2",
                "2:",
                "vmullb.s16 q6, q4, q5",
                "vadd.i32 q0, q0, q6",
                "vmullt.s16 q7, q4, q5",
                x!("r1", $stride),
                middle!($stride, "r1", 0),
                step!("q2", "q1", x!("r2", 0), w!(1, 0)),
                step!("q0", "q3", x!("r2", $stride)),
                middle!($stride, "r2", 1),
                step!("q2", "q1", x!("r3", 0), w!(2, 0)),
                step!("q0", "q3", x!("r3", $stride)),
                middle!($stride, "r3", 2),
                step!("q2", "q1", "vldrw.u32 q4, [r4, #32]"),
                narrow!($narrow),
                "add r6, r5, r7",
                "le lr, 2b",
                "ldm r0, {{r1-r3, r5, r6, r12, lr}}",
                "add r1, r6",
                "add r3, r12",
                "subs lr, #1",
                "stm r0, {{r1-r3}}",
                "str lr, [r0, #24]",
                "bne 1b",
                "vpop {{d8-d15}}",
                "pop {{r4-r11, pc}}",
                stride = const $stride,
            )
        }
    };
}

kernel!(rectify_by_1, 1, rectify, "mov r8, #-128");
kernel!(rectify_by_2, 2, rectify, "mov r8, #-128");
kernel!(clamp_by_1, 1, clamp, lines!("vctp.16 r11", "mov r11, #1"));
kernel!(clamp_by_2, 2, clamp, lines!("vctp.16 r11", "mov r11, #1"));
