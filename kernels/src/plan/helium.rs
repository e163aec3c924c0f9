//! The scratch of the Helium kernels, in bytes. They fit their tiles to what they are given, so
//! each size only has to hold the smallest tile, and to grow with the image.

use crate::layer::{Axis, Convolution, Window, saturated};

/// What a layer takes unless it needs less, or its smallest tile needs more.
const BUDGET: usize = 4864;

/// The sums of eight channels of one pixel.
pub(crate) const PIXEL_SUMS: usize = 32;

/// A spare pixel of sums at each end, and a vector that may be read after the last window.
pub(crate) const CONVOLUTION_SPARE: usize = 2 * PIXEL_SUMS + 16;

/// The scratch that a tile of a depthwise layer takes for each tap.
pub const TAP_BYTES: usize = 20;

/// The size of the most even parts, of at most `most`, that make up `total`.
#[inline(always)]
pub fn even_part(total: usize, most: usize) -> usize {
    if total <= most { total } else { total.div_ceil(total.div_ceil(most.max(1)).max(1)) }
}

/// The outputs of a linear layer whose sums are held at once, for one row and for several.
const fn linear_block(rows: usize) -> usize {
    if rows > 1 { 384 } else { 768 }
}

pub(crate) fn convolution(shape: &Convolution) -> usize {
    let outputs = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    let bias = (outputs.saturating_add(1) & !1).saturating_mul(4);
    let pixels = shape.window.rows.output.saturating_mul(shape.window.columns.output);
    let tile = |pixels: usize| {
        let pixel = shape.depth().saturating_add(PIXEL_SUMS);
        pixel.saturating_mul(pixels).saturating_add(CONVOLUTION_SPARE + 3) & !3
    };
    let budget = BUDGET.saturating_sub(bias).max(3072);
    tile(pixels).min(budget).max(tile(pixels.min(4))).saturating_add(bias)
}

/// The scratch that a convolution's tiles cannot have: the spare part, and a copy of the folded bias if the
/// channels are odd.
#[inline(always)]
pub fn reserved(shape: &Convolution) -> usize {
    let outputs = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    let bias = if outputs.is_multiple_of(2) { 0 } else { outputs.saturating_add(1) };
    bias.saturating_mul(4).saturating_add(CONVOLUTION_SPARE)
}

/// With a folded bias, and tiles that take so many bytes of `space`, or one pixel's if that is more.
#[inline(always)]
pub(crate) fn least_convolution(shape: &Convolution, space: usize) -> usize {
    let space = space.max(shape.depth().saturating_add(PIXEL_SUMS));
    (space.saturating_add(3) & !3).saturating_add(reserved(shape))
}

/// Whether the windows are evenly spaced runs of the input: in a pointwise layer, and along one row.
#[inline(always)]
pub fn reads_in_place(shape: &Convolution) -> bool {
    let Convolution { window: Window { rows, columns }, groups, .. } = shape;
    let is_line =
        || rows.output == 1 && rows.padding == 0 && rows.input > 0 && columns.dilation == 1;
    rows.kernel == 1
        && (*groups == 1 || columns.kernel == 1)
        && (rows.is_pointwise() && columns.is_pointwise() || is_line() && !columns.is_padded())
}

/// Whether a stock call stages strips rather than patches: its windows overlap along a line of outputs
/// that is long enough to repay the start of a tile.
#[inline(always)]
pub fn prefers_strips(Window { rows, columns }: &Window) -> bool {
    let along = if rows.kernel == 1 { columns } else { rows };
    along.kernel > along.stride && along.undilated_outputs() >= 12
}

/// Whether the matrix product has a function for windows of this length that also narrows the sums.
#[inline(always)]
pub fn has_fused_windows(depth: usize) -> bool {
    matches!(depth, 17..=48 | 64)
}

/// Whether the windows of a pointwise layer are up to four whole vectors, and its channels pairs.
#[inline(always)]
pub fn has_whole_vectors([inputs, outputs]: [usize; 2]) -> bool {
    matches!(inputs, 16 | 32 | 48 | 64) && outputs.is_multiple_of(2)
}

/// The space that a tile of whole rows takes: `first` bytes with one row, and `next` more with each other.
#[derive(Clone, Copy)]
pub struct RowTile {
    first: usize,
    next: usize,
}

impl RowTile {
    /// For windows with short rows, which are staged in strips and then spread over the tile. `None` if the
    /// loop does not take the shape.
    #[inline(always)]
    pub fn spread(shape: &Convolution) -> Option<Self> {
        let Window { rows, columns } = &shape.window;
        let (width, line) = (columns.output, columns.kernel.wrapping_mul(shape.input_channels));
        let is_plain = shape.groups | rows.dilation | columns.dilation == 1;
        // These bounds keep every product below small.
        let is_small = line <= 16 && rows.kernel <= 16 && width <= 256;
        (is_plain && is_small && rows.kernel > rows.stride && width > 1).then(|| {
            let next = width
                * (PIXEL_SUMS + (rows.kernel * line).next_multiple_of(16) + rows.stride * line);
            Self { first: next + width * (rows.kernel - rows.stride) * line, next }
        })
    }

    /// Likewise for windows whose rows are whole chunks of 48 bytes, which a table of addresses locates.
    #[inline(always)]
    pub fn indirect(shape: &Convolution) -> Option<Self> {
        let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
        let (run, after) = (columns.kernel.wrapping_mul(channels), columns.padding_after());
        let chunks = saturated(run / CHUNK, rows.kernel);
        let is_whole = channels.is_multiple_of(16) && run.is_multiple_of(CHUNK) && chunks > 1;
        // At most so many pixels at each end of a row read padding.
        let is_plain =
            shape.groups | columns.dilation == 1 && columns.padding.max(after) <= columns.kernel;
        if !is_whole || !is_plain || saturated(columns.input, channels) < CHUNK {
            return None;
        }
        let (pixel, cut) =
            (saturated(chunks, 4).saturating_add(PIXEL_SUMS), (columns.padding + after) * CHUNK);
        let row = saturated(columns.output, pixel);
        let first = row
            .saturating_add(pixel)
            .saturating_add(saturated(cut, rows.kernel))
            .saturating_add(CHUNK);
        Some(Self { first, next: row.saturating_add(saturated(cut, fresh_rows(rows))) })
    }

    /// The bytes of scratch with which a tile has one row.
    #[inline(always)]
    pub fn least_scratch(self, shape: &Convolution) -> usize {
        least_convolution(shape, self.first)
    }

    /// The rows of the most even tiles that fit `space`, unless none does.
    #[inline(always)]
    pub fn height(self, rows: usize, space: usize) -> Option<usize> {
        let more = space.checked_sub(self.first)?;
        Some(if rows == 1 { 1 } else { even_part(rows, 1 + more / self.next.max(1)) })
    }
}

/// The bytes that the matrix product holds of a row of weights at once.
pub const CHUNK: usize = 48;

/// The input rows under a row of outputs that were not under the row before.
#[inline(always)]
pub fn fresh_rows(rows: &Axis) -> usize {
    if rows.dilation == 1 { rows.stride.min(rows.kernel) } else { rows.kernel }
}

/// The taps, the bias, and the sums of two pixels.
pub(crate) fn least_depthwise(shape: &Convolution) -> usize {
    let taps = shape.window.rows.kernel.saturating_mul(shape.window.columns.kernel);
    taps.saturating_mul(TAP_BYTES).saturating_add(3 * PIXEL_SUMS)
}

pub(crate) fn depthwise(shape: &Convolution) -> usize {
    let Window { rows, columns } = shape.window;
    let reach = |axis: Axis| (axis.output - 1) * axis.stride + axis.kernel;
    // Half of a pixel's sums for each input, and more for each output of a line and each tap.
    let (inputs, line) =
        (reach(rows).saturating_mul(reach(columns)), rows.output.max(columns.output));
    let taps = rows.kernel.saturating_mul(columns.kernel);
    let whole = inputs.saturating_add(taps).saturating_add(2 * line + 5).saturating_mul(16);
    // The 3x3 kernel takes up to three times as much for a small image.
    let whole = if taps == 9 {
        whole.saturating_mul(3).saturating_add(shape.input_channels & !3)
    } else {
        whole
    };
    // A long kernel still gets tiles of 16 pixels.
    let least = least_depthwise(shape);
    whole.min(BUDGET.max(least.saturating_add(14 * PIXEL_SUMS))).max(least)
}

pub(crate) fn linear(rows: usize, outputs: usize) -> usize {
    4 * outputs.min(linear_block(rows)).next_multiple_of(8)
}
