//! The greatest and the least element, and where they are.

use core::sync::atomic::{Ordering, compiler_fence};

use super::lanes::{Lanes, each_group, rows};
use super::stream::{Sink, Source};
use super::wide::{STEP, Wide, as_f32, is_unrolled, unrolled, widened};
use crate::arch::fpu::eights;
use crate::index::{Dims, Positions, Reduction};
use crate::tensor::{AsTensor, AsTensorMut, Element, Layout};
use crate::{Error, Result};

/// The greatest element over `dims`. NaN wins, and no elements are an error.
pub fn amax<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    with_values::<true, I, O>(input, dims, out, None)
}

/// The least element over `dims`. NaN wins, and no elements are an error.
pub fn amin<I: AsTensor, O: AsTensorMut>(input: &I, dims: Dims, out: &mut O) -> Result<()> {
    with_values::<false, I, O>(input, dims, out, None)
}

/// The position of the first [greatest](amax) element, counted in row-major order over `dims`.
pub fn argmax<I: AsTensor>(input: &I, dims: Dims, out: &mut impl AsTensorMut) -> Result<()> {
    positions_only::<true, I>(input, dims, positions(input, out)?)
}

/// The position of the first [least](amin) element, counted in row-major order over `dims`.
pub fn argmin<I: AsTensor>(input: &I, dims: Dims, out: &mut impl AsTensorMut) -> Result<()> {
    positions_only::<false, I>(input, dims, positions(input, out)?)
}

/// [`amax`] and [`argmax`] in one pass.
///
/// ```
/// use rushlight_kernels::{index::Dims, reduction::max, tensor::{View, ViewMut}};
///
/// let logits = View::new(&[3i8, 9, 9, -1, -5, -2], &[2, 3])?;
/// let (mut best, mut class) = ([0i8; 2], [0i64; 2]);
/// let (mut a, mut b) = (ViewMut::new(&mut best, &[2])?, ViewMut::new(&mut class, &[2])?);
/// max(&logits, Dims::new([-1], 2)?, &mut a, &mut b)?;
/// assert_eq!((best, class), ([9, -1], [1, 0]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn max<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    values: &mut O,
    indices: &mut impl AsTensorMut,
) -> Result<()> {
    with_values::<true, I, O>(input, dims, values, Some(positions(input, indices)?))
}

/// [`amin`] and [`argmin`] in one pass.
pub fn min<I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    values: &mut O,
    indices: &mut impl AsTensorMut,
) -> Result<()> {
    with_values::<false, I, O>(input, dims, values, Some(positions(input, indices)?))
}

type Indices<'a> = (Positions<'a>, &'a Layout);

fn positions<'a>(input: &impl AsTensor, out: &'a mut impl AsTensorMut) -> Result<Indices<'a>> {
    Positions::new(out, input.layout().numel())
}

fn with_values<const MAX: bool, I: AsTensor, O: AsTensorMut>(
    input: &I,
    dims: Dims,
    values: &mut O,
    indices: Option<Indices<'_>>,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == values.dtype())?;
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(I::DTYPES, input.dtype(), C in real => {
        search::<MAX, C>(&mut Source::exact(input)?, &reduction, Some(Sink::new(values)?), indices)
    })
}

fn positions_only<const MAX: bool, I: AsTensor>(
    input: &I,
    dims: Dims,
    indices: Indices<'_>,
) -> Result<()> {
    let reduction = Reduction::new(input.layout(), dims)?;
    widened!(I::DTYPES, input.dtype(), C in real => {
        search::<MAX, C>(&mut Source::exact(input)?, &reduction, None, Some(indices))
    })
}

fn search<const MAX: bool, C: Wide>(
    source: &mut Source<'_, C>,
    reduction: &Reduction<'_>,
    mut values: Option<Sink<'_, C>>,
    mut indices: Option<Indices<'_>>,
) -> Result<()> {
    Error::EmptyReduction.unless(reduction.reduced_len() > 0)?;
    let (a, b) = (values.as_ref().map(|sink| sink.layout), indices.as_ref().map(|both| both.1));
    let (a, b) = a.or(b).zip(b.or(a)).ok_or(Error::InvalidArgument)?;
    let runs = &mut reduction.reduced_runs(indices.is_some());
    let mut lanes = Lanes::new(source, runs);
    let (mut best, mut places) = ([C::ZERO; STEP], [0; STEP]);
    each_group(reduction, [a, b], &mut |group| {
        if const { is_unrolled::<C>() } && lanes.is_band(group) {
            search_band::<MAX, C>(&mut lanes, group.starts[0], &mut best, &mut places);
        } else {
            for ((best, place), start) in best.iter_mut().zip(&mut places).zip(group.lanes()) {
                let mut record = Record::<MAX, C>::NONE;
                lanes.visit(start, |values| record.challenge(values));
                (*best, *place) = (record.value, record.position);
            }
        }
        let len = group.len.min(STEP);
        if let Some(sink) = &mut values {
            sink.write(group.starts[1], group.strides[1], &best[..len]);
        }
        if let Some((positions, _)) = &mut indices {
            positions.write(group.starts[2], group.strides[2], &places[..len]);
        }
    })
}

/// Whether `value` takes the place of `best`.
///
/// Few elements do, so the usual one costs a comparison and a branch that is not taken, which also
/// finds NaN on either side.
#[inline(always)]
fn beats<const MAX: bool, C: Wide>(value: C, best: C) -> bool {
    if if MAX { value <= best } else { value >= best } {
        return false;
    }
    core::hint::cold_path();
    // This emits nothing. Without it the compiler runs both tests for every element.
    compiler_fence(Ordering::SeqCst);
    !best.is_nan()
}

/// The best element so far.
pub(super) struct Record<const MAX: bool, C> {
    pub value: C,
    position: usize,
    seen: usize,
}

impl<const MAX: bool, C: Wide> Record<MAX, C> {
    /// An element that does not beat this value equals it, so position 0 is right until one does.
    pub const NONE: Self =
        Self { value: if MAX { C::LOWEST } else { C::HIGHEST }, position: 0, seen: 0 };

    #[inline(never)]
    pub fn challenge(&mut self, mut values: &[C]) {
        let (mut best, mut seen) = (self.value, self.seen);
        self.seen += values.len();
        let mut offer = |value: C, position: usize| {
            if beats::<MAX, C>(value, best) {
                (best, self.position) = (value, position);
            }
        };
        if const { is_unrolled::<C>() } {
            while let Some((step, rest)) = values.split_first_chunk::<STEP>() {
                unrolled(
                    #[inline(always)]
                    |at| offer(step[at], seen + at),
                );
                (values, seen) = (rest, seen + STEP);
            }
        }
        values.iter().enumerate().for_each(|(at, &value)| offer(value, seen + at));
        self.value = best;
    }
}

#[inline(never)]
fn search_band<const MAX: bool, C: Wide>(
    lanes: &mut Lanes<'_, '_, C>,
    start: usize,
    out: &mut [C; STEP],
    places: &mut [usize; STEP],
) {
    let (mut best, mut seen) = ([Record::<MAX, f32>::NONE.value; STEP], 0);
    unrolled(|lane| places[lane] = 0);
    lanes.visit_runs(start, |source, run @ (_, _, len)| {
        let data = as_f32(source.direct).unwrap_or_default();
        if eights::extremes::<MAX>(data, run, seen, &mut best, places).is_none() && !cfg!(arm_fpu) {
            for (number, row) in (seen..).zip(rows(data, run)) {
                unrolled(
                    #[inline(always)]
                    |lane| {
                        if beats::<MAX, f32>(row[lane], best[lane]) {
                            (best[lane], places[lane]) = (row[lane], number);
                        }
                    },
                );
            }
        }
        seen += len;
    });
    unrolled(|lane| out[lane] = best[lane].cast());
}
