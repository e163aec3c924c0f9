//! How each of TensorFlow Lite's operators becomes calls. The numbers that are passed to
//! `node.options` are slots of the operator's options in the schema.

pub mod activation;
pub mod arithmetic;
pub mod convert;
pub mod convolution;
mod filter;
pub mod indexing;
mod int16;
pub mod matrix;
pub mod pool;
pub mod recurrent;
pub mod reduce;
pub mod resize;
pub mod rows;
pub mod shape;
pub mod slices;

/// What every lowering needs.
mod prelude {
    pub use crate::DType;
    pub(super) use crate::builder::layer;
    pub(super) use crate::tflite::{
        emitter::Emitter,
        node::{Node, dimension},
        operand::{Arg, Operand, SHAPES, args, count, describe, describe_image},
        quantization::{Clamp, Grid, factor},
        reason::{Result, ensure, malformed, well_formed},
        weights::Terms,
    };
}
