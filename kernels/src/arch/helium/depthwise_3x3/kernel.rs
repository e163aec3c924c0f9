//! The loops of a depthwise convolution of up to 3x3 taps.
//!
//! Helium has no lane-wise multiply-accumulate of integers, but it has a dot product of 16 bytes. So
//! the input is staged in cells, where a word holds four neighbouring rows of one channel. Gathering
//! four words then gives a 4x4 patch of that channel, and an output is one dot product with weights
//! that are padded with zeros. Two channels take turns, and leave their sums in scratch. Eight are
//! then narrowed together, so that a channel needs little set-up of its own.
//!
//! ```text
//! scratch: | weights: 3 cells, 1 of zeros | strip | strip | ... | sums of weights | sums | spare |
//! strip:   | a cell for each column that a row of windows reads, padding included |
//! sums:    | channels 0, 2, 4, 6, then 1, 3, 5, 7 of a pixel | the next pixel | ...
//! ```

use core::mem::offset_of;

use super::frame::{Form, Tile};
use crate::arch::helium::requantize::{VectorRequantizer, any_scales};

/// Interleaves q0 to q3 into a cell, between four lines of scalar work.
macro_rules! store_cell {
    ($a:literal, $b:literal, $c:literal, $d:literal) => {
        lines!(
            $a,
            "vst40.8 {{q0, q1, q2, q3}}, [r1]",
            $b,
            "vst41.8 {{q0, q1, q2, q3}}, [r1]",
            $c,
            "vst42.8 {{q0, q1, q2, q3}}, [r1]",
            $d,
            "vst43.8 {{q0, q1, q2, q3}}, [r1]!",
        )
    };
}

/// Stages every strip from channel r10 on, with `$load` for the rows of a cell.
///
/// Registers: r0 the lines, r1 the cell, r2-r9 the rows and their steps, r12 the strips left.
macro_rules! stage {
    (repeated $bits:literal) => {
        // A widening load needs a low register, so the last row changes places with a step.
        stage!(
            @ lines!("mov lr, r7", "mov r7, r8", "mov r8, lr"), "add r6, r8", "add r7, r9";
            repeated!($bits, "q0", "r2", "q1", "r4"),
            repeated!($bits, "q2", "r6", "q3", "r7")
        )
    };
    ($($load:literal),+) => {
        stage!(@ "", "add r6, r7", "add r8, r9"; $($load),+)
    };
    (@ $start:expr, $third:literal, $fourth:literal; $($load:expr),+) => {
        lines!(
            "ldrd r0, r1, [r11, #{lines}]",
            "1:",
            "ldm r0, {{r2-r9}}",
            "add r2, r10",
            "add r4, r10",
            "add r6, r10",
            "add r8, r10",
            $start,
            "ldr lr, [r11, #{cells}]",
            "wls lr, lr, 3f",
            "2:",
            $($load,)+
            store_cell!("add r2, r3", "add r4, r5", $third, $fourth),
            "le lr, 2b",
            "3:",
            "ldrd r2, r3, [r11, #{lines_step}]",
            "add r0, r2",
            "add r1, r3",
            "subs r12, #1",
            "bne 1b",
        )
    };
}

/// Two rows of a cell under a depth multiplier of 2 or 4, whose lanes have so many `$bits`. A product
/// with the ones in q4 repeats each input through its lane.
macro_rules! repeated {
    ($bits:literal, $($to:literal, $from:literal),+) => {
        lines!(
            "vpstttt",
            $(concat!("vldrbt.u", $bits, " ", $to, ", [", $from, "]"),
              concat!("vmult.i", $bits, " ", $to, ", ", $to, ", q4"),)+
        )
    };
}

/// One column of two rows for both channels, whose patches come from `$first` and `$second`. The
/// lower row's sums are stored by the next column, so that no store waits for its product.
macro_rules! column {
    ($first:literal, $second:literal) => {
        lines!(
            $first,
            "vmlav.s8 r0, q4, q0",
            $second,
            "vmlav.s8 r2, q5, q2",
            "strd r4, r6, [r3], #32",
            "vmlav.s8 r4, q4, q1",
            "strd r0, r2, [r1], #32",
            "vmlav.s8 r6, q5, q3",
        )
    };
    (gathered) => {
        column!("vldrw.u32 q4, [q6, #128]!", "vldrw.u32 q5, [q6, #8]")
    };
}

/// Runs `$strip` over the strips for each pair of channels, which lie two apart. First comes `$start`.
///
/// Registers: q0 and q2 the weights, q4 and q5 the patches, q6 the addresses of the first patch's
/// words less two cells, with the first column in the last lane, and q7 those of the block; r1 the
/// sums and r12 their start, r5, r7 and r9 the row's sums, their end and the strips' gap; r10 four
/// times the channel in its block, and r8 its end.
macro_rules! pairs {
    ($start:expr, $strip:expr) => {
        lines!(
            "1:",
            "vadd.i32 q6, q7, r10",
            "vldrw.u32 q0, [q6, #-128]",
            // Channel 1 has its sum 16 bytes after that of channel 0, and channel 4 has 8.
            "add r0, r10, r10, lsl #3",
            "vldrw.u32 q2, [q6, #-120]",
            "vaddv.s8 r4, q0",
            "and r0, #48",
            "vaddv.s8 r6, q2",
            "add r1, r12, r0, lsr #1",
            $start,
            "2:",
            $strip,
            "vadd.i32 q6, q6, r9",
            "cmp r1, r7",
            "blo 2b",
            // The first channels of the pairs are 0, 1, 4 and 5.
            "add r10, #12",
            "bic r10, #8",
            "cmp r10, r8",
            "blo 1b",
        )
    };
}

/// Two columns a pass: 18 cycles for eight sums. q1 and q3 hold the weights a row lower, and r3 the
/// lower row's sums less a pixel. The first store there is noise, which the upper row overwrites.
macro_rules! two_rows {
    ($odd:ident) => {
        pairs!(
            lines!(
                "vshl.i32 q1, q0, #8",
                "strd r4, r6, [r1, #-32]",
                "vshl.i32 q3, q2, #8",
                "sub r3, r1, #32",
            ),
            lines!(
                "add r3, r5",
                "lsr lr, r5, #6",
                "3:",
                column!(gathered),
                column!("vshlc q4, r0, #32", "vshlc q5, r2, #32"),
                "le lr, 3b",
                $odd!(column!(gathered)),
                "add r1, r5",
                "strd r4, r6, [r3]",
            )
        )
    };
}

/// Finishes one pixel in q0 and q1, and scales the next.
macro_rules! pass {
    ($finish:ident, $scale:ident, $signed:ident, $store:expr) => {
        lines!(
            $finish!("vqmovnt.s32 q0, q1"),
            $scale!("vldrw.u32 q1, [r0, #16]"),
            $finish!("vqmovnb.s16 q0, q0"),
            $finish!($store),
            $scale!(lines!(
                "vadd.i32 q1, q1, q3",
                "vldrw.u32 q0, [r0], #32",
                "vqrdmulh.s32 q1, q1, q5",
                "vadd.i32 q0, q0, q2",
                "vqrdmulh.s32 q0, q0, q4",
                $finish!("add r5, r10"),
                $signed!("vqdmlah.s32 q0, q0, r1"),
                "vqrdmlash.s32 q0, q6, r4",
                "vqmovnb.s32 q0, q0",
                $signed!("vqdmlah.s32 q1, q1, r1"),
                "vqrdmlash.s32 q1, q7, r4",
            )),
        )
    };
}

/// Narrows the block's sums, as [`narrow`](crate::arch::helium::requantize::narrow) does but with the bias to add.
///
/// Registers: q0 and q1 the even and odd sums, q2 and q3 their bias, q4 and q5 their multipliers, q6
/// and q7 their factors; r0 the sums, r1 the factor 1, r4 the zero point, r5 the output, r8 and r9 the
/// runs and their pixels, r10 and r12 the steps after a pixel and a run, lr the block's first channel.
macro_rules! outputs {
    ($signed:ident, $store:expr) => {
        lines!(
            "add r5, lr",
            "sub r9, #1",
            "1:",
            pass!(skip, concat, $signed, $store),
            "wls lr, r9, 3f",
            "2:",
            pass!(concat, concat, $signed, $store),
            "le lr, 2b",
            "3:",
            pass!(concat, skip, $signed, $store),
            "add r5, r12",
            "subs r8, #1",
            "bne 1b",
        )
    };
}

/// Adds the input offset's share to the bias, and leaves the sums' address in r0.
macro_rules! fold_offset {
    () => {
        lines!(
            "ldr r0, [r11, #{sums}]",
            "ldr r1, [r11, #{input_offset}]",
            "vldrw.u32 q1, [r0, #-32]",
            "vmla.s32 q2, q1, r1",
            "vldrw.u32 q1, [r0, #-16]",
            "vmla.s32 q3, q1, r1",
        )
    };
}

/// Computes the tile's channels, and clamps them to int8.
///
/// A cell takes 16 cycles to stage, 18 under a depth multiplier of 2 or 4, and 40 under another.
/// A sum takes 2.25, or 4 in the single form. Eight are narrowed in 13, or in 18 if they are fewer or
/// negative values need a step of their own.
///
/// # Safety
///
/// The channels exist in the constants and in each line and output, and the
/// scratch has the strips with their padding, the sums, and a cell after the strips that may be read.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn convolve(tile: &mut Tile) {
    assembly!(
        "push {{r4-r11, lr}}",
        "vpush {{d8-d15}}",
        "mov r11, r0",
        "ldrd r10, r0, [r0]",
        // Stage 16 channels: first their weights, as an image of three columns.
        "10:",
        "sub r0, r10",
        "vctp.8 r0",
        "add r0, r11, #{weights}",
        "ldm r0, {{r0-r3, r6, r7, lr}}",
        "add r0, r10",
        "mla r4, r6, r3, r0",
        "mla r5, r7, r3, r4",
        "vmov.i32 q3, #0",
        "1:",
        "vpsttt",
        "vldrbt.u8 q0, [r0]",
        "vldrbt.u8 q1, [r4]",
        "vldrbt.u8 q2, [r5]",
        "vmul.i8 q1, q1, r6",
        "add r0, r2",
        store_cell!("vmul.i8 q2, q2, r7", "add r4, r2", "add r5, r2", ""),
        "le lr, 1b",
        "ldrd r12, r0, [r11, #{strips}]",
        "cmp r0, #0",
        "bne 30f",
        "ldr r0, [r11, #{form}]",
        "cmp r0, #{single}",
        "beq 31f",
        stage!(
            "vpstttt",
            "vldrbt.u8 q0, [r2]",
            "vldrbt.u8 q1, [r4]",
            "vldrbt.u8 q2, [r6]",
            "vldrbt.u8 q3, [r8]"
        ),
        // Sum eight channels.
        "11:",
        "ldrd r0, r1, [r11]",
        "ldr r4, [r11, #{scratch}]",
        "movs r2, #5",
        "vddup.u32 q7, r2, #1",
        "subs r1, r0",
        "usat r8, #5, r1, lsl #2",
        "vshl.i32 q7, q7, #6",
        "and r0, #8",
        "add r4, r4, r0, lsl #2",
        "vadd.i32 q7, q7, r4",
        "mov r10, #0",
        "add r0, r11, #{form}",
        "ldm r0, {{r0, r5, r7, r9, r12}}",
        "cmp r0, #{odd}",
        "bhi 32f",
        "blo 33f",
        two_rows!(concat),
        // Narrow them.
        "12:",
        "add r2, r11, #{bias}",
        "ldm r2!, {{r0, r1, r5, r8, r9, r12}}",
        "ldm r2, {{r2, r3, r6, r7, r10}}",
        "ldr lr, [r11]",
        "mla r0, r1, lr, r0",
        "cmp lr, r6",
        "bhs 34f",
        "vld20.32 {{q2, q3}}, [r0]",
        "add r2, r2, lr, lsl #2",
        "vld21.32 {{q2, q3}}, [r0]",
        "add r3, r3, lr, lsl #2",
        "vld20.32 {{q6, q7}}, [r3]",
        "vmov.i32 q0, #0x80000000",
        "vld21.32 {{q6, q7}}, [r3]",
        "vshl.u32 q6, q0, q6",
        "vld20.32 {{q4, q5}}, [r2]",
        "vshl.u32 q7, q0, q7",
        "vld21.32 {{q4, q5}}, [r2]",
        "vmin.s32 q0, q6, q7",
        fold_offset!(),
        "mov r6, #1 << 20",
        "vminv.s32 r6, q0",
        "cmp r6, r7",
        "blt 35f",
        "lsrs r6, #20",
        "vadd.i32 q6, q6, r6",
        "ldr r4, [r11, #{requantizer} + {zero_point}]",
        "vadd.i32 q7, q7, r6",
        outputs!(skip, "vstrb.16 q0, [r5]"),
        "13:",
        "ldrd r10, r0, [r11]",
        "add r10, #8",
        "str r10, [r11]",
        "cmp r10, r0",
        "bhs 14f",
        "tst r10, #8",
        "bne 11b",
        "b 10b",
        "14:",
        "vpop {{d8-d15}}",
        "pop {{r4-r11, pc}}",
        // The other ways to stage, to sum and to narrow.
        "30:",
        "ldrd r10, r2, [r11, #{source}]",
        "vmov.i8 q4, #1",
        "cmp r2, #2",
        "beq 37f",
        "cmp r2, #4",
        "beq 38f",
        "vldrb.u8 q4, [r0]",
        stage!(
            "vpstttt",
            "vldrbt.u8 q0, [r2, q4]",
            "vldrbt.u8 q1, [r4, q4]",
            "vldrbt.u8 q2, [r6, q4]",
            "vldrbt.u8 q3, [r8, q4]"
        ),
        "b 11b",
        "37:",
        stage!(repeated 16),
        "b 11b",
        "38:",
        stage!(repeated 32),
        "b 11b",
        "31:",
        stage!("vpsttt", "vldrbt.u8 q0, [r2]", "vldrbt.u8 q1, [r4]", "vldrbt.u8 q2, [r6]"),
        "b 11b",
        "32:",
        "ldr r3, [r11, #{patch_step}]",
        pairs!(
            "strd r4, r6, [r1, #-32]",
            lines!(
                "lsr lr, r5, #5",
                "3:",
                "vldrw.u32 q4, [q6, #128]",
                "vmlav.s8 r0, q4, q0",
                "vldrw.u32 q5, [q6, #136]",
                "vmlav.s8 r2, q5, q2",
                "vadd.i32 q6, q6, r3",
                "strd r0, r2, [r1], #32",
                "le lr, 3b",
            )
        ),
        "b 12b",
        "33:",
        two_rows!(skip),
        "b 12b",
        "34:",
        "ldr r7, [r11, #{end}]",
        "add r2, r2, lr, lsl #2",
        "add r3, r3, lr, lsl #2",
        "sub r7, lr",
        "movs r6, #0",
        "vidup.u32 q0, r6, #2",
        "movs r6, #1",
        "vidup.u32 q1, r6, #2",
        "mov r6, #-1",
        "vptttt.s32 lt, q0, r7",
        "vldrwt.u32 q6, [r3, q0, uxtw #2]",
        "vldrwt.u32 q2, [r0, q0, uxtw #2]",
        "vmaxvt.s32 r6, q6",
        "vldrwt.u32 q4, [r2, q0, uxtw #2]",
        "vptttt.s32 lt, q1, r7",
        "vldrwt.u32 q7, [r3, q1, uxtw #2]",
        "vldrwt.u32 q3, [r0, q1, uxtw #2]",
        "vmaxvt.s32 r6, q7",
        "vldrwt.u32 q5, [r2, q1, uxtw #2]",
        "vmov.i32 q0, #0x80000000",
        "negs r6, r6",
        "vshl.u32 q6, q0, q6",
        fold_offset!(),
        "vshl.u32 q7, q0, q7",
        // r6 is positive if every shift is to the right.
        "35:",
        "cmp r6, #0",
        "ble 36f",
        "ldr r7, [r11, #{end}]",
        "ldr r4, [r11, #{requantizer} + {zero_point}]",
        "movs r1, #1",
        "sub r7, lr",
        "vctp.16 r7",
        outputs!(concat, lines!("vpst", "vstrbt.16 q0, [r5]")),
        "b 13b",
        // The even channels of a run, then the odd ones. The stack holds the two biases and the tile.
        "36:",
        "push {{r11, r12}}",
        "vpush {{d4-d7}}",
        "add r3, r11, #{requantizer}",
        "mov r11, r9",
        "sub r9, #1",
        "mla r9, r9, r10, r12",
        "mov r1, r5",
        "mov r7, lr",
        "1:",
        "mov r2, r7",
        "vidup.u32 q7, r2, #2",
        "vldrw.u32 q2, [sp]",
        "bl {any_scales}",
        "adds r0, #16",
        "adds r2, r7, #1",
        "vidup.u32 q7, r2, #2",
        "vldrw.u32 q2, [sp, #16]",
        "bl {any_scales}",
        "subs r0, #16",
        "add r0, r0, r11, lsl #5",
        "add r1, r9",
        "subs r8, #1",
        "bne 1b",
        "add sp, #32",
        "pop {{r11, r12}}",
        "b 13b",
        end = const offset_of!(Tile, end),
        odd = const Form::Odd as u32,
        single = const Form::Single as u32,
        weights = const offset_of!(Tile, weights),
        input_offset = const offset_of!(Tile, input_offset),
        requantizer = const offset_of!(Tile, requantizer),
        zero_point = const VectorRequantizer::ZERO_POINT,
        any_scales = sym any_scales,
        scratch = const offset_of!(Tile, scratch),
        lines = const offset_of!(Tile, lines),
        strips = const offset_of!(Tile, strips),
        cells = const offset_of!(Tile, cells),
        lines_step = const offset_of!(Tile, lines_step),
        source = const offset_of!(Tile, source),
        form = const offset_of!(Tile, form),
        sums = const offset_of!(Tile, sums),
        patch_step = const offset_of!(Tile, patch_step),
        bias = const offset_of!(Tile, bias),
    )
}
