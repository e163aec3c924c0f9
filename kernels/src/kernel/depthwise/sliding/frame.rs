//! What the kernel keeps on its stack, and the function that fills that in.

use core::mem::MaybeUninit;
use core::ptr;

use crate::arch::dsp::assembly::both_halves;
use crate::kernel::depthwise::scratch::{LANES, TABLE_WORDS, cell_words};
use crate::layer::{ConvolutionParts, Window};

/// The columns in one turn of the loop, an even number. The commonest layers get the longest loop.
#[inline(always)]
pub(super) const fn unroll(stride: usize, is_signed: bool) -> usize {
    if stride == 1 && !is_signed { 4 } else { 2 }
}

/// The bytes of code that a column takes.
#[inline(always)]
pub(super) const fn column_code(stride: usize, is_signed: bool) -> usize {
    92 + 4 * stride + 8 * is_signed as usize
}

/// What the kernel keeps on its stack for one tile. Distances are in bytes. Rows are
/// those of the input, and wrap around in the padding above it.
#[repr(C, align(8))]
pub(super) struct Frame {
    // These seven are loaded at once, and so are the next nine.
    pub table: *mut i32,
    /// The first of the four channels.
    pub channel: usize,
    pub weights: *const i8,
    pub channels: usize,
    pub shifts: *const i32,
    pub multipliers: *const i32,
    /// Null if there is none.
    pub bias: *const i32,

    /// The word before the first cell that is not padding.
    pub first_cell: *mut i32,
    /// From `from` to that cell's last column.
    pub first_index: isize,
    /// The first row under the two rows of outputs.
    pub row: usize,
    pub height: usize,
    /// The rows at which they can start and read no padding.
    pub inner: usize,
    pub line: usize,
    /// `input`, at the first of the four channels.
    pub from: *const i8,
    pub step: usize,
    /// The input's offset, in both halves.
    pub offset: u32,

    /// In row 0, the pixel after the tile's last.
    pub input: *const i8,
    /// In the first row of outputs, the tile's last pixel.
    pub output: *mut i8,
    pub output_line: usize,
    pub first_row: usize,
    /// The value of `row` at which only one row of outputs is left, if there is such a one.
    pub odd_row: usize,
    pub end_row: usize,
    pub columns: usize,
    /// The last cell but one, and the way back from there to the next channel's word of the table.
    pub stop: *mut i32,
    pub rewind: usize,
    /// The cells that staging writes.
    pub staged: [*mut i32; 2],
    /// After the table's first line.
    pub table_end: *mut i32,
    /// With a stride of 2: as `first_index`, for that cell's first column.
    pub low_index: isize,
    /// 1 if the tile's last column of input is padding, else 0.
    pub is_cut: usize,
    /// The code that the first turn skips, plus 1 for the loop without a ReLU. The kernel makes an
    /// address of it.
    pub entry: usize,
    /// Twice the zero point, plus one.
    pub rounding: i32,
    // Only the kernel uses these.
    pub to: MaybeUninit<*mut i8>,
    pub own_bias: MaybeUninit<i32>,
}

/// A layer, and the tile that comes next.
pub(super) struct Tiles<'a> {
    pub parts: &'a ConvolutionParts<'a>,
    pub output: *mut i8,
    pub scratch: *mut i32,
    /// The tile's first column of outputs, and the most that it has.
    pub first: usize,
    pub columns: usize,
    pub stride: usize,
}

/// Fills the frame for the next tile.
pub(super) extern "C" fn fill(frame: &mut MaybeUninit<Frame>, tiles: &Tiles) {
    let &Tiles {
        parts: &ConvolutionParts { shape, filter, input, .. },
        scratch: table,
        first: x,
        stride,
        ..
    } = tiles;
    let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
    let (count, cell) = (tiles.columns.min(columns.output - x), cell_words(stride));
    // The tile's columns of input, of which the first and the last may be padding.
    let left = (x * stride).wrapping_sub(columns.padding);
    let (skipped, right) =
        (usize::from(left == usize::MAX), left.wrapping_add((count - 1) * stride + 3));
    let (first, end) = (left.wrapping_add(skipped), columns.input.min(right));
    let index = |column: usize| -(((end - column.min(end - 1)) * channels) as isize);
    let (stop, first_row) =
        (TABLE_WORDS + cell * (count + 1 - stride), rows.padding.wrapping_neg());
    // With a stride of 1, the last column has code of its own, and may be the only one.
    let is_signed = filter.output.min < filter.output.zero_point;
    let (turn, looped) = (unroll(stride, is_signed), count + stride - 2);
    let entry = if looped == 0 { turn } else { looped.wrapping_neg() & (turn - 1) };
    frame.write(Frame {
        table,
        channel: 0,
        weights: filter.weights.as_ptr(),
        channels,
        shifts: filter.shifts.as_ptr(),
        multipliers: filter.multipliers.as_ptr(),
        bias: filter.bias.map_or(ptr::null(), <[i32]>::as_ptr),
        first_cell: table.wrapping_add(TABLE_WORDS + cell * skipped - 1),
        first_index: index(first + skipped * (stride - 1)),
        row: 0,
        height: rows.input,
        inner: rows.input.saturating_sub(stride + 2),
        line: columns.input * channels,
        from: ptr::null(),
        step: channels,
        offset: both_halves(-i32::from(filter.input_zero_point)),
        input: input.as_ptr().wrapping_add(end * channels),
        output: tiles.output.wrapping_add((x + count - 1) * channels),
        output_line: columns.output * channels,
        first_row,
        odd_row: first_row.wrapping_add((rows.output - 1) * stride),
        end_row: first_row.wrapping_add(((rows.output + 1) & !1) * stride),
        columns: count,
        stop: table.wrapping_add(stop),
        rewind: 4 * (stop + cell * (stride - 1) - 1),
        staged: [skipped, count + 3 - stride - (right - end) * (2 - stride)]
            .map(|at| table.wrapping_add(TABLE_WORDS + cell * at)),
        table_end: table.wrapping_add(LANES),
        low_index: index(first),
        is_cut: right - end,
        entry: entry * column_code(stride, is_signed) + usize::from(is_signed),
        rounding: 2 * i32::from(filter.output.zero_point) + 1,
        to: MaybeUninit::uninit(),
        own_bias: MaybeUninit::uninit(),
    });
}
