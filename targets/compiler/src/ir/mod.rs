//! A program as owned data that can be edited: what the builder fills, the passes rewrite and the
//! writer stores. Nothing here is checked, so it also holds programs that the runtime refuses.

mod check;
mod data;
mod filter;
mod float;
mod id;
mod label;
mod layer;
mod method;
mod operation;
mod port;
mod recurrent;
mod step;
mod tensor;

pub(crate) use data::Data;
pub(crate) use filter::{Filter, Output};
pub(crate) use float::{Activation, Conversion, FloatFilter, Limits, Way};
pub use id::ValueId;
pub use label::Label;
pub(crate) use label::Labels;
pub(crate) use layer::{Layer, MAX_BYTES, image_of, pointwise};
pub(crate) use method::{Call, Case, Delegate, Instruction, Method, Value};
pub(crate) use operation::{Binary, LoweredSoftmax, Operation, Pooling, Unary};
pub(crate) use port::Port;
pub(crate) use recurrent::{Matrix, Recurrent};
pub(crate) use step::{LayerCall, Packed, Step, Turn};
pub(crate) use tensor::Place;
pub use tensor::{Datum, Tensor};
