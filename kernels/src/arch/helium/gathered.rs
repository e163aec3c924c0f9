//! The inner loops of the 3x3 depthwise convolution.
//!
//! Helium has no lane-wise multiply-accumulate of integers, but it has a dot product of 16 bytes. So
//! the input is staged in cells, where a word holds four neighbouring lines of one channel. Gathering
//! four words then gives a 4x4 patch of that channel, and an output is one dot product with weights
//! that are padded with zeros. Four outputs are requantized together and scattered to their pixels,
//! between the next four's products.

use core::mem::offset_of;

/// A word for each of eight channels.
pub(super) type Cell = [i32; 8];

/// Where the pixels of a strip's lines lie. A line of padding is one pixel, with a step of 0.
#[repr(C)]
pub(super) struct Lines {
    pub starts: [*const i8; 4],
    pub steps: [usize; 4],
}

/// Strips of cells to stage. No count is zero.
#[repr(C)]
pub(super) struct Strips {
    pub lines: *const Lines,
    pub count: usize,
    /// The cells of each.
    pub cells: usize,
    /// The bytes from the end of one to the start of the next.
    pub gap: usize,
}

/// Stages so many channels, 1 to 8, from the one at this distance from each line's start.
type Stage = unsafe extern "C" fn(&Strips, *mut Cell, usize, usize);

/// With three lines, the fourth byte of a word is zero. To call it, all that it names must exist.
#[inline(always)]
pub(super) fn stage(four_lines: bool, lanes: usize) -> Stage {
    match (four_lines, lanes) {
        (true, 8) => four_of_eight,
        (true, _) => four_of_fewer,
        (false, 8) => three_of_eight,
        (false, _) => three_of_fewer,
    }
}

macro_rules! load_eight {
    ($to:literal, $from:literal) => {
        concat!("vldrb.u16 ", $to, ", [", $from, "]")
    };
}

macro_rules! load_fewer {
    ($to:literal, $from:literal) => {
        concat!("vpst\n", "vldrbt.u16 ", $to, ", [", $from, "]")
    };
}

macro_rules! stage {
    ($name:ident, $load:ident, $fourth:ident $(, $fourth_line:literal)?) => {
        /// 3 cycles for each line of a cell, and 4 if it is predicated.
        ///
        /// Registers: q0-q3; r4-r11 the lines, r3 the next strip's, r12 the strips left.
        #[unsafe(naked)]
        unsafe extern "C" fn $name(strips: &Strips, to: *mut Cell, channel: usize, lanes: usize) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vctp.16 r3",
                "ldrd r3, r12, [r0]",
                "1:",
                "ldm r3!, {{r4-r11}}",
                "ldr lr, [r0, #8]",
                "add r4, r2",
                "add r5, r2",
                "add r6, r2",
                $fourth!("add r7, r2"),
                "2:",
                $load!("q0", "r4"),
                "add r4, r8",
                $load!("q2", "r5"),
                "add r5, r9",
                $load!("q1", "r6"),
                "vsli.16 q0, q2, #8",
                $($load!("q3", $fourth_line),)?
                $fourth!("vsli.16 q1, q3, #8"),
                "vst20.16 {{q0, q1}}, [r1]",
                "add r6, r10",
                "vst21.16 {{q0, q1}}, [r1]!",
                $fourth!("add r7, r11"),
                "le lr, 2b",
                "ldr r4, [r0, #12]",
                "subs r12, #1",
                "add r1, r4",
                "bne 1b",
                "pop {{r4-r11, pc}}",
            )
        }
    };
}

stage!(four_of_eight, load_eight, concat, "r7");
stage!(four_of_fewer, load_fewer, concat, "r7");
stage!(three_of_eight, load_eight, skip);
stage!(three_of_fewer, load_fewer, skip);

/// Up to eight channels of a staged tile. Addresses that lanes add to are held as words.
#[repr(C)]
pub(super) struct Block {
    /// These four have an element for each channel.
    pub bias: *const i32,
    pub multipliers: *const i32,
    pub shifts: *const i32,
    /// Which word of a cell holds its input.
    pub sources: *const u8,
    /// The weights: three cells and one of zeros. Another of zeros lies before them.
    pub weights: [*const Cell; 4],
    /// The cells of the patch at offset 0.
    pub patch: [*const Cell; 4],
    /// For [`square`]: from its first output to those along, across, and both.
    pub corners: [usize; 4],
    pub input_offset: i32,
    /// The first channel of the output at offset 0.
    pub output: *mut i8,
    /// The offsets of each pass's patches, and of the outputs of the pass before. The first pass
    /// stores noise, so a later one has the same outputs.
    pub table: *const usize,
    pub passes: usize,
    pub zero_point: i32,
    /// Not zero.
    pub channels: usize,
}

/// To call it, all of its block must be true, and its scales regular. It clamps to int8.
pub(super) type Kernel = unsafe extern "C" fn(&Block);

/// A function that runs `$pass` over the table for each channel, after `$prepare`.
///
/// `$prepare` finds the weights in q0, their cells in q7, four times the channel in r6 and its
/// output in r1. Registers: q5 the outputs being narrowed, q6 the patch's words; r0, r2, r4 and r6
/// the sums, r5 the table, r7-r10 the bias, multiplier, shift and zero point, r11 the factor 1.
macro_rules! kernel {
    ($(#[$doc:meta])* $name:ident, $prepare:expr, $pass:expr) => {
        $(#[$doc])*
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name(block: &Block) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d15}}",
                "movs r4, #0",
                "mov r12, r0",
                "push {{r4, r12}}",
                "ldr r10, [r0, #{zero_point}]",
                "mov r11, #1",
                "1:",
                "ldm r12, {{r0-r3}}",
                "vldrw.u32 q7, [r12, #{weights}]",
                "lsls r6, r4, #2",
                "vldrw.u32 q0, [r6, q7]",
                "ldr r7, [r0, r6]",
                "vldrw.u32 q6, [r12, #{patch}]",
                "ldr r8, [r1, r6]",
                "ldr r9, [r2, r6]",
                "ldrb r3, [r3, r4]",
                "vaddv.s8 r2, q0",
                "ldrd r0, r1, [r12, #{input_offset}]",
                "lsls r3, #2",
                "vadd.i32 q6, q6, r3",
                "mla r7, r0, r2, r7",
                "add r1, r4",
                "ldrd r5, lr, [r12, #{table}]",
                $prepare,
                "2:",
                $pass,
                "le lr, 2b",
                "ldrd r4, r12, [sp]",
                "ldr r0, [r12, #{channels}]",
                "adds r4, #1",
                "cmp r4, r0",
                "str r4, [sp]",
                "blo 1b",
                "add sp, #8",
                "vpop {{d8-d15}}",
                "pop {{r4-r11, pc}}",
                weights = const offset_of!(Block, weights),
                patch = const offset_of!(Block, patch),
                input_offset = const offset_of!(Block, input_offset),
                table = const offset_of!(Block, table),
                zero_point = const offset_of!(Block, zero_point),
                channels = const offset_of!(Block, channels),
            )
        }
    };
}

const _: () = assert!(offset_of!(Block, corners) == 48);

/// Shifts the weights along into q1, across into q2, and both ways into q3; q7 is then the outputs.
macro_rules! shift_weights {
    () => {
        lines!(
            "vshl.i32 q2, q0, #8",
            "subs r6, #32",
            "vldrw.u32 q1, [r6, q7]",
            "vshl.i32 q3, q1, #8",
            "vldrw.u32 q7, [r12, #48]",
            "vadd.i32 q7, q7, r1",
        )
    };
}

/// One patch gives 2x2 outputs. An entry of the table is one offset of each kind.
macro_rules! square {
    ($signed:ident) => {
        lines!(
            "ldrd r1, r3, [r5], #8",
            "vmov q5[2], q5[0], r0, r4",
            "vldrw.u32 q4, [r1, q6]",
            "vmov q5[3], q5[1], r2, r6",
            "vmlav.s8 r0, q4, q0",
            "vadd.i32 q5, q5, r7",
            "vqrdmulh.s32 q5, q5, r8",
            $signed!("vqdmlah.s32 q5, q5, r11"),
            "vrshl.s32 q5, r9",
            "vmlav.s8 r4, q4, q2",
            "vadd.i32 q5, q5, r10",
            "vmlav.s8 r2, q4, q1",
            "vqshl.s32 q5, q5, #24",
            "vmlav.s8 r6, q4, q3",
            "vshr.s32 q5, q5, #24",
            "vstrb.32 q5, [r3, q7]",
        )
    };
}

kernel!(
    /// For a stride and a dilation of 1: 19 cycles for four outputs.
    square,
    shift_weights!(),
    square!(concat)
);

kernel!(
    /// As [`square`] where negative values are cut off, and need no exact rounding: 17 cycles.
    rectified_square,
    shift_weights!(),
    square!(skip)
);

kernel!(
    /// A patch for each output: 26 cycles for four. An entry of the table is four offsets of each
    /// kind, which r3, r12 and q7 take.
    single,
    "",
    lines!(
        "ldrd r3, r12, [r5], #8",
        "vmov q5[2], q5[0], r0, r4",
        "vldrw.u32 q4, [r3, q6]",
        "vmov q5[3], q5[1], r2, r6",
        "vmlav.s8 r0, q4, q0",
        "vadd.i32 q5, q5, r7",
        "vqrdmulh.s32 q5, q5, r8",
        "vldrw.u32 q4, [r12, q6]",
        "vqdmlah.s32 q5, q5, r11",
        "ldrd r3, r12, [r5], #8",
        "vmlav.s8 r2, q4, q0",
        "vrshl.s32 q5, r9",
        "vldrw.u32 q4, [r3, q6]",
        "vadd.i32 q5, q5, r10",
        "vmlav.s8 r4, q4, q0",
        "vldrw.u32 q4, [r12, q6]",
        "vqshl.s32 q5, q5, #24",
        "vldrw.u32 q7, [r5], #16",
        "vmlav.s8 r6, q4, q0",
        "vshr.s32 q5, q5, #24",
        "vstrb.32 q5, [r1, q7]",
    )
);
