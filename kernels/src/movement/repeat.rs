//! Copies that repeat a tensor, its dimensions of size 1, or each of its slices.

use super::views::shape_of;
use super::{copy, copy_runs};
use crate::index::{Positions, Runs, advance};
use crate::tensor::index_type::Index;
use crate::tensor::{Layout, MAX_RANK, Shape, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

/// The shape of [`repeat`]: each size times its count. Further counts add dimensions in front.
pub fn repeat_shape(shape: &[usize], repeats: &[i64]) -> Result<Shape> {
    let added = repeats.len().checked_sub(shape.len()).ok_or(Error::ShapeMismatch)?;
    Error::InvalidArgument.unless(repeats.iter().all(|&count| count >= 0))?;
    Shape::from_sizes(repeats.iter().enumerate().map(|(dim, &count)| {
        let size = shape.get(dim.wrapping_sub(added)).unwrap_or(&1);
        usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(*size)
    }))
}

/// Tiles `input`, as `Tensor.repeat` does. The shape of `out` says how often: see [`repeat_shape`].
///
/// ```
/// use rushlight_kernels::movement::{repeat, repeat_shape};
/// use rushlight_kernels::tensor::{Tensor, TensorMut};
///
/// let (pair, mut tiled) = (Tensor::new(&[1u8, 2], &[2])?, [0u8; 8]);
/// let shape = repeat_shape(pair.shape(), &[2, 2])?;
/// repeat(&pair, &mut TensorMut::new(&mut tiled, &shape)?)?;
/// assert_eq!((&shape[..], tiled), (&[2, 4][..], [1, 2, 1, 2, 1, 2, 1, 2]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn repeat(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    let (from, (bytes, to)) = (input.layout(), out.parts());
    let added = to.rank().checked_sub(from.rank()).ok_or(Error::OutputShape)?;
    // Each dimension is two loops: which tile, and where in it. A second walk takes those that
    // one has no room for.
    let starts = [to.offset(), from.offset()];
    let (mut runs, mut excess) = (Runs::single(starts), Runs::single(starts));
    for (dim, (whole, out_stride)) in to.axes().enumerate().rev() {
        let (size, stride) = from.axis(dim.wrapping_sub(added)).unwrap_or((1, 0));
        let tiles = whole.checked_div(size).unwrap_or(0);
        Error::OutputShape.unless(tiles * size == whole)?;
        let mut add = |size, strides| {
            runs.add(size, strides, true).or_else(|_| excess.add(size, strides, false))
        };
        add(size, [out_stride, stride])?;
        add(tiles, [out_stride.wrapping_mul(size as isize), 0])?;
    }
    runs.merge();
    excess.merge();
    let (len, [to_stride, from_stride]) = (excess.len(), excess.strides());
    for [to, from] in &mut excess {
        for step in 0..len {
            runs.restart([advance(to, to_stride, step), advance(from, from_stride, step)]);
            copy_runs(input.dtype(), &mut runs, input.bytes(), bytes)?;
        }
    }
    Ok(())
}

/// The shape of [`expand`]: `sizes`, where -1 keeps a size of `shape`, aligned at the end.
pub fn expand_shape(shape: &[usize], sizes: &[i64]) -> Result<Shape> {
    let added = sizes.len().checked_sub(shape.len()).ok_or(Error::ShapeMismatch)?;
    let mut resolved =
        heapless::Vec::<_, MAX_RANK>::from_slice(sizes).map_err(|_| Error::RankTooLarge)?;
    for (size, &own) in resolved.iter_mut().skip(added).zip(shape) {
        *size = if *size == -1 { own as i64 } else { *size };
        Error::ShapeMismatch.unless(own == 1 || *size == own as i64)?;
    }
    shape_of(&resolved)
}

/// Stretches the dimensions of size 1 to the shape of `out`, as `Tensor.expand` does.
///
/// [`broadcast::view`](crate::index::broadcast::view) does so without a copy.
pub fn expand(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    copy(input, out)
}

/// How often each of `len` slices is repeated. One count stands for all.
fn counts<I: Index>(repeats: &[I], len: usize) -> Result<impl Iterator<Item = Result<usize>>> {
    Error::ShapeMismatch.unless(repeats.len() == len || repeats.len() == 1)?;
    Ok(repeats.iter().cycle().take(len).map(|&count| {
        Error::InvalidArgument.unless(count >= I::ZERO)?;
        usize::try_from(count.into()).map_err(|_| Error::SizeOverflow)
    }))
}

/// The shape of [`repeat_interleave`].
pub fn repeat_interleave_shape<I: Index>(
    shape: &[usize],
    repeats: &[I],
    dim: i64,
) -> Result<Shape> {
    let (shape, dim) = (Shape::new(shape)?, resolve_dim(dim, shape.len())?);
    let len = shape.size(dim)?;
    // A single count is multiplied, since an empty tensor may have any number of slices.
    let (listed, each) = if repeats.len() == 1 { (1, len) } else { (len, 1) };
    let add = |total: usize, count| Ok(total.saturating_add(count?));
    shape.with_size(dim, counts(repeats, listed)?.try_fold(0, add)?.saturating_mul(each))
}

/// Repeats slice `i` along `dim` `repeats[i]` times, or each of them `repeats[0]` times.
///
/// ```
/// use rushlight_kernels::movement::{repeat_interleave, repeat_interleave_shape};
/// use rushlight_kernels::tensor::{Tensor, TensorMut};
///
/// let (notes, beats, mut held) = (Tensor::new(&[60u8, 62, 64], &[3])?, [1, 0, 3], [0u8; 4]);
/// let shape = repeat_interleave_shape(notes.shape(), &beats, 0)?;
/// repeat_interleave(&notes, &beats, 0, &mut TensorMut::new(&mut held, &shape)?)?;
/// assert_eq!(held, [60, 64, 64, 64]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn repeat_interleave<I: Index>(
    input: &Tensor<'_>,
    repeats: &[I],
    dim: i64,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    let (from, (bytes, to)) = (input.layout(), out.parts());
    Error::OutputShape
        .unless(*to.shape() == repeat_interleave_shape(from.shape(), repeats, dim)?)?;
    if to.numel() == 0 {
        return Ok(());
    }
    let dim = resolve_dim(dim, from.rank())?;
    let ((len, stride), (_, out_stride)) = (from.axis(dim)?, to.axis(dim)?);
    let (mut runs, mut at) =
        (Runs::new([&to.select(dim, 0)?, &from.select(dim, 0)?])?, to.offset());
    for (slice, count) in counts(repeats, len)?.enumerate() {
        for _ in 0..count? {
            runs.restart([at, advance(from.offset(), stride, slice)]);
            copy_runs(input.dtype(), &mut runs, input.bytes(), bytes)?;
            at = advance(at, out_stride, 1);
        }
    }
    Ok(())
}

/// [`repeat_interleave`] of the numbers `0..repeats.len()`: the form that PyTorch exports.
pub fn repeated_positions<I: Index>(repeats: &[I], out: &mut TensorMut<'_>) -> Result<()> {
    let shape = repeat_interleave_shape(&[repeats.len()], repeats, 0)?;
    let (mut positions, layout): (_, &Layout) = Positions::new(out, repeats.len())?;
    Error::OutputShape.unless(*layout.shape() == shape)?;
    let mut offsets = Runs::offsets(layout);
    for (position, count) in counts(repeats, repeats.len())?.enumerate() {
        offsets.by_ref().take(count?).for_each(|offset| positions.set(offset, position));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::random::{self, Sample, Split};

    #[test]
    fn a_repeat_reads_each_coordinate_modulo_the_size() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let (shape, added) = (random::shape(&mut rng, 4), rng.usize(..2));
            let repeats: Vec<_> = (0..shape.len() + added)
                .map(|_| [0, 1, 1, 1, 2, 2, 2, 3][rng.usize(..8)])
                .collect();
            let input = Sample::new(&mut rng, &shape, |rng| rng.i16(..));
            let tiled = repeat_shape(&shape, &repeats).unwrap();
            let sizes = [&vec![1; added][..], &shape].concat();
            assert!(sizes.iter().zip(&repeats).map(|(&a, &b)| a * b as usize).eq(tiled.to_vec()));
            let mut out = Sample::<i16>::output(&mut rng, &tiled);
            repeat(&input.tensor(), &mut out.tensor_mut()).unwrap();
            for at in random::all_coordinates(&tiled) {
                let source: Vec<_> = at[added..].iter().zip(&shape).map(|(a, n)| a % n).collect();
                assert_eq!(out.get(&at), input.get(&source));
            }
        }
    }

    #[test]
    fn a_repeat_may_have_more_than_sixteen_loops() {
        let (values, mut tiled): (Vec<u16>, _) = ((0..512).collect(), vec![0u16; 1 << 18]);
        let mut out = TensorMut::new(&mut tiled, &[4; 9]).unwrap();
        repeat(&Tensor::new(&values, &[2; 9]).unwrap(), &mut out).unwrap();
        let source = |at: usize| (0..9).map(|dim| (at >> (2 * dim) & 1) << dim).sum::<usize>();
        assert!(tiled.iter().enumerate().all(|(at, &value)| usize::from(value) == source(at)));
    }

    #[test]
    fn interleaving_holds_each_slice_for_its_count() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let shape = [random::shape(&mut rng, 4), vec![rng.usize(..4)]].concat();
            let (_, dim) = Split::one(&mut rng, &shape);
            let axis = resolve_dim(dim, shape.len()).unwrap();
            let listed = if rng.bool() { 1 } else { shape[axis] };
            let repeats: Vec<_> = (0..listed).map(|_| rng.i32(0..4)).collect();
            let sources: Vec<_> =
                (0..shape[axis]).flat_map(|at| vec![at; repeats[at % listed] as usize]).collect();
            let input = Sample::new(&mut rng, &shape, |rng| rng.i64(..));
            let held = repeat_interleave_shape(&shape, &repeats, dim).unwrap();
            assert_eq!(held[axis], sources.len());
            let mut out = Sample::<i64>::output(&mut rng, &held);
            repeat_interleave(&input.tensor(), &repeats, dim, &mut out.tensor_mut()).unwrap();
            for at in random::all_coordinates(&held) {
                let mut source = at.clone();
                source[axis] = sources[at[axis]];
                assert_eq!(out.get(&at), input.get(&source));
            }
            if listed == shape[axis] {
                let mut out = Sample::<i32>::output(&mut rng, &[sources.len()]);
                repeated_positions(&repeats, &mut out.tensor_mut()).unwrap();
                assert!(out.view().iter().map(|at| at as usize).eq(sources));
            }
        }
    }

    #[test]
    fn shapes_are_checked() {
        assert_eq!(*expand_shape(&[3, 1], &[2, -1, 0]).unwrap(), [2, 3, 0]);
        assert_eq!(expand_shape(&[3], &[-1, 3]), Err(Error::InvalidArgument));
        assert_eq!(expand_shape(&[3], &[4]), Err(Error::ShapeMismatch));
        assert_eq!(repeat_shape(&[2, 2], &[2]), Err(Error::ShapeMismatch));
        assert_eq!(repeat_shape(&[2], &[-1]), Err(Error::InvalidArgument));
        assert_eq!(repeat_shape(&[4], &[i64::MAX]), Err(Error::SizeOverflow));
        assert_eq!(repeat_interleave_shape(&[3], &[1, 2], 0), Err(Error::ShapeMismatch));
        assert_eq!(repeat_interleave_shape(&[2], &[1, -1], 0), Err(Error::InvalidArgument));
        assert_eq!(repeat_interleave_shape(&[2], &[i64::MAX; 2], 0), Err(Error::SizeOverflow));
        let (pair, mut three) = (Tensor::new(&[1, 2], &[2]).unwrap(), [0; 3]);
        let mut out = TensorMut::new(&mut three, &[3]).unwrap();
        assert_eq!(repeat(&pair, &mut out), Err(Error::OutputShape));
    }
}
