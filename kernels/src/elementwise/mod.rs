//! Binary operators and `where`, with PyTorch's broadcasting and type promotion.
//!
//! Each [`Operand`] is broadcast to the shape of the output, and all are cast to the dtype in which
//! they meet ([`common_dtype`]). The output has the dtype of the result, or one of the same or a
//! higher kind (bool, integer, float, complex). Every tensor may have its own dim order. After an
//! error, the output may be partly written.
//!
//! ```
//! use rushlight_kernels::elementwise::{Operand, mul, sub};
//! use rushlight_kernels::tensor::{Tensor, TensorMut};
//!
//! // Two pixels of three channels: take off each channel's mean, then scale in place.
//! let pixels = Tensor::new(&[10u8, 20, 30, 50, 60, 70], &[2, 3])?;
//! let means = Tensor::new(&[30f32, 40.0, 50.0], &[3])?;
//! let mut normalized = [0f32; 6];
//! let mut out = TensorMut::new(&mut normalized, &[2, 3])?;
//! sub(&pixels, &means, &mut out)?;
//! mul(Operand::Output, 0.25, &mut out)?;
//! assert_eq!(normalized, [-5.0, -5.0, -5.0, 5.0, 5.0, 5.0]);
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

mod analytic;
mod binary;
mod buffered;
mod choice;
mod compare;
mod complex;
mod compound;
mod direct;
mod float8;
#[doc(hidden)]
pub mod functions;
mod magnitude;
mod number;
mod operand;
mod operator;
mod promotion;
mod select;
#[cfg(test)]
mod tests;

pub use binary::*;
pub(crate) use complex::cast_exotic;
pub use operand::Operand;
pub use promotion::{common_dtype, promote};
#[doc(hidden)]
pub use {
    choice::{map, map_as},
    compare::{allclose, bucketize},
    complex::{Cell, encode, read, write},
    compound::*,
    number::{Complex, Float, Integer, between},
    operator::{Operator, Parameters, Yields},
    promotion::part_of,
    select::choose,
};

pub(crate) use {
    buffered::{Rounding, rounder},
    compare::reader,
    operator::operators,
};
