//! Affine quantization as PyTorch's reference operators define it, over any dtype and dim order.
//!
//! An integer `q` stands for `(q - zero_point) * scale`. The arithmetic is in floats; the int8
//! kernels that stay in integers are in [`quantized`](crate::quantized).

mod choose;
mod convert;
mod weights;

pub use choose::{choose_per_tensor, choose_per_token};
pub use convert::{Grid, Spread, add, dequantize, dequantize_each, quantize, quantize_each};
pub use weights::{Packing, Weights};
