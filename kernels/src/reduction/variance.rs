//! Variance, in two passes so that a large mean cancels nothing.

use super::lanes::{Lanes, each_group};
use super::stream::{Sink, Source};
use super::sum::lane_sum;
use super::total::Terms;
use super::wide::{Real, STEP, widened};
use crate::Result;
use crate::index::{Dims, Reduction};
use crate::tensor::convert::CHUNK;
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
    let runs = &mut reduction.reduced_runs(false);
    let (mut lanes, mut buffer) = (Lanes::new(source, runs), [C::ZERO; CHUNK]);
    let count = C::count(reduction.reduced_len());
    let freedom = (count - correction).maximum(C::ZERO);
    each_group(reduction, layouts, &mut |group| {
        let (mut spreads, mut centres) = ([C::ZERO; STEP], [C::ZERO; STEP]);
        for ((spread, mean), start) in spreads.iter_mut().zip(&mut centres).zip(group.lanes()) {
            *mean = lane_sum(&mut lanes, start) / count;
            // The deviations' own sum measures the rounding of the mean, and takes it out again.
            let mut sums = [Terms::NONE; 2];
            lanes.visit(start, |values| deviate(values, *mean, &mut buffer, &mut sums));
            let [drift, squares] = sums.map(|terms| terms.sum());
            *spread = (squares - drift / count * drift).maximum(C::ZERO) / freedom;
            if squares == C::HIGHEST || squares.is_nan() {
                let centre;
                (*spread, centre) = running_moments(&mut lanes, start, freedom);
                // The updates turn an infinite element into NaN, unless it comes last.
                *mean = if centre.is_nan() { *mean } else { centre };
            }
        }
        let len = group.len.min(STEP);
        variances.write(group.starts[1], group.strides[1], &spreads[..len]);
        if let Some(means) = &mut means {
            means.write(group.starts[2], group.strides[2], &centres[..len]);
        }
    })
}

/// The variance and the mean of a lane whose sum or squares overflow, by Welford's updates in `f64`.
/// PyTorch always computes so, but most boards have no double precision.
#[cold]
fn running_moments<C: Real>(lanes: &mut Lanes<'_, '_, C>, start: usize, freedom: C) -> (C, C) {
    let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
    lanes.visit(start, |values| {
        for value in values.iter().map(|value| value.cast::<f64>()) {
            let deviation = value - mean;
            count += 1.0;
            mean += deviation / count;
            squares += deviation * (value - mean);
        }
    });
    ((squares / freedom.cast::<f64>()).cast(), mean.cast())
}

/// Adds the deviations from `mean`, and their squares.
#[inline(never)]
fn deviate<C: Real>(
    values: &[C],
    mean: C,
    buffer: &mut [C; CHUNK],
    [drift, squares]: &mut [Terms<C>; 2],
) {
    for chunk in values.chunks(CHUNK) {
        let mut sum = C::ZERO;
        for (square, &value) in buffer.iter_mut().zip(chunk) {
            (sum, *square) = (sum + (value - mean), (value - mean) * (value - mean));
        }
        drift.add(&[sum]);
        squares.add(&buffer[..chunk.len().min(CHUNK)]);
    }
}
