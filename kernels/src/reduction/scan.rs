//! Running sums and running extremes along one dimension.

use super::stream::{Sink, Source};
use super::total::Total;
use super::wide::{Wide, widened};
use crate::index::{Extent, Lines, Positions, advance};
use crate::tensor::{AsTensor, AsTensorMut};
use crate::{Error, Result};

/// The running [`sum`](super::sum) along `dim`. `out` has the input's shape.
///
/// ```
/// use rushlight_kernels::{reduction::cumsum, tensor::{View, ViewMut}};
///
/// let mut ends = [0i32; 3];
/// cumsum(&View::new(&[2u8, 0, 255], &[3])?, 0, &mut ViewMut::new(&mut ends, &[3])?)?;
/// assert_eq!(ends, [2, 2, 257]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn cumsum<I: AsTensor, O: AsTensorMut>(input: &I, dim: i64, out: &mut O) -> Result<()> {
    let lines = Lines::new(input.layout(), dim, [out.layout(); 2], Extent::Whole)?;
    widened!(O::DTYPES, out.dtype(), C in real => {
        accumulate::<C>(&mut Source::cast_as(input, out)?, lines, Sink::new(out)?);
        Ok(())
    })
}

/// The greatest element so far along `dim`, and its last position. NaN wins.
pub fn cummax<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dim: i64,
    values: &mut O,
    indices: &mut impl AsTensorMut,
) -> Result<()> {
    running_extreme(input, dim, true, values, indices)
}

/// The least element so far along `dim`, and its last position. NaN wins.
pub fn cummin<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dim: i64,
    values: &mut O,
    indices: &mut impl AsTensorMut,
) -> Result<()> {
    running_extreme(input, dim, false, values, indices)
}

fn accumulate<C: Wide>(source: &mut Source<'_, C>, lines: Lines, mut sink: Sink<'_, C>) {
    let (len, [stride, out_stride, _]) = (lines.len, lines.strides);
    for [start, to, _] in lines.starts() {
        let mut total = Total::ZERO;
        source.transform((start, stride, len), |done, values| {
            for value in values.iter_mut() {
                total.add(*value);
                *value = total.sum;
            }
            sink.write(advance(to, out_stride, done), out_stride, values);
        });
    }
}

fn running_extreme<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dim: i64,
    greatest: bool,
    values: &mut O,
    indices: &mut impl AsTensorMut,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == values.dtype())?;
    let lines =
        Lines::new(input.layout(), dim, [values.layout(), indices.layout()], Extent::Whole)?;
    let (positions, _) = Positions::new(indices, lines.len)?;
    widened!(I::DTYPES, input.dtype(), C in real => {
        track::<C>(&mut Source::exact(input)?, lines, greatest, Sink::new(values)?, positions);
        Ok(())
    })
}

fn track<C: Wide>(
    source: &mut Source<'_, C>,
    lines: Lines,
    greatest: bool,
    mut sink: Sink<'_, C>,
    mut positions: Positions<'_>,
) {
    let (len, [stride, value_stride, index_stride]) = (lines.len, lines.strides);
    for [start, value_at, index_at] in lines.starts() {
        let (mut best, mut place) = (if greatest { C::LOWEST } else { C::HIGHEST }, 0);
        source.transform((start, stride, len), |done, values| {
            for (at, value) in (done..len).zip(values.iter_mut()) {
                if value.is_nan() || if greatest { *value >= best } else { *value <= best } {
                    (best, place) = (*value, at);
                }
                *value = best;
                positions.set(advance(index_at, index_stride, at), place);
            }
            sink.write(advance(value_at, value_stride, done), value_stride, values);
        });
    }
}
