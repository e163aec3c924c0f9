//! How the DSP depthwise convolution divides its scratch.

use crate::quantized::{Axis, Convolution, Window};

/// The channels that are convolved together: the bytes of a word.
pub(crate) const LANES: usize = 4;

/// The words of a channel's table that are not weights.
pub(crate) const CONSTANTS: usize = 4;

/// Enough cells for a 3x3 kernel to cross 30 rows without gathering any twice.
const PREFERRED_CELLS: usize = 72;

/// Kernels and strides beyond this do not run in strips.
const LIMIT: usize = 64;

/// The most words that one output reads.
const WINDOW_LIMIT: usize = 96;

/// The cells in a row of a strip: the pairs of columns that two neighbouring outputs read.
pub(crate) fn slots(across: &Axis) -> usize {
    (across.kernel + across.stride).div_ceil(2)
}

/// The words of scratch, or `None` for a layer that is too large for strips. The kernel may sweep
/// along either axis, and it fits its strips to the cells that the tables leave.
#[inline(never)]
pub(crate) fn scratch_words(shape: &Convolution) -> Option<usize> {
    let Window { rows, columns } = &shape.window;
    if (rows.kernel | rows.stride | columns.kernel | columns.stride) >= LIMIT {
        return None;
    }
    let mut words = 0;
    for (along, across) in [(rows, columns), (columns, rows)] {
        let slots = slots(across);
        let window = Some(along.kernel * slots).filter(|&window| window <= WINDOW_LIMIT)?;
        let cells = |outputs: usize| ((outputs - 1) * along.stride + along.kernel) * slots;
        let whole = cells(along.output.min(PREFERRED_CELLS) + 2) + 4;
        let cells = whole.min(PREFERRED_CELLS).max(cells(3));
        words = words.max(LANES * (CONSTANTS + 2 * window + cells));
    }
    Some(words)
}
