//! PyTorch's broadcasting rule: shapes are aligned at their last dimension, and a size of 1 or a
//! missing dimension stretches to any size, zero included.
//!
//! [`movement::copy`](crate::movement::copy) writes a broadcast into a caller's buffer.
//!
//! ```
//! use rushlight_kernels::{index::broadcast, tensor::View};
//!
//! let shape = broadcast::common_shape(&[2, 1], &[3])?;
//! assert_eq!(*shape, [2, 3]);
//!
//! let column = View::new(&[10, 20], &[2, 1])?;
//! assert!(broadcast::view(&column, &shape)?.iter().eq([10, 10, 10, 20, 20, 20]));
//!
//! let at = broadcast::coordinates(4, &shape)?;
//! assert_eq!(*at, [1, 1]);
//! assert_eq!(broadcast::operand_offset(&at, column.layout())?, 1);
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

use core::ops::Deref;

use super::advance;
use crate::tensor::{Layout, MAX_RANK, Shape, View};
use crate::{Error, Result};

/// Whether `from` stretches to exactly `to`.
pub fn is_broadcastable(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

/// Whether two shapes stretch to a common one.
pub fn are_compatible(a: &[usize], b: &[usize]) -> bool {
    aligned(a, b).all(|(a, b)| a == b || a == 1 || b == 1)
}

/// The smallest shape that both stretch to. A size of 1 with a size of 0 gives 0.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    Error::ShapeMismatch.unless(are_compatible(a, b))?;
    Shape::from_sizes(aligned(a, b).map(|(a, b)| if a == 1 { b } else { a }))
}

/// Makes `shape` its [`common_shape`] with `other`, at little cost where it already is.
#[doc(hidden)]
pub fn stretch(shape: &mut Shape, other: &Shape) -> Result<()> {
    if is_broadcastable(shape, other) {
        shape.assign(other);
    } else if !is_broadcastable(other, shape) {
        *shape = common_shape(shape, other)?;
    }
    Ok(())
}

/// The sizes side by side, the shorter shape led by ones.
fn aligned<'a>(a: &'a [usize], b: &'a [usize]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let size = |shape: &[usize], back| *shape.get(shape.len().wrapping_sub(back)).unwrap_or(&1);
    (0..a.len().max(b.len())).rev().map(move |dim| (size(a, dim + 1), size(b, dim + 1)))
}

/// The position of one element along each dimension; it dereferences to `[usize]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Coordinates(heapless::Vec<usize, MAX_RANK>);

impl Deref for Coordinates {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

/// The coordinates of element number `index` of `shape`, counting in row-major order.
pub fn coordinates(mut index: usize, shape: &[usize]) -> Result<Coordinates> {
    let mut at = heapless::Vec::from_slice(shape).map_err(|_| Error::RankTooLarge)?;
    for slot in at.iter_mut().rev() {
        let size = core::num::NonZero::new(*slot).ok_or(Error::IndexOutOfRange)?;
        (index, *slot) = (index / size, index % size);
    }
    Error::IndexOutOfRange.unless(index == 0)?;
    Ok(Coordinates(at))
}

/// The offset in `operand` of the element that its broadcast shows at `coordinates`.
pub fn operand_offset(coordinates: &[usize], operand: &Layout) -> Result<usize> {
    Error::ShapeMismatch.unless(coordinates.len() >= operand.rank())?;
    let stretched = operand.axes().rev().zip(coordinates.iter().rev());
    stretched.filter(|&((size, _), _)| size != 1).try_fold(
        operand.offset(),
        |offset, ((size, stride), &at)| {
            Error::IndexOutOfRange.unless(at < size)?;
            Ok(advance(offset, stride, at))
        },
    )
}

/// `input` stretched to `shape` over the same memory: each stretched dimension has stride zero.
pub fn view<'a, T: Copy>(input: &View<'a, T>, shape: &[usize]) -> Result<View<'a, T>> {
    View::with_layout(input.data(), input.layout().broadcast_to(shape)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::movement::copy;
    use crate::tensor::random::{self, Sample};

    #[test]
    fn shapes_combine_as_in_pytorch() {
        for (a, b, common) in [
            (&[][..], &[][..], Some(&[][..])),
            (&[], &[2, 3], Some(&[2, 3])),
            (&[4, 1, 3], &[2, 1], Some(&[4, 2, 3])),
            (&[1], &[0], Some(&[0])),
            (&[2], &[0], None),
            (&[2, 3], &[3, 2], None),
        ] {
            for (a, b) in [(a, b), (b, a)] {
                assert_eq!(common_shape(a, b).ok().as_deref(), common);
                assert_eq!(are_compatible(a, b), common.is_some());
                assert_eq!(is_broadcastable(a, b), common == Some(b));
            }
        }
    }

    #[test]
    fn positions_outside_the_shape_are_errors() {
        assert_eq!(coordinates(6, &[2, 3]), Err(Error::IndexOutOfRange));
        assert_eq!(coordinates(0, &[2, 0]), Err(Error::IndexOutOfRange));
        assert_eq!(coordinates(1, &[]), Err(Error::IndexOutOfRange));
        let operand = Layout::contiguous(&[2, 1]).unwrap();
        assert_eq!(operand_offset(&[2, 0], &operand), Err(Error::IndexOutOfRange));
        assert_eq!(operand_offset(&[0], &operand), Err(Error::ShapeMismatch));
    }

    #[test]
    fn views_copies_and_offsets_agree_with_a_naive_broadcast() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let shape = random::shape(&mut rng, 5);
            let skipped = rng.usize(..=shape.len());
            let small: Vec<_> =
                shape[skipped..].iter().map(|&size| if rng.bool() { 1 } else { size }).collect();
            let input = Sample::new(&mut rng, &small, |rng| rng.i32(..));
            let operand = input.view();
            let mut expected = Vec::new();
            for (index, at) in random::all_coordinates(&shape).iter().enumerate() {
                let source: Vec<_> = at[skipped..].iter().zip(&small).map(|(a, s)| a % s).collect();
                expected.push(input.get(&source));
                assert_eq!(*coordinates(index, &shape).unwrap(), **at);
                let offset = operand_offset(at, operand.layout()).unwrap();
                assert_eq!(operand.data()[offset], input.get(&source));
            }
            assert_eq!(view(&operand, &shape).unwrap().iter().collect::<Vec<_>>(), expected);
            let mut out = Sample::<i32>::output(&mut rng, &shape);
            copy(&input.tensor(), &mut out.tensor_mut()).unwrap();
            assert_eq!(out.to_vec(), expected);
        }
    }
}
