//! Depthwise convolution of a tile of windows that have the same taps, eight channels at a time.
//!
//! A pass keeps the weights of up to five taps in registers while the tile's pixels stream past. It
//! adds to the sums of the pass before, and the first starts from the bias, into which the input's
//! zero point is folded.
//!
//! A product fits a 16-bit lane, and is not negative once [`LIFT`] is added. So a 32-bit lane holds
//! `even + 65536 * odd`, the products of two channels. One addition sums those lanes, and one
//! `vqdmlah` sums their upper halves. The even channel's sum follows from the two.
//!
//! ```text
//! scratch: | a `Tap` for each tap | the folded bias | the sums of each pixel, line by line |
//! ```

use core::mem::offset_of;

use super::depthwise_pixel::{Outputs, Taps};
use super::requantize::{VectorRequantizer, narrow};
use crate::layer::{Convolution, Filter};
use crate::plan::direct::{LANES, TAP_BYTES, later_taps, tile_pixels};
use crate::plan::helium::PIXEL_SUMS;
use crate::plan::helium::even_part;

/// The negative of the least product of two int8 values.
const LIFT: i32 = 127 * 128;

/// A tap of the block that is under way.
#[repr(C)]
struct Tap {
    weights: [i16; LANES],
    /// That of the tile's first pixel.
    input: *const i8,
}

const _: () = assert!(size_of::<Tap>() == TAP_BYTES);

/// Distances are in bytes, and no count is zero.
#[repr(C)]
struct Tile<'a> {
    /// Those of the first pixel: at most 256, so that the sum of a channel's weights fits 16 bits.
    taps: Taps,
    /// Of a line of outputs.
    pixels: usize,
    /// From the window after a line's last to the next line's first.
    gap: usize,
    /// From one window to the next.
    step: usize,
    sums: *mut i32,
    lines: usize,
    output: *mut i8,
    /// From one line to the next.
    output_step: usize,
    requantizer: VectorRequantizer<'a>,
}

/// Cuts regions into tiles that fit the scratch, for one span of channels.
pub(super) struct Tiler<'a> {
    tile: Tile<'a>,
    run: unsafe extern "C" fn(&Tile),
    /// The most pixels of a tile.
    room: usize,
}

impl<'a> Tiler<'a> {
    /// # Safety
    ///
    /// The filter has the channels of `taps`, from `first` on. Their scratch has so many `words`, which
    /// are at least [`least_depthwise`](crate::plan::helium::least_depthwise).
    #[inline(always)]
    pub unsafe fn new(
        taps: Taps,
        is_picked: bool,
        (shape, filter): (&Convolution, &Filter<'a>),
        first: usize,
        words: usize,
    ) -> Self {
        let (own, room) = (first..first + taps.channels, tile_pixels(shape, 4 * words));
        // SAFETY: the caller vouches for the channels.
        let (multipliers, shifts) = unsafe {
            (filter.multipliers.get_unchecked(own.clone()), filter.shifts.get_unchecked(own))
        };
        let tile = Tile {
            pixels: 0,
            gap: 0,
            step: 0,
            sums: taps.scratch.wrapping_add(words).wrapping_byte_sub(room * PIXEL_SUMS),
            lines: 0,
            output: core::ptr::null_mut(),
            output_step: 0,
            requantizer: VectorRequantizer::new(multipliers, shifts, filter.output),
            taps,
        };
        Self { tile, run: if is_picked { picked_block } else { whole_blocks }, room }
    }

    /// Those of the next region's first output.
    #[inline(always)]
    pub fn taps(&mut self) -> &mut Taps {
        &mut self.tile.taps
    }

    /// Computes a region's rows and columns of outputs, of which the first lies at `output`.
    ///
    /// # Safety
    ///
    /// Each output is writable, and its 1 to 256 taps are readable, for all channels and picks.
    #[inline(always)]
    pub unsafe fn convolve(&mut self, [down, right]: [Outputs; 2], output: *mut i8) {
        // A line takes longer to start than a pixel. Rows that follow each other in the input and in the
        // output are one line, and otherwise lines run along the longer side.
        let is_one_line = down.output == right.count * right.output
            && down.input == right.count.wrapping_mul(right.input);
        let (along, across) = match is_one_line {
            true => {
                (Outputs { count: right.count * down.count, ..right }, Outputs { count: 1, ..down })
            }
            false if down.count > right.count => (down, right),
            false => (right, down),
        };
        let tile = &mut self.tile;
        (tile.step, tile.requantizer.stride, tile.output_step) =
            (along.input, along.output, across.output);
        (tile.pixels, tile.lines, tile.output) = (along.count, across.count, output);
        tile.gap = across.input.wrapping_sub(along.count.wrapping_mul(along.input));
        // SAFETY: the caller vouches for the region, and `room` counts the pixels whose sums fit.
        unsafe {
            match along.count * across.count <= self.room {
                true => (self.run)(tile),
                false => self.in_parts(across.input),
            }
        }
    }

    /// Computes a tile that is too large, whose windows lie `line_step` apart from line to line.
    ///
    /// # Safety
    ///
    /// As for [`convolve`](Self::convolve).
    #[inline(never)]
    unsafe fn in_parts(&mut self, line_step: usize) {
        let tile = &mut self.tile;
        let (pixels, lines, input, output) =
            (tile.pixels, tile.lines, tile.taps.input, tile.output);
        let width = even_part(pixels, self.room);
        let height = even_part(lines, self.room / width.max(1));
        let (mut x, mut y) = (0, 0);
        while y < lines {
            (tile.pixels, tile.lines) = (width.min(pixels - x), height.min(lines - y));
            tile.gap = line_step.wrapping_sub(tile.pixels.wrapping_mul(tile.step));
            tile.taps.input = input.wrapping_add(y * line_step + x * tile.step);
            tile.output = output.wrapping_add(y * tile.output_step + x * tile.requantizer.stride);
            // SAFETY: this part of the region has at most `room` pixels.
            unsafe { (self.run)(tile) };
            (x, y) = if x + width < pixels { (x + width, y) } else { (0, y + height) };
        }
    }
}

/// The lines, if a pass of `$taps` taps has a tap number `$tap`, counted from 1.
macro_rules! if_tap {
    ($tap:literal of $taps:literal, $($line:expr),*) => {
        lines!(concat!(".if ", $taps, " >= ", $tap), $($line,)* ".endif")
    };
}

/// Takes the next tap's weights into `$weights`, and the address of its input into `$input`.
macro_rules! next_tap {
    ($weights:literal, $input:literal) => {
        lines!(
            concat!("vldrw.u32 ", $weights, ", [r2], #{tap}"),
            concat!("ldr ", $input, ", [r2, #{tap_input} - {tap}]"),
        )
    };
}

/// Leaves a tap's lifted products in `$to`, or adds them to the sums. `$picks` ends the address.
macro_rules! products {
    (sums, $weights:literal, $input:literal, $picks:literal) => {
        lines!(
            products!("q2", $weights, $input, $picks),
            "vadd.i32 q0, q0, q2",
            "vqdmlah.s32 q1, q2, r10",
        )
    };
    ($to:literal, $weights:literal, $input:literal, $picks:literal) => {
        lines!(
            concat!("vldrb.s16 ", $to, ", [", $input, $picks, "]"),
            concat!("vmlas.i16 ", $to, ", ", $weights, ", r9"),
        )
    };
}

/// Sums so many `$taps` of every pixel, and adds the bias or the sums so far, as `$start` says. The fourth
/// tap's weights go to `$fourth`. A pixel takes 5 cycles a tap, or 8 if picked, and 5 more.
///
/// It finds the folded bias in r1, its first [`Tap`] in r2, [`LIFT`] in r9, the tile in r10 and -65536 in
/// r11. It keeps r1, r9 and r11, moves r2 past its taps, and ends at the label 13.
///
/// Registers: q0 the sum of whole lanes, q1 that of their upper halves, q2 a tap's products, q4-q7 and
/// q3 the weights; r0 and r4-r7 each tap's input, r8 their step, r3 the sums, r10 the factor 2^15, r12 the
/// lines left. The steps stand where two instructions of one pipe would meet.
macro_rules! pass {
    ($taps:literal, $start:tt, $fourth:literal, $picks:literal) => {
        lines!(
            next_tap!("q4", "r0"),
            if_tap!(2 of $taps, next_tap!("q5", "r4")),
            if_tap!(3 of $taps, next_tap!("q6", "r5")),
            if_tap!(4 of $taps, next_tap!($fourth, "r6")),
            if_tap!(5 of $taps, next_tap!("q3", "r7")),
            "ldrd r3, r12, [r10, #{sums}]",
            "ldr r8, [r10, #{step}]",
            "mov r10, #1 << 15",
            "1:",
            "ldr lr, [sp]",
            "2:",
            products!("q0", "q4", "r0", $picks),
            if_tap!(2 of $taps, products!("q2", "q5", "r4", $picks), "vadd.i32 q0, q0, q2", "add r4, r8"),
            // Two products do not carry into the upper half, so one shift serves both.
            "vshr.u32 q1, q0, #16",
            if_tap!(3 of $taps, products!(sums, "q6", "r5", $picks)),
            if_tap!(4 of $taps, products!(sums, $fourth, "r6", $picks)),
            if_tap!(5 of $taps, products!(sums, "q3", "r7", $picks), "add r7, r8"),
            pass!($start, if_tap!(4 of $taps, "add r6, r8")),
            "vst20.32 {{q0, q1}}, [r3]",
            if_tap!(3 of $taps, "add r5, r8"),
            "vst21.32 {{q0, q1}}, [r3]!",
            "add r0, r8",
            "le lr, 2b",
            "subs r12, #1",
            "beq 13f",
            "ldr lr, [sp, #4]",
            "add r0, lr",
            if_tap!(2 of $taps, "add r4, lr"),
            if_tap!(3 of $taps, "add r5, lr"),
            if_tap!(4 of $taps, "add r6, lr"),
            if_tap!(5 of $taps, "add r7, lr"),
            "b 1b",
        )
    };
    (bias, $step:expr) => {
        lines!(
            "vldrw.u32 q2, [r1]",
            "vmla.s32 q0, q1, r11",
            "vadd.i32 q0, q0, q2",
            "vldrw.u32 q2, [r1, #16]",
            $step,
            "vadd.i32 q1, q1, q2",
        )
    };
    (sums, $step:expr) => {
        lines!(
            "vld20.32 {{q2, q3}}, [r3]",
            "vmla.s32 q0, q1, r11",
            "vld21.32 {{q2, q3}}, [r3]",
            "vadd.i32 q0, q0, q2",
            $step,
            "vadd.i32 q1, q1, q3",
        )
    };
}

/// Computes each block of a tile: it widens the weights and folds the bias, runs the passes, and narrows
/// each line. Each pass after the first has `$later` taps, and the first has the others. `$picked` keeps or
/// skips what only a picked block needs, whose picks stay in q7, and `$whole` does the opposite.
///
/// The stack holds a line's pixels, the gap, the lines left to narrow, the block's first channel and the tile.
macro_rules! blocks {
    ($name:ident, $later:literal, $fourth:literal, $picks:literal, $whole:ident, $picked:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(tile: &Tile) {
            assembly!(
                "push {{r4-r11, lr}}",
                "vpush {{d8-d15}}",
                "mov r10, r0",
                "ldrd r1, r2, [r0, #{pixels}]",
                "mov r8, #0",
                "push {{r1-r3, r8, r10}}",
                "adds r0, #{picks}",
                $picked!("vldrb.u16 q7, [r0]"),
                "10:",
                "mov r12, r10",
                "mov lr, r8",
                "ldm r12, {{r0-r11}}",
                $picked!("vctp.16 r9"),
                "add r2, r2, lr, lsl #2",
                "vld20.32 {{q0, q1}}, [r2]",
                "add r0, lr",
                "vld21.32 {{q0, q1}}, [r2]",
                "add r1, lr",
                "vmov.i32 q2, #0",
                "mov r2, r3",
                "mul r9, r4, r10",
                "1:",
                "dls lr, r4",
                "2:",
                $whole!("vldrb.s16 q3, [r1]"),
                $picked!(lines!("vpst", "vldrbt.s16 q3, [r1]")),
                "vadd.i16 q2, q2, q3",
                "str r0, [r2, #{tap_input}]",
                "vstrw.32 q3, [r2], #{tap}",
                "add r0, r5",
                "add r1, r6",
                "le lr, 2b",
                "add r0, r7",
                "add r1, r8",
                "subs r10, #1",
                "bne 1b",
                // The bias gains the offset times the weights, and loses the lift of every tap.
                "vdup.16 q3, r11",
                "vmullb.s16 q4, q2, q3",
                "mov r4, r9",
                "vadd.i32 q0, q0, q4",
                "vmullt.s16 q4, q2, q3",
                "movw r9, #{lift}",
                "vadd.i32 q1, q1, q4",
                "mul r6, r4, r9",
                "mov r1, r2",
                "vsub.i32 q0, q0, r6",
                "vstrw.32 q0, [r1]",
                "vsub.i32 q1, q1, r6",
                "vstrw.32 q1, [r1, #16]",
                "mov r2, r3",
                "mov r10, r12",
                "movs r11, #0",
                "movt r11, #0xffff",
                concat!("cmp r4, #", $later, " + 1"),
                "bhi 20f",
                "11:",
                "tbh [pc, r4, lsl #1]",
                "12:",
                ".hword 0, (21f - 12b) / 2, (22f - 12b) / 2, (23f - 12b) / 2, (24f - 12b) / 2",
                $whole!(".hword (25f - 12b) / 2"),
                "20:",
                concat!("subs r4, #", $later),
                concat!("cmp r4, #", $later, " + 1"),
                "bhi 20b",
                "b 11b",
                "21:",
                pass!(1, bias, $fourth, $picks),
                "22:",
                pass!(2, bias, $fourth, $picks),
                "23:",
                pass!(3, bias, $fourth, $picks),
                "24:",
                pass!(4, bias, $fourth, $picks),
                $whole!(lines!("25:", pass!(5, bias, $fourth, $picks))),
                "26:",
                pass!($later, sums, $fourth, $picks),
                "13:",
                "ldrd r8, r10, [sp, #12]",
                "cmp r2, r1",
                "bne 26b",
                "ldr r11, [sp]",
                "ldrd r7, r0, [r10, #{sums}]",
                "ldr r9, [r10, #{output}]",
                "14:",
                "str r0, [sp, #8]",
                "mov r0, r7",
                "mov r1, r9",
                "add r3, r10, #{requantizer}",
                "bl {narrow}",
                "ldr r0, [r10, #{output_step}]",
                "add r7, r7, r11, lsl #5",
                "add r9, r0",
                "ldr r0, [sp, #8]",
                "subs r0, #1",
                "bne 14b",
                "ldr r0, [r10, #{channels}]",
                "add r8, #8",
                "str r8, [sp, #12]",
                "cmp r8, r0",
                "blo 10b",
                "add sp, #20",
                "vpop {{d8-d15}}",
                "pop {{r4-r11, pc}}",
                tap = const size_of::<Tap>(),
                tap_input = const offset_of!(Tap, input),
                lift = const LIFT,
                pixels = const offset_of!(Tile, pixels),
                step = const offset_of!(Tile, step),
                sums = const offset_of!(Tile, sums),
                output = const offset_of!(Tile, output),
                output_step = const offset_of!(Tile, output_step),
                picks = const offset_of!(Tile, taps.picks),
                requantizer = const offset_of!(Tile, requantizer),
                channels = const offset_of!(Tile, taps.channels),
                narrow = sym narrow,
            )
        }
    };
}

blocks!(whole_blocks, 4, "q7", "", concat, skip);
blocks!(picked_block, 3, "q3", ", q7", skip, concat);

const _: () = assert!(later_taps(false) == 4 && later_taps(true) == 3);
