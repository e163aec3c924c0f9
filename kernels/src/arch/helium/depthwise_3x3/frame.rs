//! What the kernel reads of a tile, and the padding that it finds in the scratch.

use core::mem::offset_of;

use crate::arch::helium::requantize::VectorRequantizer;

/// A word for each of 16 channels.
pub(super) type Cell = [i32; 16];

/// The cells of weights, with one of zeros.
pub(super) const WEIGHT_CELLS: usize = 4;

/// Where the pixels of an input row lie. A row of padding is one pixel, with a step of 0.
#[repr(C)]
pub(super) struct Line {
    pub start: *const i8,
    pub step: usize,
}

/// What a strip gives.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Form {
    /// Two rows of outputs, with strides of 1 and an even number of columns.
    Even,
    /// Likewise with an odd number, at least 3.
    Odd,
    /// One row, with any strides. A word has only three rows.
    Single,
}

/// Some channels of a tile of outputs. Each group of fields is in the order of the registers that
/// hold it. Distances are in bytes, and no count but `cells` is zero.
#[repr(C)]
pub(super) struct Tile<'a> {
    /// The first channel, a multiple of 16. It is moved to the end.
    pub channel: usize,
    pub end: usize,

    /// `[rows, columns, channels]`.
    pub weights: *const i8,
    pub scratch: *mut Cell,
    pub channels: usize,
    /// From one row of weights to the next.
    pub weights_step: usize,
    /// 1 if the kernel has a second row, and likewise a third. Otherwise 0.
    pub has_rows: [usize; 2],
    pub columns: usize,

    /// The first strip's four rows, which overlap the next strip's.
    pub lines: *const Line,
    /// The first strip's first cell that is not padding.
    pub staged: *mut Cell,
    /// The cells of a strip that are not padding.
    pub cells: usize,
    /// From one strip's lines to the next's.
    pub lines_step: usize,
    /// From one strip's last cell that is not padding to the next's first.
    pub padding: usize,
    pub strips: usize,
    /// Under a depth multiplier: the first input channel, and where each output's lies from it. The
    /// tile then has at most 16 channels.
    pub picks: *const [u8; 16],
    pub source: usize,
    pub multiplier: usize,

    pub form: Form,
    /// The sums of one row of outputs.
    pub row_sums: usize,
    pub sums_end: *const i32,
    /// From the patch after a strip's last to the next strip's first.
    pub strip_gap: usize,
    pub sums: *mut i32,
    /// In the single form, from one patch to the next.
    pub patch_step: usize,

    pub bias: *const i32,
    /// From one channel's bias to the next's: 0 if eight zeros stand for all.
    pub bias_step: usize,
    /// Channel 0 of the first output.
    pub output: *mut i8,
    /// The outputs are so many runs of so many pixels.
    pub runs: usize,
    pub pixels: usize,
    /// From a run's last pixel to the next's first.
    pub run_gap: usize,
    /// It has the limits of int8.
    pub requantizer: VectorRequantizer<'a>,
    pub input_offset: i32,
}

/// Fills what stays the same for all channels and for every tile of the same columns: the cells of zeros
/// after the weights, the padding at both ends of each strip, and a `pixel` of padding with so many `channels`.
///
/// It takes 8 cycles a cell and 6 a strip. Registers: q0 the zero point; r1 the next cell, r2 the bytes
/// to fill there, r3 those of a strip that are not padding, r4 those between two strips, r5 the strips left.
///
/// # Safety
///
/// The scratch has the tile's strips, and the pixel is writable.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn pad(tile: &Tile, zero_point: i8, pixel: *mut i8, channels: usize) {
    assembly!(
        "push {{r4-r6, lr}}",
        "vdup.8 q0, r1",
        "dlstp.8 lr, r3",
        "1:",
        "vstrb.8 q0, [r2], #16",
        "letp lr, 1b",
        "vmov.i32 q1, #0",
        "ldr r1, [r0, #{scratch}]",
        "ldr r2, [r0, #{columns}]",
        "add r1, r1, r2, lsl #6",
        "rsb r2, r2, #{weight_cells}",
        "lsl lr, r2, #2",
        "1:",
        "vstrw.32 q1, [r1], #16",
        "le lr, 1b",
        "ldrd r4, r5, [r0, #{padding}]",
        "cbz r4, 4f",
        "ldrd r6, r3, [r0, #{staged}]",
        "subs r6, r1",
        "mov r2, r6",
        "2:",
        "wlstp.8 lr, r2, 3f",
        "1:",
        "vstrb.8 q0, [r1], #16",
        "letp lr, 1b",
        "3:",
        "add r1, r1, r3, lsl #6",
        "mov r2, r4",
        "subs r5, #1",
        "bne 2b",
        // The last strip has only its own end.
        "subs r2, r6",
        "wlstp.8 lr, r2, 4f",
        "1:",
        "vstrb.8 q0, [r1], #16",
        "letp lr, 1b",
        "4:",
        "pop {{r4-r6, pc}}",
        scratch = const offset_of!(Tile, scratch),
        columns = const offset_of!(Tile, columns),
        padding = const offset_of!(Tile, padding),
        staged = const offset_of!(Tile, staged),
        weight_cells = const WEIGHT_CELLS,
    )
}
