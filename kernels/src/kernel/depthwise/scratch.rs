//! Which shapes the DSP extension's own depthwise kernels take, and how they divide their work and scratch.
//!
//! ```text
//! sliding: | the constants of four channels | a cell | a cell | ...
//! pixels:  | the places of a tap's input and weight | ...
//! planes:  | an entry of one channel's taps | ...
//! ```

use crate::layer::{Axis, Convolution, Window};

/// The channels that are convolved together, which are the bytes of a word; or the outputs of a plane.
pub(crate) const LANES: usize = 4;

/// The words of the sliding loop's constants.
pub(crate) const TABLE_WORDS: usize = 7 * LANES;

/// The most columns of input that a tile of the sliding loop moves on by.
const TILE_INPUTS: usize = 24;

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
pub fn sliding_words(shape: &Convolution, stride: usize) -> usize {
    TABLE_WORDS + cell_words(stride) * (tile_columns(shape, stride) + 3 - stride)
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

/// The words that the loop over planes needs, if its entries may have so many `shared` taps. That over pixels
/// needs as many as for single taps.
#[inline(always)]
pub fn plane_words(shape: &Convolution, shared: usize) -> usize {
    let Window { rows, columns } = &shape.window;
    let taps = rows.kernel.saturating_mul(columns.kernel);
    // The image then cuts no word of a window.
    let has_words = (columns.kernel | columns.stride | columns.padding | columns.input) % 4 == 0;
    match shared == 4 && has_runs(shape) && has_words {
        true => taps / 4 * entry_words(4),
        false => taps.saturating_mul(entry_words(1)),
    }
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
/// all, if there is one. Its taps are then one entry of `shared` ones, and the lines go along it.
#[inline(always)]
pub fn whole_axis(shape: &Convolution, shared: usize) -> Option<bool> {
    let suits = |axis: &Axis| {
        let (half, padding) = (shared / 2, [axis.padding, axis.padding_after()]);
        matches!(shared, 3 | 5)
            && (axis.kernel, axis.stride, axis.dilation) == (shared, 1, 1)
            && padding.iter().all(|&it| it == 0 || it == half)
            && padding != [0; 2]
            // Up to a sixth of the outputs may be computed twice.
            && axis.output > LANES
            && 5 * axis.output.next_multiple_of(LANES) <= 6 * axis.output
    };
    let Window { rows, columns } = &shape.window;
    if suits(columns) { Some(false) } else { suits(rows).then_some(true) }
}

/// How the loop over planes goes through a rectangle of outputs.
pub struct Traversal {
    /// Whether its lines are columns.
    pub is_vertical: bool,
    /// Its height and its width. Rows that follow each other at an even step count as one.
    pub size: [usize; 2],
    /// The taps whose inputs are loaded together: 1, 3 or 5 along a line, or 4 in a row of the window.
    pub entry_taps: usize,
    /// The loads and stores of one channel, in quarters.
    accesses: usize,
}

impl Traversal {
    /// The one with fewer loads and stores, for a rectangle of this size, whose windows have so many rows and
    /// columns of `taps` in the image. An entry has `shared` taps or one. `whole` is the layer's [`whole_axis`].
    #[inline(always)]
    pub fn of(
        shape: &Convolution,
        (shared, whole): (usize, Option<bool>),
        size: [usize; 2],
        taps: [usize; 2],
    ) -> Self {
        let (Window { rows, columns }, [height, width]) = (&shape.window, size);
        let has_words = shared == 4 && has_runs(shape) && taps[1].is_multiple_of(4);
        let along = |is_vertical, size| {
            Self::along(&shape.window, shared, [is_vertical, has_words], size, taps)
        };
        if let Some(is_vertical) = whole.or((height == 1).then_some(false)) {
            return along(is_vertical, size);
        }
        let is_flat = width == columns.output
            && width.wrapping_mul(columns.stride) == columns.input.wrapping_mul(rows.stride);
        let flat = if is_flat { [1, height * width] } else { size };
        let (horizontal, vertical) = (along(false, flat), along(true, size));
        if vertical.accesses < horizontal.accesses { vertical } else { horizontal }
    }

    #[inline(never)]
    fn along(
        window: &Window,
        shared: usize,
        [is_vertical, has_words]: [bool; 2],
        size: [usize; 2],
        [down, beside]: [usize; 2],
    ) -> Self {
        let (axis, [lines, length], own) = match is_vertical {
            true => (&window.rows, [size[1], size[0]], down),
            false => (&window.columns, size, beside),
        };
        let (taps, shares) = (down * beside, axis.stride == axis.dilation && length >= LANES);
        // The loads of four taps of four outputs.
        let (entry_taps, loads) = match () {
            () if taps == 0 => (1, 0),
            () if has_words => (4, 7),
            () if shares && shared == 3 && own.is_multiple_of(3) => (3, 12),
            () if shares && shared == 5 && own.is_multiple_of(5) => (5, 10),
            () => (1, 20),
        };
        // Four outputs also load their bias and scale, and are stored.
        let each = taps.wrapping_mul(loads).wrapping_add(4 * 12);
        let accesses = length.div_ceil(LANES).wrapping_mul(lines).wrapping_mul(each);
        Self { is_vertical, size, entry_taps, accesses }
    }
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
            let shared = random.choice([1, 3, 4, 5]).unwrap();
            let whole = whole_axis(shape, shared);
            let [(down, height), (beside, width)] =
                [(rows, true), (columns, false)].map(|(axis, is_rows)| {
                    let (clip, count) = axis.run(random.usize(..axis.output));
                    if whole == Some(is_rows) {
                        (axis.kernel, axis.output)
                    } else {
                        (clip.taps, count)
                    }
                });
            let taps =
                Traversal::of(shape, (shared, whole), [height, width], [down, beside]).entry_taps;
            let words = (down * beside / taps).max(1) * entry_words(taps);
            assert!(words <= plane_words(shape, shared), "{shape:?}");
        }
    }
}
