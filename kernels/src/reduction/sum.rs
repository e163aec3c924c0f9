//! Sums and products, and the reductions that are one of them in another type.

use super::lanes::{Group, Groups, Lanes};
use super::stream::{Sink, Source};
use super::total::Total;
use super::wide::{Real, STEP, Wide, is_unrolled, unrolled, widened};
use crate::Result;
use crate::index::{Dims, Reduction};
use crate::tensor::{AsTensor, AsTensorMut, Bool};

/// The sum over `dims`, with each element first cast to the dtype of `out`.
///
/// Integers wrap, and no elements give zero. A float sum is compensated, so its error does not
/// grow with its length.
///
/// ```
/// use rushlight_kernels::{index::Dims, reduction::sum, tensor::{View, ViewMut}};
///
/// let (pixels, mut columns) = (View::new(&[200u8, 1, 100, 2], &[2, 2])?, [0i32; 2]);
/// sum(&pixels, Dims::new([0], 2)?, &mut ViewMut::new(&mut columns, &[2])?)?;
/// assert_eq!(columns, [300, 3]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn sum<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(O::DTYPES, out.dtype(), C in real => {
        add_up::<C>(&mut Source::cast_as(input, out)?, &reduction, Sink::new(out)?, |_, _| {})
    })
}

/// The mean over `dims`, into a float output. No elements give NaN.
pub fn mean<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    fn divide<C: Real>(sums: &mut [C], count: usize) {
        sums.iter_mut().for_each(|sum| *sum = *sum / C::count(count));
    }
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(O::DTYPES, out.dtype(), C in float => {
        add_up::<C>(&mut Source::cast(input)?, &reduction, Sink::new(out)?, divide)
    })
}

/// Whether any element over `dims` is other than zero, into a [`Bool`] or `u8` output.
pub fn any<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    let reduction = Reduction::new(input.layout(), dims)?;
    add_up::<Bool>(&mut Source::cast(input)?, &reduction, Sink::new(out)?, |_, _| {})
}

/// The product over `dims`, with each element first cast to the dtype of `out`.
///
/// Integers wrap, and no elements give one.
pub fn prod<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(O::DTYPES, out.dtype(), C in real => {
        multiply::<C>(&mut Source::cast_as(input, out)?, &reduction, Sink::new(out)?)
    })
}

/// `finish` gets some sums and the number of terms in each, before they are stored.
fn add_up<C: Wide>(
    source: &mut Source<'_, C>,
    reduction: &Reduction<'_>,
    mut sink: Sink<'_, C>,
    finish: fn(&mut [C], usize),
) -> Result<()> {
    let mut groups = Groups::new(reduction, [sink.layout; 2])?;
    let mut lanes = Lanes::new(source, reduction, false);
    groups.allow_bands(&lanes);
    let ([_, stride, _], count) = (groups.strides(), reduction.reduced_len());
    for Group { starts: [start, to, _], is_band } in &mut groups {
        let sums: &mut [C] = if const { is_unrolled::<C>() } && is_band {
            &mut band_sums(&mut lanes, start)
        } else {
            &mut [lane_sum(&mut lanes, start)]
        };
        finish(sums, count);
        sink.write(to, stride, sums);
    }
    Ok(())
}

#[inline(never)]
pub(super) fn lane_sum<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize) -> C {
    let mut total = Total::ZERO;
    lanes.visit(start, |values| total.add_all(values, |value| value));
    total.sum
}

#[inline(never)]
fn band_sums<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize) -> [C; STEP] {
    /// The most rows that are added without compensation.
    const BLOCK: usize = 16;
    let mut totals = [Total::ZERO; STEP];
    lanes.visit_band(start, BLOCK, |rows| {
        let mut sums = [C::ZERO; STEP];
        for row in rows {
            unrolled(|lane| sums[lane] = sums[lane].plus(row[lane]));
        }
        totals.iter_mut().zip(sums).for_each(|(total, sum)| total.add(sum));
    });
    totals.map(|total| total.sum)
}

fn multiply<C: Wide>(
    source: &mut Source<'_, C>,
    reduction: &Reduction<'_>,
    mut sink: Sink<'_, C>,
) -> Result<()> {
    let mut lanes = Lanes::new(source, reduction, false);
    for Group { starts: [start, to, _], .. } in &mut Groups::new(reduction, [sink.layout; 2])? {
        let mut product = C::ONE;
        lanes.visit(start, |values| product = values.iter().copied().fold(product, C::times));
        sink.write(to, 1, &[product]);
    }
    Ok(())
}
