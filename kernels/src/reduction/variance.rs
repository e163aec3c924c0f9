//! Variance, in two passes so that a large mean cancels nothing.

use super::lanes::{Group, Groups, Lanes};
use super::stream::{Sink, Source};
use super::sum::lane_sum;
use super::total::Total;
use super::wide::{Real, widened};
use crate::Result;
use crate::index::{Dims, Reduction};
use crate::tensor::{AsTensor, AsTensorMut, Element};

/// The variance over `dims`, into a float output.
///
/// The squared deviations of `n` elements are divided by `n - correction`, or by zero if that is
/// less: a `correction` of 1 gives the unbiased estimate.
pub fn var<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    correction: f64,
    out: &mut O,
) -> Result<()> {
    moments(input, dims, correction, out, None)
}

/// The [variance](var) and the mean over `dims`.
///
/// ```
/// use rushlight_kernels::{index::Dims, reduction::var_mean, tensor::{View, ViewMut}};
///
/// let readings = View::new(&[10_001f32, 10_002.0, 10_006.0], &[3])?;
/// let (mut var, mut mean) = ([0f32], [0f32]);
/// let (mut a, mut b) = (ViewMut::new(&mut var, &[])?, ViewMut::new(&mut mean, &[])?);
/// var_mean(&readings, Dims::ALL, 1.0, &mut a, &mut b)?;
/// assert_eq!((var, mean), ([7.0], [10_003.0]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn var_mean<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    correction: f64,
    var: &mut O,
    mean: &mut O,
) -> Result<()> {
    moments(input, dims, correction, var, Some(mean))
}

fn moments<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    correction: f64,
    var: &mut O,
    mean: Option<&mut O>,
) -> Result<()> {
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(O::DTYPES, var.dtype(), C in float => {
        let (var, mean) = (Sink::new(var)?, mean.map(Sink::new).transpose()?);
        spread::<C>(&mut Source::cast(input)?, &reduction, correction.cast(), var, mean)
    })
}

fn spread<C: Real>(
    source: &mut Source<'_, C>,
    reduction: &Reduction<'_>,
    correction: C,
    mut variances: Sink<'_, C>,
    mut means: Option<Sink<'_, C>>,
) -> Result<()> {
    let layouts = [variances.layout, means.as_ref().unwrap_or(&variances).layout];
    let mut lanes = Lanes::new(source, reduction, false);
    let count = C::count(reduction.reduced_len());
    let freedom = (count - correction).maximum(C::ZERO);
    for Group { starts: [start, var_at, mean_at], .. } in &mut Groups::new(reduction, layouts)? {
        let mean = lane_sum(&mut lanes, start) / count;
        // The deviations' own sum measures the rounding of the mean, and takes it out again.
        let (mut drift, mut squares) = (Total::ZERO, Total::ZERO);
        lanes.visit(start, |values| {
            drift.add_all(values, |value| value - mean);
            squares.add_all(values, |value| (value - mean) * (value - mean));
        });
        let excess = drift.sum / count * drift.sum;
        let squares = if squares.sum == C::HIGHEST { squares.sum } else { squares.sum - excess };
        variances.write(var_at, 1, &[squares.maximum(C::ZERO) / freedom]);
        if let Some(means) = &mut means {
            means.write(mean_at, 1, &[mean]);
        }
    }
    Ok(())
}
