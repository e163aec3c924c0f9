//! Outputs that hold positions or counts.

use super::scatter_run;
use crate::tensor::{AsTensorMut, DType, Layout, cast_elements_mut};
use crate::{Error, Result};

/// The memory of an `i32` or `i64` output.
pub(crate) enum Positions<'a> {
    Narrow(&'a mut [i32]),
    Wide(&'a mut [i64]),
}

impl<'a> Positions<'a> {
    /// Borrows `out`, whose dtype must hold every number up to `greatest`.
    pub fn new(out: &'a mut impl AsTensorMut, greatest: usize) -> Result<(Self, &'a Layout)> {
        let dtype = out.dtype();
        let (bytes, layout) = out.memory_mut();
        Ok((Self::over(dtype, bytes, greatest)?, layout))
    }

    fn over(dtype: DType, bytes: &'a mut [u8], greatest: usize) -> Result<Self> {
        match dtype {
            DType::I64 => cast_elements_mut(bytes).map(Self::Wide),
            DType::I32 if greatest > i32::MAX as usize => Err(Error::ValueOutOfRange),
            DType::I32 => cast_elements_mut(bytes).map(Self::Narrow),
            _ => Err(Error::DtypeMismatch),
        }
    }

    /// Sets a run of elements.
    pub fn write(&mut self, start: usize, stride: isize, positions: &[usize]) {
        match self {
            Self::Narrow(data) => scatter_run(positions, data, start, stride, |at| at as i32),
            Self::Wide(data) => scatter_run(positions, data, start, stride, |at| at as i64),
        }
    }

    /// Sets the element at `offset`.
    #[inline]
    pub fn set(&mut self, offset: usize, position: usize) {
        match self {
            Self::Narrow(data) => data.get_mut(offset).map_or((), |slot| *slot = position as i32),
            Self::Wide(data) => data.get_mut(offset).map_or((), |slot| *slot = position as i64),
        }
    }
}
