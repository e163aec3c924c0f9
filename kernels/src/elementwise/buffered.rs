//! The loop that runs any operator on any dtypes and layouts.
//!
//! An operator sees only slices of the type that it computes in. An operand that already is such a
//! slice is used where it lies; any other passes through a small buffer, which is not filled again
//! while a broadcast keeps the operand in one place.

use super::operand::{MAX_OPERANDS, walk};
use super::operator::{IN_F32, Job, Parameters, Values};
use super::{Operand, promote};
use crate::index::advance;
use crate::tensor::convert::{CHUNK, Load, Store, loader, round, storer};
use crate::tensor::{DType, DTypes, Element, TensorMut, cast_elements_mut};
use crate::{Error, Result, dispatch};

/// An operator over slices, each as long as the output or longer. `None` is a division by zero.
pub(super) type Kernel<C> = fn(&Values<&[C]>, &Parameters<C>, &mut [C]) -> Option<()>;

/// Gives each element the value that it would have after a cast to some dtype.
pub(crate) type Rounding<C> = fn(&mut [C]);

/// The conversions of a dtype mask as values, so that the loop is compiled once for all masks.
pub(super) struct Codecs<C> {
    pub loader: fn(DType) -> Result<Load<C>>,
    pub storer: fn(DType) -> Result<Store<C>>,
    pub rounder: fn(DType) -> Option<Rounding<C>>,
}

impl<C: Element> Codecs<C> {
    pub fn of<const D: u32>() -> Self {
        Self { loader: loader::<D, C>, storer: storer::<D, C>, rounder: rounder::<D, C> }
    }
}

/// The rounding to `dtype`, if any is needed. A dtype outside the mask is no tensor's, so operands
/// are only ever widened to it.
pub(crate) fn rounder<const D: u32, C: Element>(dtype: DType) -> Option<Rounding<C>> {
    let round: Result<Rounding<C>> = if const { C::DTYPE.is_float() } {
        dispatch!(D, dtype, T in [f32, half::f16, half::bf16] => Ok(round::<T, C> as Rounding<C>))
    } else {
        dispatch!(D, dtype, T in [i8, i16, i32, u8, u16, u32, crate::tensor::Bool] => {
            Ok(round::<T, C> as Rounding<C>)
        })
    };
    round.ok().filter(|_| dtype != C::DTYPE)
}

enum Source<'a, C> {
    /// The operator does not take this operand.
    Absent,
    /// A scalar, with which the buffer is filled once.
    Constant,
    Direct(&'a [C]),
    /// The bytes are the output's if there are none. `held` is the start and length of the run
    /// that the buffer has.
    Loaded {
        bytes: Option<&'a [u8]>,
        load: Load<C>,
        round: Option<Rounding<C>>,
        held: (usize, usize),
    },
}

pub(super) fn run<C: Element>(
    job: &Job<'_>,
    out: &mut TensorMut<'_>,
    kernel: Kernel<C>,
    codecs: &Codecs<C>,
) -> Result<()> {
    let dtype = out.dtype();
    let (out, layout) = out.parts();
    let mut runs = walk(job.operands, layout)?;
    let (len, [out_stride, strides @ ..]) = (runs.len(), runs.strides());
    let direct_out = dtype == C::DTYPE && job.result == dtype && out_stride == 1;
    let store = (codecs.storer)(dtype)?;
    let round_result = (codecs.rounder)(job.result).filter(|_| job.result != dtype);

    let mut buffers = [[C::ZERO; CHUNK]; MAX_OPERANDS];
    let mut sources = [const { Source::Absent }; MAX_OPERANDS];
    let mut step = if direct_out { len } else { CHUNK };
    let slots = sources.iter_mut().zip(&mut buffers).zip(&strides);
    for (k, (operand, ((source, buffer), &stride))) in job.operands.iter().zip(slots).enumerate() {
        let own = operand.dtype(dtype);
        let kept = job.keeps_scalar && k == 1 && IN_F32.contains(job.common);
        let round = (codecs.rounder)(job.common).filter(|_| !(kept && operand.is_single(layout)));
        let exact = own == job.common
            || !DTypes::FLOAT.contains(job.common) && promote(own, job.common) == Ok(job.common);
        let loaded = |bytes| {
            let (load, round) = ((codecs.loader)(own)?, round.filter(|_| !exact));
            Ok(Source::Loaded { bytes, load, round, held: (0, 0) })
        };
        *source = match operand {
            Operand::Tensor(tensor)
                if own == C::DTYPE && stride == 1 && (exact || round.is_none()) =>
            {
                *source = Source::Direct(tensor.data()?);
                continue;
            }
            Operand::Tensor(tensor) => loaded(Some(tensor.bytes()))?,
            Operand::Output => loaded(None)?,
            Operand::Scalar(scalar) => {
                let mut value = [scalar.to()];
                round.inspect(|round| round(&mut value));
                buffer.fill(value[0]);
                Source::Constant
            }
        };
        step = CHUNK;
    }

    let parameters = job.parameters();
    let mut results = [C::ZERO; CHUNK];
    for [out_start, starts @ ..] in &mut runs {
        let mut done = 0;
        while done < len {
            let count = step.min(len - done);
            let mut inputs: Values<&[C]> = [&[]; MAX_OPERANDS];
            let mut previous: &[C] = &[];
            let slots = inputs.iter_mut().zip(&mut sources).zip(&mut buffers);
            for (((input, source), buffer), (&start, &stride)) in
                slots.zip(starts.iter().zip(&strides))
            {
                let at = advance(start, stride, done);
                *input = match source {
                    Source::Absent => previous,
                    Source::Constant => buffer,
                    Source::Direct(data) => data.get(at..).unwrap_or_default(),
                    Source::Loaded { bytes, load, round, held } => {
                        if held.0 != at || held.1 < count {
                            let chunk = buffer.get_mut(..count).unwrap_or_default();
                            load(bytes.unwrap_or(out), at, stride, chunk);
                            round.inspect(|round| round(chunk));
                            *held = (at, count);
                        }
                        buffer
                    }
                };
                previous = input;
            }
            let at = advance(out_start, out_stride, done);
            let target = if direct_out {
                cast_elements_mut(out)?.get_mut(at..).unwrap_or_default()
            } else {
                &mut results[..]
            };
            let target = target.get_mut(..count).ok_or(Error::IndexOutOfRange)?;
            kernel(&inputs, &parameters, target).ok_or(Error::DivisionByZero)?;
            if !direct_out {
                let chunk = results.get_mut(..count).unwrap_or_default();
                round_result.inspect(|round| round(chunk));
                store(chunk, out, at, out_stride);
            }
            done += count;
        }
    }
    Ok(())
}
