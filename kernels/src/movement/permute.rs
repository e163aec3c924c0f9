//! Copies with the dimensions in another order.

use super::copy::copy_strided;
use crate::index::Dims;
use crate::tensor::{Shape, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

/// Maps each dimension of the result to the input's, once `dims` is known to be a permutation.
#[inline]
fn sources(rank: usize, dims: &[i64]) -> Result<impl Fn(usize) -> usize> {
    Error::ShapeMismatch.unless(dims.len() == rank)?;
    Dims::new(dims.iter().copied(), rank)?;
    Ok(move |dim: usize| dims.get(dim).and_then(|&dim| resolve_dim(dim, rank).ok()).unwrap_or(0))
}

/// The shape of [`permute`].
pub fn permute_shape(shape: &[usize], dims: &[i64]) -> Result<Shape> {
    let source = sources(shape.len(), dims)?;
    Shape::from_sizes((0..shape.len()).filter_map(|dim| shape.get(source(dim)).copied()))
}

/// Copies `input` so that dimension `i` of `out` is its `dims[i]`, which may count from the end.
pub fn permute(input: &Tensor<'_>, dims: &[i64], out: &mut TensorMut<'_>) -> Result<()> {
    let (from, source) = (input.layout(), sources(input.shape().rank(), dims)?);
    let axis = |dim| from.axis(source(dim)).unwrap_or_default();
    Error::OutputShape
        .unless(out.shape().iter().copied().eq((0..from.rank()).map(|dim| axis(dim).0)))?;
    copy_strided(input, from.offset(), out, |dim| axis(dim).1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::random::{self, Sample};

    #[test]
    fn coordinates_are_permuted() {
        let mut rng = fastrand::Rng::with_seed(15);
        for _ in 0..200 {
            let shape = random::shape(&mut rng, 7);
            let mut order = Vec::from_iter(0..shape.len());
            rng.shuffle(&mut order);
            let back = if rng.bool() { shape.len() as i64 } else { 0 };
            let dims = Vec::from_iter(order.iter().map(|&dim| dim as i64 - back));
            let input = Sample::new(&mut rng, &shape, |rng| rng.i32(..));
            let mut out = Sample::<i32>::output(&mut rng, &permute_shape(&shape, &dims).unwrap());
            permute(&input.tensor(), &dims, &mut out.tensor_mut()).unwrap();
            for at in random::all_coordinates(&shape) {
                assert_eq!(
                    out.get(&Vec::from_iter(order.iter().map(|&dim| at[dim]))),
                    input.get(&at)
                );
            }
        }
        assert_eq!(permute_shape(&[2, 3], &[1, -1]), Err(Error::RepeatedDim));
        assert_eq!(permute_shape(&[2, 3], &[0]), Err(Error::ShapeMismatch));
    }
}
