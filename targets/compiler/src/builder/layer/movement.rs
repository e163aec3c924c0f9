//! Copies and pads of elements of any type, and resizing.

use rushlight_kernels::kernel::movement::Strides;
use rushlight_kernels::quantized::{Axis, Sampling, Travel};

use crate::DType;
use crate::ir::{Layer, Operation, pointwise};

/// A copy of some of so many `inputs`. The first lies at `offset`, and each dimension of the result, from the
/// outermost on, has a size and a step in the input. `None` if too many dimensions cannot be merged.
pub fn copy(dtype: DType, inputs: usize, offset: usize, axes: &[[usize; 2]]) -> Option<Layer> {
    let element = [DType::I8, DType::I16]
        .into_iter()
        .find(|it| it.width() == dtype.width())
        .unwrap_or(DType::F32);
    let parts = dtype.width() / element.width();
    let mut axes =
        Vec::from_iter(axes.iter().map(|&[size, step]| [size, step.saturating_mul(parts)]));
    axes.push([parts, 1]);
    axes.retain(|&[size, _]| size != 1);
    let (inputs, offset) = (inputs.checked_mul(parts)?, offset.checked_mul(parts)?);

    // If each row of the result comes from a row of the input, the layer can run in bands.
    if let Some((&[rows, step], inner)) = axes.split_first()
        && rows.checked_mul(step) == Some(inputs)
        && merged(&axes).len() > 1
        && let Some(layer) = by_rows(element, [rows, step], offset, inner)
    {
        return Some(layer);
    }
    by_rows(element, [1, inputs], offset, &axes)
}

fn by_rows(
    element: DType,
    [rows, inputs]: [usize; 2],
    offset: usize,
    axes: &[[usize; 2]],
) -> Option<Layer> {
    let (axes, mut strides) =
        (merged(axes), Strides { offset: offset.try_into().ok()?, axes: [[1, 0]; 3] });
    for (slot, axis) in strides.axes[3usize.checked_sub(axes.len())?..].iter_mut().zip(&axes) {
        *slot = [axis[0].try_into().ok()?, axis[1].try_into().ok()?];
    }
    let channels = [inputs, axes.iter().map(|&[size, _]| size).product()];
    Layer { element, ..Layer::new([rows, 1].map(pointwise), channels, Operation::Copy(strides)) }
        .checked()
}

/// The same positions in as few dimensions as can be.
fn merged(axes: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let mut all = Vec::<[usize; 2]>::new();
    for &[size, step] in axes {
        match all.last_mut() {
            Some(outer) if Some(outer[1]) == size.checked_mul(step) => {
                *outer = [outer[0] * size, step]
            }
            _ => all.push([size, step]),
        }
    }
    all
}

/// A pad with elements whose every byte is `value`. Each dimension, from the outermost on, has what is added
/// before it, its size, and what is added after it. `None` if more than the first three long ones are padded.
pub fn pad(dtype: DType, dims: &[[usize; 3]], value: i8) -> Option<Layer> {
    let mut dims = Vec::from_iter(dims.iter().copied().filter(|&dim| dim != [0, 1, 0]));
    while dims.len() < 3 {
        dims.insert(dims.len().min(1), [0, 1, 0]);
    }
    let mut bytes = dtype.width();
    for inner in dims.drain(3..) {
        bytes *= Some(inner[1]).filter(|_| inner[0] + inner[2] == 0)?;
    }
    let travel = |[padding, input, after]: [usize; 3]| Travel {
        input,
        output: padding + input + after,
        padding,
        ..*Axis::SINGLE
    };
    let [first_channel, inputs, after] = dims[2].map(|it| it * bytes);
    let channels = [inputs, first_channel + inputs + after];
    Some(Layer::new(
        [travel(dims[0]), travel(dims[1])],
        channels,
        Operation::Pad { value, first_channel },
    ))
}

/// Resizes an image of int8 bilinearly. With a whole factor along the rows, it can run in bands: the outputs that
/// stand for one row of the input lie between its two neighbours.
pub fn bilinear(axes @ [rows, columns]: [Sampling; 2], channels: usize) -> Option<Layer> {
    let layer = |travel: Travel| {
        let bytes = |image: usize, width: usize| {
            image.checked_div(travel.input)?.checked_mul(width)?.checked_mul(channels)
        };
        let bytes = [bytes(rows.input, columns.input)?, bytes(rows.output, columns.output)?];
        Layer::new([travel, pointwise(1)], bytes, Operation::Bilinear { axes, channels }).checked()
    };
    let by_rows =
        (rows.input > 1).then(|| layer(Travel { kernel: 3, padding: 1, ..pointwise(rows.input) }));
    by_rows.flatten().or_else(|| layer(pointwise(1)))
}
