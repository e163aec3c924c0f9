//! Averages, maxima and sums over windows.

use rushlight_kernels::quantized::{Axis, Travel};

use crate::DType::{self, I8};
use crate::ir::{Layer, Operation, Output, Pooling, pointwise};

/// One window over so many positions.
pub fn covering(size: usize) -> Travel {
    Travel { input: size, kernel: size, ..*Axis::SINGLE }
}

/// A pooling of each of a `batch` of images. It is a global one if its `window` covers them.
pub fn pool(
    element: DType,
    batch: usize,
    mut window: [Travel; 2],
    channels: usize,
    (pooling, output): (Pooling, Output),
) -> Layer {
    let covers =
        |it: &Travel| it.output == 1 && it.dilation == 1 && it.kernel >= it.input + it.padding;
    if window.iter().all(covers) {
        let ([rows, columns], fits) = (window.map(|it| it.input), channels <= u16::MAX.into());
        // A sum in int8 has no other form.
        let is_global = match element {
            I8 => fits || matches!(pooling, Pooling::Sum { .. }),
            _ => fits && batch == 1,
        };
        if is_global {
            let operation = Operation::Global(pooling, output);
            return Layer { element, ..Layer::over([rows, columns, channels], operation) };
        } else if element != I8 && batch <= u16::MAX.into() {
            // Each image is a row, so that one layer takes them all.
            window = [pointwise(batch), covering(rows * columns)];
        }
    }
    Layer { element, ..Layer::new(window, [channels; 2], Operation::Pool(pooling, output)) }
}
