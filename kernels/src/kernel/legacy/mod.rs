//! The forms that only stored files have. They run on plain or general loops, with the same results, and
//! the optimizer turns them into today's.
//!
//! `folded` and `packed` are the operators of 0.1.0. The others are kinds of layer in a chain.

mod folded;
mod packed;
mod paired;
mod reader;

pub use folded::{FoldedConvolution, LinearChain};
pub use packed::{Images, PackedChannel, PackedConvolution, PackedDepthwise, PackedLinear, Part};
pub use paired::{Exception, PairedWeights};
pub(super) use paired::{paired_convolution, paired_linear};

use super::{crossed, depthwise};
use crate::Result;
use crate::step::{Step, StoredConstants};

/// The device chose the loop for this kind.
pub(super) fn any_depthwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    match depthwise::overwrite_by_rows(step, constants)? {
        true => Ok(()),
        false => depthwise::general(step, constants),
    }
}

/// This kind has either form of scales.
pub(super) fn any_crossed_linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    match step.layer.detail {
        0 => crossed::linear::<true>(step, constants),
        _ => crossed::linear::<false>(step, constants),
    }
}
