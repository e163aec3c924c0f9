//! Arm's DSP extension: two 16-bit multiplications an instruction, and 14 registers.
//!
//! Costs are Cortex-M4 cycles: a run of loads takes one more than their number, and a taken branch
//! three. Loops address by constant offsets, since a load that writes back does not pipeline.
//!
//! The costs beside each loop are counted so, and leave out waits for addresses, for unaligned words and
//! between flash and RAM. The compiler's `cost/costs.csv` has the fitted ones, which include those.
//!
//! Stock calls keep to the small loops, so that an image of an exported file stays small. The loops of a
//! chain take pixels and rows in twos, so bands of an even height suit them.

pub(crate) mod assembly;
pub(crate) mod bytes;
pub(crate) mod depthwise;
pub(crate) mod dot;
pub(crate) mod dots;
pub(crate) mod elementwise;
pub(crate) mod interleaved;
pub(crate) mod plane;
pub(crate) mod pool;
mod product;
pub(crate) mod recurrent;
mod requantize;
mod widen;

pub(crate) use bytes::{clamp, copy_runs};
pub(crate) use dot::multiply_one;
pub(crate) use product::Product;
pub(crate) use widen::widen;
