//! The recurrent layers of TensorFlow Lite.

mod lstm;
mod matrix;
mod svdf;

use std::sync::Arc;

pub use self::lstm::{float_lstm, int16_lstm, lstm};
pub use self::svdf::{svdf_features, svdf_sums};
use crate::ir::{Layer, Operation, Recurrent};

fn recurrent(layer: &Layer) -> Option<&Recurrent> {
    if let Operation::Recurrent(it) = &layer.operation { Some(it) } else { None }
}

fn operation(it: Recurrent) -> Operation {
    Operation::Recurrent(Arc::new(it))
}
