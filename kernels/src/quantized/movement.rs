//! Padding and transposition of int8 tensors in any dim order.

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use crate::index::Runs;
use crate::movement::copy_runs;
use crate::tensor::{DType, DimOrder, Layout, View, ViewMut};
use crate::{Error, Result};

/// Copies between two layouts of one shape.
fn copy(input: &[i8], from: &Layout, output: &mut [i8], to: &Layout) -> Result<()> {
    copy_runs(
        DType::I8,
        &mut Runs::new([to, from])?,
        must_cast_slice(input),
        must_cast_slice_mut(output),
    )
}

/// Dimension `i` of `out` is dimension `dims[i]` of `input`.
pub fn transpose(input: &View<i8>, dims: DimOrder, out: &mut ViewMut<i8>) -> Result<()> {
    let (output, layout) = out.parts();
    copy(input.data(), &input.layout().permute(dims)?, output, layout)
}

/// Puts `input` at the coordinates `before` in `out`, which is dense, and `value` around it.
pub fn pad(input: &View<i8>, before: &[usize], value: i8, out: &mut ViewMut<i8>) -> Result<()> {
    let (output, layout) = out.parts();
    Error::OutputShape
        .unless(before.len() == layout.rank() && input.shape().rank() == before.len())?;
    output.fill(value);
    if input.layout().numel() == 0 {
        return Ok(());
    }
    let sizes = input.shape().iter().copied();
    let mut ends = sizes.clone().zip(before).map(|(size, &before)| size.saturating_add(before));
    Error::OutputShape.unless(layout.shape().iter().all(|&size| ends.next() <= Some(size)))?;
    let strides = layout.strides().iter().copied();
    let inside = Layout::from_axes(sizes.zip(strides), layout.offset_of(before)?)?;
    copy(input.data(), input.layout(), output, &inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pads_and_transposes() {
        let input = View::new(&[1, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
        let mut output = [0; 12];
        pad(&input, &[0, 1], 9, &mut ViewMut::new(&mut output, &[3, 4]).unwrap()).unwrap();
        assert_eq!(output, [9, 1, 2, 3, 9, 4, 5, 6, 9, 9, 9, 9]);
        let beyond = pad(&input, &[0, 2], 9, &mut ViewMut::new(&mut output, &[3, 4]).unwrap());
        assert_eq!(beyond, Err(Error::OutputShape));

        let swap = DimOrder::new(&[1, 0]).unwrap();
        transpose(&input, swap, &mut ViewMut::new(&mut output, &[3, 2]).unwrap()).unwrap();
        assert_eq!(output[..6], [1, 4, 2, 5, 3, 6]);
    }
}
