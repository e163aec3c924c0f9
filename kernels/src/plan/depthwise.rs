//! The DSP extension's loops for any depthwise layer, and their scratch.

use crate::layer::{Convolution, Window, saturated};

/// Whether a stock call is quicker as a matrix product: with 32 outputs for each input channel, or
/// with two for the only one.
#[inline]
pub fn is_dense(shape: &Convolution) -> bool {
    shape.groups <= shape.output_channels >> if shape.groups == 1 { 1 } else { 5 }
}

/// The bytes that the compact loop needs: three words for each tap, and for one more.
#[inline(always)]
pub(crate) fn compact_bytes(Window { rows, columns }: &Window) -> usize {
    saturated(saturated(rows.kernel, columns.kernel).saturating_add(1), 12) & !3
}
