//! Sums and products, and the reductions that are one of them in another type.

use super::lanes::{Lanes, each_group, rows};
use super::stream::{Sink, Source};
use super::total::{BLOCK, Terms, Total, plain_sum};
use super::wide::{Real, STEP, Wide, is_unrolled, unrolled, widened};
use crate::Result;
use crate::arguments::rows::{Rows, Table};
use crate::index::{Dims, Reduction, advance};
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
    let (runs, count) = (&mut reduction.reduced_runs(false), reduction.reduced_len());
    let (mut lanes, mut sums) = (Lanes::new(source, runs), [C::ZERO; STEP]);
    each_group(reduction, [sink.layout; 2], &mut |group| {
        if const { is_unrolled::<C>() } && lanes.is_band(group) {
            sums = band_sums(&mut lanes, group.starts[0]);
        } else {
            for (sum, start) in sums.iter_mut().zip(group.lanes()) {
                *sum = lane_sum(&mut lanes, start);
            }
        }
        let sums = &mut sums[..group.len.min(STEP)];
        finish(sums, count);
        sink.write(group.starts[1], group.strides[1], sums);
    })
}

#[inline(always)]
pub(super) fn lane_sum<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize) -> C {
    match lanes.dense_len() {
        Some(len @ 1..=BLOCK) if const { is_unrolled::<C>() } => {
            sum_of_short_runs(lanes, start, len)
        }
        _ => sum_of_pieces(lanes, start),
    }
}

#[inline(never)]
fn sum_of_pieces<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize) -> C {
    let mut terms = Terms::NONE;
    lanes.visit(start, |values| terms.add(values));
    terms.sum()
}

/// Adds as many whole runs at a time as a block holds, so that each costs little beside its terms.
#[inline(never)]
fn sum_of_short_runs<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize, len: usize) -> C {
    let (mut total, most) = (Total::ZERO, BLOCK / len.max(1));
    lanes.visit_starts(start, |source, (start, stride, count)| {
        let Some(runs) = Rows::new(source.direct, Table { start, stride, count, len }) else {
            return;
        };
        let (mut block, mut room) = (C::ZERO, most);
        for run in runs {
            if room == 0 {
                total.add(block);
                (block, room) = (C::ZERO, most);
            }
            (block, room) = (plain_sum(block, run), room - 1);
        }
        total.add(block);
    });
    total.sum
}

#[inline(never)]
fn band_sums<C: Wide>(lanes: &mut Lanes<'_, '_, C>, start: usize) -> [C; STEP] {
    /// The most rows that are added without compensation.
    const ROWS: usize = 16;
    let mut totals = [Total::ZERO; STEP];
    lanes.visit_runs(start, |source, (first, stride, len)| {
        for done in (0..len).step_by(ROWS) {
            let mut sums = [C::ZERO; STEP];
            for row in
                rows(source.direct, (advance(first, stride, done), stride, ROWS.min(len - done)))
            {
                unrolled(|lane| sums[lane] = sums[lane].plus(row[lane]));
            }
            unrolled(|lane| totals[lane].add(sums[lane]));
        }
    });
    totals.map(|total| total.sum)
}

fn multiply<C: Wide>(
    source: &mut Source<'_, C>,
    reduction: &Reduction<'_>,
    mut sink: Sink<'_, C>,
) -> Result<()> {
    let runs = &mut reduction.reduced_runs(false);
    let mut lanes = Lanes::new(source, runs);
    each_group(reduction, [sink.layout; 2], &mut |group| {
        let mut products = [C::ONE; STEP];
        for (product, start) in products.iter_mut().zip(group.lanes()) {
            lanes.visit(start, |values| *product = values.iter().copied().fold(*product, C::times));
        }
        sink.write(group.starts[1], group.strides[1], &products[..group.len.min(STEP)]);
    })
}
