//! How the DSP depthwise convolution divides its scratch.

use crate::layer::{Axis, Convolution, Window};

/// The channels that are convolved together: the bytes of a word.
pub(crate) const LANES: usize = 4;

/// The words of a channel's table that are not weights.
pub(crate) const CONSTANTS: usize = 4;

/// Kernels and strides beyond this do not run in strips.
const LIMIT: usize = 64;

/// The most words that one output reads.
const WINDOW_LIMIT: usize = 96;

/// The cells in a row of a strip: the pairs of columns that two neighbouring outputs read.
pub(crate) fn slots(across: &Axis) -> usize {
    (across.kernel + across.stride).div_ceil(2)
}

/// Whether the window is small enough for strips along either axis.
#[inline]
pub(crate) fn fits(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    (rows.kernel | rows.stride | columns.kernel | columns.stride) < LIMIT
        && (rows.kernel * slots(columns)).max(columns.kernel * slots(rows)) <= WINDOW_LIMIT
}

/// The words for the tables and for one block of outputs, if the layer [`fits`]. The kernel may
/// sweep along either axis, and makes its strips as long as the scratch allows.
#[inline(never)]
pub(crate) fn least_words(shape: &Convolution) -> usize {
    let Window { rows, columns } = &shape.window;
    let words = |along: &Axis, across: &Axis| {
        let cells = (2 * along.stride + along.kernel) * slots(across);
        LANES * (CONSTANTS + 2 * along.kernel * slots(across) + cells)
    };
    words(rows, columns).max(words(columns, rows))
}
