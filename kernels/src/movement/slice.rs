//! Copies out of and into the positions of a [`Slice`].

use super::copy;
use super::copy::copy_strided;
use crate::index::Slice;
use crate::tensor::{Layout, Tensor, TensorMut};
use crate::{Error, Result};

/// Copies the elements that `slice` takes from `input`.
///
/// ```
/// use rushlight_kernels::{index::Slice, movement, tensor::{Tensor, TensorMut}};
///
/// let backwards = Slice::onnx(&[5], &[-1], &[0], &[], &[-2])?;
/// let (input, mut taken) = (Tensor::new(&[1u8, 2, 3, 4, 5], &[5])?, [0u8; 2]);
/// movement::slice(&input, &backwards, &mut TensorMut::new(&mut taken, &[2])?)?;
/// assert_eq!(taken, [5, 3]);
///
/// let (grad, mut spread) = (Tensor::new(&taken, &[2])?, [9u8; 5]);
/// movement::slice_grad(&grad, &backwards, &mut TensorMut::new(&mut spread, &[5])?)?;
/// assert_eq!(spread, [0, 0, 3, 0, 5]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn slice(input: &Tensor<'_>, slice: &Slice, out: &mut TensorMut<'_>) -> Result<()> {
    Error::OutputShape.unless(out.shape() == slice.output_shape())?;
    let (start, stride) = slice.strides(input.layout())?;
    copy_strided(input, start, out, stride)
}

/// Writes `values` to the positions of `slice` in `out`, and leaves the others as they are.
pub fn slice_assign(values: &Tensor<'_>, slice: &Slice, out: &mut TensorMut<'_>) -> Result<()> {
    Error::ShapeMismatch.unless(values.shape() == slice.output_shape())?;
    Error::OutputShape.unless(out.shape() == slice.input_shape())?;
    copy(values, &mut out.with_layout(slice.layout(out.layout())?)?)
}

/// The gradient of [`slice()`]: zeros, with `grad` where the slice reads.
pub fn slice_grad(grad: &Tensor<'_>, slice: &Slice, out: &mut TensorMut<'_>) -> Result<()> {
    // Zero is all zero bits in every dtype, and the widest has 16 bytes.
    let zero = bytemuck::bytes_of(&[0u64; 2]);
    copy(&Tensor::from_bytes(grad.dtype(), zero, Layout::contiguous(&[])?)?, out)?;
    slice_assign(grad, slice, out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DTypes;
    use crate::tensor::random::{self, Sample};

    #[test]
    fn the_gradient_is_the_adjoint_of_the_copy() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let shape = random::shape(&mut rng, 6);
            let steps: Vec<i32> =
                shape.iter().map(|_| *rng.choice(&[1, 2, -1, -3]).unwrap()).collect();
            let starts: Vec<_> = steps.iter().map(|step| rng.i32(1..3) * step.signum()).collect();
            let ends: Vec<_> = steps.iter().map(|step| 9 * step).collect();
            let part = Slice::onnx(&shape, &starts, &ends, &[], &steps).unwrap();
            let input = Sample::new(&mut rng, &shape, |rng| rng.i64(1..1000));
            let grad = Sample::new(&mut rng, part.output_shape(), |rng| rng.i64(1..1000));
            let mut taken = Sample::<i64>::output(&mut rng, part.output_shape());
            let mut spread = Sample::<i64>::output(&mut rng, &shape);
            slice(&input.tensor(), &part, &mut taken.tensor_mut()).unwrap();
            slice_grad(&grad.tensor(), &part, &mut spread.tensor_mut()).unwrap();
            assert!(part.view(&input.view()).unwrap().iter().eq(taken.to_vec()));
            let dot = |a: &Sample<i64>, b: &Sample<i64>| -> i64 {
                a.view().iter().zip(b.view().iter()).map(|(a, b)| a * b).sum()
            };
            assert_eq!(dot(&taken, &grad), dot(&input, &spread));
        }
    }

    #[test]
    fn every_dtype_moves_bit_for_bit() {
        let words: [u64; 6] = core::array::from_fn(|i| 0xfff7_f6f5_f4f3_f2f1 - i as u64 * 0x101);
        let bytes: &[u8] = bytemuck::cast_slice(&words);
        let part = Slice::onnx(&[3], &[2], &[-9], &[], &[-2]).unwrap();
        for dtype in DTypes::ALL.iter() {
            let (mut words, width) = ([0u64; 4], dtype.width());
            let out: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            let layout = |len| Layout::contiguous(&[len]).unwrap();
            let input = Tensor::from_bytes(dtype, bytes, layout(3)).unwrap();
            slice(&input, &part, &mut TensorMut::from_bytes(dtype, out, layout(2)).unwrap())
                .unwrap();
            assert_eq!(out[..2 * width], [&bytes[2 * width..3 * width], &bytes[..width]].concat());
        }
    }
}
