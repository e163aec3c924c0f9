//! Which loop of the DSP extension takes a depthwise convolution, and how it divides its scratch.
//!
//! ```text
//! sliding: | the constants of four channels | a cell | a cell | ...
//! by taps: | a run of columns | ... | a tap of four channels | ... | a spare word |
//! pixels:  | the places of a tap's input and weight | ...
//! planes:  | an entry of one channel's taps | ...
//! ```

use crate::layer::{Axis, Convolution, Window, saturated};

/// The channels that are convolved together, which are the bytes of a word; or the outputs of a plane.
pub(crate) const LANES: usize = 4;

/// The words of the sliding loop's constants.
pub(crate) const TABLE_WORDS: usize = 7 * LANES;

/// The most columns of input that a tile of the sliding loop moves on by.
const TILE_INPUTS: usize = 24;

/// Whether a stock call is quicker as a matrix product: with 32 outputs for each input channel, or
/// with two for the only one.
#[inline]
pub fn is_dense(shape: &Convolution) -> bool {
    shape.groups <= shape.output_channels >> if shape.groups == 1 { 1 } else { 5 }
}

/// The stride, if the window is a 3x3 one that the sliding loop takes.
#[inline]
pub fn sliding_stride(shape: &Convolution) -> Option<usize> {
    let Window { rows, columns } = &shape.window;
    let is_square = rows.kernel == 3 && columns.kernel == 3 && rows.stride == columns.stride;
    let is_plain = is_square && rows.dilation == 1 && columns.dilation == 1 && rows.stride <= 2;
    // The middle of every window is a column of the image.
    let fits = columns.padding <= 1 && columns.position(columns.output - 1, 1) < columns.input;
    let has_words = shape.input_channels >= LANES && shape.output_channels == shape.input_channels;
    (is_plain && fits && has_words && rows.input != 0).then_some(rows.stride)
}

/// The words of a cell: two lines of four channels, or with a stride of 2, five.
#[inline(always)]
pub(crate) const fn cell_words(stride: usize) -> usize {
    LANES * (3 * stride - 1)
}

/// The columns of outputs in a tile, which divides the image evenly.
#[inline(always)]
pub fn tile_columns(shape: &Convolution, stride: usize) -> usize {
    let width = shape.window.columns.output;
    width.div_ceil((width * stride).div_ceil(TILE_INPUTS).max(1))
}

/// The words that the sliding loop needs.
#[inline(always)]
pub(crate) fn sliding_words(shape: &Convolution, stride: usize) -> usize {
    TABLE_WORDS + cell_words(stride) * (tile_columns(shape, stride) + 3 - stride)
}

/// The most runs of columns whose windows have the same taps in the image.
#[inline(always)]
pub(crate) fn most_runs(Window { columns, .. }: &Window) -> usize {
    columns.output.min(2 * columns.kernel + 1)
}

/// The words that the loop over taps needs.
#[inline(always)]
pub(crate) fn tap_words(window: &Window) -> usize {
    let taps = window.rows.kernel.saturating_mul(window.columns.kernel);
    taps.saturating_add(most_runs(window)).saturating_mul(3).saturating_add(1)
}

/// The bytes that the compact loop of stock calls needs: three words for each tap, and for one more.
#[inline(always)]
pub(crate) fn compact_bytes(Window { rows, columns }: &Window) -> usize {
    saturated(saturated(rows.kernel, columns.kernel).saturating_add(1), 12) & !3
}

/// The words of scratch in a chain. What the sliding loop and that over taps need is also enough for the
/// planes.
#[inline]
pub(crate) fn scratch_words(shape: &Convolution) -> usize {
    match Loop::by_shape(shape) {
        Some(Loop::Sliding { stride }) => sliding_words(shape, stride),
        Some(Loop::Pixels | Loop::Planes) => plane_words(shape),
        _ => tap_words(&shape.window),
    }
}

/// The most [`scratch_words`] of any band of a shape. The planes need less than the loop over taps.
#[inline]
pub(crate) fn any_band_words(shape: &Convolution) -> usize {
    sliding_stride(shape)
        .map_or(0, |stride| sliding_words(shape, stride))
        .max(tap_words(&shape.window))
}

/// The words of an entry of the planes' table that has so many taps.
#[inline(always)]
pub(crate) const fn entry_words(taps: usize) -> usize {
    taps.div_ceil(2) + 1
}

/// Whether the inputs of a window's row are neighbouring bytes.
#[inline(always)]
fn has_runs(shape: &Convolution) -> bool {
    shape.input_channels == 1 && shape.window.columns.dilation == 1
}

/// The words that the loop over planes needs. That over pixels needs as many.
#[inline(always)]
fn plane_words(shape: &Convolution) -> usize {
    let Window { rows, columns } = &shape.window;
    let taps = rows.kernel.saturating_mul(columns.kernel);
    // The image then cuts no word of a window.
    let has_words = (columns.kernel | columns.stride | columns.padding | columns.input) % 4 == 0;
    match has_runs(shape) && has_words {
        true => taps / 4 * entry_words(4),
        false => taps.saturating_mul(entry_words(1)),
    }
}

/// The loops that a chain has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loop {
    /// A 3x3 window slides along two rows.
    Sliding {
        /// It is 1 or 2.
        stride: usize,
    },
    /// Four channels of a pixel, from a table of the taps.
    Taps,
    /// The same without that table, for an image of a few pixels.
    Pixels,
    /// Four neighbouring outputs of a channel.
    Planes,
}

impl Loop {
    /// The quickest, if so many channels have an `irregular` scale.
    #[inline]
    pub fn of(shape: &Convolution, irregular: usize) -> Self {
        match Self::by_shape(shape) {
            Some(Self::Pixels) => Self::Pixels,
            // The planes would compute these channels again.
            _ if irregular > shape.output_channels / 3 => Self::Planes,
            Some(known) => known,
            None if tap_cycles(shape) <= plane_cycles(shape, shape.output_channels) => Self::Taps,
            None => Self::Planes,
        }
    }

    /// The loop for regular scales, unless it takes estimates to tell.
    #[inline]
    pub fn by_shape(shape: &Convolution) -> Option<Self> {
        /// Up to so many pixels do not repay rearranging the weights.
        const FEW: usize = 9;
        /// Fewer do not repay setting up each channel by itself.
        const MANY: usize = 40;
        let Window { rows, columns } = &shape.window;
        let pixels = rows.output.wrapping_mul(columns.output);
        // No band of an image of two rows frees the RAM that the sliding loop's cells take, and a third
        // of its products would be with padding.
        let is_low = (rows.input, rows.output, rows.stride) == (2, 2, 1);
        let is_long = is_low && pixels >= MANY;
        match sliding_stride(shape) {
            Some(_) if is_long => Some(Self::Planes),
            Some(stride) if !is_low || pixels > FEW => Some(Self::Sliding { stride }),
            _ if shape.input_channels < LANES => Some(Self::Planes),
            _ if pixels <= FEW && shape.input_channels == shape.output_channels => {
                Some(Self::Pixels)
            }
            _ if pixels < MANY => Some(Self::Taps),
            _ => is_one_rectangle(shape).then_some(Self::Planes),
        }
    }
}

/// Whether a window is three or five taps in a line, and the loop over planes takes all of the image at once.
#[inline(always)]
fn is_one_rectangle(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    let is_flat = |axis: &Axis| axis.kernel == 1 && !axis.is_padded();
    match whole_axis(shape) {
        Some(is_rows) => is_flat(if is_rows { columns } else { rows }),
        None => {
            is_flat(rows) && fills_an_entry(columns) && !columns.is_padded() && rows.output == 1
        }
    }
}

/// Whether the taps along an axis are one entry of the planes' table, which shares its inputs.
#[inline(always)]
fn fills_an_entry(axis: &Axis) -> bool {
    matches!((axis.kernel, axis.stride, axis.dilation), (3 | 5, 1, 1))
}

/// The entries of the planes' table in one turn of the loop, if each has so many taps.
#[inline(always)]
#[cfg(arm_dsp)]
pub(crate) const fn entries_in_turn(taps: usize) -> usize {
    match taps {
        1 => 6,
        3 | 4 => 3,
        _ => 1,
    }
}

/// Whether the rows or else the columns are an axis that the loop over planes takes whole, padding and
/// all, if there is one. Its lines then go along that axis.
#[inline(never)]
pub(crate) fn whole_axis(shape: &Convolution) -> Option<bool> {
    let suits = |axis: &Axis| {
        let (half, padding) = (axis.kernel / 2, [axis.padding, axis.padding_after()]);
        fills_an_entry(axis)
            && padding.iter().all(|&it| it == 0 || it == half)
            && padding != [0; 2]
            // Up to a sixth of the outputs may be computed twice.
            && axis.output > LANES
            && 5 * axis.output.next_multiple_of(LANES) <= 6 * axis.output
    };
    let Window { rows, columns } = &shape.window;
    // Whole words of inputs are quicker than shared ones, and their table is smaller.
    let has_words = has_runs(shape) && columns.kernel.is_multiple_of(4);
    if suits(columns) { Some(false) } else { (suits(rows) && !has_words).then_some(true) }
}

/// How the loop over planes goes through a rectangle of outputs.
#[cfg_attr(not(arm_dsp), allow(dead_code))]
pub(crate) struct Course {
    /// Whether its lines are columns.
    pub is_vertical: bool,
    /// Its height and its width. Rows that follow each other at an even step count as one.
    pub size: [usize; 2],
    /// The taps whose inputs are loaded together: 1, 3 or 5 along a line, or 4 in a row of the window.
    pub entry_taps: usize,
    /// For one channel.
    cycles: usize,
}

impl Course {
    /// The quicker one for a rectangle of this size, whose windows have so many rows and columns of
    /// `taps` in the image. `whole` is the layer's [`whole_axis`].
    #[inline(always)]
    pub fn of(
        shape: &Convolution,
        whole: Option<bool>,
        size: [usize; 2],
        taps: [usize; 2],
    ) -> Self {
        let (Window { rows, columns }, [height, width]) = (&shape.window, size);
        let has_words = has_runs(shape) && taps[1].is_multiple_of(4) && whole.is_none();
        if let Some(is_vertical) = whole.or((height == 1).then_some(false)) {
            return Self::along(&shape.window, [is_vertical, has_words], size, taps);
        }
        let is_flat = width == columns.output
            && width.wrapping_mul(columns.stride) == columns.input.wrapping_mul(rows.stride);
        let flat = if is_flat { [1, height * width] } else { size };
        let horizontal = Self::along(&shape.window, [false, has_words], flat, taps);
        let vertical = Self::along(&shape.window, [true, has_words], size, taps);
        if vertical.cycles < horizontal.cycles { vertical } else { horizontal }
    }

    #[inline(never)]
    fn along(
        window: &Window,
        [is_vertical, has_words]: [bool; 2],
        size: [usize; 2],
        [down, beside]: [usize; 2],
    ) -> Self {
        let (axis, [lines, length], own) = match is_vertical {
            true => (&window.rows, [size[1], size[0]], down),
            false => (&window.columns, size, beside),
        };
        let (taps, shares) = (down * beside, axis.stride == axis.dilation && length >= LANES);
        // The cycles of four taps, with their share of a turn.
        let (entry_taps, four_taps) = match () {
            () if taps == 0 => (1, 0),
            () if has_words => (4, 28),
            () if shares && own.is_multiple_of(3) => (3, 34),
            () if shares && own.is_multiple_of(5) => (5, 35),
            () => (1, 50),
        };
        let (fours, each) = (length.div_ceil(LANES), 47 + taps.wrapping_mul(four_taps) / 4);
        let cycles = dot([[fours.wrapping_mul(lines), each], [fours.min(3 * lines), 25]]);
        Self { is_vertical, size, entry_taps, cycles }
    }
}

/// Runs of outputs along an axis, in each of which the windows have the same taps in the image.
#[derive(Clone, Copy)]
struct Runs {
    count: usize,
    /// The outputs of each, and their taps, on average.
    length: usize,
    taps: usize,
}

impl Runs {
    /// The one that reads no padding, and all others.
    #[inline(never)]
    fn of(axis: &Axis) -> [Self; 2] {
        let (inside, step) = (axis.inside().len(), (axis.stride / axis.dilation.max(1)).max(1));
        let edges = axis.output - inside;
        let length = (axis.dilation / axis.stride.max(1)).min(edges).max(1);
        let taps = axis.kernel - axis.kernel.div_ceil(4).next_multiple_of(step).min(axis.kernel);
        let taps = taps.min(axis.input);
        [
            Self { count: inside.min(1), length: inside, taps: axis.kernel },
            Self { count: edges.div_ceil(length), length, taps },
        ]
    }
}

/// About how many cycles the loop over taps takes on a Cortex-M4. On a chip the estimates may wrap
/// around for an absurd shape, which only makes the choice of a loop worse.
#[inline(never)]
pub fn tap_cycles(shape: &Convolution) -> usize {
    let Window { rows, columns } = &shape.window;
    let [[bands, down], [runs, across]] = [rows, columns].map(|axis| {
        let [inside, edge] = Runs::of(axis);
        let taps = edge.taps.wrapping_mul(axis.output - inside.length);
        [inside.count + edge.count, inside.taps.wrapping_mul(inside.length).wrapping_add(taps)]
    });
    let multiplier = shape.output_channels.checked_div(shape.input_channels).unwrap_or(0);
    let word = dot([
        [bands, 220],
        [bands.wrapping_mul(rows.kernel * columns.kernel), 20],
        [rows.output * runs, 45],
        [rows.output * columns.output, 59],
        [down.wrapping_mul(across), 11],
    ]);
    dot([[1, 300], [runs + bands, 60], [shape.input_channels.div_ceil(LANES) * multiplier, word]])
}

/// Likewise for the loop over planes, for so many `channels`.
#[inline(never)]
pub fn plane_cycles(shape: &Convolution, channels: usize) -> usize {
    let window = &shape.window;
    let (whole, mut cycles) = (whole_axis(shape), 300);
    let runs = |axis: &Axis, is_rows: bool| match whole == Some(is_rows) {
        true => [1, 0].map(|count| Runs { count, length: axis.output, taps: axis.kernel }),
        false => Runs::of(axis),
    };
    let (rows, columns) = (runs(&window.rows, true), runs(&window.columns, false));
    for down in &rows {
        for beside in columns.iter().filter(|it| it.count != 0 && down.count != 0) {
            let taps = down.taps * beside.taps;
            let course =
                Course::of(shape, whole, [down.length, beside.length], [down.taps, beside.taps]);
            let channel = dot([[1, 220], [taps, 9], [1, course.cycles]]);
            let rectangle = dot([[1, 1050], [taps, 6], [channels, channel]]);
            cycles = dot([[1, cycles], [down.count * beside.count, rectangle]]);
        }
    }
    cycles
}

/// Adds up things that each happen so many times, and take so many cycles.
#[inline(always)]
fn dot<const N: usize>(terms: [[usize; 2]; N]) -> usize {
    terms.into_iter().fold(0, |sum, [count, cycles]| sum.wrapping_add(count.wrapping_mul(cycles)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_every_rectangle_fits_the_least_scratch() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            // Columns that are the bytes of pixels, as the optimizer makes them of one output channel.
            let bytes = random.choice([1, 1, 3, 4, 8]).unwrap();
            let mut axis = |unit: usize| {
                let [input, kernel, stride] = [20, 5, 2].map(|most| unit * random.usize(1..=most));
                let half = unit * (kernel / unit / 2);
                let padding = [(); 2].map(|()| random.choice([0, half, half, kernel]).unwrap());
                Axis::new(input, kernel, stride, 1, padding)
            };
            let (Ok(rows), Ok(columns)) = (axis(1), axis(bytes)) else { continue };
            let (window, groups) = (Window { rows, columns }, random.choice([1, 1, 3, 8]).unwrap());
            let shape =
                &Convolution { window, input_channels: groups, output_channels: groups, groups };
            let whole = whole_axis(shape);
            let [(down, height), (beside, width)] =
                [(rows, true), (columns, false)].map(|(axis, is_rows)| {
                    let (clip, count) = axis.run(random.usize(..axis.output));
                    if whole == Some(is_rows) {
                        (axis.kernel, axis.output)
                    } else {
                        (clip.taps, count)
                    }
                });
            let taps = Course::of(shape, whole, [height, width], [down, beside]).entry_taps;
            let words = (down * beside / taps).max(1) * entry_words(taps);
            assert!(words <= scratch_words(shape), "{shape:?}");
        }
    }
}
